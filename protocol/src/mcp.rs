//! MCP servers: what is set up, how each is doing, and the changes that a user can make.

use std::{collections::BTreeMap, path::PathBuf};

use macro_rules_attribute::apply;

/// Reads the settings afresh, and starts the servers that may run.
#[apply(wire)]
#[derive(Default)]
pub struct ListMcpServers {
    /// Only this server is listed and waited for.
    pub name: Option<String>,
    /// Answer once none is starting or signing in.
    pub wait: Option<bool>,
}

#[apply(wire)]
pub struct McpSetup {
    pub servers: Vec<McpServer>,
    /// Files that cannot be read, each with its line.
    pub problems: Vec<String>,
    /// Tiller's own file, to which servers are added.
    pub file: PathBuf,
}

#[apply(wire)]
pub struct McpServer {
    pub name: String,
    pub origin: McpOrigin,
    /// The file that names it.
    pub file: Option<PathBuf>,
    /// Its command line or its URL, as written, with no variable filled in.
    pub target: String,
    pub status: McpStatus,
    /// Why it does not run, and what to do.
    pub problem: Option<String>,
    /// Absent for a server that cannot be signed in to.
    pub is_signed_in: Option<bool>,
    pub tools: Vec<McpTool>,
    /// The slash commands that its prompts make.
    pub prompts: Vec<String>,
}

#[apply(wire)]
#[derive(Copy, Eq)]
pub enum McpOrigin {
    Plugin,
    /// Cline's settings in the home folder.
    Cline,
    Tiller,
    Project,
    /// Named by the editor.
    Client,
}

#[apply(wire)]
#[derive(Copy, Eq)]
pub enum McpStatus {
    Starting,
    Ready,
    Failed,
    NeedsSignIn,
    /// The user is in the browser.
    SigningIn,
    Disabled,
    /// A project's server, in a folder that is not trusted.
    Untrusted,
    /// By the managed policy.
    Blocked,
}

#[apply(wire)]
pub struct McpTool {
    pub name: String,
    pub description: String,
    pub enabled: bool,
    /// It runs without a question.
    pub auto_approve: bool,
    /// The server's claim.
    pub is_read_only: bool,
}

/// Adds a server to Tiller's own file, or replaces the one of that name there. It has one of `target`, `command` and `url`.
#[apply(wire)]
#[derive(Default)]
pub struct InstallMcpServer {
    pub name: String,
    /// A URL, or a command line with a shell's quotes.
    pub target: Option<String>,
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    pub env: Option<BTreeMap<String, String>>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    /// `stdio`, `streamableHttp` or `sse`. Without it, a URL is tried both ways.
    pub transport: Option<String>,
    pub headers: Option<BTreeMap<String, String>>,
}

/// Takes a server out of Tiller's own file. One that another file names is switched off. The result says which.
#[apply(wire)]
pub struct RemoveMcpServer {
    pub name: String,
}

/// Switches a server, or one of its tools. Only Tiller's own files are written.
#[apply(wire)]
#[derive(Default)]
pub struct SwitchMcpServer {
    pub name: String,
    pub tool: Option<String>,
    pub enabled: Option<bool>,
    /// For a tool.
    pub auto_approve: Option<bool>,
}

#[apply(wire)]
pub struct RestartMcpServer {
    pub name: String,
}

/// The latest of what a server has printed and logged.
#[apply(wire)]
pub struct ReadMcpLog {
    pub name: String,
}

/// Returns the address for the user's browser. The server reconnects by itself once they have signed in there.
#[apply(wire)]
pub struct SignInToMcpServer {
    pub name: String,
}

/// Forgets a server's tokens.
#[apply(wire)]
pub struct SignOutOfMcpServer {
    pub name: String,
}
