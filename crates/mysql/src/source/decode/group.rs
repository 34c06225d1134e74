//! The group that is being read, and the ways in which it ends.

use rowcast_capture::Capture;
use rowcast_log::{Savepoint, Transaction};
use rowcast_model::{Result, Scn, TableName, UnixMicros};

use super::Decoder;
use super::savepoints::Savepoints;
use crate::source::binlog::{Event, Gtid, Opening, Place, prepared_name};

pub struct Group {
    pub opening: Opening,
    pub start: Place,
    pub events: Transaction,
    /// Otherwise it is in the log already.
    pub is_wanted: bool,
    beginning: Savepoint,
    savepoints: Savepoints<Savepoint>,
    /// The tables that foreign keys may have changed, each with the table that began it.
    pub cascaded: Vec<(TableName, TableName)>,
    /// The lost tables whose rows it had.
    pub dropped: Vec<TableName>,
}

impl Group {
    #[inline]
    pub fn new(opening: Opening, start: Place, events: Transaction, is_wanted: bool) -> Self {
        let (beginning, (savepoints, cascaded, dropped)) = (events.savepoint(), Default::default());
        Self { opening, start, events, is_wanted, beginning, savepoints, cascaded, dropped }
    }

    pub fn set_savepoint(&mut self, name: String) {
        self.savepoints.set(name, self.events.savepoint());
    }

    pub fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let point = self.savepoints.roll_back_to(name)?.unwrap_or(self.beginning);
        self.events.roll_back_to(point)
    }

    pub fn roll_back(&mut self) -> Result<()> {
        self.events.roll_back_to(self.beginning)
    }

    fn is_empty(&self) -> bool {
        self.events.is_empty() && self.cascaded.is_empty() && self.dropped.is_empty()
    }
}

impl Decoder {
    #[inline]
    pub(super) fn open_group(&mut self) -> Result<&mut Group> {
        match self.group {
            Some(ref mut group) => Ok(group),
            None => Err(self.damaged()),
        }
    }

    #[inline]
    pub(super) fn commit(&mut self, capture: &mut Capture, last: &Event<'_>) -> Result<()> {
        let Some(group) = self.group.take() else { return Err(self.damaged()) };
        let Group { opening, start, events, cascaded, .. } = group;
        self.is_committing = !self.is_replaying;
        self.last_commit_time = opening.time.unwrap_or(UnixMicros(i64::from(last.unix_seconds) * 1_000_000));
        if !events.is_empty() && !self.is_replaying {
            // The log makes a checkpoint before it takes in a large transaction.
            if events.is_large() {
                self.resume.store(capture)?;
            }
            let scn = Scn(capture.writer.head().scn.0 + 1);
            capture.writer.commit(events, scn, start.as_xid(), self.last_commit_time)?;
        }
        for (child, parent) in &cascaded {
            self.history.set_cascaded_from(child, Some(parent));
        }
        self.note_read(opening.gtid);
        Ok(())
    }

    #[inline]
    fn note_read(&mut self, gtid: Gtid) {
        if !self.is_replaying || self.resume.described_from.is_some() {
            self.resume.has_gtids = gtid != Gtid::Anonymous;
            self.resume.gtids.add(gtid);
        }
    }

    /// The rows wait for another group, which commits them or rolls them back.
    pub(super) fn prepare(&mut self, capture: &mut Capture, event: &Event<'_>) -> Result<()> {
        let (commits, name) = prepared_name(event.body).ok_or_else(|| self.damaged())?;
        let Some(group) = self.group.take_if(|group| group.is_wanted && !commits) else {
            return self.commit(capture, event);
        };
        self.note_read(group.opening.gtid.clone());
        self.resume.prepared.insert(name.clone(), (!group.is_empty()).then_some(group.start));
        if !group.is_empty() {
            self.spoil_window();
            self.prepared.insert(name, group);
        }
        Ok(())
    }

    pub(super) fn end_prepared(
        &mut self,
        capture: &mut Capture,
        event: &Event<'_>,
        name: &str,
        commits: bool,
    ) -> Result<()> {
        if self.is_replaying {
            return self.commit(capture, event);
        }
        let (is_known, prepared) = (self.resume.prepared.contains_key(name), self.prepared.remove(name));
        let mut missed = Vec::new();
        if commits && !is_known {
            missed.extend(self.history.all().map(|entry| entry.name.clone()));
        } else if let Some(prepared) = prepared.filter(|_| commits) {
            self.spoil_window();
            let group = self.open_group()?;
            (group.events, group.cascaded, missed) = (prepared.events, prepared.cascaded, prepared.dropped);
        }
        self.commit(capture, event)?;
        self.resume.prepared.remove(name);
        for table in missed {
            self.history
                .want_snapshot(&table, "an XA transaction has committed whose rows Rowcast could not read");
        }
        Ok(())
    }

    pub(super) fn spoil_window(&mut self) {
        self.window = None;
    }
}
