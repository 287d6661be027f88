//! What a script that was written for Cline may say, beyond the flags that the two share.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, FromArgMatches};
use serde_json::{Value, json};
use tiller_protocol::Usage;

use crate::{
    args::{self, Args},
    exit, log,
    terminal::print_json,
};

/// Reads the command line, or exits.
pub(crate) fn parse() -> Args {
    let switch = |name: &'static str| Arg::new(name).long(name).hide(true).action(ArgAction::SetTrue);
    let matches = (Args::command_for(env::args_os().nth(1)).args_override_self(true))
        .args(["update", "kanban"].map(|name| switch(name).conflicts_with("prompt")))
        .arg(Arg::new("task").long("task").hide(true).conflicts_with("prompt"))
        .get_matches_from(crate::connect::spell_out(spell_out(env::args_os())));

    let is_given = |name| matches.value_source(name) == Some(clap::parser::ValueSource::CommandLine);
    let mut args = Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    args.prompt = args.prompt.or(matches.get_one("task").cloned());
    if is_given("update") {
        args.command = Some(args::Command::Update(Default::default()));
    } else if is_given("kanban") {
        args.command = Some(args::Command::Kanban(Default::default()));
    }
    args
}

/// `--auto-approve` alone means `true`, and then the next word is the prompt.
fn spell_out(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let (mut arguments, mut spelled) = (arguments.peekable(), Vec::new());
    while let Some(argument) = arguments.next_if(|argument| argument != "--") {
        let has_value =
            arguments.peek().is_some_and(|next| ["true", "false"].iter().any(|word| next.eq_ignore_ascii_case(word)));
        let is_bare = (argument == "--auto-approve" || argument == "--autoapprove") && !has_value;
        // `--auto-approve no` must be an error, and not leave everything approved.
        let is_misspelt = arguments
            .peek()
            .and_then(|next| next.to_str())
            .is_some_and(|next| !next.starts_with('-') && !next.contains(char::is_whitespace));
        spelled.push(if is_bare && !is_misspelt { "--auto-approve=true".into() } else { argument });
    }
    spelled.into_iter().chain(arguments).collect()
}

/// A variable's value, unless it is blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Where Tiller's state goes, and what the flags say of where Cline's is.
pub(crate) struct Folders {
    pub(crate) state: Option<PathBuf>,
    /// As the variables that Cline itself reads, and so the rest of Tiller.
    pub(crate) variables: Vec<(&'static str, PathBuf)>,
}

impl Folders {
    /// A script that keeps two set-ups apart must not get one's key or history in the other.
    pub(crate) fn new(config: Option<&Path>, data_dir: Option<&Path>) -> Self {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into()).iter().collect();
        let home = env::home_dir();
        let own = |inside: &Path| Some(home.as_ref()?.join(".tiller").iter().chain(inside).collect::<PathBuf>());
        let config: Option<PathBuf> = config.map(absolute);
        let mut variables = Vec::from_iter(config.clone().map(|config| ("CLINE_DIR", config)));

        let is_sandbox = variable("CLINE_SANDBOX").as_deref() == Some("1");
        let sandbox =
            || variable("CLINE_SANDBOX_DATA_DIR").map(PathBuf::from).or_else(|| own("setups/sandbox".as_ref()));
        let state = match (data_dir.map(PathBuf::from).or_else(|| is_sandbox.then(sandbox)?), config) {
            // Both keep `tasks` there, so they cannot share it.
            (Some(data), _) if is_clines(&data) => {
                variables.push(("CLINE_DATA_DIR", absolute(&data)));
                Some(data.join("tiller"))
            }
            (Some(data), _) => Some(data),
            (None, Some(config)) if Some(&config) != home.as_ref().map(|home| home.join(".cline")).as_ref() => {
                let name = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(config.as_os_str().as_encoded_bytes()));
                own(&Path::new("setups").join(name))
            }
            (None, _) => own("".as_ref()),
        };
        Self { state, variables }
    }
}

fn is_clines(data: &Path) -> bool {
    let has = |name: &str| data.join(name).exists();
    has("tiller/tasks")
        || (["settings/providers.json", "sessions", "globalState.json"].into_iter().any(has) && !has(".gitignore"))
}

/// Cline counts cached tokens among the input.
pub(crate) fn usage(usage: &Usage) -> Value {
    json!({
        "inputTokens": usage.prompt_tokens(),
        "outputTokens": usage.output_tokens,
        "cacheReadTokens": usage.cache_read_tokens,
        "cacheWriteTokens": usage.cache_write_tokens,
        "totalCost": usage.cost,
    })
}

/// `tiller hook`: notes a hook's payload in the log, and objects to nothing.
pub(crate) fn hook() -> Result<()> {
    let payload: Value = serde_json::from_reader(io::stdin().lock()).context("give a hook's JSON payload on stdin")?;
    let name = payload["hookName"].as_str().context("the payload has no hookName")?;
    log::record("INFO", &format!("hook {name:?} of task {}", payload["taskId"]));
    print_json(&json!({}))
}

/// `tiller skill`: the open skills CLI, aimed at Cline's folders, which are the ones that Tiller reads.
pub(crate) fn skill(arguments: &[String], folder: &Path) -> Result<u8> {
    let mut arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let names_agent = arguments.iter().any(|word| matches!(word.split('=').next(), Some("-a" | "--agent")));
    if let Some(verb) = arguments.first_mut() {
        *verb = match *verb {
            "install" | "i" => "add",
            "uninstall" | "rm" | "r" => "remove",
            other => other,
        };
        if matches!(*verb, "add" | "remove" | "update") && !names_agent {
            arguments.extend(["--agent", "cline"]);
        }
    }
    let mut npx = Command::new(if cfg!(windows) { "npx.cmd" } else { "npx" });
    let status = npx.args(["--yes", "skills@latest"]).args(arguments).current_dir(folder).status();
    let status = status.context("cannot run npx. Install Node.js, or copy the skill's folder into .cline/skills")?;
    Ok(status.code().and_then(|code| code.try_into().ok()).unwrap_or(exit::ERROR))
}
