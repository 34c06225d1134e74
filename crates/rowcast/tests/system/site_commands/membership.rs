//! `site init`, `add-tables`, `join`, `status` and `leave`.

use rowcast_testkit::PASSWORD;
use serde_json::json;

use super::{branch, central, items, pair};
use crate::support::process::rowcast;
use crate::support::tree::{Engine, SiteDb};

#[test]
fn status_tells_of_the_site_and_each_neighbour() {
    let (central, distributor) = pair(Engine::Sqlite);
    let _branch = branch(3, &distributor);
    distributor.run("INSERT INTO items VALUES (2, 'coffee')");

    let status = distributor.status();
    let facts = ["id", "parent", "pending", "parked", "conflicts"].map(|name| status[name].clone());
    assert_eq!(json!(facts), json!([2, 1, status["pending"], 0, 0]));
    assert!(status["pending"].as_u64().unwrap() > 0 && central.status()["parent"].is_null(), "{status}");
    let text = distributor.command(&["site", "status"], &[]).run().succeeded().stdout();
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let starts: [&[&str]; 4] =
        [&["id", "2", "(distributor,"], &["parent", "1"], &["upward", "1", "pending,"], &["3", "2", "1"]];
    for start in starts {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{start:?} in {text}");
    }
}

#[test]
fn table_names_are_typed_as_in_sql() {
    for (engine, schema) in [(Engine::Sqlite, "main"), (Engine::Postgres, "public")] {
        let central = SiteDb::new(engine);
        for table in ["plain", "qualified", "\"Order, Lines\"", "left_out"] {
            central.run(&format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY, \"For Site\" INTEGER)"));
        }
        central.init(1);
        central.add_tables(&["PLAIN,plain", &format!("{schema}.qualified")]);
        central.add_tables(&["\"Order, Lines\"", "--route-by", "\"For Site\""]);
        central.run("INSERT INTO \"Order, Lines\" VALUES (1, 2), (2, 3)");

        let branch = branch(2, &central);
        let made = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'REPL$%' AND name NOT LIKE 'sqlite%' ORDER BY 1";
        assert_eq!(branch.lines(made), ["Order, Lines", "plain", "qualified"]);
        assert_eq!(branch.lines("SELECT * FROM \"Order, Lines\""), ["1|2"]);
    }
}

#[test]
fn only_a_join_that_is_accepted_makes_a_file() {
    let (central, _branch) = pair(Engine::Sqlite);
    let (new, missing, plain) = (SiteDb::missing_sqlite(), SiteDb::missing_sqlite(), SiteDb::sqlite());
    let attempts = [
        new.joining(0, &central),
        new.joining(1, &central),
        new.joining(2, &central),
        new.joining(3, &missing),
        new.joining(3, &plain),
        new.joining(3, &new),
        new.command(&["site", "init"], &["--id", "1"]),
        new.command(&["site", "status"], &[]),
        new.command(&["verify"], &[&central.url(), "--repair"]),
        new.syncing(&central),
        plain.command(&["journal", "cleanup"], &["--archive", &new.url()]),
    ];
    for attempt in attempts {
        let output = attempt.run();
        assert!(output.code > 0 && output.stderr.contains("fix: "), "{}", output.summary());
        assert_eq!(new.path().parent().unwrap().read_dir().unwrap().count(), 0, "{}", output.summary());
    }
    assert!(!missing.path().exists());

    new.join(3, &central);
    new.join(3, &central);
    assert_eq!(items(&new), ["1|tea"]);
}

#[test]
fn leave_finds_the_parent_from_any_directory_and_sends_what_is_pending() {
    let (central, branch) = (central(Engine::Sqlite), SiteDb::missing_sqlite());
    let join = branch.command(&["site", "join"], &["--id", "2", "--parent", "site.db"]);
    join.in_directory(central.path().parent().unwrap()).run().succeeded();
    branch.run("INSERT INTO items VALUES (2, 'coffee')");

    for _ in 0..2 {
        assert!(branch.command(&["site", "leave"], &[]).run().succeeded().stdout().contains("has left"));
    }
    assert_eq!(items(&central), ["1|tea", "2|coffee"]);
    assert_eq!(central.status()["edges"], json!([]));
}

#[test]
fn no_password_is_kept_so_leave_says_what_is_left_to_do() {
    let (central, branch) = pair(Engine::Postgres);
    assert!(!branch.lines("SELECT * FROM REPL$STATE").concat().contains(PASSWORD));
    branch.run("INSERT INTO items VALUES (2, 'coffee')");

    let output = branch.command(&["site", "leave"], &[]).run().succeeded();
    assert!(
        output.stderr.contains("still to do") && output.stderr.contains("--parent URL"),
        "{}",
        output.stderr
    );
    assert_eq!(branch.status()["state"], "leaving");
    let wrong = central.url().replace(PASSWORD, "hunter2");
    let output = branch
        .command(&["site", "leave"], &["--parent", &wrong])
        .run()
        .failed_with("still to do", "--parent");
    assert!(!output.stderr.contains("hunter2"));

    branch.command(&["site", "leave"], &["--parent", &central.url()]).run().succeeded();
    assert_eq!((items(&central).len(), &branch.status()["state"]), (2, &json!("left")));
}

#[test]
fn a_child_that_is_gone_is_retired_at_its_parent() {
    let (central, _gone) = pair(Engine::Sqlite);
    central.run("INSERT INTO items VALUES (2, 'coffee')");
    let rows_left_by_cleanup = || {
        central.command(&["journal", "cleanup"], &[]).run().succeeded();
        central.number("SELECT count(*) FROM REPL$CHANGELOG")
    };
    assert_eq!(rows_left_by_cleanup(), 1);

    central.command(&["site", "leave"], &["--id", "9"]).run().failed_with("9", "");
    rowcast(["site", "leave", &central.url(), "--id", "2"]).run().succeeded();
    assert_eq!(rows_left_by_cleanup(), 0);
}
