//! Keeps triggers on every table that a reader wants, and on no other.
//!
//! Whichever reader first sees a change of the schema renews the triggers for all of them. It leaves
//! a marker in the journal, so each reader learns of the change at the same place among the rows.

use std::collections::{BTreeMap, HashMap};

use rowcast_model::{Error, quote_identifier, reasons};

use crate::database::Database;
use crate::failure::Outcome;
use crate::journal::{self, Op};
use crate::layouts::{Layout, Origin};
use crate::schema::{self, Definition, Schema, StoredTrigger, table_name};
use crate::{objects, readers, triggers};

/// How the triggers differ from what the schema and the readers call for.
pub struct Coverage {
    pub schema: Schema,
    /// The layouts that are right as they are, by table.
    pub kept: HashMap<String, i64>,
    to_add: Vec<Layout>,
    /// Layouts whose triggers are right, but would be faster with new hints.
    to_tune: Vec<(i64, Layout)>,
    /// Layouts with no successor, each with the marker that says why.
    to_retire: Vec<(i64, Op)>,
    stale_triggers: Vec<String>,
}

impl Coverage {
    /// `first_origin` is given to a table that has no layout yet.
    pub fn survey(database: &Database, first_origin: Origin) -> Outcome<Self> {
        let schema = wanted_schema(database)?;
        let mut live: BTreeMap<_, _> =
            Layout::all_live(database)?.into_iter().map(|live| (live.1.table.name.clone(), live)).collect();
        let mut stored: HashMap<String, Vec<StoredTrigger>> = HashMap::new();
        for trigger in schema::stored_triggers(database)? {
            stored.entry(trigger.table.to_ascii_lowercase()).or_default().push(trigger);
        }

        let (mut kept, mut to_add, mut to_tune) = (HashMap::new(), Vec::new(), Vec::new());
        let names: HashMap<i64, String> = live.iter().map(|(name, (id, _))| (*id, name.clone())).collect();
        for table in &schema.tables {
            let on_table = stored.get(&table.name.to_ascii_lowercase()).map_or(&[][..], Vec::as_slice);
            // Triggers follow a table that is renamed.
            let mut made_for =
                on_table.iter().filter_map(|trigger| names.get(&triggers::layout_of(&trigger.name)?));
            let former_name = made_for.find(|name| **name != table.name).cloned();
            let Some((id, old)) = live.remove(&table.name) else {
                let missed = Some(reasons::MADE_UNCOVERED.into());
                to_add.push(Layout {
                    table: table.clone(),
                    origin: first_origin,
                    missed,
                    is_seamless: false,
                    former_name,
                });
                continue;
            };
            match judge(id, &old.table, table, on_table) {
                Verdict::Keep => drop(kept.insert(table.name.clone(), id)),
                Verdict::Tune => to_tune.push((id, Layout { table: table.clone(), ..old })),
                Verdict::Renew { missed, is_seamless } => to_add.push(Layout {
                    table: table.clone(),
                    origin: Origin::Replaces { layout: id, is_reshaped: old.table.shape() != table.shape() },
                    missed: missed.map(str::to_owned),
                    is_seamless,
                    former_name,
                }),
            }
        }
        let marker = |name: &str| if schema.has_table(name) { Op::Unwanted } else { Op::Dropped };
        let to_retire = live.into_iter().map(|(name, (id, _))| (id, marker(&name))).collect();
        let is_stale = |trigger: &StoredTrigger| {
            triggers::layout_of(&trigger.name).is_some_and(|id| kept.get(&trigger.table) != Some(&id))
        };
        let stale_triggers =
            stored.into_values().flatten().filter(is_stale).map(|stale| stale.name).collect();
        Ok(Self { schema, kept, to_add, to_tune, to_retire, stale_triggers })
    }

    pub fn is_complete(&self) -> bool {
        self.to_add.is_empty() && self.to_retire.is_empty() && self.stale_triggers.is_empty()
    }

    /// Puts the triggers right. Needs a write transaction.
    pub fn renew(database: &Database, first_origin: Origin) -> Outcome<Self> {
        let mut coverage = Self::survey(database, first_origin)?;
        for name in coverage.stale_triggers.drain(..) {
            objects::drop_trigger(database, &name)?;
        }
        for (id, marker) in coverage.to_retire.drain(..) {
            Layout::retire(database, id, journal::mark(database, marker, Some(id))?)?;
        }
        for (id, layout) in coverage.to_tune.drain(..) {
            layout.overwrite(database, id)?;
            create_triggers(database, id, &layout.table)?;
            coverage.kept.insert(layout.table.name, id);
        }
        for layout in coverage.to_add.drain(..) {
            let id = layout.save(database)?;
            let position = journal::mark(database, Op::Layout, Some(id))?;
            if let Origin::Replaces { layout: old, .. } = layout.origin {
                Layout::retire(database, old, position)?;
            }
            create_triggers(database, id, &layout.table)?;
            coverage.kept.insert(layout.table.name, id);
        }
        Ok(coverage)
    }
}

fn wanted_schema(database: &Database) -> Outcome<Schema> {
    let wants = readers::all_wants(database)?;
    let mut schema = Schema::read(database, &Vec::from_iter(wants.iter().map(|wants| wants.filter.clone())))?;
    for table in schema.tables.iter_mut().filter(|table| !table.is_keyless()) {
        let name = table_name(&table.name);
        table.keeps_old_rows =
            wants.iter().any(|wants| wants.old_rows.covers(&name.table) && wants.filter.passes(&name));
    }
    Ok(schema)
}

enum Verdict {
    Keep,
    Tune,
    Renew { missed: Option<&'static str>, is_seamless: bool },
}

fn judge(id: i64, old: &Definition, new: &Definition, on_table: &[StoredTrigger]) -> Verdict {
    let is_intact = triggers::generate(id, old).iter().all(|ours| on_table.iter().any(|on| on.sql == *ours));
    let is_ours = |trigger: &&StoredTrigger| triggers::layout_of(&trigger.name).is_some();
    let fire_before_ours: Vec<_> =
        on_table.iter().skip_while(|on| !is_ours(on)).filter(|on| !is_ours(on)).collect();
    let missed = if !is_intact {
        "it was rebuilt, one of its names changed, or Rowcast's triggers on it were removed"
    } else if !keeps_values(old, new) {
        "a change of its definition may have changed its rows"
    } else if fire_before_ours.iter().any(|trigger| new.is_keyless() || trigger.can_skip_others()) {
        "a new trigger on it may have hidden changes from Rowcast's"
    } else if old.without_hints() != new.without_hints() || !fire_before_ours.is_empty() {
        let as_before = Definition { keeps_old_rows: old.keeps_old_rows, ..new.without_hints() };
        let is_seamless = old.without_hints() == as_before && fire_before_ours.is_empty();
        return Verdict::Renew { missed: None, is_seamless };
    } else {
        return if old == new { Verdict::Keep } else { Verdict::Tune };
    };
    Verdict::Renew { missed: Some(missed), is_seamless: false }
}

/// Whether all that happened to the table is that columns were dropped, or that empty ones were added.
fn keeps_values(old: &Definition, new: &Definition) -> bool {
    let keeps_key = old.key_columns().map(|c| &old.columns[c]).eq(new.key_columns().map(|c| &new.columns[c]));
    let mut remaining = old.columns.iter();
    keeps_key
        && match new.columns.strip_prefix(old.columns.as_slice()) {
            // Some migration tools rebuild a table and then put its triggers back.
            Some([]) => old.sql == new.sql,
            _ if old.place != new.place => false,
            Some(added) => !added.iter().any(|column| column.fills_itself),
            None => new.columns.iter().all(|column| remaining.any(|old| old == column)),
        }
}

/// SQLite checks a trigger only when a write is compiled, so we try that before the application does.
/// Returns the error of a write that the triggers have broken.
pub fn try_triggers(
    database: &Database,
    table: &Definition,
    triggers: &[String],
) -> Outcome<Option<rusqlite::Error>> {
    let name = format!("main.{}", table.quoted_name());
    let inputs =
        table.uniques.iter().flat_map(|unique| &unique.inputs).map(|input| quote_identifier(&input.name));
    let mut writes =
        vec![format!("INSERT INTO {name} DEFAULT VALUES"), format!("DELETE FROM {name} WHERE 1")];
    writes.extend(inputs.map(|column| format!("UPDATE {name} SET {column} = NULL")));
    writes.retain(|write| database.can_compile(write));
    for trigger in triggers {
        database.execute_batch(trigger)?;
    }
    Ok(writes.iter().find_map(|write| database.prepare(write).err()))
}

fn create_triggers(database: &Database, id: i64, table: &Definition) -> Outcome<()> {
    let Some(error) = try_triggers(database, table, &triggers::generate(id, table))? else { return Ok(()) };
    let name = table_name(&table.name);
    Err(Error::failed(format!(
        "cannot capture {name}: Rowcast's triggers would break writes to it ({error})"
    ))
    .with_fix(schema::leave_out(&name))
    .into())
}
