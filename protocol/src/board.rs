//! The board: cards, each a task in a git worktree of its own. A team is a card whose task leads other cards.

use std::path::PathBuf;

use macro_rules_attribute::apply;

use crate::{Assignment, EndReason};

#[apply(wire)]
#[derive(Default)]
pub struct Card {
    pub id: u32,
    pub title: String,
    pub prompt: String,
    /// The user's folder, where its work ends up.
    pub folder: PathBuf,
    pub state: CardState,
    /// It starts once these have merged.
    pub after: Vec<u32>,
    /// The name of the team that it leads.
    pub team: Option<String>,
    /// For a teammate: the lead's card, into whose worktree it merges.
    pub lead: Option<u32>,
    pub task_id: Option<String>,
    /// Where its task works.
    pub worktree: Option<PathBuf>,
    /// How its latest run ended.
    pub ended: Option<EndReason>,
    /// What went wrong or was refused.
    pub message: Option<String>,
    pub answer: String,
    /// The files that stopped its latest merge.
    pub conflicts: Vec<String>,
    /// Dollars that its own task has spent, as of its latest run.
    pub cost: Option<f64>,
    /// For a lead: the dollars that the whole team may spend.
    pub budget: Option<f64>,
    /// Whose it is.
    pub person: Option<String>,
}

#[apply(wire)]
#[derive(Copy, Default, Eq)]
pub enum CardState {
    #[default]
    Backlog,
    /// It starts by itself, once what it depends on has merged and its team has room.
    Queued,
    Running,
    Review,
    Merged,
}

#[apply(wire)]
#[derive(Default)]
pub struct ListCards {
    /// Only those of its folder: `{}` for the client's own.
    pub assignment: Option<Assignment>,
}

#[apply(wire)]
pub struct AddCard {
    pub assignment: Assignment,
    /// As in `card/chain`.
    pub after: Option<Vec<u32>>,
}

/// Starts a card of the backlog, or goes on with one that was stopped.
#[apply(wire)]
pub struct StartCard {
    pub id: u32,
}

/// Makes a card that has not run start by itself once the last of `after` merges.
#[apply(wire)]
pub struct ChainCard {
    pub id: u32,
    pub after: Vec<u32>,
}

/// A running card goes to review, and a queued one to the backlog. A lead stops its team.
#[apply(wire)]
pub struct StopCard {
    pub id: u32,
}

/// What the card has changed. The diffs lack the files' whole texts.
#[apply(wire)]
pub struct DiffCard {
    pub id: u32,
}

/// Sends the card's task a message. After a conflict, its worktree is first brought up to date for it to resolve.
#[apply(wire)]
pub struct SendFeedback {
    pub id: u32,
    pub text: String,
}

/// Merges the card's work into the files of its folder, and commits nothing. With `conflicts`, nothing has changed.
#[apply(wire)]
pub struct MergeCard {
    pub id: u32,
}

/// Takes a merge back, and nothing that others have done since.
#[apply(wire)]
pub struct UnmergeCard {
    pub id: u32,
}

/// Removes a card and its worktree, and a lead's teammates too. Their tasks stay in the history.
#[apply(wire)]
pub struct RemoveCard {
    pub id: u32,
    /// Even if work is unmerged.
    pub discard: Option<bool>,
}

/// Starts a team, or sends the prompt to the lead of the folder's team of that name.
#[apply(wire)]
pub struct StartTeam {
    /// One is made unless given.
    pub name: Option<String>,
    pub assignment: Assignment,
}

#[apply(wire)]
pub struct TeamTurn {
    /// The lead's.
    pub card: Card,
    pub task_id: String,
    /// The last event of that task before this prompt.
    pub after: u64,
}
