//! Talking to models. This crate knows nothing of the workspace, tools' behaviour or budgets.

mod adaptation;
mod catalogue;
mod cloud;
mod draft;
mod failure;
mod framing;
mod http;
mod local;
mod markup;
mod model;
mod providers;
mod pull;
mod request;
mod selection;
mod sign_in;
mod text_calls;
mod wire;

pub use self::{
    catalogue::Tariff,
    cloud::google::google_token,
    draft::{Delta, Draft, Stop},
    failure::{Failure, FailureKind},
    http::{http_client, http_client_builder},
    model::Model,
    providers::{PROVIDERS, Provider, key_variables},
    request::{Body, Encoder, Message, Prompt, ToolResult, ToolSpec},
    selection::{Account, Choice, Limits, ModelFlags, Selector, SetupError, check_setup},
    sign_in::{BrowserSignIn, foreign_sign_in},
    wire::responses::PATCH_TOOL,
};
