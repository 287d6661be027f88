//! A webhook's request, and the platforms' own SDKs as judges of how the stand-ins sign it.

use std::{env, process::Command};

use super::service::{Flaw, fetch};
use crate::rig::{Run, json};

pub(crate) struct Signed {
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: String,
}

impl Signed {
    /// With the flaws that are the same wherever the body is what is signed.
    pub(crate) fn new(headers: Vec<(&'static str, String)>, body: String, flaw: Option<Flaw>) -> Self {
        match flaw {
            Some(Flaw::Unsigned) => Self { headers: Vec::new(), body },
            Some(Flaw::Tampered) => Self { headers, body: body + " " },
            _ => Self { headers, body },
        }
    }

    pub(crate) fn post(&self, webhook: &str) -> (u16, String) {
        fetch("POST", webhook, &self.headers, &self.body)
    }

    #[track_caller]
    pub(crate) fn deliver(&self, webhook: &str) -> String {
        let (status, body) = self.post(webhook);
        assert_eq!(status, 200, "{body}");
        body
    }
}

/// The secret with which an event with this flaw is signed.
pub(crate) fn secret_for(flaw: Option<Flaw>, right: &'static str) -> &'static str {
    if matches!(flaw, Some(Flaw::WrongKey)) { "another-secret" } else { right }
}

/// Runs `verdict`, a JavaScript expression in `headers` and `body`, on a sound request and on each flawed one. It must
/// hold for the first alone.
#[track_caller]
pub(crate) fn assert_sdk_agrees(verdict: &str, flaws: &[Flaw], sign: impl Fn(Option<Flaw>) -> Signed) {
    let requests = [None].into_iter().chain(flaws.iter().copied().map(Some)).map(sign);
    let requests: Vec<_> = requests.map(|signed| json!([signed.headers, signed.body])).collect();
    let script = format!(
        "const judge = async (headers, body) => {verdict};
        for (const [headers, body] of {})
            console.log(await judge(Object.fromEntries(headers), body).then(Boolean, error => (console.error(error), false)));",
        json!(requests)
    );
    let rig = env::home_dir().unwrap().join(".cache/tiller/rigs/chat-sdks");
    let node = Command::new("node").args(["--input-type=module", "-e", &script]).current_dir(rig).output();
    let run = Run::from(node.expect("`cargo xtask test` installs the SDKs"));
    assert_eq!(run.stdout, format!("true\n{}", "false\n".repeat(flaws.len())), "{}", run.stderr);
}
