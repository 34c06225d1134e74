//! Servers that restart, lose their binlog, or give way to a replica.

use rowcast_testkit::{MYSQL_ADMIN, MysqlDatabase, MysqlServer, Proxy};
use serde_json::json;

use super::harness::{Consumer, alone};
use super::snapshots::snapshots_under_writes_end_equal;
use crate::support::events::{changes, pluck};
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

/// The server keeps a file until it has no more need of it itself.
fn purge_old_files(db: &MysqlDatabase) {
    let newest = db.value("FLUSH BINARY LOGS; SHOW BINARY LOGS");
    wait_until("the files are purged", || {
        db.column(&format!("PURGE BINARY LOGS TO '{newest}'; SHOW BINARY LOGS")).len() == 1
    });
}

#[test]
fn capture_outlasts_restarts_and_stops_at_a_binlog_that_is_purged_reset_or_damaged() {
    let db = MysqlDatabase::dedicated(&[]);
    db.run("CREATE TABLE t (id int PRIMARY KEY, note text)");
    let (mut consumer, slow) = (Consumer::start(&db), Consumer::start(&db));
    let mut running = consumer.tail().capturing();
    db.run("INSERT INTO t (id) VALUES (1)");
    db.server.crash();
    if db.server.is_mariadb() {
        // From here on the binlog is encrypted, and each reader is sent one event more.
        let keys = db.server.directory().join("keys");
        std::fs::write(&keys, format!("1;{}", "a7".repeat(32))).unwrap();
        let keys = format!("--file-key-management-filename={}", keys.display());
        db.server.configure(&["--plugin-load-add=file_key_management", &keys, "--encrypt-binlog"]);
    }
    db.server.start_again();
    db.run("INSERT INTO t (id) VALUES (2)");
    running.wait_for_op(2, "insert", "t");
    consumer.replay.feed(&running.stop().succeeded());

    // The one has missed nothing, which its GTIDs prove.
    purge_old_files(&db);
    consumer.follow_without_snapshot("INSERT INTO t (id) VALUES (3)");
    assert!(slow.try_to_catch_up().failed_with("binlog", "--snapshot").events.is_empty());
    if db.server.is_mariadb() {
        consumer.follow_without_snapshot("UPDATE t SET note = 'within an encrypted file'");
        db.server.configure(&["--skip-encrypt-binlog"]);
        db.server.restart();
    }

    let newest = db.value("INSERT INTO t VALUES (4, 'as written'); SHOW BINARY LOGS");
    let path = db.server.directory().join("data").join(newest);
    let at = std::fs::read(&path).unwrap().windows(10).rposition(|bytes| bytes == b"as written").unwrap();
    std::os::unix::fs::FileExt::write_at(
        &std::fs::File::options().write(true).open(path).unwrap(),
        b"X",
        at as u64,
    )
    .unwrap();
    assert!(consumer.try_to_catch_up().failed_with("binlog is damaged", "--snapshot").events.is_empty());

    // After a reset, the same place comes again with another event before it.
    let reset = if db.server.is_mariadb() { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" };
    let before_reset = Consumer::start(&db);
    db.run(reset);
    before_reset.try_to_catch_up().failed_with("it was reset", "--snapshot");
    let mut between = Consumer::start(&db);
    db.run("INSERT INTO t (id) VALUES (5)");
    between.catch_up();
    db.run(&format!(
        "{reset}; SET timestamp = 1e9; INSERT INTO t (id) VALUES (6); INSERT INTO t (id) VALUES (7)"
    ));
    assert!(between.try_to_catch_up().failed_with("it was reset", "--snapshot").events.is_empty());
}

#[test]
fn capture_goes_on_at_a_replica_with_no_gap_and_no_repeat() {
    let primary = MysqlDatabase::dedicated(&[]);
    let server = MysqlServer::start(&["--server-id=2", "--log-slave-updates", "--log-bin=other"]);
    let replica = MysqlDatabase { server, name: primary.name.clone() };
    primary.run("CREATE TABLE t (id int PRIMARY KEY)");
    let mut consumer = Consumer::start(&primary);
    let tag = if primary.server.is_mariadb() {
        "SET gtid_domain_id = 5"
    } else {
        "SET gtid_next = 'AUTOMATIC:batch'"
    };
    consumer.follow(&format!("INSERT INTO t VALUES (1); {tag}; INSERT INTO t VALUES (2)"));

    replica.server.root_session().run(&format!("SET sql_log_bin = 0; CREATE DATABASE {}", primary.name));
    consumer.url = replica.url();
    consumer.try_to_catch_up().failed_with("lacks some of the transactions", "--snapshot");

    replica.server.root_session().run(&format!("SET sql_log_bin = 0; DROP DATABASE {}", primary.name));
    replica.server.replicate_from(&primary.server);
    primary.run("ALTER TABLE t ADD n int; INSERT INTO t VALUES (3, 3)");
    let has_all = || {
        replica
            .try_session()
            .is_ok_and(|mut session| session.try_rows("SELECT n FROM t").is_ok_and(|rows| rows.len() == 3))
    };
    wait_until("the replica has caught up", has_all);
    primary.server.crash();

    consumer.db = &replica;
    let output = consumer.follow_without_snapshot("STOP REPLICA; INSERT INTO t VALUES (4, 4)");
    assert_eq!(pluck(&changes(&output.events), "key"), json!([{ "id": 3 }, { "id": 4 }]));
    assert_eq!(changes(&consumer.follow("INSERT INTO t VALUES (5, 5)").events).len(), 1);
}

#[test]
fn a_server_that_folds_names_and_has_no_gtids_is_read_by_file_and_offset() {
    let (db, _turn) = alone();
    snapshots_under_writes_end_equal(&db);

    let db = MysqlDatabase::create(&db.server, "");
    let mut consumer = Consumer::start(&db);
    consumer.follow_without_snapshot(
        "CREATE TABLE Mixed (id int); FLUSH BINARY LOGS; INSERT INTO MIXED VALUES (1)",
    );
    consumer.follow_without_snapshot("ALTER TABLE mIXED ADD n int; INSERT INTO mixed VALUES (2, 2)");
    db.run("INSERT INTO mixed VALUES (3, 3)");
    purge_old_files(&db);
    consumer.try_to_catch_up().failed_with("binlog", "--snapshot");
}

#[test]
fn a_connection_that_is_cut_or_goes_silent_is_made_again() {
    let db = MysqlDatabase::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let (proxy, mut consumer) = (Proxy::to(db.server.port()), Consumer::new(&db, Replay::strict(), &[]));
    consumer.url = db.url_for(MYSQL_ADMIN, proxy.port()) + "?answer_timeout=2";
    let mut running = consumer.tail().capturing();
    for (id, fault) in [(1, Proxy::cut as fn(&Proxy)), (2, Proxy::stall)] {
        fault(&proxy);
        db.run(&format!("INSERT INTO t VALUES ({id})"));
        running.wait_for_op(id, "insert", "t");
    }
    consumer.replay.feed(&running.stop().succeeded());
    consumer.follow_without_snapshot("DO 0");
}
