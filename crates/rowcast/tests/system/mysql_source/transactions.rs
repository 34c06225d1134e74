//! What the binlog holds besides plain transactions.

use serde_json::json;

use super::harness::{Consumer, alone, numbers, snapshotted};
use crate::support::events::{changes, pluck, with_op};
use crate::support::replay::Replay;

#[test]
fn work_that_is_rolled_back_never_appears_though_the_binlog_has_it() {
    let (db, _turn) = alone();
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE plain (id int) ENGINE = MyISAM");
    // A write to a table with no transactions keeps the server from dropping the rest.
    let output = Consumer::start(&db).follow_without_snapshot(
        "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT `a b`; INSERT INTO t VALUES (2); SAVEPOINT b;
         INSERT INTO plain VALUES (3); INSERT INTO t VALUES (4); ROLLBACK TO `A B`; INSERT INTO t VALUES (5); COMMIT;
         BEGIN; SAVEPOINT first; INSERT INTO t VALUES (6); INSERT INTO plain VALUES (7); ROLLBACK TO first;
         INSERT INTO t VALUES (8); COMMIT;
         BEGIN; INSERT INTO t VALUES (9); INSERT INTO plain VALUES (10); CREATE TEMPORARY TABLE scratch (id int); ROLLBACK",
    );
    let ids = Vec::from_iter(changes(&output.events).iter().map(|event| event["after"]["id"].clone()));
    assert_eq!(json!(ids), json!([3, 1, 5, 7, 8, 10]));
}

#[test]
fn an_xa_transaction_appears_when_it_commits_even_after_a_restart() {
    let (db, _turn) = alone();
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let prepare = |name: &str, id: u32| {
        let mut session = db.session();
        session
            .run(&format!("XA START {name}; INSERT INTO t VALUES ({id}); XA END {name}; XA PREPARE {name}"));
        session
    };
    let mut early = prepare("'early'", 1);
    let mut consumer = Consumer::start(&db);
    let (mut kept, mut undone) = (prepare("'kept', 'Branch', 7", 2), prepare("'undone'", 3));
    db.run("FLUSH BINARY LOGS; XA START 'once'; INSERT INTO t VALUES (4); XA END 'once'; XA COMMIT 'once' ONE PHASE");
    assert_eq!(pluck(&changes(&consumer.catch_up().events), "key"), json!([{ "id": 4 }]));

    undone.run("XA ROLLBACK 'undone'");
    kept.run("XA COMMIT 'kept', 'Branch', 7");
    let output = consumer.follow_without_snapshot("INSERT INTO t VALUES (5)");
    assert_eq!(pluck(&changes(&output.events), "key"), json!([{ "id": 2 }, { "id": 5 }]));

    early.run("XA COMMIT 'early'");
    assert_eq!(snapshotted(&consumer.follow("DO 0")), ["t"]);

    // Its rows are passed over, and then come into the filter.
    consumer.args = vec!["--exclude-tables".into(), "t".into()];
    let mut unseen = prepare("'unseen'", 6);
    consumer.catch_up();
    consumer.args.clear();
    // With no GTIDs, MySQL's snapshot waits for the transaction.
    if db.server.is_mariadb() {
        consumer.catch_up();
    }
    unseen.run("XA COMMIT 'unseen'");
    consumer.follow("DO 0");
}

#[test]
fn every_way_of_writing_the_binlog_gives_the_same_rows() {
    let (db, _turn) = alone();
    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--pool-size", "1M"]);
    let settings: &[&str] = match db.server.is_mariadb() {
        true => &[
            "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
            "SET binlog_alter_two_phase = ON, gtid_domain_id = 7, binlog_annotate_row_events = ON",
        ],
        false => &[
            "SET binlog_transaction_compression = ON, binlog_rows_query_log_events = ON",
            "SET binlog_row_value_options = PARTIAL_JSON",
        ],
    };
    let shared = [
        "SET GLOBAL binlog_checksum = NONE",
        "SET GLOBAL binlog_row_metadata = FULL, GLOBAL binlog_checksum = CRC32",
    ];
    for (number, setting) in settings.iter().chain(&shared).enumerate() {
        let output = consumer.follow_without_snapshot(&format!(
            r#"{setting}; CREATE TABLE t{number} (id int unsigned PRIMARY KEY, other json, n int, doc json, note text);
               INSERT INTO t{number} SELECT i, '[]', -i, json_object('a', json_array(1, 2, 3), 'b c', repeat('x', 200), 'gone', 1),
                   repeat(md5(i), 100) FROM {};
               ALTER TABLE t{number} ADD extra int FIRST;
               UPDATE t{number} SET doc = json_remove(json_set(doc, '$.a[1]', 'two', '$.a[9]', 4.5e0, '$."b c"', json_object('k', 1),
                   '$.new', true, '$."b c".kk', null), '$.gone', '$.a[0]') WHERE id < 4;
               UPDATE t{number} SET doc = json_replace(doc, '$.a[last]', 7), other = NULL WHERE id = 9;
               FLUSH BINARY LOGS; DELETE FROM t{number} WHERE id > 20"#,
            numbers(900)
        ));
        assert_eq!(with_op(&output.events, "ddl").len(), 2, "{setting}");
    }
}
