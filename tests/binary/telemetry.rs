//! Traces and metrics, as OpenTelemetry's own Python package decodes them.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::Child,
};

use crate::rig::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/binary/collector.py");
const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

struct Collector(Child);

impl Collector {
    fn start(project: &mut Project) -> Self {
        let python = std::env::home_dir().unwrap().join(".cache/tiller/rigs/otlp/bin/python3");
        project.write("../received", "");
        let child = project.sealed(python.to_str().unwrap()).args([SCRIPT, "../received"]).spawn().unwrap();
        let mut collector = Self(child);
        let port = BufReader::new(collector.0.stdout.take().unwrap()).lines().next();
        let port = port.expect("`cargo xtask test` installs the collector").unwrap();
        project.env.push((ENDPOINT, format!("http://127.0.0.1:{port}")));
        project.env.push(("OTEL_EXPORTER_OTLP_TIMEOUT", "60000".into()));
        collector
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What has arrived of one kind: `span`, `metric`, or `path` for whole requests.
fn received(project: &Project, kind: &str) -> Vec<Value> {
    let rows = project.read("../received");
    let mut rows: Vec<Value> = rows.lines().map(|row| row.parse().unwrap()).collect();
    rows.retain(|row| row[kind].is_string());
    rows.sort_by_key(|row| row["start"].as_u64());
    rows
}

fn counted(reply: Reply) -> Reply {
    Reply { prompt_tokens: Some(1000), output_tokens: Some(10), ..reply }
}

#[test]
fn a_turn_is_one_trace_with_its_requests_and_calls_and_none_of_their_content() {
    let mut project = Project::new(&[("SECRET.txt", "SECRET text\n")]);
    let _collector = Collector::start(&mut project);
    let (trace, outer) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    project.env.push(("TRACEPARENT", format!("00-{trace}-{outer}-01")));
    project.env.push(("OTEL_EXPORTER_OTLP_HEADERS", "x-token=hush".into()));
    project.env.push(("OTEL_RESOURCE_ATTRIBUTES", "team=search".into()));
    let replies = [
        call("explore", json!({"question": "SECRET question"})),
        read("SECRET.txt"),
        say("SECRET report"),
        together([run("env; cat SECRET.missing"), rare("cat SECRET.txt", json!({}))]),
        say("SECRET answer"),
    ];
    project.model.set_script([fail(503, "SECRET outage")].into_iter().chain(replies.map(counted)));
    let run = project.tiller(&["--yolo", "--price", "1,100", "SECRET prompt"]);
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!(project.was_sent(ENDPOINT) && !project.was_sent("hush"));

    let spans = received(&project, "span");
    let name_of = |id: &Value| spans.iter().find(|span| span["id"] == *id).map_or(id, |span| &span["span"]).clone();
    let outline = spans.iter().map(|span| {
        let remark = [&span["error.type"], &span["tiller.role"]].into_iter().find_map(Value::as_str);
        format!("{} < {} {}", span["span"], name_of(&span["parent"]), remark.unwrap_or("-")).replace('"', "")
    });
    assert_eq!(
        outline.collect::<Vec<_>>(),
        [
            "invoke_agent tiller < 00f067aa0ba902b7 -",
            "chat scripted < invoke_agent tiller transient",
            "chat scripted < invoke_agent tiller main",
            "execute_tool explore < invoke_agent tiller -",
            "chat scripted < invoke_agent tiller subagent",
            "execute_tool read_file < execute_tool explore -",
            "chat scripted < invoke_agent tiller subagent",
            "chat scripted < invoke_agent tiller main",
            "execute_tool run_command < invoke_agent tiller failed",
            "execute_tool unknown < invoke_agent tiller failed",
            "chat scripted < invoke_agent tiller main",
        ]
    );
    let (turn, chat, task) = (&spans[0], &spans[2], project.json(&["history"])[0]["taskId"].take());
    for span in &spans {
        assert!(span["trace"] == trace && span["gen_ai.conversation.id"] == task, "{span}");
        assert!(span["service.name"] == "tiller" && span["team"] == "search", "{span}");
        assert!(span["end"].as_u64() <= turn["end"].as_u64() && span["failed"] == span["error.type"].is_string());
    }
    assert_eq!([&turn["gen_ai.usage.input_tokens"], &chat["gen_ai.usage.input_tokens"]], [5000, 1000]);
    assert_eq!([&chat["kind"], &chat["gen_ai.provider.name"]], ["SPAN_KIND_CLIENT", "openai-compatible"]);
    assert_eq!(chat["gen_ai.response.finish_reasons"], json!(["tool_call"]));
    assert_eq!(spans[8]["tiller.allowed_by"], "yolo");

    let points = received(&project, "metric");
    let total = |name: &str, kind: Value, field: &str| -> f64 {
        let own = points.iter().filter(|point| point["metric"] == name && point["gen_ai.token.type"] == kind);
        own.map(|point| point[field].as_f64().unwrap()).sum()
    };
    assert_eq!(["input", "output"].map(|kind| total("gen_ai.client.token.usage", json!(kind), "sum")), [5000.0, 50.0]);
    let timed = ["client.operation", "execute_tool", "invoke_agent"];
    assert_eq!(timed.map(|it| total(&format!("gen_ai.{it}.duration"), Value::Null, "count")), [6.0, 4.0, 1.0]);
    assert!((total("tiller.cost", Value::Null, "sum") - 0.01).abs() < 1e-9);

    for request in received(&project, "path") {
        let bytes = request["bytes"].as_str().unwrap();
        assert!(["SECRET", "test-key", project.root.to_str().unwrap()].iter().all(|it| !bytes.contains(it)), "{bytes}");
        assert_eq!(request["token"], "hush");
    }
}

#[test]
fn the_variables_switch_signals_off_and_content_on() {
    let mut project = Project::new(&[("a.txt", "one\n")]);
    let _collector = Collector::start(&mut project);
    for (name, value, warning) in [("OTEL_SDK_DISABLED", "TRUE", ""), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "grpc")] {
        project.env.push((name, value.into()));
        let run = project.run(&[], [say("Done.")]);
        assert!(run.status == 0 && run.stderr.contains(warning) && project.read("../received").is_empty());
        project.env.pop();
    }
    project.env.push(("OTEL_METRICS_EXPORTER", "none".into()));
    project.env.push(("OTEL_SERVICE_NAME", "nightly".into()));
    project.env.push(("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true".into()));
    project.yolo([read("a.txt")]);
    let spans = received(&project, "span");
    let text = |span: usize, key: &str| spans[span][key].as_str().unwrap();
    assert!(received(&project, "metric").is_empty() && text(0, "service.name") == "nightly");
    assert_has(text(0, "gen_ai.input.messages"), "Do the task.");
    assert_has(text(0, "gen_ai.output.messages"), "Done.");
    assert_has(text(2, "gen_ai.tool.call.arguments"), "a.txt");
    assert_has(text(2, "gen_ai.tool.call.result"), "one");
}

#[test]
fn the_hub_sends_the_spans_of_its_own_work() {
    let mut project = Project::new(&[]);
    let _collector = Collector::start(&mut project);
    project.env.push(("OTEL_BSP_SCHEDULE_DELAY", "10".into()));
    project.model.set_script([say("Done.")]);
    let _hub = project.hub();
    let task = project.json(&["--zen", "Do the task."])["taskId"].take();
    wait_until(|| project.read("../received").contains(&format!("\"gen_ai.conversation.id\": {task}")));
}

#[test]
fn a_collector_that_never_answers_does_not_hold_the_exit() {
    let (mut project, silent) = (Project::new(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    project.env.push((ENDPOINT, format!("http://{}", silent.local_addr().unwrap())));
    let run = project.run(&[], [say("Done.")]);
    assert_eq!((run.status, run.stdout.as_str()), (0, "Done.\n"));
    assert_has(run.stderr, "the collector did not take it within 1s");
}
