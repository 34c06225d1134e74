//! Ties a database, the binary and a replay together.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rowcast_testkit::{MysqlDatabase, MysqlServer};
use serde_json::Value;

use crate::support::events::{text, with_op};
use crate::support::process::{Output, rowcast};
use crate::support::replay::Replay;

/// A database on the server for tests that would disturb others, which take turns. That server folds names to
/// lower case, does not log what it replicates, and has GTIDs only if it cannot do without.
pub fn alone() -> (MysqlDatabase, MutexGuard<'static, Arc<MysqlServer>>) {
    static SERVER: LazyLock<Mutex<Arc<MysqlServer>>> = LazyLock::new(|| {
        let without_gtids = ["--loose-gtid-mode=OFF", "--loose-enforce-gtid-consistency=OFF"];
        Mutex::new(MysqlServer::start(
            &[&without_gtids[..], &["--lower-case-table-names=1", "--log-slave-updates=0"]].concat(),
        ))
    });
    let server = SERVER.lock().unwrap_or_else(PoisonError::into_inner);
    (MysqlDatabase::create(&server, "CHARACTER SET utf8mb4"), server)
}

/// A table of the numbers from 1 to `count`, in the column `i`.
pub fn numbers(count: u32) -> String {
    let digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5
                   UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
    let places = 0..=count.ilog10();
    let sum =
        Vec::from_iter(places.clone().map(|place| format!("p{place}.d * {}", 10_u32.pow(place)))).join(" + ");
    let tables = Vec::from_iter(places.map(|place| format!("{digits} p{place}"))).join(", ");
    format!("(SELECT {sum} + 1 i FROM {tables} WHERE {sum} < {count}) numbers")
}

/// A snapshot of all tables, by a reader of its own.
#[track_caller]
pub fn snapshot(db: &MysqlDatabase, more: &[&str]) -> Output {
    rowcast(["tail", &db.url(), "--snapshot", "--until-caught-up"]).args(more).run().succeeded()
}

/// The tables that had a snapshot, in order of their names.
pub fn snapshotted(output: &Output) -> Vec<&str> {
    let mut tables =
        Vec::from_iter(with_op(&output.events, "snapshot_end").iter().map(|end| text(end, "table")));
    tables.sort();
    tables
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The table's rows as events should give them. The server converts them, so that this shares nothing with the
/// product's decoding.
pub fn source_rows(db: &MysqlDatabase, table: &str) -> Vec<Value> {
    let mut columns = db.rows(&format!("SHOW COLUMNS FROM {}", quoted(table)));
    columns.retain(|column| !column[5].as_deref().unwrap_or_default().contains("VIRTUAL"));
    let columns = Vec::from_iter(columns.iter().map(|column| {
        let kind = column[1].as_deref().unwrap();
        let kind = match kind.strip_prefix("\\x") {
            Some(hex) => (0..hex.len() / 2)
                .map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap() as char)
                .collect(),
            None => kind.to_owned(),
        };
        (column[0].clone().unwrap(), kind.split(['(', ' ']).next().unwrap().to_owned())
    }));
    let is_integer =
        |kind: &str| (kind.ends_with("int") && !kind.ends_with("point")) || ["bit", "year"].contains(&kind);
    let expression = |(name, kind): &(String, String)| match (quoted(name), kind.as_str()) {
        (name, "float" | "double") => format!("{name} * 1e0"),
        (name, kind) if is_integer(kind) || kind == "decimal" => format!("{name} + 0"),
        (name, kind)
            if ["blob", "binary", "geom", "point", "polygon"].iter().any(|part| kind.contains(part)) =>
        {
            format!("REPLACE(TO_BASE64({name}), '\\n', '')")
        }
        (name, _) => format!("CONVERT({name} USING utf8mb4)"),
    };
    let value = |kind: &str, text: String| match kind {
        "float" | "double" => {
            let number: f64 = text.parse().unwrap();
            let text = if kind == "float" { format!("{:e}", number as f32) } else { format!("{number:e}") };
            let is_whole = number.fract() == 0.0 && number.abs() < 1e7;
            if is_whole { (number as i64).into() } else { serde_json::from_str(&text).unwrap() }
        }
        "time" | "datetime" | "timestamp" => {
            let time =
                if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
            (time.replace(' ', "T") + if kind == "timestamp" { "Z" } else { "" }).into()
        }
        _ if is_integer(kind) => serde_json::from_str(&text).unwrap(),
        _ => Value::from(text),
    };
    let query = format!(
        "SELECT {} FROM {}",
        Vec::from_iter(columns.iter().map(expression)).join(", "),
        quoted(table)
    );
    let object = |row: Vec<Option<String>>| {
        let field = |((name, kind), text): (&(String, String), Option<String>)| {
            (name.clone(), text.map_or(Value::Null, |text| value(kind, text)))
        };
        columns.iter().zip(row).map(field).collect()
    };
    db.rows(&query).into_iter().map(object).collect()
}

/// Asserts that the replay has every table of the database as it is.
#[track_caller]
pub fn assert_rebuilt(db: &MysqlDatabase, replay: &Replay) {
    let tables = db.column("SHOW FULL TABLES WHERE table_type = 'BASE TABLE'");
    assert!(!tables.is_empty());
    tables.iter().for_each(|table| replay.assert_table(&db.name, table, &source_rows(db, table)));
}

pub type Consumer<'a> = crate::support::consumer::Consumer<'a, MysqlDatabase>;

impl Consumer<'_> {
    /// Runs the statements, catches up, and compares every table.
    #[track_caller]
    pub fn follow(&mut self, sql: &str) -> Output {
        self.db.run(sql);
        let output = self.catch_up();
        assert_rebuilt(self.db, &self.replay);
        output
    }

    /// As `follow`, where every change must come from the binlog.
    #[track_caller]
    pub fn follow_without_snapshot(&mut self, sql: &str) -> Output {
        let output = self.follow(sql);
        assert!(snapshotted(&output).is_empty(), "{}", output.stderr);
        output
    }

    /// Whether any file of the state holds the text.
    pub fn state_holds(&self, text: &str) -> bool {
        let files = std::fs::read_dir(self.state().join("log")).unwrap();
        let mut contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
        contents.any(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
    }
}
