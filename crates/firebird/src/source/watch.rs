//! When to look at the schema and at the other connections, and what was last seen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, StopFlag};
use rowcast_model::{ErrorKind, Filter, Result};

use super::coverage::{self, Cover, Coverage};
use super::objects::reading;
use crate::config::Config;
use crate::wire::{Connection, Datum};

const SCHEMA_EVERY: Duration = Duration::from_secs(1);
const UNSETTLED_EVERY: Duration = Duration::from_millis(100);
const OLD_CONNECTIONS_EVERY: Duration = Duration::from_secs(5);
/// So that every short transaction at the start does not draw a warning.
const WARN_AFTER: Duration = Duration::from_secs(1);

/// The application may change a table while its trigger is made.
const RETRIES: u32 = 3;

pub struct Watch {
    config: Arc<Config>,
    pub filter: Filter,
    pub coverage: Coverage,
    /// The schema that the triggers fit, and the one last seen.
    covered_schema: Datum,
    seen_schema: Datum,
    coverage_stamp: Datum,
    schema_at: Instant,
    looked_at: Instant,
    settled_at: Instant,
}

impl Watch {
    pub fn new(config: Arc<Config>, filter: Filter) -> Self {
        let now = Instant::now();
        Self {
            config,
            filter,
            coverage: Coverage::new(),
            covered_schema: Datum::Null,
            seen_schema: Datum::Null,
            coverage_stamp: Datum::Null,
            schema_at: now,
            looked_at: now,
            settled_at: now,
        }
    }

    pub fn ours(&self) -> impl Iterator<Item = &Cover> {
        self.coverage.values().filter(|cover| self.filter.passes(&cover.definition.name))
    }

    pub fn is_settled(&self) -> bool {
        self.ours().all(|cover| cover.doubts.is_settled())
    }

    /// Whether a snapshot of the table can be read now.
    pub fn is_ready(&self, table: &str) -> bool {
        self.covered_schema == self.seen_schema
            && self.coverage.get(table).is_none_or(|cover| cover.doubts.is_settled())
    }

    /// Has the next `follow` go through every table, as when what readers want has changed.
    pub fn forget_schema(&mut self) {
        self.covered_schema = Datum::Null;
    }

    pub fn has_new_schema(&self, connection: &mut Connection) -> Result<bool> {
        Ok(schema_stamp(connection)? != self.covered_schema)
    }

    /// Does what is due, or everything if it `is_urgent`. Returns whether the coverage has changed.
    pub fn follow(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
        is_urgent: bool,
    ) -> Result<bool> {
        let mut has_changed = false;
        if is_urgent || self.schema_at.elapsed() >= SCHEMA_EVERY {
            self.follow_schema(connection, &capture.stop, is_urgent)?;
            let stamp = stamp(connection, &["ROWCAST$TABLES"])?;
            if stamp != self.coverage_stamp {
                (self.coverage, self.coverage_stamp, has_changed) =
                    (reading(connection, coverage::load)?, stamp, true);
            }
        }
        if self.is_settled() {
            self.settled_at = Instant::now();
        }
        let every = if self.is_settled() { OLD_CONNECTIONS_EVERY } else { UNSETTLED_EVERY };
        let is_new = self.ours().any(|cover| !cover.doubts.has_looked);
        if (is_urgent || is_new || self.looked_at.elapsed() >= every)
            && self.ours().any(|cover| cover.doubts.needs_watching())
        {
            (self.coverage, self.looked_at, has_changed) =
                (coverage::look(connection)?, Instant::now(), true);
        }
        for cover in self.ours().filter(|_| has_changed) {
            let is_worth_telling = cover.doubts.is_settled() || self.settled_at.elapsed() >= WARN_AFTER;
            let doubts = cover.doubts.warnings(&cover.definition.name).filter(|_| is_worth_telling);
            doubts.chain(cover.definition.warnings()).for_each(|warning| capture.warn_once(warning));
        }
        Ok(has_changed)
    }

    /// A new trigger in the middle of a migration could collide with it, so this waits until the schema is at rest.
    fn follow_schema(&mut self, connection: &mut Connection, stop: &StopFlag, is_urgent: bool) -> Result<()> {
        let mut stamp = schema_stamp(connection)?;
        if stamp != self.covered_schema && (is_urgent || stamp == self.seen_schema) {
            let (mut is_stale, mut failures) = (!self.seen_schema.is_null(), 0);
            loop {
                // A connection that met a table during its change may go on seeing the old columns.
                if is_stale {
                    *connection = Connection::connect(&self.config, stop)?;
                }
                is_stale = match coverage::renew(connection) {
                    Ok(false) => break,
                    Ok(true) => false,
                    Err(error) if error.kind == ErrorKind::Failed && failures < RETRIES => true,
                    Err(error) => return Err(error),
                };
                failures += u32::from(is_stale);
                stamp = schema_stamp(connection)?;
            }
            self.covered_schema = stamp.clone();
        }
        (self.seen_schema, self.schema_at) = (stamp, Instant::now());
        Ok(())
    }
}

fn schema_stamp(connection: &mut Connection) -> Result<Datum> {
    stamp(connection, &["RDB$RELATIONS", "RDB$TRIGGERS", "RDB$RELATION_CONSTRAINTS", "RDB$RELATION_FIELDS"])
}

/// Changes with any row of the tables.
fn stamp(connection: &mut Connection, tables: &[&str]) -> Result<Datum> {
    let sum = |table| {
        format!("(SELECT COUNT(*) || '/' || COALESCE(SUM(RDB$RECORD_VERSION), 0) || ' ' FROM {table})")
    };
    let sql = format!("SELECT {} FROM RDB$DATABASE", crate::names::joined(tables.iter().map(sum), " || "));
    reading(connection, |connection| Ok(connection.value(&sql, &[])?))
}
