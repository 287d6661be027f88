//! `tiller policy` and `tiller trust`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use tiller_agent::{Engine, Serves};
use tiller_protocol::*;

use crate::terminal::{print_json, print_text};

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Show what the managed policy locks
    Show,
    /// Show whether a command would run, ask or be refused, and why. Approval flags count
    Check {
        /// A shell line, in quotes
        command: String,
        /// As in Plan mode
        #[arg(short, long)]
        plan: bool,
    },
    /// Print the AppArmor profile that lets this program use its sandbox on Ubuntu
    Apparmor,
}

impl PolicyCommand {
    pub(crate) async fn run(&self, engine: &Engine, as_json: bool) -> Result<()> {
        let (command, plan) = match self {
            Self::Check { command, plan } => (command, plan),
            Self::Apparmor => return print_text(&engine.call(DescribePolicy {}).await?.apparmor_profile),
            Self::Show => {
                return match engine.call(DescribePolicy {}).await?.managed {
                    managed if as_json => print_json(&json!(managed)),
                    managed if managed.is_empty() => print_text("No managed policy applies.\n"),
                    managed => print_text(locks(&managed).trim_start()),
                };
            }
        };
        let judgement =
            engine.call(CheckCommand { command: command.clone(), mode: plan.then_some(Mode::Plan) }).await?;
        let verdict = format!("{:?}", judgement.verdict).to_lowercase();
        if as_json { print_json(&json!(judgement)) } else { print_text(&format!("{verdict}: {}\n", judgement.reason)) }
    }
}

/// A paragraph for each file, to follow other output.
pub(crate) fn locks(managed: &[ManagedPolicy]) -> String {
    managed.iter().flat_map(|policy| ["\n".into(), policy.to_string()]).collect()
}

pub(crate) async fn trust(engine: &Engine, trusted: bool, as_json: bool) -> Result<()> {
    engine.call(TrustFolder { trusted }).await?;
    if as_json {
        print_json(&json!({"trusted": trusted}))
    } else {
        print_text(&format!("This folder is now {}.\n", trust_state(trusted)))
    }
}

pub(crate) fn trust_state(is_trusted: bool) -> &'static str {
    if is_trusted {
        "trusted: its language servers and checks may run"
    } else {
        "not trusted: nothing of its own runs until `tiller trust`"
    }
}
