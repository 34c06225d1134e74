//! Each transaction is applied whole and once, whatever is killed.

use std::time::Duration;

use super::harness::{Pair, beside, series};
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

on_each_pair!(
    rowcast_and_the_destination_are_killed_under_load,
    a_transaction_larger_than_a_batch_commits_whole
);

fn rowcast_and_the_destination_are_killed_under_load(mut pair: Pair) {
    let can_crash = pair.to.engine() != Engine::Sqlite;
    pair.to = SiteDb::dedicated(pair.to.engine());
    let seed = std::env::var("ROWCAST_SEED").map_or(7, |seed| seed.parse().unwrap());
    pair.from
        .run("CREATE TABLE accounts (id int PRIMARY KEY, balance int); CREATE TABLE history (amount int)");
    pair.log_whole_rows("history");
    pair.follow(&format!("INSERT INTO accounts {}", series(200, "i, 0")));

    let (mut writer, mut rng) = (pair.from.session(), fastrand::Rng::with_seed(seed));
    let write = move || {
        let (id, amount) = (rng.u32(1..=200), rng.u32(1..9));
        writer.run(&format!(
            "BEGIN; UPDATE accounts SET balance = balance + {amount} WHERE id = {id};
             INSERT INTO history VALUES ({amount}), ({amount}), (-{amount}); COMMIT"
        ));
    };
    // `None` while the destination is down.
    let look = || {
        let query =
            "SELECT count(*), coalesce(sum(amount), 0) - (SELECT sum(balance) FROM accounts) FROM history";
        let row = pair.to.try_session()?.try_rows(query).ok()?.pop()?;
        assert_eq!(row[1].as_deref(), Some("0"), "a part of a transaction is missing or doubled");
        row[0].clone()
    };
    let mut rng = fastrand::Rng::with_seed(seed + 1);
    beside(vec![Box::new(write)], || {
        for round in 0..6 {
            let (before, running) = (look(), pair.pipe().capturing());
            if round % 2 == 1 {
                wait_until("more is applied", || look() != before);
            }
            std::thread::sleep(Duration::from_millis(rng.u64(..100)));
            if can_crash && round % 4 == 1 {
                pair.to.crash_and_restart();
                let before = look();
                wait_until("the sink goes on", || look() != before);
            }
            running.kill();
        }
    });
    pair.follow("DELETE FROM history WHERE amount = 3");
}

fn a_transaction_larger_than_a_batch_commits_whole(pair: Pair) {
    pair.follow("CREATE TABLE t (id int PRIMARY KEY, v varchar(1000))");
    let wide = "x".repeat(1000);
    pair.from.run(&format!(
        "BEGIN; INSERT INTO t {}; UPDATE t SET v = 'short' WHERE id <= 100; DELETE FROM t WHERE id = 1; COMMIT",
        series(10_000, &format!("i, '{wide}'"))
    ));
    let mut reader = pair.to.session();
    let read = move || {
        let rows = reader.number("SELECT count(*) FROM t");
        assert!(rows == 0 || rows == 9999, "{rows}");
    };
    beside(vec![Box::new(read)], || drop(pair.catch_up()));
    pair.verify(&[]);
}
