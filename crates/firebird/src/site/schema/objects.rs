//! The tables and generators that a site keeps in the database, and the triggers on them.

use rowcast_model::{Error, ErrorKind, Result, UnixMicros, quote_identifier};
use rowcast_sites::engine::Books;
use rowcast_sites::{Journal, SiteId};

use super::cover::Definition;
use crate::catalog;
use crate::names::derived;
use crate::site::books::replid::MAX_REPLID_BYTES;
use crate::site::books::versions::{DETAIL_BYTES, ROWKEY_BYTES};
use crate::site::books::{CHANGE_COLUMNS, timestamp};
use crate::site::{FirebirdSite, LOCK_TABLE};
use crate::triggers::{APPLYING, EVERY_TABLE};
use crate::types::Types;
use crate::wire::{Connection, Options};

/// Above every journal ID, and yet exact in a double.
pub const UNTAKEN: i64 = 9_000_000_000_000_000;
pub const BOOKS: [&str; 4] = ["REPL$STATE", "REPL$VERSION", "REPL$CONFLICT", LOCK_TABLE];
pub const GENERATORS: [&str; 3] = ["REPL$CONFLICT_ID", "REPL$SURROGATE", "REPL$UTC_OFFSET"];
pub const REFUSAL: &str = "REPL$UNSENT";
pub const JOURNAL_GENERATOR_PREFIX: &str = "REPL$G_";
const TEXT: &str = "BLOB SUB_TYPE TEXT CHARACTER SET UTF8";

/// A journal's objects, quoted.
pub struct Names {
    pub changes: String,
    pub ledger: String,
    pub old_changes: String,
    pub old_ledger: String,
    pub generator: String,
}

impl Names {
    pub fn of(journal: &Journal) -> Self {
        let [changes, ledger, old_changes, old_ledger] = journal.tables().map(|name| quote_identifier(&name));
        let generator = derived(JOURNAL_GENERATOR_PREFIX, &journal.changes_table);
        Self { changes, ledger, old_changes, old_ledger, generator }
    }
}

/// The key's name marks the table as Rowcast's.
fn table_sql(name: &str, columns: &str, key: &str) -> String {
    let constraint = derived("REPL$P_", name);
    format!(
        "CREATE TABLE {} ({columns}, CONSTRAINT {constraint} PRIMARY KEY ({key}))",
        quote_identifier(name)
    )
}

fn row_columns() -> String {
    format!(
        "TABLENAME VARCHAR(128) CHARACTER SET UTF8, REPLID VARCHAR({MAX_REPLID_BYTES}) CHARACTER SET UTF8"
    )
}

/// Those of a journal and of a ledger.
fn columns(big: &str) -> [String; 2] {
    [
        format!(
            "ID {big} NOT NULL, {}, REPLGRPID INTEGER DEFAULT 0, OP CHAR(1) CHARACTER SET ASCII, MODIFYDATE TIMESTAMP, \
             OWNGRPID INTEGER, FROMGRPID INTEGER, TOGRPID INTEGER",
            row_columns()
        ),
        format!("ID {big} NOT NULL, REPLGRPID INTEGER NOT NULL, DTYPE SMALLINT NOT NULL, RECEIPID INTEGER"),
    ]
}

/// Firebird 3 knows only local time, so triggers subtract an offset that each sync renews.
pub fn set_utc_offset(connection: &mut Connection) -> Result<()> {
    let sql = "SELECT GEN_ID(REPL$UTC_OFFSET, 900 * CAST(DATEDIFF(SECOND FROM CAST(? AS TIMESTAMP) TO \
        CAST('NOW' AS TIMESTAMP)) / 900e0 AS INTEGER) - GEN_ID(REPL$UTC_OFFSET, 0)) FROM RDB$DATABASE";
    Ok(connection.rows(sql, &[timestamp(UnixMicros::now())]).map(drop)?)
}

/// `CUT` is 0 in a row that a user's trigger writes about a change of Rowcast's, and such a row goes at once.
pub fn journal_triggers(journal: &Journal, site: SiteId, connection: &Connection) -> [Definition; 3] {
    let Names { changes, old_changes, old_ledger, generator, .. } = Names::of(journal);
    let now = match connection.facts.is_from_version_4() {
        false => "DATEADD(-GEN_ID(REPL$UTC_OFFSET, 0) SECOND TO CAST('NOW' AS TIMESTAMP))",
        true => {
            "DATEADD(DATEDIFF(MILLISECOND FROM TIMESTAMP '1970-01-01 00:00 UTC' TO CURRENT_TIMESTAMP) \
              MILLISECOND TO TIMESTAMP '1970-01-01 00:00')"
        }
    };
    let fill = format!(
        "AS BEGIN
  NEW.ID = GEN_ID({generator}, 1);
  IF (NEW.CUT IS NULL) THEN BEGIN
    NEW.CUT = IIF({APPLYING} IS NULL, NEW.ID - {UNTAKEN}, 0);
    IF (NEW.CUT = 0 AND {APPLYING} <> '{EVERY_TABLE}' AND {APPLYING} <> CAST(NEW.TABLENAME AS VARCHAR(512) CHARACTER SET NONE))
      THEN NEW.CUT = NEW.ID - {UNTAKEN};
    NEW.MODIFYDATE = COALESCE(NEW.MODIFYDATE, {now});
    NEW.OWNGRPID = COALESCE(NEW.OWNGRPID, {site});
    NEW.FROMGRPID = COALESCE(NEW.FROMGRPID, {site});
  END
END"
    );
    let archive_change = format!(
        "AS BEGIN
  IF (INSERTING AND NEW.CUT = 0) THEN DELETE FROM {changes} WHERE ID = NEW.ID;
  IF (DELETING AND OLD.CUT < 0) THEN EXCEPTION {REFUSAL};
  IF (DELETING AND OLD.CUT > 0) THEN UPDATE OR INSERT INTO {old_changes} ({CHANGE_COLUMNS}) VALUES (OLD.{});
END",
        CHANGE_COLUMNS.replace(", ", ", OLD.")
    );
    let archive_entry = format!(
        "AS BEGIN
  UPDATE OR INSERT INTO {old_ledger} (ID, REPLGRPID, DTYPE, RECEIPID) VALUES (OLD.ID, OLD.REPLGRPID, OLD.DTYPE, OLD.RECEIPID);
END"
    );
    let usage = |generator: &str| format!("USAGE ON SEQUENCE {generator}");
    let all = |table: &str| format!("SELECT, INSERT, UPDATE, DELETE ON {table}");
    let (changes_table, ledger_table) = (&journal.changes_table, &journal.ledger_table);
    [
        Definition::new(
            "REPL$N_",
            changes_table,
            "BEFORE INSERT",
            fill,
            vec![usage(&generator), usage("REPL$UTC_OFFSET")],
        ),
        Definition::new(
            "REPL$A_",
            changes_table,
            "AFTER INSERT OR DELETE",
            archive_change,
            vec![all(&changes), all(&old_changes), format!("USAGE ON EXCEPTION {REFUSAL}")],
        ),
        Definition::new("REPL$A_", ledger_table, "AFTER DELETE", archive_entry, vec![all(&old_ledger)]),
    ]
}

impl FirebirdSite {
    /// In a transaction of their own, as nothing can be written to them before that commits.
    fn make(&mut self, statements: &[String]) -> Result<()> {
        self.forget_catalog();
        Ok(self
            .connection
            .transact(Options::READ_COMMITTED, |c| statements.iter().try_for_each(|sql| c.run(sql)))?)
    }

    pub(super) fn make_books(&mut self) -> Result<()> {
        if self.transaction.is_locked {
            return Ok(());
        }
        let big = Types::big_integer(&self.connection);
        let [state, version, conflict, lock] = BOOKS;
        let mut statements = vec![
            table_sql(
                state,
                &format!("NAME VARCHAR(200) CHARACTER SET UTF8 NOT NULL, NOTE {TEXT} NOT NULL"),
                "NAME",
            ),
            table_sql(
                version,
                &format!(
                    "ROWKEY VARCHAR({ROWKEY_BYTES}) CHARACTER SET OCTETS NOT NULL, TABLEID INTEGER NOT NULL, CUT {big} NOT NULL, \
                     SOURCEID INTEGER, DETAIL VARCHAR({DETAIL_BYTES}) CHARACTER SET OCTETS, OVERFLOW BLOB"
                ),
                "ROWKEY",
            ),
            format!("CREATE INDEX REPL$VERSION_CUT ON {version} (CUT)"),
            table_sql(
                conflict,
                &format!(
                    "ID {big} NOT NULL, {}, KIND VARCHAR(20) CHARACTER SET UTF8, WINNER_SITE INTEGER, LOSER_SITE INTEGER, \
                     LOSER_ROW {TEXT}, STATUS VARCHAR(20) CHARACTER SET UTF8, REASON {TEXT}, MODIFYDATE TIMESTAMP, DETAIL BLOB",
                    row_columns()
                ),
                "ID",
            ),
            format!("CREATE INDEX REPL$CONFLICT_STATUS ON {conflict} (STATUS)"),
            table_sql(lock, "ID INTEGER NOT NULL", "ID"),
            format!("CREATE EXCEPTION {REFUSAL} 'no sync has seen this change yet, so it cannot be deleted'"),
        ];
        statements.extend(GENERATORS.map(|name| format!("CREATE SEQUENCE {name}")));
        self.make(&statements).map_err(|error| error.during("cannot make Rowcast's tables"))?;
        // There was no lock to take until now.
        self.begin_locked(Options::READ_COMMITTED)?;
        if !self.notes("site/")?.is_empty() {
            return Err(Error::new(
                ErrorKind::Busy,
                "another Rowcast process has just made this database a site",
            ));
        }
        set_utc_offset(&mut self.connection)
    }

    pub(super) fn make_journal(&mut self, journal: &Journal, triggers: &[Definition]) -> Result<()> {
        let [change, entry] = columns(Types::big_integer(&self.connection));
        let ([changes, ledger, old_changes, old_ledger], names) = (journal.tables(), Names::of(journal));
        let (present, foreign) = (self.all_tables()?, catalog::application_tables(&mut self.connection)?);
        if let Some(taken) = journal.tables().iter().find(|name| foreign.contains(name)) {
            return Err(Error::failed(format!("{taken} is in the database already, and is not Rowcast's"))
                .with_fix("rename it, or give the journal's tables other names"));
        }
        let change_with_cut = format!("{change}, EXACTID BLOB, CUT {}", Types::big_integer(&self.connection));
        let mut statements = Vec::new();
        for (name, columns, key) in [
            (&changes, &change_with_cut, "ID"),
            (&ledger, &entry, "ID, REPLGRPID"),
            (&old_changes, &change, "ID"),
            (&old_ledger, &entry, "ID, REPLGRPID"),
        ] {
            statements.extend((!present.contains(name)).then(|| table_sql(name, columns, key)));
        }
        if !present.contains(&changes) {
            let index = derived("REPL$C_", &changes);
            statements.push(format!("CREATE INDEX {index} ON {} (CUT)", names.changes));
            let is_there = "SELECT 1 FROM RDB$GENERATORS WHERE RDB$GENERATOR_NAME = ?";
            let is_missing = self.connection.value(is_there, &[names.generator.as_str().into()])?.is_null();
            statements.extend(is_missing.then(|| format!("CREATE SEQUENCE {}", names.generator)));
        }
        statements.extend(triggers.iter().flat_map(Definition::statements));
        self.make(&statements)
    }

    pub(in crate::site) fn make_separate_archives(&mut self, journal: &Journal) -> Result<()> {
        let [change, entry] = columns(Types::big_integer(&self.connection));
        let ([.., old_changes, old_ledger], present) = (journal.tables(), self.all_tables()?);
        let change =
            format!("{change}, SITEID INTEGER NOT NULL, FINGERPRINT CHAR(16) CHARACTER SET ASCII NOT NULL");
        let tables = [
            (old_changes, change, "SITEID, ID, FINGERPRINT"),
            (old_ledger, format!("{entry}, SITEID INTEGER NOT NULL"), "SITEID, ID, REPLGRPID, DTYPE"),
        ];
        let missing = tables.iter().filter(|(name, ..)| !present.contains(name));
        let statements = Vec::from_iter(missing.map(|(name, columns, key)| table_sql(name, columns, key)));
        if statements.is_empty() { Ok(()) } else { self.make(&statements) }
    }
}
