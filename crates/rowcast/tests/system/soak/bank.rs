//! The application: numbered transfers between accounts. A transfer's row follows from its number, so that
//! whoever gets it can tell one that is lost, doubled or altered.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::spelling::counting;
use crate::support::tree::{Session, SiteDb};

const ACCOUNTS_EACH: u32 = 200;
/// One transfer in so many deletes the one before it. The rest stay, so that `verify` finds an old loss.
const DELETE_EVERY: i64 = 4;

pub fn make_tables(db: &SiteDb, writers: u32) {
    db.run(&format!(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
         CREATE TABLE transfers (writer int NOT NULL, id int NOT NULL, note text, PRIMARY KEY (writer, id));
         CREATE TABLE notice (id int PRIMARY KEY, note text); INSERT INTO notice VALUES (1, 'none');
         INSERT INTO accounts (id, balance) {} SELECT n, 0 FROM s",
        counting("n", writers * ACCOUNTS_EACH)
    ));
}

pub fn transfer(writer: u32, id: i64) -> Value {
    json!({ "writer": writer, "id": id, "note": format!("перевод {id} {}", "x".repeat(id as usize % 200)) })
}

/// The number of the writer's last transfer that this database has.
pub fn latest(db: &SiteDb, writer: u32) -> i64 {
    try_latest(&mut db.session(), writer).unwrap()
}

pub fn try_latest(session: &mut Session, writer: u32) -> Result<i64, String> {
    let rows = session.try_rows(&format!("SELECT max(id) FROM transfers WHERE writer = {writer}"))?;
    Ok(rows[0][0].as_ref().map_or(0, |id| id.parse().unwrap()))
}

/// Judges a database with no help from Rowcast.
#[track_caller]
pub fn assert_books(db: &SiteDb, writer: u32, made: i64) {
    let kept = db.number(&format!("SELECT count(*) FROM transfers WHERE writer = {writer}"));
    assert_eq!((latest(db, writer), kept), (made, made - made / DELETE_EVERY), "in {}", db.url());
    assert_eq!(db.number("SELECT sum(balance) FROM accounts"), 0, "in {}", db.url());
}

pub struct Writer<'a> {
    pub db: &'a SiteDb,
    /// From 0. Each has accounts of its own, and all fight over the notice.
    pub number: u32,
    /// Goes up as a crash of the database begins, and again as it ends.
    pub crash_edges: &'a AtomicU32,
}

impl Writer<'_> {
    /// Only a crash of its own database excuses a write that fails.
    pub fn write(&self, mut random: Rng, rate: u64, stop: &AtomicBool) {
        while !stop.load(SeqCst) {
            let edges = self.crash_edges.load(SeqCst);
            if let Err(error) = self.write_in_one_session(&mut random, rate, stop) {
                let has_crashed = edges % 2 == 1 || self.crash_edges.load(SeqCst) != edges;
                assert!(has_crashed, "a write to {} failed: {error}", self.db.url());
                sleep(Duration::from_millis(200));
            }
        }
    }

    fn write_in_one_session(&self, random: &mut Rng, rate: u64, stop: &AtomicBool) -> Result<(), String> {
        let mut session = self.db.try_session().ok_or("no connection")?;
        let mut id = try_latest(&mut session, self.number)?;
        while !stop.load(SeqCst) {
            let (began, is_kept) = (Instant::now(), random.u8(..20) > 0);
            let end = if is_kept { "COMMIT" } else { "ROLLBACK" };
            match session.try_run(&format!("BEGIN; {} {end}", self.statements(id + 1, random))) {
                // A session repeats one that loses a race for a row only if it is to commit.
                Err(error) if !is_kept && error.to_lowercase().contains("deadlock") => {
                    session.try_run("ROLLBACK")?
                }
                outcome => outcome?,
            }
            id += i64::from(is_kept);
            // Slower on a busy machine, or the backlog would grow faster than it is delivered.
            sleep(Duration::from_micros(1_000_000 / rate).max(began.elapsed() * 4));
        }
        Ok(())
    }

    fn statements(&self, id: i64, random: &mut Rng) -> String {
        let writer = self.number;
        let (first, last) = (writer * ACCOUNTS_EACH + 1, (writer + 1) * ACCOUNTS_EACH);
        let (payer, payee, amount) = (random.u32(first..=last), random.u32(first..=last), random.u8(1..));
        let mut sql = format!(
            "UPDATE accounts SET balance = balance - {amount} WHERE id = {payer};
             INSERT INTO transfers VALUES ({writer}, {id}, '{}');
             UPDATE accounts SET balance = balance + {amount} WHERE id = {payee};",
            transfer(writer, id)["note"].as_str().unwrap()
        );
        if id % DELETE_EVERY == 0 {
            sql += &format!("DELETE FROM transfers WHERE writer = {writer} AND id = {};", id - 1);
        }
        match random.u8(..200) {
            0 => {
                sql + &format!("UPDATE accounts SET note = '{id:0240}' WHERE id BETWEEN {first} AND {last};")
            }
            1..20 => sql + &format!("UPDATE notice SET note = '{writer}/{id}';"),
            _ => sql,
        }
    }
}
