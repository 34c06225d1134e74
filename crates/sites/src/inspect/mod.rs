//! What people ask of a site: how it stands, its tables, its conflicts, and the past of a row.

mod disputes;
mod history;
mod survey;

use std::sync::Arc;

use rowcast_model::{Error, ErrorKind, Result};

pub use self::disputes::{CONFLICT_STATUSES, Dispute, disputes, resolve_as_seen, retry_parked};
pub use self::history::{Possession, RowHistory, Sighting, recent_changes, row_history, row_now};
pub use self::survey::{Survey, survey};
use crate::engine::{Database, Lookup};
use crate::site::look;
use crate::{Key, Plan, Table, row_as_json};

/// The plan, and the names of the tables that it lacks.
pub fn tables(db: &mut dyn Database) -> Result<(Arc<Plan>, Vec<String>)> {
    look(db, |db, site| {
        let planned: std::collections::HashSet<_> = site.plan.tables.iter().map(Table::name).collect();
        let mut others = db.table_names()?;
        others.retain(|name| !planned.contains(name.as_str()));
        Ok((site.plan.clone(), others))
    })
}

fn lookup(db: &mut dyn Database) -> Result<&mut dyn Lookup> {
    let cause = format!("the journals of {} cannot be searched", db.location());
    db.lookup().ok_or_else(|| Error::new(ErrorKind::WrongState, cause))
}

/// As a JSON object.
fn read_row(db: &mut dyn Database, table: &Table, key: &Key) -> Result<Option<String>> {
    let mut found = None;
    db.read_rows(table, &[key], &mut |row| {
        if table.shape.key_of(&row) == *key {
            let columns = table.shape.columns.iter().zip(&row);
            let row = Vec::from_iter(
                columns.map(|(column, value)| crate::canonical(value, column.kind).into_owned()),
            );
            found = Some(row_as_json(&table.shape, &row));
        }
        Ok(())
    })?;
    Ok(found)
}
