//! What is the same for every engine: usage, and the output file.

use std::fs::{self, File};
use std::io::Write;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::events::{changes, pluck};
use crate::support::process::rowcast;

#[test]
fn every_command_has_help_with_an_example() {
    let commands = "quickstart,check,tail,serve,sql,uninstall,completions,man,source,source list,source reset,stream,\
                    stream create,stream add-tables,stream drop-tables,stream set,stream start,stream test,\
                    stream stop,stream drop,stream list,stream read,stream snapshot,site,site init,\
                    site add-tables,site join,site leave,site status,site upgrade,sync,journal,journal cleanup,\
                    conflicts,conflicts list,conflicts resolve,verify";
    for command in commands.split(',') {
        let help = rowcast(command.split(' ')).args(["--help"]).run().succeeded().stdout();
        assert!(help.split("Example").nth(1).is_some_and(|example| example.contains(command)), "{help}");
    }
    assert!(rowcast(["completions", "bash"]).run().succeeded().stdout().contains("--until-caught-up"));
}

#[test]
fn wrong_usage_exits_2_and_shows_no_password() {
    for arguments in [
        &["tail", "a.db", "postgres://u:hunter2@h/db"][..],
        &["tail", "a.db", "--tables=postgres://u:hunter2@h/db;"],
        &["tail", "postgress://u:hunter2@h/db"],
        &["tail", "postgres:/u:hunter2@h/db"],
        &["tail", "host=h password=hunter2"],
        &["tail", "a.db", "--pool-size", "lots"],
        &["tail", ""],
    ] {
        let output = rowcast(arguments).run();
        assert_eq!(output.code, 2, "{}", output.summary());
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}

#[test]
fn a_list_that_came_out_empty_does_not_widen_the_filter_in_silence() {
    let db = crate::support::tree::SiteDb::sqlite();
    let warns =
        |flags: &[&str]| db.command(&["check"], flags).run().succeeded().stderr.contains("list is empty");
    assert!(warns(&["--tables", "\u{feff}\r\n"]) && warns(&["--tables", "", "--schemas", ","]));
    assert!(!warns(&[]) && !warns(&["--tables", "", "--schemas", "main"]));
}

#[test]
fn half_a_line_left_by_a_killed_run_is_not_glued_to_the_next() {
    let directory = tempfile::tempdir().unwrap();
    let [database, state, out] = ["app.db", "state", "out.jsonl"].map(|name| directory.path().join(name));
    let app = Connection::open(&database).unwrap();
    app.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY)").unwrap();
    let appended = || File::options().create(true).append(true).open(&out).unwrap();
    let catch_up = || {
        let tail = rowcast(["tail", "--until-caught-up", "--state"]).args([&state, &database]);
        tail.stdout(appended()).run().succeeded();
    };
    catch_up();
    for id in [1, 2] {
        appended().write_all(b"{\"op\":\"insert\",\"posi").unwrap();
        app.execute("INSERT INTO t VALUES (?)", [id]).unwrap();
        catch_up();
    }

    let events: Vec<Value> =
        fs::read_to_string(&out).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(pluck(&changes(&events), "key"), json!([{"id": 1}, {"id": 2}]));
}
