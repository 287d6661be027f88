pub mod real;
mod security;
pub mod socket;
mod tether;

use std::io;

use windows_sys::{
    Win32::{
        Foundation::{ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION},
        Globalization::{CP_OEMCP, MultiByteToWideChar},
    },
    core::BOOL,
};

pub use self::tether::Tether;

/// There are no such sessions here. A [`Tether`] holds a process and what it starts.
pub fn start_own_session(_: &mut std::process::Command) {}

/// Nor are there groups that can be ended as one.
pub fn kill_group(_: u32) {}

/// Renaming over a file that is open elsewhere fails as "access denied".
pub(crate) fn is_held_by_another(error: &io::Error) -> bool {
    let code = error.raw_os_error().map(i32::cast_unsigned);
    matches!(code, Some(ERROR_ACCESS_DENIED | ERROR_LOCK_VIOLATION | ERROR_SHARING_VIOLATION))
}

/// Each command gets a new console, and those start in the OEM code page.
pub(crate) fn decode_legacy(bytes: &[u8]) -> Option<String> {
    let length = i32::try_from(bytes.len()).ok()?;
    // No byte becomes more than one unit.
    let mut wide = vec![0; bytes.len()];
    // SAFETY: both buffers are `length` long.
    let written = unsafe { MultiByteToWideChar(CP_OEMCP, 0, bytes.as_ptr(), length, wide.as_mut_ptr(), length) };
    (written > 0).then(|| String::from_utf16_lossy(&wide[..written as usize]))
}

fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
