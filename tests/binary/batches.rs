//! Batches in the hub.

use crate::{
    rig::{fleet::*, *},
    tui::terminal::Terminal,
};

const RUN: [&str; 6] = ["batch", "Renew it.", "--from", "list", "--out", "../out"];

fn project(repositories: usize) -> Project {
    let project = Project::new(&[]);
    project.make_repositories(repositories);
    project.save_costly_model();
    project.model.set_script(each_task(edit("a.txt", "old", "new")));
    project
}

/// Puts `first` before the usual script, for the tasks in one repository.
fn script_for(project: &Project, repository: &str, first: Reply) {
    let first = Reply { when: vec![format!("/{repository}")], ..first };
    project.model.set_script([first].into_iter().chain(each_task(edit("a.txt", "old", "new"))));
}

fn start(project: &Project, flags: &[&str]) -> String {
    project.ask(&[&RUN[..4], &["--no-wait"], flags].concat()).1["batchId"].as_str().unwrap().into()
}

#[test]
fn each_repository_gets_a_patch_and_a_report_and_no_checkout_changes() {
    let project = project(3);
    let _hub = project.hub();
    project.sh("echo uncommitted > repo-1/a.txt; mkdir plain");
    let url = project.uri("repo-2");
    project
        .write("list", format!("\u{feff}# The fleet\r\nrepo-1 # ours\r\n\r\n  {url}\r\n./repo-1/\r\nrepo-3\r\nplain"));
    script_for(&project, "repo-3", say("Nothing to do."));
    let before = project.tree(".");

    let (status, batch) = project.ask(&RUN);
    assert_eq!(
        (status, column(&batch, "status")),
        (1, ["changed", "changed", "unchanged", "failed"].map(Value::from).into())
    );
    assert_eq!(project.tree("."), before);
    assert_eq!(project.sh("ls -A ~/.tiller-worktrees/.clones"), "");
    assert!((charged(&batch) - project.billed()).abs() < 1e-9);
    assert_has(project.read("../out/0001-repo-1.md"), "It is new now.");
    assert_has(project.read("../out/0004-plain.md"), "cannot clone it");
    assert!(!project.exists("../out/0003-repo-3.patch"));
    assert_eq!(project.sh("cd repo-2; git apply ../../out/0002-repo-2.patch; cat a.txt"), "new\n");

    assert_has(project.tiller(&["batch", "list"]).stdout, "2 changed, 1 unchanged, 1 failed");
    assert_has(project.tiller(&["batch", "status", batch["batchId"].as_str().unwrap()]).stdout, "cannot clone it");
}

#[test]
fn a_patch_keeps_any_bytes_and_an_uncommitted_ignore_file_holds() {
    let project = project(2);
    let _hub = project.hub();
    project.write("repo-1/.clineignore", "a.txt\n");
    let steps = together([read("a.txt"), run(r"printf 'caf\351\r\n' > latin.txt")]);
    let large = Reply { when: vec!["/repo-2".into()], ..run("seq 400000 > large.txt") };
    project.model.set_script([large].into_iter().chain(each_task(steps)));

    let (status, batch) = project.ask(&[&RUN[..], &["--yolo"]].concat());
    assert_eq!((status, column(&batch, "changedFiles")), (0, vec![json!(1), json!(1)]));
    assert!(project.was_sent(".clineignore") && !project.was_sent("old\\n"));
    assert_eq!(
        project.sh("cd repo-1; git apply ../../out/0001-repo-1.patch; od -An -c latin.txt").trim(),
        r"c   a   f 351  \r  \n"
    );
    assert_has(project.read("../out/0002-repo-2.md"), "large-2.patch");
    assert_eq!(project.sh("cd repo-2; git apply ~/.tiller/batches/*/large-2.patch; tail -1 large.txt"), "400000\n");
}

#[test]
fn a_branch_is_pushed_once_even_if_the_hub_dies_just_then_and_never_over_another() {
    let project = project(2);
    let hub = project.hub();
    project.json(&["hub", "start"]);
    project.sh("git -C repo-2 branch renew; git clone -q --bare repo-1 one.git; printf 'one.git\nrepo-2' > list");
    project.write("one.git/hooks/post-receive", format!("#!/bin/sh\nkill -KILL {}\n", hub.status()["pid"]));
    project.sh("chmod +x one.git/hooks/post-receive");

    let (_, batch) = project.ask(&[&RUN[..], &["--branch", "renew", "--parallel", "1"]].concat());
    assert_eq!(column(&batch, "status"), ["changed", "failed"]);
    assert_eq!(column(&batch, "attempts"), [2, 1]);
    assert_eq!(batch["entries"][1]["message"], "it has a branch renew already. Name another");
    assert_eq!(project.requests().len(), 2);
    assert_eq!(
        project.sh("git -C one.git log --format=%s renew; git -C one.git show renew:a.txt"),
        "Renew it.\nfirst\nnew\n"
    );
    assert_has(project.read("../out/0001-one.patch"), "+new");
    assert_has(project.read("../out/0001-one.md"), "It is new now.");
}

#[test]
fn one_budget_holds_for_all_and_another_for_each() {
    let project = project(12);
    let _hub = project.hub();
    let (status, batch) = project.ask(&[&RUN[..], &["--budget", "1"]].concat());
    assert!(status == 3 && (0.9..=1.0).contains(&project.billed()), "{batch}");
    assert_eq!(batch["entries"][11]["status"], "overBudget");
    assert_eq!(batch["entries"][11]["attempts"], 0);

    let (status, batch) =
        project.ask(&["batch", "Renew it.", "repo-1", "repo-2", "--budget-each", "0.105", "--parallel", "1"]);
    assert_eq!((status, column(&batch, "changedFiles")), (3, vec![json!(1), json!(1)]));
    assert_has(batch["entries"][1]["message"].as_str().unwrap(), "--budget-each");
}

#[test]
fn a_killed_hub_leaves_each_repository_one_result_and_no_key() {
    let project = project(4);
    let hub = project.hub();
    script_for(&project, "repo-2", Reply { hang: true, output_tokens: Some(1000), ..say("Thinking") });
    let id = start(&project, &["--parallel", "1", "-k", "key-by-flag"]);
    project.model.wait_for_requests(3);
    hub.kill();

    let (status, batch) = project.ask(&["batch", "wait", &id]);
    assert_eq!((status, column(&batch, "attempts")), (0, [1, 2, 1, 1].map(Value::from).into()));
    assert_eq!(column(&batch, "status"), ["changed"; 4]);
    assert!(project.requests().len() == 9 && charged(&batch) > project.billed());
    assert_eq!(project.sh("ls -A ~/.tiller-worktrees/.clones; grep -rl key-by-flag ~ || true"), "");
}

#[test]
fn cancelling_keeps_what_is_done_and_a_terminal_shows_the_progress() {
    let project = project(3);
    let _hub = project.hub();
    script_for(&project, "repo-2", Reply { hang: true, ..say("Thinking") });
    let id = start(&project, &["--parallel", "1"]);
    let mut terminal = Terminal::start(project.bare(&["batch", "wait", &id]));
    terminal.sees("████████░░░░░░░░░░░░░░░░ 1/3, 1 running");
    project.json(&["batch", "cancel", &id]);
    terminal.sees("1 changed, 2 cancelled");
    assert_eq!(terminal.status(), Some(1));
    assert_has(project.sh(&format!("cat ~/.tiller/batches/{id}/0001-repo-1.patch")), "+new");
}

#[test]
fn what_could_not_run_is_refused_before_it_starts() {
    let mut project = project(1);
    project.env.push(("PATH", "/usr/bin:/bin".into()));
    let _hub = project.hub();
    project.sh("seq -f host:%g 2001 > long");
    for (args, why) in [
        (&["Go."][..], "needs repositories"),
        (&[" ", "repo-1"], "needs a prompt"),
        (&["Go.", "repo-9"], "there is no folder"),
        (&["Go.", "--from", "absent"], "there is no file"),
        (&["Go.", "--from", "long"], "at most 2000"),
        (&["Go.", "https://me:secret@example.invalid/a"], "holds credentials"),
        (&["Go.", "https://me:se/cret@example.invalid/a"], "holds credentials"),
        (&["Go.", "https://example.invalid/a?access_token=secret"], "holds credentials"),
        (&["Go.", "repo-1", "--branch", "a..b"], "no branch named"),
        (&["Go.", "repo-1", "--parallel", "0"], "from 1 to 1000"),
        (&["Go.", "repo-1", "--budget", "none"], "always has a budget"),
        (
            &[
                "Go.",
                "repo-1",
                "-m",
                "unpriced",
                "--base-url",
                project.model.base_url(),
                "-P",
                "openai-native",
                "-k",
                "k",
            ],
            "price",
        ),
        (&["status", "absent"], "there is no batch"),
        (&["Go.", "repo-1", "--temporal", "unused"], "--temporal needs tiller-worker"),
    ] {
        let run = Run::from(project.bare(&["batch"]).args(args).output().unwrap());
        assert!(
            run.status == 1 && run.stderr.contains(why) && !run.stderr.contains("secret"),
            "{args:?}: {}",
            run.stderr
        );
    }
    assert_eq!(project.json(&["batch", "list"]), json!([]));
}

#[test]
fn work_that_makes_no_patch_is_kept_and_a_linked_limit_is_not_copied() {
    let project = project(1);
    let _hub = project.hub();
    project.sh("echo 'SECRET=1' > ~/.tiller/private; ln -s ~/.tiller/private repo-1/.clineignore");
    let nest = "find . -type l; echo paid > work; git init -q app; git -C app -c user.name=a -c user.email=a@b commit -q --allow-empty -m a";
    project.model.set_script([run(nest), say("Done.")]);
    let (status, batch) = project.ask(&RUN);
    assert_eq!((status, column(&batch, "status")), (1, vec![json!("failed")]));
    assert_has(&project.results()[0], "./.clineignore");
    assert_has(project.read("../out/0001-repo-1.md"), "its work is kept in");

    project.model.set_script([say("Done.")]);
    assert_eq!(project.ask(&RUN).0, 0);
    assert_eq!(project.sh("cat ~/.tiller-worktrees/.clones/*/repo-1/work"), "paid\n");
}

#[test]
fn cancelling_ends_a_clone_that_hangs() {
    let mut project = project(1);
    project.env.push(("GIT_SSH_COMMAND", "echo $$ > ~/ssh.new; mv ~/ssh.new ~/ssh.pid; sleep 600; :".into()));
    project.env.push(("GIT_SSH_VARIANT", "simple".into()));
    let _hub = project.hub();
    project.write("list", "host.invalid:shop.git");
    let id = start(&project, &[]);
    wait_until(|| project.home.join("ssh.pid").exists());
    project.json(&["batch", "cancel", &id]);
    assert_eq!(column(&project.ask(&["batch", "wait", &id]).1, "status"), ["cancelled"]);
    wait_until(|| !is_running(project.sh("cat ~/ssh.pid").trim()));
}

#[test]
fn a_branch_that_the_last_attempt_pushed_as_the_hub_died_is_the_result() {
    let project = project(1);
    let hub = project.hub();
    project.sh("git clone -q --bare repo-1 one.git; echo one.git > list");
    project.write("one.git/hooks/post-receive", "#!/bin/sh\nkill -KILL $(cat ~/hub.pid)\n");
    project.sh("chmod +x one.git/hooks/post-receive");
    let silences = vec![Reply { hang: true, ..say("Thinking") }; 2];
    let step = run("until [ -s ~/hub.pid ]; do sleep 0.02; done; echo new > a.txt");
    project.model.set_script(silences.into_iter().chain(each_task(step)));
    let id = start(&project, &["--branch", "renew", "--yolo"]);
    for attempt in 1..=2 {
        project.model.wait_for_requests(attempt);
        hub.kill();
        project.json(&["hub", "start"]);
    }
    project.write(project.home.join("hub.pid"), hub.status()["pid"].to_string());

    let (status, batch) = project.ask(&["batch", "wait", &id]);
    assert_eq!((status, column(&batch, "status")), (0, vec![json!("changed")]), "{batch}");
    assert_eq!((column(&batch, "attempts"), project.requests().len()), (vec![json!(3)], 4));
}
