//! Values arrive exactly, or are parked.

use super::{central, firebird, parked};
use crate::sites::harness::{assert_equal, joined};
use crate::support::process::rowcast;
use crate::support::tree::{Engine, SiteDb};

#[test]
fn edge_values_go_through_firebird_unchanged_or_are_parked() {
    let hq = central(
        SiteDb::postgres(),
        "CREATE TABLE v (id int PRIMARY KEY, big bigint, wide numeric(38,10), price numeric(18,4), r real, d float8, body text,
             code varchar(9000), data bytea, u uuid, doc jsonb, day date, t time, ts timestamp, tz timestamptz, flag bool);
         INSERT INTO v VALUES (1, 9223372036854775807, 9999999999999999999999999999.9999999999, -99999999999999.9999, 0.1, 5e-324,
             repeat('я🙂 ', 20000), repeat('я', 9000), decode(repeat('00ff', 5000000), 'hex'), gen_random_uuid(), '{\"a\": 1.10}',
             '0001-01-01', '23:59:59.9999', '9999-12-31 23:59:59.9999', '2026-03-01 10:00:00.5+02', true);
         INSERT INTO v (id, big, d, body, code, data) VALUES (2, -9223372036854775808, '-0', '', ' ', ''), (3, NULL, NULL, NULL, NULL, NULL)",
    );
    let shop = firebird("UTF8", 3);
    let warnings = shop.join(2, &hq).stderr;
    assert!(
        warnings.contains("\"wide\" of \"v\" is text") && warnings.contains("keeps 4 digits of a second"),
        "{warnings}"
    );
    // The rows that reach this site have been read from Firebird.
    let below = joined(Engine::Postgres, 3, &shop);
    assert_eq!(
        below.lines("SELECT md5(v::text) FROM v ORDER BY id"),
        hq.lines("SELECT md5(v::text) FROM v ORDER BY id")
    );
    assert_equal(&hq, &shop);

    hq.run(
        "INSERT INTO v (id, ts) VALUES (4, '2026-03-01 10:00:00.000001'), (5, 'infinity'); INSERT INTO v (id, d) VALUES (6, 'NaN');
         INSERT INTO v (id, t) VALUES (7, '24:00'); INSERT INTO v (id, day) VALUES (8, '0044-03-15 BC'); INSERT INTO v (id, price) VALUES (9, 'NaN')",
    );
    shop.sync_with_parked(&hq);
    assert_eq!(parked(&shop).len(), 6);
    for (reason, column) in parked(&shop).iter().zip(["ts", "ts", "d", "t", "day", "price"]) {
        assert!(reason.contains(&format!("the column \"{column}\" cannot hold")), "{reason}");
    }
    assert_eq!(shop.number("SELECT count(*) FROM v"), 3);
}

#[test]
fn a_legacy_shop_keeps_its_cyrillic_and_parks_what_its_charset_lacks() {
    let hq = central(
        SiteDb::postgres(),
        "CREATE TABLE goods (code varchar(9) PRIMARY KEY, unit varchar(5), price numeric(15,2), made date, note text, long_note text);
         CREATE TABLE sales (id bigserial PRIMARY KEY, code varchar(9) REFERENCES goods, sold time, total numeric(12,2))",
    );
    let shop = firebird("WIN1251", 1);
    shop.firebird().run(
        "CREATE TABLE goods (code VARCHAR(9) NOT NULL PRIMARY KEY, unit CHAR(5), price NUMERIC(15,2), made DATE,
             note BLOB SUB_TYPE TEXT, long_note VARCHAR(20000), doubled COMPUTED BY (price * 2))",
    );
    shop.join(2, &hq);
    shop.firebird().run(
        "INSERT INTO goods VALUES ('чай', 'кг', 1234567890123.45, '2026-03-01', 'Ёж', NULL);
         INSERT INTO sales (code, sold, total) VALUES ('чай', '10:00:00', '0.10')",
    );
    hq.run(
        "INSERT INTO goods (code, price, note, long_note) VALUES ('соль', 0.1, repeat('щ', 40000), repeat('щ', 20000)), ('🙂', 1, '', '');
         INSERT INTO goods (code, note) VALUES ('b', '🙂'); INSERT INTO goods (code, unit) VALUES ('c', 'кг ')",
    );
    shop.sync_with_parked(&hq);
    assert_eq!(
        hq.lines("SELECT unit || '.', price, made, note FROM goods WHERE code = 'чай'"),
        ["кг.|1234567890123.45|2026-03-01|Ёж"]
    );
    assert_eq!(hq.lines("SELECT id, total FROM sales"), ["1020000001|0.10"]);
    let reasons = parked(&shop);
    assert!(
        reasons.len() == 3 && reasons.iter().all(|reason| reason.contains("CHARACTER SET WIN1251")),
        "{reasons:?}"
    );
    assert_eq!(
        shop.firebird().column("SELECT REPLID FROM REPL$CHANGELOG WHERE TABLENAME = 'goods' ORDER BY ID"),
        ["чай", "соль"]
    );
    hq.run("DELETE FROM goods WHERE code IN ('🙂', 'b', 'c')");
    shop.sync(&hq);
    assert_equal(&hq, &shop);

    // WIN1251 leaves this byte undefined, and the server would give it as NUL.
    shop.firebird().run("INSERT INTO goods (code) VALUES (CAST(x'98' AS VARCHAR(1) CHARACTER SET OCTETS))");
    shop.syncing(&hq).run().failed_with("a row of GOODS", "0x98");
    shop.firebird().run("UPDATE goods SET code = 'mended' WHERE price IS NULL");
    shop.sync(&hq);
    assert_equal(&hq, &shop);
    shop.firebird()
        .run("UPDATE goods SET unit = CAST(x'4198' AS VARCHAR(2) CHARACTER SET OCTETS) WHERE price IS NULL");
    shop.firebird()
        .run("UPDATE goods SET note = CAST(x'4198' AS VARCHAR(2) CHARACTER SET OCTETS) WHERE price < 1");
    shop.sync_with_parked(&hq);
    let losers = hq.conflicts();
    assert_eq!([&losers[0]["loser_row"]["unit"], &losers[1]["loser_row"]["note"]], ["QZg=", "QZg="]);
}

#[test]
fn columns_with_no_charset_are_read_as_the_url_says() {
    let (hq, shop) = (firebird("NONE", 3), SiteDb::sqlite());
    hq.firebird().run("CREATE TABLE names (name VARCHAR(3) PRIMARY KEY, note BLOB SUB_TYPE TEXT)");
    let url = format!("{}?charset=WIN1251", hq.url());
    rowcast(["site", "init", &url, "--id", "1"]).run().succeeded();
    rowcast(["site", "add-tables", &url, "--all"]).run().succeeded();
    rowcast(["site", "join", &shop.url(), "--id", "2", "--parent", &url]).run().succeeded();
    hq.firebird().run("INSERT INTO names VALUES (x'F7E0E9', x'FF')");
    shop.run("INSERT INTO names VALUES ('щи', 'Ё'), ('é', NULL)");
    rowcast(["sync", &shop.url(), &url]).run().failed_with("parked", "conflicts list");
    assert_eq!(shop.lines("SELECT * FROM names WHERE name = 'чай'"), ["чай|я"]);
    assert_eq!(hq.number("SELECT count(*) FROM names"), 2);
    assert_eq!(
        hq.firebird().value("SELECT count(*) FROM names WHERE name = x'F9E8' AND octet_length(note) = 1"),
        "1"
    );
    assert!(hq.command(&["check"], &[]).run().summary().contains("?charset=WIN1251"));
}
