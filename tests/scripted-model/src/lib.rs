//! A model server on loopback that answers each request with the next reply of a script, and records what it is sent.
//!
//! It speaks any of Tiller's six wire protocols, by the request's path.

mod events;
mod http;

use std::{
    collections::VecDeque,
    net::TcpListener,
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Reply {
    /// Only a request with all of these in its body gets this reply, so tasks that run at once can each be scripted.
    pub when: Vec<String>,
    /// It stays in the script once it has been given.
    pub repeats: bool,
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Call>,
    /// Ends with the output limit as its reason.
    pub cut_off: bool,
    /// Unless given, a token is four bytes.
    pub prompt_tokens: Option<u64>,
    /// Likewise, but never more than the request's limit.
    pub output_tokens: Option<u64>,
    /// The data of each event, in place of all the above.
    pub events: Option<Vec<Value>>,
    /// An HTTP error in place of a stream, with `text` as its message.
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    /// Before the first byte of the stream.
    pub delay_ms: u64,
    pub pause_ms: u64,
    /// Sends the stream in chunks of this many bytes, rather than an event at a time.
    pub chunk_bytes: Option<usize>,
    /// Drops the connection before the reply's last events.
    pub disconnect: bool,
    /// Falls silent there instead, until the client hangs up.
    pub hang: bool,
    /// Set by [`Reply::prepare`].
    #[serde(skip)]
    pub prepared: Option<Vec<u8>>,
}

impl Reply {
    /// Renders it now for request number `serial`, at `path`, so that a benchmark does not time the model. Only the
    /// last events, which count the prompt's tokens, wait for the request.
    pub fn prepare(self, path: &str, serial: usize) -> Self {
        let (events, _) = events::render(&self, path, serial, (0, 0));
        Self {
            prepared: Some(events.iter().flat_map(|event| http::chunked(event)).collect()),
            output_tokens: Some(events::output_tokens(&self)),
            text: String::new(),
            reasoning: String::new(),
            ..self
        }
    }
}

#[derive(Clone, Deserialize)]
pub struct Call {
    pub name: String,
    /// A string is sent as it is, valid or not.
    pub arguments: Value,
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub arrived: Instant,
}

impl Request {
    /// The most tokens that the reply may have.
    pub fn output_limit(&self) -> Option<u64> {
        const FIELDS: [&str; 6] =
            ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens", "num_predict"];
        // Parsing every body whole would slow the tests of long tasks.
        let (_, after_messages) = self.body.rsplit_once(']')?;
        let (_, rest) = FIELDS.iter().find_map(|field| after_messages.split_once(&format!("\"{field}\":")))?;
        rest.trim_end_matches('}').parse().ok()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

#[derive(Default)]
struct Record {
    script: VecDeque<Reply>,
    requests: Vec<Arc<Request>>,
    hang_ups: usize,
    billed: (u64, u64),
}

#[derive(Default)]
struct Shared {
    record: Mutex<Record>,
    changed: Condvar,
}

/// Serves until the process ends.
pub struct ScriptedModel {
    base_url: String,
    shared: Arc<Shared>,
}

impl ScriptedModel {
    pub fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
        let model = Self { base_url: format!("http://{}/v1", listener.local_addr().unwrap()), shared: Arc::default() };
        model.set_script(script);
        let shared = model.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || http::serve(stream, &shared));
            }
        });
        model
    }

    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// Replaces what is left of the script.
    pub fn set_script(&self, script: impl IntoIterator<Item = Reply>) {
        self.shared.record.lock().unwrap().script = script.into_iter().collect();
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.record.lock().unwrap().requests.iter().map(|request| Request::clone(request)).collect()
    }

    /// The prompt and output tokens of all replies so far.
    pub fn billed_tokens(&self) -> (u64, u64) {
        self.shared.record.lock().unwrap().billed
    }

    pub fn wait_for_requests(&self, count: usize) {
        self.wait_until(|record| record.requests.len() >= count);
    }

    /// Waits for a client to close a reply that hangs.
    pub fn wait_for_hang_up(&self) {
        self.wait_until(|record| record.hang_ups > 0);
    }

    fn wait_until(&self, is_done: impl Fn(&Record) -> bool) {
        let record = self.shared.record.lock().unwrap();
        let waited = self.shared.changed.wait_timeout_while(record, Duration::from_secs(60), |record| !is_done(record));
        assert!(!waited.unwrap().1.timed_out(), "the client never came");
    }
}
