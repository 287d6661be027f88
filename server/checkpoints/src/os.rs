//! File operations that differ between systems or that `std` lacks.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub(crate) use platform::*;

use crate::error::if_present;

/// What a file's metadata says beyond the portable fields.
#[derive(Hash)]
pub(crate) struct Inode {
    pub(crate) number: u64,
    pub(crate) links: u64,
    /// The last change of bytes or metadata, as time since the epoch.
    pub(crate) changed: std::time::Duration,
}

#[cfg(unix)]
mod platform {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    pub(crate) use std::os::unix::fs::symlink;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::time::Duration;

    use super::*;

    pub(crate) fn inode(meta: &Metadata) -> Inode {
        let changed = Duration::new(meta.ctime().max(0) as u64, meta.ctime_nsec() as u32);
        Inode { number: meta.ino(), links: meta.nlink(), changed }
    }

    pub(crate) fn mode(meta: &Metadata) -> u16 {
        (meta.mode() & 0o7777) as u16
    }

    pub(crate) fn set_mode(path: &Path, mode: u16) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(mode.into()))
    }

    /// Best effort: only root may give a file away.
    pub(crate) fn copy_owner(from: &Metadata, to: &Path) {
        let _ = std::os::unix::fs::lchown(to, Some(from.uid()), Some(from.gid()));
    }

    pub(crate) fn disk_usage(meta: &Metadata) -> u64 {
        meta.blocks() * 512
    }

    pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
        OsStr::from_bytes(bytes).into()
    }

    pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// Options that create private files, refuse a symbolic link and never wait on a pipe.
    pub(crate) fn open_options() -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        options
    }
}

#[cfg(windows)]
mod platform {
    pub(crate) use std::os::windows::fs::symlink_file as symlink;

    use super::*;

    pub(crate) fn inode(meta: &Metadata) -> Inode {
        let modified = meta.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Inode { number: 0, links: 1, changed: modified.unwrap_or_default() }
    }

    pub(crate) fn mode(meta: &Metadata) -> u16 {
        if meta.permissions().readonly() { 0o555 } else { 0o755 }
    }

    pub(crate) fn set_mode(path: &Path, mode: u16) -> io::Result<()> {
        let mut permissions = fs::metadata(path)?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        fs::set_permissions(path, permissions)
    }

    pub(crate) fn copy_owner(_from: &Metadata, _to: &Path) {}

    pub(crate) fn disk_usage(meta: &Metadata) -> u64 {
        meta.len()
    }

    pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
        String::from_utf8_lossy(bytes).into_owned().into()
    }

    pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).create(path)
    }

    pub(crate) fn open_options() -> OpenOptions {
        OpenOptions::new()
    }
}

pub(crate) fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// Reads a file that is expected to hold `size` bytes, giving up if it has grown past `limit`.
pub(crate) fn read(path: &Path, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    read_open(open_options().read(true).open(path)?, size, limit)
}

pub(crate) fn read_open(file: File, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// The paths in a folder; none if the folder is missing.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if_present(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// Resolves the symbolic links in as much of `path` as exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| real_location(path))
}

/// Like [`real_path`], but a link at the very end stays a link.
pub(crate) fn real_location(path: &Path) -> PathBuf {
    let Some(parent) = path.parent() else { return path.to_owned() };
    let mut real = real_path(parent);
    match path.file_name() {
        Some(name) => real.push(name),
        None => drop(real.pop()),
    }
    real
}

/// `path`, then the real location of each target that a write to it would pass through.
pub(crate) fn link_chain(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    const MAX_HOPS: usize = 40;
    let follow = |link: &PathBuf| Some(real_location(&link.parent()?.join(fs::read_link(link).ok()?)));
    std::iter::successors(Some(path), follow).take(MAX_HOPS)
}
