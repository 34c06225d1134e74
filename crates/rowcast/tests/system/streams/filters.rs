use serde_json::json;

use super::{Shop, assert_has, rows};
use crate::support::events::{pluck, with_op};
use crate::support::server::ADMIN_PASSWORD;

fn warnings(shop: &Shop, call: &str) -> String {
    let outcome = shop.served.sql_as("admin", ADMIN_PASSWORD, None, &format!("EXEC DBMS_YSTREAM_ADM.{call}"));
    assert!(outcome["error"].is_null(), "{outcome}");
    outcome["results"][0]["warnings"].to_string()
}

#[test]
fn a_replay_uses_the_filter_that_was_in_force_at_each_scn() {
    let shop = Shop::new("");
    let mut next_id = 0;
    let mut write_both = || {
        next_id += 1;
        ["a", "b"].iter().for_each(|table| shop.insert_without_waiting(table, next_id..next_id + 1, 1));
    };
    shop.call("CREATE('s')");
    write_both();
    // Until the first start, a change holds from the start point.
    shop.call("ADD_TABLES('s', 'A, b', NULL)");
    shop.call("DROP_TABLES('s', 'b', NULL)");
    shop.call("START('s')");
    write_both();
    shop.call("ADD_TABLES('s', 'main.b', '')");
    write_both();
    shop.call("STOP('s')");
    assert_eq!(warnings(&shop, "DROP_TABLES('s', 'a,a,unknown', NULL)"), "[]");
    write_both();
    assert_has(&warnings(&shop, "DROP_TABLES('s', 'b', NULL)"), &["captures nothing"]);
    write_both();
    shop.call("ADD_TABLES('s', NULL, NULL)");
    assert_has(&warnings(&shop, "DROP_TABLES('s', 'a', NULL)"), &["has no filter"]);
    write_both();
    shop.call("ADD_TABLES('s', 'a', NULL)");
    write_both();
    shop.call("ADD_TABLES('s', NULL, 'MAIN')");
    write_both();
    shop.call("START('s')");

    let expected = ["a:1", "a:2", "a:3", "b:3", "b:4", "a:6", "b:6", "a:7", "a:8", "b:8"];
    assert_eq!(rows(&shop.served.read_all("s"), "insert"), expected);
    shop.served.kill();
    shop.served.restart();
    assert_eq!(rows(&shop.served.read_all("s"), "insert"), expected);
}

#[test]
fn a_connected_reader_gets_what_its_replay_gets_while_tables_are_added() {
    const TABLES: usize = 20;
    let shop = Shop::new("");
    let for_each_table =
        |sql: &str| (0..TABLES).map(|n| sql.replace('#', &n.to_string())).collect::<String>();
    shop.app.run(&for_each_table("CREATE TABLE t# (id INTEGER PRIMARY KEY);"));
    shop.call("CREATE('s')");
    shop.call("ADD_TABLES('s', 'a', NULL)");
    shop.call("START('s')");
    let live = shop.served.open("s", "");
    let (path, inserts) =
        (&shop.app.path, format!("BEGIN; {} COMMIT", for_each_table("INSERT INTO t# VALUES (NULL);")));
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let live: Vec<_> = std::thread::scope(|scope| {
        let reader = scope.spawn(|| live.take_while(|event| event["table"] != "a").collect());
        let writer = scope.spawn(|| {
            let connection = crate::sqlite_source::harness::connect(path);
            while !is_done.load(std::sync::atomic::Ordering::SeqCst) {
                connection.execute_batch(&inserts).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(3));
            }
            connection.execute_batch(&inserts).unwrap();
        });
        (0..TABLES).for_each(|n| shop.call(&format!("ADD_TABLES('s', 't{n}', NULL)")));
        is_done.store(true, std::sync::atomic::Ordering::SeqCst);
        writer.join().unwrap();
        shop.insert("a", 1..2, 1);
        reader.join().unwrap()
    });
    let mut replayed = rows(&shop.served.read_all("s"), "insert");
    assert_eq!(replayed.pop().unwrap(), "a:1");
    assert!(replayed.iter().any(|row| row.starts_with("t19:")));
    assert_eq!(rows(&live, "insert"), replayed);
}

#[test]
fn a_table_made_later_passes_with_its_ddl_and_nothing_else_begins_a_transaction() {
    let shop = Shop::new("exclude_tables = \"b\"");
    shop.call("CREATE('s')");
    assert_has(&warnings(&shop, r#"ADD_TABLES('s', 'later,"odd, NAME",b', NULL)"#), &["leaves out main.b"]);
    shop.call("START('s')");
    shop.insert("a", 1..2, 1);
    shop.app.run(
        "CREATE TABLE later (id INTEGER PRIMARY KEY, body); CREATE TABLE other (id INTEGER PRIMARY KEY)",
    );
    shop.scn("CURRENT_SCN");
    shop.insert("later", 1..2, 1);
    shop.insert("Odd, name", 1..2, 1);
    shop.insert("a", 2..3, 1);

    let events = shop.served.read_all("s");
    assert_eq!(rows(&events, "insert"), ["later:1", "Odd, name:1"]);
    assert_eq!(pluck(&with_op(&events, "ddl"), "table"), json!(["later"]));
    assert_eq!((with_op(&events, "begin").len(), with_op(&events, "commit").len()), (3, 3));
}

#[test]
fn the_limit_on_schemas_refuses_a_whole_call() {
    let shop = Shop::new("");
    shop.call("CREATE('s')");
    let list =
        |numbers: std::ops::Range<usize>| numbers.map(|n| format!("s{n}")).collect::<Vec<_>>().join(",");
    (0..20).for_each(|part| {
        shop.call(&format!("ADD_TABLES('s', NULL, '{}')", list(part * 500..part * 500 + 500)))
    });
    shop.call("ADD_TABLES('s', NULL, 's1')");
    assert_has(&shop.call_error("ADD_TABLES('s', 'a', 's10000')"), &["54000", "10001 schemas"]);
    assert_eq!(shop.served.sql("SELECT count(*) AS N FROM DBA_YSTREAM_TABLES"), [json!({ "N": 10_000 })]);
}

#[test]
fn a_filter_of_a_million_tables_works_and_takes_no_more() {
    let shop = Shop::new("");
    shop.call("CREATE('s')");
    for first in (0..1_000_000).step_by(500) {
        let names = (first..first + 500).map(|n| if n == 0 { "b".into() } else { format!("t{n}") });
        shop.call(&format!("ADD_TABLES('s', '{}', NULL)", Vec::from_iter(names).join(",")));
    }
    assert_has(&shop.call_error("ADD_TABLES('s', 'a', NULL)"), &["54000", "1000001 tables"]);
    shop.call("START('s')");
    shop.insert("a", 1..2, 1);
    shop.insert("b", 2..3, 1);
    assert_eq!(rows(&shop.served.read_all("s"), "insert"), ["b:2"]);
    assert_eq!(shop.served.sql("SELECT count(*) AS N FROM DBA_YSTREAM_TABLES"), [json!({ "N": 1_000_000 })]);
    assert!(shop.served.peak_memory_bytes() < 100 << 20);
}

#[test]
fn an_excluded_column_reaches_neither_a_reader_nor_the_log() {
    let shop = Shop::new("exclude_columns = \"people.card, a.missing\"");
    shop.app.run("CREATE TABLE people (card TEXT, id INTEGER PRIMARY KEY, name TEXT)");
    shop.started("s");
    for change in
        ["INSERT INTO people VALUES ('4111-secret', 7, 'Ann')", "UPDATE people SET card = '4222-secret'"]
    {
        shop.app.run(change);
        shop.scn("CURRENT_SCN");
    }
    shop.call("SNAPSHOT('s', 'people')");
    let events = shop.served.read_all("s");
    for op in ["insert", "update", "read"] {
        assert_eq!(pluck(&with_op(&events, op), "after"), json!([{ "id": 7, "name": "Ann" }]), "{op}");
        assert_eq!(rows(&events, op), ["people:7"]);
    }
    let logged: Vec<u8> = shop.segments().iter().flat_map(|path| std::fs::read(path).unwrap()).collect();
    let logged = String::from_utf8_lossy(&logged);
    assert!(logged.contains("Ann") && !logged.contains("secret"));
    assert_has(&shop.served.log_text(), &["a.missing", "no such column"]);
}

#[test]
fn excluding_a_key_column_stops_capture_and_loses_nothing() {
    let shop = Shop::new("");
    shop.started("s");
    shop.served
        .edit_config(|config| config.replace("[sources.shop]", "[sources.shop]\nexclude_columns = \"a.id\""));
    shop.served.restart();
    shop.insert_without_waiting("a", 1..2, 1);
    crate::support::wait::wait_until("the error shows", || {
        shop.view("s", "ERROR").to_string().contains("part of the key")
    });
    shop.served.edit_config(|config| config.replace("a.id", "a.body"));
    shop.served.restart();
    assert_eq!(rows(&shop.served.read_all("s"), "insert"), ["a:1"]);
}

#[test]
fn a_snapshot_stays_whole_when_the_filter_changes_after_its_start_has_left_the_log() {
    let shop = Shop::new("max_log_size = \"1M\"\nsnapshot_rows = 1");
    shop.insert("a", 0..600, 1000);
    shop.started("s");
    shop.call("SNAPSHOT('s', 'a')");
    shop.call("ADD_TABLES('s', 'a', NULL)");
    let events = shop.served.read_all("s");
    shop.served.ack("s", &with_op(&events, "read")[549]["position"]);
    shop.served.edit_config(|config| config.replace("snapshot_rows = 1", "retain = \"0\""));
    shop.served.restart();
    crate::support::wait::wait_until("the first pieces are released", || shop.segments().len() <= 3);
    shop.call("ADD_TABLES('s', 'b', NULL)");
    let rest = shop.served.read_all("s");
    assert_eq!((with_op(&rest, "read").len(), with_op(&rest, "snapshot_end").len()), (50, 1));
}

#[test]
fn a_list_of_commas_alone_does_not_widen_a_stream() {
    let shop = Shop::new("");
    shop.call("CREATE('s')");
    shop.call("ADD_TABLES('s', 'a', NULL)");
    assert_has(&shop.call_error("ADD_TABLES('s', ' , ', NULL)"), &["table_names has commas and no name"]);
    assert_eq!(shop.view("s", "HAS_FILTER"), "YES");
    assert_has(&warnings(&shop, "ADD_TABLES('s', '', NULL)"), &["gets every table"]);
}
