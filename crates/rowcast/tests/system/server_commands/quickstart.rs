//! `rowcast quickstart`.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use rusqlite::Connection;
use serde_json::json;

use crate::support::events::{changes, pluck};
use crate::support::process::{Running, rowcast};
use crate::support::wait::wait_until;

/// Makes the files, and moves the config off the default ports.
pub fn prepare(directory: &Path, sql: &str, http: &str) -> String {
    let output = rowcast(["quickstart", "--no-serve"]).args([directory]).run().succeeded();
    let path = directory.join("rowcast.toml");
    let config = fs::read_to_string(&path).unwrap();
    assert!(config.contains("127.0.0.1:7432") && config.contains("127.0.0.1:7480"), "{config}");
    fs::write(path, config.replace("127.0.0.1:7432", sql).replace("127.0.0.1:7480", http)).unwrap();
    output.stderr
}

pub fn start(directory: &Path) -> Running {
    let mut running = rowcast(["quickstart"]).args([directory]).start();
    running.wait_for_stderr("Ctrl-C");
    running
}

/// Runs the indented line that holds `word` in a shell, and gives its stdout.
#[track_caller]
fn run_printed(guide: &str, word: &str) -> String {
    let line = guide.lines().find(|line| line.starts_with("  ") && line.contains(word)).expect(word);
    let psql = rowcast_testkit::program("psql");
    let path = format!("{}:{}", psql.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let output = Command::new("sh").args(["-c", line]).env_clear().env("PATH", path).output().unwrap();
    assert!(output.status.success(), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_shows_changes_and_every_command_that_it_prints_works() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("it's $here");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    prepare(&directory, "127.0.0.1:0", &taken.local_addr().unwrap().to_string());
    let mut running = start(&directory);
    let guide = running.stderr();
    assert!(guide.contains("is taken, so a free port is used"), "{guide}");

    run_printed(&guide, "sqlite3 ");
    assert!(run_printed(&guide, "curl ").contains("cocoa"));
    assert!(run_printed(&guide, " stream read ").contains("cocoa"));
    assert!(run_printed(&guide, "psql ").contains("RUNNING"));
    assert!(guide.contains("store2 has tea at 310"), "{guide}");
    run_printed(&guide, "INTO prices");
    wait_until("the other store has it", || run_printed(&guide, "FROM prices").contains("mate|520"));
    assert!(run_printed(&guide, " site status ").contains("central"));
    let password = run_printed(&guide.replace("psql ", "printenv PGPASSWORD # "), "printenv");
    assert!(password.len() > 16 && !guide.contains(password.trim()));

    running.wait_for_op(1, "insert", "products");
    let output = running.stop().succeeded();
    assert!(output.stderr.ends_with("Press Ctrl-C to stop.\n"), "{}", output.stderr);
    assert_eq!(
        pluck(&changes(&output.events), "op"),
        json!(["insert", "update", "update", "delete", "insert"])
    );
}

#[test]
fn a_second_run_works_whatever_became_of_the_streams() {
    let directory = tempfile::tempdir().unwrap();
    prepare(directory.path(), "127.0.0.1:0", "127.0.0.1:0");
    let stream =
        |arguments: [&str; 2]| rowcast(["stream"]).args(arguments).in_directory(directory.path()).run();
    let mut first = start(directory.path());
    first.wait_for_op(1, "delete", "orders");
    stream(["stop", "quickstart"]).succeeded();
    first.wait_for_stderr("no longer shown");
    stream(["stop", "demo"]).succeeded();
    stream(["drop", "demo"]).succeeded();
    first.stop().succeeded();

    let mut second = start(directory.path());
    second.wait_for_op(1, "delete", "orders");
    assert!(run_printed(&second.stderr(), " stream read ").contains("shipped"));
    assert!(second.stderr().contains("store2 has tea at 320"), "{}", second.stderr());
    assert_eq!(changes(&second.stop().succeeded().events).len(), 4);
}

#[test]
fn without_serving_it_makes_files_that_serve_takes() {
    let directory = tempfile::tempdir().unwrap();
    let guide = prepare(directory.path(), "127.0.0.1:0", "127.0.0.1:0");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 6);
    let mut running = rowcast(["serve"]).in_directory(directory.path()).start();
    running.wait_for_stderr("listening");

    for command in [" create ", " start ", " snapshot "] {
        run_printed(&guide, command);
    }
    assert!(run_printed(&guide.replace(" read ", " read --until-caught-up "), " read ").contains("coffee"));
    run_printed(&guide, "INTO prices");
    wait_until("the other store has it", || run_printed(&guide, "FROM prices").contains("mate|520"));
}

#[test]
fn files_that_are_not_its_own_are_left_alone() {
    for name in ["shop.db", "rowcast.toml", "store2.db"] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(name);
        Connection::open(&path).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
        let before = fs::read(&path).unwrap();

        rowcast(["quickstart"])
            .args([directory.path()])
            .run()
            .failed_with("did not make it", "another directory");
        assert_eq!(fs::read(&path).unwrap(), before);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
