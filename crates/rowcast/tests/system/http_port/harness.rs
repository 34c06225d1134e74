//! A server on a small SQLite database.

use std::ops::{Deref, RangeInclusive};
use std::path::Path;
use std::time::Duration;

use rowcast_client::Client;
use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::events::{text, with_op};
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::wait::wait_until;

/// The source `shop` has the table `t (id, note)`, and the stream `s` is started.
pub struct Shop {
    served: Served,
    pub database: Connection,
    _directory: TempDir,
}

impl Deref for Shop {
    type Target = Served;

    fn deref(&self) -> &Served {
        &self.served
    }
}

impl Shop {
    pub fn open() -> Self {
        Self::with_settings("")
    }

    /// `settings` go at the top of the config.
    pub fn with_settings(settings: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("shop.db");
        let database = open_sqlite(&path);
        database.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT)").unwrap();
        let served = Served::with_config(format!("{settings}\n[sources.shop]\nurl = {path:?}\n"));
        start_stream(&served, "s", "");
        Self { served, database, _directory: directory }
    }

    /// In one transaction.
    pub fn insert(&self, ids: RangeInclusive<i64>) {
        self.insert_wide(ids, 2);
    }

    pub fn insert_wide(&self, ids: RangeInclusive<i64>, note_bytes: i64) {
        let sql = "WITH RECURSIVE n(i) AS (SELECT ?1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)
                   INSERT INTO t SELECT i, hex(randomblob(?3 / 2)) FROM n";
        self.database.execute(sql, [*ids.start(), *ids.end(), note_bytes]).unwrap();
    }

    pub fn client(&self) -> Client {
        Client::new(&self.http_url(), "admin", ADMIN_PASSWORD).unwrap()
    }

    /// A column of `V$YSTREAM_SERVER`.
    pub fn report(&self, stream: &str, column: &str) -> Value {
        self.sql(&format!("SELECT {column} FROM V$YSTREAM_SERVER WHERE SERVER_NAME = '{stream}'"))[0][column]
            .take()
    }

    #[track_caller]
    pub fn wait_for_state(&self, stream: &str, state: &str) {
        wait_until(&format!("{stream} is {state}"), || self.report(stream, "STATUS") == state);
    }

    /// Adds the user `sales`, with the password `pw`, and the started stream `own` that only it may read.
    pub fn add_sales_stream(&self) {
        self.sql(
            "CREATE USER sales IDENTIFIED BY 'pw'; GRANT YSTREAM_CAPTURE TO sales;
             CALL DBMS_YSTREAM_ADM.CREATE('own', 'sales'); CALL DBMS_YSTREAM_ADM.START('own')",
        );
    }
}

pub fn open_sqlite(path: &Path) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.busy_timeout(Duration::from_secs(60)).unwrap();
    connection.execute_batch("PRAGMA journal_mode = wal; PRAGMA synchronous = OFF").unwrap();
    connection
}

pub fn start_stream(served: &Served, name: &str, tables: &str) {
    wait_until("the source is captured", || {
        super::wire::get(served, "/healthz", "").json()["status"] == "ok"
    });
    served.sql(&format!(
        "CALL DBMS_YSTREAM_ADM.CREATE('{name}'); CALL DBMS_YSTREAM_ADM.ADD_TABLES('{name}', '{tables}', '');
         CALL DBMS_YSTREAM_ADM.START('{name}')"
    ));
}

pub fn inserted_ids(events: &[Value]) -> Vec<i64> {
    with_op(events, "insert").iter().map(|event| event["after"]["id"].as_i64().unwrap()).collect()
}

/// The position of the event that inserts this row.
pub fn position_of(events: &[Value], id: i64) -> &str {
    text(events.iter().find(|event| event["after"]["id"] == id).unwrap(), "position")
}

/// Reads on to the next event with this `op`.
#[track_caller]
pub fn next_with_op(events: &mut impl Iterator<Item = Value>, op: &str) -> Value {
    events.find(|event| event["op"] == op).unwrap_or_else(|| panic!("the events end with no {op}"))
}
