//! Repositories for a batch, a real Temporal server, and workers that share no home.

use std::{env, net::TcpListener};

use super::*;

pub(crate) const WORKER_KEY: &str = "key-that-stays-on-the-worker";

/// Killed when it is dropped.
pub(crate) struct Daemon(Child);

pub(crate) struct Temporal {
    pub(crate) address: String,
    /// Holds the server's database.
    pub(crate) host: Project,
    _server: Daemon,
}

/// With a home, a key and a model of its own.
pub(crate) struct Worker {
    pub(crate) process: Daemon,
    pub(crate) host: Project,
}

impl Project {
    /// Makes `repo-1` and so on, each with `old` in `a.txt`, and lists them in `list`.
    pub(crate) fn make_repositories(&self, count: usize) {
        self.sh(&format!(
            "git init -qb main repo-1; cd repo-1; echo old > a.txt; git add a.txt
            git -c user.name=Test -c user.email=test@example.invalid -c maintenance.auto=false commit -qm first; cd ..
            for n in $(seq 2 {count}); do cp -r repo-1 repo-$n; done; seq -f repo-%g {count} > list"
        ));
    }

    /// A thousand tokens of a reply cost ten cents, and a reply has at most two thousand.
    pub(crate) fn save_costly_model(&self) {
        let price = json!({"input": 1, "output": 100});
        let server =
            json!({"baseUrl": self.model.base_url(), "model": "scripted", "price": price, "maxOutputTokens": 2000});
        self.set_settings(json!({"provider": "openai-compatible", "providers": {"openai-compatible": server}}));
    }

    /// What that model's own server would charge.
    pub(crate) fn billed(&self) -> f64 {
        let (prompt, output) = self.model.billed_tokens();
        (prompt + 100 * output) as f64 / 1e6
    }

    /// Runs `tiller` with no model named, and returns its exit status and its JSON.
    #[track_caller]
    pub(crate) fn ask(&self, args: &[&str]) -> (i32, Value) {
        let run = Run::from(self.bare(args).arg("--json").output().unwrap());
        (run.status, run.json())
    }
}

/// Every task makes `step` and then ends, for twenty cents.
pub(crate) fn each_task(step: Reply) -> Vec<Reply> {
    let last = Reply { when: vec![r#""role":"tool""#.into()], ..say("It is new now.") };
    [last, step].map(|reply| Reply { repeats: true, output_tokens: Some(1000), ..reply }).into()
}

/// One field of each of a batch's entries.
pub(crate) fn column(batch: &Value, field: &str) -> Vec<Value> {
    batch["entries"].as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

pub(crate) fn charged(batch: &Value) -> f64 {
    column(batch, "costUsd").iter().map(|cost| cost.as_f64().unwrap()).sum()
}

impl Temporal {
    pub(crate) fn start() -> Self {
        let host = Project::new(&[]);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let mut server = host.sealed(&rig("TEMPORAL"));
        server.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &port, "--db-filename", "db"]);
        let temporal = Self { address: format!("127.0.0.1:{port}"), _server: Daemon::start(&mut server), host };
        wait_until(|| temporal.cli(&["workflow", "list"]).status == 0);
        temporal
    }

    pub(crate) fn cli(&self, args: &[&str]) -> Run {
        self.host.sealed(&rig("TEMPORAL")).args(args).args(["--address", &self.address]).output().unwrap().into()
    }

    /// A machine with `tiller-worker` installed, and no model.
    pub(crate) fn client(&self) -> Project {
        let mut project = Project::new(&[]);
        let folder = Path::new(&rig("TILLER_WORKER")).with_file_name("");
        project.env.push(("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap())));
        project
    }

    pub(crate) fn worker(&self, slots: usize, script: impl IntoIterator<Item = Reply>) -> Worker {
        let host = Project::new(&[]);
        host.model.set_script(script);
        let auth = [
            "auth",
            "-P",
            "openai-compatible",
            "-m",
            "scripted",
            "-k",
            WORKER_KEY,
            "--base-url",
            host.model.base_url(),
        ];
        assert!(host.bare(&auth).output().unwrap().status.success());
        host.save_costly_model();
        let mut worker = host.sealed(&rig("TILLER_WORKER"));
        worker.args(["--temporal", &self.address, "--slots", &slots.to_string()]).stderr(Stdio::inherit());
        Worker { process: Daemon(worker.spawn().unwrap()), host }
    }
}

impl Daemon {
    fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    pub(crate) fn terminate(&self) {
        signal(&self.0, "TERM");
    }

    pub(crate) fn status(&mut self) -> Option<i32> {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

fn rig(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} names a program. `cargo xtask test --temporal` sets it"))
}
