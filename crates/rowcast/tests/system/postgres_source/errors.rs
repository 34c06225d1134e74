//! Each thing that can be wrong gets one message with its fix, and loses nothing.

use std::fs::{self, File};

use rowcast_testkit::{Database, PASSWORD, SUPERUSER};

use super::harness::{Consumer, current_lsn, tail, wait_for_confirmation};
use crate::support::events::with_op;
use crate::support::process::{rowcast, rowcast_with_file_limit};
use crate::support::replay::Replay;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, note text)";
const FILL: &str =
    "INSERT INTO items SELECT i, 'note ' || i || ' ' || md5(i::text) FROM generate_series(1, 40000) i";

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let db = Database::shared();
    let url = db.url().replace(PASSWORD, "mistyped");
    let output = rowcast(["tail", &url]).run().failed_with("password", "password");
    assert!(!output.stderr.contains("mistyped"));
}

#[test]
fn a_database_that_does_not_exist_is_named() {
    let db = Database::shared();
    rowcast(["tail", &format!("{}_typo", db.url())]).run().failed_with("_typo", "");
}

#[test]
fn a_server_that_is_down_is_named_and_the_state_waits_for_it() {
    let db = Database::dedicated(&[]);
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run("INSERT INTO items VALUES (1)");
    db.server.shut_down();
    let output = consumer.tail().run().failed_with(&format!("127.0.0.1:{}", db.server.port()), "");
    assert!(!output.stderr.contains(PASSWORD));

    db.server.start_again();
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn a_wal_level_that_is_too_low_gives_the_statement_that_raises_it() {
    let db = Database::dedicated(&["wal_level = replica"]);
    let fix = "ALTER SYSTEM SET wal_level = logical";
    tail(&db).run().failed_with("wal_level is \"replica\"", fix);
    assert!(db.is_true("count(*) = 0 FROM pg_publication"), "a failed start leaves nothing behind");
    let check = rowcast(["check", &db.url()]).run();
    assert_eq!(check.code, 1);
    assert!(check.stdout().contains(fix), "{}", check.summary());

    db.run(fix);
    db.server.restart();
    tail(&db).args(["--until-caught-up"]).run().succeeded();
}

#[test]
fn no_free_slot_names_the_setting() {
    let db = Database::dedicated(&["max_replication_slots = 1"]);
    db.run("SELECT pg_create_physical_replication_slot('standby')");
    tail(&db).run().failed_with("slot", "max_replication_slots");
    assert_eq!(rowcast(["check", &db.url()]).run().code, 1);

    db.run("SELECT pg_drop_replication_slot('standby')");
    db.run(&format!("{ITEMS}; INSERT INTO items VALUES (1)"));
    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--snapshot"]);
    db.run("INSERT INTO items VALUES (2)");
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn no_free_sender_names_the_setting() {
    let db = Database::dedicated(&["max_wal_senders = 0"]);
    tail(&db).run().failed_with("", "max_wal_senders");
}

#[test]
fn a_role_without_replication_is_given_the_statement_that_grants_it() {
    let db = Database::shared().with_owner_role();
    db.run_as(SUPERUSER, &format!("ALTER ROLE {} NOREPLICATION", db.role));
    let output = tail(&db).run().failed_with(&db.role, "ALTER ROLE");
    assert!(output.stderr.contains("REPLICATION"));
}

#[test]
fn a_role_that_may_not_create_a_publication_is_given_the_grant() {
    let db = Database::shared();
    let role = db.create_role("reader", "REPLICATION");
    db.run(&format!("{ITEMS}; ALTER TABLE items OWNER TO {role}"));
    rowcast(["tail", &db.url_for(&role, db.server.port())]).run().failed_with("", "GRANT CREATE ON DATABASE");
}

#[test]
fn a_table_of_another_owner_is_an_error_until_it_is_left_out() {
    let db = Database::shared().with_owner_role();
    db.run(ITEMS);
    db.run_as(SUPERUSER, "CREATE TABLE theirs (id int PRIMARY KEY)");
    tail(&db).run().failed_with("theirs", "");

    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--exclude-tables", "theirs"]);
    db.run("INSERT INTO items VALUES (1)");
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn a_state_has_one_user_at_a_time() {
    let db = Database::shared();
    db.run(ITEMS);
    let consumer = Consumer::new(&db, Replay::strict(), &[]);
    let mut first = consumer.tail().capturing();
    consumer.tail().run().failed_with(&consumer.state().display().to_string(), "");
    db.run("INSERT INTO items VALUES (1)");
    first.wait_for_op(1, "insert", "items");
}

#[test]
fn a_full_disk_under_the_log_loses_nothing() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run(FILL);
    let mut running = rowcast_with_file_limit(256 << 10, consumer.command_line()).start();
    running.wait_for_stderr("fix: ");
    let output = running.stop();
    assert!(output.stderr.contains(&consumer.state().display().to_string()), "{}", output.stderr);
    assert_eq!(output.stderr.matches("fix: ").count(), 1, "{}", output.stderr);

    consumer.replay.feed(&output);
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn a_full_disk_under_stdout_loses_nothing() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run(FILL);
    let full = File::options().write(true).open("/dev/full").unwrap();
    consumer.tail().stdout(full).run().failed_with("No space left", "");

    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn a_damaged_segment_is_named_and_none_of_its_damage_is_delivered() {
    let db = Database::shared();
    db.run(ITEMS);
    let consumer = Consumer::start(&db);
    // Nobody reads, so the log comes to hold the only copy of the rows.
    let running = consumer.tail().start_unread();
    db.run(FILL);
    wait_for_confirmation(&db, &current_lsn(&db));
    running.kill();

    let mark = b"note 30000 ";
    let mut files = fs::read_dir(consumer.state().join("log")).unwrap().map(|file| file.unwrap().path());
    let damaged = files.find(|path| {
        let mut bytes = fs::read(path).unwrap_or_default();
        let Some(at) = bytes.windows(mark.len()).position(|window| window == mark) else { return false };
        bytes[at] = b'v';
        fs::write(path, bytes).is_ok()
    });
    let name = damaged.expect("a segment holds the row").file_name().unwrap().display().to_string();

    for _ in 0..2 {
        let output = consumer.try_to_catch_up().failed_with(&name, "--snapshot");
        assert!(!output.stdout().contains("vote"));
        assert_eq!(with_op(&output.events, "commit").len(), 0);
    }
}
