//! Gives the diagnostics crate its world: sandboxed language servers, and the editor's own checkers.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex, Weak},
};

use anyhow::Result;
use futures_util::future::BoxFuture;
use tiller_config::Managed;
use tiller_diagnostics::{Diagnostics, Launcher, Setup};
use tiller_protocol::{FindFixes, FindProblems, Fix, FoundProblems, LanguageServerSettings, Problem, Settings};
use tiller_sandbox::{Confinement, Sandbox, Ticket, support};
use tiller_workspace::{Masks, Workspace};

use crate::{
    editor::Editor,
    lock,
    task::{environment, sandbox},
    world::World,
};

/// An engine's tasks share their language servers, which last until what they were started under changes.
#[derive(Default)]
pub(crate) struct Checkers(Mutex<Option<(Terms, Arc<Diagnostics>)>>);

#[derive(Clone, PartialEq)]
struct Terms {
    roots: Vec<PathBuf>,
    is_trusted: bool,
    servers: BTreeMap<String, LanguageServerSettings>,
}

impl Checkers {
    pub(crate) fn get(&self, world: &Arc<World>, roots: &[PathBuf], settings: &Settings) -> Result<Arc<Diagnostics>> {
        let terms = Terms {
            roots: roots.into(),
            is_trusted: world.trusts(roots, settings)?,
            servers: settings.language_servers.clone(),
        };
        let current = &mut *lock(&self.0);
        if let Some((_, diagnostics)) = current.as_ref().filter(|(known, _)| *known == terms) {
            return Ok(diagnostics.clone());
        }
        let editor = world.options.editor.clone().filter(|editor| editor.capabilities().problems);
        let launcher = Confined {
            world: Arc::downgrade(world),
            roots: roots.into(),
            sandbox: sandbox(world, roots, false),
            masks: Mutex::default(),
            ticket: Mutex::default(),
        };
        let diagnostics = Diagnostics::new(Setup {
            servers: terms.servers.clone(),
            may_start: terms.is_trusted,
            launcher: Arc::new(launcher),
            editor: editor.map(|editor| Arc::new(Lent(editor)) as _),
        });
        Ok(current.insert((terms, Arc::new(diagnostics))).1.clone())
    }

    pub(crate) fn stop(&self) {
        lock(&self.0).take();
    }
}

struct Confined {
    world: Weak<World>,
    roots: Vec<PathBuf>,
    sandbox: Sandbox,
    masks: Mutex<Masks>,
    /// Keeps the sandbox's guards in place, since servers outlive any command.
    ticket: Mutex<Option<Ticket>>,
}

impl Launcher for Confined {
    fn search_path(&self) -> OsString {
        self.world.upgrade().map(|world| world.shell.known_path()).unwrap_or_default()
    }

    fn command(&self, program: &Path, arguments: &[String], folder: &Path) -> io::Result<Command> {
        let world = self.world.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
        let hidden = lock(&self.masks).current(&Workspace::open(self.roots.clone()).map_err(io::Error::other)?, false);
        // Only these must write, as they build the project to check it.
        let confinement = if program.file_stem().is_some_and(|name| name == "rust-analyzer" || name == "cargo") {
            Confinement::Workspace
        } else {
            Confinement::Inspect
        };
        let confinement = match Managed::load().map_err(io::Error::other)?.sandboxed_by() {
            _ if support().enforces(confinement) => confinement,
            Some(policy) => return Err(io::Error::other(format!("{policy} requires a sandbox, and it can have none"))),
            None => Confinement::Approved,
        };
        let (mut command, ticket) =
            self.sandbox.command(program, environment(&world, &[]), confinement, &hidden).map_err(io::Error::other)?;
        *lock(&self.ticket) = Some(ticket);
        command.args(arguments).current_dir(folder).env("PATH", self.search_path());
        Ok(command)
    }
}

struct Lent(Arc<dyn Editor>);

impl tiller_diagnostics::Editor for Lent {
    fn problems(&self, files: Vec<PathBuf>) -> BoxFuture<'_, FoundProblems> {
        let unanswered = FoundProblems { problems: Vec::new(), unchecked: files.clone() };
        Box::pin(async move { self.0.call(FindProblems { files }).await.unwrap_or(unanswered) })
    }

    fn fixes(&self, problem: Problem) -> BoxFuture<'_, Vec<Fix>> {
        Box::pin(async move { self.0.call(FindFixes { problem }).await.unwrap_or_default() })
    }
}
