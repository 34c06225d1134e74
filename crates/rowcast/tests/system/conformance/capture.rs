//! Every committed change is delivered once, in whole transactions, whenever Rowcast is killed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use crate::sinks::database::harness::{beside, series};
use crate::support::events::text;
use crate::support::replay::Replay;
use crate::support::tree::SiteDb;

on_each_engine!(a_random_workload_is_replayed_through_kills_and_a_snapshot);

const ACCOUNTS: u32 = 600;

fn transaction(random: &mut fastrand::Rng, fresh: u32) -> String {
    let (id, amount) = (random.u32(1..=ACCOUNTS), random.u32(1..9));
    let change = match random.u8(..6) {
        0 => format!("INSERT INTO accounts VALUES ({fresh}, 0)"),
        1 => format!("DELETE FROM accounts WHERE id = {id}"),
        2 => format!("UPDATE accounts SET id = {fresh} WHERE id = {id}"),
        3 => format!(
            "SAVEPOINT undone; INSERT INTO entries VALUES ({fresh}, 1000); ROLLBACK TO SAVEPOINT undone"
        ),
        _ => format!("UPDATE accounts SET n = n + {amount} WHERE id BETWEEN {id} AND {id} + 2"),
    };
    let end = if random.u8(..8) == 0 {
        format!("INSERT INTO entries VALUES ({fresh}, 1000); ROLLBACK")
    } else {
        "COMMIT".into()
    };
    format!(
        "BEGIN; INSERT INTO entries VALUES ({fresh}, {amount}), ({fresh}, {amount}); {change};
         INSERT INTO entries VALUES ({fresh}, -2 * {amount}); {end}"
    )
}

fn a_random_workload_is_replayed_through_kills_and_a_snapshot(db: &SiteDb) {
    let seed = std::env::var("ROWCAST_SEED").map_or(11, |seed| seed.parse().unwrap());
    println!("ROWCAST_SEED={seed}");
    db.run("CREATE TABLE accounts (id int PRIMARY KEY, n int); CREATE TABLE entries (id int, n int)");
    db.log_whole_rows("entries");
    db.run(&format!("INSERT INTO accounts {}", series(ACCOUNTS, "i, 0")));
    let state = tempfile::tempdir().unwrap();
    let tail =
        || db.command(&["tail"], &["--snapshot", "--snapshot-rows", "20", "--state"]).args([state.path()]);
    let mut outputs = vec![tail().capturing().kill()];

    // Their commits are not in the order of their first changes.
    let writer = |number: u32| {
        let (mut session, mut random) = (db.session(), fastrand::Rng::with_seed(seed + u64::from(number)));
        let mut fresh = number * 1_000_000;
        Box::new(move || {
            fresh += 1;
            let sql = transaction(&mut random, fresh);
            if let Err(error) = session.try_run(&sql) {
                assert!(error.to_lowercase().contains("deadlock"), "{error}\nin: {sql}");
                let _ = session.try_run("ROLLBACK");
            }
        }) as Box<dyn FnMut() + Send>
    };
    let mut random = fastrand::Rng::with_seed(seed);
    beside(vec![writer(1), writer(2), writer(3)], || {
        for round in 0..8 {
            let mut running = tail().capturing();
            if round % 2 == 1 {
                running.wait_for_op(10, "insert", "entries");
            }
            std::thread::sleep(Duration::from_millis(random.u64(..80)));
            outputs.push(running.kill());
        }
    });
    db.run("DELETE FROM entries WHERE n = 3");
    outputs.push(tail().args(["--until-caught-up"]).run().succeeded());

    let mut replay = Replay::awaiting_snapshots();
    for output in &outputs {
        replay.feed(output);
    }
    replay.assert_complete();
    for table in ["accounts", "entries"] {
        replay.assert_table(db.schema(), table, &db.numbers_as_json(table, &["id", "n"]));
    }
    let events: BTreeMap<&str, &Value> = outputs
        .iter()
        .flat_map(|output| &output.events)
        .filter(|event| ["insert", "commit"].contains(&text(event, "op")))
        .map(|e| (text(e, "position"), e))
        .collect();
    let mut balance = 0;
    for event in events.into_values() {
        match (text(event, "op"), text(event, "table")) {
            ("insert", "entries") => balance += event["after"]["n"].as_i64().unwrap(),
            ("commit", _) => assert_eq!(balance, 0, "a transaction is not whole: {event}"),
            _ => {}
        }
    }
}
