//! The adapters.

mod slack;
mod telegram;

use crate::platform::Spec;

pub const PLATFORMS: &[&Spec] = &[
    &telegram::SPEC, //
    &slack::SPEC,
];
