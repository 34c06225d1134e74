//! The plan that a script leaves at central. A table keeps its id, and so its rows' versions, for as long
//! as its rows keep their keys.

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};

use super::Script;
use crate::engine::Database;
use crate::manage::tables::new_table_id;
use crate::{ColumnType, Journal, Plan, Table, TableId, TableShape};

pub(super) const UNCHANGED: &str = "nothing has been changed";

/// A script's directives, by table.
pub(super) struct Declared {
    renamed: Vec<(TableId, String)>,
    pub rekeyed: Vec<TableId>,
}

impl Declared {
    pub fn by(script: &Script, plan: &Plan) -> Result<Self> {
        let id = |name: &String| {
            plan.table_named(name).map(|table| table.id).ok_or_else(|| {
                let cause =
                    format!("{} declares a change of {name:?}, which is no replicated table", script.name);
                Error::new(ErrorKind::NotFound, cause).with_fix("give the name that it has before the script")
            })
        };
        let renamed = script.renames.iter().map(|(old, new)| Ok((id(old)?, new.clone())));
        Ok(Self {
            renamed: renamed.collect::<Result<_>>()?,
            rekeyed: script.rekeys.iter().map(id).collect::<Result<_>>()?,
        })
    }

    fn new_name(&self, table: &Table) -> Option<&str> {
        self.renamed.iter().find(|(id, _)| *id == table.id).map(|(_, name)| name.as_str())
    }
}

/// `names_before` are those of all tables, replicated or not.
pub(super) fn plan_after(
    db: &mut dyn Database,
    old: &Plan,
    declared: &Declared,
    names_before: &[String],
) -> Result<(Plan, Vec<Finding>)> {
    let (mut plan, mut findings) = (Plan { upgrades: old.upgrades + 1, ..old.without_tables() }, Vec::new());
    if plan.journal(Journal::UPGRADES).is_none() {
        plan.journals.push(Journal::named(Journal::UPGRADES));
    }
    let names: Vec<&str> =
        old.tables.iter().map(|table| declared.new_name(table).unwrap_or(table.name())).collect();
    let shapes = if names.is_empty() { Vec::new() } else { db.describe(&names)? };
    let renamed = old.tables.iter().zip(&shapes).filter(|(table, _)| declared.new_name(table).is_some());
    let taken: Vec<String> = renamed.filter_map(|(_, found)| Some(found.as_ref()?.name.clone())).collect();
    let mut gone = None;
    for (table, found) in old.tables.iter().zip(shapes) {
        let shape = match (declared.new_name(table), found) {
            (Some(_), Some(found)) if taken.iter().filter(|name| **name == found.name).count() == 1 => found,
            (Some(new), _) => {
                return Err(Error::failed(format!(
                    "the script does not rename {:?} to {new:?}",
                    table.name()
                ))
                .with_fix(format!("mend it, or its line `-- rowcast:renames`; {UNCHANGED}")));
            }
            (None, Some(found)) if !taken.contains(&found.name) => {
                TableShape { name: table.name().into(), ..found }
            }
            (None, _) => {
                let message = format!("the table {:?} is gone, and so is no longer replicated", table.name());
                findings.push(Finding::warning(message));
                gone = Some(table.name());
                continue;
            }
        };
        if shape.name != table.name() {
            plan.former_names.retain(|(name, _)| name != table.name());
            plan.former_names.push((table.name().into(), table.id));
        }
        let id = if declared.rekeyed.contains(&table.id) { new_table_id(db) } else { table.id };
        require_usable(table, &shape, id == table.id)?;
        plan.tables.push(Table { id, shape, ..table.clone() });
    }
    let is_new = |name: &String| !names_before.contains(name) && !taken.contains(name);
    if let Some((gone, new)) = gone.zip(db.table_names()?.into_iter().find(is_new)) {
        return Err(Error::failed(format!(
            "the script takes away the table {gone:?} and makes {new:?}, which may be the same table"
        ))
        .with_fix(format!(
            "{UNCHANGED}; add a line `-- rowcast:renames OLD to NEW` for each table that it renames, and drop tables in a script of their own"
        )));
    }
    Ok((plan, findings))
}

fn require_usable(table: &Table, shape: &TableShape, keeps_keys: bool) -> Result<()> {
    let name = table.name();
    if shape.key.is_empty() || table.route_by.as_ref().is_some_and(|column| shape.column(column).is_none()) {
        return Err(Error::failed(format!(
            "the script leaves the table {name:?} with no primary key, or without the column that it is routed by"
        ))
        .with_fix(format!("mend the script; {UNCHANGED}")));
    }
    if let Some(counter) = table.counters.iter().find(|column| shape.column(column).is_none()) {
        return Err(Error::failed(format!(
            "the script drops or renames {counter:?}, which is a counter of {name:?}"
        ))
        .with_fix(format!(
            "{UNCHANGED}; first add the table again with --conflict merge, and without that --counter"
        )));
    }
    if keeps_keys && !has_same_key(&table.shape, shape) {
        return Err(Error::failed(format!(
            "the script gives the table {name:?} another key, which would undo the changes that are pending at other sites"
        ))
        .with_fix(format!("{UNCHANGED}; sync every site, and add the line `-- rowcast:rekeys {name}`")));
    }
    Ok(())
}

/// A key column that is only renamed keeps its place.
fn has_same_key(old: &TableShape, new: &TableShape) -> bool {
    let parts = || old.key.iter().zip(&new.key).map(|(&a, &b)| (&old.columns[a], &new.columns[b]));
    old.key.len() == new.key.len()
        && (old.key == new.key || parts().all(|(a, b)| a.name == b.name))
        && parts().all(|(a, b)| is_spelt_alike(a.kind, b.kind))
}

/// Whether a key may keep its form. The census sees whether each one has.
fn is_spelt_alike(a: ColumnType, b: ColumnType) -> bool {
    use ColumnType::{Any, Binary, Boolean, Float, Integer};
    let form =
        |kind| (matches!(kind, Boolean | Integer { .. }), matches!(kind, Float { .. }), kind == Binary);
    a == Any || b == Any || form(a) == form(b)
}
