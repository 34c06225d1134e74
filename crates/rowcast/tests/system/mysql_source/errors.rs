//! What capture cannot read stops it, after all that came before, and stops it again on the next run.

use rowcast_testkit::MysqlDatabase;
use serde_json::json;

use super::harness::{Consumer, alone};
use crate::support::events::{changes, pluck};
use crate::support::process::rowcast;
use crate::support::replay::Replay;

#[test]
fn a_session_that_logs_statements_or_partial_rows_stops_capture() {
    let (first, _turn) = alone();
    let bystander = MysqlDatabase::create(&first.server, "");
    let mut untouched = Consumer::start(&bystander);
    for (setting, cause) in [
        ("binlog_format = STATEMENT", "binlog_format set to STATEMENT"),
        ("binlog_row_image = MINIMAL", "binlog_row_image set to MINIMAL"),
    ] {
        let db = MysqlDatabase::create(&first.server, "");
        db.run("CREATE TABLE t (id int PRIMARY KEY, note text)");
        let consumer = Consumer::start(&db);
        db.run(&format!("INSERT INTO t VALUES (1, 'a'); SET {setting}; UPDATE t SET note = 'private'"));
        db.run("INSERT INTO t VALUES (2, 'b')");
        let output = consumer.try_to_catch_up().failed_with(cause, "--snapshot");
        assert_eq!(pluck(&changes(&output.events), "key"), json!([{ "id": 1 }]));
        assert!(!output.stderr.contains("private"));
        assert!(consumer.try_to_catch_up().failed_with(cause, "--snapshot").events.is_empty());
    }
    assert!(untouched.catch_up().stderr.contains("another database logs statements"));

    for (name, wrong, right) in [("binlog_format", "MIXED", "ROW"), ("binlog_row_image", "NOBLOB", "FULL")] {
        first.run(&format!("SET GLOBAL {name} = {wrong}"));
        let (cause, fix) = (format!("{name} is {wrong}, not {right}"), format!("{name} = '{right}'"));
        untouched.try_to_catch_up().failed_with(&cause, &fix);
        let check = rowcast(["check", &first.url()]).run();
        assert!(check.code == 1 && check.stdout().contains(&cause) && check.stdout().contains(&fix));
        first.run(&format!("SET GLOBAL {name} = {right}"));
    }
    untouched.catch_up();
}

#[test]
fn each_missing_privilege_is_named_with_the_grant_that_gives_it() {
    let db = MysqlDatabase::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let user = db.create_user("reader", &[&format!("INSERT ON {}.*", db.name)]);
    let mut consumer = Consumer::new(&db, Replay::strict(), &["--snapshot"]);
    consumer.url = db.url_for(&user, db.server.port());
    for privilege in ["REPLICATION CLIENT", "REPLICATION SLAVE", "SELECT"] {
        let check = rowcast(["check", &consumer.url]).run();
        assert!(
            check.code == 1 && check.stdout().contains(&format!("GRANT {privilege} ON")),
            "{}",
            check.summary()
        );
        let stderr = consumer.try_to_catch_up().failed_with(&user, &format!("GRANT {privilege} ON")).stderr;
        db.run(stderr.split_once("fix: ").unwrap().1.split_once(';').unwrap().0);
    }
    consumer.follow("INSERT INTO t VALUES (2)");
    db.run(&format!("GRANT SELECT ON {}.* TO {user}", db.name));
    rowcast(["check", &consumer.url]).run().succeeded();
}

/// MySQL has neither: Rowcast reads each of its charsets and kinds of table.
#[test]
fn an_unknown_charset_or_kind_of_table_stops_capture_until_it_is_excluded() {
    let db = MysqlDatabase::shared();
    let odd: &[_] = match db.server.is_mariadb() {
        true => &[
            ("(s varchar(9) CHARACTER SET filename)", "does not know the character set \"filename\""),
            ("(s varchar(9)) WITH SYSTEM VERSIONING", "is system-versioned"),
        ],
        false => &[],
    };
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let mut consumer = Consumer::start(&db);
    for (number, (definition, cause)) in odd.iter().enumerate() {
        let table = format!("odd{number}");
        db.run(&format!("CREATE TABLE {table} {definition}; INSERT INTO {table} VALUES ('a'); INSERT INTO t VALUES ({number})"));
        consumer.replay.feed(&consumer.try_to_catch_up().failed_with(cause, "exclude the table"));
        let check = rowcast(["check", &db.url(), "--tables", &table]).run();
        assert!(check.code == 1 && check.stdout().contains(cause));
        consumer.args.extend(["--exclude-tables".into(), table]);
        assert_eq!(changes(&consumer.catch_up().events).len(), 1);
    }
    assert_eq!(consumer.replay.rows(&db.name, "t").len(), odd.len());
}
