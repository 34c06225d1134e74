//! Writers at every site, and syncs that are killed at random.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rowcast_testkit::Database;

use super::harness::{assert_equal, clean_up, numbers};
use crate::support::tree::{Engine, SiteDb};

const DEFAULT_SEED: u64 = 20_260_301;
const ACCOUNTS_EACH: u32 = 10;
const SHARED_ROWS: u32 = 3;
const KILLS_IN_A_ROW: u32 = 4;

/// Each transfer is also written to a ledger, so a reader can tell one that has arrived in part.
const WRONG_ACCOUNTS: &str = "SELECT count(*) FROM accounts a WHERE balance <> 1000
    + (SELECT coalesce(sum(amount), 0) FROM transfers WHERE payee = a.id)
    - (SELECT coalesce(sum(amount), 0) FROM transfers WHERE payer = a.id)";

/// Stops the other threads when one ends, by a panic too.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn upsert(engine: Engine, row: &str) -> String {
    match engine {
        Engine::Sqlite | Engine::Postgres => {
            format!("INSERT INTO {row} ON CONFLICT (id) DO UPDATE SET note = excluded.note")
        }
        Engine::Mysql => format!("INSERT INTO {row} ON DUPLICATE KEY UPDATE note = VALUES(note)"),
        Engine::Firebird => format!("UPDATE OR INSERT INTO {row}"),
    }
}

/// Returns how many transfers it made.
fn write(site: &SiteDb, owner: u32, writer: u32, seed: u64, stop: &AtomicBool) -> i64 {
    let (mut random, mut session) =
        (fastrand::Rng::with_seed(seed.wrapping_add(writer.into())), site.session());
    let mut made = 0;
    while !stop.load(Relaxed) {
        // In the order of their keys, so that two writers do not deadlock.
        let low = random.u32(1..ACCOUNTS_EACH);
        let [payer, payee] = [low, random.u32(low + 1..=ACCOUNTS_EACH)].map(|n| owner * ACCOUNTS_EACH + n);
        let (amount, shared) = (random.i32(-50..50), random.u32(1..=SHARED_ROWS));
        let contested = match random.u32(..10) {
            0 => format!("DELETE FROM shared WHERE id = {shared}"),
            _ => upsert(site.engine(), &format!("shared VALUES ({shared}, '{writer}/{made}')")),
        };
        let started = Instant::now();
        session.run(&format!(
            "BEGIN; UPDATE accounts SET balance = balance - ({amount}) WHERE id = {payer};
             INSERT INTO transfers VALUES ({writer}, {made}, {payer}, {payee}, {amount});
             UPDATE accounts SET balance = balance + ({amount}) WHERE id = {payee}; {contested}; COMMIT"
        ));
        made += 1;
        // Slower on a busy machine, or the backlog would grow faster than it is synced.
        thread::sleep(Duration::from_millis(random.u64(2..40)) + started.elapsed() * 4);
    }
    made
}

fn read(site: &SiteDb, total: u32, stop: &AtomicBool) {
    let mut session = site.session();
    while !stop.load(Relaxed) {
        let started = Instant::now();
        assert_eq!(session.number("SELECT sum(balance) FROM accounts"), i64::from(total));
        assert_eq!(session.number(WRONG_ACCOUNTS), 0);
        thread::sleep(Duration::from_millis(10) + started.elapsed() * 2);
    }
}

fn sync_and_kill(branch: &SiteDb, hq: &SiteDb, kills: u32, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut killed = 0;
    while killed < kills {
        // A whole sync is timed anew, so that kills fall on all its steps however busy the machine is.
        let started = Instant::now();
        branch.sync(hq);
        let time = started.elapsed();
        println!("{:?} below {:?} synced in {time:?}", branch.engine(), hq.engine());
        for _ in 0..KILLS_IN_A_ROW {
            let running = branch.syncing(hq).start();
            // Mostly early, as a sync that meets conflicts repeats its steps.
            thread::sleep(time.mul_f64(random.f64().powi(2)));
            let output = running.kill();
            assert!(output.code <= 0, "{}", output.summary());
            killed += u32::from(output.code < 0);
        }
        clean_up(if random.bool() { hq } else { branch }, &[]);
    }
}

#[test]
fn money_adds_up_at_every_site_while_syncs_are_killed_and_all_converge() {
    converge_under_load([0, 0, 0].map(|parent| (SiteDb::sqlite(), parent)).into(), 12);
}

/// Below a PostgreSQL central, whose place is 0, each site joins its parent. `kills` is for each edge.
pub fn converge_under_load(below: Vec<(SiteDb, usize)>, kills: u32) {
    let seed = std::env::var("ROWCAST_SEED").map_or(DEFAULT_SEED, |seed| seed.parse().unwrap());
    println!("ROWCAST_SEED={seed}");
    let hq = SiteDb::in_postgres(Database::dedicated(&[]));
    let accounts = (below.len() as u32 + 1) * ACCOUNTS_EACH;
    hq.run(&format!(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
         CREATE TABLE transfers (writer int, number int, payer int REFERENCES accounts, payee int REFERENCES accounts,
                                 amount int, PRIMARY KEY (writer, number));
         CREATE INDEX ON transfers (payer); CREATE INDEX ON transfers (payee);
         CREATE TABLE shared (id int PRIMARY KEY, note varchar(20));
         INSERT INTO accounts SELECT n, 1000 FROM {}",
        numbers(accounts)
    ));
    hq.init(1);
    hq.add_tables(&["--all"]);
    let sites: Vec<&SiteDb> = [&hq].into_iter().chain(below.iter().map(|(site, _)| site)).collect();
    let edges = Vec::from_iter(below.iter().map(|(site, parent)| (site, sites[*parent])));
    (2..).zip(&edges).for_each(|(id, (site, parent))| drop(site.join(id, parent)));

    let (stop, hq) = (&AtomicBool::new(false), &hq);
    let made: i64 = thread::scope(|scope| {
        let guard = StopOnDrop(stop);
        // Central has two, whose commits are not in the order of their journal rows.
        let writers = (0..).zip([0].into_iter().chain(0..sites.len() as u32)).map(|(writer, owner)| {
            let site = sites[owner as usize];
            scope.spawn(move || write(site, owner, writer, seed, stop))
        });
        let writers: Vec<_> = writers.collect();
        sites.iter().for_each(|&site| drop(scope.spawn(move || read(site, accounts * 1000, stop))));
        let syncs: Vec<_> = (seed..)
            .zip(&edges)
            .map(|(seed, (site, parent))| scope.spawn(move || sync_and_kill(site, parent, kills, seed)))
            .collect();
        syncs.into_iter().for_each(|sync| sync.join().unwrap());
        drop(guard);
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });

    edges.iter().rev().chain(&edges).for_each(|(site, parent)| drop(site.sync(parent)));
    for site in &sites {
        assert_eq!(site.number("SELECT count(*) FROM transfers"), made);
        assert_eq!((site.number(WRONG_ACCOUNTS), &site.status()["pending"]), (0, &0.into()));
        for table in ["accounts", "shared", "transfers"] {
            let query = format!("SELECT * FROM {table} ORDER BY 1, 2");
            assert!(site.rows(&query) == hq.rows(&query), "{table} differs");
        }
        assert_eq!(site.number("SELECT count(*) FROM REPL$CONFLICT WHERE TABLENAME <> 'shared'"), 0);
    }
    assert!(hq.number("SELECT count(*) FROM REPL$CONFLICT") > 0, "the sites never fought");
    assert_equal(sites[1], sites[sites.len() - 1]);
}
