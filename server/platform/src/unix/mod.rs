pub mod real;
pub mod socket;

use std::{io, os::unix::process::CommandExt};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// On Windows, a hold on a process and all that it starts. Here sessions and signals do that, so it is empty.
pub struct Tether(());

impl Tether {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        Ok((command.spawn()?, Self(())))
    }
}

/// Puts the process out of reach of our terminal and its signals, at the head of a group that can be ended as one.
pub fn start_own_session(command: &mut std::process::Command) {
    // SAFETY: `setsid` is one system call, which neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// `leader` must be a child that has not been waited for.
pub fn kill_group(leader: u32) {
    let _ = Pid::from_raw(leader.cast_signed()).map(|group| kill_process_group(group, Signal::KILL));
}

pub(crate) fn is_held_by_another(_: &io::Error) -> bool {
    false
}

pub(crate) fn decode_legacy(_: &[u8]) -> Option<String> {
    None
}
