//! What the product has left on the disk.

use std::fs;
use std::path::{Path, PathBuf};

/// At any depth, in order. A missing directory has none.
pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files =
        Vec::from_iter(paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }));
    files.sort();
    files
}
