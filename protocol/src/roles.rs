//! Who may call what on a shared hub.

use std::path::PathBuf;

use macro_rules_attribute::apply;

/// Each may do all that those before it may.
#[apply(wire)]
#[derive(Copy, Eq, Ord, PartialOrd)]
pub enum Role {
    /// Reads everyone's work, and changes nothing.
    Viewer,
    /// Runs work of their own, in the sandbox and in the folders that they are given.
    Member,
    /// Does whatever the account that runs the hub can.
    Admin,
}

macro_rules! roles {
    ($($name:literal $params:ident -> $result:ty: $role:ident,)*) => {
        &[$(($name, Role::$role)),*]
    };
}

/// LSP's messages for documents and code actions name any path, and only an editor sends them.
const LSP: &[(&str, Role)] = &[
    ("initialize", Role::Viewer),
    ("initialized", Role::Viewer),
    ("shutdown", Role::Viewer),
    ("exit", Role::Viewer),
    ("$/cancelRequest", Role::Viewer),
    ("textDocument/didOpen", Role::Admin),
    ("textDocument/didChange", Role::Admin),
    ("textDocument/didSave", Role::Admin),
    ("textDocument/didClose", Role::Admin),
    ("textDocument/codeAction", Role::Admin),
    ("workspace/executeCommand", Role::Admin),
    ("window/workDoneProgress/cancel", Role::Admin),
];

impl Role {
    /// Every method that the hub takes, with the least role that may call it. A row of the protocol's tables that names
    /// no role does not compile.
    pub fn table() -> impl Iterator<Item = (&'static str, Self)> {
        const TABLES: [&[(&str, Role)]; 3] = [crate::with_methods!(roles), crate::with_hub_methods!(roles), LSP];
        TABLES.into_iter().flatten().copied()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Member => "member",
            Self::Admin => "admin",
        }
    }
}

/// What `GET /session` answers on a hub.
#[apply(wire)]
pub struct SignOnStatus {
    /// People get in at `/sign-on`.
    pub is_offered: bool,
    pub visitor: Option<Visitor>,
}

/// Someone who has signed on.
#[apply(wire)]
pub struct Visitor {
    /// What their events, cards, schedules and spending bear.
    pub person: String,
    pub name: String,
    pub role: Role,
    /// All that they may call.
    pub methods: Vec<String>,
    /// Those that they may work in. An admin may work in any other too.
    pub folders: Vec<PathBuf>,
    pub daily_budget: Option<f64>,
}
