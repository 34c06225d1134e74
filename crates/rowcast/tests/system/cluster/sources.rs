//! A source that one instance captures and another serves.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::harness::{Cluster, ITEMS, PATIENT, Store, add, assert_says, call, ids, shop};
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

on_each_engine!(capture_goes_on_from_another_instance);

fn capture_goes_on_from_another_instance(source: &SiteDb) {
    source.run(ITEMS);
    add(source, 1);
    let cluster = Cluster::new(PATIENT);
    let [a, b] = cluster.start(["a", "b"], &source.url(), "");
    b.sql(&(call("CREATE", "s") + &call("SNAPSHOT", "s") + &call("START", "s")));
    assert_eq!(ids(&b.read_all("s"), "read"), [1]);
    add(source, 2);
    let before = b.read_all("s");

    let mut live = b.open("s", "");
    a.kill();
    add(source, 3);
    cluster.revoke(&a);
    b.wait_for("STATUS = 'CAPTURING' AND INSTANCE_NAME = 'b' FROM V$SOURCE");
    add(source, 4);
    let mut events = Vec::new();
    while ids(&events, "insert").len() < 3 {
        events.push(live.next().expect("the reader stays connected"));
    }
    assert_eq!((ids(&events, "read"), ids(&events, "insert")), (vec![1], vec![2, 3, 4]));
    let insert = |events: &[serde_json::Value]| events.iter().find(|event| event["op"] == "insert").cloned();
    assert_eq!(insert(&events), insert(&before));
}

#[test]
fn a_large_transaction_is_read_elsewhere_and_released_pieces_go() {
    large_and_released(Store::directory());
}

pub fn large_and_released(store: Store) {
    let (source, cluster) = (shop(), Cluster::on(store, PATIENT));
    let [a, b] = cluster.start(["a", "b"], &source.url(), "retain = '0s'");
    b.sql("EXEC DBMS_YSTREAM_ADM.CREATE('s'); EXEC DBMS_YSTREAM_ADM.SET_PARAMETER('s', 'TXN_LCR_SPILL_THRESHOLD', '1M');");
    b.sql(&call("START", "s"));
    a.wait_for("STATUS = 'STARTED' FROM V$YSTREAM_SERVER");
    (-20..=0).for_each(|id| add(&source, id));
    source.run("INSERT INTO items SELECT n, repeat(md5(n::text), 6) FROM generate_series(1, 50000) n");
    a.wait_for("LOG_BYTES > 10000000 FROM V$SOURCE");
    assert!(a.terminate().success());
    b.wait_for("STATUS = 'CAPTURING' AND INSTANCE_NAME = 'b' FROM V$SOURCE");
    a.restart();
    wait_until("of what the first wrote, only listed pieces are left", || {
        let listed = cluster.value("SELECT string_agg(description, '') FROM segments");
        let mut names =
            cluster.store.pieces().into_iter().filter_map(|path| Some(path.rsplit_once('/')?.1.to_owned()));
        names.all(|name| !name.starts_with("1-") || listed.contains(&format!("\"{name}\"")))
    });

    b.sql(&call("STOP", "s"));
    a.sql(&call("START", "s"));
    let (held, events) = (cluster.store.pieces(), a.read_all("s"));
    assert!(ids(&events, "insert").into_iter().eq(-20..=50_000));
    a.ack("s", &events.last().unwrap()["position"]);
    a.wait_for("LOG_BYTES < 100000 FROM V$SOURCE");
    wait_until("the pieces have gone", || {
        cluster.store.pieces().iter().all(|piece| !held.contains(piece) || !piece.contains("/1-"))
    });
}

#[test]
fn a_gap_shows_everywhere_and_any_instance_can_reset_the_source() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a, b] = cluster.start(["a", "b"], &source.url(), "");
    b.start_stream("s");
    a.start_stream("other");
    assert_says(b.sql_error("EXEC DBMS_YSTREAM_ADM.RESET_SOURCE();"), &["no gap"]);
    b.sql("ALTER TABLE items ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    assert!(source.database().is_true("relreplident = 'f' FROM pg_class WHERE relname = 'items'"));
    assert_says(
        b.sql_error("ALTER TABLE missing ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS"),
        &["captures no table"],
    );

    let old = cluster.store.pieces();
    assert!(a.terminate().success() && b.terminate().success());
    let drop_slot = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()";
    wait_until("the slot is dropped", || source.try_run(drop_slot).is_ok());
    add(&source, 1);
    a.restart();
    a.wait_for("STATUS = 'FAILED' FROM V$SOURCE");
    b.restart();
    b.wait_for("STATUS = 'FAILED' AND INSTANCE_NAME = 'a' FROM V$SOURCE");
    assert_says(b.open("s", "").last().unwrap().to_string(), &["has been dropped", "source reset shop"]);

    b.sql("EXEC DBMS_YSTREAM_ADM.RESET_SOURCE();");
    assert_eq!([ids(&b.read_all("s"), "read"), ids(&a.read_all("other"), "read")], [[1], [1]]);
    wait_until("the old log has gone", || cluster.store.pieces().iter().all(|piece| !old.contains(piece)));
}

#[test]
fn a_piece_that_is_damaged_or_missing_is_a_gap_and_the_log_is_not_cut() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a] = cluster.start(["a"], &source.url(), "");
    a.start_stream("s");
    add(&source, 1);
    let events = a.read_all("s");
    assert!(a.terminate().success());
    let tip = cluster.value("SELECT tip FROM logs");
    let name = cluster.value("SELECT description::json -> 'pieces' -> -1 ->> 'name' FROM segments");
    let path = cluster.store.pieces().into_iter().find(|path| path.ends_with(&format!("/{name}"))).unwrap();
    let good = fs::read(&path).unwrap();
    let mut flipped = good.clone();
    *flipped.last_mut().unwrap() ^= 1;

    for content in [Some(flipped), None] {
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        a.restart();
        a.wait_for("STATUS = 'FAILED' AND ERROR LIKE '%is damaged%' FROM V$SOURCE");
        assert!(a.terminate().success());
        assert_eq!(cluster.value("SELECT tip FROM logs"), tip);
    }
    fs::write(&path, good).unwrap();
    a.restart();
    a.wait_for("STATUS = 'CAPTURING' FROM V$SOURCE");
    assert_eq!(ids(&a.read_all("s"), "insert"), ids(&events, "insert"));
}

#[test]
fn a_stream_on_another_instance_is_failed_when_the_log_is_full() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a, b] = cluster.start(["a", "b"], &source.url(), "max_log_size = '128K'\non_full = 'fail-stream'");
    b.sql(&call("CREATE", "s"));
    source.run("INSERT INTO items SELECT n, repeat('x', 200) FROM generate_series(1, 2000) n");
    b.wait_for("STATUS = 'STOPPED' AND ERROR LIKE '%has lost changes%' FROM V$YSTREAM_SERVER");
    a.wait_for("LOG_BYTES < 131072 FROM V$SOURCE");
    b.sql("EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'none', NULL); EXEC DBMS_YSTREAM_ADM.SNAPSHOT('s'); EXEC DBMS_YSTREAM_ADM.START('s');");
    assert_eq!(a.sql("SELECT ERROR FROM V$YSTREAM_SERVER"), [json!({ "ERROR": null })]);
}

#[test]
fn a_catalog_in_the_source_database_is_not_captured() {
    let cluster =
        Cluster { catalog: rowcast_testkit::Database::shared(), store: Store::directory(), lease: PATIENT };
    cluster.catalog.run(ITEMS);
    let [a] = cluster.start(["a"], &cluster.catalog.url(), "");
    a.sql(
        &(call("CREATE", "s")
            + &call("SNAPSHOT", "s")
            + &call("START", "s")
            + "CREATE USER ann IDENTIFIED BY 'pw';"),
    );
    cluster.catalog.run("INSERT INTO items VALUES (1)");
    let events = a.read_all("s");
    assert!(events.iter().any(|event| event["table"] == "items"));
    assert!(events.iter().all(|event| event["table"].is_null() || event["table"] == "items"), "{events:?}");
}

#[test]
fn an_errand_whose_answer_cannot_be_stored_is_not_run_again() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    add(&source, 1);
    let [_a, b] = cluster.start(["a", "b"], &source.url(), "");
    b.start_stream("s");
    cluster.catalog.run(
        r#"SET search_path = rowcast_cluster;
           CREATE SEQUENCE tries; GRANT ALL ON tries TO PUBLIC;
           CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN IF nextval('tries') <= 8 THEN RAISE 'not now'; END IF; RETURN NEW; END $$;
           CREATE TRIGGER refuse BEFORE UPDATE ON errands FOR EACH ROW
               WHEN (NEW.request LIKE '{"Snapshot"%') EXECUTE FUNCTION refuse()"#,
    );
    b.sql(&call("SNAPSHOT", "s"));
    assert_eq!(cluster.value("SELECT last_value FROM tries"), "9");
    assert_eq!(ids(&b.read_all("s"), "read"), [1]);
}

#[test]
fn a_full_disk_of_the_instance_is_not_taken_for_a_full_store() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a] = cluster.start(["a"], &source.url(), "retain = '0s'\non_full = 'fail-stream'");
    a.sql(
        &(call("CREATE", "s")
            + "EXEC DBMS_YSTREAM_ADM.SET_PARAMETER('s', 'TXN_LCR_SPILL_THRESHOLD', '32K');"),
    );
    a.sql(&call("START", "s"));
    add(&source, 0);
    wait_until("the stream holds a sealed segment", || {
        cluster.value("SELECT count(*) > 1 FROM segments") == "t"
    });
    let limit_files_to = |bytes: &str| {
        let limit = [format!("--pid={}", a.pid()), format!("--fsize={bytes}:")];
        assert!(Command::new("prlimit").args(limit).status().unwrap().success());
    };

    limit_files_to("500000");
    source.run("INSERT INTO items SELECT n, repeat('x', 200) FROM generate_series(1, 4000) n");
    wait_until("the spill has failed", || a.log_text().contains("cannot write a temporary file"));
    limit_files_to("unlimited");
    assert!(ids(&a.read_all("s"), "insert").into_iter().eq(0..=4000));
}
