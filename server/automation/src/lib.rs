//! Work that runs with no client. It knows nothing of transports, or of the daemon that it runs in.

mod assignment;
mod board;
mod people;
mod runner;
mod schedules;

pub use self::{
    assignment::inherit,
    board::Board,
    people::granted,
    runner::{Report, Run, Runner},
    schedules::{Arrival, Reception, Scheduler, WEBHOOK_PATH},
};
