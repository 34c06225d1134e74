//! Turns a run of journal entries into one transaction of the change log.
//!
//! The journal does not show where the application's transactions end, except that its last row is
//! always the end of one. So a batch is all that one read transaction finds there.

use std::collections::{BTreeMap, HashSet};

use rowcast_capture::Capture;
use rowcast_log::{Transaction, Writer};
use rowcast_model::{Ddl, Result, RowWriter, Scn, UnixMicros, quote_identifier};

use crate::failure::Outcome;
use crate::journal::{Cursor, Entry, Op};
use crate::layouts::{Captured, Layouts, Origin};
use crate::old_rows::WaitingRows;
use crate::reading::Reading;
use crate::schema::table_name;
use crate::suspects::{Span, Verdicts};

const WRITTEN_WHILE_CHANGED: &str = "it was written to while its definition changed";

pub struct Batch {
    transaction: Transaction,
    time: UnixMicros,
    /// The first half of an update, until its second half is read.
    old_row: Option<Entry>,
    waiting_rows: WaitingRows,
    written_layouts: HashSet<i64>,
    /// By table: why it needs a snapshot, or `None` if it is gone and needs none any more.
    snapshots: BTreeMap<String, Option<String>>,
}

impl Batch {
    /// Reads the entries after `position`, to the end of the span.
    pub fn read(
        reading: &mut Reading,
        layouts: &mut Layouts,
        capture: &mut Capture,
        position: i64,
        span: Span,
    ) -> Outcome<Self> {
        let database = reading.database;
        let mut batch = Self {
            transaction: capture.writer.begin(),
            time: UnixMicros::default(),
            old_row: None,
            waiting_rows: WaitingRows::default(),
            written_layouts: HashSet::new(),
            snapshots: BTreeMap::new(),
        };
        let mut cursor = Cursor { position };
        let mut verdicts: Option<Verdicts> = None;
        while cursor.position < span.end {
            reading.cut_if_due(capture)?;
            batch.transaction.spill_if_old()?;
            let mut first_suspect = None;
            let find_layout = |id| layouts.get(database, &mut capture.writer, id);
            cursor.read(database, span.end, find_layout, |entry| {
                match (entry, &verdicts) {
                    (None, _) => {}
                    (Some(entry), None) if entry.op == Op::Suspect => first_suspect = Some(entry.id),
                    (Some(entry), None) => batch.add(entry, false)?,
                    (Some(entry), Some(verdicts)) => {
                        let was_replaced = verdicts.was_replaced(database, &entry)?;
                        batch.add(entry, was_replaced)?;
                    }
                }
                Ok(first_suspect.is_none() && reading.has_time())
            })?;
            if let Some(first) = first_suspect {
                let reached = Verdicts::reach(reading, layouts, capture, first, span)?;
                for captured in reached.undecided.values() {
                    batch.snapshot(captured, "Rowcast cannot tell whether REPLACE deleted a row of it");
                }
                (verdicts, cursor.position) = (Some(reached), first - 1);
            }
        }
        batch.old_row.take().map_or(Ok(()), |old| batch.delete(&old))?;
        Ok(batch)
    }

    pub fn commit(self, capture: &mut Capture) -> Result<()> {
        commit_at_next_scn(&mut capture.writer, self.transaction, self.time)?;
        for (table, reason) in self.snapshots {
            match reason {
                Some(reason) => capture.snapshot_again(&table, &table_name(&table), &reason)?,
                None => capture.cancel_snapshots_of(&table)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry, was_replaced: bool) -> Result<()> {
        self.time = entry.time;
        let mut old_row = self.old_row.take();
        let completes = |old: &Entry| {
            old.captured.id == entry.captured.id
                && matches!((old.op, entry.op), (Op::Before, Op::Update) | (Op::MovedFrom, Op::MovedTo))
        };
        if let Some(old) = old_row.take_if(|old| !completes(old) || old.has_null_key()) {
            self.delete(&old)?;
        }
        let captured = &entry.captured;
        match entry.op {
            Op::Layout => return self.begin_layout(captured),
            Op::Dropped => return self.drop_table(captured),
            Op::Kept if captured.table().keeps_old_rows => {
                self.waiting_rows.push(entry);
                return Ok(());
            }
            Op::Unwanted | Op::Start | Op::Kept | Op::More => return Ok(()),
            _ => drop(self.written_layouts.insert(captured.id)),
        }
        if entry.is_partial() {
            self.snapshot(captured, WRITTEN_WHILE_CHANGED);
            // Without a key, part of a row identifies nothing.
            if captured.table().is_keyless() {
                return Ok(());
            }
        }
        let is_of_old_key = matches!(entry.op, Op::Update | Op::MovedFrom | Op::Delete);
        let kept = if is_of_old_key { self.waiting_rows.take(&entry) } else { None };
        match (entry.op, old_row) {
            (Op::Before | Op::MovedFrom, _) => {
                let op = entry.op;
                let mut old_row = kept.unwrap_or(entry);
                old_row.op = op;
                self.old_row = Some(old_row);
                return Ok(());
            }
            (Op::Insert | Op::MovedTo, None) => {
                self.transaction.insert(&captured.shape, row_of(Some(&entry)))?
            }
            (Op::Update, _) if entry.has_null_key() => self.snapshot_for_null_key(captured),
            (Op::Update | Op::MovedTo, old) => {
                self.transaction.update(
                    &captured.shape,
                    row_of(old.or(kept).as_ref()),
                    row_of(Some(&entry)),
                )?;
            }
            (Op::Delete, _) => self.delete(kept.as_ref().unwrap_or(&entry))?,
            _ => {}
        }
        if was_replaced { self.delete(&entry) } else { Ok(()) }
    }

    fn delete(&mut self, entry: &Entry) -> Result<()> {
        if entry.has_null_key() {
            self.snapshot_for_null_key(&entry.captured);
            return Ok(());
        }
        self.transaction.delete(&entry.captured.shape, row_of(Some(entry)))
    }

    fn begin_layout(&mut self, captured: &Captured) -> Result<()> {
        let layout = &captured.layout;
        if layout.origin == Origin::Created {
            let mut created = ddl("CREATE TABLE", &layout.table.name, layout.table.sql.clone());
            // A default or a check may hold an excluded column's values.
            created.sql.take_if(|_| captured.shape.has_excluded_columns());
            self.transaction.ddl(&created)?;
        }
        if !matches!(layout.origin, Origin::Replaces { is_reshaped: false, .. }) {
            self.transaction.describe(&captured.shape)?;
        }
        match (&layout.missed, layout.origin) {
            (Some(reason), _) => self.snapshot(captured, reason),
            // Batches end only where the triggers fit the schema, so any entry that outdated triggers
            // wrote is in the same batch as this marker.
            (None, Origin::Replaces { layout: old, .. })
                if self.written_layouts.contains(&old) && !layout.is_seamless =>
            {
                self.snapshot(captured, WRITTEN_WHILE_CHANGED);
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn drop_table(&mut self, captured: &Captured) -> Result<()> {
        let name = &captured.table().name;
        self.snapshots.insert(name.clone(), None);
        self.transaction.ddl(&drop_table_ddl(name))
    }

    fn snapshot_for_null_key(&mut self, captured: &Captured) {
        self.snapshot(captured, "a row with NULL in its primary key changed");
    }

    fn snapshot(&mut self, captured: &Captured, reason: &str) {
        self.snapshots.insert(captured.table().name.clone(), Some(reason.to_owned()));
    }
}

/// SQLite has no SCN of its own, so the log counts them. An empty transaction takes none.
pub fn commit_at_next_scn(writer: &mut Writer, transaction: Transaction, time: UnixMicros) -> Result<()> {
    if transaction.is_empty() {
        return Ok(());
    }
    writer.commit(transaction, Scn(writer.head().scn.0 + 1), 0, time)
}

fn row_of(entry: Option<&Entry>) -> impl FnOnce(&mut RowWriter) -> Result<()> {
    move |row| {
        if let Some(entry) = entry {
            entry.captured.write_row(&entry.values, row);
        }
        Ok(())
    }
}

pub fn drop_table_ddl(table: &str) -> Ddl {
    ddl("DROP TABLE", table, format!("DROP TABLE {}", quote_identifier(table)))
}

fn ddl(command: &str, table: &str, sql: String) -> Ddl {
    let name = table_name(table);
    Ddl {
        command: command.into(),
        schema: Some(name.schema),
        table: Some(name.table),
        sql: Some(sql),
        search_path: None,
        former: None,
    }
}
