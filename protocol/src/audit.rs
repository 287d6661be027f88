//! Who asked for what, what ran, what allowed it, and what it cost.

use macro_rules_attribute::apply;

/// One page of the records that meet every filter. They come task by task, the oldest task first.
#[apply(wire)]
#[derive(Default)]
pub struct ExportAudit {
    /// JSON lines unless given.
    pub format: Option<AuditFormat>,
    /// What this person did or approved, and what was done for them.
    pub person: Option<String>,
    /// A date or a time, local unless it has an offset; or how long ago, such as `7d`.
    pub since: Option<String>,
    /// Likewise. That moment itself is left out.
    pub before: Option<String>,
    pub task_id: Option<String>,
    /// Any of these.
    pub kinds: Option<Vec<AuditKind>>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// Records in a page: 10,000 unless a lower number is given.
    pub limit: Option<u32>,
}

#[apply(wire)]
pub struct AuditPage {
    /// The pages' texts, joined, are the whole file.
    pub text: String,
    /// Absent on the last page.
    pub next: Option<String>,
}

#[apply(wire)]
#[derive(Copy, Default, Eq)]
pub enum AuditFormat {
    #[default]
    Jsonl,
    Csv,
}

#[apply(wire)]
#[derive(Copy, Eq)]
pub enum AuditKind {
    /// It began, or its mode or budget was set.
    Task,
    Prompt,
    Tool,
    Approval,
    /// Files were changed or restored.
    Change,
    /// A request to a model.
    Request,
    /// A turn ended.
    Turn,
}
