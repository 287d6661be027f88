//! Keeping a process that lives long as small as what it is doing now.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

/// Longer than an idle thread of the blocking pool stays.
const SETTLING: Duration = Duration::from_secs(12);

/// Says that a large piece of work has ended, and what it used may not be needed for hours.
pub fn return_memory_soon() {
    static IS_DUE: AtomicBool = AtomicBool::new(false);
    if !IS_DUE.swap(true, Ordering::Relaxed) {
        tokio::spawn(async {
            tokio::time::sleep(SETTLING).await;
            IS_DUE.store(false, Ordering::Relaxed);
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            trim_heap();
            #[cfg(target_os = "linux")]
            let_go_of_code();
        });
    }
}

/// glibc would keep what was freed for good.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn trim_heap() {
    // SAFETY: it takes the allocator's own locks, and touches only free memory.
    unsafe { libc::malloc_trim(0) };
}

/// The kernel maps far more of a program than has run, and is slow to reclaim code while it is mapped. The pages stay
/// in its cache, and come back as they are needed.
#[cfg(target_os = "linux")]
fn let_go_of_code() {
    unsafe extern "C" {
        // The linker puts these around the part of the program that is never written.
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: the call only reads a constant.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // SAFETY: these whole pages are a read-only view of the program's file, so they read the same afterwards.
    unsafe { libc::madvise(start.cast_mut().cast(), (end.addr() - start.addr()) / page * page, libc::MADV_DONTNEED) };
}

/// Frees something large on another thread, so that neither events nor the process's exit wait for it.
pub fn drop_elsewhere(large: impl Send + 'static) {
    let _ = std::thread::Builder::new().spawn(move || drop(large));
}
