//! `sync`, `conflicts` and `verify`.

use rowcast_capture::StopFlag;
use rowcast_model::ErrorKind;
use rowcast_sites::Journals;
use rowcast_sqlite::SqliteSite;
use rowcast_testkit::{PASSWORD, Proxy};
use serde_json::json;

use super::{clash, items, pair};
use crate::support::process::rowcast;
use crate::support::tree::Engine;
use crate::support::wait::wait_until;

#[test]
fn a_parked_change_fails_the_sync_until_it_is_resolved() {
    let (central, branch) = pair(Engine::Postgres);
    clash(&central, &branch);

    let output =
        branch.command(&["sync"], &[&central.url()]).run().failed_with("parked at site 1", "conflicts list");
    assert!(
        output.stdout().contains("1 parked") && !output.stderr.contains(PASSWORD),
        "{}",
        output.summary()
    );
    assert!(
        output.stderr.contains(&format!("list {} --status parked", branch.path().display())),
        "{}",
        output.stderr
    );
    let listed =
        |status| central.command(&["conflicts", "list"], &["--status", status]).run().succeeded().stdout();
    assert!(listed("parked").contains("cocoa") && listed("open,settled") == "none", "{}", listed("parked"));
    let [parked] = &central.conflicts()[..] else { panic!("{:?}", central.conflicts()) };
    let facts = ["table", "replid", "status", "loser_site", "loser_row"].map(|name| parked[name].clone());
    assert_eq!(json!(facts), json!(["items", "20", "parked", 2, {"id": 20, "name": "cocoa"}]));

    central
        .command(&["conflicts", "resolve"], &["999", "--keep", "winner"])
        .run()
        .failed_with("999", "conflicts list");
    central
        .command(&["conflicts", "resolve"], &[&parked["id"].to_string(), "--keep", "winner"])
        .run()
        .succeeded();
    central.sync(&branch);
    assert_eq!([items(&central), items(&branch)], [["1|tea", "10|cocoa"]; 2]);
}

#[test]
fn syncs_at_once_all_succeed_and_apply_each_change_once() {
    for engine in Engine::ALL {
        let (central, branch) = pair(engine);
        for (site, first) in [(&central, 1000), (&branch, 5000)] {
            site.run(&format!(
                "WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {first} + 1999)
                 INSERT INTO items SELECT i, 'item ' || i FROM n"
            ));
        }
        let syncs = [central.syncing(&branch), branch.syncing(&central), branch.syncing(&central)];
        for running in syncs.map(|sync| sync.start()) {
            running.finish().succeeded();
        }
        assert!(items(&central) == items(&branch) && items(&branch).len() == 4001);
        for site in [&central, &branch] {
            assert_eq!(site.number("SELECT count(*) FROM REPL$CHANGELOG WHERE REPLID <> '1'"), 4000);
            assert_eq!(site.status()["conflicts"], 0);
        }
    }
}

#[test]
fn a_journal_can_be_synced_alone() {
    let (central, branch) = pair(Engine::Sqlite);
    central.run("CREATE TABLE prices (id INTEGER PRIMARY KEY)");
    central.add_tables(&["prices", "--journal", "slow"]);
    central.sync(&branch);
    let sync = |journal| branch.command(&["sync"], &[&central.url(), "--journal", journal]).run();
    let counts = || ["items", "prices"].map(|table| branch.number(&format!("SELECT count(*) FROM {table}")));

    central.run("INSERT INTO items VALUES (2, 'coffee'); INSERT INTO prices VALUES (1)");
    sync("sloow").failed_with("SLOOW", "--journal");
    sync("slow").succeeded();
    assert_eq!(counts(), [1, 1]);
    central.run("INSERT INTO prices VALUES (2)");
    sync("").succeeded();
    assert_eq!(counts(), [2, 1]);
}

#[test]
fn watch_rides_out_outages_and_parked_changes_and_ends_on_a_signal() {
    let (central, branch) = pair(Engine::Postgres);
    let proxy = Proxy::to(central.database().server.port());
    let url = central.database().url_for(&central.database().role, proxy.port());
    let mut watch = branch.command(&["sync"], &[&url, "--watch", "--every", "20ms", "--json"]).start();
    watch.wait_for_stderr("watching");

    proxy.cut();
    central.run("INSERT INTO items VALUES (2, 'coffee')");
    wait_until("the row arrives", || items(&branch).len() == 2);

    central.run("ALTER TABLE items RENAME TO things; INSERT INTO things VALUES (10, 'cocoa')");
    watch.wait_for_stderr("will be tried again");
    branch.run("INSERT INTO items VALUES (20, 'cocoa')");
    central.run("ALTER TABLE things RENAME TO items");
    watch.wait_for_stderr("1 change parked at site 2");
    branch.run("UPDATE items SET name = 'mate' WHERE id = 20");
    watch.wait_for_stderr("nothing is parked any more");

    let output = watch.stop().succeeded();
    assert_eq!(items(&central), items(&branch));
    assert!(
        (3..=5).contains(&output.events.len()) && output.events[0]["down"]["applied"] == 1,
        "{}",
        output.summary()
    );
}

#[test]
fn watch_waits_for_a_parent_that_is_down_but_not_for_a_mistake() {
    let (central, branch) = pair(Engine::Postgres);
    let closed = crate::support::ports::Port::claim();
    let url = central.database().url_for("u", closed.number);
    let mut watch = branch.command(&["sync"], &[&url, "--watch"]).start();
    watch.wait_for_stderr("will be tried again");
    assert!(!watch.stop().succeeded().stderr.contains(PASSWORD));

    rowcast(["sync", &branch.url(), "/no/such.db", "--watch"]).run().failed_with("such.db", "");
}

#[test]
fn a_stop_ends_a_sync_of_sqlite_sites_though_it_waits_for_no_lock() {
    let ((central, branch), stop) = (pair(Engine::Sqlite), StopFlag::default());
    central.run("INSERT INTO items VALUES (2, 'coffee')");
    let [mut a, mut b] =
        [&central, &branch].map(|site| SqliteSite::open(&site.path(), false, &stop).unwrap());

    stop.raise();
    assert_eq!(rowcast_sites::sync(&mut a, &mut b, &Journals::All).unwrap_err().kind, ErrorKind::Stopped);
    assert_eq!(items(&branch), ["1|tea"]);
}

#[test]
fn verify_names_the_rows_that_differ_and_repairs_them() {
    let (central, branch) = pair(Engine::Sqlite);
    let verify = |flags: &[&str]| central.command(&["verify"], &[&branch.url()]).args(flags).run();
    assert!(verify(&[]).succeeded().stdout().contains("items: 1 row, equal"));
    let unseen = rusqlite::Connection::open(branch.path()).unwrap();
    unseen.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
    unseen.execute_batch("UPDATE items SET name = 'tee'; INSERT INTO items VALUES (7, 'stray')").unwrap();

    let output = verify(&["--tables", "main.ITEMS"]);
    let text = output.stdout();
    assert!(
        output.code == 1 && text.contains(":1} differs in name") && text.contains(":7} is only in B"),
        "{text}"
    );
    let report = &verify(&["--json"]).events[0];
    assert_eq!((&report["equal"], &report["tables"][0]["differing"]), (&json!(false), &json!(2)));

    assert!(verify(&["--repair"]).succeeded().stdout().contains("2 repaired"));
    assert_eq!(items(&branch), ["1|tea"]);
}
