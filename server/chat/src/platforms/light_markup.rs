//! The markup of Google Chat and WhatsApp, which has no way to escape a character.

use crate::markup::Dialect;

/// A space of no width. It breaks up what a platform would otherwise act on.
pub(super) const GAP: &str = "\u{200b}";

pub(super) const LIGHT: Dialect = Dialect {
    escape: break_fences,
    escape_code: break_fences,
    bold: ["*", "*"],
    italic: ["_", "_"],
    struck: ["~", "~"],
    code: ["`", "`"],
    block: ["```\n", "```"],
};

/// Where three backticks end a block wherever they stand.
pub(super) fn break_fences(text: &str) -> String {
    if text.contains("```") { text.replace("``", &format!("`{GAP}`")) } else { text.into() }
}
