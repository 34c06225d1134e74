//! An application of several sessions that write at random.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::Scope;

use fastrand::Rng;
use postgres::error::SqlState;
use rowcast_testkit::Database;

use crate::support::wait::{comes_true, wait_until};

/// Only `evolving` is altered. Its snapshots would hide a change that went missing in the others.
pub const SCHEMA: &str = "
    CREATE TABLE accounts (id int PRIMARY KEY, n int, body text);
    CREATE TABLE documents (id int PRIMARY KEY, n int, body text);
    CREATE TABLE tallies (id int, n int, body text);
    CREATE TABLE evolving (id int PRIMARY KEY, n int, body text);
    CREATE TABLE readings (id int PRIMARY KEY, n int, body text) PARTITION BY HASH (id);
    CREATE TABLE readings_0 PARTITION OF readings FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE readings_1 PARTITION OF readings FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    ALTER TABLE documents REPLICA IDENTITY FULL;
    ALTER TABLE tallies REPLICA IDENTITY FULL";

const TABLES: [&str; 5] = ["accounts", "documents", "tallies", "evolving", "readings"];
const SESSIONS: usize = 3;
const HOT_KEYS: u32 = 120;

/// What sessions that know nothing of each other may run into. Any other failure is Rowcast's doing.
const CLASHES: [SqlState; 6] = [
    SqlState::UNIQUE_VIOLATION,
    SqlState::T_R_DEADLOCK_DETECTED,
    SqlState::T_R_SERIALIZATION_FAILURE,
    SqlState::UNDEFINED_COLUMN,
    SqlState::DUPLICATE_COLUMN,
    SqlState::DUPLICATE_TABLE,
];

/// The sessions write only as many transactions as they are granted, which bounds a test on any machine.
#[derive(Default)]
pub struct Writers {
    granted: AtomicU32,
    finished: AtomicU32,
    is_over: AtomicBool,
}

/// Ends the sessions when dropped, so that a failed test does not wait for them for ever.
pub struct Working<'a>(&'a Writers);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

impl Writers {
    pub fn start<'a>(&'a self, scope: &'a Scope<'a, '_>, db: &'a Database, rng: &mut Rng) -> Working<'a> {
        for _ in 0..SESSIONS {
            let rng = rng.fork();
            scope.spawn(move || self.write(db, rng));
        }
        Working(self)
    }

    /// Grants `count` transactions, and returns once `awaited` more have ended.
    pub fn run(&self, count: u32, awaited: u32) {
        let target = self.finished.load(SeqCst) + awaited;
        self.granted.fetch_add(count, SeqCst);
        wait_until("the writers have got on", || self.finished.load(SeqCst) >= target);
    }

    fn write(&self, db: &Database, mut rng: Rng) {
        let mut session = None;
        while !self.is_over.load(SeqCst) {
            let mut has_turn = false;
            comes_true(|| {
                if session.is_none() {
                    session = db.try_session().ok();
                }
                has_turn = session.is_some()
                    && self.granted.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                has_turn || self.is_over.load(SeqCst)
            });
            let Some(client) = session.as_mut().filter(|_| has_turn) else { continue };
            if let Err(error) = transaction(&mut rng).iter().try_for_each(|sql| client.batch_execute(sql)) {
                // Without a code, the server was killed.
                assert!(error.code().is_none_or(|code| CLASHES.contains(code)), "a write failed: {error:?}");
                session.take_if(|client| client.batch_execute("ROLLBACK").is_err());
            }
            self.finished.fetch_add(1, SeqCst);
        }
    }
}

fn transaction(rng: &mut Rng) -> Vec<String> {
    let mut statements = vec!["BEGIN".to_owned()];
    let mut savepoints = 0;
    for _ in 0..rng.u32(1..8) {
        statements.push(match rng.u32(0..100) {
            0..10 => {
                savepoints += 1;
                format!("SAVEPOINT s{savepoints}")
            }
            10..20 if savepoints > 0 => {
                savepoints = rng.u32(1..=savepoints);
                format!("ROLLBACK TO s{savepoints}")
            }
            20..24 => ddl(rng),
            _ => change(rng),
        });
    }
    statements.push(if rng.u32(0..8) == 0 { "ROLLBACK" } else { "COMMIT" }.to_owned());
    statements
}

fn change(rng: &mut Rng) -> String {
    let table = TABLES[rng.usize(..TABLES.len())];
    let (id, other, n) = (rng.u32(..HOT_KEYS), rng.u32(..HOT_KEYS), rng.u32(..3));
    let body = match rng.u32(0..4) {
        0 => "NULL".to_owned(),
        1 => format!("(SELECT string_agg(md5((i + {other})::text), '') FROM generate_series(1, 120) i)"),
        _ => format!("'note {n}'"),
    };
    let insert = |first: u32, count: u32, body: &str| {
        let keys = format!("generate_series({first}, {})", first + count);
        format!(
            "INSERT INTO {table} (id, n, body) SELECT i, {n}, {body} FROM {keys} i ON CONFLICT DO NOTHING"
        )
    };
    let cold = 1000 + rng.u32(..4) * 700;
    match rng.u32(0..200) {
        0..60 => insert(id, rng.u32(..6), &body),
        60..100 => format!("UPDATE {table} SET n = n + 1 WHERE id BETWEEN {id} AND {id} + 3"),
        100..120 => format!("UPDATE {table} SET body = {body} WHERE id = {id}"),
        120..155 => format!(
            "UPDATE {table} SET id = {other} WHERE id = {id} AND NOT EXISTS (SELECT FROM {table} WHERE id = {other})"
        ),
        155..188 => format!("DELETE FROM {table} WHERE id BETWEEN {id} AND {id} + 2"),
        // These are large enough to be streamed.
        188..194 => insert(cold, 699, "'bulk'"),
        194..196 => format!("UPDATE {table} SET n = n + 1 WHERE id BETWEEN {cold} AND {cold} + 699"),
        196..199 => format!("DELETE FROM {table} WHERE id BETWEEN {cold} AND {cold} + 699"),
        _ => format!("TRUNCATE {table}"),
    }
}

fn ddl(rng: &mut Rng) -> String {
    let (column, other) = (rng.u32(..4), rng.u32(..4));
    match rng.u32(0..9) {
        0..2 => format!("ALTER TABLE evolving ADD IF NOT EXISTS c{column} int"),
        2 => format!("ALTER TABLE evolving ADD IF NOT EXISTS c{column} int DEFAULT {other}"),
        3 => format!("ALTER TABLE evolving DROP IF EXISTS c{column}"),
        4 => format!("ALTER TABLE evolving RENAME c{column} TO c{other}"),
        5 => format!("ALTER TABLE evolving ALTER n TYPE {} USING n + 1", ["int", "bigint"][rng.usize(..2)]),
        6 => format!("UPDATE evolving SET c{column} = n WHERE id < {HOT_KEYS}"),
        7 => "TRUNCATE evolving".to_owned(),
        _ => format!(
            "CREATE TABLE IF NOT EXISTS late{column} (id int PRIMARY KEY, n int);
             INSERT INTO late{column} VALUES ({other}, 0) ON CONFLICT (id) DO UPDATE SET n = late{column}.n + 1"
        ),
    }
}
