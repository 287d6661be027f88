//! Learning from a refusal what a model does not take. Each change can be made once, so retries end.

use std::sync::Mutex;

use tiller_platform::lock;

use reqwest::Url;
use tiller_protocol::Thinking;

use crate::Choice;

/// No model's output limit is lower, so a smaller number in a refusal is something else.
const LOWEST_OUTPUT_LIMIT: u64 = 1024;
/// How OpenRouter, vLLM, llama.cpp, Gemini, Ollama, Bedrock and OpenAI say that a model takes no tools.
const NO_TOOLS: &[&str] = &[
    "support tool use",
    "--enable-auto-tool-choice",
    "tools param requires",
    "function calling is not",
    "not support tools",
    "not support tool calling",
    "not support function calling",
    "tools is not supported",
    "tools are not supported",
    "tool calling is not supported",
    "tool use is not supported",
    "unsupported parameter: tools",
    "argument supplied: tools",
    "unknown field tools",
];

/// What models have refused since the process began, so that no later turn, subagent or summary is refused the same.
static LEARNED: Mutex<Vec<(Subject, Change)>> = Mutex::new(Vec::new());

/// A model at a server. One that refuses an effort may well take another.
type Subject = (Url, String, Option<Thinking>);

/// How a model has shown itself to differ from what its provider and the catalogue say.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Quirks {
    /// Chat Completions has two names for the output limit, and this model takes the other one.
    pub(crate) renames_output_limit: bool,
    pub(crate) refuses_stream_options: bool,
    pub(crate) output_ceiling: Option<u64>,
    /// The effort that the user chose, once it has been given up.
    refused_effort: Option<Thinking>,
}

#[derive(Clone, Copy)]
enum Change {
    LowerOutputLimit(u64),
    RenameOutputLimit,
    DropStreamOptions,
    DropThinking,
    DropImages,
    WriteCalls,
}

/// Whether `refusal` is about signed or encrypted reasoning in the history.
pub(crate) fn rejects_reasoning(refusal: &str) -> bool {
    mentions(refusal, &["signature", "encrypted", "thinking or redacted_thinking blocks", "type reasoning"])
}

pub(crate) fn rejects_tools(refusal: &str) -> bool {
    mentions(refusal, NO_TOOLS)
}

/// `model`, with all that has been learned of it.
pub(crate) fn recall(model: &Choice) -> Choice {
    let (subject, mut model) = (subject(model), model.clone());
    let learned = lock(&LEARNED);
    learned.iter().filter(|(known, _)| *known == subject).for_each(|(_, change)| change.apply(&mut model));
    model
}

/// Changes `model` so that its next request avoids `refusal`, and says how.
pub(crate) fn adapt(model: &mut Choice, refusal: &str) -> Option<&'static str> {
    let change = Change::that_avoids(refusal, model)?;
    if change.is_lasting(refusal) {
        lock(&LEARNED).push((subject(model), change));
    }
    change.apply(model);
    Some(match change {
        Change::LowerOutputLimit(_) => "with a lower output limit",
        Change::RenameOutputLimit => "with the output limit's other name",
        Change::DropStreamOptions => "without stream options",
        Change::DropThinking => "without thinking options",
        Change::DropImages => "without images",
        Change::WriteCalls => "with tool calls in text",
    })
}

impl Change {
    fn that_avoids(refusal: &str, Choice { quirks, abilities, .. }: &Choice) -> Option<Self> {
        let mentions = |signs: &[&str]| mentions(refusal, signs);
        let is_about_limit = mentions(&[
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "maxoutputtokens",
            "maximum tokens",
        ]);
        let numbers =
            refusal.split(' ').filter_map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation()).parse().ok());
        Some(match numbers.filter(|number| *number >= LOWEST_OUTPUT_LIMIT).min() {
            _ if rejects_tools(refusal) && abilities.calls_tools => Self::WriteCalls,
            Some(ceiling) if is_about_limit && quirks.output_ceiling.is_none() => Self::LowerOutputLimit(ceiling),
            None if is_about_limit && !quirks.renames_output_limit => Self::RenameOutputLimit,
            _ if mentions(&["stream_options"]) && !quirks.refuses_stream_options => Self::DropStreamOptions,
            _ if mentions(&["think", "reasoning", "effort", "encrypted"]) && abilities.thinks => Self::DropThinking,
            _ if mentions(&["image", "vision", "multimodal"]) && abilities.sees => Self::DropImages,
            _ => return None,
        })
    }

    /// Whether `refusal` tells of the model, and not of one request. A broken image must not blind later tasks.
    fn is_lasting(self, refusal: &str) -> bool {
        let is_unknown = mentions(refusal, &["support", "unknown", "unrecognized", "not permitted"]);
        match self {
            Self::LowerOutputLimit(_) => !mentions(refusal, &["context", "prompt", "input", "budget", "afford"]),
            Self::DropImages => is_unknown && !mentions(refusal, &["unsupported image", "format", "size", "mime"]),
            Self::RenameOutputLimit | Self::DropThinking => is_unknown,
            Self::DropStreamOptions | Self::WriteCalls => true,
        }
    }

    fn apply(self, Choice { quirks, abilities, thinking, .. }: &mut Choice) {
        match self {
            Self::LowerOutputLimit(ceiling) => quirks.output_ceiling = Some(ceiling),
            Self::RenameOutputLimit => quirks.renames_output_limit = true,
            Self::DropStreamOptions => quirks.refuses_stream_options = true,
            Self::DropThinking => {
                (abilities.thinks, quirks.refused_effort) = (false, thinking.take().or(quirks.refused_effort));
            }
            Self::DropImages => abilities.sees = false,
            Self::WriteCalls => abilities.calls_tools = false,
        }
    }
}

fn subject(model: &Choice) -> Subject {
    (model.base_url.clone(), model.name.clone(), model.thinking.or(model.quirks.refused_effort))
}

/// Ignores case, and the many ways to quote a field's name.
fn mentions(refusal: &str, signs: &[&str]) -> bool {
    let refusal = refusal.to_lowercase().replace(['`', '\'', '"'], "");
    signs.iter().any(|sign| refusal.contains(sign))
}
