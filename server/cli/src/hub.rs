//! `tiller hub`, and `--zen`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use tiller_agent::Options;
use tiller_hub::Client;
use tiller_protocol::{Assignment, GetHubStatus, HubStatus, Listen, RunInHub, StopHub};

use crate::terminal::{self, DIM, local_time, print_json, print_table, print_text, status};

#[derive(Subcommand)]
pub(crate) enum HubCommand {
    /// Start it in the background, unless it is running
    #[command(alias = "ensure")]
    Start(Address),
    /// Open the dashboard in a browser
    Dashboard(crate::dashboard::Dashboard),
    /// Say whether it runs, and what it is doing
    Status,
    /// Cancel its work, stop it, and close the dashboard's address
    Stop,
    /// Stop it once its work is done
    Drain,
    /// Drain it, and start this version with this environment
    #[command(alias = "upgrade")]
    Restart,
    /// Run it in the foreground
    Run,
    /// Print a file with which systemd or launchd keeps it running
    Unit {
        /// For launchd, which is the default on macOS
        #[arg(long, default_value_t = cfg!(target_os = "macos"))]
        launchd: bool,
    },
}

/// Where the hub serves browsers and other machines.
#[derive(clap::Args, Default)]
pub(crate) struct Address {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The port to listen on; 0 takes a free one [default: 8787]
    #[arg(long)]
    port: Option<u16>,
    /// What clients must present. Any host but this machine's own needs one. TILLER_ROOM_SECRET keeps it out of `ps`
    #[arg(long, value_name = "SECRET")]
    room_secret: Option<String>,
    /// Its address behind a proxy or a tunnel
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
}

impl Address {
    pub(crate) fn wanted(&self) -> Listen {
        let from_environment = || std::env::var(tiller_hub::SECRET_VARIABLE).ok();
        let secret = self.room_secret.clone().or_else(from_environment);
        Listen { host: self.host.clone(), port: self.port, secret, public_url: self.public_url.clone() }
    }
}

impl HubCommand {
    pub(crate) async fn run(&self, options: Options, as_json: bool) -> Result<()> {
        let data_dir = &options.data_dir;
        let status = match self {
            // Each client names its own folder.
            Self::Run => {
                return tiller_hub::run(Options { roots: Vec::new(), ..options }, terminal::interruption()?).await;
            }
            Self::Unit { launchd } => {
                let (program, data_dir) = (std::env::current_exe()?, std::path::absolute(data_dir)?);
                return print_text(&tiller_hub::unit_file(&program, &data_dir, *launchd));
            }
            Self::Dashboard(dashboard) => return dashboard.open(&options, "overview", as_json).await,
            Self::Start(address) if address.wanted() != Listen::default() => {
                Some(Client::call(&options, address.wanted()).await?)
            }
            Self::Start(_) => Some(Client::call(&options, GetHubStatus {}).await?),
            Self::Status => Client::status(data_dir).await?,
            Self::Stop | Self::Drain | Self::Restart => {
                if let Some(HubStatus { runs, .. }) = Client::status(data_dir).await? {
                    let drain = !matches!(self, Self::Stop);
                    if drain && runs > 0 && !as_json {
                        status(DIM, &format!("Waiting for {runs} tasks to finish. `tiller hub stop` cancels them."));
                    }
                    Client::call(&options, StopHub { drain: Some(drain) }).await?;
                    Client::until_stopped(data_dir).await?;
                    if !as_json && !matches!(self, Self::Restart) {
                        return print_text("The hub has stopped.\n");
                    }
                }
                match self {
                    Self::Restart => Some(Client::call(&options, GetHubStatus {}).await?),
                    _ => None,
                }
            }
        };
        show(status, as_json)
    }
}

fn show(status: Option<HubStatus>, as_json: bool) -> Result<()> {
    if as_json {
        let mut shown = status.as_ref().map_or(json!({}), |status| json!(status));
        shown["running"] = status.is_some().into();
        return print_json(&shown);
    }
    let Some(HubStatus { pid, version, started, runs, is_draining, dashboard }) = status else {
        return print_text("The hub is not running.\n");
    };
    let row = |name: &str, value: String| vec![name.into(), value];
    print_table(&[
        row("Hub", format!("{}, as process {pid}", if is_draining { "draining" } else { "running" })),
        row("Version", version),
        row("Started", local_time(started)),
        row("Tasks", runs.to_string()),
        row("Dashboard", dashboard.map_or("off. `tiller hub dashboard` opens it".into(), |dashboard| dashboard.url)),
    ])
}

/// Hands a task to the hub, and prints its id.
pub(crate) async fn zen(options: &Options, assignment: Assignment, as_json: bool) -> Result<()> {
    print_taken(&Client::call(options, RunInHub { assignment }).await?, as_json)
}

pub(crate) fn print_taken(task: &tiller_protocol::TaskRef, as_json: bool) -> Result<()> {
    if as_json {
        return print_json(&json!(task));
    }
    status(DIM, &format!("The hub has taken the task. `tiller history export {}` shows how far it is.", task.task_id));
    print_text(&format!("{}\n", task.task_id))
}
