//! Gathers events, and commits them with their position.

use std::sync::Arc;

use rowcast_capture::Finding;
use rowcast_model::{Change, Error, ErrorKind, Event, LogId, PerTable, Position, Result, Table, UnixMicros};
use rowcast_sinks::{Context, Deletes, Options, Sink, Stored};

use crate::layout::time_text;
use crate::pending::Op;
use crate::records::{Copy, Records, damaged};
use crate::write::Writer;
use crate::{Dialect, Layout, Target};

/// Past this, changes are written, though their transaction goes on.
const MOST_PENDING_BYTES: usize = 8 << 20;
/// Past this, the target commits at the end of the source's transaction.
const ENOUGH_BYTES: usize = 6 << 20;

#[derive(Clone)]
pub struct Settings {
    pub dialect: &'static Dialect,
    deleted_column: String,
}

impl Settings {
    /// `dialect` is the source's.
    pub fn new(dialect: &'static Dialect, options: &Options) -> Result<Self> {
        options.allow_only("a database", &["deleted_column"])?;
        let name = |name: &str| match name.is_empty() || name.contains('\0') {
            true => Err(Error::usage("it must be the name of a column")),
            false => Ok(name.to_owned()),
        };
        let deleted_column = options.value("deleted_column", name)?.unwrap_or_else(|| "_deleted_at".into());
        Ok(Self { dialect, deleted_column })
    }
}

pub struct DatabaseSink<T> {
    pub(crate) target: T,
    pub(crate) context: Context,
    pub(crate) settings: Settings,
    pub(crate) records: Records,
    /// The record of each shape that has been followed.
    pub(crate) places: PerTable<Option<usize>>,
    stored: Option<Position>,
    /// The last event that was accepted since the last commit.
    accepted: Option<Position>,
    log: Option<LogId>,
    is_known_to_be_apart: bool,
    is_in_transaction: bool,
    with_pending: Vec<usize>,
    pending_bytes: usize,
    uncommitted_bytes: usize,
}

impl<T: Target> DatabaseSink<T> {
    pub fn new(mut target: T, settings: &Settings, context: &Context) -> Result<Self> {
        // This waits for a commit whose answer was lost.
        let stored = begin(&mut target)?;
        let records = Records::load(&mut target)?;
        target.commit(None)?;
        Ok(Self {
            target,
            context: context.clone(),
            settings: settings.clone(),
            records,
            places: PerTable::default(),
            stored,
            accepted: None,
            log: stored.map(|position| position.log),
            is_known_to_be_apart: false,
            is_in_transaction: false,
            with_pending: Vec::new(),
            pending_bytes: 0,
            uncommitted_bytes: 0,
        })
    }

    pub(crate) fn begin(&mut self) -> Result<()> {
        if !self.is_in_transaction && begin(&mut self.target)? != self.stored {
            return Err(Error::new(ErrorKind::Busy, "another process has moved this sink's position")
                .with_fix("run only one Rowcast from a state or data directory and its copies"));
        }
        self.is_in_transaction = true;
        Ok(())
    }

    /// Where DDL commits, the rows before it must not be committed without their position.
    pub(crate) fn make_way_for_ddl(&mut self) -> Result<()> {
        match self.accepted {
            Some(position) if T::DDL_COMMITS => self.flush(position).and_then(|()| self.begin()),
            _ => Ok(()),
        }
    }

    pub(crate) fn warn(&self, message: String, fix: &str) {
        self.context.observer.notice(&Finding::warning(message).with_fix(fix));
    }

    pub(crate) fn layout(&self, copy: &Copy) -> Result<Layout> {
        let marker = self.context.marks_deletes.then_some(&*self.settings.deleted_column);
        Layout::new(&copy.name, &copy.shape, self.settings.dialect, marker)
    }

    #[inline]
    fn place_of(&mut self, table: &Arc<Table>, log: LogId) -> Result<usize> {
        if let Some(place) = *self.places.get(table, |_| None) {
            return Ok(place);
        }
        self.begin()?;
        if !std::mem::replace(&mut self.is_known_to_be_apart, true) && self.target.is_source_of(log)? {
            return Err(loops());
        }
        if self.log.replace(log).is_some_and(|last| last != log) {
            self.records.forget_ids();
        }
        let place = self.follow(table)?;
        *self.places.get(table, |_| None) = Some(place);
        Ok(place)
    }

    #[inline]
    fn gather(&mut self, place: usize, event: &Event<'_>, op: Op, before: &[u8], after: &[u8]) -> Result<()> {
        let pending = &mut self.records.all[place].pending;
        if pending.is_empty() {
            self.with_pending.push(place);
        }
        let bytes = pending.bytes();
        pending.push(event, op, before, after);
        self.pending_bytes += pending.bytes() - bytes;
        if self.pending_bytes > MOST_PENDING_BYTES { self.write_all() } else { Ok(()) }
    }

    #[inline]
    fn apply(&mut self, event: &Event<'_>) -> Result<()> {
        let Some(table) = event.change.table() else {
            return if let Change::Ddl(ddl) = &event.change { self.follow_ddl(ddl) } else { Ok(()) };
        };
        let place = self.place_of(table, event.position.log)?;
        match &event.change {
            Change::Insert { after, .. } => self.gather(place, event, Op::Insert, &[], after.encoded()),
            Change::Read { row, .. } => self.gather(place, event, Op::Read, &[], row.encoded()),
            Change::Update { before, after, .. } => {
                let before = before.as_ref().map_or(&[][..], |row| row.encoded());
                self.gather(place, event, Op::Update, before, after.encoded())
            }
            Change::Delete { before, .. } if self.context.deletes != Deletes::Never => {
                self.gather(place, event, Op::Delete, before.encoded(), &[])
            }
            Change::Truncate { .. } => self.truncate(place, event.unit.time),
            Change::SnapshotBegin { .. } => self.begin_snapshot(place),
            Change::SnapshotEnd { .. } => self.end_snapshot(place, event.unit.time),
            _ => Ok(()),
        }
    }

    fn write_all(&mut self) -> Result<()> {
        std::mem::take(&mut self.with_pending).into_iter().try_for_each(|place| self.write(place))
    }

    pub(crate) fn write(&mut self, place: usize) -> Result<()> {
        let pending = std::mem::take(&mut self.records.all[place].pending);
        if pending.is_empty() {
            return Ok(());
        }
        self.begin()?;
        self.pending_bytes -= pending.bytes();
        self.uncommitted_bytes += pending.bytes();
        let (record, mut changes) = (&self.records.all[place], pending.changes());
        let (shape, layout) = (record.newest().shape.clone(), self.layout(record.newest())?);
        let failed = |error: Error| error.during(format_args!("cannot write to {}", record.live.name));
        let most_refused = if self.context.refusals.parks() { usize::MAX } else { 1 };
        let written = Writer::new(&mut self.target, &layout)
            .and_then(|writer| writer.write(&changes, record.is_wary, most_refused))
            .map_err(failed)?;
        let refusal = |(change, reason)| pending.refusal(change, &shape, failed(reason));
        self.context.refusals.refuse(written.refused.into_iter().map(refusal).collect())?;

        // The rows that are about to be replaced are kept current, as far as they allow it.
        changes.retain(|change| change.op != Op::Read);
        if record.replacement.is_some() && record.live.shape == shape && !changes.is_empty() {
            let live = self.layout(&record.live)?;
            Writer::new(&mut self.target, &live)
                .and_then(|writer| writer.write(&changes, true, 1))
                .map_err(failed)?;
        }
        let record = &mut self.records.all[place];
        record.is_wary = written.found_new_rows;
        if written.lacked_rows && !std::mem::replace(&mut record.has_lacked_rows, true) {
            let message = format!(
                "{} lacks a row that was updated, and the update leaves large values out, so the row stays missing",
                record.live.name
            );
            self.warn(message, "take a snapshot of the table, unless one is under way");
        }
        Ok(())
    }

    fn truncate(&mut self, place: usize, time: UnixMicros) -> Result<()> {
        self.begin()?;
        self.write(place)?;
        let record = &self.records.all[place];
        let replacement = record.replacement.as_ref().map(|replacement| &replacement.copy);
        for copy in replacement.into_iter().chain([&record.live]) {
            let layout = self.layout(copy)?;
            match layout.has_marker() {
                true => self
                    .target
                    .open(&layout)
                    .and_then(|table| self.target.mark_all(&table, &time_text(time)))?,
                false => self.target.empty(&layout.name, true)?,
            }
        }
        Ok(())
    }
}

pub fn loops() -> Error {
    Error::usage(
        "the destination is the source itself, so each change would be captured and written for ever",
    )
    .with_fix("name another database")
}

fn begin(target: &mut impl Target) -> Result<Option<Position>> {
    target.begin()?.map(|text| text.parse().map_err(|error: Error| damaged(error.cause))).transpose()
}

impl<T: Target> Sink for DatabaseSink<T> {
    fn stored(&self) -> Stored {
        self.stored.map_or(Stored::Nothing, Stored::Through)
    }

    fn accept(&mut self, event: &Event<'_>) -> Result<()> {
        self.apply(event)?;
        self.accepted = Some(event.position);
        Ok(())
    }

    fn keeps_units_whole(&self) -> bool {
        true
    }

    fn keeps_tables(&self) -> bool {
        true
    }

    fn is_full(&self) -> bool {
        self.pending_bytes + self.uncommitted_bytes > ENOUGH_BYTES
    }

    fn flush(&mut self, through: Position) -> Result<()> {
        self.begin()?;
        self.write_all()?;
        if self.log.replace(through.log).is_some_and(|last| last != through.log) {
            self.records.forget_ids();
        }
        self.records.save(&mut self.target)?;
        self.target.commit(Some(&through.to_string()))?;
        self.accepted = None;
        (self.stored, self.is_in_transaction, self.uncommitted_bytes) = (Some(through), false, 0);
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        self.target.idle();
        Ok(())
    }

    fn close(mut self: Box<Self>, is_last: bool) -> Result<()> {
        if !is_last {
            return Ok(());
        }
        self.begin()?;
        for place in 0..self.records.all.len() {
            if self.abandon_replacement(place)? {
                let name = &self.records.all[place].live.name;
                self.warn(
                    format!("{name} keeps its old rows, as its snapshot did not end"),
                    "take another snapshot",
                );
            }
        }
        self.target.forget()?;
        self.target.commit(None)
    }
}
