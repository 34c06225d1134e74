//! What one sink leaves out, and what it renames.

use std::str::FromStr;
use std::sync::Arc;

use rowcast_format::Format;
use rowcast_model::{Change, Ddl, Error, Event, PerTable, Result, Table, TableName};

use crate::owners::Owners;
use crate::{Context, Renames};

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
    owners: Owners,
    /// Debezium's format would make a truncate of it.
    drops_snapshot_begin: bool,
    /// `Begin` waits until the unit has something for the sink.
    is_begin_held: bool,
}

impl Shaper {
    /// A sink that `keeps_tables` needs DDL to follow them, whatever `ops` says.
    pub fn new(ops: Ops, context: &Context, keeps_tables: bool) -> Result<Self> {
        let [inserts, updates, deletes, truncates, ddl] = ops.0;
        Ok(Self {
            ops: Ops([inserts, updates, deletes, truncates, ddl || keeps_tables]),
            renames: context.renames.clone(),
            renamed: PerTable::default(),
            owners: Owners::open(context)?,
            drops_snapshot_begin: !truncates && !keeps_tables && context.format != Format::Native,
            is_begin_held: false,
        })
    }

    #[inline]
    pub fn shape(&mut self, event: &Event<'_>, mut send: impl FnMut(&Event<'_>) -> Result<()>) -> Result<()> {
        if let Change::Ddl(ddl) = &event.change {
            self.release_names(ddl)?;
        }
        match &event.change {
            Change::SnapshotBegin { .. } if self.drops_snapshot_begin => return Ok(()),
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
        let rename = |owners: &mut Owners, table: &Arc<Table>| match owners.claim(table)? {
            name if name == table.name => Ok(table.clone()),
            name => Ok(Arc::new(Table { name, ..Table::clone(table) })),
        };
        let renamed =
            event.change.table().map(|table| self.renamed.get(table, |_| rename(&mut self.owners, table)));
        let change = match (&event.change, renamed) {
            (_, Some(Err(error))) => return Err(error.clone()),
            _ if !self.renames.renames_tables() => return send(event),
            (Change::Ddl(ddl), _) => Change::Ddl(Box::new(rename_in_ddl(&self.renames, ddl))),
            (change, Some(Ok(renamed))) => change.clone().with_table(renamed),
            (change, None) => change.clone(),
        };
        send(&Event { position: event.position, unit: event.unit, change })
    }

    fn release_names(&mut self, ddl: &Ddl) -> Result<()> {
        let Some(gone) = ddl.former.clone().or(ddl.table_name().filter(|_| ddl.command == "DROP TABLE"))
        else {
            return Ok(());
        };
        // A table that has only lost a partition claims its name again.
        self.renamed = PerTable::default();
        self.owners.release(&gone)
    }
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
