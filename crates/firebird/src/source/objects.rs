//! The tables and generators that capture keeps in the database, and the lock on them.

use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};

use super::image::{FLOATS, INLINE_BYTES};
use super::triggers::{self, DDL_TRIGGER, PREFIX};
use crate::names::joined;
use crate::wire::{Connection, Datum, Options};

const FORMAT: i64 = 1;
const TABLES: [&str; 4] = ["ROWCAST$JOURNAL", "ROWCAST$READERS", "ROWCAST$TABLES", "ROWCAST$META"];
const GENERATORS: [&str; 2] = ["ROWCAST$ID", "ROWCAST$UNTIL"];
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const DROP_PATIENCE: Duration = Duration::from_secs(2);
pub const BRIEF_WAIT: Options = Options { lock_seconds: 1, ..Options::SNAPSHOT };

pub fn reading<T>(connection: &mut Connection, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
    connection.transact(Options::READ_ONLY_SNAPSHOT, work)
}

/// In a transaction that no other reader's overlaps. It may be tried several times.
pub fn locked<T>(
    connection: &mut Connection,
    mut work: impl FnMut(&mut Connection) -> Result<T>,
) -> Result<T> {
    retrying(LOCK_PATIENCE, || {
        connection.transact(BRIEF_WAIT, |connection| {
            lock(connection)?;
            work(connection)
        })
    })
}

/// `Busy` if another reader has it, or has had it since the open transaction began.
pub fn lock(connection: &mut Connection) -> Result<()> {
    match connection.execute("UPDATE ROWCAST$META SET LAST_CUT = LAST_CUT", &[])? {
        0 => Err(Error::gap("Rowcast was uninstalled from the database while it was reading it")),
        _ => Ok(()),
    }
}

fn retrying<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.kind == ErrorKind::Busy && started.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
            }
            outcome => return outcome,
        }
    }
}

pub fn run_ddl(connection: &mut Connection, sql: &str) -> Result<()> {
    Ok(connection.run_in_dialect(sql, connection.facts.dialect)?)
}

/// The names of our tables, generators and triggers that exist.
fn present(connection: &mut Connection) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT RDB$RELATION_NAME FROM RDB$RELATIONS WHERE RDB$RELATION_NAME STARTING WITH 'ROWCAST$'
         UNION ALL SELECT RDB$GENERATOR_NAME FROM RDB$GENERATORS WHERE RDB$GENERATOR_NAME STARTING WITH 'ROWCAST$'
         UNION ALL SELECT RDB$TRIGGER_NAME FROM RDB$TRIGGERS
         WHERE RDB$TRIGGER_NAME STARTING WITH '{PREFIX}' OR RDB$TRIGGER_NAME = '{DDL_TRIGGER}'"
    );
    reading(connection, |connection| {
        Ok(connection.rows(&sql, &[])?.iter().flatten().map(Datum::to_string).collect())
    })
}

/// The random id that the database was given, if Rowcast is installed in it.
pub fn installation(connection: &mut Connection) -> Result<Option<String>> {
    if !present(connection)?.iter().any(|name| name == "ROWCAST$META") {
        return Ok(None);
    }
    let rows = reading(connection, |c| Ok(c.rows("SELECT FORMAT, DATABASE_ID FROM ROWCAST$META", &[])?))?;
    match rows.first().map(Vec::as_slice) {
        Some([format, id]) if format.integer() == Some(FORMAT) => Ok(Some(id.to_string())),
        Some(_) => Err(Error::failed("the journal in this database was made by a newer Rowcast")
            .with_fix("upgrade Rowcast")),
        None => Ok(None),
    }
}

/// Makes what is missing. Another reader may be doing the same.
pub fn install(connection: &mut Connection) -> Result<String> {
    let mut failures = 0;
    loop {
        if let Some(id) = installation(connection)? {
            return Ok(id);
        }
        match create_missing(connection) {
            Err(error) if failures < 3 && matches!(error.kind, ErrorKind::Busy | ErrorKind::Failed) => {
                failures += 1;
                std::thread::sleep(Duration::from_millis(fastrand::u64(50..300)));
            }
            outcome => outcome.map_err(|error| error.during("cannot make the journal"))?,
        }
    }
}

fn create_missing(connection: &mut Connection) -> Result<()> {
    // Dialect 1 has no BIGINT, and a double is exact as far as anything here counts.
    let count = if connection.facts.dialect == 1 { "DOUBLE PRECISION" } else { "BIGINT" };
    let floats = joined((1..=FLOATS).map(|slot| format!("F{slot} DOUBLE PRECISION")), ", ");
    let json = "BLOB SUB_TYPE TEXT CHARACTER SET UTF8";
    let columns = [
        format!(
            "CUT {count}, ID {count}, XID {count}, CLOCK DOUBLE PRECISION, LAYOUT {count}, \
             OP CHAR(1) CHARACTER SET ASCII, PART SMALLINT, PACKED VARCHAR({INLINE_BYTES}) CHARACTER SET OCTETS, \
             LARGE BLOB SUB_TYPE 0, {floats}"
        ),
        format!("ID VARCHAR(64) CHARACTER SET ASCII, ACKED {count}, EXPIRES DOUBLE PRECISION, WANTS {json}"),
        format!(
            "NAME VARCHAR(63) CHARACTER SET UTF8 NOT NULL CONSTRAINT ROWCAST$TABLES_KEY PRIMARY KEY, STATE {json}"
        ),
        format!(
            "FORMAT INTEGER NOT NULL CONSTRAINT ROWCAST$META_KEY PRIMARY KEY, \
             DATABASE_ID VARCHAR(32) CHARACTER SET ASCII, LAST_CUT {count}"
        ),
    ];
    let tables =
        TABLES.iter().zip(columns).map(|(name, columns)| (*name, format!("CREATE TABLE {name} ({columns})")));
    let others = [
        (TABLES[0], "CREATE INDEX ROWCAST$JOURNAL_ORDER ON ROWCAST$JOURNAL (CUT, ID)".into()),
        (DDL_TRIGGER, triggers::ddl_trigger()),
    ];
    let all = GENERATORS
        .map(|name| (name, format!("CREATE SEQUENCE {name}")))
        .into_iter()
        .chain(tables)
        .chain(others);
    let present = present(connection)?;
    connection.transact(BRIEF_WAIT, |connection| {
        let mut missing = all.filter(|(name, _)| present.iter().all(|own| own != name));
        missing.try_for_each(|(_, sql)| run_ddl(connection, &sql))
    })?;
    connection.transact(BRIEF_WAIT, |connection| {
        let id = format!("{:032x}", fastrand::u128(..));
        connection.execute("INSERT INTO ROWCAST$META VALUES (?, ?, 0)", &[FORMAT.into(), id.into()])?;
        empty(connection, &TABLES[..3])
    })
}

fn empty(connection: &mut Connection, tables: &[&str]) -> Result<()> {
    for table in tables {
        connection.patiently(|connection| connection.execute(&format!("DELETE FROM {table}"), &[]))?;
    }
    Ok(())
}

/// Stops the triggers at once, in every connection, and ends the installation. Call it locked.
pub fn retire(connection: &mut Connection) -> Result<()> {
    connection.value("SELECT GEN_ID(ROWCAST$UNTIL, -GEN_ID(ROWCAST$UNTIL, 0)) FROM RDB$DATABASE", &[])?;
    empty(connection, &TABLES)
}

/// Says what it removed.
pub fn remove(connection: &mut Connection, stop: &StopFlag) -> Result<Vec<String>> {
    if installation(connection)?.is_some() {
        locked(connection, retire)?;
    }
    drop_all(connection, stop)
}

/// After `retire`. It leaves all alone if another reader has installed itself since.
pub fn drop_all(connection: &mut Connection, stop: &StopFlag) -> Result<Vec<String>> {
    let present = present(connection)?;
    let is_trigger = |name: &&String| name.starts_with(PREFIX) || *name == DDL_TRIGGER;
    let ours = |names: &'static [&str]| present.iter().filter(|name| names.contains(&name.as_str()));
    let mut removed = Vec::new();
    let kinds: [(_, Vec<_>); 3] = [
        ("trigger", present.iter().filter(is_trigger).collect()),
        ("table", ours(&TABLES).collect()),
        ("sequence", ours(&GENERATORS).collect()),
    ];
    for (kind, names) in kinds.into_iter().filter(|(_, names)| !names.is_empty()) {
        let drop_all =
            |c: &mut Connection| names.iter().try_for_each(|name| run_ddl(c, &format!("DROP {kind} {name}")));
        let attempt = || {
            stop.check()?;
            if installation(connection)?.is_some() {
                Ok(false)
            } else {
                connection.transact(BRIEF_WAIT, drop_all).map(|()| true)
            }
        };
        if !retrying(DROP_PATIENCE, attempt)
            .map_err(|error| if error.kind == ErrorKind::Busy { in_use(kind) } else { error })?
        {
            break;
        }
        removed.push(format!(
            "{} {kind}{} of the change journal",
            names.len(),
            if names.len() == 1 { "" } else { "s" }
        ));
    }
    Ok(removed)
}

fn in_use(kind: &str) -> Error {
    let cause = format!(
        "capture has ended, but its {kind}s are in use by other connections, and stay empty and idle"
    );
    Error::new(ErrorKind::WrongState, cause)
        .with_fix("run `rowcast uninstall` when the application has reconnected")
}
