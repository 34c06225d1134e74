//! `ADD` and `DROP SUPPLEMENTAL LOG DATA`, as a change of the triggers.

use rowcast_capture::{Capture, Finding, SupplementalChange, SupplementalLevel};
use rowcast_model::Result;

use super::definition::{self, Definition};
use super::objects::reading;
use super::readers::Wants;
use super::session::FirebirdSession;

impl FirebirdSession {
    /// The inner error refuses the change.
    pub(super) fn change_logging(
        &mut self,
        capture: &mut Capture,
        change: &SupplementalChange,
    ) -> Result<Result<Vec<Finding>>> {
        let tables =
            reading(&mut self.connection, |connection| Definition::read_all(connection, &self.watch.filter))?;
        let table = match change.find_table(&definition::naming(), &tables, |table| table.name.clone()) {
            Ok(table) => table,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (mut logging, mut wants) =
            (capture.supplemental_logging()?, Wants::of(&self.watch.filter, capture)?);
        let is_all = change.level == SupplementalLevel::All;
        match table {
            None => logging = logging.after(change),
            Some(table) if is_all => {
                wants.old_row_tables.retain(|name| *name != table.stored_name);
                wants.old_row_tables.extend(change.add.then(|| table.stored_name.clone()));
            }
            Some(_) => {}
        }
        wants.all_old_rows = logging.all;
        wants.publish(&mut self.connection, &self.reader)?;
        self.watch.forget_schema();
        self.watch.follow(&mut self.connection, capture, true)?;
        capture.store_supplemental_logging(logging)?;
        wants.store_old_row_tables(capture)?;
        capture.writer.sync()?;

        Ok(Ok(Vec::from_iter(match table {
            _ if !is_all => {
                Some(Finding::ok("in Firebird, every change carries its key, or else the whole old row"))
            }
            Some(Definition { name, key, .. }) if key.is_empty() => {
                Some(Finding::ok(format!("{name} has no key, so its changes always carry the whole old row")))
            }
            Some(Definition { name, .. }) if logging.all && !change.add => Some(
                Finding::warning(format!("{name} still logs all columns, as the whole database does"))
                    .with_fix("ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS"),
            ),
            _ => None,
        })))
    }
}
