//! `rowcast sql`.

use serde_json::json;

use super::harness::{SHOP_CONFIG, Shop};

#[test]
fn rows_are_a_table_or_json_in_the_order_of_their_columns() {
    let shop = Shop::with_stream();
    let query = "SELECT SERVER_NAME, 9007199254740993 AS N, CONNECT_USER, 'x' AS N FROM V$YSTREAM_SERVER";
    assert_eq!(
        shop.run(&["sql", query]).lines,
        [
            "SERVER_NAME                 N  CONNECT_USER  N",
            "-----------  ----------------  ------------  -",
            "s            9007199254740993                x",
            "(1 row)"
        ]
    );
    assert_eq!(
        shop.run(&["sql", "--json", query]).stdout(),
        r#"[{"SERVER_NAME":"s","N":9007199254740993,"CONNECT_USER":null,"N_2":"x"}]"#
    );
    assert_eq!(shop.run(&["sql", "--json", "EXEC DBMS_YSTREAM_ADM.STOP('s')"]).stdout(), "[]");
    assert_eq!(shop.run(&["sql", "--json", "-- nothing\nSELECT 1 WHERE 0"]).stdout(), "[]");
    assert_eq!(shop.command(&["sql", "--jsno"]).run().code, 2);
}

#[test]
fn a_script_comes_from_stdin_and_its_warnings_go_to_stderr() {
    let shop = Shop::start();
    let script = "\u{feff}EXEC DBMS_YSTREAM_ADM.CREATE('s');\r\n\
                  EXEC DBMS_YSTREAM_ADM.DROP_TABLES('s', 'orders', NULL);\r\n\
                  SELECT STATUS FROM V$YSTREAM_SERVER;\r\n";
    let output = shop.run_with_stdin(&["sql", "--json", "-"], script).succeeded();
    assert_eq!(output.events, [json!([{"STATUS": "CREATED"}])]);
    assert!(output.stderr.starts_with("rowcast: warning: "), "{}", output.stderr);

    for unusable in [&b" \n"[..], b"SELECT '\xe9'"] {
        assert_eq!(shop.run_with_stdin(&["sql", "-"], unusable).code, 2);
    }
}

#[test]
fn an_error_shows_its_place_unless_a_password_may_be_there() {
    let shop = Shop::start();
    let output =
        shop.command(&["sql", "SELECT 'é';\nEXEC DBMS_YSTREAM_ADM.START('s' 'b')"]).run().failed_with("", "");
    let place = format!("line 2: EXEC DBMS_YSTREAM_ADM.START('s' 'b')\n{}^\n", " ".repeat(40));
    assert!(output.stderr.ends_with(&place), "{}", output.stderr);

    for text in ["CREATE USER u IDENTIFIED BY 'hunter2' x", "CREATE USER u IDENTIFYED BY 'hunter2'"] {
        let error = shop.command(&["sql", text]).run().failed_with("", "").stderr;
        assert!(error.contains("at line 1, character") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn one_of_several_sources_is_picked_by_name() {
    let shop = Shop::unstarted(&format!("{SHOP_CONFIG}[sources.depot]\nurl = 'depot.db'"));
    let depot = rusqlite::Connection::open(shop.served.directory().join("depot.db")).unwrap();
    depot.execute_batch("CREATE TABLE crates (id INTEGER PRIMARY KEY)").unwrap();
    shop.served.restart();

    shop.command(&["stream", "create", "a"]).run().failed_with("source", "depot");
    shop.command(&["sql", "--source", "dept", "SELECT 1"]).run().failed_with("dept", "depot");
    shop.run(&["sql", "--source", "shop", "EXEC DBMS_YSTREAM_ADM.CREATE('a')"]);
    shop.run(&["stream", "create", "b", "--source", "depot"]);
    shop.run(&["stream", "start", "b"]);
    depot.execute_batch("INSERT INTO crates VALUES (7)").unwrap();
    assert_eq!(shop.read("b", &[]), [7]);

    let count = |flags: &[&str]| shop.run(&[&["stream", "list"], flags].concat()).lines.len() - 2;
    assert_eq!([count(&[]), count(&["--source", "depot"])], [2, 1]);
}
