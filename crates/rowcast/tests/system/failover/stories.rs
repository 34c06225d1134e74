//! What holds for PostgreSQL, MariaDB and MySQL alike.

use serde_json::Value;

use super::cluster::Cluster;
use crate::served_sources::reader::{Reader, SOURCE, serve, wait_for_source};
use crate::sinks::database::harness::{Pair, beside};
use crate::support::consumer::Consumer;
use crate::support::events::{changes, with_op};
use crate::support::process::{Running, rowcast};
use crate::support::replay::Replay;
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

pub const LEFT_BEHIND: &str = "has been promoted and lacks the replication slot";
const WRITERS: i64 = 3;
const ENTRIES: &str = "SELECT account, amount FROM entries ORDER BY 1, 2";

/// Each books entries on an account of its own, and goes on trying when its server dies.
fn writers(db: &SiteDb) -> Vec<Box<dyn FnMut() + Send + '_>> {
    let writer = |account| -> Box<dyn FnMut() + Send> {
        let (mut session, mut amount) = (db.session(), 0);
        Box::new(move || {
            amount += 1;
            let _ = session.try_run(&format!(
                "BEGIN; UPDATE accounts SET balance = balance + {amount} WHERE id = {account};
                 INSERT INTO entries VALUES ({account}, {amount}), ({account}, -{amount});
                 DELETE FROM entries WHERE account = {account} AND amount = 5 - {amount}; COMMIT"
            ));
        })
    };
    (1..=WRITERS).map(writer).collect()
}

fn wait_for_more_entries(db: &SiteDb) {
    let count = || db.number("SELECT count(*) FROM entries");
    let enough = count() + 150;
    wait_until("the writers have got on", || count() >= enough);
}

fn opens(id: i64) -> impl Fn(&Value) -> bool {
    move |event| event["op"] == "insert" && event["table"] == "accounts" && event["key"]["id"] == id
}

/// Waits until the reader has all that was committed before.
#[track_caller]
pub fn open_account(db: &SiteDb, id: i64, reader: &mut Running) {
    db.run(&format!("INSERT INTO accounts VALUES ({id}, 0)"));
    reader.wait_for_events("the new account", 1, opens(id));
}

#[track_caller]
fn wait_for_account(copy: &SiteDb, id: i64, pipe: &mut Running) {
    let sql = format!("SELECT id FROM accounts WHERE id = {id}");
    pipe.wait_for("the account to be copied", |_| {
        copy.try_session().is_some_and(|mut session| session.try_rows(&sql).is_ok_and(|rows| rows.len() == 1))
    });
}

pub fn a_primary_is_killed_under_load_and_comes_back(cluster: &Cluster) {
    let Cluster { primary, replica, .. } = cluster;
    let mut consumer = Consumer::new(cluster, Replay::strict(), &[]);
    let mut tail = consumer.tail().capturing();
    let served = serve(&cluster.url(), "");
    let mut stream = Reader::start(&served, "s");
    stream.replay = Replay::strict();
    let (copy, directory) = (SiteDb::sqlite(), tempfile::tempdir().unwrap());
    let mut pipe = rowcast(["pipe", &cluster.url(), &copy.url(), "--state"])
        .args([directory.path().join("state")])
        .capturing();
    (1..=WRITERS).for_each(|account| open_account(primary, account, &mut tail));
    cluster.copy_slots(3);

    beside(writers(primary), || {
        tail.wait_for_op(200, "insert", "entries");
        cluster.keep_replica_ahead();
        wait_for_more_entries(replica);
        if !cluster.is_postgres() {
            // So that the primary is sure to die with transactions that only Rowcast has been sent.
            cluster.stop_replicating();
            wait_for_more_entries(primary);
        }
        cluster.kill_primary();
    });
    tail.wait_for_stderr("no host of the URL answers as the primary");
    cluster.promote();
    if !cluster.can_go_on() {
        tail.finish().failed_with("only from PostgreSQL 17", "--snapshot");
        pipe.finish().failed_with(LEFT_BEHIND, "--snapshot");
        let error = || served.sql("SELECT ERROR FROM V$SOURCE")[0]["ERROR"].to_string();
        return wait_until("the server says why it stopped", || error().contains(LEFT_BEHIND));
    }
    beside(writers(replica), || wait_for_more_entries(replica));
    open_account(replica, 100, &mut tail);
    wait_for_account(&copy, 100, &mut pipe);
    wait_until("the server has moved too", || served.log_text().contains("capture goes on there"));
    wait_for_source(&served, SOURCE);
    let mut events = stream.catch_up();
    rowcast(["verify", &cluster.url(), &copy.url(), "--tables", "accounts"]).run().succeeded();
    let output = tail.stop().succeeded();
    assert!(output.stderr.contains("capture goes on there"), "{}", output.summary());
    consumer.replay.feed(&output);

    // It is first in the URL, and takes writes that must reach nobody.
    cluster.revive_primary();
    primary.run("INSERT INTO accounts VALUES (666, 0)");
    replica.run("INSERT INTO accounts VALUES (101, 0)");
    served.restart();
    consumer.catch_up();
    wait_for_source(&served, SOURCE);
    events.extend(stream.catch_up());
    wait_for_account(&copy, 101, &mut pipe);

    cluster.assert_copied_by(&consumer.replay);
    cluster.assert_copied_by(&stream.replay);
    assert!(with_op(&output.events, "read").is_empty() && with_op(&events, "read").is_empty());
    for query in [ENTRIES, "SELECT id, balance FROM accounts ORDER BY 1"] {
        assert_eq!(copy.lines(query), replica.lines(query));
    }

    // With its successor out of reach, the old primary is no reason to start afresh.
    let successor = consumer.url.rsplit_once(',').unwrap().1.split_once('/').unwrap().0.to_owned();
    consumer.url = consumer.url.replace(&successor, &format!("127.0.0.1:{}", cluster.link.port()));
    let output = consumer.try_to_catch_up().failed_with("former primary", "start the server that took over");
    assert!(changes(&output.events).is_empty());
}

pub fn a_replica_that_lacks_captured_changes_is_a_gap_however_far_it_has_written(cluster: &Cluster) {
    let Cluster { primary, replica, .. } = cluster;
    let mut consumer = Consumer::new(cluster, Replay::strict(), &[]);
    consumer.url = consumer.url.replace("replicas=wait", "");
    let mut tail = consumer.tail().capturing();
    cluster.copy_slots(1);
    cluster.wait_for_replica();
    cluster.stop_replicating();
    (1..=3).for_each(|id| open_account(primary, id, &mut tail));
    tail.stop().succeeded();
    cluster.kill_primary();
    cluster.promote();

    let cause = if cluster.is_postgres() {
        "lacks changes that were already captured"
    } else {
        "lacks some of the transactions"
    };
    consumer.try_to_catch_up().failed_with(cause, "--snapshot");
    (11..=40).for_each(|id| replica.run(&format!("INSERT INTO accounts VALUES ({id}, 0)")));
    if cluster.is_postgres() {
        replica.run("SELECT pg_switch_wal(); INSERT INTO marks VALUES (1)");
    }
    for _ in 0..2 {
        assert!(changes(&consumer.try_to_catch_up().failed_with(cause, "--snapshot").events).is_empty());
    }
    cluster.assert_copied_by(&Consumer::start_with(cluster, Replay::strict(), &["--snapshot"]).replay);
}

pub fn a_primary_that_is_replaced_but_left_running_is_not_waited_on(cluster: &Cluster) {
    let mut consumer = Consumer::new(cluster, Replay::strict(), &[]);
    let mut tail = consumer.tail().capturing();
    open_account(&cluster.primary, 1, &mut tail);
    cluster.copy_slots(1);
    if !cluster.can_go_on() {
        cluster.promote();
        tail.finish().failed_with("changes", "--snapshot");
        return;
    }
    cluster.keep_replica_ahead();
    if !cluster.is_postgres() {
        cluster.primary.mysql().run("SET GLOBAL read_only = 1");
    }
    cluster.promote();
    // With nothing to read there yet.
    tail.wait_for_stderr("capture goes on there");
    consumer.replay.feed(&tail.stop().succeeded());
    consumer.catch_up();
    cluster.replica.run("INSERT INTO accounts VALUES (2, 0)");
    consumer.catch_up();
    cluster.assert_copied_by(&consumer.replay);
}

pub fn a_sink_follows_its_destination(cluster: &Cluster) {
    let pair = Pair::of(SiteDb::sqlite(), SiteDb::sqlite());
    pair.from
        .run("CREATE TABLE accounts (id int PRIMARY KEY, balance int); INSERT INTO accounts VALUES (1, 0)");
    let url = if cluster.is_postgres() {
        cluster.url()
    } else {
        // One that `read_only` applies to.
        let db = cluster.primary.mysql();
        cluster.url_for(&db.create_user("sink", &[&format!("ALL ON {}.*", db.name)]))
    };
    let mut pipe = pair.pipe_to(&url).start();
    wait_for_account(&cluster.replica, 1, &mut pipe);
    pair.from.run("INSERT INTO accounts VALUES (2, 0)");
    wait_for_account(&cluster.replica, 2, &mut pipe);
    cluster.wait_for_replica();
    match cluster.is_postgres() {
        true => cluster.kill_primary(),
        false => cluster.primary.mysql().run("SET GLOBAL read_only = 1"),
    }
    pair.from.run("UPDATE accounts SET balance = 7; INSERT INTO accounts VALUES (3, 0)");
    pipe.wait_for_stderr("no host of the URL answers as the primary");
    cluster.promote();
    wait_for_account(&cluster.replica, 3, &mut pipe);
    pipe.stop().succeeded();
    assert_eq!(cluster.replica.lines("SELECT id, balance FROM accounts ORDER BY 1"), ["1|7", "2|7", "3|0"]);
}
