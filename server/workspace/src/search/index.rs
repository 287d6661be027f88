//! What one search leaves for the next: a filter for each version of a file, and the names in each folder.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{File, Metadata},
    io::{self, Read},
    mem,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::SystemTime,
};

use super::{
    filter::{Filter, Query},
    listing::Listings,
    lock,
    stamp::{Stamp, Stamper},
};

/// Files that find no room are read by every search.
const MAX_BYTES: usize = 128 << 20;
/// So are larger ones, which are never held whole.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// What a filter takes beyond its bits, with the table's and the allocator's slack.
const OVERHEAD_BYTES: usize = 96;
const SHARDS: usize = 32;

/// A file that has been read whole.
pub struct Reading {
    pub bytes: Vec<u8>,
    /// From before the bytes.
    pub meta: Metadata,
    /// From before the metadata.
    pub time: SystemTime,
}

/// Lets a search pass over the files that cannot match. It never changes a result.
pub struct Index {
    filters: [Mutex<HashMap<Stamp, Kept>>; SHARDS],
    room: usize,
    bytes: AtomicUsize,
    searches: AtomicU64,
    pub(super) stamper: Stamper,
    pub(super) listings: Listings,
}

struct Kept {
    filter: Filter,
    /// How many searches had begun when it was last wanted.
    wanted: u64,
}

impl Index {
    /// The one that this process has for the workspace at `root`, for as long as anybody holds it.
    pub fn of(root: &Path) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<PathBuf, Weak<Index>>> = Mutex::new(BTreeMap::new());
        let mut all = lock(&ALL);
        all.retain(|_, index| index.strong_count() > 0);
        let index = all.get(root).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Self::with_room(MAX_BYTES)));
        all.insert(root.into(), Arc::downgrade(&index));
        index
    }

    pub(super) fn with_room(room: usize) -> Self {
        Self {
            filters: Default::default(),
            room,
            bytes: AtomicUsize::default(),
            searches: AtomicU64::default(),
            stamper: Stamper::default(),
            listings: Listings::default(),
        }
    }

    /// The memory that the filters take.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Reads a file that has just been opened and makes its filter. If it can have none, nothing is read.
    pub fn read(&self, mut file: &File) -> io::Result<Option<Reading>> {
        if self.bytes() >= self.room {
            return Ok(None);
        }
        let (time, meta) = (SystemTime::now(), file.metadata()?);
        let fits = meta.is_file() && meta.len() <= MAX_FILE_BYTES;
        let Some(stamp) = fits.then(|| self.stamper.of_file(file, &meta, time)).flatten() else { return Ok(None) };
        // If it has grown since, its stamp is already of the past, and so no call is spent on finding its end.
        let mut bytes = Vec::with_capacity(meta.len() as usize);
        (&mut file).take(meta.len()).read_to_end(&mut bytes)?;
        if let Some(filter) = Filter::of(&bytes) {
            self.bytes.fetch_add(filter.bytes() + OVERHEAD_BYTES, Relaxed);
            let replaced = lock(self.shard(stamp)).insert(stamp, Kept { filter, wanted: self.searches.load(Relaxed) });
            replaced.inspect(|kept| self.release(kept));
        }
        Ok(Some(Reading { bytes, meta, time }))
    }

    /// Whether this version of a file can match, if that is known.
    pub(super) fn admits(&self, stamp: Stamp, query: &Query) -> Option<bool> {
        let mut shard = lock(self.shard(stamp));
        let kept = shard.get_mut(&stamp)?;
        kept.wanted = self.searches.load(Relaxed);
        Some(kept.filter.admits(query))
    }

    /// Returns the search's number.
    pub(super) fn begin_search(&self) -> u64 {
        self.stamper.forget_devices();
        self.searches.fetch_add(1, Relaxed) + 1
    }

    /// Drops what a search of the whole workspace had no use for: old versions, and files that are gone or ignored.
    pub(super) fn keep_wanted_by(&self, search: u64) {
        for shard in &self.filters {
            lock(shard).extract_if(|_, kept| kept.wanted < search).for_each(|(_, kept)| self.release(&kept));
        }
    }

    fn release(&self, kept: &Kept) {
        self.bytes.fetch_sub(kept.filter.bytes() + OVERHEAD_BYTES, Relaxed);
    }

    fn shard(&self, stamp: Stamp) -> &Mutex<HashMap<Stamp, Kept>> {
        &self.filters[stamp.0 as usize % SHARDS]
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        if self.bytes() > 1 << 20 {
            tiller_platform::drop_elsewhere((mem::take(&mut self.filters), mem::take(&mut self.listings)));
        }
    }
}
