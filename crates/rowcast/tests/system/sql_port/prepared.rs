//! The extended protocol.

use std::time::{Duration, SystemTime};

use postgres::types::Type;
use serde_json::{Value, json};

use super::harness::{Shop, sqlstate};
use super::raw::Raw;
use crate::support::server::ADMIN_PASSWORD;

#[test]
fn a_prepared_call_takes_typed_parameters_and_keeps_text_as_text() {
    let shop = Shop::start();
    let client = &mut shop.admin().client;
    let create =
        client.prepare("CALL DBMS_YSTREAM_ADM.CREATE($1, start_scn => $3, connect_user => $2)").unwrap();
    assert_eq!(create.params(), [Type::TEXT, Type::TEXT, Type::INT8]);
    let scn: i64 = client.query_one("SELECT CURRENT_SCN FROM V$DATABASE", &[]).unwrap().get(0);
    client.execute(&create, &[&"a", &None::<&str>, &scn]).unwrap();
    client.execute(&create, &[&"b", &"admin", &None::<i64>]).unwrap();
    assert_eq!(sqlstate(client.execute(&create, &[&None::<&str>, &"admin", &scn])), "22004");

    let table = "x'); drop user admin; --";
    let block = "BEGIN DBMS_YSTREAM_ADM.ADD_TABLES($1, $2, NULL); DBMS_YSTREAM_ADM.START($1); END;";
    client.execute(block, &[&"a", &format!("\"{table}\"")]).unwrap();
    client.execute("select * from dbms_ystream_adm.stop($1::varchar, $2) as result", &[&"a", &true]).unwrap();
    let query = "SELECT STATUS, START_SCN FROM V$YSTREAM_SERVER JOIN DBA_YSTREAM_TABLES USING (SERVER_NAME) WHERE TABLE_NAME = $1";
    let row = client.query_one(query, &[&table]).unwrap();
    assert_eq!((row.get("STATUS"), row.get("START_SCN")), ("STOPPED", scn));

    let set = "CALL DBMS_YSTREAM_ADM.SET_PARAMETER('a', 'PARALLELISM', $1)";
    client.query_typed(set, &[(&5i16, Type::INT2)]).unwrap();
    assert_eq!(
        shop.sql("SELECT VALUE FROM DBA_YSTREAM_PARAMETERS WHERE IS_DEFAULT = 'NO'"),
        [json!({ "VALUE": "5" })]
    );
}

#[test]
fn types_are_known_before_a_query_runs() {
    let shop = Shop::start();
    let client = &mut shop.admin().client;
    let names = |types: Vec<&Type>| types.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" ");
    for (query, parameters, columns) in [
        (
            "SELECT * FROM V$YSTREAM_STAT WHERE SENT_LCRS > $1 LIMIT $2",
            "int8 int8",
            "text int8 int8 int8 float8 int8 int8",
        ),
        (
            "SELECT count(*) n, sum(SENT_BYTES) / 2, avg(SENT_TXNS), max(LAG_SECONDS) FROM V$YSTREAM_STAT",
            "",
            "int8 int8 float8 float8",
        ),
        ("SELECT 1, d.*, 2.5 AS x FROM DUAL d WHERE $1 = d.DUMMY", "text", "int8 text float8"),
        (
            "SELECT s.CREATE_TIME, ERROR IS NULL FROM V$YSTREAM_SERVER s WHERE $1 < s.START_SCN",
            "int8",
            "timestamptz bool",
        ),
        (
            "SELECT 1 FROM V$YSTREAM_SERVER WHERE SERVER_ID BETWEEN $1 AND $2 OR STATUS IN ($3, $4)",
            "int8 int8 text text",
            "int8",
        ),
        (
            "SELECT $1::int + 1, CAST($2 AS boolean), SERVER_ID::text, sysdate FROM V$YSTREAM_SERVER",
            "int8 bool",
            "int8 bool text timestamptz",
        ),
        ("SELECT n * 2, t.* FROM (SELECT count(*) AS n, 'a' || 1 s FROM DUAL) t", "", "int8 int8 text"),
        (
            "SELECT CASE WHEN 1 > 2 THEN NULL ELSE 3 END, NVL(ERROR, 'x'), (SELECT min(LOG_BYTES) FROM V$SOURCE) FROM V$SOURCE",
            "",
            "int8 text int8",
        ),
        ("SELECT iif(1, 2, 'two'), row_number() OVER (ORDER BY 1)", "", "text int8"),
    ] {
        let statement = client.prepare(query).unwrap_or_else(|error| panic!("{error:?}\nin: {query}"));
        assert_eq!(names(statement.params().iter().collect()), parameters, "{query}");
        assert_eq!(
            names(statement.columns().iter().map(|column| column.type_()).collect()),
            columns,
            "{query}"
        );
    }
}

#[test]
fn every_type_arrives_in_binary_and_in_json() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let before = SystemTime::now() - Duration::from_secs(1);
    admin.call("CREATE('s')");
    let query = "SELECT CREATE_TIME, 9223372036854775807, 0.1, ERROR IS NULL, ERROR FROM V$YSTREAM_SERVER";
    let row = admin.client.query_one(&format!("{query} WHERE CREATE_TIME > $1"), &[&before]).unwrap();
    assert!((before..SystemTime::now()).contains(&row.get::<_, SystemTime>(0)));
    assert_eq!((row.get(1), row.get(2), row.get(3), row.get(4)), (i64::MAX, 0.1, true, None::<&str>));

    let request = json!({ "sql": "SELECT $1, $2, $3, $4, $5::timestamp", "parameters": [i64::MAX, 0.1, true, null, "2026-03-01 11:00+01"] });
    let answer: Value =
        serde_json::from_str(&shop.post("admin", ADMIN_PASSWORD, "/v1/sql", &request).unwrap()).unwrap();
    assert_eq!(
        answer["results"][0]["rows"],
        json!([[i64::MAX, 0.1, true, null, "2026-03-01T10:00:00.000000Z"]])
    );
}

#[test]
fn portals_give_their_rows_in_pieces() {
    let shop = Shop::start();
    let client = &mut shop.admin().client;
    let mut transaction = client.transaction().unwrap();
    let numbers =
        "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n LIMIT $1) SELECT i FROM n";
    let portals = [5000i64, 3].map(|count| transaction.bind(numbers, &[&count]).unwrap());
    let mut next = |portal: usize, rows| -> Vec<i64> {
        transaction.query_portal(&portals[portal], rows).unwrap().iter().map(|row| row.get(0)).collect()
    };
    assert_eq!(
        [next(0, 2), next(1, 2), next(0, 1), next(1, 2), next(1, 2)],
        [&[1, 2][..], &[1, 2], &[3], &[3], &[]]
    );
    assert!(next(0, 0).into_iter().eq(4..=5000));
}

#[test]
fn a_portal_runs_once_and_an_error_skips_to_the_next_sync() {
    let shop = Shop::start();
    let mut raw = Raw::logged_in(&shop);
    let bind: (u8, &[u8]) = (b'B', b"\0\0\0\0\0\0\0\0");
    let execute: (u8, &[u8]) = (b'E', b"\0\0\0\0\0");
    let create: (u8, &[u8]) = (b'P', b"\0CALL DBMS_YSTREAM_ADM.CREATE('s')\0\0\0");
    let drop: (u8, &[u8]) = (b'P', b"\0CALL DBMS_YSTREAM_ADM.DROP('s')\0\0\0");
    assert_eq!(raw.exchange(&[create, (b'D', b"S\0"), bind, execute, execute]), "1 t n 2 C C Z");
    assert_eq!(raw.exchange(&[create, bind, execute, drop, bind, execute]), "1 2 42710 Z");
    assert_eq!(raw.exchange(&[execute]), "34000 Z");
    assert_eq!(raw.exchange(&[(b'P', b"\0\0\0\0"), bind, execute]), "1 2 I Z");
    assert_eq!(raw.exchange(&[(b'P', b"\0SELECT 1; SELECT 2\0\0\0")]), "42601 Z");
    assert_eq!(shop.sql("SELECT * FROM V$YSTREAM_SERVER").len(), 1);
}
