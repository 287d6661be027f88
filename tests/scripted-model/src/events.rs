//! A reply as the events of each protocol.

use serde_json::{Value, json};

use crate::{Call, Reply, Request};

/// The prompt and output tokens that `reply` takes.
pub(crate) fn tokens(reply: &Reply, request: &Request) -> (u64, u64) {
    let limit = request.output_limit();
    let output = output_tokens(reply).min(limit.unwrap_or(u64::MAX));
    (reply.prompt_tokens.unwrap_or(request.body.len() as u64 / 4), output)
}

pub(crate) fn output_tokens(reply: &Reply) -> u64 {
    reply.output_tokens.unwrap_or(1 + reply.text.len() as u64 / 4)
}

/// The events that carry the reply, and those that end it.
pub(crate) fn render(reply: &Reply, path: &str, serial: usize, tokens: (u64, u64)) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
    type Events = fn(&Reply, usize, (u64, u64)) -> (Vec<Value>, Vec<Value>);
    let (events, frame): (Events, fn(Value) -> Vec<u8>) =
        match path.split('?').flat_map(|path| path.rsplit(['/', ':'])).next() {
            Some("messages" | "streamRawPredict") => (anthropic, server_sent),
            Some("responses") => (responses, server_sent),
            Some("streamGenerateContent") => (gemini, server_sent),
            Some("converse-stream") => (bedrock, aws_frame),
            Some("chat") => (ollama, |line| format!("{line}\n").into()),
            _ => (chat, server_sent),
        };
    let (body, ending) = match &reply.events {
        Some(events) => (events.clone(), Vec::new()),
        None => events(reply, serial, tokens),
    };
    (body.into_iter().map(frame).collect(), ending.into_iter().map(frame).collect())
}

fn server_sent(event: Value) -> Vec<u8> {
    let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {}\n\n", text_of(&event)).into()
}

/// From `{"<type>": <payload>}`.
fn aws_frame(event: Value) -> Vec<u8> {
    let (kind, payload) = event.as_object().and_then(|event| event.iter().next()).expect("an event has a type");
    let class = if kind.ends_with("Exception") { "exception" } else { "event" };
    let header = |name: &str, value: &str| {
        [&[name.len() as u8], name.as_bytes(), &[7], &(value.len() as u16).to_be_bytes(), value.as_bytes()].concat()
    };
    let headers = [header(":message-type", class), header(&format!(":{class}-type"), kind)].concat();
    let payload = payload.to_string().into_bytes();
    let checked = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
    checked([checked(lengths.concat()), headers, payload].concat())
}

fn chat(reply: &Reply, serial: usize, (prompt, output): (u64, u64)) -> (Vec<Value>, Vec<Value>) {
    // All that a real server repeats in every chunk, which is most of what a client has to parse.
    let chunk = |delta: Value| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": null});
        json!({"id": format!("chat_{serial}"), "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice]})
    };
    let mut events = vec![chunk(json!({"role": "assistant"}))];
    events.extend(words(&reply.reasoning).map(|word| chunk(json!({"reasoning_content": word}))));
    events.extend(words(&reply.text).map(|word| chunk(json!({"content": word}))));
    for (index, call) in reply.calls.iter().enumerate() {
        let opening = json!({"index": index, "id": format!("call_{serial}_{index}"), "type": "function", "function": {"name": call.name}});
        let pieces = halves(call).map(|piece| json!({"index": index, "function": {"arguments": piece}}));
        events.extend([opening].into_iter().chain(pieces).map(|piece| chunk(json!({"tool_calls": [piece]}))));
    }
    let finish = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason(reply, ["length", "tool_calls", "stop"])}]});
    let usage = json!({"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": output}});
    (events, vec![finish, usage, "[DONE]".into()])
}

fn anthropic(reply: &Reply, serial: usize, (prompt, output): (u64, u64)) -> (Vec<Value>, Vec<Value>) {
    let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
    if !reply.reasoning.is_empty() {
        let deltas = words(&reply.reasoning).map(|word| json!({"type": "thinking_delta", "thinking": word}));
        let signature = json!({"type": "signature_delta", "signature": format!("signed-{serial}")});
        blocks.push((json!({"type": "thinking", "thinking": ""}), deltas.chain([signature]).collect()));
    }
    if !reply.text.is_empty() {
        let deltas = words(&reply.text).map(|word| json!({"type": "text_delta", "text": word}));
        blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
    }
    for (index, call) in reply.calls.iter().enumerate() {
        let start =
            json!({"type": "tool_use", "id": format!("toolu_{serial}_{index}"), "name": call.name, "input": {}});
        blocks
            .push((start, halves(call).map(|piece| json!({"type": "input_json_delta", "partial_json": piece})).into()));
    }
    let mut events =
        vec![json!({"type": "message_start", "message": {"usage": {"input_tokens": prompt, "output_tokens": 1}}})];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.extend([json!({"type": "content_block_stop", "index": index}), json!({"type": "ping"})]);
    }
    let stop = json!({"stop_reason": reason(reply, ["max_tokens", "tool_use", "end_turn"])});
    (
        events,
        vec![
            json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": output}}),
            json!({"type": "message_stop"}),
        ],
    )
}

fn responses(reply: &Reply, serial: usize, (prompt, output): (u64, u64)) -> (Vec<Value>, Vec<Value>) {
    let delta = |kind: &str, piece: &str| json!({"type": format!("response.{kind}.delta"), "delta": piece});
    let item = |stage: &str, item: Value| json!({"type": format!("response.output_item.{stage}"), "item": item});
    let mut events: Vec<_> = words(&reply.reasoning).map(|word| delta("reasoning_summary_text", word)).collect();
    if !reply.reasoning.is_empty() {
        let (id, encrypted) = (format!("rs_{serial}"), format!("signed-{serial}"));
        events
            .push(item("done", json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": encrypted})));
    }
    if !reply.text.is_empty() || reply.calls.is_empty() {
        let id = format!("msg_{serial}");
        let message = |content: Value| json!({"type": "message", "id": id, "role": "assistant", "content": content});
        let piece = |word| json!({"type": "response.output_text.delta", "item_id": id, "output_index": 0, "content_index": 0, "delta": word});
        events.push(item("added", message(json!([]))));
        events.extend(words(&reply.text).map(piece));
        events.push(item("done", message(json!([{"type": "output_text", "text": reply.text}]))));
    }
    for (index, call) in reply.calls.iter().enumerate() {
        let (id, call_id) = (format!("fc_{serial}_{index}"), format!("call_{serial}_{index}"));
        let with = |arguments: String| json!({"type": "function_call", "id": id, "call_id": call_id, "name": call.name, "arguments": arguments});
        events.extend([item("added", with(String::new())), item("done", with(text_of(&call.arguments)))]);
    }
    let kind = reason(reply, ["response.incomplete", "response.completed", "response.completed"]);
    let usage = json!({"input_tokens": prompt, "output_tokens": output, "total_tokens": prompt + output});
    (events, vec![json!({"type": kind, "response": {"id": format!("resp_{serial}"), "usage": usage}})])
}

fn gemini(reply: &Reply, serial: usize, (prompt, output): (u64, u64)) -> (Vec<Value>, Vec<Value>) {
    let mut parts: Vec<_> = words(&reply.reasoning).map(|word| json!({"text": word, "thought": true})).collect();
    parts.extend(words(&reply.text).map(|word| json!({"text": word})));
    for (index, call) in reply.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": call.name, "args": call.arguments}});
        if index == 0 && !reply.reasoning.is_empty() {
            part["thoughtSignature"] = format!("signed-{serial}").into();
        }
        parts.push(part);
    }
    let events = parts.into_iter().map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
    let usage = json!({"promptTokenCount": prompt, "candidatesTokenCount": output - output / 2, "thoughtsTokenCount": output / 2});
    let candidate = json!({"finishReason": reason(reply, ["MAX_TOKENS", "STOP", "STOP"])});
    (events.collect(), vec![json!({"candidates": [candidate], "usageMetadata": usage})])
}

fn bedrock(reply: &Reply, serial: usize, (prompt, output): (u64, u64)) -> (Vec<Value>, Vec<Value>) {
    let delta = |index: usize, delta: Value| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
    let mut events = vec![json!({"messageStart": {"role": "assistant"}})];
    events.extend(words(&reply.reasoning).map(|word| delta(0, json!({"reasoningContent": {"text": word}}))));
    if !reply.reasoning.is_empty() {
        events.push(delta(0, json!({"reasoningContent": {"signature": format!("signed-{serial}")}})));
    }
    events.extend(words(&reply.text).map(|word| delta(1, json!({"text": word}))));
    for (index, call) in (2..).zip(&reply.calls) {
        let start = json!({"toolUse": {"toolUseId": format!("tooluse_{serial}_{index}"), "name": call.name}});
        events.push(json!({"contentBlockStart": {"contentBlockIndex": index, "start": start}}));
        events.extend(halves(call).map(|piece| delta(index, json!({"toolUse": {"input": piece}}))));
    }
    let stop = json!({"messageStop": {"stopReason": reason(reply, ["max_tokens", "tool_use", "end_turn"])}});
    (events, vec![stop, json!({"metadata": {"usage": {"inputTokens": prompt, "outputTokens": output}}})])
}

fn ollama(reply: &Reply, _: usize, (prompt, output): (u64, u64)) -> (Vec<Value>, Vec<Value>) {
    let thinking = words(&reply.reasoning).map(|word| json!({"thinking": word}));
    let text = words(&reply.text).map(|word| json!({"content": word}));
    let calls = reply.calls.iter();
    let calls =
        calls.map(|call| json!({"tool_calls": [{"function": {"name": call.name, "arguments": call.arguments}}]}));
    let lines = thinking.chain(text).chain(calls).map(|message| json!({"message": message, "done": false}));
    let reason = reason(reply, ["length", "stop", "stop"]);
    (
        lines.collect(),
        vec![json!({"done": true, "done_reason": reason, "prompt_eval_count": prompt, "eval_count": output})],
    )
}

fn reason(reply: &Reply, [cut_off, called, finished]: [&'static str; 3]) -> &'static str {
    match reply {
        Reply { cut_off: true, .. } => cut_off,
        Reply { calls, .. } if calls.is_empty() => finished,
        _ => called,
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}

fn halves(call: &Call) -> [String; 2] {
    let text = text_of(&call.arguments);
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first.into(), second.into()]
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
