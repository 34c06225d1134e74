//! Random writes and DDL, while the reader is killed and left behind.

use fastrand::Rng;
use rowcast_testkit::{MysqlDatabase, MysqlSession};

use super::harness::Consumer;
use crate::support::events::with_op;
use crate::support::replay::Replay;

/// Each holds a small number in some form.
const TYPES: [&str; 10] = [
    "int",
    "bigint unsigned",
    "decimal(9,2)",
    "varchar(20)",
    "varchar(300) CHARACTER SET latin1",
    "text",
    "binary(6)",
    "enum('a','b','c')",
    "time(3)",
    "bit(9)",
];

struct Application {
    session: MysqlSession,
    rng: Rng,
    names: u32,
    trace: Vec<String>,
}

impl Application {
    fn pick(&mut self, query: &str) -> Option<String> {
        self.rng.choice(self.session.rows(query))?.swap_remove(0)
    }

    fn new_name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn statement(&mut self) -> String {
        let (name, kind) = (self.new_name(), self.rng.choice(TYPES).unwrap());
        let (id, value) = (self.rng.u32(..30), self.rng.u32(1..4));
        let Some(table) = self.pick("SHOW TABLES").filter(|_| self.rng.u32(..40) > 0) else {
            let key = if self.rng.u32(..4) > 0 { "PRIMARY KEY" } else { "" };
            return format!("CREATE TABLE {name} (id int {key}, {name} {kind})");
        };
        let columns = format!("SHOW COLUMNS FROM {table} WHERE field <> 'id'");
        let (column, other) =
            (self.pick(&columns).unwrap_or_default(), self.pick(&columns).unwrap_or_default());
        let place = self.rng.choice(["", "FIRST", "AFTER id", &format!("AFTER {other}")]).unwrap().to_owned();
        match self.rng.u32(..60) {
            0..3 => format!("ALTER TABLE {table} ADD {name} {kind} {place}"),
            3 => format!("ALTER TABLE {table} ADD {name} {kind} NOT NULL {place}, DROP {column}"),
            4 => format!("ALTER TABLE {table} DROP COLUMN {column}"),
            5 => format!("ALTER TABLE {table} CHANGE {column} {name} {kind} {place}, ADD {column} int"),
            6 => format!(
                "ALTER TABLE {table} RENAME COLUMN {column} TO {other}, RENAME COLUMN {other} TO {column}"
            ),
            7 => format!("ALTER TABLE {table} MODIFY id int NOT NULL {place}"),
            8 => format!("RENAME TABLE {table} TO {name}"),
            9 => format!("TRUNCATE {table}"),
            10 if id < 10 => format!("DROP TABLE {table}"),
            11 if id < 10 => format!("CREATE TABLE {name} AS SELECT * FROM {table}"),
            10..30 => format!("REPLACE INTO {table} (id, {column}) VALUES ({id}, {value}), ({id} + 1, NULL)"),
            30..40 => format!("UPDATE {table} SET {column} = {value} WHERE id % 3 = {id} % 3"),
            40..45 => format!("UPDATE {table} SET id = {id} WHERE id = {id} + {value}"),
            45..50 => format!("DELETE FROM {table} WHERE id = {id}"),
            _ => format!(
                "BEGIN; DELETE FROM {table} WHERE id = {id}; SAVEPOINT s; DELETE FROM {table}; ROLLBACK TO s;
                 INSERT INTO {table} (id) VALUES ({id}); {}",
                if value == 1 { "ROLLBACK" } else { "COMMIT" }
            ),
        }
    }

    /// The server refuses some statements, as it does any application's.
    fn work(&mut self, statements: usize) {
        for _ in 0..statements {
            let sql = self.statement();
            match self.session.try_rows(&sql) {
                Ok(_) => self.trace.push(sql),
                Err(_) => self.session.run("ROLLBACK"),
            }
        }
    }
}

#[test]
fn a_random_workload_with_ddl_is_replayed_exactly_under_kills() {
    let seed = std::env::var("ROWCAST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("ROWCAST_SEED={seed}");
    let db = MysqlDatabase::shared();
    let mut app =
        Application { session: db.session(), rng: Rng::with_seed(seed), names: 0, trace: Vec::new() };
    app.session.run("SET sql_mode = ''");
    let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &["--snapshot-rows", "5"]);
    let mut statements = 0;
    for _ in 0..6 {
        let running = consumer.tail().capturing();
        app.work(60);
        let output = running.kill();
        app.work(40);
        for output in [&output, &consumer.try_to_catch_up().succeeded()] {
            consumer.replay.feed(output);
            statements += with_op(&output.events, "ddl").len();
            assert!(
                !output.stderr.contains("could not follow") && !output.stderr.contains("does not show"),
                "{}",
                output.stderr
            );
        }
        println!("{}", std::mem::take(&mut app.trace).join(";\n"));
        consumer.follow("DO 0");
    }
    assert!(statements > 30);
}
