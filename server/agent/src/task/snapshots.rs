//! A task's checkpoints. Each step's snapshots differ by that step alone: what others changed is captured before it.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use tiller_checkpoints::{Capture, Checkpoints, Hints, Limits, Reader, SnapshotId, Step};
use tiller_protocol::{Actor, Event};
use tiller_store::SavesMark;
use tiller_workspace::{Index, Workspace};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Task;
use crate::{blocking, world::World};

/// How many file names an event or a notice spells out.
const NAMED_FILES: usize = 20;
const DEFAULT_QUOTA_MB: u64 = 2048;
/// Touched while a command runs, so that after a crash we know when the command died.
const PULSE_FILE: &str = "pulse";
const PULSE_SLACK: Duration = Duration::from_secs(1);

/// Work on it is done in the order that it was asked for.
#[derive(Clone)]
pub(crate) struct Snapshots {
    shadow: Arc<Mutex<Shadow>>,
    hints: Hints,
}

struct Shadow {
    store: PathBuf,
    task_id: String,
    open: Option<Checkpoints>,
    hints: Hints,
    /// What the user has yet to be told.
    notices: Vec<String>,
}

/// A change to files that has begun. `before` is `None` if no snapshot could be taken.
pub(crate) struct Change {
    before: Option<SnapshotId>,
    scope: Scope,
}

enum Scope {
    Files(Vec<PathBuf>),
    /// Anything but what others save meanwhile.
    Anything(Option<SavesMark>),
}

impl Snapshots {
    pub(crate) fn new(world: &World, task_id: &str) -> Self {
        let (store, hints) = (world.checkpoints_dir(), Hints::default());
        let shadow = Shadow { store, task_id: task_id.into(), open: None, hints: hints.clone(), notices: Vec::new() };
        Self { shadow: Arc::new(Mutex::new(shadow)), hints }
    }

    /// Lets the searches of `workspace` and the snapshots each gain from what the other reads.
    pub(crate) fn share_with(&self, workspace: Workspace) -> Workspace {
        let (index, hints) = (Index::of(workspace.root()), self.hints.clone());
        workspace.with_index(index, Arc::new(move |path, it| hints.offer(path, &it.meta, it.time, &it.bytes)))
    }

    pub(crate) async fn with<T: Send + 'static>(
        &self,
        roots: Vec<PathBuf>,
        work: impl FnOnce(&mut Checkpoints) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut shadow = self.shadow.clone().lock_owned().await;
        blocking(move || work(shadow.opened(&roots)?)).await
    }

    /// Lets the store be forgotten or expired.
    pub(crate) async fn close(self) {
        self.shadow.lock().await.open = None;
    }
}

impl Shadow {
    fn opened(&mut self, roots: &[PathBuf]) -> Result<&mut Checkpoints> {
        Ok(match &mut self.open {
            Some(open) => open,
            closed => {
                let open = Checkpoints::open(&self.store, roots, &self.task_id, Limits::default())?;
                // Holding the index here also keeps it from one turn to the next.
                let index = Index::of(&roots[0]);
                let reader: Reader = Box::new(move |file| Ok(index.read(file)?.map(|reading| reading.bytes)));
                closed.insert(open.sharing(reader, self.hints.clone()))
            }
        })
    }

    fn capture(
        &mut self,
        roots: &[PathBuf],
        how: impl FnOnce(&mut Checkpoints) -> tiller_checkpoints::Result<Capture>,
    ) -> Result<SnapshotId> {
        let Capture { id, skipped, warnings } = how(self.opened(roots)?)?;
        if !skipped.is_empty() {
            self.notices.push(format!("Checkpoints leave out:\n{}", listed(&skipped, "\n")));
        }
        self.notices.extend(warnings.iter().map(ToString::to_string));
        Ok(id)
    }
}

impl Task {
    /// Looks at every file in the background, while the model thinks. Whatever changes files waits for it.
    pub(crate) async fn begin_rescan(&self, quota_mb: Option<u64>) {
        let (mut shadow, roots): (OwnedMutexGuard<Shadow>, _) =
            (self.snapshots.shadow.clone().lock_owned().await, self.roots());
        tokio::task::spawn_blocking(move || {
            // A failure shows again, and is told, at the first change.
            let _ = shadow.capture(&roots, Checkpoints::rescan);
            let store = shadow.store.clone();
            drop(shadow);
            let quota = quota_mb.unwrap_or(DEFAULT_QUOTA_MB).saturating_mul(1 << 20);
            if tiller_checkpoints::tidy_is_due(&store)
                && let Err(error) = tiller_checkpoints::tidy(&store, quota)
            {
                tracing::warn!("{error}");
            }
        });
    }

    /// Takes the snapshot that a change to `file`, or else to anything, can be undone to.
    pub(crate) async fn begin_change(&self, file: Option<&Path>) -> Result<Change> {
        self.begin_edit(Vec::from_iter(file.map(Path::to_owned))).await
    }

    /// Likewise for a change to these files, or with none to anything.
    pub(crate) async fn begin_edit(&self, also: Vec<PathBuf>) -> Result<Change> {
        let (scope, path) = match &also[..] {
            [] => (Scope::Anything(self.world.store.mark_saves().ok()), None),
            [first, others @ ..] => (Scope::Files(also.clone()), others.is_empty().then(|| first.clone())),
        };
        let capture = move |shadow: &mut Shadow, roots: &[PathBuf]| {
            let before = shadow.capture(roots, |open| open.capture(&also))?;
            for path in &also {
                ensure!(shadow.opened(roots)?.covers(before, path)?, "checkpoints leave out {}", path.display());
            }
            Ok(before)
        };
        let before = self.capture("The next step cannot be undone", capture).await?;
        if let Some(snapshot) = before {
            self.emit(Actor::Tiller, Event::ChangeStarted { snapshot: snapshot.to_string(), path })?;
        }
        Ok(Change { before, scope })
    }

    /// Returns the files that changed.
    pub(crate) async fn end_change(&self, Change { before, scope }: Change, title: &str) -> Result<Vec<PathBuf>> {
        if let Scope::Files(paths) = &scope {
            paths.iter().for_each(|path| drop(self.world.store.note_save(path, Some(&self.id))));
        }
        let Some(before) = before else { return Ok(Vec::new()) };
        self.log_step(title, move |shadow, roots| match scope {
            Scope::Files(paths) => Ok(Step { before, after: shadow.capture(roots, |open| open.capture_only(&paths))? }),
            Scope::Anything(mark) => {
                let after = shadow.capture(roots, |open| open.capture(&[]))?;
                let theirs = mark.map(|mark| mark.saved_by_others(&shadow.task_id)).unwrap_or_default();
                Ok(Step { before: shadow.opened(roots)?.graft(before, after, &theirs)?, after })
            }
        })
        .await
    }

    /// Notes that the running command is still alive.
    pub(crate) fn pulse(&self) {
        let _ = File::create(self.dir.join(PULSE_FILE)).and_then(|pulse| pulse.set_modified(SystemTime::now()));
    }

    /// Makes a checkpoint of the step that a crash cut short, leaving out what was changed after the crash.
    pub(crate) async fn end_interrupted_change(&self, started: SystemTime) -> Result<()> {
        let Some((snapshot, path)) = self.state(|state| state.open_change.clone()) else { return Ok(()) };
        path.as_deref().inspect(|path| tiller_workspace::remove_leftover(path));
        let died = fs::metadata(self.dir.join(PULSE_FILE))
            .and_then(|pulse| pulse.modified())
            .map_or(started, |pulse| pulse.max(started))
            + PULSE_SLACK;
        self.log_step("Interrupted step", move |shadow, roots| {
            let (before, also) = (snapshot.parse()?, Vec::from_iter(path.clone()));
            let now = shadow.capture(roots, |open| open.capture(&also))?;
            let open = shadow.opened(roots)?;
            let mut ours: Vec<_> = open.changes(before, now)?.into_iter().map(|change| change.path).collect();
            ours.retain(|changed| {
                path.as_ref().is_none_or(|path| path == changed) && changed_at(changed).is_some_and(|time| time <= died)
            });
            Ok(Step { before, after: open.graft(before, now, &ours)? })
        })
        .await
        .map(drop)
    }

    async fn log_step(
        &self,
        title: &str,
        step: impl FnOnce(&mut Shadow, &[PathBuf]) -> Result<Step> + Send + 'static,
    ) -> Result<Vec<PathBuf>> {
        let captured = self.capture("The last step cannot be undone", |shadow, roots| {
            let step = step(shadow, roots)?;
            Ok((step, shadow.opened(roots)?.changes(step.before, step.after)?))
        });
        let Some((step, changes)) = captured.await?.filter(|(step, _)| step.before != step.after) else {
            return Ok(Vec::new());
        };
        let workspace = Workspace::unfiltered(self.roots());
        let files = changes.iter().take(NAMED_FILES).map(|change| workspace.label(&change.path)).collect();
        let (title, file_count) = (tiller_store::title(title), changes.len() as u64);
        self.emit(Actor::Tiller, Event::Checkpoint { step: to_wire(step), title, files, file_count })?;
        Ok(changes.into_iter().map(|change| change.path).collect())
    }

    /// A store that fails does not stop the task, but the user hears of it at once.
    async fn capture<T: Send + 'static>(
        &self,
        consequence: &str,
        work: impl FnOnce(&mut Shadow, &[PathBuf]) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (mut shadow, roots) = (self.snapshots.shadow.clone().lock_owned().await, self.roots());
        let (result, mut notices) =
            blocking(move || (work(&mut shadow, &roots), std::mem::take(&mut shadow.notices))).await;
        notices.extend(result.as_ref().err().map(|error| format!("{consequence}: {error:#}")));
        notices.into_iter().try_for_each(|text| self.tell_user(text))?;
        Ok(result.ok())
    }
}

pub(crate) fn to_wire(Step { before, after }: Step) -> tiller_protocol::Step {
    tiller_protocol::Step { before: before.to_string(), after: after.to_string() }
}

pub(crate) fn from_wire(step: &tiller_protocol::Step) -> Result<Step> {
    Ok(Step { before: step.before.parse()?, after: step.after.parse()? })
}

/// The first few of `items`, and how many more there are.
pub(crate) fn listed(items: &[impl ToString], separator: &str) -> String {
    let more = items.len().checked_sub(NAMED_FILES).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    items.iter().take(NAMED_FILES).map(ToString::to_string).chain(more).collect::<Vec<_>>().join(separator)
}

/// When `path` last changed. One that is gone changed when its folder did.
fn changed_at(path: &Path) -> Option<SystemTime> {
    path.ancestors().find_map(|path| fs::symlink_metadata(path).ok()).as_ref().map(tiller_workspace::changed_at)
}
