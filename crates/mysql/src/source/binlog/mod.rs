//! The binlog's events, borrowed from the socket's buffer. Nothing here knows of tables' definitions.

mod compressed;
mod gtid;
mod query;
mod table_map;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::compressed::{Payload, inflate};
pub use self::gtid::{Gtid, Gtids, Holdings, Opening};
pub use self::query::{Query, prepared_name};
pub use self::table_map::{MappedColumn, TableMap, column_types};
use crate::wire::Input;

pub const HEADER_BYTES: usize = 19;
/// Where a file's first event is.
pub const FILE_START: u64 = 4;
const CHECKSUM_BYTES: usize = 4;

/// A place in one server's binlog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub file: u32,
    pub offset: u64,
}

impl Place {
    /// Gives the file's name without its number, too.
    pub fn parse(file: &str, offset: u64) -> Option<(&str, Self)> {
        let (stem, number) = file.rsplit_once('.')?;
        Some((stem, Self { file: number.parse().ok()?, offset }))
    }

    /// The file's number, and then the offset in ten decimal digits.
    pub fn as_xid(self) -> u64 {
        const OFFSETS: u64 = 10_000_000_000;
        u64::from(self.file).wrapping_mul(OFFSETS).wrapping_add(self.offset % OFFSETS)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {} of binlog file {:06}", self.offset, self.file)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowChange {
    Insert,
    Update,
    /// An update whose JSON values may be lists of edits.
    PartialUpdate,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Rotate,
    FormatDescription,
    /// In an encrypted binlog of MariaDB's it follows the format description, and is sent wherever that is.
    StartEncryption,
    Heartbeat,
    MysqlGtid {
        is_tagged: bool,
    },
    AnonymousGtid,
    MariadbGtid,
    Query {
        is_compressed: bool,
    },
    LoadData,
    TableMap,
    Rows {
        change: RowChange,
        has_extra: bool,
        is_compressed: bool,
    },
    Commit,
    Prepare,
    Payload,
    Incident,
    /// It says nothing of rows or tables.
    Idle,
    Unknown(u8),
}

impl Kind {
    #[inline]
    fn of(code: u8, flags: u16) -> Self {
        const IGNORABLE: u16 = 0x80;
        let rows = |first: u8, has_extra, is_compressed| {
            let change = [RowChange::Insert, RowChange::Update, RowChange::Delete][usize::from(code - first)];
            Self::Rows { change, has_extra, is_compressed }
        };
        match code {
            2 | 165 => Self::Query { is_compressed: code == 165 },
            4 => Self::Rotate,
            15 => Self::FormatDescription,
            16 => Self::Commit,
            18 => Self::LoadData,
            19 => Self::TableMap,
            23..=25 => rows(23, false, false),
            26 => Self::Incident,
            27 | 41 => Self::Heartbeat,
            30..=32 => rows(30, true, false),
            33 | 42 => Self::MysqlGtid { is_tagged: code == 42 },
            34 => Self::AnonymousGtid,
            38 => Self::Prepare,
            39 => Self::Rows { change: RowChange::PartialUpdate, has_extra: true, is_compressed: false },
            40 => Self::Payload,
            162 => Self::MariadbGtid,
            164 => Self::StartEncryption,
            166..=168 => rows(166, false, true),
            169..=171 => rows(169, true, true),
            // A shutdown, what comes before a statement, a statement's text beside its rows, lists of GTIDs,
            // checkpoints, and the membership of a group.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 28 | 29 | 35..=37 | 160 | 161 | 163 => Self::Idle,
            _ if flags & IGNORABLE != 0 => Self::Idle,
            _ => Self::Unknown(code),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub kind: Kind,
    pub unix_seconds: u32,
    pub server_id: u32,
    pub bytes: u32,
    /// The low 32 bits of the offset after it, or 0.
    pub end: u32,
    flags: u16,
    pub body: &'a [u8],
    /// Tells it from another event in the same place.
    pub fingerprint: u64,
}

impl<'a> Event<'a> {
    /// `None` if it is damaged. A format description says for itself whether it has a checksum.
    #[inline]
    pub fn parse(whole: &'a [u8], has_checksum: bool) -> Option<Self> {
        let mut body = whole;
        let (unix_seconds, code, server_id) = (body.take_u32()?, body.take_u8()?, body.take_u32()?);
        let (bytes, end, flags) = (body.take_u32()?, body.take_u32()?, body.take_u16()?);
        let (kind, (checked, last)) = (Kind::of(code, flags), whole.split_last_chunk::<CHECKSUM_BYTES>()?);
        let last = u32::from_le_bytes(*last);
        if has_checksum && kind != Kind::FormatDescription {
            body = checked.get(HEADER_BYTES..).filter(|_| crc32fast::hash(checked) == last)?;
        }
        let fingerprint = u64::from(unix_seconds) << 32 | u64::from(last);
        (bytes as usize == whole.len()).then_some(Self {
            kind,
            unix_seconds,
            server_id,
            bytes,
            end,
            flags,
            body,
            fingerprint,
        })
    }

    pub fn with_body(self, body: &[u8]) -> Event<'_> {
        Event { body, ..self }
    }

    /// The server made it up for this connection, and it is in no file.
    pub fn is_artificial(&self) -> bool {
        self.flags & 0x20 != 0
    }

    /// The statement may be about a temporary table.
    pub fn is_thread_specific(&self) -> bool {
        self.flags & 0x04 != 0
    }

    /// Of a format description: whether the events after it have checksums.
    pub fn announces_checksums(&self) -> Option<bool> {
        let algorithm = *self.body.get(self.body.len().checked_sub(CHECKSUM_BYTES + 1)?)?;
        (algorithm <= 1).then_some(algorithm == 1)
    }

    /// Of a rotation: the file's name without its number, and the place.
    pub fn destination(&self) -> Option<(&'a str, Place)> {
        let mut body = self.body;
        // No file is larger, and the lengths of events are added to it.
        let offset = body.take_uint(8).filter(|&offset| i64::try_from(offset).is_ok())?;
        Place::parse(std::str::from_utf8(body).ok()?, offset)
    }

    /// The offset after it, from one at or shortly before it. A file may be larger than 4 GiB.
    #[inline]
    pub fn end_after(&self, offset: u64) -> u64 {
        let is_in_file = !self.is_artificial()
            && !matches!(self.kind, Kind::FormatDescription | Kind::StartEncryption | Kind::Heartbeat);
        let counted = offset + if is_in_file { u64::from(self.bytes) } else { 0 };
        // The server does not send every event.
        match self.end.wrapping_sub(counted as u32) {
            skipped @ ..0x8000_0000 if self.end != 0 => counted + u64::from(skipped),
            _ => counted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(code: u8, end: u32, body: &[u8]) -> Vec<u8> {
        let bytes = (HEADER_BYTES + body.len() + CHECKSUM_BYTES) as u32;
        let mut event =
            [&[0; 4][..], &[code], &[0; 4], &bytes.to_le_bytes(), &end.to_le_bytes(), &[0; 2], body].concat();
        event.extend(crc32fast::hash(&event).to_le_bytes());
        event
    }

    #[test]
    fn offsets_go_on_past_four_gibibytes() {
        let (start, event) = ((1 << 32) - 10, event(16, 21, &[0; 8]));
        assert_eq!(Event::parse(&event, true).unwrap().end_after(start), start + 31);
        // After an event of 100 bytes that the server kept to itself.
        assert_eq!(Event::parse(&event, true).unwrap().end_after(start - 100), start + 31);
    }

    #[test]
    fn a_rotation_to_an_impossible_offset_is_damage() {
        for (offset, expected) in [(4, Some(Place { file: 7, offset: 4 })), (u64::MAX, None)] {
            let whole = event(4, 0, &[&offset.to_le_bytes()[..], b"binlog.000007"].concat());
            assert_eq!(Event::parse(&whole, true).unwrap().destination().map(|(_, place)| place), expected);
        }
    }

    #[test]
    fn any_changed_bit_is_noticed() {
        let whole = event(30, 500, b"rows");
        for bit in 0..whole.len() * 8 {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Event::parse(&damaged, true).is_none(), "{bit}");
        }
    }
}
