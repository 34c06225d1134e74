//! The journal table: what its rows mean, and how they are read.
//!
//! Rows never change, and their ids have no holes: SQLite gives each the id after the largest, and the
//! purge always keeps the row at the slowest reader's position.

use std::rc::Rc;

use rowcast_model::{Row, RowWriter, UnixMicros, Value};
use rusqlite::{OptionalExtension, Rows, params};
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::failure::{Failure, Outcome};
use crate::layouts::Captured;
use crate::values;

/// An entry with more values than this takes several rows.
pub const VALUES_PER_ROW: usize = 32;
const FIRST_VALUE_COLUMN: usize = 5;
const UNIX_EPOCH_JULIAN_DAY: f64 = 2_440_587.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    Insert = b'i',
    /// The row after an update that left its key, or else its rowid, as it was.
    Update = b'u',
    /// The old values of a keyless row, just before its `Update`.
    Before = b'b',
    /// The key or rowid that an update took a row from. With no `MovedTo` next, the row is gone.
    MovedFrom = b'f',
    MovedTo = b't',
    Delete = b'd',
    /// A row that may be about to change. If it has no key, only the triggers read it.
    Kept = b'k',
    /// A row that `REPLACE` may have deleted.
    Suspect = b'?',
    /// More values of the entry before.
    More = b'+',
    /// A layout begins.
    Layout = b'L',
    /// A layout ends, as its table is gone.
    Dropped = b'D',
    /// A layout ends, as no reader wants its table or it can no longer be captured.
    Unwanted = b'U',
    /// A reader starts here.
    Start = b'S',
}

impl Op {
    fn parse(text: &[u8]) -> Option<Self> {
        use Op::*;
        [
            Insert, Update, Before, MovedFrom, MovedTo, Delete, Kept, Suspect, More, Layout, Dropped,
            Unwanted, Start,
        ]
        .into_iter()
        .find(|op| text == [*op as u8])
    }

    pub fn literal(self) -> String {
        format!("'{}'", self as u8 as char)
    }

    fn value_count(self, captured: &Captured) -> usize {
        let table = captured.table();
        match self {
            Self::Layout | Self::Dropped | Self::Unwanted | Self::Start | Self::More => 0,
            Self::Suspect if table.keeps_old_rows => table.columns.len(),
            Self::MovedFrom | Self::Delete | Self::Suspect if !table.is_keyless() => table.key.len(),
            _ => table.columns.len(),
        }
    }
}

/// Appends a row that has no values, and returns its id. Its random number makes it a good anchor.
pub fn mark(database: &Database, op: Op, layout: Option<i64>) -> Outcome<i64> {
    database.run(
        "INSERT INTO main.rowcast_journal(at, layout, op, rid) VALUES (julianday('now'), ?1, char(?2), random())",
        params![layout, op as u8],
    )?;
    Ok(database.last_insert_rowid())
}

pub fn end(database: &Database) -> Outcome<i64> {
    database.value("SELECT coalesce(max(id), 0) FROM main.rowcast_journal", [])
}

/// Beyond 1,000 pages it is scaled up from those, as without WAL writers would wait for a walk over all.
pub fn size_bytes(database: &Database) -> Outcome<Option<u64>> {
    let sql = "SELECT CAST(sum(pgsize) * iif(count(*) < ?1, 1,
                   ((SELECT max(id) FROM main.rowcast_journal) - (SELECT min(id) FROM main.rowcast_journal) + 1.0)
                   / max(sum(iif(pagetype = 'leaf', ncell, 0)), 1)) AS INTEGER)
               FROM (SELECT pgsize, pagetype, ncell FROM dbstat('main') WHERE name = 'rowcast_journal' LIMIT ?1)";
    Ok(database.value::<Option<i64>>(sql, [1000])?.map(i64::unsigned_abs))
}

/// A place in the journal, with proof that it is still the same journal: a database that was restored
/// from a backup has no row there, or another.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub id: i64,
    checksum: u32,
}

impl Anchor {
    pub fn at(database: &Database, id: i64) -> Outcome<Option<Self>> {
        let sql = "SELECT at, layout, op, rid, CASE typeof(c0) WHEN 'integer' THEN c0 END
                   FROM main.rowcast_journal WHERE id = ?1";
        let anchor = |row: &rusqlite::Row| {
            let mut bytes = Vec::new();
            for index in 0..row.as_ref().column_count() {
                values::push_stored(&mut RowWriter::new(&mut bytes), row.get_ref(index)?);
            }
            Ok(Self { id, checksum: crc32fast::hash(&bytes) })
        };
        Ok(database.prepare_cached(sql)?.query_row([id], anchor).optional()?)
    }

    pub fn at_end(database: &Database) -> Outcome<Self> {
        Self::at(database, end(database)?)?.ok_or_else(|| Failure::damaged("the journal is empty"))
    }
}

pub struct Entry {
    /// The id of its first row.
    pub id: i64,
    pub op: Op,
    pub captured: Rc<Captured>,
    pub time: UnixMicros,
    /// Set for a table with no key.
    pub rowid: i64,
    /// Encoded, in journal order.
    pub values: Vec<u8>,
    key_bytes: usize,
}

impl Entry {
    pub fn key(&self) -> &[u8] {
        &self.values[..self.key_bytes]
    }

    /// Whether a column was gone when it was written.
    pub fn is_partial(&self) -> bool {
        Row::new(&self.values).any(|value| value == Value::Absent)
    }

    /// SQLite lets any number of rows have NULL in a primary key, so such a key names no row.
    pub fn has_null_key(&self) -> bool {
        Row::new(self.key()).any(|value| value == Value::Null)
    }
}

/// Reads entries in order, and can be put down between two of them.
pub struct Cursor {
    /// The id of the last row read.
    pub position: i64,
}

impl Cursor {
    /// Gives `visit` the entries up to `end` whose layouts `find_layout` knows, until it returns false.
    /// `visit` gets `None` for each other row, so that it can end a long run of those as well.
    pub fn read(
        &mut self,
        database: &Database,
        end: i64,
        mut find_layout: impl FnMut(i64) -> Outcome<Option<Rc<Captured>>>,
        mut visit: impl FnMut(Option<Entry>) -> Outcome<bool>,
    ) -> Outcome<()> {
        let mut query =
            database.prepare_cached("SELECT * FROM main.rowcast_journal WHERE id > ?1 ORDER BY id")?;
        let mut rows = query.query([self.position])?;
        while self.position < end {
            let row = self.next_row(&mut rows)?;
            let op = row.get_ref(3)?.as_bytes().ok().and_then(Op::parse);
            let op = op.ok_or_else(|| Failure::damaged("a journal row has an unknown op"))?;
            let layout = row.get::<_, Option<i64>>(2)?;
            let entry = match layout.map(&mut find_layout).transpose()?.flatten() {
                Some(captured) => {
                    let mut entry = Entry {
                        id: self.position,
                        op,
                        captured,
                        time: unix_time(row.get(1)?),
                        rowid: row.get::<_, Option<i64>>(4)?.unwrap_or_default(),
                        values: Vec::with_capacity(128),
                        key_bytes: 0,
                    };
                    let count = op.value_count(&entry.captured);
                    push_values(&mut entry, row, 0, count)?;
                    for first in (VALUES_PER_ROW..count).step_by(VALUES_PER_ROW) {
                        push_values(&mut entry, self.next_row(&mut rows)?, first, count)?;
                    }
                    Some(entry)
                }
                None => None,
            };
            if !visit(entry)? {
                break;
            }
        }
        Ok(())
    }

    fn next_row<'a, 'query>(&mut self, rows: &'a mut Rows<'query>) -> Outcome<&'a rusqlite::Row<'query>> {
        self.position += 1;
        match rows.next()? {
            Some(row) if row.get::<_, i64>(0)? == self.position => Ok(row),
            _ => Err(Failure::damaged(format_args!("journal row {} is gone", self.position))),
        }
    }
}

fn push_values(entry: &mut Entry, row: &rusqlite::Row, first: usize, count: usize) -> Outcome<()> {
    for place in first..count.min(first + VALUES_PER_ROW) {
        let value = row.get_ref(FIRST_VALUE_COLUMN + place - first)?;
        values::push_journaled(&mut RowWriter::new(&mut entry.values), value);
        if place < entry.captured.table().key.len() {
            entry.key_bytes = entry.values.len();
        }
    }
    Ok(())
}

/// SQLite's clock counts milliseconds.
fn unix_time(julian_day: f64) -> UnixMicros {
    UnixMicros((((julian_day - UNIX_EPOCH_JULIAN_DAY) * 86_400_000.0).round() as i64).saturating_mul(1000))
}

/// A subquery for one value of the entry whose id is the parameter `?1`.
pub fn value_of_entry(place: usize) -> String {
    let (row, column) = (place / VALUES_PER_ROW, place % VALUES_PER_ROW);
    format!("(SELECT c{column} FROM main.rowcast_journal WHERE id = ?1 + {row})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_a_large_journal_is_told_from_its_first_pages() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let database = Database::open(file.path()).ok().unwrap();
        database.execute_batch("CREATE TABLE rowcast_journal(id INTEGER PRIMARY KEY, c0)").unwrap();
        for (rows, bytes) in [(10, 100), (100_000, 100), (1000, 10_000), (300, 100_000)] {
            let fill = format!(
                "DELETE FROM rowcast_journal;
                 WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
                 INSERT INTO rowcast_journal SELECT 500 + i, zeroblob({bytes}) FROM n"
            );
            database.execute_batch(&fill).unwrap();
            let exact = "SELECT pgsize FROM dbstat('main', 1) WHERE name = 'rowcast_journal'";
            let exact = database.value::<f64>(exact, []).ok().unwrap();
            let ratio = size_bytes(&database).ok().flatten().unwrap() as f64 / exact;
            assert!((0.8..1.25).contains(&ratio), "{ratio} for {rows} rows of {bytes} bytes");
        }
        let before = size_bytes(&database).ok().flatten();
        database.execute_batch("UPDATE rowcast_journal SET c0 = zeroblob(1000000) WHERE id = 800").unwrap();
        assert_eq!(size_bytes(&database).ok().flatten(), before);
    }
}
