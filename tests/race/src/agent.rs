//! How each agent is started, and what it calls its tools.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use scripted_model::Call;
use serde_json::json;

use crate::scenario::Action;

const MODEL: &str = "scripted";
const KEY: &str = "scripted-key";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Tiller,
    Codex,
    Cline,
}

pub(crate) struct Agent {
    pub(crate) kind: Kind,
    pub(crate) version: String,
    program: PathBuf,
    ripgrep: PathBuf,
}

impl Agent {
    /// Asking for its version also brings the program into memory, which its first run would otherwise pay for.
    pub(crate) fn new(kind: Kind, program: PathBuf, ripgrep: &Path) -> Result<Self> {
        let home = tempfile::tempdir()?;
        let said = Command::new(&program).arg("--version").env_clear().env("HOME", home.path()).output();
        let said = said.with_context(|| format!("cannot run {}", program.display()))?.stdout;
        let version = String::from_utf8(said)?.split_whitespace().last().unwrap_or_default().into();
        Ok(Self { kind, version, program, ripgrep: ripgrep.into() })
    }

    /// Where it sends its requests, which says in what protocol.
    pub(crate) fn endpoint(&self) -> &'static str {
        if self.kind == Kind::Codex { "/responses" } else { "/chat/completions" }
    }

    /// Headless, with everything approved, and no sandbox, telemetry or update check. Its settings go into `home`.
    pub(crate) fn command(&self, home: &Path, base_url: &str) -> Result<Command> {
        let put = |name: &str, text: String| {
            fs::create_dir_all(home.join(name).with_file_name("")).and_then(|()| fs::write(home.join(name), text))
        };
        let system = env::var_os("PATH").unwrap_or_default();
        let ripgrep = (self.kind != Kind::Tiller).then(|| self.ripgrep.with_file_name(""));
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", home);
        command.env("PATH", env::join_paths(ripgrep.into_iter().chain(env::split_paths(&system)))?);
        command.envs([("SHELL", "/bin/bash"), ("LANG", "C.UTF-8"), ("DO_NOT_TRACK", "1")]);
        match self.kind {
            Kind::Tiller => {
                command.args(["--yolo", "--json", "-P", "openai-compatible", "-m", MODEL, "-k", KEY]);
                command.args(["--base-url", base_url]);
            }
            Kind::Codex => {
                let config = format!(
                    r#"
                    model = "{MODEL}"
                    model_provider = "race"
                    model_providers.race = {{ name = "race", base_url = "{base_url}", env_key = "RACE_KEY", wire_api = "responses" }}
                    check_for_update_on_startup = false
                    analytics.enabled = false
                    feedback.enabled = false
                    features = {{ apps = false, plugins = false, remote_plugin = false, daemon_updates = false }}
                    "#
                );
                put(".codex/config.toml", config)?;
                command.env("RACE_KEY", KEY).args(["exec", "--json", "--sandbox", "danger-full-access"]);
            }
            Kind::Cline => {
                let provider = "openai-compatible";
                let entry = json!({
                    "settings": {"provider": provider, "apiKey": KEY, "model": MODEL, "baseUrl": base_url},
                    "updatedAt": "2026-01-01T00:00:00.000Z",
                    "tokenSource": "manual",
                });
                let providers = json!({"version": 1, "lastUsedProvider": provider, "providers": {provider: entry}});
                let settings = json!({"telemetryOptOut": true, "autoUpdateEnabled": false});
                put(".cline/data/settings/providers.json", providers.to_string())?;
                put(".cline/data/settings/global-settings.json", settings.to_string())?;
                command.envs([("CLINE_NO_AUTO_UPDATE", "1"), ("CLINE_TELEMETRY_DISABLED", "1")]);
                // Without `--act` it has no search tool.
                command.args(["--json", "--act"]);
            }
        }
        command.arg("Do the task.");
        Ok(command)
    }

    pub(crate) fn call(&self, action: &Action, root: &Path) -> Call {
        use {Action::*, Kind::*};
        // Codex does everything in the shell.
        let shell = |line: String| ("exec_command", json!({"cmd": line, "yield_time_ms": 30_000}));
        let (name, arguments) = match (self.kind, action) {
            (Tiller, Search(regex)) => ("search_files", json!({"regex": regex})),
            (Tiller, Read(path)) => ("read_file", json!({"path": path})),
            (Tiller, Edit { path, old, new }) => {
                ("edit_file", json!({"path": path, "edits": [{"old_text": old, "new_text": new}]}))
            }
            (Tiller, Run(line)) => ("run_command", json!({"command": line})),

            (Codex, Search(regex)) => shell(format!("rg -n '{regex}' .")),
            (Codex, Read(path)) => shell(format!("cat {path}")),
            (Codex, Edit { path, old, new }) => shell(format!(
                "apply_patch <<'PATCH'\n*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\nPATCH"
            )),
            (Codex, Run(line)) => shell(line.clone()),

            (Cline, Search(regex)) => ("search_codebase", json!({"queries": [regex]})),
            (Cline, Read(path)) => ("read_files", json!({"files": [{"path": root.join(path)}]})),
            (Cline, Edit { path, old, new }) => {
                ("editor", json!({"path": root.join(path), "old_text": old, "new_text": new}))
            }
            (Cline, Run(line)) => ("run_commands", json!({"commands": [line]})),
        };
        Call { name: name.into(), arguments }
    }
}
