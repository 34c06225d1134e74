//! Where a session starts: at the journal's end, or where the change log left off.

use std::time::Duration;

use rowcast_capture::Capture;
use rowcast_model::{ErrorKind, Filter, Result};

use super::journal::{self, Resume};
use super::known::{Arrival, KnownTables};
use super::objects::{self, locked, reading};
use super::readers::{self, Wants};
use super::session::FirebirdSession;
use super::{check, coverage};

const FILTER_NOTE: &str = "firebird/filter";
const SETTLING_PAUSE: Duration = Duration::from_millis(20);

impl FirebirdSession {
    pub(super) fn find_start(&mut self, capture: &mut Capture) -> Result<()> {
        if let Some(problem) = reading(&mut self.connection, check::lack_of_rights)? {
            return Err(problem.into());
        }
        let Some(resume) = Resume::load(capture)? else { return self.join(capture) };
        self.tables = KnownTables::load(capture)?;
        objects::installation(&mut self.connection)?;
        match reading(&mut self.connection, |connection| resume.view(connection, &self.reader)) {
            Err(error) if matches!(error.kind, ErrorKind::Gap | ErrorKind::Busy) && !self.is_durable => {
                self.rejoin(capture)
            }
            outcome => outcome.and_then(|_| self.come_back(resume, capture)),
        }
    }

    /// Installs what is missing, and registers the reader at a cut after which no change can pass unseen.
    fn join(&mut self, capture: &mut Capture) -> Result<()> {
        let wants = Wants::of(&self.watch.filter, capture)?;
        let database_id = objects::install(&mut self.connection)?;
        self.is_registered = true;
        locked(&mut self.connection, |connection| {
            let were_idle = readers::register(connection, &self.reader, self.is_durable, &wants)?;
            if were_idle { coverage::unsettle(connection) } else { Ok(()) }
        })?;
        self.watch.follow(&mut self.connection, capture, true)?;
        while !self.watch.is_settled() {
            capture.stop.sleep(SETTLING_PAUSE);
            capture.stop.check()?;
            self.watch.follow(&mut self.connection, capture, false)?;
        }
        let (cut, token) = locked(&mut self.connection, journal::make_cut)?;
        self.resume = Resume { database_id, cut, token };
        self.resume.store(capture)?;
        capture.store(FILTER_NOTE, &self.watch.filter)?;
        self.tables.adopt(&self.watch, Arrival::AtStart, capture)
    }

    /// Joins in place of a lease that has ended.
    fn rejoin(&mut self, capture: &mut Capture) -> Result<()> {
        let present = reading(&mut self.connection, super::definition::table_names)?;
        let is_there = |stored: &str| present.iter().any(|(name, _)| name == stored);
        // The rest are forgotten in silence, as their layouts may be of another installation.
        self.tables
            .drop_missing(capture, |note| (!is_there(&note.definition.stored_name)).then_some(false))?;
        self.join(capture)?;
        for table in self.tables.definitions() {
            capture.snapshot_again(
                &table.stored_name,
                &table.name,
                "Rowcast could not renew its lease in time",
            )?;
        }
        Ok(())
    }

    /// Takes up a filter that has changed. The tables follow once the journal is read to its end.
    fn come_back(&mut self, resume: Resume, capture: &mut Capture) -> Result<()> {
        (self.resume, self.is_registered) = (resume, true);
        let filter = &self.watch.filter;
        self.tables.drop_missing(capture, |note| filter.passes(&note.definition.name).then_some(true))?;
        self.old_filter = capture.load::<Filter>(FILTER_NOTE)?.filter(|old| old != filter);
        Wants::of(filter, capture)?.publish(&mut self.connection, &self.reader)?;
        self.watch.follow(&mut self.connection, capture, true).map(drop)
    }

    pub(super) fn adopt_tables(&mut self, capture: &mut Capture) -> Result<()> {
        let Some(old_filter) = self.old_filter.take() else {
            return self.tables.adopt(&self.watch, Arrival::Made, capture);
        };
        capture.store(FILTER_NOTE, &self.watch.filter)?;
        self.tables.adopt(&self.watch, Arrival::AfterFilter(&old_filter), capture)
    }
}
