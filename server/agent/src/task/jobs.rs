//! The commands of a task that go on in the background.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use tiller_protocol::CommandAction;
use tiller_shell::{Job, Status};
use tokio::sync::oneshot;

use super::Guards;
use crate::lock;

#[derive(Default)]
pub(crate) struct Jobs(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_id: u32,
    /// The call whose command is being waited for, and the way to tell it what the user wants.
    watched: Option<(String, oneshot::Sender<CommandAction>)>,
    /// By id: the command's title, the job, and its guards.
    open: BTreeMap<u32, (String, Arc<Job>, Guards)>,
}

impl Jobs {
    pub(crate) fn add(&self, command: &str, job: Job, guards: Guards) -> u32 {
        let table = &mut *lock(&self.0);
        table.last_id += 1;
        table.open.insert(table.last_id, (tiller_store::title(command), Arc::new(job), guards));
        table.last_id
    }

    /// Lets the user stop, or stop waiting for, the command of this call.
    pub(crate) fn offer_control(&self, call_id: &str) -> oneshot::Receiver<CommandAction> {
        let (sender, action) = oneshot::channel();
        lock(&self.0).watched = Some((call_id.into(), sender));
        action
    }

    pub(crate) fn control(&self, call_id: &str, action: CommandAction) -> Result<()> {
        let watched = lock(&self.0).watched.take_if(|(watched, _)| watched == call_id);
        watched.and_then(|(_, sender)| sender.send(action).ok()).context("that command is no longer running")
    }

    pub(crate) fn get(&self, id: u32) -> Option<Arc<Job>> {
        lock(&self.0).open.get(&id).map(|(_, job, _)| job.clone())
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).open.is_empty()
    }

    /// What the model has not heard of job `id`. One that has ended is told once, and then forgotten.
    pub(crate) fn report(&self, id: u32, even_if_unchanged: bool) -> Option<String> {
        let open = &mut lock(&self.0).open;
        let (command, job, guards) = open.get_mut(&id)?;
        let status = job.status();
        let findings = if status.is_over() { guards.lift() } else { Vec::new() };
        let output = findings.iter().fold(job.take_unread(), |output, finding| format!("{output}\n[{finding}]"));
        let state = if status.is_over() { format!("has ended, {status}") } else { Status::Running.to_string() };
        let news = if output.trim().is_empty() {
            "No new output.".into()
        } else {
            format!("New output:\n{}", output.trim_end())
        };
        let is_news = status.is_over() || !output.trim().is_empty();
        let report = (is_news || even_if_unchanged).then(|| format!("Job {id} (`{command}`) {state}. {news}"));
        if status.is_over() {
            open.remove(&id);
        }
        report
    }

    /// Each job's command and report, where there is something new.
    pub(crate) fn news(&self) -> Vec<(String, String)> {
        let jobs: Vec<_> = lock(&self.0).open.iter().map(|(id, (command, ..))| (*id, command.clone())).collect();
        jobs.into_iter().filter_map(|(id, command)| Some((command, self.report(id, false)?))).collect()
    }

    pub(crate) async fn stop_all(&self) {
        let open = std::mem::take(&mut lock(&self.0).open);
        futures_util::future::join_all(open.values().map(|(_, job, _)| job.stop())).await;
    }

    pub(crate) fn kill_all(&self) {
        lock(&self.0).open.clear();
    }
}
