//! Snapshots, taken while the application writes.
//!
//! Each piece is read in a transaction in which the journal ends exactly where the change log does. So
//! its rows are true at its place in the log: earlier changes are in them, and later ones follow.

mod keyed;
mod keyless;

use keyless::Stage;
pub use keyless::TEMPORARY_TABLES;
use rowcast_capture::Capture;

use crate::database::Database;
use crate::failure::Outcome;
use crate::layouts::Layouts;
use crate::readers::Reader;
use crate::schema::Definition;
use crate::start::Resume;

#[derive(Default)]
pub struct Snapshots {
    stage: Option<Stage>,
}

impl Snapshots {
    /// The journal position after which a snapshot in progress still needs the entries.
    pub fn needs_journal_after(&self) -> Option<i64> {
        self.stage.as_ref().map(|stage| stage.position)
    }

    /// Works on the next snapshot, if there is one. The open read transaction must see the journal
    /// end at `resume`, and may be ended.
    pub fn take_piece(
        &mut self,
        database: &Database,
        reader: &Reader,
        layouts: &mut Layouts,
        resume: &Resume,
        capture: &mut Capture,
    ) -> Outcome<()> {
        // The copy of a table serves whichever audience wants that table when it is complete.
        let stage = self.stage.take();
        let mut job = None;
        if let Some(stage) = &stage {
            job = capture.next_snapshot(|table| table == stage.table_name())?;
            if job.is_none() {
                stage.discard(database)?;
            }
        }
        let stage = stage.filter(|_| job.is_some());
        let Some(job) = job.map_or_else(|| capture.next_snapshot(|_| true), |job| Ok(Some(job)))? else {
            return Ok(());
        };
        let captured = layouts.live_id(&job.table).map(|id| layouts.get(database, &mut capture.writer, id));
        let Some(captured) = captured.transpose()?.flatten() else {
            return Ok(capture.cancel_snapshots_of(&job.table)?);
        };
        if !captured.table().is_keyless() {
            return keyed::take_piece(database, &captured, job, capture);
        }
        let mut stage = Stage::go_on(stage, database, captured, resume)?;
        if stage.fill(database, resume, capture)? {
            database.end()?;
            return stage.deliver(database, reader, job, capture);
        }
        self.stage = Some(stage);
        Ok(())
    }
}

/// Counting would read the whole table, but rowids mostly run from 1 with few holes.
fn estimate_rows(database: &Database, table: &Definition) -> Outcome<Option<u64>> {
    const PLAUSIBLE_ROWS: u64 = 1 << 32;
    let Some(rowid) = &table.rowid else { return Ok(None) };
    let largest: Option<i64> =
        database.value(&format!("SELECT max({rowid}) FROM main.{}", table.quoted_name()), [])?;
    Ok(largest.and_then(|largest| u64::try_from(largest).ok()).filter(|rows| *rows < PLAUSIBLE_ROWS))
}
