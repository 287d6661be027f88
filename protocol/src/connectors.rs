//! Connectors, by which the hub takes work from chat platforms.

use std::{collections::BTreeMap, path::PathBuf};

use macro_rules_attribute::apply;

use crate::{Assignment, AutoApprove, Mode};

#[apply(wire)]
pub struct ListChatPlatforms {}

#[apply(wire)]
pub struct ChatPlatform {
    pub name: String,
    pub title: String,
    /// Where a user finds their id.
    pub user_id_help: String,
    pub fields: Vec<ChatField>,
}

/// One of a platform's own flags.
#[apply(wire)]
pub struct ChatField {
    pub name: String,
    pub help: String,
    pub is_secret: bool,
    /// Its value is `true`, or it is left out.
    pub is_switch: bool,
    pub is_required: bool,
    /// Most people need it.
    pub is_usual: bool,
}

/// It needs `allowedUserIds` or `hookCommand`. With both, a user must pass both.
#[apply(wire)]
#[derive(Default)]
#[serde(default)]
pub struct ConnectorSpec {
    pub platform: String,
    /// The bot's own name unless given.
    pub name: Option<String>,
    pub allowed_user_ids: Vec<String>,
    /// A shell line that is asked about every message.
    pub hook_command: Option<String>,
    /// Every call of a tool is refused.
    pub no_tools: bool,
    /// Where webhooks are served: 127.0.0.1 unless given.
    pub host: Option<String>,
    /// 8788 unless given; 0 takes a free one.
    pub port: Option<u16>,
    /// That listener's address behind a proxy or a tunnel.
    pub public_url: Option<String>,
    /// In place of the platform's own API.
    pub api_url: Option<String>,
}

/// Signs the bot in, and keeps it connected until `connector/stop`. It replaces a connector of the same bot.
#[apply(wire)]
pub struct StartConnector {
    pub spec: ConnectorSpec,
    /// By the names of the platform's fields. They are kept as API keys are, and no method returns them.
    pub values: BTreeMap<String, String>,
    /// The folder, the model, and the most that a thread may do unasked. Anything else is asked in the chat.
    pub assignment: Assignment,
}

#[apply(wire)]
pub struct ListConnectors {}

/// Cancels their turns and forgets their credentials. Their threads go on if they are started again.
#[apply(wire)]
pub struct StopConnectors {
    /// A connector's id, or a platform's name. All unless given.
    pub which: Option<String>,
}

/// Cancels their turns, and connects them again.
#[apply(wire)]
pub struct RestartConnectors {
    /// A connector's id, or a platform's name. All unless given.
    pub which: Option<String>,
}

#[apply(wire)]
pub struct Connector {
    /// The platform's name, a colon and the bot's.
    pub connector_id: String,
    pub spec: ConnectorSpec,
    pub state: ConnectorState,
    /// What last went wrong, until it is mended.
    pub problem: Option<String>,
    /// What to tell the platform, if it calls a webhook.
    pub webhook_url: Option<String>,
    pub folder: PathBuf,
    pub mode: Mode,
    pub auto_approve: AutoApprove,
    /// The 50 latest.
    pub threads: Vec<ChatThread>,
    /// Threads with a turn under way.
    pub running: u32,
    /// Messages that are stored and not yet read.
    pub unread: u32,
    /// Replies that the platform has not yet taken.
    pub unsent: u32,
    /// What its owner should know, in the answer that started it.
    pub warnings: Vec<String>,
}

#[apply(wire)]
#[derive(Copy, Eq)]
pub enum ConnectorState {
    /// Also while it tries again.
    Connecting,
    Connected,
    /// It does not try again until it is restarted.
    Failed,
    Stopped,
}

#[apply(wire)]
pub struct ChatThread {
    /// What a schedule's `metadata.delivery.threadId` takes.
    pub thread_id: String,
    /// The start of its task's first message.
    pub title: String,
    pub task_id: Option<String>,
    pub is_running: bool,
    /// Milliseconds since the Unix epoch.
    pub updated_at: i64,
}
