//! A destination that is down, restored, replaced or mistaken for another.

use std::time::Duration;

use rowcast_testkit::{Database, FIREBIRD_ADMIN, MYSQL_ADMIN, Proxy, SUPERUSER};

use super::harness::Pair;
use crate::sinks::shop::{Shop, sink_with_status};
use crate::support::events::text;
use crate::support::process::rowcast;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

const ORDERS: &str = "SELECT id FROM orders ORDER BY 1";

#[track_caller]
fn wait_for_orders(to: &SiteDb, count: usize) {
    wait_until("the orders are there", || {
        to.session().try_rows(ORDERS).is_ok_and(|rows| rows.len() == count)
    });
}

#[test]
fn a_destination_that_is_down_holds_nothing_back_at_the_source() {
    let (shop, to) = (Shop::new(Engine::Postgres), SiteDb::in_postgres(Database::dedicated(&[])));
    let served = shop.serve(&format!("url = '{}'", to.url()));
    sink_with_status(&served, "DELIVERING");
    to.database().server.crash();
    (1..=3).for_each(|id| shop.order(id));
    let written = shop.db.database().value("SELECT pg_current_wal_lsn()");
    assert!(text(&sink_with_status(&served, "RETRYING"), "ERROR").contains("PostgreSQL"));
    let is_released = format!(
        "(SELECT bool_and(confirmed_flush_lsn >= '{written}') FROM pg_replication_slots WHERE database = current_database())"
    );
    wait_until("the source is released", || shop.db.database().is_true(&is_released));
    served.restart();
    to.database().server.start_again();
    wait_for_orders(&to, 3);
}

#[test]
fn a_restored_destination_is_sent_what_it_lacks() {
    let (shop, to) = (Shop::new(Engine::Sqlite), SiteDb::sqlite());
    let served = shop.serve(&format!("url = '{}'", to.url()));
    sink_with_status(&served, "DELIVERING");
    // A stream that nobody reads keeps the log.
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('keeper'); EXEC DBMS_YSTREAM_ADM.START('keeper')");
    shop.order(1);
    wait_for_orders(&to, 1);
    let backup = shop.path("backup.db");
    to.run(&format!("VACUUM INTO '{}'", backup.display()));
    shop.order(2);
    wait_for_orders(&to, 2);
    assert!(served.terminate().success());

    to.run("PRAGMA journal_mode = DELETE");
    std::fs::copy(backup, to.path()).unwrap();
    shop.order(3);
    served.restart();
    wait_for_orders(&to, 3);
    assert!(served.log_text().contains("restored or replaced"), "{}", served.log_text());
}

#[test]
fn a_replaced_destination_stops_the_sink_if_the_log_has_moved_on() {
    let mut pair = Pair::new(Engine::Sqlite, Engine::Sqlite);
    pair.follow("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)");
    pair.to = SiteDb::sqlite();
    pair.from.run("INSERT INTO orders VALUES (2)");
    pair.try_catch_up().failed_with("no longer holds", "--snapshot");
    assert!(pair.to.try_run(ORDERS).is_err());
    pair.start_afresh();
    pair.follow("");
    assert_eq!(pair.to.lines(ORDERS), ["1", "2"]);
}

#[test]
fn a_server_counts_what_it_parks() {
    let (shop, to) = (Shop::new(Engine::Sqlite), SiteDb::sqlite());
    to.run("CREATE TABLE orders (id integer PRIMARY KEY CHECK (id <> 2), note text)");
    let served = shop.serve(&format!("url = '{}'\non_error = 'park'", to.url()));
    sink_with_status(&served, "DELIVERING");
    (1..=3).for_each(|id| shop.order(id));
    wait_for_orders(&to, 2);
    assert_eq!(sink_with_status(&served, "DELIVERING")["PARKED"], 1);
    served.kill();
    served.restart();
    assert_eq!(sink_with_status(&served, "DELIVERING")["PARKED"], 1);
    assert_eq!(to.lines(ORDERS), ["1", "3"]);
    std::fs::remove_file(text(&sink_with_status(&served, "DELIVERING"), "PARKED_FILE")).unwrap();
    assert_eq!(sink_with_status(&served, "DELIVERING")["PARKED"], 0);
}

#[test]
fn a_source_is_never_its_own_destination() {
    let refuse = |shop: &Shop, to: &str| {
        shop.db.run("CREATE TABLE notes (n int); INSERT INTO notes VALUES (1)");
        let output = rowcast(["pipe", &shop.db.url(), to, "--snapshot", "--until-caught-up"])
            .in_directory(shop.directory.path())
            .run();
        assert!(output.code == 2 && output.stderr.contains("the source itself"), "{}", output.summary());
        assert_eq!(shop.db.number("SELECT count(*) FROM notes"), 1);
    };
    let shop = Shop::new(Engine::Sqlite);
    std::os::unix::fs::symlink(shop.db.path(), shop.path("link.db")).unwrap();
    refuse(&shop, "link.db");

    let shop = Shop::new(Engine::Postgres);
    refuse(&shop, &shop.db.url());

    let shop = Shop::new(Engine::Postgres);
    let another_way = Proxy::to(shop.db.database().server.port());
    // So that capture has ended, and its temporary slot with it, before the sink's first write.
    another_way.delay(Duration::from_millis(150));
    refuse(&shop, &shop.db.database().url_for(SUPERUSER, another_way.port()));

    let shop = Shop::new(Engine::Mysql);
    let another_way = Proxy::to(shop.db.mysql().server.port());
    refuse(&shop, &shop.db.mysql().url_for(MYSQL_ADMIN, another_way.port()));

    let shop = Shop::new(Engine::Firebird);
    let another_way = Proxy::to(shop.db.firebird().server.port());
    refuse(&shop, &shop.db.firebird().url_for(FIREBIRD_ADMIN, another_way.port()));
}

#[test]
fn a_standby_is_waited_for_and_once_promoted_is_not_taken_for_the_source() {
    let shop = Shop::of(SiteDb::dedicated(Engine::Postgres));
    let source = shop.db.database();
    let server = source.server.start_standby("copy");
    let to = SiteDb::in_postgres(Database { server, name: source.name.clone(), role: SUPERUSER.into() });
    let served = shop.serve(&format!("url = '{}'", to.url()));
    wait_until("it says why", || {
        text(&sink_with_status(&served, "RETRYING"), "ERROR").contains("is a standby")
    });

    to.run("SELECT pg_promote()");
    // As a copy of the disk has it, or a standby that syncs slots.
    to.run(&format!("SELECT pg_create_logical_replication_slot('{}', 'pgoutput')", source.slots()[0]));
    shop.order(1);
    wait_for_orders(&to, 1);
}

#[test]
fn a_signal_while_connecting_is_not_taken_for_a_silent_server() {
    let db = Database::shared();
    let slow = Proxy::to(db.server.port());
    slow.delay(Duration::from_secs(1));
    let running = rowcast(["tail", &db.url_for(SUPERUSER, slow.port()), "--until-caught-up"]).start();
    wait_until("it connects", || slow.writes() > 0);
    running.freeze_for(Duration::from_millis(50));
    slow.delay(Duration::ZERO);
    running.finish().succeeded();
}
