//! Keeps the right tables in the publications.

use rowcast_model::{Filter, Result, TableName};

use super::{Publications, refresh};
use crate::catalog::{Oid, TableFacts};
use crate::wire::Connection;
use crate::wire::error::{
    DEADLOCK, DUPLICATE_OBJECT, INSUFFICIENT_PRIVILEGE, LOCK_NOT_AVAILABLE, UNDEFINED_OBJECT,
    UNDEFINED_SCHEMA, UNDEFINED_TABLE,
};

/// Tables to a transaction, which holds a lock on each.
const BATCH: usize = 50;

struct Edit {
    oid: Oid,
    statement: String,
}

/// The tables that this role cannot publish, and for each whether it belongs to an extension.
pub fn unowned_tables(sql: &mut Connection) -> Result<Vec<(Oid, bool)>> {
    Ok(sql.all(
        "SELECT json_build_array(oid::int8, EXISTS (
             SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'))
         FROM pg_class c WHERE relkind IN ('r', 'p') AND oid >= 16384 AND NOT pg_has_role(relowner, 'USAGE')",
    )?)
}

/// Adds the tables that `filter` wants, and takes out any whose updates would fail. Returns whether
/// there was anything to do; what met a lock or a race is left for the next call.
pub fn update_membership(
    sql: &mut Connection,
    publications: &Publications,
    tables: &[TableFacts],
    filter: &Filter,
) -> Result<bool> {
    let is_managed = refresh(sql, &[])?.is_some();
    let unowned = if is_managed { Vec::new() } else { unowned_tables(sql)? };
    let edit = |oid, publication: &str, verb: &str, name: &TableName| Edit {
        oid,
        statement: format!("ALTER PUBLICATION {publication} {verb} TABLE ONLY {};", name.quoted()),
    };
    // A table that has become a partition is published through its root alone.
    let attached: Vec<(Oid, String, String, String)> = sql.all(&format!(
        "SELECT json_build_array(c.oid::int8, pubname, nspname, relname)
         FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
         JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relispartition AND pubname IN ('{}', '{}')",
        publications.inserts, publications.updates
    ))?;
    let mut edits: Vec<Edit> = (attached.into_iter())
        .map(|(oid, publication, schema, table)| {
            edit(oid, &publication, "DROP", &TableName { schema, table })
        })
        .collect();
    for table in tables {
        let is_wanted = filter.passes(&table.name) && !unowned.iter().any(|(oid, _)| *oid == table.oid);
        if is_wanted && !table.is_in(&publications.inserts) {
            edits.push(edit(table.oid, &publications.inserts, "ADD", &table.name));
        }
        match (table.has_identity, table.is_in(&publications.updates)) {
            (true, false) if is_wanted => {
                edits.push(edit(table.oid, &publications.updates, "ADD", &table.name))
            }
            (false, true) => edits.insert(0, edit(table.oid, &publications.updates, "DROP", &table.name)),
            _ => {}
        }
    }
    for batch in edits.chunks(BATCH) {
        if is_managed {
            refresh(sql, &batch.iter().map(|edit| edit.oid).collect::<Vec<_>>())?;
        } else if !apply(sql, batch)? && batch.len() > 1 {
            batch.chunks(1).try_for_each(|one| apply(sql, one).map(drop))?;
        }
    }
    Ok(!edits.is_empty())
}

fn apply(sql: &mut Connection, edits: &[Edit]) -> Result<bool> {
    const RACES: [&str; 8] = [
        LOCK_NOT_AVAILABLE,
        DEADLOCK,
        DUPLICATE_OBJECT,
        UNDEFINED_OBJECT,
        UNDEFINED_TABLE,
        UNDEFINED_SCHEMA,
        INSUFFICIENT_PRIVILEGE,
        "23505",
    ];
    let statements: String = edits.iter().map(|edit| edit.statement.as_str()).collect();
    match sql.execute(&format!("SET LOCAL lock_timeout = '200ms'; {statements}")) {
        Err(error) if error.is(&RACES) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}
