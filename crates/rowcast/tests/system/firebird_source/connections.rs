//! The application's transactions, users, triggers and old connections.

use serde_json::json;

use super::{Tail, change_lines, database, rows_of, snapshots};
use crate::support::events::{pluck, with_op};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int)";

#[test]
fn transactions_come_whole_and_in_order_although_their_rows_are_mixed() {
    let db = database("UTF8", 3, TABLE);
    let tail = Tail::start(db.url(), &[]);
    let [mut slow, mut first, mut second] = [(); 3].map(|()| db.session());
    slow.run("BEGIN; INSERT INTO t VALUES (1, 0)");
    second.run("BEGIN READ COMMITTED; INSERT INTO t VALUES (2, 0)");
    first.run("BEGIN; INSERT INTO t VALUES (3, 0)");
    let xids = [&mut first, &mut second].map(|session| {
        session.rows("SELECT CURRENT_TRANSACTION FROM RDB$DATABASE").concat()[0].as_ref().unwrap().clone()
    });
    first.run("COMMIT");
    second.run("UPDATE t SET n = 1 WHERE id = 3; COMMIT");
    let output = tail.catch_up();
    assert_eq!(
        change_lines(&output),
        [
            r#"insert t null {"id":3,"n":0}"#,
            r#"insert t null {"id":2,"n":0}"#,
            r#"update t null {"id":3,"n":1}"#
        ]
    );
    assert_eq!(pluck(&with_op(&output.events, "begin"), "xid"), json!(xids));

    // Its row is older than all that has been read and purged.
    slow.run("COMMIT");
    assert_eq!(change_lines(&tail.catch_up()), [r#"insert t null {"id":1,"n":0}"#]);
}

#[test]
fn the_start_waits_for_a_transaction_that_wrote_before_the_trigger() {
    let db = database("UTF8", 3, TABLE);
    let (tail, mut early, mut idle) = (Tail::new(db.url(), &["--snapshot"]), db.session(), db.session());
    idle.run("BEGIN; SELECT * FROM t");
    early.run("BEGIN; INSERT INTO t VALUES (1, 0)");
    let mut running = tail.command().args(["--until-caught-up"]).start();
    running.wait_for_stderr("waits for transactions that wrote to it unseen");
    early.run("COMMIT");
    assert_eq!(rows_of(&running.finish().succeeded(), "read", "t"), json!([{"id": 1, "n": 0}]));

    // A connection that shows that it fires the trigger is trusted, also after it has gone.
    early.run("INSERT INTO t VALUES (2, 0)");
    idle.run("INSERT INTO t VALUES (3, 0); COMMIT");
    assert_eq!(change_lines(&tail.catch_up()).len(), 2);
    drop((early, idle));
    assert_eq!(snapshots(&tail.catch_up()), [""; 0]);
}

#[test]
fn what_an_old_connection_writes_without_the_trigger_is_found() {
    let db = database(
        "UTF8",
        3,
        &format!("{TABLE}; CREATE PROCEDURE put (id int) AS BEGIN INSERT INTO t VALUES (:id, 0); END"),
    );
    let mut old = db.session();
    old.run("EXECUTE PROCEDURE put (1)");
    let tail = Tail::new(db.url(), &[]);
    assert!(tail.catch_up().stderr.contains("older than the trigger on main.t may not fire it"));

    old.run("EXECUTE PROCEDURE put (2)");
    let output = tail.catch_up();
    assert_eq!((change_lines(&output).len(), rows_of(&output, "read", "t")[1]["id"].clone()), (0, json!(2)));

    old.run("EXECUTE PROCEDURE put (3)");
    drop(old);
    assert_eq!(rows_of(&tail.catch_up(), "read", "t")[2]["id"], 3);
    let output = tail.catch_up();
    assert!(snapshots(&output).is_empty() && !output.stderr.contains("warning"), "{}", output.stderr);
}

#[test]
fn no_write_fails_whoever_makes_it_and_whatever_it_holds() {
    let db =
        database("WIN1251", 3, "CREATE DOMAIN code varchar(2); CREATE TABLE t (id int PRIMARY KEY, v code)");
    let clerk = db.create_user("clerk");
    db.run(&format!("GRANT INSERT ON t TO {clerk}"));
    let mut session = db.session_as(&clerk);
    let tail = Tail::start(db.url(), &[]);
    session.run("INSERT INTO t VALUES (1, 'ok')");
    assert!(session.try_rows("INSERT INTO ROWCAST$JOURNAL (CUT) VALUES (0)").is_err());
    assert!(session.try_rows("SELECT * FROM ROWCAST$JOURNAL").is_err());
    assert_eq!(rows_of(&tail.catch_up(), "insert", "t"), json!([{"id": 1, "v": "ok"}]));
    Tail::new(db.url_for(&clerk, db.server.port()), &[])
        .try_catch_up()
        .failed_with("not an administrator", "RDB$ADMIN");
    drop(session);

    // The trigger was made for a shorter value.
    db.run("ALTER DOMAIN code TYPE varchar(500)");
    db.run("INSERT INTO t VALUES (2, rpad('я', 500, 'я'))");
    assert_eq!(rows_of(&tail.catch_up(), "read", "t")[1]["v"], "я".repeat(500));
}

#[test]
fn a_row_that_the_applications_trigger_changes_again_ends_as_it_is_stored() {
    let again = |name| {
        format!(
            "CREATE TRIGGER {name} AFTER INSERT ON t AS BEGIN UPDATE t SET n = n + 1 WHERE id = NEW.id; END"
        )
    };
    let db = database("UTF8", 3, &format!("{TABLE}; {}; {}", again("aaaaa"), again("t_ai0")));
    let tail = Tail::start(db.url(), &[]);
    db.run("INSERT INTO t VALUES (1, 0)");
    let output = tail.catch_up();
    let expected = [("insert", 0), ("update", 1), ("update", 2)]
        .map(|(op, n)| format!(r#"{op} t null {{"id":1,"n":{n}}}"#));
    assert_eq!((change_lines(&output), output.stderr.contains("warning")), (expected.into(), false));

    db.run(&again("ai"));
    assert!(tail.catch_up().stderr.contains(r#"ALTER TRIGGER "AI" POSITION 1"#));
}
