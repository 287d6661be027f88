//! The client of MCP servers. Which servers may start, and whether a tool may run, is decided elsewhere.

mod alias;
mod connection;
mod elicitation;
mod entry;
mod log;
mod oauth;
mod offer;
mod output;
mod process;
mod server;
mod servers;
mod spec;
mod sse;
mod supervisor;

use tiller_platform::lock;

pub use self::{
    elicitation::{Nobody, Person},
    entry::{Entry, Switches},
    oauth::SignIn,
    offer::{Offer, Prompt, Tool},
    output::Output,
    server::{CallError, Server, Status},
    servers::Servers,
    spec::{OAuthClient, Program, Protocol, Remote, ServerSpec, Transport},
};
