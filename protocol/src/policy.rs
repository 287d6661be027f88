//! Asking what is allowed and what is enforced.

use std::path::PathBuf;

use macro_rules_attribute::apply;

use crate::Mode;

/// What the gate would say to a command. Nothing is run.
#[apply(wire)]
pub struct CheckCommand {
    pub command: String,
    pub mode: Option<Mode>,
}

#[apply(wire)]
pub struct Judgement {
    pub verdict: CommandVerdict,
    /// The rule or setting behind it, as a sentence.
    pub reason: String,
}

#[apply(wire)]
#[derive(Copy, Eq)]
pub enum CommandVerdict {
    Allow,
    Ask,
    Deny,
}

#[apply(wire)]
pub struct DescribePolicy {}

#[apply(wire)]
pub struct Policy {
    /// `namespaces`, `landlock`, `seatbelt` or `none`.
    pub sandbox: String,
    /// What that enforces, and how to get more.
    pub sandbox_summary: String,
    /// Lets this program use namespaces where AppArmor restricts them.
    pub apparmor_profile: String,
    /// Whether the workspace's own language servers and checks may run.
    pub is_trusted: bool,
    pub managed: Vec<ManagedPolicy>,
}

/// An administrator's file, whose limits no setting, flag or approval loosens.
#[apply(wire)]
pub struct ManagedPolicy {
    pub file: PathBuf,
    /// Whom to ask about it.
    pub contact: Option<String>,
    /// So `yolo` cannot be switched on.
    pub requires_sandbox: bool,
    pub locks: Vec<Lock>,
}

/// One limit, in words.
#[apply(wire)]
pub struct Lock {
    pub name: String,
    pub value: String,
}

impl std::fmt::Display for ManagedPolicy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "Locked by the managed policy {}", self.file.display())?;
        self.locks.iter().try_for_each(|Lock { name, value }| writeln!(f, "  {name}: {value}"))?;
        self.contact.iter().try_for_each(|contact| writeln!(f, "  Contact: {contact}"))
    }
}

/// Remembers whether the user trusts the workspace's folders, and those below them.
#[apply(wire)]
pub struct TrustFolder {
    pub trusted: bool,
}
