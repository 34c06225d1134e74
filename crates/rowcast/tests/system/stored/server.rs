//! A server's catalog, audit trail and change log, its sinks' positions, the state of a `tail`, and a SQLite journal.

use std::fs;
use std::path::Path;
use std::process::Command;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::manager::harness::get;
use crate::support::events::{changes, with_op};
use crate::support::process::rowcast;
use crate::support::server::Served;
use crate::support::wait::wait_until;

const CONFIG: &str = r#"
[sources.shop]
url = "sqlite:shop.db"
[sinks.copy]
url = "sqlite:copy.db"
[sinks.lines]
url = "file:lines.jsonl"
"#;
const ALL_IDS: [i64; 4] = [1, 2, 3, 4];

pub fn store(sample: &Path) {
    let served = Served::unstarted(CONFIG);
    let directory = served.directory();
    write(
        directory,
        "CREATE TABLE items (id int PRIMARY KEY, name text); CREATE TABLE other (id int PRIMARY KEY)",
    );
    tail(directory);
    served.restart();
    served.sql(
        "CREATE USER sales IDENTIFIED BY 'kept'; GRANT YSTREAM_CAPTURE TO sales;
         EXEC DBMS_YSTREAM_ADM.CREATE('billing', 'sales'); EXEC DBMS_YSTREAM_ADM.ADD_TABLES('billing', 'main.items', NULL);
         EXEC DBMS_YSTREAM_ADM.SET_PARAMETER('billing', 'PARALLELISM', '3'); EXEC DBMS_YSTREAM_ADM.START('billing')",
    );
    wait_until("the sinks run", || served.sql("SELECT * FROM V$SINK WHERE STATUS = 'DELIVERING'").len() == 2);

    // The first row is acknowledged, the second only in the log, and the third only in the source's journal.
    write(directory, "INSERT INTO items VALUES (1, 'чай')");
    let position = json!({"position": with_op(&unacknowledged(&served), "commit")[0]["position"]});
    served.post("sales", "kept", "/v1/streams/billing/ack", &position).unwrap();
    assert_eq!(ids(&tail(directory)), [1]);
    write(directory, "INSERT INTO items VALUES (2, 'чай'); INSERT INTO other VALUES (9)");
    wait_until("the sinks have both", || delivered(directory) == [[1, 2], [1, 2]]);
    assert!(served.terminate().success());
    write(directory, "INSERT INTO items VALUES (3, 'чай')");
    fs::remove_file(served.config_path()).unwrap();
    copy_contents(directory, sample);
}

pub fn open(sample: &Path) {
    let served = Served::unstarted(CONFIG);
    let directory = served.directory();
    copy_contents(sample, directory);
    served.restart();
    write(directory, "INSERT INTO items VALUES (4, 'чай'); INSERT INTO other VALUES (10)");

    let events = unacknowledged(&served);
    let rows: Vec<_> = changes(&events).iter().map(|change| change["after"].clone()).collect();
    assert_eq!(rows, [2, 3, 4].map(|id| json!({"id": id, "name": "чай"})));
    let parameter = "SELECT VALUE FROM DBA_YSTREAM_PARAMETERS WHERE SERVER_NAME = 'billing' AND PARAMETER = 'PARALLELISM'";
    assert_eq!(served.sql(parameter), [json!({"VALUE": "3"})]);
    assert_eq!(
        get(&served, "/v1/audit?search=sales")["entries"].as_array().unwrap().last().unwrap()["action"],
        "create user"
    );
    assert_eq!(ids(&tail(directory)), ALL_IDS[1..]);
    wait_until("the sinks have the last row", || delivered(directory).iter().all(|ids| ids.contains(&4)));
    assert_eq!(delivered(directory), [ALL_IDS, ALL_IDS]);
}

fn unacknowledged(served: &Served) -> Vec<Value> {
    served.open_as("sales", "kept", "billing", "until=caught-up").unwrap().collect()
}

pub fn write(directory: &Path, sql: &str) {
    let connection = Connection::open(directory.join("shop.db")).unwrap();
    connection
        .execute_batch(&format!("PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; {sql}"))
        .unwrap();
}

fn tail(directory: &Path) -> Vec<Value> {
    let tail = rowcast(["tail", "shop.db", "--state", "tail-state", "--until-caught-up"]);
    tail.in_directory(directory).run().succeeded().events
}

fn ids(events: &[Value]) -> Vec<i64> {
    let of_items = changes(events).into_iter().filter(|change| change["table"] == "items");
    of_items.map(|change| change["key"]["id"].as_i64().unwrap()).collect()
}

/// What the database sink and the file sink hold.
fn delivered(directory: &Path) -> [Vec<i64>; 2] {
    let copied = || -> rusqlite::Result<_> {
        let copy = Connection::open(directory.join("copy.db"))?;
        copy.prepare("SELECT id FROM items ORDER BY id")?.query_map([], |row| row.get(0))?.collect()
    };
    let lines = fs::read_to_string(directory.join("lines.jsonl")).unwrap_or_default();
    let events: Vec<_> = lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    [copied().unwrap_or_default(), ids(&events)]
}

pub fn copy_contents(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-Rp").arg(from.join(".")).arg(to).status().unwrap().success());
}
