//! What the user and the project add to Tiller: what is loaded, from where, and why.

use std::path::PathBuf;

use macro_rules_attribute::apply;

/// All that was found, loaded or not, by kind and then in the order in which it applies.
#[apply(wire)]
#[derive(Default)]
pub struct ListExtensions {
    /// Every kind unless given.
    pub kind: Option<ExtensionKind>,
    /// With it, a rule that has reached this task is `on` rather than `waiting`.
    pub task_id: Option<String>,
}

/// Switches one item on or off. The choice is kept in Tiller's own folder, and wins over the item's file.
#[apply(wire)]
pub struct SwitchExtension {
    pub id: String,
    pub enabled: bool,
}

#[apply(wire)]
pub struct Extension {
    /// Its path, with `#name` added where one file defines several.
    pub id: String,
    pub kind: ExtensionKind,
    pub name: String,
    pub description: Option<String>,
    pub path: PathBuf,
    /// The path as people know it: from the workspace, or from `~`.
    pub label: String,
    pub scope: ExtensionScope,
    pub status: ExtensionStatus,
    /// When it applies, or why it does not, as a sentence.
    pub reason: String,
    /// Where a broken file goes wrong, counting from 1.
    pub line: Option<u32>,
}

#[apply(wire)]
#[derive(Copy, Eq, Ord, PartialOrd)]
pub enum ExtensionKind {
    Rule,
    Skill,
    Workflow,
    Agent,
    Hook,
    Plugin,
}

#[apply(wire)]
#[derive(Copy, Eq)]
pub enum ExtensionScope {
    User,
    Project,
}

#[apply(wire)]
#[derive(Copy, Eq)]
pub enum ExtensionStatus {
    On,
    /// It loads when its files come into play.
    Waiting,
    Off,
    /// It needs the folder's trust.
    Untrusted,
    /// Another of the same name is used instead.
    Shadowed,
    /// By `.clineignore` or the managed policy, or as a link to something that a project may not bring in.
    Blocked,
    Broken,
}

/// The tools that an agent definition can list, beside those of MCP servers and plugins.
#[apply(wire)]
pub struct ListBuiltInTools {}

#[apply(wire)]
pub struct BuiltInTool {
    pub name: String,
    pub description: String,
}

#[apply(wire)]
pub struct AgentDefinition {
    pub name: String,
    pub prompt: String,
    /// The tools that it may call, by Tiller's names or Cline's. All unless given.
    pub tools: Option<Vec<String>>,
    /// The skills that it may load. All unless given.
    pub skills: Option<Vec<String>>,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// How many steps it gets as a subagent.
    pub max_steps: Option<u32>,
}
