use std::path::{Path, PathBuf};

use crate::change::{Change, Contents, Step, Version};
use crate::error::{At, Error, Result};
use crate::notice::{Skipped, Warning};
use crate::restore::{self, OnConflict, Plan};
use crate::scan::{Hints, PathSet, Reader, Scanner};
use crate::snapshot::{Entry, SnapshotId, Snapshots};
use crate::store::Repository;
use crate::{Limits, os};

/// A snapshot, and what the user has not yet been told.
#[derive(Debug)]
pub struct Capture {
    pub id: SnapshotId,
    /// What snapshots leave out, apart from build folders and version control's own.
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<Warning>,
}

/// What applying a plan did.
#[derive(Debug)]
pub struct Restored {
    /// Undoing this step takes the restore back.
    pub step: Step,
    /// The paths that could not be changed.
    pub failed: Vec<Skipped>,
}

/// One task's checkpoints of one workspace. Every call blocks.
///
/// A relative path is taken from the first root. Returned paths are absolute, with no symbolic link among their folders.
pub struct Checkpoints {
    first_root: PathBuf,
    scanner: Scanner,
}

impl Checkpoints {
    /// Opens the task's checkpoints in `store`, without scanning. The first root identifies the workspace.
    ///
    /// `store` is a folder in Tiller's data folder, and neither is ever captured.
    pub fn open(store: &Path, roots: &[PathBuf], task: &str, limits: Limits) -> Result<Self> {
        let real = |path: &Path| std::path::absolute(path).map(|path| os::real_path(&path)).at(path);
        let (store, roots) = (real(store)?, roots.iter().map(|root| real(root)).collect::<Result<Vec<_>>>()?);
        let first_root = roots.first().map_or_else(|| real(Path::new("/")), |root| Ok(root.clone()))?;
        let repository = Repository::open(&store, &first_root, task)?;
        Ok(Self { first_root, scanner: Scanner::new(repository, &store, roots, limits)? })
    }

    /// Shares the reading of files with another part of the program, in both directions.
    pub fn sharing(mut self, reader: Reader, hints: Hints) -> Self {
        (self.scanner.reader, self.scanner.hints) = (reader, hints);
        self
    }

    /// Takes a snapshot by looking at every file, which also finds the rare writes that a watcher misses.
    pub fn rescan(&mut self) -> Result<Capture> {
        let id = self.scanner.rescan()?;
        Ok(self.scanner.notices.deliver(id))
    }

    /// Takes a snapshot of everything as it is now.
    ///
    /// The paths in `also`, or their absence, are covered from now on, wherever they are and whatever ignores them.
    pub fn capture(&mut self, also: &[PathBuf]) -> Result<Capture> {
        let also = self.with_link_targets(also);
        also.iter().try_for_each(|path| self.scanner.pin(path))?;
        let id = self.scanner.capture(also)?;
        Ok(self.scanner.notices.deliver(id))
    }

    /// Takes the latest snapshot and brings only `paths` up to date. Other changes wait for the next capture.
    pub fn capture_only(&mut self, paths: &[PathBuf]) -> Result<Capture> {
        let id = self.scanner.capture_only(self.with_link_targets(paths))?;
        Ok(self.scanner.notices.deliver(id))
    }

    /// A snapshot that is `base` but for `paths`, which are as in `from`. It lets a step leave out others' changes.
    pub fn graft(&mut self, base: SnapshotId, from: SnapshotId, paths: &[PathBuf]) -> Result<SnapshotId> {
        if paths.is_empty() {
            return Ok(base);
        }
        let repository = &self.scanner.repository;
        let (_lock, objects) = repository.objects()?;
        let mut snapshots = Snapshots::new(objects);
        let grafted = snapshots.graft(base, from, paths)?;
        repository.flush(snapshots.objects)?;
        repository.log.keep(grafted.0).map(|()| grafted)
    }

    /// The files that differ between two snapshots, among those that both cover.
    pub fn changes(&self, from: SnapshotId, to: SnapshotId) -> Result<Vec<Change>> {
        let differences = self.reading([from, to], |snapshots| snapshots.diff(from, to))?;
        Ok(differences
            .into_iter()
            .filter_map(|it| Change::between(it.path, it.before.into(), it.after.into()))
            .collect())
    }

    /// What `steps`, oldest first, changed in all, without what others changed between them.
    pub fn net_changes(&self, steps: &[Step]) -> Result<Vec<Change>> {
        self.reading(snapshots_of(steps), |snapshots| {
            let histories = restore::histories(snapshots, steps)?.into_iter();
            histories.filter_map(|(path, it)| it.net_change(&mut snapshots.objects, path).transpose()).collect()
        })
    }

    /// Gives the bytes on each side of any change. The store is opened once for all of them.
    pub fn contents(&self) -> Result<impl FnMut(&Change) -> Result<Contents>> {
        let (lock, mut objects) = self.scanner.repository.objects()?;
        Ok(move |Change { before, after, .. }: &Change| {
            let _held = &lock;
            Ok(Contents { before: before.bytes(&mut objects)?, after: after.bytes(&mut objects)? })
        })
    }

    /// Whether a snapshot knows what was at `path`, and so whether a write there can be undone.
    pub fn covers(&self, snapshot: SnapshotId, path: &Path) -> Result<bool> {
        self.reading([snapshot], |snapshots| Ok(snapshots.lookup(snapshot, &self.locate(path))? != Entry::Unknown))
    }

    /// A file's bytes in a snapshot, or `None` if there was no such file.
    pub fn read(&self, snapshot: SnapshotId, path: &Path) -> Result<Option<Vec<u8>>> {
        let path = self.locate(path);
        self.reading([snapshot], |snapshots| match snapshots.lookup(snapshot, &path)? {
            Entry::Unknown => Err(Error::NotCovered(path)),
            entry => Version::from(entry).bytes(&mut snapshots.objects),
        })
    }

    /// Plans to make the files as they were in `to`, whoever changed them since.
    ///
    /// What the `later` steps changed goes back too, even where it is ignored or `to` did not cover it yet.
    pub fn plan_restore(&mut self, to: SnapshotId, later: &[Step]) -> Result<Plan> {
        let histories =
            self.reading(snapshots_of(later).chain([to]), |snapshots| restore::histories(snapshots, later))?;
        let now = self.scanner.rescan()?;
        let (_lock, objects) = self.scanner.repository.objects()?;
        Plan::restore(&mut Snapshots::new(objects), now, to, &histories, |path, is_folder| {
            self.scanner.is_ignored(path, is_folder)
        })
    }

    /// Plans to take back what `steps`, oldest first, changed, and nothing else.
    pub fn plan_undo(&mut self, steps: &[Step]) -> Result<Plan> {
        let histories = self.reading(snapshots_of(steps), |snapshots| restore::histories(snapshots, steps))?;
        let now = self.scanner.capture(histories.keys().cloned().collect())?;
        self.reading([], |snapshots| Plan::undo(snapshots, now, histories))
    }

    /// Carries out a plan, having first saved all that it replaces.
    ///
    /// Nothing is written if the store is damaged, or if a path that the plan changes has changed since.
    pub fn apply(&mut self, plan: Plan, on_conflict: OnConflict) -> Result<Restored> {
        let Plan { mut actions, conflicts, .. } = plan;
        match on_conflict {
            OnConflict::Stop if !conflicts.is_empty() => {
                return Err(Error::Conflicts(conflicts.into_iter().map(|conflict| conflict.path).collect()));
            }
            OnConflict::KeepCurrent => actions.retain(|_, action| action.conflict.is_none()),
            OnConflict::Stop | OnConflict::Overwrite => {}
        }
        let paths: PathSet = actions.keys().cloned().collect();
        let before = self.scanner.capture(paths.clone())?;
        let failed = self.reading([], |snapshots| {
            for (path, action) in &mut actions {
                let current = snapshots.lookup(before, path)?;
                if !current.looks_like(action.current) {
                    return Err(Error::StalePlan(path.clone()));
                }
                action.current = current;
            }
            restore::perform(&actions, &mut snapshots.objects)
        })?;
        Ok(Restored { step: Step { before, after: self.scanner.capture_only(paths)? }, failed })
    }

    fn locate(&self, path: &Path) -> PathBuf {
        os::real_location(&self.first_root.join(path))
    }

    fn with_link_targets(&self, paths: &[PathBuf]) -> PathSet {
        paths.iter().flat_map(|path| os::link_chain(self.locate(path))).collect()
    }

    /// Runs `read` once the snapshots that it needs are known to be stored.
    fn reading<T>(
        &self,
        needed: impl IntoIterator<Item = SnapshotId>,
        read: impl FnOnce(&mut Snapshots) -> Result<T>,
    ) -> Result<T> {
        let repository = &self.scanner.repository;
        let (_lock, mut objects) = repository.objects()?;
        for snapshot in needed {
            if !objects.contains(snapshot.0)? && !objects.refresh().and_then(|()| objects.contains(snapshot.0))? {
                let was_kept = repository.log.records()?.snapshots.contains(&snapshot.0);
                let damaged = || Error::Damaged(format!("checkpoint {snapshot} is missing"));
                return Err(if was_kept { damaged() } else { Error::Expired(snapshot) });
            }
        }
        read(&mut Snapshots::new(objects))
    }
}

fn snapshots_of(steps: &[Step]) -> impl Iterator<Item = SnapshotId> {
    steps.iter().flat_map(|step| [step.before, step.after])
}
