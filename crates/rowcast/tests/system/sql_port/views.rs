//! `SELECT` over the views, and what it cannot reach.

use postgres::error::ErrorPosition;
use serde_json::json;

use super::harness::{Session, Shop};
use crate::support::ports::Port;
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::wait::wait_until;

#[test]
fn the_views_follow_a_stream_as_it_is_read() {
    let shop = Shop::with(&["shop"], "instance_name = \"north\"");
    let mut admin = shop.admin();
    ["CREATE('s', 'admin')", "SET_PARAMETER('s', 'CHECKPOINT_INTERVAL', '1')", "START('s')"]
        .into_iter()
        .for_each(|call| admin.call(call));
    shop.write("INSERT INTO orders VALUES (1), (2), (3)");
    let commit = shop.read_all("s").into_iter().rfind(|event| event["op"] == "commit").unwrap();
    shop.ack("s", &commit["position"]);

    let server = || shop.sql("SELECT * FROM V$YSTREAM_SERVER").remove(0);
    wait_until("the position is shown", || {
        server()["APPLIED_POSITION"] == commit["position"] && server()["STATUS"] == "STARTED"
    });
    let server = server();
    for (column, value) in [
        ("SERVER_NAME", json!("s")),
        ("CONNECT_USER", json!("admin")),
        ("INSTANCE_NAME", json!("north")),
        ("APPLIED_SCN", commit["scn"].clone()),
        ("CAPTURE_SCN", commit["scn"].clone()),
        ("ERROR", json!(null)),
        ("SOURCE_NAME", json!("shop")),
        ("HAS_FILTER", json!("NO")),
    ] {
        assert_eq!(server.get(column), Some(&value), "{column}");
    }
    assert!(server["START_SCN"].as_u64() < commit["scn"].as_u64() && server["RETAINED_BYTES"].is_u64());
    assert_eq!(
        admin.run("SELECT SENT_LCRS, SENT_TXNS, SENT_BYTES > 100, SPILLED_TXNS FROM V$YSTREAM_STAT"),
        ["3|1|t|0"]
    );
    let database = admin.run("SELECT NAME, ENGINE, CURRENT_SCN, DATABASE_ROLE FROM V$DATABASE");
    assert_eq!(database, [format!("shop|sqlite|{}|PRIMARY", commit["scn"])]);
}

#[test]
fn queries_are_real_sql_in_the_words_of_existing_scripts() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    for call in [
        "CREATE('a')",
        "CREATE('b')",
        "CREATE('c')",
        "START('c')",
        "ADD_TABLES('a', 'x,y', 'z')",
        "ADD_TABLES('b', 'x', '')",
    ] {
        admin.call(call);
    }
    for (query, rows) in [
        ("select server_name from sys.v_$ystream_server where status <> 'STARTED' order by 1 desc", "b a"),
        ("SELECT COUNT(*) FROM \"SYS\".\"V_$YSTREAM_STAT\", GV$DATABASE, SYS.DUAL", "3"),
        ("SELECT STATUS, count(*) FROM V$YSTREAM_SERVER GROUP BY STATUS HAVING count(*) > 1", "CREATED|2"),
        (
            "SELECT s.SERVER_NAME, HAS_FILTER, count(t.SCHEMA_NAME) FROM V$YSTREAM_SERVER s
             LEFT JOIN DBA_YSTREAM_TABLES t ON t.SERVER_NAME = s.SERVER_NAME GROUP BY 1 ORDER BY 1",
            "a|YES|3 b|YES|1 c|NO|0",
        ),
        (
            "SELECT SERVER_NAME FROM V$YSTREAM_STAT WHERE SERVER_NAME NOT IN (SELECT SERVER_NAME FROM DBA_YSTREAM_TABLES)",
            "c",
        ),
        ("SELECT SERVER_NAME FROM V$YSTREAM_STAT MINUS SELECT SERVER_NAME FROM DBA_YSTREAM_TABLES", "c"),
        (
            "SELECT a.TABLE_NAME FROM DBA_YSTREAM_TABLES a JOIN DBA_YSTREAM_TABLES b USING (TABLE_NAME) WHERE a.SERVER_NAME < b.SERVER_NAME",
            "x",
        ),
        (
            "SELECT SCHEMA_NAME, NVL(TABLE_NAME, '*') FROM DBA_YSTREAM_TABLES ORDER BY 1 DESC FETCH FIRST 1 ROW ONLY",
            "z|*",
        ),
        ("select count(*), max(table_name) from sys.dba_ystream_tables", "4|y"),
        (
            "SELECT DECODE(STATUS, 'CREATED', 'new', 'old'), DECODE(ERROR, NULL, 0) FROM V$YSTREAM_SERVER",
            "new|0 new|0 old|0",
        ),
        ("SELECT TO_CHAR('2026-03-01 14:05:09.5', 'yyyy-mm-dd hh24:mi:ss.ff')", "2026-03-01 14:05:09.500000"),
        (
            "WITH t AS (SELECT * FROM DBA_YSTREAM_TABLES) SELECT count(*) FROM t WHERE TABLE_NAME LIKE 'X%'",
            "0",
        ),
        (
            "SELECT count(*) FROM V$YSTREAM_SERVER WHERE CREATE_TIME BETWEEN datetime('now', '-1 hour') AND SYSDATE",
            "3",
        ),
        (
            "SELECT 'SYS.V_$DATABASE; $1', 1 - -1, ('4')::int * 2, pg_catalog.current_database(), current_user",
            "SYS.V_$DATABASE; $1|2|8|shop|admin",
        ),
    ] {
        assert_eq!(admin.run(query).join(" "), rows, "{query}");
    }
    let named = shop.sql("select dummy, dummy as low, dummy \"Kept\", count(*) from dual");
    assert_eq!(named, [json!({ "DUMMY": "X", "LOW": "X", "Kept": "X", "COUNT(*)": 1 })]);
}

#[test]
fn a_mistake_in_a_query_is_pointed_at() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    // The mistake begins at the ^.
    for (query, sqlstate, words) in [
        ("SELECT * FROM SYS.^V$YSTREAM_SERVERS", "42P01", "did you mean V$YSTREAM_SERVER?"),
        ("SELECT * FROM ^orders", "42P01", "DBA_YSTREAM_TABLES"),
        (
            "SELECT 'é'::text /* c */ FROM SYS.V_$DATABASE WHERE ^CURENT_SCN > 0",
            "42703",
            "did you mean CURRENT_SCN?",
        ),
        ("SELECT 1 FROM V$SOURCE WHERE STATUS = ^\"CAPTURING\"", "42703", "single quotes"),
        ("SELECT 1; SELECT ^cout(*) FROM DUAL", "42883", "did you mean COUNT?"),
        ("SELECT * ^FORM DUAL", "42601", "syntax error at FORM"),
        ("SELECT 1 FROM ^pg_catalog.pg_class WHERE relname !~ 'x'", "42P01", "no system catalogs"),
        ("SELECT 1 FROM DUAL WHERE DUMMY = ^:name", "42601", "$1"),
        ("SELECT (1^", "42601", "ends too early"),
        ("^SELECT 'x'::bigint", "22023", "not a whole number"),
    ] {
        let text = query.replace('^', "");
        admin.refuses(&text, sqlstate, words);
        let place = query.chars().position(|c| c == '^').unwrap() as u32 + 1;
        assert_eq!(admin.error(&text).position(), Some(&ErrorPosition::Original(place)), "{query}");
    }
}

#[test]
fn a_query_reaches_nothing_but_the_views() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let file = shop.directory().join("made.db");
    for (query, sqlstate) in [
        (&*format!("ATTACH '{}' AS made", file.display()), "42601"),
        (&format!("SELECT 1; VACUUM INTO '{}'", file.display()), "42601"),
        (&format!("SELECT load_extension('{}')", file.display()), "42883"),
        ("PRAGMA database_list", "42601"),
        ("SELECT * FROM pragma_database_list", "42501"),
        ("SELECT * FROM sqlite_master", "42501"),
        ("SELECT * FROM dbstat", "42501"),
        ("SELECT * FROM filter_pages, DBA_YSTREAM_TABLES", "42501"),
        ("SELECT zeroblob(1000000000)", "42883"),
        ("UPDATE DUAL SET DUMMY = 'Y'", "0A000"),
        ("WITH t AS (SELECT 1) DELETE FROM DUAL", "42501"),
        ("WITH t AS (SELECT 1) INSERT INTO DUAL VALUES ('Y')", "42501"),
    ] {
        admin.refuses(query, sqlstate, "");
    }
    assert!(!file.exists());
}

#[test]
fn a_long_filter_is_read_page_by_page() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    // Lengths on both sides of a page's end.
    for (stream, tables) in [("a", 999), ("b", 1000), ("c", 1001), ("d", 40_000)] {
        admin.call(&format!("CREATE('{stream}')"));
        let names: Vec<String> = (0..tables).map(|number| format!("t{number}")).collect();
        names
            .chunks(500)
            .for_each(|names| admin.call(&format!("ADD_TABLES('{stream}', '{}', '')", names.join(","))));
    }
    let counts = admin
        .run("SELECT SERVER_NAME, count(*), count(DISTINCT TABLE_NAME) FROM DBA_YSTREAM_TABLES GROUP BY 1");
    assert_eq!(counts, ["a|999|999", "b|1000|1000", "c|1001|1001", "d|40000|40000"]);
    let mut expected: Vec<String> = (0..40_000).map(|number| format!("t{number}")).collect();
    expected.sort_by(|a, b| b.cmp(a));
    assert!(
        admin.run("SELECT TABLE_NAME FROM DBA_YSTREAM_TABLES WHERE SERVER_NAME = 'd' ORDER BY 1 DESC")
            == expected
    );
    let in_all = "SELECT count(*) FROM DBA_YSTREAM_TABLES a JOIN DBA_YSTREAM_TABLES d USING (TABLE_NAME)
                  WHERE a.SERVER_NAME = 'd' AND d.SERVER_NAME = 'd'";
    assert_eq!(admin.run(in_all), ["40000"]);
}

#[test]
fn a_source_that_is_down_is_asked_only_for_its_current_scn() {
    let unused = Port::claim();
    let served =
        Served::with_sources(&[("gone", format!("postgres://app:hunter2@127.0.0.1:{}/shop", unused.number))]);
    let mut admin = Session::open(&served, "admin", ADMIN_PASSWORD, "gone").unwrap();
    assert_eq!(admin.run("SELECT NAME, ENGINE FROM V$DATABASE"), ["gone|postgresql"]);
    assert_eq!(admin.notices(), [""; 0]);
    assert!(admin.run("SELECT * FROM V$DATABASE")[0].starts_with("gone|postgresql|NULL|"));
    assert!(
        matches!(&admin.notices()[..], [notice] if notice.starts_with("WARNING: CURRENT_SCN of source \"gone\" is NULL"))
    );
    wait_until("the error is shown", || {
        !admin.run("SELECT 1 FROM V$SOURCE WHERE ERROR IS NOT NULL").is_empty()
    });
    assert!(!admin.run("SELECT * FROM V$SOURCE")[0].contains("hunter2"));
}

#[test]
fn mangled_queries_get_an_answer_or_an_error() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let seed = std::env::var("ROWCAST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let sound = "SELECT d . * , CAST ( $1 AS int ) :: text , CASE WHEN n > 1 THEN - 2.5 ELSE NVL ( n , 'é' ) END \"a\" , sysdate \
                 FROM SYS . DUAL d , ( SELECT count ( * ) OVER ( ) AS n FROM V_$SOURCE ) WHERE n IN ( $2 ) FETCH FIRST 1 ROW ONLY";
    let pool: Vec<&str> = sound.split(' ').collect();
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut words = pool.clone();
        for _ in 0..rng.usize(..4) {
            let (place, word) = (rng.usize(1..words.len()), pool[rng.usize(..pool.len())]);
            words.splice(place..place + rng.usize(..2), [word].into_iter().take(rng.usize(..2)));
        }
        match admin.client.prepare(&words.join(" ")) {
            Ok(_) => accepted += 1,
            Err(error) => assert!(error.code().is_some(), "seed {seed}: {error:?}\nin: {}", words.join(" ")),
        }
    }
    assert!((300..2700).contains(&accepted), "{accepted}");
}
