//! Regex search over many files, in process, on ripgrep's libraries.

mod filter;
mod index;
mod listing;
mod report;
mod stamp;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::{
    ffi::OsStr,
    io::{self, Read},
    iter,
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
        mpsc,
    },
    thread,
};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use ignore::{
    WalkState,
    overrides::{Override, OverrideBuilder},
};
use tiller_platform::{lock, real};

pub use self::index::{Index, Reading};
use self::{
    filter::Query,
    listing::Folder,
    report::{Found, Hits},
    stamp::OpenFolder,
};
use crate::{Error, Place, Result, TextFile, Workspace, document::Document, place::is_secret, text::MAX_FILE_BYTES};

const MAX_CONTEXT: usize = 20;
const SMALL_FILE_BYTES: usize = 64 << 10;
/// A file with a longer line than this is reported as not searched.
const LINE_BUFFER_BYTES: usize = 64 << 20;
/// As many as ripgrep's walker starts.
const MAX_THREADS: usize = 12;
/// Less work than this is not worth a thread.
const JOBS_PER_THREAD: usize = 8;

pub struct Search<'a> {
    pub regex: &'a str,
    /// A file or a folder.
    pub place: &'a Place,
    /// And the workspace's other roots.
    pub in_all_roots: bool,
    pub glob: Option<&'a str>,
    /// Lines to show around each hit.
    pub context: usize,
    /// Also look in secret files that are met on the way.
    pub include_secrets: bool,
    /// Folders that are never entered.
    pub private: &'a [PathBuf],
    pub cancelled: &'a AtomicBool,
}

/// Is shown the files that a search reads for the index, so that it need not read them too.
pub type Onlooker = Arc<dyn Fn(&Path, &Reading) + Send + Sync>;

impl Workspace {
    /// Has searches use `index`, and add to it.
    pub fn with_index(self, index: Arc<Index>, onlooker: Onlooker) -> Self {
        Self { index: Some((index, onlooker)), ..self }
    }

    pub fn search(&self, search: &Search) -> Result<String> {
        Ok(self.find(search, Found::default())?.render(search.context > 0))
    }

    /// Every file that has a hit, in order.
    pub fn files_matching(&self, search: &Search) -> Result<Vec<PathBuf>> {
        let mut files = self.find(search, Found::with_paths())?.paths.unwrap_or_default();
        files.sort();
        Ok(files)
    }

    fn find(&self, search: &Search, found: Found) -> Result<Found> {
        let start = &search.place.path;
        if !start.exists() {
            return self.missing(search.place);
        }
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(search.regex).map_err(|error| {
            Error::Refused(format!("regex is not valid (Rust syntax: no look-around; escape brackets): {error}"))
        })?;
        let hunt = Hunt {
            workspace: self,
            search,
            matcher,
            query: Query::of(search.regex),
            globs: self.globs(search)?,
            document: Document::load(search.place)?,
            decodes: !search.regex.is_ascii() || [r"\p", r"\u", r"\x"].iter().any(|it| search.regex.contains(it)),
            found: Mutex::new(found),
        };
        let index = self.index.as_ref().map(|(index, _)| (index, index.begin_search()));
        let others = self.roots[1..].iter().filter(|root| search.in_all_roots && !root.starts_with(start));
        for start in iter::once(start).chain(others) {
            match index.and_then(|(index, _)| self.listing(index, start, search)) {
                Some(folders) => hunt.through(&folders),
                None => hunt.walk(start),
            }
        }
        let was_whole = search.in_all_roots && hunt.globs.is_empty() && !hunt.is_cancelled();
        index.filter(|_| was_whole).inspect(|(index, number)| index.keep_wanted_by(*number));
        Ok(hunt.found.into_inner().expect("no searcher panics"))
    }

    /// The glob, read both from the workspace and from the searched folder, since models mean either.
    fn globs(&self, search: &Search) -> Result<Vec<Override>> {
        let build = |base: &Path, glob| OverrideBuilder::new(base).add(glob)?.build();
        let glob = search.glob.filter(|glob| !glob.is_empty());
        let globs = glob.iter().flat_map(|glob| [build(self.root(), glob), build(&search.place.path, glob)]);
        globs.map(|glob| glob.map_err(|error| Error::Refused(format!("glob is not valid: {error}")))).collect()
    }
}

/// A search under way.
struct Hunt<'a> {
    workspace: &'a Workspace,
    search: &'a Search<'a>,
    matcher: RegexMatcher,
    query: Query,
    globs: Vec<Override>,
    /// Documents are too slow to unpack for any but the one that is named.
    document: Option<Document>,
    /// Only a pattern beyond ASCII can miss text for being in another encoding.
    decodes: bool,
    found: Mutex<Found>,
}

/// What each thread has to itself.
struct Tools {
    /// One that threads share is slower than one each.
    matcher: RegexMatcher,
    searcher: Searcher,
    buffer: Vec<u8>,
}

/// How a search came to a file.
#[derive(Clone, Copy)]
enum Way<'a> {
    Named,
    Walked,
    Listed(&'a OpenFolder, &'a OsStr),
}

impl Hunt<'_> {
    fn is_cancelled(&self) -> bool {
        self.search.cancelled.load(Ordering::Relaxed)
    }

    fn tools(&self) -> Tools {
        let searcher = searcher(self.search.context.min(MAX_CONTEXT));
        Tools { matcher: self.matcher.clone(), searcher, buffer: Vec::with_capacity(SMALL_FILE_BYTES) }
    }

    fn walk(&self, start: &Path) {
        self.workspace.walk(start).build_parallel().run(|| {
            let mut tools = self.tools();
            Box::new(move |entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let (path, is_named) = (entry.path(), entry.depth() == 0);
                if self.is_cancelled() {
                    return WalkState::Quit;
                } else if entry.file_type().is_some_and(|kind| kind.is_file()) {
                    self.look(&mut tools, path, if is_named { Way::Named } else { Way::Walked });
                } else if !is_named && self.search.private.iter().any(|private| private == path) {
                    return WalkState::Skip;
                }
                WalkState::Continue
            })
        });
    }

    fn through(&self, folders: &[Arc<Folder>]) {
        // From the end, since a first snapshot may be reading from the start, and neither reads what the other has.
        let batches = folders.iter().rev().flat_map(|folder| folder.batches.iter().map(|names| (&folder.path, names)));
        let batches: Vec<_> = batches.collect();
        share_out(batches.len(), &|jobs| {
            let (mut tools, mut path) = (self.tools(), PathBuf::new());
            for (folder, names) in jobs.map(|job| batches[job]) {
                let open = OpenFolder::new(folder);
                for name in names {
                    if self.is_cancelled() {
                        return;
                    }
                    path.clone_from(folder);
                    path.push(name);
                    self.look(&mut tools, &path, open.as_ref().map_or(Way::Walked, |open| Way::Listed(open, name)));
                }
            }
        });
    }

    fn look(&self, tools: &mut Tools, path: &Path, way: Way) {
        if !self.globs.is_empty() && self.globs.iter().all(|glob| glob.matched(path, false).is_ignore()) {
            return;
        }
        let Tools { matcher, searcher, buffer } = tools;
        let mut hits = Hits::new(matcher);
        let is_off_limits = !matches!(way, Way::Named) && !self.search.include_secrets && is_secret(path);
        let text = self.document.as_ref().map(|document| document.text.as_str());
        let text = text.or(self.workspace.unsaved.get(path).map(AsRef::as_ref));
        let mut look = || match text {
            Some(text) => searcher.search_slice(&*matcher, text.as_bytes(), &mut hits),
            None => self.read(path, way, &mut |file| search_file(searcher, file, self.decodes, buffer, &mut hits)),
        };
        if is_off_limits || look().is_err() {
            lock(&self.found).skipped.push(self.workspace.label(path));
        } else if hits.count > 0 {
            let label = self.workspace.label(path);
            lock(&self.found).add(path, label, hits);
        }
    }

    /// Hands the file to `search`, unless its filter rules it out.
    fn read(&self, path: &Path, way: Way, search: &mut dyn FnMut(&mut dyn Read) -> io::Result<()>) -> io::Result<()> {
        let (Way::Listed(folder, name), Some((index, onlooker))) = (way, &self.workspace.index) else {
            return search(&mut real::open(path)?);
        };
        match folder.stamp(name).and_then(|stamp| index.admits(stamp, &self.query)) {
            Some(false) => Ok(()),
            Some(true) => search(&mut folder.open(name)?),
            None => {
                let mut file = folder.open(name)?;
                let Some(reading) = index.read(&file)? else { return search(&mut file) };
                onlooker(path, &reading);
                search(&mut &reading.bytes[..])
            }
        }
    }
}

/// Runs `work` on several threads, which between them are given each number below `count`, in order.
fn share_out(count: usize, work: &(dyn Fn(&mut dyn Iterator<Item = usize>) + Sync)) {
    // Finding it out reads several files.
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let threads = (count / JOBS_PER_THREAD).min(*CORES).min(MAX_THREADS);
    let next = AtomicUsize::new(0);
    let run = || work(&mut iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|job| *job < count));
    thread::scope(|scope| {
        let (starting, all_started) = mpsc::channel::<()>();
        for starting in iter::repeat_n(starting, threads.saturating_sub(1)) {
            scope.spawn(move || {
                drop(starting);
                run();
            });
        }
        // Linux may queue a new thread behind its maker for milliseconds, but gives one that is woken an idle core.
        let _ = all_started.recv();
        run();
    });
}

/// Most of a search's time is system calls, and a small file that is read whole takes the fewest.
fn search_file(
    searcher: &mut Searcher,
    file: &mut dyn Read,
    decodes: bool,
    buffer: &mut Vec<u8>,
    hits: &mut Hits,
) -> io::Result<()> {
    let limit = if decodes { MAX_FILE_BYTES as usize } else { SMALL_FILE_BYTES };
    buffer.clear();
    if (&mut *file).take(limit as u64).read_to_end(buffer)? == limit {
        return searcher.search_reader(hits.matcher, buffer.chain(file), hits);
    } else if decodes && str::from_utf8(buffer).is_err() {
        *buffer = TextFile::decode(std::mem::take(buffer)).unwrap_or_default().text.into_bytes();
    }
    searcher.search_slice(hits.matcher, buffer, hits)
}

fn searcher(context: usize) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(LINE_BUFFER_BYTES))
        .before_context(context)
        .after_context(context)
        .build()
}
