//! Documents that are read as the text in them.

mod docx;
mod pdf;

use std::{fs, panic::catch_unwind, path::Path};

use crate::{Error, Place, Result, fingerprint, refuse, text::extension};

const MAX_FILE_BYTES: u64 = 50 << 20;
/// A small file can unpack to any size.
const MAX_UNPACKED_BYTES: usize = 64 << 20;
const MAX_TEXT_BYTES: usize = 16 << 20;

pub(crate) struct Document {
    pub(crate) text: String,
    pub(crate) fingerprint: String,
}

#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error("it is damaged, or not what its name says ({0})")]
    Damaged(String),
    #[error("it unpacks to more than the limit of {} MiB", MAX_UNPACKED_BYTES >> 20)]
    TooLarge,
    #[error("it needs a password")]
    Locked,
    #[error("it has no text, and may be a scan")]
    NoText,
}

fn damaged(cause: impl ToString) -> Unreadable {
    Unreadable::Damaged(cause.to_string())
}

type Extract = fn(&[u8]) -> std::result::Result<String, Unreadable>;

fn extractor(path: &Path) -> Option<Extract> {
    match extension(path).as_str() {
        "pdf" => Some(pdf::text),
        "docx" => Some(docx::text),
        _ => None,
    }
}

impl Document {
    /// Returns `None` for anything but a file that is named as a document.
    pub(crate) fn load(place: &Place) -> Result<Option<Self>> {
        let label = &place.label;
        let Some(extract) = extractor(&place.path) else { return Ok(None) };
        match fs::metadata(&place.path) {
            Ok(file) if file.len() > MAX_FILE_BYTES => {
                let (size, limit) = (file.len() >> 20, MAX_FILE_BYTES >> 20);
                return refuse(format!(
                    "{label} is {size} MiB, over the limit of {limit} for a document. Use a command."
                ));
            }
            Ok(file) if file.is_file() => {}
            _ => return Ok(None),
        }
        let bytes = place.bytes()?;
        let text = catch_unwind(|| extract(&bytes)).unwrap_or_else(|_| Err(damaged("its reader failed")));
        let text = text.map_err(|why| {
            Error::Refused(format!("{label} cannot be read: {why}. Ask the user for a copy as text."))
        })?;
        Ok(Some(Self { text, fingerprint: fingerprint(&bytes) }))
    }
}
