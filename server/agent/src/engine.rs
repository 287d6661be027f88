//! The engine, and the protocol's methods on it.

mod audit;
mod auth;
mod checkpoints;
mod doctor;
mod documents;
pub(crate) mod extensions;
mod files;
mod import;
mod link;
mod mcp;
mod plugins;
mod policy;
mod seats;
mod session;
mod settings;
mod tasks;
mod teams;
mod worktrees;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tiller_protocol::{Method, TaskEvent};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use self::seats::Seats;
pub use self::{
    documents::Action,
    teams::{Lead, Teams, team_prompt},
};
use crate::{Options, world::World};

/// Serves one client. It must be used inside a Tokio runtime.
#[derive(Clone)]
pub struct Engine {
    world: Arc<World>,
    seats: Arc<Seats>,
    pending: Arc<auth::Pending>,
}

/// A method of the protocol, called in process. Errors are sentences for the user.
pub trait Serves<M: Method> {
    fn call(&self, params: M) -> impl Future<Output = Result<M::Result>> + Send;
}

impl Engine {
    /// Returns the engine, and the events of every task that is started or opened on it.
    pub fn new(mut options: Options) -> Result<(Self, UnboundedReceiver<TaskEvent>)> {
        for root in &mut options.roots {
            let real =
                dunce::canonicalize(&root).with_context(|| format!("cannot open the folder {}", root.display()))?;
            ensure!(real.is_dir(), "{} is not a folder", root.display());
            ensure!(real.to_str().is_some(), "the name of {} is not valid UTF-8. Rename it", real.display());
            *root = real;
        }
        let data_dir = &mut options.data_dir;
        let real = create_data_dir(data_dir).and_then(|()| dunce::canonicalize(&data_dir));
        *data_dir = real.with_context(|| {
            format!("cannot use {} for Tiller's state. Name another with --data-dir", data_dir.display())
        })?;

        let (sender, events) = mpsc::unbounded_channel();
        let world = Arc::new(World::new(options, sender));
        if world.options.editor.is_some() {
            // A heavy shell profile is read, and MCP servers connect, while the user types.
            let world = world.clone();
            tokio::spawn(async move {
                let _ = world.mcp_roster(&world.options.roots);
                world.shell.path().await;
            });
        }
        Ok((Self { seats: Seats::new(world.clone()), pending: Arc::default(), world }, events))
    }

    pub fn options(&self) -> &Options {
        &self.world.options
    }

    /// Returns once no turn runs on this engine.
    pub async fn until_idle(&self) {
        self.world.running_turns.closed().await;
    }

    /// Cancels running turns, stops their commands and closes their logs.
    pub async fn shut_down(&self) {
        self.seats.close().await;
        self.world.plugins.host.stop().await;
        self.world.checkers.stop();
        self.world.mcp.stop();
        tiller_platform::return_memory_soon();
    }
}

/// A new one is kept out of git, since it may lie in a repository and holds keys and copies of secrets.
fn create_data_dir(path: &std::path::Path) -> std::io::Result<()> {
    tiller_config::create_private_dir(path)?;
    if path.read_dir()?.next().is_none() { std::fs::write(path.join(".gitignore"), "*\n") } else { Ok(()) }
}
