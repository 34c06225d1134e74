//! A file that holds one position.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use rowcast_model::{Error, Position, Result};

const VERSION: &str = "1";

pub struct Cursor {
    file: Option<(File, PathBuf)>,
    position: Option<Position>,
}

impl Cursor {
    pub fn in_memory() -> Self {
        Self { file: None, position: None }
    }

    /// A file that cannot be understood means no position, so all that the log holds is delivered
    /// again. That may repeat changes, and never skips one.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| Error::io(format_args!("read {}", path.display()), &error);
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path).map_err(failed)?;
        // A run that was killed may have left it unsynced, and the log is released by what it says.
        file.sync_data().and_then(|()| crate::disk::sync_directory_of(path)).map_err(failed)?;
        let mut bytes = Vec::new();
        (&file).take(256).read_to_end(&mut bytes).map_err(failed)?;
        let text = String::from_utf8_lossy(&bytes);
        let position = text.split(' ').nth(1).and_then(|position| position.parse().ok());
        let position = position.filter(|position| text.starts_with(&line(position)));
        Ok(Self { file: Some((file, path.to_owned())), position })
    }

    pub fn position(&self) -> Option<Position> {
        self.position
    }

    /// Overwrites in place, which needs no free space.
    pub fn save(&mut self, position: Position) -> Result<()> {
        if let Some((file, path)) = &mut self.file {
            file.rewind()
                .and_then(|()| file.write_all(line(&position).as_bytes()))
                .and_then(|()| file.sync_data())
                .map_err(|error| Error::io(format_args!("write {}", path.display()), &error))?;
        }
        self.position = Some(position);
        Ok(())
    }
}

fn line(position: &Position) -> String {
    format!("{VERSION} {position} {:08x}\n", crc32fast::hash(&position.text()))
}
