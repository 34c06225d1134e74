//! Puts the schema back as it was.

use rowcast_model::quote_identifier;
use rowcast_sites::{Journal, Plan};

use super::catalog::Tables;
use super::objects::{self, MADE_SEQUENCE, OwnTables, TRIGGER_PREFIX};
use super::surrogate;
use crate::database::Database;
use crate::failure::Outcome;
use crate::objects::drop_trigger;
use crate::schema::{has_words, lossy_text, stored_triggers, written_tables};

pub fn remove(database: &Database, local: &Tables, plan: &Plan) -> Outcome<Vec<String>> {
    let made_sequence = !objects::notes(database, MADE_SEQUENCE)?.is_empty();
    let (own, planned) =
        (OwnTables::find(database)?, Vec::from_iter(plan.journals.iter().flat_map(Journal::tables)));
    let is_ours =
        |table: &String| own.has(table) || planned.iter().any(|name| name.eq_ignore_ascii_case(table));
    let (mut removed, mut trigger_count) = (Vec::new(), 0);
    for trigger in stored_triggers(database)? {
        if trigger.name.starts_with(TRIGGER_PREFIX) {
            trigger_count += 1;
        } else if written_tables(&trigger.sql).iter().any(is_ours) {
            // With its journal gone, it would fail every write to its table.
            removed.push(format!("your trigger {}, which wrote to a journal: {}", trigger.name, trigger.sql));
        } else {
            continue;
        }
        drop_trigger(database, &trigger.name)?;
    }
    removed.extend((trigger_count > 0).then(|| format!("{trigger_count} triggers")));
    for table in plan.tables.iter().filter(|table| table.has_surrogate) {
        if let Some(table) = local.get(table.name()).filter(|table| table.has_surrogate) {
            surrogate::remove(database, table)?;
            removed.push(format!("the columns REPLID and REPLGRPID of {}", table.name()));
        }
    }
    let sql =
        "SELECT name, type, sql FROM main.sqlite_master WHERE type IN ('table', 'index') ORDER BY type, name";
    let mut needs_sequence = false;
    let listed: Vec<(String, String, String)> =
        database.list(sql, [], |row| Ok((row.get(0)?, row.get(1)?, lossy_text(row, 2)?)))?;
    for (name, kind, sql) in listed {
        if is_ours(&name) {
            database.execute_batch(&format!("DROP {kind} main.{}", quote_identifier(&name)))?;
            removed.extend((kind == "table").then(|| format!("the table {name}")));
        } else {
            needs_sequence |= has_words(&sql, &["autoincrement"]);
        }
    }
    if made_sequence && !needs_sequence {
        drop_sequence(database)?;
    }
    Ok(removed)
}

/// SQLite refuses to drop `sqlite_sequence` under that name. It makes the table again when it needs it.
fn drop_sequence(database: &Database) -> Outcome<()> {
    let renamed = database.execute_batch(
        r#"PRAGMA writable_schema = ON;
           UPDATE main.sqlite_master SET name = 'REPL$SEQUENCE', tbl_name = 'REPL$SEQUENCE',
               sql = 'CREATE TABLE "REPL$SEQUENCE"(name, seq)' WHERE type = 'table' AND name = 'sqlite_sequence'"#,
    );
    database.execute_batch("PRAGMA writable_schema = RESET")?;
    renamed?;
    Ok(database.execute_batch(r#"DROP TABLE IF EXISTS main."REPL$SEQUENCE""#)?)
}
