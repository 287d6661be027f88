//! Sets up the race against other agents, which is in `tests/race`.

use std::path::{self, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{built, rigs};

#[derive(clap::Args)]
pub(crate) struct Race {
    /// Run only these, such as `text` or `long`
    scenarios: Vec<String>,
    /// Measure this binary, and build none
    #[arg(long, value_name = "PATH")]
    tiller: Option<PathBuf>,
    /// Of each agent in each scenario
    #[arg(long, default_value_t = 3)]
    runs: u16,
    /// Leave out Cline, which takes most of the time
    #[arg(long)]
    no_cline: bool,
    /// Build without optimisation, to try a change to the race itself
    #[arg(long)]
    debug: bool,
}

impl Race {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        ensure!(cfg!(target_os = "linux"), "the race runs only on Linux");
        rigs::debian(sh, &[("git", &["git"]), ("ip", &["iproute2"])])?;
        let build = |package: &str| -> Result<PathBuf> {
            let release = (!self.debug).then_some("--release");
            cmd!(sh, "cargo build --locked {release...} --package {package}").run()?;
            Ok(built(sh, if self.debug { "debug" } else { "release" }, package))
        };
        let tiller = match &self.tiller {
            Some(tiller) => path::absolute(tiller)?,
            None => build("tiller")?,
        };
        let [codex, ripgrep] = rigs::codex_and_ripgrep(sh)?;
        let mut programs = vec![("--tiller", tiller), ("--codex", codex), ("--ripgrep", ripgrep)];
        if !self.no_cline {
            programs.push(("--cline", rigs::cline_program(sh)?));
        }
        let race = rigs::offline(sh, build("race")?).args(["--runs", &self.runs.to_string()]).args(&self.scenarios);
        Ok(programs.into_iter().fold(race, |race, (flag, program)| race.arg(flag).arg(program)).quiet().run()?)
    }
}
