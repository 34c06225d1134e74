//! Each thing that can go wrong gets one message with its fix.

use super::harness::{App, Consumer, numbers};
use crate::support::process::{rowcast, rowcast_with_file_limit};

const TABLE: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY)";

#[test]
fn a_mistyped_path_is_an_error_and_no_new_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("typo.db");
    for command in ["tail", "uninstall"] {
        rowcast([command]).args([&path]).run().failed_with("there is no file", "check the path");
    }
    assert_eq!(rowcast(["check"]).args([&path]).run().code, 1);
    assert!(!path.exists());
    rowcast(["tail"]).args([dir.path()]).run().failed_with("not a SQLite database", "path");
}

#[test]
fn a_file_that_is_no_database_is_left_as_it_is() {
    let dir = tempfile::tempdir().unwrap();
    let (path, content) = (dir.path().join("notes.txt"), "not a database\n".repeat(50));
    std::fs::write(&path, &content).unwrap();
    for command in ["tail", "uninstall"] {
        rowcast([command]).args([&path]).run().failed_with("is not a SQLite database", "check the path");
    }
    assert_eq!(std::fs::read_to_string(&path).unwrap(), content);
}

#[test]
fn a_read_only_database_is_refused_by_tail_and_by_check() {
    let App { connection, path, dir: _dir } = App::in_mode("delete", TABLE);
    drop(connection);
    // File modes do not bind root, but an unknown write version in the header binds everyone.
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[18] = 3;
    std::fs::write(&path, bytes).unwrap();
    rowcast(["tail"]).args([&path]).run().failed_with("is read-only", "write access");
    let check = rowcast(["check"]).args([&path]).run();
    assert!(check.code == 1 && check.stdout().contains("is read-only"), "{}", check.summary());
}

#[test]
fn a_database_with_no_room_to_grow_is_left_whole() {
    let app = App::in_mode("delete", &format!("{TABLE}; {} INSERT INTO t SELECT i FROM n", numbers(50_000)));
    let (schema, bytes) = (app.schema(), app.path.metadata().unwrap().len());
    rowcast_with_file_limit(bytes, ["tail"]).args([&app.path]).run().failed_with("app.db", "space");
    assert_eq!(app.schema(), schema);
    assert_eq!(app.number("SELECT count(*) FROM t"), 50_000);
}

#[test]
fn a_newer_format_is_not_touched() {
    let app = App::new(TABLE);
    let consumer = Consumer::started(&app);
    app.run("UPDATE rowcast_meta SET format = 99");
    let schema = app.schema();
    for launch in [consumer.tail(), app.tail(), app.command("uninstall")] {
        launch.run().failed_with("format 99", "upgrade Rowcast");
    }
    assert_eq!(app.schema(), schema);
}

#[test]
fn a_restored_backup_is_a_gap_even_once_its_journal_has_caught_up() {
    let app = App::new(TABLE);
    let mut consumer = Consumer::started(&app);
    let backup = app.dir.path().join("backup.db");
    app.run_in_shell(&format!(".backup '{}'\nINSERT INTO t VALUES (1)", backup.display()));
    consumer.follow();
    app.run_in_shell(&format!(".restore '{}'\nSELECT 1", backup.display()));
    consumer.tail().run().failed_with("restored from a backup", "--snapshot");
    app.run("INSERT INTO t VALUES (2), (3)");
    consumer.tail().run().failed_with("restored from a backup", "--snapshot");
}

#[test]
fn a_journal_that_lost_rows_is_a_gap() {
    for (damage, cause, fix) in [
        ("DELETE FROM rowcast_journal", "journal was emptied", "--snapshot"),
        ("DELETE FROM rowcast_journal WHERE c0 = 2", "is gone", "rowcast uninstall"),
        ("DELETE FROM rowcast_readers", "no longer registered", "--snapshot"),
        ("DROP TABLE rowcast_layouts", "were altered", "rowcast uninstall"),
    ] {
        let app = App::new(TABLE);
        let consumer = Consumer::started(&app);
        app.run(&format!("INSERT INTO t VALUES (1), (2), (3); {damage}"));
        assert!(consumer.tail().run().failed_with(cause, fix).lines.is_empty());
        app.command("uninstall").run().succeeded();
        Consumer::started(&app).follow();
    }
}

#[test]
fn another_database_at_the_same_path_is_a_gap() {
    let (app, other) = (App::in_mode("delete", TABLE), App::in_mode("delete", TABLE));
    let consumer = Consumer::started(&app);
    Consumer::started(&other);
    let running = consumer.tail().capturing();
    std::fs::rename(&other.path, &app.path).unwrap();
    running.finish().failed_with("removed or replaced", "--snapshot");
    consumer.tail().run().failed_with("another database", "--snapshot");
}
