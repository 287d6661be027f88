//! The `tiller` binary. It reads flags, calls the protocol's methods and prints their results and events.

mod args;
mod audit;
mod auth;
mod batch;
mod board;
mod checkpoints;
mod cline;
mod config;
mod connect;
mod dashboard;
mod doctor;
mod history;
mod hub;
mod import;
mod interactive;
mod log;
mod manual;
mod mcp;
mod plugins;
mod policy;
mod run;
mod schedule;
mod terminal;
mod update;
mod venue;
mod wizard;
mod worktree;

use std::{io, process::ExitCode};

use anyhow::Result;
use tiller_agent::Engine;
use tiller_protocol::RestoreTarget;

use crate::args::{Args, Command};

/// The exit statuses that scripts rely on. Bad usage, 2, is clap's.
mod exit {
    pub(crate) const DONE: u8 = 0;
    pub(crate) const ERROR: u8 = 1;
    pub(crate) const LIMIT: u8 = 3;
    pub(crate) const INTERRUPTED: u8 = 130;
}

fn main() -> ExitCode {
    let args = cline::parse();
    #[cfg(target_os = "linux")]
    args.hide_keys();
    let folders = args.folders();
    for (name, folder) in folders.variables {
        // SAFETY: no other thread has been started.
        unsafe { std::env::set_var(name, folder) };
    }
    log::start(folders.state.as_deref());

    // One thread carries all events in order. File work and searches go to the blocking pool.
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(dispatch(&args));
        // A thread that is blocked on stdin would hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    tiller_agent::flush_telemetry();
    ExitCode::from(match outcome.unwrap_or_else(|error| Err(error.into())) {
        Ok(status) => status,
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            exit::DONE
        }
        Err(error) => {
            terminal::report_error(&format!("{error:#}"), args.json);
            exit::ERROR
        }
    })
}

async fn dispatch(args: &Args) -> Result<u8> {
    if args.acp || matches!(args.command, Some(Command::Serve { .. })) {
        let options = tiller_agent::Options { is_attended: true, ..args.options()? };
        let (input, output, stop) = (tokio::io::stdin(), tokio::io::stdout(), terminal::interruption()?);
        match args.acp {
            true => tiller_rpc::acp::serve(options, input, output, stop).await,
            false => tiller_rpc::serve(options, std::sync::Arc::new(tiller_hub::Client), input, output, stop).await,
        }
        return Ok(exit::DONE);
    }
    if args.command.is_none() && interactive::is_wanted(args) {
        return interactive::run(args).await;
    }
    let Some(command) = &args.command else { return run::task(args).await };
    if let Some(outcome) = without_engine(command, args) {
        return outcome;
    }
    let options = args.options()?;
    if let Command::Hub(hub) = command {
        return hub.run(options, args.json).await.map(|()| exit::DONE);
    }
    if let Command::Schedule(schedules) = command {
        return schedules.run(args, &options).await;
    }
    if let Command::Connect(connect) = command {
        return connect.run(args, &options).await.map(|()| exit::DONE);
    }
    if let Command::Batch(batches) = command {
        return batches.run(args, &options).await;
    }
    if let Command::Kanban(kanban) = command {
        return kanban.run(&options, args.json).await.map(|()| exit::DONE);
    }
    if let Command::Auth(auth) = command {
        return auth.run(options, args.json).await.map(|()| exit::DONE);
    }
    if let Command::Dashboard(dashboard) = command {
        return dashboard.open(&options, "overview", args.json).await.map(|()| exit::DONE);
    }
    let (engine, _events) = Engine::new(options.clone())?;
    let outcome = match command {
        Command::Serve { .. } | Command::Hub(_) | Command::Schedule(_) | Command::Auth(_) | Command::Kanban(_) => {
            unreachable!("it makes its own engines")
        }
        Command::Version
        | Command::Completions { .. }
        | Command::Man { .. }
        | Command::Update(_)
        | Command::Skill { .. } => {
            unreachable!("it needs no engine")
        }
        Command::Batch(_) => unreachable!("the hub or Temporal runs it"),
        Command::Dashboard(_) | Command::Connect(_) => unreachable!("the hub serves it"),
        Command::Worktree(worktrees) => worktrees.run(&engine, args.json).await,
        Command::Import { source } => import::run(&engine, *source, args.json).await,
        Command::Hook => cline::hook(),
        Command::Undo(undo) => undo.run(&engine, RestoreTarget::Undo, args.json).await,
        Command::Redo(redo) => redo.run(&engine, RestoreTarget::Redo, args.json).await,
        Command::Checkpoint(checkpoint) => checkpoint.run(&engine, args.json).await,
        Command::History(history) => history.run(&engine, args.json).await,
        Command::Config(config) => config.run(&engine, args.json).await,
        Command::Mcp(mcp) => mcp.run(&engine, args.json).await,
        Command::Policy(policy) => policy.run(&engine, args.json).await,
        Command::Plugin(plugin) => plugin.run(&engine, args.json).await,
        Command::Trust { revoke } => policy::trust(&engine, !revoke, args.json).await,
        Command::Doctor(doctor) => doctor.run(&engine, &options.data_dir, args.json).await,
        Command::Audit(audit) => audit.run(&engine, args.json, options.until.as_deref()).await,
        Command::Usage { days } => history::usage(&engine, *days, args.json).await,
    };
    engine.shut_down().await;
    outcome.map(|()| exit::DONE)
}

/// The commands that work with no folder for Tiller's state, as while a package is built.
fn without_engine(command: &Command, args: &Args) -> Option<Result<u8>> {
    let outcome = match command {
        Command::Version => terminal::print_text(&<Args as clap::CommandFactory>::command().render_version()),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { folder } => manual::man(folder.as_deref()),
        Command::Update(update) => update.run(args.json),
        Command::Skill { arguments } => return Some(cline::skill(arguments, &args.cwd)),
        _ => return None,
    };
    Some(outcome.map(|()| exit::DONE))
}
