//! Batches, for people and for scripts.

use std::{
    collections::HashSet,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;
use clap::builder::styling::Style;
use serde_json::json;
use tiller_protocol::{Batch, BatchEntry, BatchResult, BatchStatus};

use crate::terminal::{DIM, GREEN, RED, YELLOW, cost, local_time, print_json, print_table, print_text, status};

const BAR_CELLS: usize = 24;
const STATUSES: [(BatchStatus, &str, Style); 7] = [
    (BatchStatus::Changed, "changed", GREEN),
    (BatchStatus::Unchanged, "unchanged", DIM),
    (BatchStatus::Failed, "failed", RED),
    (BatchStatus::OverBudget, "over budget", YELLOW),
    (BatchStatus::Cancelled, "cancelled", DIM),
    (BatchStatus::Running, "running", DIM),
    (BatchStatus::Waiting, "waiting", DIM),
];

/// A line for each repository as it ends, and on a terminal a bar below them.
pub(super) struct Progress {
    is_quiet: bool,
    has_bar: bool,
    told: HashSet<usize>,
}

impl Progress {
    pub(super) fn new(is_quiet: bool) -> Self {
        Self { is_quiet, has_bar: !is_quiet && io::stderr().is_terminal(), told: HashSet::new() }
    }

    pub(super) fn show(&mut self, batch: &Batch) {
        for (index, entry) in batch.entries.iter().enumerate() {
            if entry.status.is_final() && self.told.insert(index) {
                let (word, style) = look(entry.status);
                let why = entry.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
                self.say(style, &format!("{word:11}  {}{why}", entry.repository));
            }
        }
        let (done, all) = (self.told.len(), batch.entries.len().max(1));
        let filled = done * BAR_CELLS / all;
        let bar = "█".repeat(filled) + &"░".repeat(BAR_CELLS - filled);
        self.draw(&format!("{bar} {done}/{all}, {} running, {}", count(batch, BatchStatus::Running), spending(batch)));
    }

    pub(super) fn say(&self, style: Style, text: &str) {
        if !self.is_quiet {
            self.draw("");
            status(style, text);
        }
    }

    fn draw(&self, line: &str) {
        // With wrapping off, so that it stays one line in a narrow window.
        if self.has_bar {
            let _ = write!(io::stderr(), "\r\x1b[K\x1b[?7l{line}\x1b[?7h");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.draw("");
    }
}

pub(super) fn batch(batch: &Batch, as_json: bool) -> Result<()> {
    if as_json {
        return print_json(&json!(batch));
    }
    let row = |entry: &BatchEntry| {
        let (word, message) = (look(entry.status).0.into(), entry.message.clone().unwrap_or_default());
        vec![entry.repository.clone(), word, entry.changed_files.to_string(), cost(Some(entry.cost_usd)), message]
    };
    table(["REPOSITORY", "STATUS", "FILES", "COST", ""], batch.entries.iter().map(row))?;
    print_text(&format!("\n{}\n", summary(batch)))
}

pub(super) fn batches(batches: &[Batch], as_json: bool) -> Result<()> {
    if as_json {
        return print_json(&json!(batches));
    } else if batches.is_empty() {
        status(DIM, "No batches.");
        return Ok(());
    }
    let row = |batch: &Batch| {
        vec![batch.batch_id.clone(), local_time(batch.created_at), counts(batch), spending(batch), batch.title.clone()]
    };
    table(["ID", "STARTED", "REPOSITORIES", "COST", "PROMPT"], batches.iter().map(row))
}

pub(super) fn summary(batch: &Batch) -> String {
    format!("{}: {}. {}.", batch.batch_id, counts(batch), spending(batch))
}

/// As Markdown.
pub(super) fn report(batch: &Batch, entry: &BatchEntry, result: &BatchResult) -> String {
    let facts = [
        ("Status", Some(look(entry.status).0.into())),
        ("Changed files", Some(entry.changed_files.to_string())),
        ("From commit", result.base.clone()),
        ("Branch", batch.branch.clone().filter(|_| entry.status == BatchStatus::Changed)),
        ("Cost", Some(cost(Some(entry.cost_usd)))),
        ("Attempts", Some(entry.attempts.to_string())),
        ("Task", entry.task_id.clone()),
    ];
    let facts: String = facts.into_iter().filter_map(|(name, fact)| Some(format!("- {name}: {}\n", fact?))).collect();
    let texts = [result.message.as_ref().or(entry.message.as_ref()), Some(&result.answer)].into_iter().flatten();
    let texts: String = texts.filter(|text| !text.is_empty()).map(|text| format!("\n{}\n", text.trim_end())).collect();
    format!("# {}\n\n{facts}{texts}", entry.repository)
}

fn table(header: [&str; 5], rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    print_table(&[header.map(String::from).into()].into_iter().chain(rows).collect::<Vec<_>>())
}

fn look(status: BatchStatus) -> (&'static str, Style) {
    let (_, word, style) = STATUSES.into_iter().find(|known| known.0 == status).expect("every status is listed");
    (word, style)
}

fn count(batch: &Batch, status: BatchStatus) -> usize {
    batch.entries.iter().filter(|entry| entry.status == status).count()
}

fn counts(batch: &Batch) -> String {
    let counts =
        STATUSES.into_iter().map(|(status, word, _)| (count(batch, status), word)).filter(|(count, _)| *count > 0);
    counts.map(|(count, word)| format!("{count} {word}")).collect::<Vec<_>>().join(", ")
}

fn spending(batch: &Batch) -> String {
    let spent = batch.entries.iter().fold(0.0, |sum, entry| sum + entry.cost_usd);
    format!("{} of {}", cost(Some(spent)), cost(Some(batch.budget)))
}
