//! Sources that fail, and come back.

use rowcast_testkit::Database;
use serde_json::json;

use crate::postgres_source::harness::wait_for_idle_slots;
use crate::served_sources::reader::{Reader, SOURCE, current_scn, serve, source_state, wait_for_source};
use crate::served_sources::scenarios::{Engine, snapshotted};
use crate::sqlite_source::harness::App;
use crate::support::events::{changes, pluck};
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::wait::wait_until;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY)";

#[test]
fn each_source_fails_and_recovers_alone() {
    let (flaky, steady, app) = (Database::dedicated(&[]), Database::shared(), App::new(TABLE));
    [&flaky, &steady].iter().for_each(|db| db.run(TABLE));
    flaky.server.shut_down();
    let file = app.path.display().to_string();
    let served = Served::with_sources(&[("flaky", flaky.url()), ("steady", steady.url()), ("file", file)]);
    let mut others = ["steady", "file"].map(|source| {
        wait_for_source(&served, source);
        Reader::start_on(&served, source, source)
    });
    let mut assert_others_flow = |id: u32| {
        steady.run(&format!("INSERT INTO t VALUES ({id})"));
        app.run(&format!("INSERT INTO t VALUES ({id})"));
        for reader in &mut others {
            assert_eq!(pluck(&changes(&reader.catch_up()), "after"), json!([{"id": id}]));
        }
    };
    assert_others_flow(1);
    let refused =
        served.sql_as("admin", ADMIN_PASSWORD, Some("flaky"), "EXEC DBMS_YSTREAM_ADM.CREATE('early')");
    assert!(refused["error"]["message"].to_string().contains("cannot reach PostgreSQL"), "{refused}");

    flaky.server.start_again();
    wait_for_source(&served, "flaky");
    let mut reader = Reader::start_on(&served, "flaky", "flaky");
    flaky.run("INSERT INTO t VALUES (1)");
    flaky.server.crash();
    wait_until("the crash is noticed", || source_state(&served, "flaky") != "CAPTURING");
    assert_others_flow(2);

    flaky.server.start_again();
    flaky.run("INSERT INTO t VALUES (2)");
    wait_for_source(&served, "flaky");
    // This needs the connection for SCNs, which the crash broke too.
    Reader::start_on(&served, "flaky", "late");
    assert_eq!(pluck(&changes(&reader.catch_up()), "after"), json!([{"id": 1}, {"id": 2}]));
}

#[test]
fn a_dropped_slot_stops_the_source_until_it_is_reset() {
    let db = Database::shared();
    db.run(TABLE);
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    db.run("INSERT INTO t VALUES (1)");
    reader.catch_up();
    served.terminate();
    wait_for_idle_slots(&db);
    db.run(&format!("SELECT pg_drop_replication_slot('{}'); INSERT INTO t VALUES (2)", db.slots()[0]));

    served.restart();
    wait_until("the source has failed", || source_state(&served, SOURCE) == "FAILED");
    let error = reader.shown("V$YSTREAM_SERVER", "ERROR").to_string();
    assert!(error.contains("has been dropped") && error.contains("RESET_SOURCE"), "{error}");

    served.sql("EXEC DBMS_YSTREAM_ADM.RESET_SOURCE()");
    wait_for_source(&served, SOURCE);
    db.run("INSERT INTO t VALUES (3)");
    reader.start_afresh();
    assert_eq!(snapshotted(&reader.catch_up()), ["t"]);
    db.assert_copied(&reader, &["t"]);
    assert_eq!(db.slots().len(), 1);
}

#[test]
fn a_reset_drops_a_slot_that_is_of_no_more_use() {
    let db = Database::shared();
    db.run(TABLE);
    let served = serve(&db.url(), "");
    let (old_slots, before) = (db.slots(), current_scn(&served));
    db.run("DROP PUBLICATION rowcast_updates");
    wait_until("the source has failed", || source_state(&served, SOURCE) == "FAILED");
    served.sql("EXEC DBMS_YSTREAM_ADM.RESET_SOURCE()");
    wait_for_source(&served, SOURCE);
    assert!(db.slots().len() == 1 && db.slots() != old_slots);
    assert!(current_scn(&served) > before);
}

#[test]
fn a_failover_to_before_a_streams_start_point_is_a_gap() {
    let db = Database::dedicated(&[]);
    db.run("CREATE TABLE items (id int PRIMARY KEY, name text)");
    let standby = db.server.start_standby("standby");
    let url = db.url().replace("@", &format!("@127.0.0.1:{},", standby.port()));
    let served = Served::with_config(format!("[sources.shop]\nurl = '{url}'\nmax_log_size = '64K'"));
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('holding');");
    db.run("INSERT INTO items SELECT n, repeat('x', 200) FROM generate_series(1, 2000) n");
    let source = || served.sql("SELECT STATUS, ERROR FROM V$SOURCE").remove(0);
    wait_until("capture is paused", || source()["STATUS"] == "PAUSED");
    let end = db.value("SELECT pg_current_wal_lsn()");
    wait_until("the standby has all that is captured", || {
        db.is_true(&format!(
            "bool_or(replay_lsn >= '{end}') FROM pg_stat_replication WHERE application_name = 'walreceiver'"
        ))
    });

    standby.shut_down();
    db.run("INSERT INTO items SELECT n, repeat('x', 200) FROM generate_series(2001, 4000) n");
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('late');");
    db.server.crash();
    standby.start_again();
    Database { server: standby.clone(), name: db.name.clone(), role: db.role.clone() }
        .run("SELECT pg_promote()");
    wait_until("capture has stopped", || source()["STATUS"] == "FAILED");
    assert!(source()["ERROR"].as_str().unwrap().contains("its history is ours only up to"), "{}", source());
}
