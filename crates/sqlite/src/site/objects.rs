//! The tables that a site keeps in the database.

use rowcast_model::quote_identifier;
use rowcast_sites::{Journal, SiteId};

use super::refuse;
use crate::database::Database;
use crate::failure::Outcome;

pub const TRIGGER_PREFIX: &str = "rowcast_site_";
/// Followed by the name of a journal or a ledger, which may be chosen freely.
pub const ARCHIVE_TRIGGER_PREFIX: &str = "rowcast_site_archive_";
/// Notes that SQLite made its table `sqlite_sequence` for our sake.
pub const MADE_SEQUENCE: &str = "sqlite.made_sequence";

pub const CHANGE_COLUMNS: &str =
    "ID, TABLENAME, REPLID, REPLGRPID, OP, MODIFYDATE, OWNGRPID, FROMGRPID, TOGRPID";
pub const LEDGER_COLUMNS: &str = "ID, REPLGRPID, DTYPE, RECEIPID";
pub const ARCHIVED_CHANGE: &str = "ID INTEGER, TABLENAME TEXT, REPLID TEXT, REPLGRPID INTEGER, OP TEXT, \
    MODIFYDATE TEXT, OWNGRPID INTEGER, FROMGRPID INTEGER, TOGRPID INTEGER";
pub const LEDGER_ROW: &str = "ID INTEGER, REPLGRPID INTEGER, DTYPE INTEGER, RECEIPID INTEGER";

const BOOKS: &str = r#"
CREATE TABLE IF NOT EXISTS main."REPL$STATE"(NAME TEXT NOT NULL PRIMARY KEY, VALUE TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS main."REPL$VERSION"(TABLEID INTEGER, ROWKEY TEXT, CUT INTEGER NOT NULL, SOURCE INTEGER,
    DETAIL BLOB NOT NULL, PRIMARY KEY (TABLEID, ROWKEY)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS main."REPL$VERSION$CUT" ON "REPL$VERSION"(CUT);
CREATE TABLE IF NOT EXISTS main."REPL$CONFLICT"(ID INTEGER PRIMARY KEY AUTOINCREMENT, TABLENAME TEXT, REPLID TEXT,
    KIND TEXT, WINNER_SITE INTEGER, LOSER_SITE INTEGER, LOSER_ROW TEXT, STATUS TEXT, REASON TEXT, MODIFYDATE TEXT,
    DETAIL BLOB);
CREATE INDEX IF NOT EXISTS main."REPL$CONFLICT$STATUS" ON "REPL$CONFLICT"(STATUS, TABLENAME, REPLID);
CREATE TABLE IF NOT EXISTS main."REPL$CUT"(JOURNAL TEXT, FIRSTID INTEGER NOT NULL, LASTID INTEGER, CUT INTEGER,
    PRIMARY KEY (JOURNAL, LASTID)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS main."REPL$CUT$CUT" ON "REPL$CUT"(JOURNAL, CUT);
CREATE TABLE IF NOT EXISTS main."REPL$SUSPECT"(ID INTEGER PRIMARY KEY, TABLEID INTEGER, TOGRPID, KEY1);
CREATE INDEX IF NOT EXISTS main."REPL$SUSPECT$TABLE" ON "REPL$SUSPECT"(TABLEID);
"#;

/// Tells a site's tables from the application's.
pub struct OwnTables {
    archived: Vec<String>,
}

impl OwnTables {
    pub fn find(database: &Database) -> Outcome<Self> {
        let sql = "SELECT tbl_name FROM main.sqlite_master WHERE type = 'trigger' AND name GLOB ?1 || '*'";
        Ok(Self { archived: database.list(sql, [ARCHIVE_TRIGGER_PREFIX], |row| row.get(0))? })
    }

    pub fn has(&self, table: &str) -> bool {
        let is_it =
            |own: &String| own.eq_ignore_ascii_case(table) || archive_of(own).eq_ignore_ascii_case(table);
        is_own_name(table) || self.archived.iter().any(is_it)
    }
}

pub fn is_own_name(name: &str) -> bool {
    name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("REPL$"))
}

pub fn archive_of(table: &str) -> String {
    format!("{table}_OLD")
}

/// A journal's tables, quoted.
pub struct Names {
    pub changes: String,
    pub ledger: String,
    pub old_changes: String,
    pub old_ledger: String,
}

impl Names {
    pub fn of(journal: &Journal) -> Self {
        let [changes, ledger, old_changes, old_ledger] = journal.tables().map(|name| quote_identifier(&name));
        Self { changes, ledger, old_changes, old_ledger }
    }
}

/// Of a table, an index or a view, which share their names.
pub fn exists(database: &Database, name: &str) -> Outcome<bool> {
    let sql = "SELECT 1 FROM main.sqlite_master WHERE type <> 'trigger' AND name = ?1 COLLATE NOCASE";
    Ok(database.find::<i64>(sql, [name])?.is_some())
}

pub fn column_names(database: &Database, table: &str) -> Outcome<Vec<String>> {
    database.list("SELECT name FROM pragma_table_info(?1, 'main') ORDER BY cid", [table], |row| row.get(0))
}

pub fn install(database: &Database) -> Outcome<()> {
    let had_sequence = exists(database, "sqlite_sequence")?;
    database.execute_batch(BOOKS)?;
    if had_sequence { Ok(()) } else { set_note(database, MADE_SEQUENCE, Some("true")) }
}

/// The journal has no constraints, as the application's `OR IGNORE` would decide what breaking one does.
pub fn install_journal(database: &Database, journal: &Journal, site: SiteId) -> Outcome<()> {
    let changes = format!(
        "(ID INTEGER PRIMARY KEY AUTOINCREMENT, TABLENAME TEXT, REPLID TEXT, REPLGRPID INTEGER DEFAULT 0, OP TEXT, \
         MODIFYDATE TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')), OWNGRPID INTEGER DEFAULT {site}, \
         FROMGRPID INTEGER DEFAULT {site}, TOGRPID INTEGER, KEYPARTS INTEGER, KEY1)"
    );
    let ledger = format!("({LEDGER_ROW}, PRIMARY KEY (ID, REPLGRPID)) WITHOUT ROWID");
    // An application that empties `sqlite_sequence` can make an ID come again.
    let old_changes = format!("({ARCHIVED_CHANGE}, PRIMARY KEY (ID, MODIFYDATE)) WITHOUT ROWID");
    let layouts = [
        (&changes, &*format!("{CHANGE_COLUMNS}, KEYPARTS")),
        (&ledger, LEDGER_COLUMNS),
        (&old_changes, CHANGE_COLUMNS),
        (&ledger, LEDGER_COLUMNS),
    ];
    for (name, (definition, columns)) in journal.tables().iter().zip(layouts) {
        if !exists(database, name)? {
            database.execute_batch(&format!("CREATE TABLE main.{}{definition}", quote_identifier(name)))?;
        } else if !column_names(database, name)?.join(", ").starts_with(columns) {
            let cause = format!("{name:?} is in the database already, and is not Rowcast's");
            return refuse(cause, "rename it, or give the journal's tables other names");
        }
    }
    Ok(())
}

/// How many of the columns `KEY1`, `KEY2` and so on the table has.
pub fn key_width(database: &Database, table: &str) -> Outcome<usize> {
    let is_part = |name: &&String| name.strip_prefix("KEY").is_some_and(|rest| rest.parse::<usize>().is_ok());
    Ok(column_names(database, table)?.iter().filter(is_part).count())
}

pub fn widen(database: &Database, table: &str, width: usize) -> Outcome<()> {
    for part in key_width(database, table)? + 1..=width {
        database
            .execute_batch(&format!("ALTER TABLE main.{} ADD COLUMN KEY{part}", quote_identifier(table)))?;
    }
    Ok(())
}

/// A suspect that Rowcast itself deletes would be taken for one that `REPLACE` has deleted.
pub fn forget_suspects(database: &Database) -> Outcome<()> {
    if exists(database, "REPL$SUSPECT")? {
        database.run(r#"DELETE FROM main."REPL$SUSPECT" WHERE true"#, [])?;
    }
    Ok(())
}

pub fn notes(database: &Database, prefix: &str) -> Outcome<Vec<(String, String)>> {
    if !exists(database, "REPL$STATE")? {
        return Ok(Vec::new());
    }
    let sql =
        r#"SELECT NAME, VALUE FROM main."REPL$STATE" WHERE substr(NAME, 1, length(?1)) = ?1 ORDER BY NAME"#;
    database.list(sql, [prefix], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub fn set_note(database: &Database, name: &str, value: Option<&str>) -> Outcome<()> {
    match value {
        Some(value) => database.run(r#"REPLACE INTO main."REPL$STATE" VALUES (?1, ?2)"#, [name, value]),
        None => database.run(r#"DELETE FROM main."REPL$STATE" WHERE NAME = ?1"#, [name]),
    }
    .map(drop)
}
