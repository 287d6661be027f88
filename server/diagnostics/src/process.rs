//! A checker's process, which ends with all that it started when it is dropped.

use std::{
    io,
    process::{Command, Stdio},
};

use tiller_platform::Tether;
use tokio::process::{Child, ChildStdin, ChildStdout};

pub(crate) struct Process {
    child: Child,
    _tether: Tether,
}

impl Process {
    pub(crate) fn spawn(command: Command, stdin: Stdio) -> io::Result<(Self, Option<ChildStdin>, ChildStdout)> {
        let mut command = tokio::process::Command::from(command);
        // A check must never download anything, and cargo would wait long for a network that is not there.
        command.env("CARGO_NET_OFFLINE", "true").env("GOPROXY", "off");
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let (mut child, _tether) = Tether::spawn(&mut command)?;
        let (stdin, stdout) = (child.stdin.take(), child.stdout.take().expect("it is piped"));
        Ok((Self { child, _tether }, stdin, stdout))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The child has not been waited for, so its number cannot have passed to another process.
        #[cfg(unix)]
        if let Some(group) = self.child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())) {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        let _ = self.child.start_kill();
    }
}
