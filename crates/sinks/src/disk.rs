//! Making files outlast a power cut.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

pub(crate) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A new name, or a changed one, is safe only after this.
pub(crate) fn sync_directory_of(path: &Path) -> io::Result<()> {
    rowcast_log::sync_directory(directory_of(path))
}

pub fn make_directory(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)?;
    rowcast_log::sync_with_ancestors(path)
}

/// A crash leaves the old content or the new.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_data()?;
    std::fs::rename(&draft, path)?;
    sync_directory_of(path)
}

/// Makes the file if it is missing. A crash may leave a part of the text.
pub(crate) fn append_to_file(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let is_new = file.metadata()?.len() == 0;
    file.write_all(text.as_bytes())?;
    file.sync_data()?;
    if is_new { sync_directory_of(path) } else { Ok(()) }
}
