//! Times repeated searches against ripgrep, and fails if the two find different files.
//!
//! `cargo bench -p tiller-workspace -- FOLDER [REGEX...]` needs `rg` on the path, and writes nothing. With no regex it
//! takes names from the folder's own files, as a model would after reading one.

use std::{
    collections::BTreeSet,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use tiller_workspace::{Index, Search, Workspace};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 5;
const SAMPLED_NAMES: usize = 9;

fn main() -> Result {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let root = dunce::canonicalize(arguments.next().ok_or("name a folder to search")?)?;
    let index = Index::of(&root);
    let workspace = Workspace::open(vec![root.clone()])?.with_index(index.clone(), Arc::new(|_, _| {}));
    let (place, cancelled) = (workspace.locate("")?, AtomicBool::new(false));
    let search = |regex: &str| -> Result<Vec<PathBuf>> {
        Ok(workspace.files_matching(&Search {
            regex,
            place: &place,
            in_all_roots: true,
            glob: None,
            context: 0,
            include_secrets: true,
            private: &[],
            cancelled: &cancelled,
        })?)
    };
    let files = ripgrep(&root, &["--files"])?;
    let mut regexes: Vec<_> = arguments.collect();
    if regexes.is_empty() {
        regexes = sample(&files);
    }

    let first = regexes.first().ok_or("the folder has no names to search for")?;
    let (cost, _) = measure(1, || search(first))?;
    let megabytes = index.bytes() as f64 / 1e6;
    println!(
        "{} files. First search: {:.0} ms, {:.0} of CPU. Filters: {megabytes:.1} MB\n",
        files.len(),
        cost[0],
        cost[1]
    );
    println!(
        "| Regex | Files | ms | ripgrep | Speed | CPU ms | ripgrep | Less CPU |\n|---|---|---|---|---|---|---|---|"
    );
    for regex in &regexes {
        let (ours, found) = measure(ROUNDS, || search(regex))?;
        let (theirs, expected) = measure(ROUNDS, || ripgrep(&root, &["--files-with-matches", "--regexp", regex]))?;
        let cells = [0, 1].map(|it| format!("{:.0} | {:.0} | {:.1}x", ours[it], theirs[it], theirs[it] / ours[it]));
        println!("| `{}` | {} | {} |", regex.replace('|', r"\|"), found.len(), cells.join(" | "));
        let [found, expected] = [found, expected].map(BTreeSet::from_iter);
        if let Some(path) = found.symmetric_difference(&expected).next() {
            return Err(format!("only one of the two found {}", path.display()).into());
        }
    }
    Ok(())
}

/// The files that ripgrep names, when it is set to look where Tiller does.
fn ripgrep(root: &Path, arguments: &[&str]) -> Result<Vec<PathBuf>> {
    let same_files = ["--no-config", "--hidden", "--no-ignore-dot", "--glob=!.git", "--crlf", "--null"];
    let output = Command::new("rg").args(same_files).args(arguments).arg(root).output();
    let names = output.map_err(|error| format!("rg cannot be run: {error}"))?.stdout;
    Ok(String::from_utf8_lossy(&names).split_terminator('\0').map(PathBuf::from).collect())
}

/// Names from files taken at random, each alone, in a pattern or in any case.
fn sample(files: &[PathBuf]) -> Vec<String> {
    let (mut files, mut random) = (files.to_vec(), fastrand::Rng::with_seed(1));
    files.sort();
    random.shuffle(&mut files);
    let names = files.iter().filter_map(|file| {
        let text = fs::read_to_string(file).ok()?;
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let is_compound = |word: &&str| word.len() >= 8 && word[1..].contains(|c: char| c == '_' || c.is_uppercase());
        random.choice(words.filter(is_compound).collect::<Vec<_>>()).map(String::from)
    });
    let shapes = ["{}", r"\b{}\s*[(=]", "(?i){}"].into_iter().cycle();
    shapes.zip(names).take(SAMPLED_NAMES).map(|(shape, name)| shape.replace("{}", &name)).collect()
}

/// The median wall time and the mean CPU time in ms, and the last result.
fn measure(rounds: usize, work: impl Fn() -> Result<Vec<PathBuf>>) -> Result<([f64; 2], Vec<PathBuf>)> {
    let (cpu_before, mut times, mut result) = (cpu_ms(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        let started = Instant::now();
        result = work()?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok(([times[rounds / 2].as_secs_f64() * 1e3, (cpu_ms() - cpu_before) / rounds as f64], result))
}

/// Of this process and its finished children, where Linux's `/proc` tells it.
fn cpu_ms() -> f64 {
    let status = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(11).take(4).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() * 10.0
}
