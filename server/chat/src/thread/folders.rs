//! Where a thread may work. A folder becomes a task's root, and what guards a task is found from its root.

use std::path::{Path, PathBuf};

use tiller_config::project_folders;
use tiller_workspace::{IGNORE_FILE, Workspace};

/// The real path of `folder`, if a task there is held to all that one in `top` is.
pub(super) fn within(top: &Path, folder: &Path) -> Option<PathBuf> {
    let place = Workspace::open(vec![top.into()]).ok()?.locate(folder).ok()?;
    let is_open = place.is_inside && !place.is_hidden && !place.is_configuration && place.path.is_dir();
    // Limits are looked for no further up than the nearest repository.
    let searched = project_folders(&place.path);
    let mut lost = project_folders(top).into_iter().chain(place.path.ancestors().take_while(|it| it.starts_with(top)));
    let has_limits =
        |folder: &Path| [IGNORE_FILE, ".cline", ".clinerules"].iter().any(|name| folder.join(name).exists());
    (is_open && !lost.any(|folder| !searched.contains(&folder) && has_limits(folder))).then(|| place.path.clone())
}
