//! What `rowcast check` says of a database.

use rowcast_capture::Finding;
use rowcast_model::{Filter, Result, quote_identifier};

use super::definition::{Definition, table_names};
use super::journal::count;
use super::objects::{self, reading};
use super::{coverage, triggers};
use crate::charset::Charset;
use crate::names::literal;
use crate::wire::Connection;

/// A transaction that this many have begun after is worth a warning.
const OLD_TRANSACTION: i64 = 100_000;

pub fn findings(connection: &mut Connection, filter: &Filter) -> Result<Vec<Finding>> {
    if let Some(problem) = reading(connection, lack_of_rights)? {
        return Ok(vec![problem]);
    }
    let is_installed = objects::installation(connection)?.is_some();
    reading(connection, |connection| {
        let mut findings = server(connection)?;
        findings.extend(tables(connection, filter)?);
        findings.extend(earlier_triggers(connection, filter)?);
        if is_installed {
            let covers = coverage::load(connection)?
                .into_values()
                .filter(|cover| filter.passes(&cover.definition.name));
            covers.for_each(|cover| findings.extend(cover.doubts.warnings(&cover.definition.name)));
            findings.extend(durable_readers(connection)?);
        }
        Ok(findings)
    })
}

/// Only an administrator of the database sees the other users' connections.
pub fn lack_of_rights(connection: &mut Connection) -> Result<Option<Finding>> {
    let sql =
        "SELECT CURRENT_USER, IIF(CURRENT_USER IN ('SYSDBA', MON$OWNER) OR CURRENT_ROLE = 'RDB$ADMIN', 1, 0),
        MON$READ_ONLY FROM MON$DATABASE";
    Ok(match connection.rows(sql, &[])?.concat().as_slice() {
        [user, is_admin, _] if count(is_admin) == 0 => Some(
            Finding::problem(format!("the user {user} is not an administrator of this database")).with_fix(format!(
                "connect as its owner or SYSDBA; or run GRANT RDB$ADMIN TO {user}; and add ?role=RDB$ADMIN to the URL"
            )),
        ),
        [_, _, is_read_only] if count(is_read_only) == 1 => Some(
            Finding::problem("the database is read-only, so it can have no journal").with_fix("gfix -mode read_write"),
        ),
        _ => None,
    })
}

fn server(connection: &mut Connection) -> Result<Vec<Finding>> {
    let sql = "SELECT RDB$GET_CONTEXT('SYSTEM', 'ENGINE_VERSION'), MON$OLDEST_ACTIVE, MON$NEXT_TRANSACTION,
        (SELECT COUNT(*) FROM MON$ATTACHMENTS WHERE MON$SYSTEM_FLAG = 0) - 1 FROM MON$DATABASE";
    let row = connection.rows(sql, &[])?.concat();
    let [version, oldest, next, others] = row.as_slice() else { return Ok(Vec::new()) };
    let dialect = connection.facts.dialect;
    let mut findings = vec![Finding::ok(format!(
        "Firebird {version}, SQL dialect {dialect}; the user administers the database"
    ))];
    if !connection.facts.has_forced_writes {
        let message = "forced writes are off, so a power cut can undo commits that readers already have";
        findings.push(Finding::warning(message).with_fix("gfix -write sync"));
    }
    if count(next) - count(oldest) > OLD_TRANSACTION {
        let message = format!(
            "transaction {oldest} has been open for long, so purged journal rows stay and slow capture down"
        );
        findings.push(Finding::warning(message).with_fix("end it; MON$TRANSACTIONS shows whose it is"));
    }
    if count(others) > 0 && objects::installation(connection)?.is_none() {
        let message =
            format!("other connections are open ({others}), and may not fire triggers that are made now");
        findings.push(
            Finding::warning(message)
                .with_fix("start capture while the application is stopped, or have it reconnect after"),
        );
    }
    Ok(findings)
}

fn tables(connection: &mut Connection, filter: &Filter) -> Result<Vec<Finding>> {
    let tables = Definition::read_all(connection, filter)?;
    let mut findings = vec![Finding::ok(format!(
        "{} table{} to capture",
        tables.len(),
        if tables.len() == 1 { "" } else { "s" }
    ))];
    findings.extend(tables.iter().filter(|table| table.key.is_empty()).map(|table| {
        Finding::warning(format!(
            "{} has no primary key, so its changes carry whole rows and no key",
            table.name
        ))
        .with_fix("give it a primary key, if readers need to tell equal rows apart")
    }));
    findings.extend(tables.iter().flat_map(Definition::warnings));
    let undeclared = tables.iter().find(|table| table.columns.iter().any(|column| column.has_no_charset()));
    if let Some(table) = undeclared.filter(|_| connection.charset == Charset::Utf8) {
        let message = format!(
            "text with the character set NONE, as in {}, is read as UTF-8, or else given as bytes",
            table.name
        );
        findings.push(
            Finding::warning(message)
                .with_fix("name its real character set in the URL, as in ?charset=WIN1251"),
        );
    }
    findings.extend(Finding::unmatched(filter, table_names(connection)?.iter().map(|(_, name)| name)));
    Ok(findings)
}

/// The application's triggers that may fire after a write and before ours.
pub fn earlier_triggers(connection: &mut Connection, filter: &Filter) -> Result<Vec<Finding>> {
    let sql = format!(
        "SELECT RDB$TRIGGER_NAME, RDB$RELATION_NAME FROM RDB$TRIGGERS WHERE RDB$SYSTEM_FLAG = 0
         AND RDB$RELATION_NAME IS NOT NULL AND RDB$TRIGGER_SEQUENCE = 0 AND MOD(RDB$TRIGGER_TYPE, 2) = 0
         AND RDB$TRIGGER_NAME NOT STARTING WITH '{}' AND RDB$TRIGGER_NAME NOT STARTING WITH 'REPL$'",
        triggers::PREFIX
    );
    let (rows, names) = (connection.rows(&sql, &[])?, table_names(connection)?);
    let warning = |row: Vec<_>| {
        let [trigger, table] = <[crate::wire::Datum; 2]>::try_from(row).ok()?.map(|name| name.to_string());
        let (_, table) = names.iter().find(|(stored, name)| *stored == table && filter.passes(name))?;
        let is_earlier = triggers::may_fire_earlier(&trigger, connection.facts);
        let message = format!(
            "the trigger {trigger} may fire before Rowcast's: if it changes a row of {table} again, readers get the two out of order"
        );
        is_earlier.then(|| {
            Finding::warning(message)
                .with_fix(format!("ALTER TRIGGER {} POSITION 1;", quote_identifier(&trigger)))
        })
    };
    Ok(rows.into_iter().filter_map(warning).collect())
}

fn durable_readers(connection: &mut Connection) -> Result<Vec<Finding>> {
    let sql = "SELECT r.ID, (SELECT COUNT(*) FROM ROWCAST$JOURNAL j WHERE j.CUT = 0 OR (j.CUT > r.ACKED AND j.ID > 0))
        FROM ROWCAST$READERS r WHERE EXPIRES IS NULL ORDER BY 1";
    let finding = |row: &[_]| {
        match row {
        [id, held] if count(held) == 0 => Some(Finding::ok(format!("the reader {id} is registered, and holds no journal rows"))),
        [id, held] => Some(Finding::warning(format!("the reader {id} holds {held} journal rows")).with_fix(format!(
            "run it again (`tail` with its --state, or the server with its data_dir); or, if it is gone for good: \
             `rowcast uninstall` where it is the only one, and otherwise DELETE FROM ROWCAST$READERS WHERE ID = {};",
            literal(&id.to_string())
        ))),
        _ => None,
    }
    };
    Ok(connection
        .patiently(|connection| connection.rows(sql, &[]))?
        .iter()
        .filter_map(|row| finding(row))
        .collect())
}
