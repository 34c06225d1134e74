//! What one sink leaves out, and what it renames.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use rowcast_model::{Change, Ddl, Error, Event, PerTable, Result, Table, TableName};

use crate::Renames;

const OP_NAMES: [&str; 5] = ["insert", "update", "delete", "truncate", "ddl"];

/// The kinds of change that a sink gets. A snapshot is never left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ops([bool; 5]);

impl Default for Ops {
    fn default() -> Self {
        Self([true; 5])
    }
}

impl FromStr for Ops {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let wrong = |cause| Error::usage(cause).with_fix(format!("list some of {}", OP_NAMES.join(", ")));
        let mut ops = [false; 5];
        for name in list.split([',', ' ']).map(str::trim).filter(|name| !name.is_empty()) {
            let place = OP_NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
            ops[place.ok_or_else(|| wrong("one of these is not a kind of change"))?] = true;
        }
        if ops.contains(&true) { Ok(Self(ops)) } else { Err(wrong("the list is empty")) }
    }
}

impl Ops {
    pub fn has_deletes(self) -> bool {
        self.0[2]
    }

    #[inline]
    fn passes(self, change: &Change<'_>) -> bool {
        let [inserts, updates, deletes, truncates, ddl] = self.0;
        match change {
            Change::Insert { .. } => inserts,
            Change::Update { .. } => updates,
            Change::Delete { .. } => deletes,
            Change::Truncate { .. } => truncates,
            Change::Ddl(_) => ddl,
            _ => true,
        }
    }
}

pub(crate) struct Shaper {
    ops: Ops,
    renames: Arc<Renames>,
    renamed: PerTable<Result<Arc<Table>>>,
    /// The source's table behind each name that has been sent.
    owners: HashMap<TableName, Arc<Table>>,
    /// `Begin` waits until the unit has something for the sink.
    is_begin_held: bool,
}

impl Shaper {
    pub fn new(ops: Ops, renames: Arc<Renames>) -> Self {
        Self { ops, renames, renamed: PerTable::default(), owners: HashMap::new(), is_begin_held: false }
    }

    #[inline]
    pub fn shape(&mut self, event: &Event<'_>, mut send: impl FnMut(&Event<'_>) -> Result<()>) -> Result<()> {
        match &event.change {
            Change::Begin => {
                self.is_begin_held = true;
                return Ok(());
            }
            Change::Commit if std::mem::take(&mut self.is_begin_held) => return Ok(()),
            change if !self.ops.passes(change) => return Ok(()),
            _ => {}
        }
        if std::mem::take(&mut self.is_begin_held) {
            send(&event.begin())?;
        }
        if !self.renames.renames_tables() {
            return send(event);
        }
        let change = match (&event.change, event.change.table()) {
            (Change::Ddl(ddl), _) => Change::Ddl(Box::new(rename_in_ddl(&self.renames, ddl))),
            (change, Some(table)) => {
                let renamed = self.renamed.get(table, |_| rename(&self.renames, &mut self.owners, table));
                change.clone().with_table(renamed.as_ref().map_err(Error::clone)?)
            }
            (change, None) => change.clone(),
        };
        send(&Event { position: event.position, unit: event.unit, change })
    }
}

fn rename(
    renames: &Renames,
    owners: &mut HashMap<TableName, Arc<Table>>,
    table: &Arc<Table>,
) -> Result<Arc<Table>> {
    let name = renames.table(&table.name);
    let is_another =
        |other: &Arc<Table>| other.name != table.name && (other.id.is_none() || other.id != table.id);
    if let Some(other) = owners.insert(name.clone(), table.clone()).filter(is_another) {
        let cause = format!("the tables {} and {} would both be sent as {name}", other.name, table.name);
        return Err(Error::failed(cause).with_fix("rename them apart, or give each a sink of its own"));
    }
    Ok(Arc::new(Table { name, ..Table::clone(table) }))
}

/// The statement's text stays as it was typed.
fn rename_in_ddl(renames: &Renames, ddl: &Ddl) -> Ddl {
    let (schema, table) = match (&ddl.schema, &ddl.table) {
        (Some(schema), Some(table)) => {
            let TableName { schema, table } = renames.table(&TableName::new(schema, table));
            (Some(schema), Some(table))
        }
        (schema, table) => (schema.as_deref().map(|schema| renames.schema(schema).to_owned()), table.clone()),
    };
    Ddl { schema, table, former: ddl.former.as_ref().map(|former| renames.table(former)), ..ddl.clone() }
}
