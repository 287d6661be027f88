use crate::rig::*;

fn task(project: &Project, prompt: &str, script: impl IntoIterator<Item = Reply>) -> String {
    project.model.set_script(script);
    project.json(&["--price", "1,1", prompt]);
    project.json(&["history"])[0]["taskId"].as_str().unwrap().into()
}

fn titles(project: &Project, flags: &[&str]) -> Vec<String> {
    let tasks = project.json(&[&["history"], flags].concat());
    tasks.as_array().unwrap().iter().map(|task| task["title"].as_str().unwrap().into()).collect()
}

#[test]
fn tasks_are_listed_searched_renamed_and_resumed() {
    let project = Project::new(&[("other/f", "")]);
    let first = task(&project, "Fix the Parser\nin detail", [say("It was 100% the lexer.")]);
    task(&project, "Écrire docs", [say("Done.")]);
    project.play(&["--cwd", "other"], []);
    assert_eq!(titles(&project, &["--here"]), ["Écrire docs", "Fix the Parser"]);
    assert_eq!(titles(&project, &["--limit", "1"]), ["Do the task."]);
    for (words, found) in [
        ("LEXER parser", &["Fix the Parser"][..]),
        ("écrire", &["Écrire docs"]),
        ("%", &["Fix the Parser"]),
        ("' OR 1", &[]),
    ] {
        assert_eq!(titles(&project, &["--search", words]), found);
    }
    project.play(&["--continue"], []);
    assert_eq!(project.said_by("user")[0], "Écrire docs");

    project.json(&["history", "rename", &first, "Lexer"]);
    project.model.set_script([say("Again.")]);
    assert_eq!(project.tiller(&["--json", "--id", &first, "More."]).json()["taskId"], first);
    assert!(project.tiller(&["history"]).stdout.lines().next().unwrap().ends_with("project  Lexer"));
}

#[test]
fn the_json_export_says_who_allowed_what_at_what_cost() {
    let project = Project::new(&[("f", "a")]);
    let mut editor = project.start(&["--price", "1,1"], [read("f"), write("f", "b"), say("Done.")]);
    editor.decide("approve");
    editor.ends("completed");
    let export = project.json(&["history", "export", editor.task.as_str().unwrap()]);
    let of = |kind: &'static str| {
        export["events"].as_array().unwrap().iter().filter(move |logged| logged["event"]["type"] == kind)
    };
    assert_eq!(of("toolEnded").map(|logged| &logged["event"]["allowedBy"]).collect::<Vec<_>>(), ["read", "user"]);
    assert_eq!(of("approvalResolved").next().unwrap()["actor"], "user");
    assert!(export["task"]["usage"]["cost"].as_f64() > Some(0.0) && !export.to_string().contains("test-key"));
}

#[test]
fn text_stays_text_in_an_export() {
    let hostile = "<script>alert(1)</script> ![x](http://example.invalid/x) [y](javascript:alert(1))\n```";
    let project = Project::new(&[("f", hostile)]);
    let id = task(&project, "<img src=x onerror=alert(1)>", [read("f"), say(&format!("**Bold** {hostile}"))]);
    assert_has(project.tiller(&["history", "export", &id]).stdout, "````text\n1|<script>");
    project.tiller(&["history", "export", &id, "-o", "../task.html"]);
    let page = project.read("../task.html");
    assert_has(&page, "<strong>Bold</strong> &lt;script&gt;");
    assert!(!page.contains("<script") && !page.contains("<img") && !page.contains("href=\"javascript"));
}

#[test]
fn a_deleted_task_leaves_nothing_and_the_rest_is_private() {
    let project = Project::new(&[]);
    let id = task(&project, "A memorable prompt", [write("f", "memorable code"), say("Done.")]);
    assert_eq!(project.sh("find ~/.tiller -perm /077 ! -name .gitignore"), "");
    project.json(&["history", "delete", &id]);
    assert_eq!(
        project.sh("grep -rl memorable ~/.tiller || true; find ~/.tiller/tasks ~/.tiller/checkpoints -type f -size +0"),
        ""
    );
    assert_has(project.tiller(&["--id", &id]).stderr, "there is no task");
}

#[test]
fn a_lost_index_is_rebuilt_and_a_damaged_task_is_flagged_and_kept() {
    let project = Project::new(&[]);
    let damaged = task(&project, "First", [say("Done.")]);
    task(&project, "Second", [say("Done.")]);
    project.sh(
        "echo 'not a database, but long enough to be read as one' > ~/.tiller/index.db; rm -f ~/.tiller/index.db-*",
    );
    assert_eq!(titles(&project, &[]), ["Second", "First"]);

    let log = format!("~/.tiller/tasks/{damaged}/log.db");
    project.sh(&format!("yes | head -c 9000 > {log}; rm -f {log}-* ~/.tiller/index.db*"));
    assert_has(project.json(&["history"])[1]["damage"].as_str().unwrap(), "log.db is damaged");
    assert_has(project.tiller(&["--id", &damaged]).stderr, "log.db is damaged");
    assert_eq!(project.sh(&format!("wc -c < {log}")).trim(), "9000");
    project.play(&["--continue"], []);
}

#[test]
fn what_a_later_version_adds_to_a_log_is_kept() {
    let project = Project::new(&[]);
    let id = task(&project, "First", [say("Done.")]);
    let sql = |statement: &str| {
        project.sh(&format!("python3 - ~/.tiller/tasks/{id}/log.db <<'END'\nimport sqlite3, sys\ndb = sqlite3.connect(sys.argv[1], isolation_level=None)\n{statement}\nEND"))
    };
    sql(r#"db.executescript("""PRAGMA user_version = 99; ALTER TABLE events ADD COLUMN extra;
        INSERT INTO events SELECT 500, max(seq), 0, 'tiller', '{"type": "future", "x": 1}', NULL, 'kept' FROM events""")"#);
    project.play(&["--continue"], []);
    assert_eq!(project.said_by("user"), ["First", "Do the task."]);
    assert_has(
        sql("print(db.execute('SELECT event, extra FROM events WHERE seq = 500').fetchall())"),
        r#""x": 1}', 'kept'"#,
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_that_cannot_finish_leaves_the_old_file_whole() {
    let project = Project::new(&[]);
    project.set_settings(json!({"budget": 5}));
    let mut limited = project.sealed("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 0; exec \"$0\" serve --stdio", env!("CARGO_BIN_EXE_tiller")]);
    let mut editor = Editor::spawn(limited);
    editor.call("initialize", json!({"capabilities": {}}));
    assert_has(
        editor.try_call("settings/update", json!({"patch": {"budget": 1}})).unwrap_err(),
        "settings.json: File too large",
    );
    assert_eq!(project.sh("cat ~/.tiller/settings.json"), r#"{"budget":5}"#);
}

#[test]
fn a_task_whose_folder_has_moved_writes_nowhere() {
    let project = Project::new(&[("old/f", "")]);
    project.play(&["--cwd", "old"], []);
    project.sh("mv old new");
    let id = project.json(&["history"])[0]["taskId"].take();
    assert_has(project.run(&["--id", id.as_str().unwrap()], [write("g", "")]).stderr, "is gone");
    assert!(!project.exists("old"));
}

#[test]
fn a_data_folder_in_the_repository_stays_out_of_git() {
    let project = Project::new(&[("f", "")]);
    project.commit_all();
    project.play(&["--yolo", "--data-dir", "state"], [write("g", ""), run("git add -A")]);
    assert_eq!(project.sh("git status --short"), "A  g\n");
}
