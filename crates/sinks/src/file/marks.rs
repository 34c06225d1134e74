//! How much of a file is which events. Each write is announced here first, so after any crash the file
//! can be cut to the end of a known event, whatever its format.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use rowcast_model::Position;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// One sector, which a disk writes whole or not at all.
const RECORD_BYTES: usize = 512;

/// The file's first `bytes` end with the event at `through`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub bytes: u64,
    pub through: Option<Position>,
    /// Of the bytes that follow the settled mark.
    checksum: u32,
}

impl Mark {
    pub fn followed_by(self, bytes: &[u8], through: Position) -> Self {
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(bytes);
        Self { bytes: self.bytes + bytes.len() as u64, through: Some(through), checksum: checksum.finalize() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Marks {
    /// Outlasts a power cut.
    pub settled: Mark,
    pub written: Mark,
    pub intended: Mark,
    /// Nothing past `settled` is ours, as the last run ended in good order.
    pub is_closed: bool,
    /// Tells whose marks these are, if the sink is given another path.
    pub path_hash: u32,
    /// Of the last file that was rotated out.
    pub number: u64,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    marks: Marks,
}

impl Marks {
    /// Goes on from the first `bytes` of a file, which are safe on disk.
    pub fn settle_at(&mut self, bytes: u64, through: Option<Position>) {
        let mark = Mark { bytes, through, checksum: 0 };
        (self.settled, self.written, self.intended) = (mark, mark, mark);
    }

    /// The latest mark that the file bears out. It must be at least as long as the settled one.
    pub fn latest_in(&self, mut file: &File) -> io::Result<Mark> {
        file.seek(SeekFrom::Start(self.settled.bytes))?;
        let (mut latest, mut checksum, mut block) = (self.settled, crc32fast::Hasher::new(), Vec::new());
        for mark in [self.written, self.intended] {
            let mut left = mark.bytes.saturating_sub(latest.bytes);
            while left > 0 {
                block.clear();
                match file.take(left.min(1 << 20)).read_to_end(&mut block)? {
                    0 => return Ok(latest),
                    read => left -= read as u64,
                }
                checksum.update(&block);
            }
            if checksum.clone().finalize() != mark.checksum {
                break;
            }
            latest = mark;
        }
        Ok(latest)
    }
}

pub(super) struct MarksFile(File);

impl MarksFile {
    /// `None` for a new file.
    pub fn open(path: &Path) -> io::Result<(Self, Option<Marks>)> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let mut text = Vec::new();
        (&file).take(RECORD_BYTES as u64).read_to_end(&mut text)?;
        // A power cut in the first write may leave its length alone.
        if text.iter().all(|byte| *byte == 0) {
            return crate::disk::sync_directory_of(path).map(|()| (Self(file), None));
        }
        match serde_json::from_slice(&text) {
            Ok(Record { version: VERSION, marks }) => Ok((Self(file), Some(marks))),
            _ => Err(io::Error::other("it is damaged, or was written by a later Rowcast")),
        }
    }

    /// Overwrites in place, which needs no free space.
    pub fn write(&mut self, marks: Marks) -> io::Result<()> {
        let mut text = serde_json::to_vec(&Record { version: VERSION, marks })?;
        text.resize(RECORD_BYTES.max(text.len()), b' ');
        self.0.rewind()?;
        self.0.write_all(&text)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use rowcast_model::{LogId, UnitId};

    use super::*;

    fn position(index: u64) -> Position {
        Position { log: LogId(1), unit: UnitId::default(), index }
    }

    #[test]
    fn only_what_the_file_bears_out_counts() {
        let mut marks = Marks::default();
        marks.settle_at(4, Some(position(1)));
        marks.written = marks.settled.followed_by(b"two\n", position(2));
        marks.intended = marks.written.followed_by(b"three\n", position(3));
        for (content, index) in [
            ("one\n", 1),
            ("one\ntw", 1),
            ("one\ntwo\n", 2),
            ("one\ntwo\nthree", 2),
            ("one\ntwo\nthree\n", 3),
            ("one\ntwo\nthree\nfour\n", 3),
            ("one\ntwo\nth\0\0\0\0", 2),
            ("one\n\0\0\0\0three\n", 1),
        ] {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(content.as_bytes()).unwrap();
            assert_eq!(marks.latest_in(&file).unwrap().through, Some(position(index)), "{content:?}");
        }
    }

    #[test]
    fn a_first_write_that_left_only_zeros_is_no_damage() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(RECORD_BYTES as u64).unwrap();
        assert_eq!(MarksFile::open(file.path()).unwrap().1, None);
    }

    #[test]
    fn the_largest_record_fits_a_sector() {
        let mark = Mark { bytes: u64::MAX, through: Some(position(0)), checksum: u32::MAX };
        let (is_closed, path_hash, number) = (false, u32::MAX, u64::MAX);
        let marks = Marks { settled: mark, written: mark, intended: mark, is_closed, path_hash, number };
        assert!(serde_json::to_vec(&Record { version: VERSION, marks }).unwrap().len() <= RECORD_BYTES);
    }
}
