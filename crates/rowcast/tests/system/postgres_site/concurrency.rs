use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::wait::wait_until;

const GAPS: &str = "SELECT json_array_length(value::json) - 1 FROM REPL$STATE WHERE name = 'postgresql:untaken:repl$changelog'";

fn wait_for_a_lock_wait(site: &SiteDb, kind: &str) {
    let waiting = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = '{kind}'"
    );
    wait_until("a session waits", || site.number(&waiting) > 0);
}

#[test]
fn a_late_commit_is_sent_and_a_rollback_is_forgotten() {
    let (central, branch) = pair(ITEMS);
    let (mut late, mut undone) = (central.session(), central.session());
    late.run("BEGIN; INSERT INTO items VALUES (1, 'late')");
    central.run("INSERT INTO items VALUES (2, 'early')");
    undone.run("BEGIN; INSERT INTO items VALUES (3, 'undone')");
    for id in 4..8 {
        central.run(&format!("INSERT INTO items VALUES ({id}, 'early')"));
        central.sync(&branch);
    }
    central.command(&["journal", "cleanup"], &[]).run().succeeded();
    assert_eq!(central.number(GAPS), 2);
    late.run("COMMIT");
    undone.run("ROLLBACK");
    assert!(central.try_run("DELETE FROM REPL$CHANGELOG").is_err());
    wait_until("the IDs that were rolled back are forgotten", || {
        central.sync(&branch);
        central.number(GAPS) == 0
    });
    assert_same(&central, &branch, "items", 6);
    assert_eq!(central.lines("SELECT id, replgrpid, dtype FROM REPL$CHANGELOGDET"), ["1|2|0"]);
}

#[test]
fn nothing_is_skipped_among_writers_that_commit_out_of_order() {
    let (central, branch) = pair("CREATE TABLE items (id bigserial PRIMARY KEY)");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for (seed, site) in [&central, &central, &central, &branch].into_iter().enumerate() {
            let (mut session, mut rng, is_done) =
                (site.session(), fastrand::Rng::with_seed(seed as u64), &is_done);
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    let (pause, end) =
                        (rng.f64().powi(6) / 2.0, if rng.bool() { "COMMIT" } else { "ROLLBACK" });
                    session.run(&format!(
                        "BEGIN; INSERT INTO items DEFAULT VALUES; SELECT pg_sleep({pause}); {end}"
                    ));
                }
            });
        }
        let outputs: Vec<_> = (0..8).map(|_| central.syncing(&branch).run()).collect();
        is_done.store(true, Ordering::Relaxed);
        outputs.into_iter().for_each(|output| drop(output.succeeded()));
    });
    central.sync(&branch);
    assert_same(&central, &branch, "items", central.number("SELECT count(*) FROM items") as usize);
    assert_eq!(central.number("SELECT count(*) FROM REPL$CONFLICT"), 0);
}

#[test]
fn a_large_apply_finishes_beside_hot_rows_and_fails_no_writer() {
    let (central, branch) =
        pair(&format!("{ITEMS}; INSERT INTO items SELECT i, 'old' FROM generate_series(1, 12000) i"));
    central.run("UPDATE items SET name = 'new'");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut session = branch.session();
            while !is_done.load(Ordering::Relaxed) {
                // Against the order of the apply, so that the two deadlock.
                session.run(
                    "BEGIN; UPDATE items SET name = 'hot' WHERE id = 12000; SELECT pg_sleep(0.05);
                     UPDATE items SET name = 'hot' WHERE id = 1; COMMIT",
                );
            }
        });
        let output = central.syncing(&branch).run();
        is_done.store(true, Ordering::Relaxed);
        output.succeeded();
    });
    central.sync(&branch);
    assert_same(&central, &branch, "items", 12000);
    assert_eq!(branch.number("SELECT count(*) FROM items WHERE name = 'new'"), 11998);
}

#[test]
fn a_table_rewritten_during_a_send_does_not_look_empty() {
    let (central, branch) = pair(&format!("{ITEMS}; INSERT INTO items VALUES (1, 'old')"));
    central.run("UPDATE items SET name = 'new'");
    let mut blocker = central.session();
    blocker.run("BEGIN; LOCK REPL$CUT IN SHARE MODE");
    let sync = central.syncing(&branch).start();
    wait_for_a_lock_wait(&central, "relation");
    blocker.run("ALTER TABLE items ALTER name TYPE text USING name || ''; COMMIT");
    sync.finish().succeeded();
    assert_eq!(contents(&branch, "items"), ["(1,new)"]);
}

#[test]
fn a_sync_waits_for_the_sites_lock_and_can_be_stopped() {
    let (central, branch) = pair(ITEMS);
    central.run("INSERT INTO items VALUES (1, 'tea')");
    let mut other = central.session();
    other.run("SELECT pg_advisory_lock(x'524f5743'::int, hashtext('public'))");
    let stopped = central.syncing(&branch).start();
    wait_for_a_lock_wait(&central, "advisory");
    stopped.stop();
    assert!(contents(&branch, "items").is_empty());
    let sync = central.syncing(&branch).start();
    drop(other);
    sync.finish().succeeded();
    assert_same(&central, &branch, "items", 1);
}
