//! Which folders are scanned.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::path_set::PathSet;
use super::rules::Rules;
use crate::Limits;

const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// Folders that only tools fill, whether or not they are ignored.
const GENERATED: &[&str] = &["node_modules", "__pycache__", ".gradle", ".next", ".nuxt", ".terraform", ".tox"];
/// Folders that tools fill if git ignores them, and that may hold sources if not.
const GENERATED_IF_IGNORED: &[&str] = &[
    ".build",
    ".cache",
    ".dart_tool",
    ".svelte-kit",
    ".turbo",
    ".venv",
    "DerivedData",
    "Pods",
    "_build",
    "bin",
    "build",
    "coverage",
    "deps",
    "dist",
    "obj",
    "out",
    "target",
    "vendor",
    "venv",
];
/// Files by which a cache or a Python environment of any name declares itself.
const GENERATED_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

pub(super) struct Coverage {
    pub(super) limits: Limits,
    pub(super) rules: Rules,
    /// Tiller's own folders.
    own: Vec<PathBuf>,
    /// The paths that the agent edits, which are covered wherever they are.
    pub(super) pinned: PathSet,
    /// The files that git tracks among those that would otherwise be left out.
    pub(super) tracked: PathSet,
    /// The paths for which `tracked` is up to date.
    pub(super) asked_git: HashSet<PathBuf>,
    /// The folders found too big, which are not counted again.
    oversized: HashSet<PathBuf>,
}

impl Coverage {
    pub(super) fn new(roots: &[PathBuf], store: &Path, limits: Limits) -> Self {
        // The data folder around the store holds live databases, unless it is really the workspace.
        let data = store.parent().filter(|data| !roots.iter().any(|root| root.starts_with(data)));
        let home = std::env::home_dir().map(|home| crate::os::real_path(&home)).unwrap_or_default();
        Self {
            limits,
            rules: Rules::new(roots),
            own: [store].into_iter().chain(data).map(Path::to_owned).collect(),
            pinned: PathSet::new(),
            tracked: PathSet::new(),
            asked_git: HashSet::new(),
            oversized: roots.iter().filter(|root| home.starts_with(root) || root.parent().is_none()).cloned().collect(),
        }
    }

    /// Whether nothing at or below `path` may ever be captured or restored.
    pub(super) fn is_reserved(&self, path: &Path) -> bool {
        is_among(path.file_name(), &VERSION_CONTROL) || self.own.iter().any(|own| own.as_os_str() == path.as_os_str())
    }

    pub(super) fn is_generated(folder: &Path, ignored: bool) -> bool {
        is_among(folder.file_name(), GENERATED)
            || (ignored && is_among(folder.file_name(), GENERATED_IF_IGNORED))
            || GENERATED_MARKERS.iter().any(|marker| folder.join(marker).exists())
    }

    /// Counts entries, without a `stat` for each, and gives `None` as soon as there are too many.
    pub(super) fn count(&mut self, folder: &Path, ignored: bool) -> Option<usize> {
        let limit = if ignored { self.limits.ignored_folder_entries } else { self.limits.folder_entries };
        let mut allowance = limit;
        let mut queue = vec![folder.to_owned()];
        while let Some(next) = queue.pop().filter(|_| !self.oversized.contains(folder)) {
            for entry in fs::read_dir(next).into_iter().flatten().flatten() {
                let Some(rest) = allowance.checked_sub(1) else {
                    self.oversized.insert(folder.to_owned());
                    break;
                };
                allowance = rest;
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let path = entry.path();
                    // An ignored folder is counted on its own, against its own limit.
                    let apart = self.is_reserved(&path) || (!ignored && self.rules.ignores(&path, true));
                    queue.extend((!apart && !Self::is_generated(&path, ignored)).then_some(path));
                }
            }
        }
        (!self.oversized.contains(folder)).then_some(limit - allowance)
    }
}

fn is_among(name: Option<&OsStr>, names: &[&str]) -> bool {
    name.is_some_and(|name| names.iter().any(|candidate| name == *candidate))
}
