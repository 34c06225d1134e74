//! `ADD` and `DROP SUPPLEMENTAL LOG DATA`, as a change of the triggers.

use std::time::Duration;

use rowcast_capture::{Capture, Finding, SupplementalChange, SupplementalLevel};
use rowcast_model::{ErrorKind, Filter, Result};

use crate::database::{Database, Patience};
use crate::failure::{Failure, Outcome};
use crate::readers::{Reader, Wants};
use crate::schema::{self, Schema, table_name};
use crate::start::{self, Resume};

const PATIENCE: Patience = Patience::For(Duration::from_secs(2));

/// The inner error refuses the change. That, and a busy database, leave all as it was.
pub fn change(
    database: &Database,
    reader: &Reader,
    resume: &Resume,
    filter: &Filter,
    capture: &mut Capture,
    change: &SupplementalChange,
) -> Outcome<Result<Vec<Finding>>> {
    let schema = database.read(PATIENCE, || Schema::read(database, std::slice::from_ref(filter)))?;
    let table = match change.find_table(&schema::naming(), &schema.tables, |table| table_name(&table.name)) {
        Ok(table) => table,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (mut logging, mut wants) = (capture.supplemental_logging()?, Wants::of(filter, capture)?);
    let (before, is_all) = (wants.clone(), change.level == SupplementalLevel::All);
    match table {
        None => {
            logging = logging.after(change);
            wants.old_rows.all = logging.all;
        }
        Some(table) if is_all => wants.old_rows.set(&table.name, change.add),
        Some(_) => {}
    }
    if wants != before {
        match start::change_wants(database, reader, resume, &wants, PATIENCE) {
            Err(Failure::Explained(refusal)) if refusal.kind == ErrorKind::Failed => {
                return Ok(Err(refusal));
            }
            outcome => drop(outcome?),
        }
    }
    capture.store_supplemental_logging(logging)?;
    wants.old_rows.store_names(capture)?;
    capture.writer.sync()?;

    let finding = match table.map(|table| (table_name(&table.name), table.is_keyless())) {
        _ if !is_all => {
            Some(Finding::ok("in SQLite, every change carries its key, or else the whole old row"))
        }
        Some((name, true)) => {
            Some(Finding::ok(format!("{name} has no key, so its changes always carry the whole old row")))
        }
        Some((name, false)) if logging.all && !change.add => Some(
            Finding::warning(format!("{name} still logs all columns, as the whole database does"))
                .with_fix("ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS"),
        ),
        _ => None,
    };
    Ok(Ok(Vec::from_iter(finding)))
}
