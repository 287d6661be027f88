//! Following a turn's edits: what each one broke, and what is still broken.

mod navigation;

use std::{
    collections::HashMap,
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use tiller_protocol::{Fix, Problem, Severity};
use tiller_workspace::Workspace;
use tokio::time::{Instant, timeout};

pub use self::navigation::{Lookup, Places, Unanswered};
use crate::{
    Setup, blocking,
    checker::{Checker, Checkers},
    compare::{Finding, distinct, split_known},
    files::{self, Files, Texts},
    fix, lock,
    session::Change,
    watch::{Job, Watch, outcome, spawn, within},
};

/// Servers keep this many of the latest files open.
const MAX_OPEN: usize = 64;
const MAX_FIX_ATTEMPTS: usize = 8;

/// How things stood before an edit.
#[derive(Default)]
pub struct Baseline {
    /// Each edited file, and whether it existed.
    edited: Vec<(PathBuf, bool)>,
    watches: Vec<Watch>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub new: Vec<Problem>,
    /// A checker has yet to answer. What it finds comes from `late`.
    pub is_pending: bool,
    /// A checker had not seen the files as they were before, so it cannot say what is new.
    pub is_partial: bool,
}

/// Paths are absolute and real, as in a `Place`. Servers stop when this is dropped.
pub struct Diagnostics {
    checkers: Checkers,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    open: Vec<PathBuf>,
    /// The comparisons whose results have not been handed over, one for each checker.
    pending: Vec<(Watch, Job<Vec<Finding>>)>,
    /// This turn's reported errors, and the watches that found them.
    reported: Vec<Finding>,
    reporters: Vec<Watch>,
    last_looks: HashMap<PathBuf, Vec<Watch>>,
}

impl State {
    /// The comparisons that may yet find something. One with no baseline runs only to be the next edit's.
    fn awaited(&self) -> impl Iterator<Item = &(Watch, Job<Vec<Finding>>)> {
        self.pending.iter().filter(|(watch, job)| !watch.earlier.is_empty() && outcome(job).is_none())
    }
}

impl Diagnostics {
    pub fn new(setup: Setup) -> Self {
        Self { checkers: Checkers::new(setup), state: Mutex::default() }
    }

    /// Has a file checked in the background, so that its servers are ready by the time it is edited.
    pub fn warm(&self, workspace: &Workspace, path: &Path) {
        let mut watches = self.watches(workspace, &[path.into()]);
        if !watches.is_empty() {
            begin(workspace, &self.read(workspace, &watches), &mut watches);
            lock(&self.state).last_looks.insert(path.into(), watches);
        }
    }

    /// Await this just before `paths` change.
    pub async fn before(&self, workspace: &Workspace, paths: &[PathBuf], wait: Duration) -> Baseline {
        let edited = paths.iter().map(|path| (path.clone(), path.exists())).collect();
        let mut watches = Vec::new();
        for path in paths {
            self.watches_around(workspace, path).await.into_iter().for_each(|watch| watch.join(&mut watches));
        }
        if watches.is_empty() {
            return Baseline { edited, watches };
        }
        let texts = self.read(workspace, &watches);
        begin(workspace, &texts, &mut watches);
        texts.await;
        // A checker that still owes an answer about the last edit would only make this one wait too.
        let behind: Vec<_> = lock(&self.state).awaited().map(|(watch, _)| watch.checker.clone()).collect();
        let prompt = watches.iter().filter(|watch| !behind.contains(&watch.checker));
        within(wait, prompt.flat_map(|watch| watch.earlier.clone()).collect()).await;
        for watch in watches.iter_mut().filter(|watch| !watch.checker.can_look_back()) {
            watch.earlier.retain(|look| outcome(look).is_some());
        }
        Baseline { edited, watches }
    }

    /// The problems that edits caused, given their baselines in order. It includes what `late` would return.
    pub async fn after(&self, workspace: &Workspace, baselines: Vec<Baseline>, wait: Duration) -> Report {
        let mut watches = Vec::new();
        for baseline in baselines {
            for (path, existed) in baseline.edited {
                self.tell_servers(workspace, &path, if existed { &[Change::Changed] } else { &[Change::Created] });
            }
            watches.extend(baseline.watches);
        }
        let is_partial = watches.iter().any(|watch| watch.earlier.is_empty());
        self.compare(workspace, watches);
        self.await_pending(wait).await;
        let is_pending = lock(&self.state).awaited().next().is_some();
        Report { new: self.late(), is_pending, is_partial }
    }

    /// The problems that were found after their edit's report.
    pub fn late(&self) -> Vec<Problem> {
        let state = &mut *lock(&self.state);
        let mut new = Vec::new();
        for (watch, job) in mem::take(&mut state.pending) {
            match outcome(&job).map(Option::unwrap_or_default) {
                None => state.pending.push((watch, job)),
                Some(found) => {
                    if found.iter().any(is_error) {
                        watch.join(&mut state.reporters);
                    }
                    new.extend(found);
                }
            }
        }
        let new = distinct(new, &state.reported);
        state.reported.extend(new.iter().filter(|finding| is_error(finding)).cloned());
        problems(new)
    }

    /// Says that something other than a tracked edit has changed, made or removed `paths`.
    pub fn files_changed(&self, workspace: &Workspace, paths: &[PathBuf]) {
        for path in paths {
            self.tell_servers(workspace, path, &[Change::Created, Change::Changed]);
        }
        if !paths.is_empty() {
            self.compare(workspace, Vec::new());
        }
    }

    /// The first fix for one of these errors that is safe to apply unasked. It is for the file as it is now.
    pub async fn free_fix(
        &self,
        workspace: &Workspace,
        problems: &[Problem],
        wait: Duration,
    ) -> Option<(PathBuf, Fix)> {
        let errors: Vec<_> =
            problems.iter().filter(|it| it.severity == Severity::Error).take(MAX_FIX_ATTEMPTS).collect();
        let search = async {
            for problem in errors {
                let watches = self.watches(workspace, std::slice::from_ref(&problem.path));
                let texts = self.read(workspace, &watches).await?;
                let Some(text) = texts.get(&problem.path) else { continue };
                let offers = join_all(watches.iter().map(|watch| watch.checker.fixes(problem, &texts))).await;
                if let Some(fix) = fix::only_import(text, offers.concat()) {
                    return Some((problem.path.clone(), fix));
                }
            }
            None
        };
        timeout(wait, search).await.ok()?
    }

    /// The errors that this turn's edits caused and that are still there.
    pub async fn outstanding(&self, workspace: &Workspace, wait: Duration) -> Vec<Problem> {
        let started = Instant::now();
        self.await_pending(wait).await;
        self.late();
        let watches = lock(&self.state).reporters.clone();
        // Errors that are known of deserve a second look even if a slow checker has used up the time.
        let wait = wait.saturating_sub(started.elapsed()).max(wait / 2);
        let new = within(wait, self.news(workspace, &watches)).await.concat();
        problems(distinct(split_known(&lock(&self.state).reported, new).0, &[]))
    }

    /// Starts a turn. Any file may have changed since the last one.
    pub fn forget(&self) {
        let state = &mut *lock(&self.state);
        (state.pending, state.reported, state.reporters) = Default::default();
        self.checkers.servers().iter().filter_map(|server| server.running()).for_each(|session| session.expire());
    }

    /// Every problem of `paths`. With none, those of the open files and all that the editor knows.
    pub async fn current(&self, workspace: &Workspace, paths: &[PathBuf], wait: Duration) -> Vec<Problem> {
        let mut files = paths.to_vec();
        if files.is_empty() {
            files.clone_from(&lock(&self.state).open);
            if let Some(editor) = &self.checkers.editor {
                let known = timeout(wait, editor.problems(Vec::new())).await.unwrap_or_default();
                files.extend(
                    known
                        .problems
                        .into_iter()
                        .map(|problem| problem.path)
                        .collect::<Files>()
                        .into_iter()
                        .take(MAX_OPEN),
                );
            }
        }
        let mut watches = self.watches(workspace, &files);
        begin(workspace, &self.read(workspace, &watches), &mut watches);
        let looks = within(wait, watches.into_iter().flat_map(|watch| watch.earlier).collect()).await;
        let found = looks.into_iter().flat_map(|look| look.findings);
        problems(distinct(found.filter(|it| paths.is_empty() || paths.contains(&it.problem.path)).collect(), &[]))
    }

    /// The errors in `path` that are new since the last call of this or of `warm` for it.
    pub async fn since_last_look(&self, workspace: &Workspace, path: &Path, wait: Duration) -> Vec<Problem> {
        let last = lock(&self.state).last_looks.remove(path).unwrap_or_default();
        self.tell_servers(workspace, path, &[Change::Changed]);
        self.warm(workspace, path);
        let now = lock(&self.state).last_looks.get(path).cloned().unwrap_or_default();
        let looks: Vec<_> = now.iter().flat_map(|watch| watch.earlier.clone()).collect();
        let news = now
            .iter()
            .zip(&looks)
            .filter_map(|(now, look)| Some(last.iter().find(|last| last.checker == now.checker)?.news(look.clone())));
        // The next call needs these looks to be of the file as it is now, even if there is nothing to compare.
        let (new, _) = tokio::join!(within(wait, news.collect()), within(wait, looks.clone()));
        problems(distinct(
            new.into_iter().flatten().filter(|it| is_error(it) && it.problem.path == path).collect(),
            &[],
        ))
    }

    /// What the user should hear about servers that failed or may not start. Each is returned once.
    pub fn notices(&self) -> Vec<String> {
        self.checkers
            .servers()
            .iter()
            .filter_map(|server| server.take_notice())
            .chain(self.checkers.take_notice())
            .collect()
    }

    fn watches(&self, workspace: &Workspace, paths: &[PathBuf]) -> Vec<Watch> {
        let mut watches = Vec::new();
        for path in paths {
            for checker in self.checkers.of(workspace, path) {
                Watch { checker, files: [path.clone()].into(), earlier: Vec::new() }.join(&mut watches);
            }
        }
        watches
    }

    /// Watches over `path` and its likely dependants.
    async fn watches_around(&self, workspace: &Workspace, path: &Path) -> Vec<Watch> {
        let mut watches = self.watches(workspace, &[path.into()]);
        if watches.iter().any(|watch| watch.checker.needs_dependants()) {
            let (workspace, path, is_kin) = (workspace.clone(), path.to_owned(), self.checkers.kin(path));
            let dependants = blocking(move || files::dependants(&workspace, &path, is_kin)).await;
            for Watch { checker, files, .. } in watches.iter_mut().filter(|watch| watch.checker.needs_dependants()) {
                let is_its_own = |path: &&PathBuf| !matches!(checker, Checker::Server(server) if !server.checks(path));
                files.extend(dependants.iter().filter(is_its_own).cloned());
            }
        }
        watches
    }

    /// Reads the watched files and every other open one, so that no server keeps a stale copy.
    fn read(&self, workspace: &Workspace, watches: &[Watch]) -> Job<Arc<Texts>> {
        let watched: Files = watches.iter().flat_map(|watch| watch.files.clone()).collect();
        let open = &mut lock(&self.state).open;
        open.retain(|path| !watched.contains(path));
        open.drain(..(open.len() + watched.len()).saturating_sub(MAX_OPEN).min(open.len()));
        open.extend(watched);
        let (workspace, open) = (workspace.clone(), open.clone());
        spawn(blocking(move || Some(Arc::new(files::read(&workspace, &open)))))
    }

    fn news(&self, workspace: &Workspace, watches: &[Watch]) -> Vec<Job<Vec<Finding>>> {
        if watches.is_empty() {
            return Vec::new();
        }
        let texts = self.read(workspace, watches);
        watches.iter().map(|watch| watch.news(watch.look(workspace, &texts))).collect()
    }

    /// Compares `added` with the files as they are now. What was pending starts over, since its answer would be stale.
    fn compare(&self, workspace: &Workspace, added: Vec<Watch>) {
        let mut watches: Vec<_> = lock(&self.state).pending.drain(..).map(|(watch, _)| watch).collect();
        added.into_iter().for_each(|watch| watch.join(&mut watches));
        let jobs = self.news(workspace, &watches);
        lock(&self.state).pending.extend(watches.into_iter().zip(jobs));
    }

    async fn await_pending(&self, wait: Duration) {
        let jobs = lock(&self.state).awaited().map(|(_, job)| job.clone()).collect();
        within(wait, jobs).await;
    }

    /// `changes` are for a file that exists.
    fn tell_servers(&self, workspace: &Workspace, path: &Path, changes: &[Change]) {
        for server in self.checkers.servers() {
            if let Some(session) = server.running()
                && (server.checks(path) || server.spec.is_configured_by(path))
                && files::visible(workspace, path).is_some()
            {
                let changes = if path.exists() { changes } else { &[Change::Deleted] };
                changes.iter().for_each(|change| session.changed_on_disk(path, *change));
            }
        }
    }
}

/// Gives each watch its first look.
fn begin(workspace: &Workspace, texts: &Job<Arc<Texts>>, watches: &mut [Watch]) {
    watches.iter_mut().for_each(|watch| watch.earlier = vec![watch.look(workspace, texts)]);
}

fn is_error(finding: &Finding) -> bool {
    finding.problem.severity == Severity::Error
}

fn problems(findings: Vec<Finding>) -> Vec<Problem> {
    findings.into_iter().map(|finding| finding.problem).collect()
}
