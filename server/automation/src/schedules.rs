//! Work that starts by itself: by a cron pattern, at one time, or on an event.

mod book;
mod clock;
mod elsewhere;
mod events;
mod files;
mod methods;
mod spec;
mod timing;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use ring::rand::{SecureRandom, SystemRandom};
use rusqlite::Connection;
use tiller_platform::lock;
use tiller_protocol::ScheduleRun;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

use self::book::Book;
pub use self::{
    elsewhere::{describe_timing, schedule_as_batch},
    events::{Arrival, Reception},
    methods::stats_of,
};
use crate::Runner;

/// A schedule's webhook is this, a slash and its id.
pub const WEBHOOK_PATH: &str = "/hooks";
/// How many runs of one schedule may wait.
const MAX_WAITING: usize = 100;

/// Answers `schedule/*`. Nothing runs without [`Scheduler::keep_time`], which only one process may call.
#[derive(Clone)]
pub struct Scheduler(Arc<Shared>);

struct Shared {
    runner: Runner,
    /// Opened when it is first needed.
    database: Mutex<Option<Connection>>,
    changed: Notify,
    finished: broadcast::Sender<ScheduleRun>,
    /// For each schedule, what cancels its runs.
    cancellers: Mutex<HashMap<String, CancellationToken>>,
    /// Where webhooks are served.
    address: Mutex<Option<String>>,
}

impl Scheduler {
    pub fn new(runner: Runner) -> Self {
        Self(Arc::new(Shared {
            runner,
            database: Mutex::default(),
            changed: Notify::new(),
            finished: broadcast::Sender::new(2 * MAX_WAITING),
            cancellers: Mutex::default(),
            address: Mutex::default(),
        }))
    }

    /// Every run that ends from now on, for whatever passes results on.
    pub fn finished_runs(&self) -> broadcast::Receiver<ScheduleRun> {
        self.0.finished.subscribe()
    }

    pub fn set_address(&self, url: Option<String>) {
        *lock(&self.0.address) = url;
    }

    /// `None` unless a schedule has this id and runs on events.
    pub fn webhook_secret(&self, id: &str) -> Result<Option<String>> {
        let entry = self.with_book(|book| book.entry(id))?;
        Ok(entry.filter(|entry| entry.spec.event.is_some()).map(|entry| entry.secret))
    }

    /// For a sender that has shown the schedule's secret. A run that is queued is on disk when this returns.
    pub fn receive(&self, id: &str, arrival: &Arrival) -> Result<Reception> {
        self.change(|book| events::receive(book, &book.find(id)?, arrival, now()))
    }

    fn pass_on(&self, run: ScheduleRun) {
        let _ = self.0.finished.send(run);
    }

    /// Runs `work` as one transaction.
    fn with_book<T>(&self, work: impl FnOnce(&Book) -> Result<T>) -> Result<T> {
        let mut database = lock(&self.0.database);
        let database = match &mut *database {
            Some(database) => database,
            unopened => unopened.insert(book::open(&self.0.runner.base.data_dir)?),
        };
        let transaction = database.transaction()?;
        let result = work(&Book(&transaction))?;
        transaction.commit()?;
        Ok(result)
    }

    /// The same, and the clock looks again at what is due.
    fn change<T>(&self, work: impl FnOnce(&Book) -> Result<T>) -> Result<T> {
        self.with_book(work).inspect(|_| self.0.changed.notify_one())
    }
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The present minute has not.
fn has_passed(time: i64, now: i64) -> bool {
    now - time > 60_000
}

pub(crate) fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    SystemRandom::new().fill(&mut bytes).expect("the system has random numbers");
    hex(&bytes)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
