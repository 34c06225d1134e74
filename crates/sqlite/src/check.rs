//! What `rowcast check` says of a database.

use std::time::Duration;

use rowcast_capture::Finding;
use rowcast_model::Filter;

use crate::database::{Database, Patience};
use crate::failure::{Failure, Outcome};
use crate::schema::{Schema, quote_text, table_name};
use crate::{journal, objects};

const PATIENCE: Patience = Patience::For(Duration::from_secs(5));

pub fn findings(database: &Database, filter: &Filter) -> Outcome<Vec<Finding>> {
    let mut findings = database.read(PATIENCE, || {
        let mut findings = vec![journal_mode(database)?];
        findings.extend(tables(&Schema::read(database, std::slice::from_ref(filter))?, filter));
        if objects::installation(database)?.is_some() {
            findings.extend(durable_readers(database)?);
        }
        Ok(findings)
    })?;
    findings.insert(0, write_access(database));
    Ok(findings)
}

/// Only an attempt shows whether the file, its directory and its header all allow a write.
fn write_access(database: &Database) -> Finding {
    let attempt = database.execute_batch("BEGIN IMMEDIATE; CREATE TABLE main.rowcast_write_test(a)");
    database.abandon();
    match attempt.map_err(Failure::from) {
        Err(failure) if !failure.is_busy() => failure.explain(&database.path).into(),
        _ => Finding::ok(format!(
            "{} is a SQLite database that Rowcast can write to; the application needs a busy timeout \
             (PRAGMA busy_timeout = 5000) to wait for those writes",
            database.path.display()
        )),
    }
}

fn journal_mode(database: &Database) -> Outcome<Finding> {
    Ok(if database.is_wal()? {
        Finding::ok("it is in WAL mode, so reading it keeps no writer waiting")
    } else {
        Finding::warning("it is not in WAL mode, so writers wait while Rowcast reads, about 50 ms at a time")
            .with_fix("PRAGMA journal_mode = WAL;")
    })
}

fn tables(schema: &Schema, filter: &Filter) -> Vec<Finding> {
    let count = schema.tables.len();
    let mut findings =
        vec![Finding::ok(format!("{count} table{} to capture", if count == 1 { "" } else { "s" }))];
    findings.extend(schema.tables.iter().filter(|table| table.is_keyless()).map(|table| {
        Finding::warning(format!(
            "{} has no primary key that Rowcast can use, so its changes carry whole rows and no key",
            table_name(&table.name)
        ))
        .with_fix("give it a primary key, if readers need to tell equal rows apart")
    }));
    findings.extend(schema.warnings(filter));
    findings
}

fn durable_readers(database: &Database) -> Outcome<Vec<Finding>> {
    let end = journal::end(database)?;
    let sql = "SELECT id, acked FROM main.rowcast_readers WHERE expires IS NULL ORDER BY id";
    database.list(sql, [], |row| {
        let (id, held): (String, i64) = (row.get(0)?, end.saturating_sub(row.get(1)?));
        Ok(if held <= 0 {
            Finding::ok(format!("the reader {id} is registered, and holds no journal rows"))
        } else {
            Finding::warning(format!("the reader {id} holds {held} journal rows that it has not read"))
                .with_fix(format!(
                    "run it again (`tail` with its --state, or the server with its data_dir); or, if it is gone for good: \
                     DELETE FROM rowcast_readers WHERE id = {};",
                    quote_text(&id)
                ))
        })
    })
}
