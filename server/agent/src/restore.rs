//! Taking back files, the conversation, or both. Each restore is one more event, so it can be taken back in turn.

use anyhow::{Context, Result, ensure};
use tiller_checkpoints::{Checkpoints, Plan, SnapshotId, Step};
use tiller_protocol::{
    Actor, ChangeKind, EndReason, Event, OnConflict, PlannedChange, RestorePlan, RestoreTarget, TaskEvent,
};
use tiller_workspace::Workspace;
use tokio_util::sync::CancellationToken;

use crate::{
    history::{next_undo_and_redo, point},
    task::{Task, from_wire, listed, to_wire},
    turn::Ending,
};

const UNDO_OF: &str = "the undo of ";

/// What a target comes to, given the log.
struct Goal {
    subject: String,
    files: Files,
    /// Where the conversation goes, if anywhere.
    head: Option<u64>,
    prompt: Option<String>,
}

enum Files {
    /// Take back these steps, and nothing that others did.
    Undo(Vec<Step>),
    /// Become this snapshot, which these steps came after.
    Become(SnapshotId, Vec<Step>),
}

impl Goal {
    fn of(target: RestoreTarget, events: &[TaskEvent]) -> Result<Self> {
        let parse = |steps: &[&_]| steps.iter().map(|step| from_wire(step)).collect::<Result<Vec<_>>>();
        let (undo, redo) = next_undo_and_redo(events);
        let (unit, prefix) = match target {
            RestoreTarget::Undo => {
                (undo.context("there is nothing to undo: this task has no changes to files left")?, "")
            }
            RestoreTarget::Redo => (redo.context("there is no undo to take back")?, UNDO_OF),
            RestoreTarget::Step { seq, files, task } => {
                ensure!(files || task, "say what to restore: the files, the task, or both");
                let point = point(events, seq)?;
                let files = match point.snapshot.filter(|_| files) {
                    Some(snapshot) => Files::Become(snapshot.parse()?, parse(&point.later_steps)?),
                    None => Files::Undo(Vec::new()),
                };
                return Ok(Self {
                    subject: point.subject,
                    files,
                    head: task.then_some(point.head),
                    prompt: point.prompt.filter(|_| task),
                });
            }
        };
        Ok(Self {
            subject: format!("{prefix}{}", unit.subject),
            files: Files::Undo(parse(&unit.steps)?),
            head: unit.former_head,
            prompt: None,
        })
    }
}

impl Files {
    fn plan(&self, checkpoints: &mut Checkpoints) -> tiller_checkpoints::Result<Plan> {
        match self {
            Self::Undo(steps) => checkpoints.plan_undo(steps),
            Self::Become(snapshot, later) => checkpoints.plan_restore(*snapshot, later),
        }
    }
}

/// The caller makes sure that nothing else runs in the task.
pub(crate) async fn restore(
    task: &Task,
    target: RestoreTarget,
    is_preview: bool,
    on_conflict: Option<OnConflict>,
) -> Result<RestorePlan> {
    let Goal { subject, files, head, prompt } = Goal::of(target, &task.world.store.events(&task.id)?)?;
    let mut shown = RestorePlan {
        subject,
        changes: Vec::new(),
        conflicts: Vec::new(),
        left_alone: Vec::new(),
        applied: !is_preview,
        prompt,
    };
    let (mut step, mut failures) = (None, Vec::new());
    if !matches!(&files, Files::Undo(steps) if steps.is_empty()) {
        let workspace = Workspace::unfiltered(task.roots());
        let work = move |checkpoints: &mut Checkpoints| {
            let plan = files.plan(checkpoints)?;
            let planned = |change: &tiller_checkpoints::Change| PlannedChange {
                label: workspace.label(&change.path),
                kind: kind(change.kind),
            };
            let changes: Vec<_> = plan.changes.iter().map(planned).collect();
            let conflicts: Vec<_> = plan.conflicts.iter().map(|conflict| workspace.label(&conflict.path)).collect();
            let left_alone = plan.left_alone.iter().map(|path| workspace.label(path)).collect();
            let choice = match on_conflict {
                Some(OnConflict::Keep) => Some(tiller_checkpoints::OnConflict::KeepCurrent),
                Some(OnConflict::Overwrite) => Some(tiller_checkpoints::OnConflict::Overwrite),
                None => conflicts.is_empty().then_some(tiller_checkpoints::OnConflict::Stop),
            };
            let restored = choice.filter(|_| !is_preview).map(|choice| checkpoints.apply(plan, choice)).transpose()?;
            Ok((changes, conflicts, left_alone, restored))
        };
        let restored;
        (shown.changes, shown.conflicts, shown.left_alone, restored) = task.snapshots.with(task.roots(), work).await?;
        shown.applied = restored.is_some();
        (step, failures) =
            restored.map_or((None, Vec::new()), |restored| (Some(to_wire(restored.step)), restored.failed));
    }
    if !shown.applied {
        return Ok(shown);
    }

    let overwritten = shown.conflicts.iter().filter(|_| on_conflict == Some(OnConflict::Overwrite));
    let touched: Vec<_> = shown.changes.iter().map(|change| &change.label).chain(overwritten).collect();
    let what = match (touched.len(), head) {
        (0, None) => "no file changed".into(),
        (0, Some(_)) => "the conversation only".into(),
        (_, None) => listed(&touched, ", "),
        (_, Some(_)) => format!("the conversation, and {}", listed(&touched, ", ")),
    };
    let mut summary = match shown.subject.strip_prefix(UNDO_OF) {
        Some(redone) => format!("Brought back {redone}: {what}."),
        None => format!("Took back {}: {what}.", shown.subject),
    };
    if !shown.left_alone.is_empty() {
        summary += &format!(" Not taken back, as checkpoints leave them out: {}.", listed(&shown.left_alone, ", "));
    }
    let has_files = step.is_some();
    task.log_restore(head, Event::Restored { target, summary, step, rewound: head.is_some() })?;
    match (head, has_files) {
        (None, _) if !touched.is_empty() => {
            task.tell_model(format!("The user took back {}. These files changed: {what}.", shown.subject))?
        }
        (Some(_), false) if matches!(target, RestoreTarget::Step { files: false, .. }) => {
            task.tell_model("The user went back to this point but kept the files, which may hold later changes.")?;
        }
        _ => {}
    }
    ensure!(failures.is_empty(), "the rest was restored, but not:\n{}", listed(&failures, "\n"));
    Ok(shown)
}

/// Carries out `/undo` or `/redo` as a turn: it says what will change, and asks about collisions.
pub(crate) async fn run_command(task: &Task, target: RestoreTarget, cancel: &CancellationToken) -> Result<(), Ending> {
    const CHOICES: [(&str, Option<OnConflict>); 3] = [
        ("Keep those files, undo the rest", Some(OnConflict::Keep)),
        ("Overwrite them", Some(OnConflict::Overwrite)),
        ("Cancel", None),
    ];
    let plan = restore(task, target, true, None).await?;
    let lines: Vec<_> = plan.changes.iter().map(|change| format!("{} {}", change.kind.verb(), change.label)).collect();
    task.tell_user(format!("Taking back {}:\n{}", plan.subject, listed(&lines, "\n")))?;

    let mut on_conflict = None;
    if !plan.conflicts.is_empty() {
        let collision = format!("Later changes collide with this in {}.", listed(&plan.conflicts, ", "));
        if !task.world.options.is_attended {
            return Err(Ending::new(
                EndReason::Error,
                format!("{collision} Nothing was changed. Choose with `tiller undo --on-conflict keep|overwrite`."),
            ));
        }
        let question = task.ask(Actor::Tiller, collision, CHOICES.iter().map(|(choice, _)| (*choice).into()).collect());
        let answer = cancel.run_until_cancelled(question).await.transpose()?.unwrap_or_default();
        on_conflict = Some(
            CHOICES
                .iter()
                .find(|(choice, _)| *choice == answer)
                .and_then(|(_, choice)| *choice)
                .ok_or(EndReason::Cancelled)?,
        );
    }
    Ok(restore(task, target, false, on_conflict).await.map(drop)?)
}

pub(crate) fn kind(kind: tiller_checkpoints::ChangeKind) -> ChangeKind {
    match kind {
        tiller_checkpoints::ChangeKind::Added => ChangeKind::Added,
        tiller_checkpoints::ChangeKind::Modified => ChangeKind::Modified,
        tiller_checkpoints::ChangeKind::Deleted => ChangeKind::Deleted,
    }
}
