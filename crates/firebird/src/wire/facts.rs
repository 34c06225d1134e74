//! What does not change while a database is attached.

use rowcast_model::{Error, Result};

use super::{info_items, little_endian};

/// That of Firebird 4 and 5. Firebird 3 has the one before.
const NEWEST_FORMAT: u64 = 13;

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// 1 or 3.
    pub dialect: u8,
    /// The major version of the file's format.
    format: u64,
    pub page_bytes: usize,
    /// A commit is on the disk when it returns.
    pub has_forced_writes: bool,
}

impl Facts {
    /// What the server is asked for, in the order of the fields.
    pub(super) const ITEMS: [u8; 4] = [62, 32, 14, 52];

    pub(super) fn parse(info: &[u8]) -> Result<Self> {
        let [dialect, format, page_bytes, forced_writes] = Self::ITEMS
            .map(|tag| info_items(info).find(|item| item.0 == tag).map_or(0, |item| little_endian(item.1)));
        // From Firebird 6, tables of several schemas may share a name.
        if format > NEWEST_FORMAT {
            let cause =
                format!("the database has the format {format}, which is newer than that of Firebird 5");
            return Err(Error::failed(cause).with_fix("upgrade Rowcast"));
        }
        Ok(Self {
            dialect: dialect as u8,
            format,
            page_bytes: page_bytes as usize,
            has_forced_writes: forced_writes != 0,
        })
    }

    pub fn is_from_version_4(self) -> bool {
        self.format == NEWEST_FORMAT
    }

    /// Whether a table or a column can have a name so long.
    pub fn has_room_for(self, name: &str) -> bool {
        if self.is_from_version_4() { name.chars().count() <= 63 } else { name.len() <= 31 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_format(format: u8) -> Result<Facts> {
        Facts::parse(&[32, 1, 0, format, 1])
    }

    #[test]
    fn names_are_limited_in_bytes_and_from_version_4_in_characters() {
        let longest =
            |format| (1..).take_while(|&n| of_format(format).unwrap().has_room_for(&"я".repeat(n))).count();
        assert_eq!([12, 13].map(longest), [15, 63]);
    }

    #[test]
    fn a_database_that_may_have_schemas_is_refused() {
        assert!(of_format(14).unwrap_err().cause.contains("newer than that of Firebird 5"));
    }
}
