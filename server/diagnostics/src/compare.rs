//! Telling new problems from old ones that have only moved.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use regex::Regex;
use tiller_protocol::{Problem, Severity};
use tiller_workspace::line_diff;

use crate::files::Files;

/// After this a diff settles for a correct but longer answer.
pub(crate) const DIFF_PATIENCE: Duration = Duration::from_millis(200);

/// Some messages point at another line, which moves too.
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("(line |:)[0-9]+").expect("it is valid"));

/// One answer from a checker.
#[derive(Clone)]
pub(crate) struct Look {
    /// `None` means every file.
    pub(crate) checked: Option<Files>,
    pub(crate) findings: Vec<Finding>,
}

impl Look {
    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.checked.as_ref().is_none_or(|checked| checked.contains(path))
    }
}

/// A problem, with the text of its file at the time.
#[derive(Clone)]
pub(crate) struct Finding {
    pub(crate) problem: Problem,
    pub(crate) text: Arc<str>,
}

impl Finding {
    fn identity(&self) -> (PathBuf, Severity, Option<String>, String) {
        let Problem { path, severity, code, message, .. } = &self.problem;
        (path.clone(), *severity, code.clone(), LINE_NUMBER.replace_all(message, "").into())
    }

    fn line(&self) -> usize {
        self.problem.range.start.line as usize
    }

    /// Whether this only repeats what another checker said in `told`.
    pub(crate) fn echoes(&self, told: &Self) -> bool {
        let (ours, theirs) = (&self.problem, &told.problem);
        let is_same_fault = ours.range.start.character == theirs.range.start.character
            || (ours.code.is_some() && ours.code == theirs.code);
        let is_same_line = || match self.text == told.text {
            true => self.line() == told.line(),
            false => self.text.lines().nth(self.line()) == told.text.lines().nth(told.line()),
        };
        ours.source != theirs.source
            && ours.path == theirs.path
            && theirs.severity <= ours.severity
            && is_same_fault
            && is_same_line()
    }
}

/// Splits `now` into those that `old` accounts for, one each, and the rest.
pub(crate) fn split_known<'a>(
    old: impl IntoIterator<Item = &'a Finding>,
    now: Vec<Finding>,
) -> (Vec<Finding>, Vec<Finding>) {
    let texts: HashMap<_, _> = now.iter().map(|finding| (&finding.problem.path, &finding.text)).collect();
    let (mut moves, mut expected) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for finding in old {
        let Some(text) = texts.get(&finding.problem.path) else { continue };
        let moves = moves.entry(Arc::as_ptr(&finding.text)).or_insert_with(|| line_moves(&finding.text, text));
        expected.entry(finding.identity()).or_default().push(moves.get(finding.line()).copied());
    }
    // Where several are alike, the old ones are those on the lines that the old lines became.
    let (mut known, rest): (Vec<_>, Vec<_>) = now.into_iter().partition(|finding| {
        let Some(lines) = expected.get_mut(&finding.identity()) else { return false };
        lines.iter().position(|line| *line == Some(finding.line())).map(|at| lines.swap_remove(at)).is_some()
    });
    let (moved, new): (Vec<_>, _) =
        rest.into_iter().partition(|it| expected.get_mut(&it.identity()).and_then(Vec::pop).is_some());
    known.extend(moved);
    (known, new)
}

/// For each line of `old`, where it or its replacement is in `new`.
fn line_moves(old: &str, new: &str) -> Vec<usize> {
    let diff = line_diff(old, new, DIFF_PATIENCE);
    let places = |change: &similar::DiffOp| {
        let (new, count) = (change.new_range(), change.old_range().len());
        new.clone().chain(std::iter::repeat(new.start)).take(count)
    };
    diff.ops().iter().flat_map(places).collect()
}

/// `findings` in order, errors first, less any that repeats one of them or of `told`.
pub(crate) fn distinct(mut findings: Vec<Finding>, told: &[Finding]) -> Vec<Finding> {
    findings.sort_by_cached_key(|Finding { problem, .. }| {
        (problem.severity, problem.path.clone(), problem.range.start, problem.message.clone())
    });
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let is_copy = kept
            .last()
            .is_some_and(|last| last.problem.range == finding.problem.range && last.identity() == finding.identity());
        if !is_copy && !told.iter().chain(&kept).any(|told| finding.echoes(told)) {
            kept.push(finding);
        }
    }
    kept
}
