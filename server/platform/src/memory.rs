//! Keeping a process that lives long as small as what it is doing now.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

/// Longer than an idle thread of the blocking pool stays.
const SETTLING: Duration = Duration::from_secs(12);

/// Says that a large piece of work has ended. glibc would keep what it freed for good.
pub fn return_memory_soon() {
    static IS_DUE: AtomicBool = AtomicBool::new(false);
    if !IS_DUE.swap(true, Ordering::Relaxed) {
        tokio::spawn(async {
            tokio::time::sleep(SETTLING).await;
            IS_DUE.store(false, Ordering::Relaxed);
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            // SAFETY: it takes the allocator's own locks, and touches only free memory.
            unsafe {
                libc::malloc_trim(0)
            };
        });
    }
}
