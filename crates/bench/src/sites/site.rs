//! A database of either engine with the one table that is replicated, and Rowcast's commands on it.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rowcast_testkit::{Database, Server};
use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use crate::measure::{Cost, measure};

pub enum Site {
    Postgres(Database),
    Sqlite(TempDir),
}

impl Site {
    /// With the table, empty.
    pub fn postgres(server: &Arc<Server>) -> Self {
        let database = Database::create(server, "");
        database.run("CREATE TABLE wide (id bigint PRIMARY KEY, n int, price numeric(12,2), at timestamptz, note text)");
        Self::Postgres(database)
    }

    /// Joining makes the file and the table.
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().expect("a temporary directory"))
    }

    pub fn database(&self) -> &Database {
        let Self::Postgres(database) = self else { panic!("this is no PostgreSQL database") };
        database
    }

    pub fn url(&self) -> String {
        match self {
            Self::Postgres(database) => database.url(),
            Self::Sqlite(directory) => directory.path().join("site.db").display().to_string(),
        }
    }

    pub fn run(&self, sql: &str) {
        match self {
            Self::Postgres(database) => database.run(sql),
            Self::Sqlite(_) => Connection::open(self.url()).and_then(|file| file.execute_batch(sql)).unwrap(),
        }
    }

    pub fn number(&self, sql: &str) -> i64 {
        match self {
            Self::Postgres(database) => database.value(sql).parse().unwrap(),
            Self::Sqlite(_) => Connection::open(self.url())
                .and_then(|file| file.query_one(sql, [], |row| row.get(0)))
                .unwrap(),
        }
    }

    pub fn count(&self, table: &str) -> u64 {
        self.number(&format!("SELECT count(*) FROM {table}")) as u64
    }

    /// In one statement.
    pub fn insert(&self, ids: RangeInclusive<u64>) {
        let (first, last) = ids.into_inner();
        self.run(&match self {
            Self::Postgres(_) => format!(
                "INSERT INTO wide SELECT i, i % 1000, i / 100.0, now() + i * interval '1 second', md5(i::text) || 'abcdefgh'
                 FROM generate_series({first}, {last}) i"
            ),
            Self::Sqlite(_) => format!(
                "WITH RECURSIVE ids(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM ids WHERE i < {last})
                 INSERT INTO wide SELECT i, i % 1000, printf('%.2f', i / 100.0),
                     datetime(1700000000 + i, 'unixepoch') || '+00:00', lower(hex(randomblob(20))) FROM ids"
            ),
        });
    }

    /// So that no plan is a guess, and no page of the set-up is written during a measurement.
    pub fn settle(&self) {
        if let Self::Postgres(database) = self {
            database.run("VACUUM ANALYZE");
            database.run("CHECKPOINT");
        }
    }

    /// Checks, without Rowcast's help, that both hold `rows` rows and that those are alike.
    pub fn assert_same(&self, other: &Self, rows: u64) {
        let sum = "SELECT coalesce(sum(id % 9973 * (n + 1) + length(note) + round(CAST(price AS numeric) * 100)), 0) FROM wide";
        let digest =
            |site: &Self| (site.count("wide"), site.number(&format!("SELECT CAST(({sum}) AS bigint)")));
        let (ours, theirs) = (digest(self), digest(other));
        assert!(
            ours == theirs && ours.0 == rows,
            "expected {rows} rows at both sites, but found {ours:?} and {theirs:?}"
        );
    }
}

pub struct Rowcast<'a>(pub &'a Path);

impl Rowcast<'_> {
    /// Makes sites of them, with ids from 1.
    pub fn make_tree<'a>(&self, central: &Site, branches: impl IntoIterator<Item = &'a Site>) {
        self.run(&["site", "init", &central.url(), "--id", "1"]);
        self.run(&["site", "add-tables", &central.url(), "wide"]);
        for (id, branch) in (2_u32..).zip(branches) {
            self.run(&["site", "join", &branch.url(), "--id", &id.to_string(), "--parent", &central.url()]);
        }
    }

    /// The cost of the whole process, and how many rows it sent.
    pub fn sync(&self, a: &Site, b: &Site) -> (Cost, u64) {
        let (cost, report) = self.run(&["sync", &a.url(), &b.url()]);
        (cost, ["down", "up"].iter().map(|way| report[way]["received"].as_u64().unwrap()).sum())
    }

    pub fn run(&self, arguments: &[&str]) -> (Cost, Value) {
        let scratch = tempfile::tempdir().expect("a temporary directory");
        let (mut command, path) = (Command::new(self.0), scratch.path().join("report"));
        command.args(arguments).arg("--json").env("TMPDIR", scratch.path());
        let cost = measure(&command, File::create(&path).unwrap(), scratch.path());
        (cost, serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
    }
}
