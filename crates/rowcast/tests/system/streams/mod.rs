//! What a stream delivers and what the log keeps for it, whichever engine is behind it.

mod delivery;
mod filters;
mod recovery;
mod retention;

use serde_json::Value;

use crate::sqlite_source::harness::App;
use crate::support::events::{text, with_op};
use crate::support::server::Served;

const TABLES: &str = "CREATE TABLE a (id INTEGER PRIMARY KEY, body TEXT);
    CREATE TABLE b (id INTEGER PRIMARY KEY, body TEXT);
    CREATE TABLE \"Odd, name\" (id INTEGER PRIMARY KEY, body TEXT);";

/// A server with one SQLite source.
struct Shop {
    served: Served,
    app: App,
}

impl Shop {
    /// `settings` go in the source's section.
    fn new(settings: &str) -> Self {
        let app = App::new(TABLES);
        let url = Value::from(app.path.to_str().unwrap());
        Self { served: Served::with_config(format!("[sources.shop]\nurl = {url}\n{settings}")), app }
    }

    #[track_caller]
    fn call(&self, call: &str) {
        self.served.sql(&format!("EXEC DBMS_YSTREAM_ADM.{call}"));
    }

    #[track_caller]
    fn call_error(&self, call: &str) -> String {
        self.served.sql_error(&format!("EXEC DBMS_YSTREAM_ADM.{call}"))
    }

    #[track_caller]
    fn started(&self, stream: &str) {
        self.call(&format!("CREATE('{stream}')"));
        self.call(&format!("START('{stream}')"));
    }

    #[track_caller]
    fn view(&self, stream: &str, column: &str) -> Value {
        let query = format!("SELECT {column} FROM V$YSTREAM_SERVER WHERE SERVER_NAME = '{stream}'");
        self.served.sql(&query)[0][column].clone()
    }

    #[track_caller]
    fn scn(&self, column: &str) -> u64 {
        self.served.sql(&format!("SELECT {column} FROM V$DATABASE"))[0][column].as_u64().unwrap()
    }

    /// Commits the rows, and waits until they are a unit of their own in the log.
    fn insert(&self, table: &str, ids: std::ops::Range<u64>, body_bytes: usize) {
        self.insert_without_waiting(table, ids, body_bytes);
        self.scn("CURRENT_SCN");
    }

    fn insert_without_waiting(&self, table: &str, ids: std::ops::Range<u64>, body_bytes: usize) {
        self.app.run(&format!(
            "WITH RECURSIVE n(i) AS (SELECT {} UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {})
             INSERT INTO \"{table}\" SELECT i, printf('%.*c', {body_bytes}, 'x') FROM n",
            ids.start, ids.end
        ));
    }

    /// Reads until caught up, and acknowledges all of it.
    #[track_caller]
    fn consume(&self, stream: &str) -> Vec<Value> {
        let events = self.served.read_all(stream);
        self.served.ack(stream, &events.last().unwrap()["position"]);
        events
    }

    /// Oldest first.
    fn segments(&self) -> Vec<std::path::PathBuf> {
        let files = std::fs::read_dir(self.served.data_dir().join("sources/shop/log-1")).unwrap();
        let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "segment"));
        paths.sort();
        paths
    }
}

/// Each row with this `op`, as `TABLE:ID`.
fn rows(events: &[Value], op: &str) -> Vec<String> {
    with_op(events, op)
        .iter()
        .map(|event| format!("{}:{}", text(event, "table"), event["key"]["id"]))
        .collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}
