//! What the user has typed and not saved stands in for its file.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{Place, Result, TextFile, Workspace, edit::endings, save::save};

/// An editor's text, by real path.
pub type Unsaved = HashMap<PathBuf, Arc<str>>;

impl Workspace {
    pub fn with_unsaved(self, unsaved: Unsaved) -> Self {
        Self { unsaved, ..self }
    }

    pub fn unsaved(&self) -> &Unsaved {
        &self.unsaved
    }

    /// The file as it would be if the user saved now, or `None` if there is none.
    pub fn load(&self, place: &Place) -> Result<Option<TextFile>> {
        let on_disk = TextFile::load(place)?;
        let Some(typed) = self.unsaved.get(&place.path) else { return Ok(on_disk) };
        let file = on_disk.unwrap_or_default();
        file.with_text(endings::restore(&file.text, endings::to_lf(typed))).map(Some)
    }

    /// Writes the user's unsaved text to its file.
    pub fn save_typing(&self, place: &Place) -> Result<()> {
        self.load(place)?.map_or(Ok(()), |file| save(&place.path, &file.bytes, None).map_err(|error| place.io(error)))
    }
}

/// Whether the file at `path` has this text, line endings apart.
pub fn is_saved(path: &Path, text: &str) -> bool {
    let file = fs::read(path).ok().and_then(TextFile::decode).unwrap_or_default();
    endings::to_lf(&file.text) == endings::to_lf(text)
}
