//! A git repository of generated source files, the same on every run.

use std::{path::PathBuf, thread, time::Duration};

use anyhow::Result;
use xshell::{Shell, cmd};

const WORDS: [&str; 16] = [
    "account", "buffer", "cache", "client", "config", "cursor", "entry", "event", "frame", "index", "job", "node",
    "order", "queue", "route", "token",
];

/// A file of about 1.4 kB, by its number.
pub(crate) struct Unit(pub(crate) usize);

impl Unit {
    pub(crate) fn file_name(&self) -> String {
        format!("unit_{:05}.ts", self.0)
    }

    pub(crate) fn path(&self) -> String {
        format!("src/pkg{:02}/mod{:02}/{}", self.0 / 1000, self.0 / 25 % 40, self.file_name())
    }

    /// Found in no other file.
    pub(crate) fn symbol(&self) -> String {
        format!("handleUnit{:05}", self.0)
    }

    /// The line to edit, whose value starts as 0.
    pub(crate) fn limit_line(&self, value: usize) -> String {
        format!("export const LIMIT_{:05} = {value};", self.0)
    }

    pub(crate) fn text(&self) -> String {
        let (mut random, mut words) = (fastrand::Rng::with_seed(self.0 as u64), WORDS);
        let function = |n| {
            random.shuffle(&mut words);
            let ([a, b, c, ..], factor, most) = (words, random.u32(..1000), random.u32(..1000));
            let name = format!("{a}To{}{}{n}", b[..1].to_uppercase(), &b[1..]);
            format!(
                "\nexport function {name}({a}: number, {b}: number): number {{\n  \
                 const {c} = {a} * {factor} + {b};\n  return {c} > {most} ? {c} : {a};\n}}\n"
            )
        };
        let functions: String = (0..8).map(function).collect();
        let (number, limit, symbol) = (self.0, self.limit_line(0), self.symbol());
        format!("// Unit {number}.\n{limit}\n\nexport function {symbol}(): void {{}}\n{functions}")
    }
}

pub(crate) struct Repository {
    pub(crate) root: PathBuf,
    sh: Shell,
    _folder: tempfile::TempDir,
}

impl Repository {
    /// One commit in one pack, as a clone has it.
    pub(crate) fn generate(files: usize) -> Result<Self> {
        let (folder, sh) = (tempfile::tempdir()?, Shell::new()?);
        let root = folder.path().canonicalize()?;
        sh.change_dir(&root);
        sh.set_var("GIT_CONFIG_GLOBAL", "/dev/null");
        sh.set_var("GIT_CONFIG_SYSTEM", "/dev/null");
        cmd!(sh, "git init --quiet --initial-branch=main").read()?;
        for (key, value) in [("user.name", "Test"), ("user.email", "test@example.invalid"), ("gc.auto", "0")] {
            cmd!(sh, "git config {key} {value}").read()?;
        }
        let mut commit = "commit refs/heads/main\ncommitter Test <test@example.invalid> 1 +0000\ndata 0\n".to_owned();
        for unit in (0..files).map(Unit) {
            let text = unit.text();
            commit += &format!("M 100644 inline {}\ndata {}\n{text}\n", unit.path(), text.len());
        }
        cmd!(sh, "git fast-import --quiet").stdin(commit).read()?;
        cmd!(sh, "git reset --quiet --hard").read()?;
        // Git reads again every file that is no older than its index.
        thread::sleep(Duration::from_millis(1100));
        cmd!(sh, "git update-index --force-write-index --refresh").read()?;
        // Otherwise the first agent would share the disk with these writes.
        cmd!(sh, "sync --file-system .").read()?;
        Ok(Self { root, sh, _folder: folder })
    }

    /// Takes back an agent's work, and the refs in which Cline keeps its checkpoints.
    pub(crate) fn reset(&self) -> Result<()> {
        cmd!(self.sh, "git reset --quiet --hard").read()?;
        cmd!(self.sh, "git clean -qffdx").read()?;
        for name in cmd!(self.sh, "git for-each-ref --format=%(refname)").read()?.lines() {
            if name != "refs/heads/main" {
                cmd!(self.sh, "git update-ref -d {name}").read()?;
            }
        }
        Ok(())
    }
}
