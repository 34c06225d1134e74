//! A snapshot replaces the rows that the destination has.

use super::harness::{Pair, beside, series};
use crate::support::wait::wait_until;

on_each_pair!(a_table_is_never_seen_empty_or_half_replaced);

const ROWS: u32 = 30_000;

fn a_table_is_never_seen_empty_or_half_replaced(pair: Pair) {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, seat int UNIQUE, v text); CREATE TABLE log (n int)";
    pair.from.run(&format!(
        "{schema}; INSERT INTO t {}; INSERT INTO log {}",
        series(ROWS, "i, i, 'new'"),
        series(300, "i % 7")
    ));
    pair.log_whole_rows("log");
    // Every stale row stands in the way of a true one.
    pair.to.run(&format!(
        "{schema}; INSERT INTO t {}; INSERT INTO log {}",
        series(2000, &format!("{ROWS} - 1000 + i, i, 'old'")),
        series(200, "i % 11")
    ));
    let (mut writer, mut reader, mut rng) =
        (pair.from.session(), pair.to.session(), fastrand::Rng::with_seed(3));
    let mut fresh = 10 * ROWS;
    let write = move || {
        let (moved, deleted) = (rng.u32(1..ROWS / 2), rng.u32(1..ROWS / 2));
        fresh += 1;
        writer.run(&format!(
            "BEGIN; UPDATE t SET id = {fresh}, seat = {fresh} WHERE id = {moved}; DELETE FROM t WHERE id = {deleted};
             INSERT INTO log VALUES ({fresh}); DELETE FROM log WHERE n = {fresh} - 3; COMMIT"
        ));
    };
    let read = move || {
        let seen = reader
            .rows("SELECT count(CASE v WHEN 'old' THEN 1 END), count(*), (SELECT count(*) FROM log) FROM t");
        let [old, all, log] = [0, 1, 2].map(|place| seen[0][place].as_ref().unwrap().parse::<u32>().unwrap());
        assert!((old == 2000 || (old == 0 && all > ROWS / 2)) && log >= 200, "{seen:?}");
    };
    beside(vec![Box::new(write), Box::new(read)], || {
        let is_replaced = || pair.to.number("SELECT count(*) FROM t WHERE v = 'old'") == 0;
        let running = pair.pipe().capturing();
        wait_until("the snapshot has begun", || pair.own_tables().len() > 1 || is_replaced());
        running.kill();
        let running = pair.pipe().capturing();
        wait_until("the snapshot has ended", is_replaced);
        running.kill();
    });
    pair.follow("UPDATE t SET v = 'last' WHERE id < 100");
    assert_eq!(pair.own_tables(), ["repl$sink"]);
}
