//! What scripts rely on, above all those that were written for Cline.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
};

use crate::rig::*;

/// The header of a PNG of this width, which is all that Tiller reads of one.
pub(crate) fn png(width: u32) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(), &width.to_be_bytes(), &[0, 0, 0, 1, 8, 6, 0, 0, 0]].concat()
}

fn bare(project: &Project, args: &[&str]) -> Run {
    project.bare(args).output().unwrap().into()
}

#[test]
fn clines_and_the_guides_spellings_run() {
    let project = Project::new(&[]);
    let outside = project.home.join("note").display().to_string();
    for (flags, is_yolo) in [
        (&["--auto-approve", "Do it now."][..], true),
        (&["--auto-approve", "TRUE", "-y", "Do it now."], true),
        (&["--autoapprove", "--no-teams", "--reasoning-effort", "High", "Do it now."], true),
        (&["--auto-approve", "true", "--auto-approve", "false", "Do it now."], false),
        (
            &[
                "--task",
                "Do it now.",
                "--budget",
                "1",
                "--price",
                "1,1",
                "--auto-approve-reads",
                "--auto-approve-writes",
            ],
            false,
        ),
    ] {
        project.model.set_script([write(&outside, "x"), say("Done.")]);
        let run = project.tiller(flags);
        assert_eq!((run.status, project.said_by("user")), (0, vec!["Do it now.".into()]), "{flags:?}: {}", run.stderr);
        assert_eq!(fs::remove_file(&outside).is_ok(), is_yolo, "{flags:?}");
    }
    for flags in [&["--auto-approve", "no"][..], &["-y", "--auto-approve", "false", "x"], &["--task", "a", "b"]] {
        assert_eq!(project.tiller(flags).status, 2, "{flags:?}");
    }
    project.model.set_script([say("Done.")]);
    bare(&project, &["--api-key", "mine", "-m", "m", "--base-url", project.model.base_url(), "--task", "Hi."]);
    assert_eq!(project.model.requests().last().unwrap().header("authorization"), Some("Bearer mine"));
}

#[test]
fn history_answers_to_clines_names() {
    let project = Project::new(&[]);
    project.play(&[], []);
    let id = project.json(&["h"])[0]["sessionId"].as_str().unwrap().to_owned();
    project.json(&["history", "update", "--session-id", &id, "--metadata", r#"{"title": "Named"}"#]);
    let task = project.json(&["history"])[0].take();
    assert_eq!(
        json!([task["status"], task["metadata"]["title"], task["cwd"]]),
        json!(["completed", "Named", project.root])
    );
    assert!(task["startedAt"].as_str().unwrap().ends_with('Z'));
    assert_eq!(project.tiller(&["history", "update", "--session-id", &id, "--metadata", r#"{"a": 1}"#]).status, 2);
}

#[test]
fn separate_setups_stay_separate_and_out_of_clines_folders() {
    let mut project = Project::new(&[("../work/data/sessions/.keep", "")]);
    let count =
        |project: &Project, flags: &[&str]| project.json(&[&["history"], flags].concat()).as_array().unwrap().len();
    let before = project.tree("../work");
    project.play(&["--config", "../work"], []);
    assert_eq!((count(&project, &["--config", "../work/"]), count(&project, &[])), (1, 0));
    assert_eq!(project.tree("../work"), before);

    project.play(&["--data-dir", "../work/data"], []);
    assert!(project.exists("../work/data/tiller/tasks") && !project.exists("../work/data/tasks"));

    project.env = vec![("CLINE_SANDBOX", "1".into()), ("CLINE_SANDBOX_DATA_DIR", "../box".into())];
    project.play(&[], []);
    project.env.clear();
    assert_eq!((count(&project, &["--data-dir", "../box"]), count(&project, &[])), (1, 0));
}

#[test]
fn a_mentioned_picture_is_sent_as_one() {
    let project = Project::new(&[(".clineignore", "secret.png"), ("text.png", "words")]);
    project.write("a shot.JPG", png(1));
    project.write("wide.png", png(9000));
    project.write("secret.png", png(2));
    project.write("huge.png", [png(3), vec![0; 6 << 20]].concat());
    project.model.set_script([say("A dot.")]);
    let run = project.tiller(&[r#"See @"./a shot.JPG", @./wide.png, @./secret.png, @./huge.png and @./text.png"#]);
    let parts = project.messages().pop().unwrap()["content"].take();
    let images: Vec<_> =
        parts.as_array().unwrap().iter().filter_map(|part| part["image_url"]["url"].as_str()).collect();
    assert_eq!(images, ["data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAA="]);
    for why in ["over 8000 pixels", "blocked by .clineignore", "too large", "not a PNG"] {
        assert_has(&run.stderr, why);
        assert!(project.was_sent(why));
    }
}

#[test]
fn a_program_approves_by_files() {
    let mut project = Project::new(&[]);
    let desk = project.home.join("desk");
    project.env =
        vec![("CLINE_TOOL_APPROVAL_MODE", "desktop".into()), ("CLINE_TOOL_APPROVAL_DIR", desk.display().to_string())];
    project.model.set_script([write("a", "1"), write("b", "2"), say("Done.")]);
    let child = project.command(&["--json", "--auto-approve", "false", "Write."]).spawn().unwrap();
    for (path, decision) in [("a", json!({"approved": true})), ("b", json!({"approved": false, "reason": "not b"}))] {
        wait_until(|| {
            let files = fs::read_dir(&desk).into_iter().flatten().map(|entry| entry.unwrap().path());
            let mut requests = files.filter(|file| file.to_str().unwrap().contains(".request."));
            requests.any(|file| {
                let request: Value = fs::read_to_string(&file).unwrap_or_default().parse().unwrap_or_default();
                let answer = file.to_str().unwrap().replace(".request.", ".decision.");
                (request["toolName"] == "write_file" && request["input"]["path"] == path)
                    && fs::write(answer, decision.to_string()).is_ok()
            })
        });
    }
    assert_eq!((Run::from(child).status, project.exists("a"), project.exists("b")), (0, true, false));
    assert_has(&project.results()[1], "not b");
    assert_eq!(fs::read_dir(&desk).unwrap().count(), 0);

    project.env[1].1 = "inside".into();
    assert_has(project.run(&[], []).stderr, "could approve its own calls");
}

#[test]
fn a_long_silence_is_broken_on_stderr() {
    let project = Project::new(&[]);
    project.model.set_script([Reply { hang: true, ..say("") }]);
    let mut child = project.command(&["Think."]).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "Waiting for the model (15 s)"));
    signal(&child, "INT");
    assert_eq!(Run::from(child).stdout, "");
}

#[test]
fn skill_hands_its_words_to_npx() {
    let mut project = Project::new(&[("../bin/npx", "#!/bin/sh\nprintf '%s|' \"$@\"; exit 7")]);
    project.sh("chmod +x ../bin/npx");
    project.env.push(("PATH", format!("{}:/usr/bin:/bin", project.root.with_file_name("bin").display())));
    let run = bare(&project, &["skill", "install", "me/a b", "-y"]);
    assert_eq!((run.status, run.stdout.as_str()), (7, "--yes|skills@latest|add|me/a b|-y|--agent|cline|"));
    assert_eq!(bare(&project, &["skill", "list"]).stdout, "--yes|skills@latest|list|");
}

#[test]
fn completions_and_the_manual_come_from_the_flags() {
    let project = Project::new(&[]);
    project.write("../completions", bare(&project, &["completions", "bash"]).stdout);
    let complete =
        "source ../completions; COMP_WORDS=(tiller --output-s); COMP_CWORD=1; _tiller tiller --output-s tiller";
    assert_eq!(project.sh(&format!("{complete}; echo $COMPREPLY")), "--output-schema\n");
    for shell in ["zsh", "fish", "powershell"] {
        assert_has(bare(&project, &["completions", shell]).stdout, "worktree");
    }
    assert_has(bare(&project, &["man"]).stdout, r"\-\-output\-schema");
    bare(&project, &["man", "pages"]);
    assert_has(project.read("pages/tiller-doctor-fix.1"), "without losing anything");
    assert!(!project.home.join(".tiller").exists());
}

#[test]
fn doctor_finds_and_mends_and_keeps_a_log() {
    let project = Project::new(&[("../home/.tiller/keys.json", "{}")]);
    project.sh("chmod 644 ~/.tiller/keys.json");
    project.run(&[], [fail(401, "Bad key")]);
    project.piped(&["hook"], br#"{"hookName": "agent_end", "taskId": "t1"}"#);
    let log = project.tiller(&["doctor", "log"]).stdout;
    assert!(log.contains("Bad key") && log.contains("agent_end") && !log.contains("test-key"), "{log}");

    project.model.set_script([Reply { hang: true, ..say("") }]);
    let mut child = project.command(&["Wait."]).spawn().unwrap();
    project.model.wait_for_requests(2);
    child.kill().unwrap();
    child.wait().unwrap();
    let states = |findings: Value| findings.as_array().unwrap().iter().map(|it| it["state"].clone()).collect::<Value>();
    assert_eq!(states(project.json(&["doctor"])["findings"].take()), json!(["fixable", "fixable"]));
    assert_eq!(states(project.json(&["doctor", "fix"])), json!(["fixed", "fixed"]));
    assert_has(project.tiller(&["doctor"]).stdout, "are sound");

    project.write("../home/.tiller/settings.json", "{\"budget\": }");
    assert_has(project.tiller(&["doctor", "fix"]).stdout, "settings.json is not valid");
    assert_eq!(project.json(&["doctor"])["findings"][0]["state"], "needsUser");
}

#[test]
fn update_goes_the_way_of_the_install() {
    let manifest = "[package]\nname = \"tiller\"\nversion = \"0.1.0\"\nedition = \"2024\"\n";
    let mut project = Project::new(&[("Cargo.toml", manifest), ("src/main.rs", "fn main() {}")]);
    let toolchain = Path::new(env!("CARGO")).with_file_name("");
    project.env.push(("PATH", format!("{}:{}", toolchain.display(), std::env::var("PATH").unwrap())));
    let update = |program: &str, args: &[&str]| {
        let program = project.home.join(program).display().to_string();
        project.sh(&format!("mkdir -p $(dirname {program}); cp {} {program}", env!("CARGO_BIN_EXE_tiller")));
        Run::from(project.sealed(&program).args(args).output().unwrap())
    };
    project.sh("cargo generate-lockfile");
    project.commit_all();
    project.sh("cargo install --git file://$PWD --branch main --root ~/tools");
    project.write("src/main.rs", r#"fn main() { println!("tiller 0.2.0") }"#);
    project.sh("git commit -qam newer");
    let run = update("tools/bin/tiller", &["--update"]);
    assert_eq!(run.stdout, "tiller 0.2.0\n", "{}", run.stderr);

    let by_npm = "npm/lib/node_modules/a/node_modules/b/tiller";
    assert_has(update(by_npm, &["update"]).stderr, "does not record from where");
    let command = format!("npm install --global --prefix {}/npm -- ./new.tgz\n", project.home.display());
    assert_eq!(update(by_npm, &["update", "./new.tgz", "--dry-run"]).stdout, command);
    assert_has(update(".vscode/extensions/a/tiller", &["update"]).stderr, "Update the extension");
    assert_has(update("bin/tiller", &["update"]).stderr, "Put a newer build in its place");
}

#[test]
fn a_subcommand_that_runs_no_task_takes_its_flags_without_listing_them() {
    let project = Project::new(&[]);
    let help = |name| project.tiller(&[name, "--help"]).stdout;
    assert!(
        help("undo").contains("--data-dir") && !help("undo").contains("--yolo") && help("batch").contains("--yolo")
    );
    assert_eq!(project.json(&["history", "--yolo"]), json!([]));
}
