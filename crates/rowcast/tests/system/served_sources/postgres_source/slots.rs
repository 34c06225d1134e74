//! One slot serves all streams, and is released as `release_source` says.

use rowcast_testkit::Database;
use serde_json::json;

use crate::postgres_source::harness::{current_lsn, wait_for_confirmation};
use crate::served_sources::reader::{Reader, SOURCE, serve, wait_for_source};
use crate::support::events::{changes, pluck, with_op};
use crate::support::wait::wait_until;

fn confirmed(db: &Database) -> u64 {
    let sql =
        "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE database = current_database()";
    db.value(sql).parse().unwrap()
}

/// Waits until Rowcast has told the server that it has all that is written now.
fn wait_for_receipt(db: &Database) {
    let received = format!(
        "coalesce(bool_and(write_lsn >= '{}'), false) FROM pg_stat_replication JOIN pg_replication_slots ON active_pid = pid
         WHERE database = current_database()",
        current_lsn(db)
    );
    wait_until("all is received", || db.is_true(&received));
}

#[test]
fn thirty_two_streams_use_one_slot_which_waits_for_none_of_them() {
    let db = Database::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let served = serve(&db.url(), "");
    let readers = Vec::from_iter((0..32).map(|number| Reader::start(&served, &format!("s{number}"))));
    db.run("INSERT INTO t VALUES (1)");
    wait_for_confirmation(&db, &current_lsn(&db));
    assert_eq!(db.slots().len(), 1);
    assert!(readers.iter().all(|reader| pluck(&changes(&reader.peek()), "after") == json!([{"id": 1}])));
}

#[test]
fn released_when_applied_the_slot_waits_for_the_slowest_stream_across_restarts_of_both() {
    let db = Database::dedicated(&[]);
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let served = serve(&db.url(), "release_source = \"applied\"");
    let [mut quick, mut slow] = ["quick", "slow"].map(|name| Reader::start(&served, name));
    [&quick, &slow].iter().for_each(|reader| reader.set("CHECKPOINT_INTERVAL", "1"));
    db.run("INSERT INTO t VALUES (1)");
    let first = with_op(&quick.catch_up(), "commit")[0]["scn"].as_u64().unwrap();
    wait_for_receipt(&db);
    let held_at = confirmed(&db);
    assert!(held_at < first);

    served.kill();
    db.run("INSERT INTO t VALUES (2)");
    served.restart();
    wait_for_receipt(&db);
    assert!((held_at..first).contains(&confirmed(&db)));

    // A fast shutdown waits for replication clients, and would hang here for good.
    db.server.restart();
    db.run("INSERT INTO t VALUES (3)");
    wait_for_receipt(&db);
    wait_for_source(&served, SOURCE);
    assert!(confirmed(&db) < first);

    let end = current_lsn(&db);
    assert_eq!(pluck(&changes(&slow.catch_up()), "after"), json!([{"id": 1}, {"id": 2}, {"id": 3}]));
    quick.catch_up();
    wait_for_confirmation(&db, &end);
}
