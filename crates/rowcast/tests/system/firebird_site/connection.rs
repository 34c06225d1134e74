//! Logins, and servers that do not answer.

use rowcast_testkit::{FirebirdDatabase, PASSWORD, Proxy};

use super::{central, firebird};
use crate::sites::harness::joined;
use crate::support::process::rowcast;
use crate::support::tree::Engine;
use crate::support::wait::wait_until;

fn status(url: &str) -> crate::support::process::Output {
    rowcast(["site", "status", url]).run()
}

#[test]
fn each_way_to_log_in_works_and_a_mistake_is_named() {
    let database = FirebirdDatabase::shared();
    let url = database.url();
    rowcast(["site", "init", &url, "--id", "1"]).run().succeeded();
    let bare = url.replace(&format!(":{PASSWORD}"), "");
    rowcast(["site", "status", &bare]).env("ISC_PASSWORD", PASSWORD).run().succeeded();
    status(&bare).failed_with("none was given", "ISC_PASSWORD");
    let wrong =
        status(&url.replace(PASSWORD, "hunter2")).failed_with("the password is wrong", "ISC_PASSWORD");
    assert!(!wrong.stderr.contains("hunter2"));
    status(&format!("{url}.missing")).failed_with("cannot open the file", "two slashes");
    status(&format!("{url}?wirecrypt=disabled")).failed_with("wire encryption", "WireCrypt");

    let database = FirebirdDatabase::dedicated(&["WireCrypt = Enabled", "AuthServer = Srp256, Srp"]);
    let url = database.url();
    rowcast(["site", "init", &url, "--id", "1"]).run().succeeded();
    let aliases = database.server.directory().join("databases.conf");
    std::fs::write(aliases, format!("shop = {}\n", database.path().display())).unwrap();
    let alias = url.replace(&database.path().display().to_string(), "shop");
    for mode in ["disabled", "required"] {
        status(&format!("{alias}?wirecrypt={mode}")).succeeded();
    }
    status(&format!("{}?wirecrypt=disabled", url.replace(PASSWORD, "hunter2")))
        .failed_with("the password is wrong", "ISC_PASSWORD");
}

#[test]
fn every_wait_ends() {
    let hq = central(firebird("UTF8", 3), "CREATE TABLE items (id INTEGER PRIMARY KEY)");
    let shop = joined(Engine::Sqlite, 2, &hq);
    let proxy = Proxy::to(hq.firebird().server.port());
    let through_proxy = hq.firebird().url_for("SYSDBA", proxy.port());

    // The application holds the key that the sync wants to insert.
    let mut application = hq.firebird().session();
    application.run("BEGIN; INSERT INTO items VALUES (1)");
    shop.run("INSERT INTO items VALUES (1)");
    let is_waiting = || {
        hq.firebird().value(
            "SELECT count(*) FROM MON$STATEMENTS WHERE MON$SQL_TEXT STARTING WITH 'INSERT INTO \"ITEMS\"'",
        ) != "0"
    };
    let running = rowcast(["sync", &shop.url(), &through_proxy]).start();
    wait_until("the sync waits", is_waiting);
    running.stop();
    wait_until("its statement is gone", || !is_waiting());

    let running = rowcast(["sync", &shop.url(), &format!("{through_proxy}?answer_timeout=2")]).start();
    wait_until("the sync waits", is_waiting);
    proxy.stall();
    let output = running.finish();
    assert!(output.stderr.contains("no answer came in 2 s"), "{}", output.summary());
    proxy.cut();
    application.run("ROLLBACK");
    shop.sync(&hq);
    assert_eq!(hq.lines("SELECT * FROM items"), ["1"]);
}
