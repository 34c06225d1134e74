//! Two SQLite sites.

use rowcast_model::quote_identifier;

use crate::sqlite_source::harness::run_in_shell;
use crate::support::tree::SiteDb;

pub struct Pair {
    pub central: SiteDb,
    pub branch: SiteDb,
}

impl Pair {
    /// Central, site 1, has the schema. The join of the branch, site 2, creates its file.
    #[track_caller]
    pub fn new(schema: &str) -> Self {
        Self::with(schema, &["--all"])
    }

    #[track_caller]
    pub fn with(schema: &str, add_tables: &[&str]) -> Self {
        Self::of(SiteDb::sqlite(), SiteDb::missing_sqlite(), schema, add_tables)
    }

    #[track_caller]
    pub fn of(central: SiteDb, branch: SiteDb, schema: &str, add_tables: &[&str]) -> Self {
        central.run(schema);
        central.init(1);
        central.add_tables(add_tables);
        branch.join(2, &central);
        Self { central, branch }
    }

    /// Also asserts that the tables are then the same, to the byte and the storage class.
    #[track_caller]
    pub fn sync(&self, tables: &[&str]) {
        self.central.sync(&self.branch);
        for table in tables {
            assert_eq!(exact_rows(&self.central, table), exact_rows(&self.branch, table), "{table}");
        }
    }
}

/// Runs SQL in the `sqlite3` program.
#[track_caller]
pub fn shell(site: &SiteDb, sql: &str) {
    run_in_shell(&site.path(), sql);
}

pub fn exact_rows(site: &SiteDb, table: &str) -> Vec<String> {
    let connection = rusqlite::Connection::open(site.path()).unwrap();
    let mut select = connection.prepare(&format!("SELECT * FROM {}", quote_identifier(table))).unwrap();
    let width = select.column_count();
    let text = |row: &rusqlite::Row| {
        Ok(format!("{:?}", Vec::from_iter((0..width).map(|at| row.get_ref_unwrap(at)))))
    };
    let mut rows: Vec<String> = select.query_map([], text).unwrap().map(Result::unwrap).collect();
    rows.sort();
    rows
}

/// Each row's `OP` and `REPLID`, like `I|7`.
pub fn journal(site: &SiteDb) -> Vec<String> {
    site.lines("SELECT OP, REPLID FROM REPL$CHANGELOG ORDER BY ID")
}

pub fn schema(site: &SiteDb) -> Vec<String> {
    site.lines("SELECT type, name, sql FROM sqlite_master ORDER BY name")
}

/// All that `rowcast check` prints.
pub fn check(site: &SiteDb) -> String {
    let output = site.command(&["check"], &[]).run();
    output.stdout() + &output.stderr
}
