//! The commands that manage streams and sources.

use rowcast_testkit::Database;
use serde_json::json;

use super::harness::Shop;
use crate::support::events::{on_table, with_op};
use crate::support::server::Served;
use crate::support::wait::wait_until;

const ENTRIES: &str = "SELECT count(*) FROM DBA_YSTREAM_TABLES";

#[test]
fn each_command_is_its_procedure() {
    let shop = Shop::start();
    shop.served.sql("CREATE USER sales IDENTIFIED BY 'pw'; GRANT YSTREAM_CAPTURE TO sales");
    let scn = || shop.value("SELECT CURRENT_SCN FROM V$DATABASE");
    let listed = |column: &str| shop.run(&["stream", "list", "--json"]).events[0][0][column].clone();
    let start = scn();
    shop.add_orders(1, 1);

    shop.run(&["stream", "create", "s", "sales", &start.to_string()]);
    assert_eq!(
        [listed("STATUS"), listed("CONNECT_USER"), listed("START_SCN")],
        [json!("CREATED"), json!("sales"), start]
    );
    shop.run(&["stream", "add-tables", "s", "orders,staff", "hr"]);
    shop.run(&["stream", "drop-tables", "s", "staff"]);
    assert_eq!(shop.value(ENTRIES), 2);
    shop.run(&["stream", "set", "s", "parallelism", "3"]);
    assert_eq!(shop.value("SELECT VALUE FROM DBA_YSTREAM_PARAMETERS WHERE PARAMETER = 'PARALLELISM'"), "3");
    shop.command(&["stream", "set", "s", "PARALLELISM", "-1"]).run().failed_with("PARALLELISM", "");
    for force in [&[][..], &["TRUE"], &["--force"]] {
        shop.run(&["stream", "start", "s"]);
        shop.run(&["stream", "test", "s", &scn().to_string()]);
        shop.command(&["stream", "drop", "s"]).run().failed_with("STARTED", "");
        shop.run(&[&["stream", "stop", "s"], force].concat());
    }
    let table = shop.run(&["stream", "list"]).lines;
    assert!(
        table[0].starts_with("SERVER_NAME") && table[2].contains("STOPPED") && table[2].contains("shop"),
        "{table:?}"
    );
    shop.run(&["stream", "drop", "s"]);
    assert_eq!(shop.run(&["stream", "list", "--json"]).stdout(), "[]");
}

#[test]
fn an_argument_is_never_taken_for_sql() {
    let shop = Shop::with_stream();
    shop.run(&["stream", "add-tables", "s", r#""it's', NULL); --""#]);
    assert_eq!(shop.value("SELECT lower(TABLE_NAME) FROM DBA_YSTREAM_TABLES"), "it's', null); --");
    shop.command(&["stream", "stop", "s'); --"]).run().failed_with("s'); --", "");
    assert_eq!(shop.value("SELECT STATUS FROM V$YSTREAM_SERVER"), "STARTED");
}

#[test]
fn a_long_list_is_sent_in_parts_once_all_of_it_is_checked() {
    let shop = Shop::start();
    shop.run(&["stream", "create", "s"]);
    let names =
        |prefix: &str, count| (0..count).map(|number| format!("\"{prefix},{number}\"")).collect::<Vec<_>>();
    let (tables, schemas) = (names("стол", 3000), names("s", 700).join(","));

    let output = shop.command(&["stream", "add-tables", "s", &(tables.join(",") + ",a b")]).run();
    assert!(output.code == 2 && output.stderr.contains("name 3001 of the list"), "{}", output.summary());
    assert_eq!(shop.value(ENTRIES), 0);
    shop.run(&["stream", "add-tables", "s", &tables.join(","), &schemas]);
    assert_eq!(shop.value(ENTRIES), 3700);
    shop.run_with_stdin(&["stream", "drop-tables", "s", "-"], tables[1..].join("\r\n")).succeeded();
    assert_eq!(shop.value(ENTRIES), 701);

    assert_eq!(shop.run_with_stdin(&["stream", "add-tables", "s", "-"], "\n").code, 2);
    assert_eq!(shop.value(ENTRIES), 701);
    shop.run(&["stream", "add-tables", "s", "", ""]);
    assert_eq!(shop.value(ENTRIES), 0);
}

#[test]
fn a_snapshot_is_of_the_named_tables_or_of_all() {
    let shop = Shop::start();
    shop.app.execute_batch("INSERT INTO orders VALUES (1, ''); INSERT INTO staff VALUES (1, 5)").unwrap();
    shop.value("SELECT CURRENT_SCN FROM V$DATABASE");
    shop.start_stream("s");
    let snapshot = |flags: &[&str]| {
        shop.run(&[&["stream", "snapshot", "s"], flags].concat());
        let events = shop.run(&["stream", "read", "s", "--until-caught-up"]).events;
        ["orders", "staff"].map(|table| on_table(&events, "read", table).len())
    };
    assert_eq!(snapshot(&["--tables", "staff"]), [0, 1]);
    assert_eq!(snapshot(&[]), [1, 1]);
    assert_eq!(shop.command(&["stream", "snapshot", "s", "--tables", ""]).run().code, 2);
}

#[test]
fn a_source_with_a_gap_is_listed_and_then_reset() {
    let database = Database::shared();
    database.run("CREATE TABLE t (id int PRIMARY KEY)");
    let served = Served::with_sources(&[("shop", database.url())]);
    let run = |arguments: &[&str]| served.command(arguments.iter().copied()).run();
    let listed = || run(&["source", "list", "--json"]).succeeded().events[0][0].clone();
    run(&["stream", "create", "s"]).succeeded();
    run(&["stream", "start", "s"]).succeeded();
    assert_eq!([&listed()["ENGINE"], &listed()["STATUS"]], ["postgresql", "CAPTURING"]);
    run(&["source", "reset"]).failed_with("shop", "");

    served.terminate();
    wait_until("the slot is free", || {
        database.is_true("NOT bool_or(active) FROM pg_replication_slots WHERE database = current_database()")
    });
    database.run(&format!(
        "SELECT pg_drop_replication_slot('{}'); INSERT INTO t VALUES (1)",
        database.slots()[0]
    ));
    served.restart();
    wait_until("the gap is found", || listed()["STATUS"] == "FAILED");
    let table = run(&["source", "list"]).succeeded().stdout();
    assert!(table.contains("slot") && !table.contains(rowcast_testkit::PASSWORD), "{table}");

    run(&["source", "reset", "shop"]).succeeded();
    let events = run(&["stream", "read", "s", "--until-caught-up"]).succeeded().events;
    assert_eq!(with_op(&events, "read").len(), 1);
}
