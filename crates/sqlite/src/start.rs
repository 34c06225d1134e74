//! Where a session starts: at the journal's end, or where the change log left off.

use rowcast_capture::Capture;
use rowcast_model::Filter;
use serde::{Deserialize, Serialize};

use crate::coverage::Coverage;
use crate::database::{Database, Patience};
use crate::failure::Outcome;
use crate::journal::{self, Anchor, Op};
use crate::layouts::Origin;
use crate::objects;
use crate::readers::{Reader, Wants};
use crate::schema::{Schema, table_name};

const RESUME_NOTE: &str = "sqlite/resume";
const FILTER_NOTE: &str = "sqlite/filter";

/// How far the change log has got.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    pub database_id: String,
    pub anchor: Anchor,
    /// As it was when the journal ended at the anchor.
    pub schema_version: i64,
}

impl Resume {
    pub fn load(capture: &Capture) -> Outcome<Option<Self>> {
        Ok(capture.load(RESUME_NOTE)?)
    }

    pub fn store(&self, capture: &mut Capture) -> Outcome<()> {
        Ok(capture.store(RESUME_NOTE, self)?)
    }
}

/// Installs what is missing and registers the reader at the journal's end.
pub fn join(
    database: &Database,
    reader: &Reader,
    filter: &Filter,
    capture: &mut Capture,
) -> Outcome<(Resume, Schema)> {
    let wants = Wants::of(filter, capture)?;
    let (resume, schema) = database.write(Patience::Of(capture), || {
        let database_id = objects::install(database)?;
        let schema = cover_after(database, || reader.register(database, &wants))?;
        reader.acknowledge(database, journal::mark(database, Op::Start, None)?)?;
        let (anchor, schema_version) = (Anchor::at_end(database)?, database.schema_version()?);
        Ok((Resume { database_id, anchor, schema_version }, schema))
    })?;
    resume.store(capture)?;
    capture.store(FILTER_NOTE, filter)?;
    Ok((resume, schema))
}

/// Joins in place of a lease that has ended.
pub fn rejoin(
    database: &Database,
    reader: &Reader,
    filter: &Filter,
    capture: &mut Capture,
) -> Outcome<(Resume, Schema)> {
    let (resume, schema) = join(database, reader, filter, capture)?;
    for table in schema.tables_in(filter) {
        capture.snapshot_again(table, &table_name(table), "Rowcast could not renew its lease in time")?;
    }
    Ok((resume, schema))
}

/// Checks that nothing after `resume` is lost, and takes up a filter that has changed.
pub fn come_back(
    database: &Database,
    reader: &Reader,
    filter: &Filter,
    resume: &Resume,
    capture: &mut Capture,
) -> Outcome<Schema> {
    let (mut schema, served) = database.read(Patience::Of(capture), || {
        objects::installation(database)?;
        reader.verify(database, &resume.database_id, resume.anchor)?;
        Ok((Schema::read(database, std::slice::from_ref(filter))?, reader.wants(database)?))
    })?;
    let wants = Wants::of(filter, capture)?;
    if served != wants {
        schema = change_wants(database, reader, resume, &wants, Patience::Of(capture))?;
    }
    if let Some(old_filter) = capture.load::<Filter>(FILTER_NOTE)?.filter(|old| old != filter) {
        for table in schema.tables_in(filter).filter(|table| !old_filter.passes(&table_name(table))) {
            capture.snapshot_again(table, &table_name(table), "it was outside the filter until now")?;
        }
        capture.store(FILTER_NOTE, filter)?;
    }
    Ok(schema)
}

pub fn change_wants(
    database: &Database,
    reader: &Reader,
    resume: &Resume,
    wants: &Wants,
    patience: Patience,
) -> Outcome<Schema> {
    database.write(patience, || {
        reader.verify(database, &resume.database_id, resume.anchor)?;
        cover_after(database, || reader.set_wants(database, wants))
    })
}

/// Changes what readers want. The triggers are renewed before as well as after, to tell tables that
/// are new from those that are newly wanted.
fn cover_after(database: &Database, change: impl FnOnce() -> Outcome<()>) -> Outcome<Schema> {
    Coverage::renew(database, Origin::Created)?;
    change()?;
    Ok(Coverage::renew(database, Origin::Wanted)?.schema)
}
