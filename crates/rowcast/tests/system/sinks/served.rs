//! A sink as the reader of a server's stream.

use std::fs;

use serde_json::json;

use super::shop::{Shop, events_in, sink_with_status, story, wait_for_story};
use crate::support::events::text;
use crate::support::server::ADMIN_PASSWORD;
use crate::support::tree::Engine;
use crate::support::wait::wait_until;

const FILE: &str = "url = 'file:out.jsonl'";

#[test]
fn a_sink_makes_its_stream_and_obeys_stop_and_start() {
    for engine in Engine::ALL {
        let shop = Shop::new(engine);
        shop.order(1);
        let served = shop.serve(&format!("{FILE}\nstream = 'feed'\nsnapshot = true\ntables = ['orders']"));
        let file = served.directory().join("out.jsonl");
        wait_for_story(&file, &["read orders 1"]);
        assert_eq!(sink_with_status(&served, "DELIVERING")["SERVER_NAME"], "feed");
        assert_eq!(served.sql("SELECT STATUS FROM V$YSTREAM_SERVER"), [json!({ "STATUS": "RUNNING" })]);

        served.sql("EXEC DBMS_YSTREAM_ADM.STOP('feed')");
        shop.db.run("INSERT INTO items VALUES (1); INSERT INTO orders VALUES (2, 'b')");
        served.restart();
        sink_with_status(&served, "STOPPED");
        served.sql("SELECT CURRENT_SCN FROM V$DATABASE");
        assert_eq!(story(&events_in(&file)), ["read orders 1"]);
        served.sql("EXEC DBMS_YSTREAM_ADM.START('feed')");
        wait_for_story(&file, &["read orders 1", "insert orders 2"]);
        wait_until("the sink has acknowledged", || {
            let sql = "SELECT 1 FROM V$YSTREAM_SERVER JOIN V$YSTREAM_STAT USING (SERVER_NAME) \
                       WHERE RETAINED_BYTES = 0 AND SENT_LCRS = 1 AND SENT_TXNS = 1";
            !served.sql(sql).is_empty()
        });

        served.kill();
        shop.order(3);
        served.restart();
        wait_for_story(&file, &["read orders 1", "insert orders 2", "insert orders 3"]);
    }
}

#[test]
fn a_table_that_is_added_to_the_config_alone_gets_a_snapshot() {
    let shop = Shop::new(Engine::Sqlite);
    shop.db.run("INSERT INTO orders VALUES (1, 'a'); INSERT INTO items VALUES (1)");
    let served = shop.serve(&format!("{FILE}\nsnapshot = true\ntables = 'orders'"));
    let file = served.directory().join("out.jsonl");
    wait_for_story(&file, &["read orders 1"]);
    served.edit_config(|config| config.replace("'orders'", "'orders,items'"));
    served.restart();
    wait_for_story(&file, &["read orders 1", "read items 1"]);

    served.edit_config(|config| config.replace("'orders,items'", "'items'"));
    served.restart();
    sink_with_status(&served, "DELIVERING");
    shop.db.run("INSERT INTO orders VALUES (2, 'a'); INSERT INTO items VALUES (2)");
    wait_for_story(&file, &["read orders 1", "read items 1", "insert items 2"]);
}

#[test]
fn a_sink_that_fails_stops_alone_and_goes_on_when_it_is_started() {
    let shop = Shop::new(Engine::Sqlite);
    fs::create_dir(shop.path("taken")).unwrap();
    let served = shop.serve(&format!("url = 'file:{}'\n[sinks.good]\n{FILE}", shop.path("taken").display()));
    let error = sink_with_status(&served, "FAILED")["ERROR"].clone();
    assert!(error.as_str().unwrap().contains("not a plain file"), "{error}");
    let stream = served.sql("SELECT STATUS, ERROR FROM V$YSTREAM_SERVER WHERE SERVER_NAME = 'out'");
    assert_eq!(stream, [json!({ "STATUS": "STOPPED", "ERROR": error })]);
    let listed = served.command(["sink", "list"]).run().succeeded().stdout();
    assert!(listed.contains("FAILED") && listed.contains("START('out')"), "{listed}");
    shop.order(1);
    wait_for_story(&served.directory().join("out.jsonl"), &["insert orders 1"]);

    fs::remove_dir(shop.path("taken")).unwrap();
    served.sql("EXEC DBMS_YSTREAM_ADM.START('out')");
    wait_for_story(&shop.path("taken"), &["insert orders 1"]);
    assert!(sink_with_status(&served, "DELIVERING")["ERROR"].is_null());
}

#[test]
fn no_other_reader_can_make_a_sink_skip_or_see_its_rows() {
    let shop = Shop::new(Engine::Sqlite);
    let served = shop.serve(FILE);
    sink_with_status(&served, "DELIVERING");
    shop.order(1);
    let file = served.directory().join("out.jsonl");
    wait_for_story(&file, &["insert orders 1"]);
    let read = served.open_as("admin", ADMIN_PASSWORD, "out", "").err().unwrap();
    let acknowledged = served.try_ack("out", text(&events_in(&file)[0], "position")).unwrap_err();
    for refusal in [read, acknowledged] {
        assert!(refusal.status == 409 && refusal.body.contains("read by the sink"), "{refusal:?}");
    }
    served.sql("CREATE USER ann IDENTIFIED BY 'secret'");
    let sql = "SELECT ERROR FROM V$SINK UNION ALL SELECT ERROR FROM V$YSTREAM_SERVER";
    assert_eq!(served.sql_as("ann", "secret", None, sql)["results"][0]["rows"], json!([]));
}

#[test]
fn a_dropped_stream_is_made_anew_only_at_the_next_start() {
    let shop = Shop::new(Engine::Sqlite);
    shop.order(1);
    let served = shop.serve(&format!("{FILE}\nsnapshot = true"));
    let file = served.directory().join("out.jsonl");
    wait_for_story(&file, &["read orders 1"]);
    served.sql("EXEC DBMS_YSTREAM_ADM.STOP('out'); EXEC DBMS_YSTREAM_ADM.DROP('out')");
    wait_until("the sink says why", || {
        text(&sink_with_status(&served, "STOPPED"), "ERROR").contains("dropped")
    });
    assert!(served.sql("SELECT 1 FROM V$YSTREAM_SERVER").is_empty());
    shop.order(2);
    served.restart();
    wait_for_story(&file, &["read orders 1", "read orders 1", "read orders 2"]);
}
