//! A DBA's scripts, fed to the real psql.

use serde_json::json;

use super::harness::{Shop, feed};
use crate::support::server::ADMIN_PASSWORD;

const STREAMS: &str = "SELECT SERVER_NAME, STATUS FROM V$YSTREAM_SERVER ORDER BY 1";

#[test]
fn the_documented_calls_run_as_written() {
    let shop = Shop::start();
    let script = r#"
        CREATE USER sales IDENTIFIED BY 'pw';
        GRANT YSTREAM_CAPTURE TO sales;
        EXEC DBMS_YSTREAM_ADM.CREATE('server_1');
        EXEC DBMS_YSTREAM_ADM.CREATE('server_2', 'sales');
        EXEC DBMS_YSTREAM_ADM.ADD_TABLES('server_2', 'sales.department,sales.department', '"schema{3}",schema4');
        EXEC DBMS_YSTREAM_ADM.SET_PARAMETER('server_1', 'PARALLELISM', '3');
        select server_name, value from dba_ystream_parameters where is_default = 'NO';
        EXEC DBMS_YSTREAM_ADM.START('server_2');
        EXEC DBMS_YSTREAM_ADM.STOP('server_2', TRUE);
        EXEC DBMS_YSTREAM_ADM.DROP('server_1');
        select server_name, status, connect_user from sys.v_$ystream_server;
        SELECT * FROM DBA_YSTREAM_TABLES ORDER BY SCHEMA_NAME;
    "#;
    let (stdout, stderr) = feed(shop.psql().args(["--quiet", "--pset=footer=off"]), script);
    assert!(!stderr.contains("ERROR"), "{stderr}");
    assert_eq!(
        stdout.lines().collect::<Vec<_>>(),
        [
            "SERVER_NAME|VALUE",
            "server_1|3",
            "SERVER_NAME|STATUS|CONNECT_USER",
            "server_2|STOPPED|sales",
            "SERVER_NAME|SCHEMA_NAME|TABLE_NAME",
            "server_2|sales|department",
            "server_2|schema4|",
            "server_2|schema{3}|",
        ]
    );
}

const BLOCKS: &str = "
-- Makes two streams; starts one.
begin
  sys.dbms_ystream_adm.create(server_name => 'a');
  DBMS_YSTREAM_ADM.ADD_TABLES(schemas => NULL, server_name => 'a',
                              table_names => 'ord' || 'ers'); /* ; */
  COMMIT;
  DBMS_YSTREAM_ADM.START('a');
end;
/
BEGIN DBMS_YSTREAM_ADM.CREATE('b'); END;
/
";

#[test]
fn blocks_run_whether_they_are_cut_at_semicolons_or_not() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let ways: [&dyn Fn(); 4] = [
        &|| assert_eq!(feed(&mut shop.psql(), BLOCKS).1, ""),
        &|| assert_eq!(feed(&mut shop.psql(), &BLOCKS.replace('\n', "\r\n")).1, ""),
        &|| assert_eq!(feed(shop.psql().args(["-c", BLOCKS]), "").1, ""),
        &|| drop(shop.sql(BLOCKS)),
    ];
    for run in ways {
        run();
        assert_eq!(admin.run(STREAMS), ["a|STARTED", "b|CREATED"]);
        assert_eq!(admin.run("SELECT * FROM DBA_YSTREAM_TABLES"), ["a|main|orders"]);
        ["STOP('a')", "DROP('a')", "DROP('b')"].into_iter().for_each(|call| admin.call(call));
    }
}

#[test]
fn after_a_failure_the_rest_of_a_block_is_skipped_although_psql_sends_it() {
    let shop = Shop::start();
    shop.admin().call("CREATE('a')");
    let script = "
        BEGIN
          DBMS_YSTREAM_ADM.ADD_TABLE('a', 'orders', '');
          DBMS_YSTREAM_ADM.START('a');
        END;
        /
        BEGIN
          DBMS_YSTREAM_ADM.CREATE('b');
          DBMS_YSTREAM_ADM.CREATE('a');
          DBMS_YSTREAM_ADM.DROP('a');
        END;
        /
        EXEC DBMS_YSTREAM_ADM.CREATE('c');";
    let (_, stderr) = feed(&mut shop.psql(), script);
    assert!(
        stderr.contains("did you mean ADD_TABLES?") && stderr.matches("was skipped").count() == 2,
        "{stderr}"
    );
    assert_eq!(shop.admin().run(STREAMS), ["a|CREATED", "b|CREATED", "c|CREATED"]);
}

#[test]
fn a_malformed_text_runs_nothing_and_a_failed_statement_stops_the_rest() {
    let shop = Shop::start();
    let run = |text| shop.sql_as("admin", ADMIN_PASSWORD, None, text);
    let outcome = run("EXEC DBMS_YSTREAM_ADM.CREATE('é');\n  EXEC DBMS_YSTREAM_ADM.STRAT('é');");
    let expected = json!({
        "sqlstate": "42883", "message": "DBMS_YSTREAM_ADM has no procedure STRAT", "fix": "did you mean START?",
        "position": 60, "line": 2, "column": 25,
    });
    assert_eq!(outcome, json!({ "results": [], "error": expected }));
    assert!(shop.sql_error("BEGIN DBMS_YSTREAM_ADM.CREATE('cut');").contains("the block is not closed"));

    let outcome = run(
        "CALL DBMS_YSTREAM_ADM.CREATE('a');\nCALL DBMS_YSTREAM_ADM.DROP('x');\nCALL DBMS_YSTREAM_ADM.DROP('a')",
    );
    assert_eq!(outcome["results"], json!([{ "command": "CALL", "columns": [], "rows": [], "warnings": [] }]));
    assert_eq!((&outcome["error"]["sqlstate"], &outcome["error"]["line"]), (&json!("42704"), &json!(2)));
    assert_eq!(shop.admin().run(STREAMS), ["a|CREATED"]);
}

#[test]
fn psql_points_at_a_mistake_but_shows_no_password() {
    let shop = Shop::start();
    let (_, stderr) = feed(&mut shop.psql(), "SELECT 'é', STATS FROM V$YSTREAM_SERVER;");
    let caret =
        format!("LINE 1: SELECT 'é', STATS FROM V$YSTREAM_SERVER;\n{:20}^\nHINT:  did you mean STATUS?", "");
    assert!(stderr.contains(&caret), "{stderr}");

    let script = "CREATE USER u IDENTIFIED 'hunter2';\nCREATE USER admin IDENTIFIED BY 'hunter2';";
    let (_, stderr) = feed(&mut shop.psql(), script);
    assert!(stderr.matches("ERROR").count() == 2 && stderr.contains("line 1, column 26"), "{stderr}");
    assert!(!(stderr + &shop.log_text()).contains("hunter2"));
}

#[test]
fn rollback_warns_that_it_undid_nothing() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.run("BEGIN; SELECT 1; ROLLBACK; BEGIN; EXEC DBMS_YSTREAM_ADM.CREATE('a'); COMMIT; ROLLBACK");
    assert_eq!(admin.notices(), [""; 0]);
    for text in
        ["BEGIN; EXEC DBMS_YSTREAM_ADM.CREATE('b'); ROLLBACK", "EXEC DBMS_YSTREAM_ADM.CREATE('c'); ROLLBACK"]
    {
        admin.run(text);
        assert_eq!(admin.notices(), ["WARNING: ROLLBACK undid nothing: each statement took effect at once"]);
    }
    admin.refuses("BEGIN READ ONLY; EXEC DBMS_YSTREAM_ADM.DROP('a')", "25006", "read-only");
    assert_eq!(
        admin.run("ROLLBACK; EXEC DBMS_YSTREAM_ADM.DROP('a'); SELECT count(*) FROM V$YSTREAM_SERVER"),
        ["2"]
    );
}

#[test]
fn the_current_schema_belongs_to_one_session() {
    let shop = Shop::start();
    let (mut first, mut second) = (shop.admin(), shop.admin());
    first.run("EXEC DBMS_YSTREAM_ADM.CREATE('s'); ALTER SESSION SET CURRENT_SCHEMA = \"a.b\"");
    first.call("ADD_TABLES('s', 'one', '')");
    second.call("ADD_TABLES('s', 'two', '')");
    first.run(
        "SET search_path TO \"$user\", other, public; EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'three', '')",
    );
    first.run("DISCARD ALL; EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'four', '')");
    let script = "SET SERVEROUTPUT ON\nEXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'five', '');";
    feed(shop.psql().env("PGOPTIONS", "-c search_path=third,public"), script);
    let entries = first.run("SELECT SCHEMA_NAME, TABLE_NAME FROM DBA_YSTREAM_TABLES ORDER BY 1, 2");
    assert_eq!(entries, ["a.b|one", "main|four", "main|two", "other|three", "third|five"]);
}

#[test]
fn settings_are_answered_and_warnings_arrive_as_notices() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let shown = admin.run(
        "SET application_name = 'x y'; SET extra_float_digits TO 3; SHOW application_name; ; SHOW TIME ZONE",
    );
    assert_eq!((shown, admin.run(""), admin.notices()), (vec!["x y".into(), "UTC".into()], vec![], vec![]));
    admin.refuses("SET client_encoding = 'LATIN1'", "0A000", "UTF8");
    admin.run("SET statement_timeout = 5");
    assert_eq!(admin.notices(), ["WARNING: the setting statement_timeout has no effect here"]);
    admin.run("EXEC DBMS_YSTREAM_ADM.CREATE('s'); EXEC DBMS_YSTREAM_ADM.DROP_TABLES('s', 'orders', '')");
    assert!(
        matches!(&admin.notices()[..], [notice] if notice.starts_with("WARNING") && notice.contains("filter"))
    );
}

#[test]
fn supplemental_logging_is_set_and_shown() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let all = "SELECT SUPPLEMENTAL_LOG_DATA_ALL FROM V$DATABASE";
    assert_eq!(admin.run(&format!("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS; {all}")), ["YES"]);
    assert_eq!(admin.run(&format!("alter database drop supplemental log data (all) columns; {all}")), ["NO"]);
    assert_eq!(admin.run(&format!("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA ALL COLUMNS; {all}")), ["YES"]);
    admin.run("ALTER TABLE orders ADD SUPPLEMENTAL LOG DATA PRIMARY KEY COLUMNS");
    admin.run("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA; ALTER TABLE main.\"orders\" ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS");
    assert_eq!(admin.run("SELECT SUPPLEMENTAL_LOG_DATA_MIN, LOG_MODE FROM V$DATABASE"), ["YES|ARCHIVELOG"]);
    admin.refuses("ALTER TABLE missing ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS", "42704", "missing");
}
