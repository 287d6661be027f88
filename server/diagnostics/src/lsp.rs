//! Converting between LSP's JSON and our own types.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use tiller_protocol::{Fix, Problem, Range, Severity, TextEdit};

use crate::files::extension;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn uri(path: &Path) -> String {
    let path = path.to_string_lossy().replace(MAIN_SEPARATOR, "/");
    format!("file:///{}", utf8_percent_encode(path.trim_start_matches('/'), ESCAPED))
}

pub(crate) fn path(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix(if cfg!(windows) { "file:///" } else { "file://" })?;
    Some(percent_decode_str(path).decode_utf8().ok()?.as_ref().into())
}

pub(crate) fn folder(path: &Path) -> Value {
    json!({ "uri": uri(path), "name": path.file_name().unwrap_or_default().to_string_lossy() })
}

pub(crate) fn document(path: &Path) -> Value {
    json!({ "textDocument": { "uri": uri(path) } })
}

pub(crate) fn language(path: &Path) -> &str {
    match extension(path) {
        "rs" => "rust",
        "py" | "pyi" => "python",
        "ts" | "mts" | "cts" => "typescript",
        "tsx" => "typescriptreact",
        "js" | "mjs" | "cjs" => "javascript",
        "jsx" => "javascriptreact",
        "h" | "cc" | "cxx" | "hh" | "hpp" | "hxx" => "cpp",
        "rb" => "ruby",
        "sh" => "shellscript",
        "cs" => "csharp",
        "kt" => "kotlin",
        other => other,
    }
}

pub(crate) fn initialize(project: &Path, options: &Value) -> Value {
    json!({
        // A sandboxed server cannot see our process, and would quit on finding it gone.
        "processId": null,
        "clientInfo": { "name": "Tiller" },
        "rootUri": uri(project),
        "workspaceFolders": [folder(project)],
        "initializationOptions": options,
        "capabilities": {
            "workspace": { "configuration": true, "workspaceFolders": true },
            "textDocument": {
                "publishDiagnostics": { "versionSupport": true, "dataSupport": true },
                "diagnostic": { "dynamicRegistration": true },
                "codeAction": {
                    "isPreferredSupport": true,
                    "codeActionLiteralSupport": { "codeActionKind": { "valueSet": ["quickfix"] } },
                },
            },
            "window": { "workDoneProgress": true },
            "experimental": { "serverStatusNotification": true },
        },
    })
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Returns `None` for a hint or a note.
pub(crate) fn problem(path: &Path, diagnostic: &Value, server: &str) -> Option<Problem> {
    let code = &diagnostic["code"];
    Some(Problem {
        path: path.into(),
        range: Range::deserialize(&diagnostic["range"]).ok()?,
        severity: match diagnostic["severity"].as_u64() {
            None | Some(1) => Severity::Error,
            Some(2) => Severity::Warning,
            _ => return None,
        },
        message: diagnostic["message"].as_str()?.into(),
        code: code.as_str().map(Into::into).or_else(|| code.as_number().map(ToString::to_string)),
        source: Some(diagnostic["source"].as_str().unwrap_or(server).into()),
    })
}

/// One of tsserver's own diagnostics, as LSP would have it.
pub(crate) fn from_tsserver(diagnostic: &Value) -> Value {
    let from_zero = |number: &Value| number.as_u64().unwrap_or(1).saturating_sub(1);
    let position = |at: &Value| json!({ "line": from_zero(&at["line"]), "character": from_zero(&at["offset"]) });
    json!({
        "range": { "start": position(&diagnostic["start"]), "end": position(&diagnostic["end"]) },
        "severity": match diagnostic["category"].as_str() { Some("error") => 1, Some("warning") => 2, _ => 4 },
        "message": diagnostic["text"],
        "code": diagnostic["code"],
    })
}

/// Returns `None` for a code action that does more than edit `file`.
pub(crate) fn fix(file: &Path, action: &Value) -> Option<Fix> {
    let edit = &action["edit"];
    let changes = edit["changes"].as_object().into_iter().flatten().map(|(uri, edits)| (Some(uri.as_str()), edits));
    let documents =
        items(&edit["documentChanges"]).iter().map(|each| (each["textDocument"]["uri"].as_str(), &each["edits"]));
    let mut all = Vec::new();
    for (uri, edits) in changes.chain(documents) {
        path(uri?).filter(|path| path == file)?;
        all.extend(Vec::<TextEdit>::deserialize(edits).ok()?);
    }
    Some(Fix { title: action["title"].as_str()?.into(), is_preferred: action["isPreferred"] == true, edits: all })
}
