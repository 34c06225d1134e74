//! A table with no key must be delivered as it is at one point, since nothing could tell a row read
//! from the same row inserted. One read transaction would keep writers out for that long, so the table
//! is copied in slices to a temporary one, and rows that change meanwhile are copied again.

use std::rc::Rc;
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, SnapshotJob};
use rowcast_model::{Row, RowWriter};
use rusqlite::params;

use crate::database::Database;
use crate::failure::Outcome;
use crate::layouts::Captured;
use crate::readers::Reader;
use crate::reading::SLICE;
use crate::start::Resume;
use crate::values::push_columns;

pub const TEMPORARY_TABLES: &str = "CREATE TEMP TABLE rowcast_stage(rid INTEGER PRIMARY KEY, encoded BLOB)";
const LONGEST_SLICE: Duration = Duration::from_secs(2);

pub struct Stage {
    captured: Rc<Captured>,
    schema_version: i64,
    /// The copy holds the rows below this rowid, as they were when the journal ended at `position`.
    next_rowid: i64,
    pub position: i64,
    rows: u64,
    slice: Duration,
}

impl Stage {
    /// Goes on with `earlier` if its copy is still good, and otherwise starts an empty one.
    pub fn go_on(
        earlier: Option<Self>,
        database: &Database,
        captured: Rc<Captured>,
        resume: &Resume,
    ) -> Outcome<Self> {
        let slice = match earlier.filter(|earlier| earlier.table_name() == captured.table().name) {
            Some(earlier) if earlier.schema_version == resume.schema_version => return Ok(earlier),
            // It may have been a `VACUUM`, which renumbers rows. Longer slices outrun frequent ones.
            Some(earlier) => (earlier.slice * 2).min(LONGEST_SLICE),
            None => SLICE,
        };
        database.run("DELETE FROM temp.rowcast_stage", [])?;
        let (schema_version, position) = (resume.schema_version, resume.anchor.id);
        Ok(Self { captured, schema_version, next_rowid: i64::MIN, position, rows: 0, slice })
    }

    pub fn table_name(&self) -> &str {
        &self.captured.table().name
    }

    /// Brings the copy up to date and extends it. Returns whether it now equals the table.
    pub fn fill(&mut self, database: &Database, resume: &Resume, capture: &Capture) -> Outcome<bool> {
        let table = self.captured.table();
        let rowid = table.rowid.as_deref().unwrap_or("rowid");
        let from = format!("FROM main.{} NOT INDEXED", table.quoted_name());
        // A query of its own, as a table may have as many columns as a result can.
        let mut values =
            database.prepare_cached(&format!("SELECT {} {from} WHERE {rowid} = ?1", table.column_list()))?;
        let mut copy = |row: &rusqlite::Row| -> Outcome<i64> {
            let (rowid, mut encoded) = (row.get(0)?, Vec::new());
            if let Some(row) = values.query([rowid])?.next()? {
                push_columns(&mut RowWriter::new(&mut encoded), row, table.columns.len())?;
            }
            database.run("INSERT INTO temp.rowcast_stage VALUES (?1, ?2)", params![rowid, encoded])?;
            Ok(rowid)
        };
        let select = format!("SELECT {rowid} {from}");

        let changed = "SELECT rid FROM main.rowcast_journal WHERE id > ?1 AND layout = ?2 AND rid < ?3";
        let bounds = [self.position, self.captured.id, self.next_rowid];
        database.run(&format!("DELETE FROM temp.rowcast_stage WHERE rid IN ({changed})"), bounds)?;
        let mut query = database.prepare_cached(&format!("{select} WHERE {rowid} IN ({changed})"))?;
        let mut rows = query.query(bounds)?;
        while let Some(row) = rows.next()? {
            copy(row)?;
        }
        self.position = resume.anchor.id;

        let (started, last_row) =
            (Instant::now(), self.rows.saturating_add(capture.settings.snapshot_piece_rows));
        let mut query = database.prepare_cached(&format!("{select} WHERE {rowid} >= ?1 ORDER BY {rowid}"))?;
        let mut rows = query.query([self.next_rowid])?;
        while let Some(row) = rows.next()? {
            let Some(next_rowid) = copy(row)?.checked_add(1) else { break };
            (self.next_rowid, self.rows) = (next_rowid, self.rows + 1);
            if (self.rows >= last_row && self.slice == SLICE) || started.elapsed() >= self.slice {
                let estimated_rows = super::estimate_rows(database, table)?;
                capture.observer.snapshot_progress(
                    &self.captured.shape.table().name,
                    self.rows,
                    estimated_rows,
                );
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Logs the copy as one piece. Takes no lock on the database but to renew the lease.
    pub fn deliver(
        self,
        database: &Database,
        reader: &Reader,
        mut job: SnapshotJob,
        capture: &mut Capture,
    ) -> Outcome<()> {
        let shape = &self.captured.shape;
        job.begin_again();
        let mut piece = capture.begin_piece(&job, shape)?;
        let mut next_rowid = Some(i64::MIN);
        while let Some(first) = next_rowid.take() {
            capture.stop.check()?;
            reader.stay_registered(database)?;
            let started = Instant::now();
            let sql = "SELECT rid, encoded FROM temp.rowcast_stage WHERE rid >= ?1 ORDER BY rid";
            let mut query = database.prepare_cached(sql)?;
            let mut rows = query.query([first])?;
            while let Some(row) = rows.next()? {
                let encoded = row.get_ref(1)?.as_bytes().unwrap_or_default();
                piece.read(shape, |values| {
                    Row::new(encoded).for_each(|value| values.push(value));
                    Ok(())
                })?;
                job.rows += 1;
                if started.elapsed() >= SLICE {
                    next_rowid = row.get::<_, i64>(0)?.checked_add(1);
                    break;
                }
            }
        }
        capture.commit_piece(piece, job, shape, None)?;
        self.discard(database)
    }

    pub fn discard(&self, database: &Database) -> Outcome<()> {
        database.run("DELETE FROM temp.rowcast_stage", []).map(drop)
    }
}
