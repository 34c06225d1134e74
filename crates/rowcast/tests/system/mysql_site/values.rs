//! Values arrive exactly, or are parked.

use super::pair;
use crate::sites::harness::{assert_equal, joined};
use crate::support::tree::{Engine, SiteDb};

#[test]
fn every_type_reaches_another_mysql_and_comes_back_from_postgresql() {
    let (hq, twin) = pair(
        r#"SET time_zone = '+00:00', sql_mode = '';
         CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, flag tinyint(1) DEFAULT 1, m mediumint, z int(5) zerofill,
             u bigint unsigned, i bigint, d decimal(65, 30), f float, g double, b1 bit(1), b64 bit(64), y year,
             c char(4), v varchar(9) CHARACTER SET cp1251 DEFAULT 'it''s', tx text, bin binary(3), bl longblob,
             e enum('a', 'it''s', '2'), s set('x', 'y'), j json, p point, da date, ti time(6),
             dt datetime(6) DEFAULT current_timestamp(6), ts timestamp(3) NULL, twice int AS (m * 2), KEY (tx(5)));
         INSERT INTO t (id, flag, m, z, u, i, d, f, g, b1, b64, y, c, v, tx, bin, bl, e, s, j, p, da, ti, dt, ts) VALUES
             (1, -1, -5, 42, 18446744073709551615, -9223372036854775808, -12345678901234567890123456789012345.000000000000000000000000000001,
              16777216, 0.1e0 + 0.2e0, 1, x'ffffffffffffffff', 0, '', 'Привет', '😀\\''', 'a', repeat(x'275c00ff', 2500000),
              '2', 'x,y', '{"a": [1.5, null]}', Point(1, 2), '1000-01-01', '23:59:59.000001', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.5');
         INSERT INTO t (id, e, bl) VALUES (2, 'it''s', '')"#,
        Engine::Mysql,
    );
    let definition = |site: &SiteDb| site.mysql().rows("SHOW CREATE TABLE t");
    assert_eq!(definition(&twin), definition(&hq));
    let all = "SELECT id, flag, m, z, u, i, d, f + 0e0, g, b1, b64, y, c, v, tx, bin, crc32(bl), e, s, j, p, da, ti, dt, ts, twice FROM t ORDER BY id";
    let before = hq.mysql().rows(all);
    assert_eq!(twin.mysql().rows(all), before);

    let shop = SiteDb::postgres();
    let said = shop.join(3, &hq).stderr;
    assert!(said.contains("the generated column \"twice\"") && said.contains("the index \"tx\""), "{said}");
    assert_eq!(
        shop.lines("SELECT u, b1, v, tx, ti FROM t WHERE id = 1"),
        [r"18446744073709551615|t|Привет|😀\'|23:59:59.000001"]
    );
    shop.run("UPDATE t SET m = m");
    assert_eq!(shop.sync(&hq)["up"]["applied"], 2);
    assert_eq!(hq.mysql().rows(all), before);
    assert_equal(&hq, &shop);

    hq.mysql().run("SET sql_mode = ''; INSERT INTO t (id, da, ti, dt, ts) VALUES (3, '0000-00-00', '-838:59:58.5', '2026-00-00', 0)");
    twin.sync(&hq);
    assert_eq!(twin.mysql().rows(all), hq.mysql().rows(all));
    assert_eq!(shop.sync_with_parked(&hq)["parked_at_child"], 1);
}

#[test]
fn what_the_server_would_alter_in_silence_is_parked() {
    let cases = [
        ("decimal(5, 2)", "1.25", "1.005"),
        ("int", "'-7'", "1.5"),
        ("bigint unsigned", "9223372036854775807", "-1"),
        ("float", "0.1", "0.123456789"),
        ("float(5, 2)", "1.25", "1.255"),
        ("double(8, 2)", "1.1400000000000001", "1.14"),
        ("double", "1e308", "9e999"),
        ("year", "1901", "26"),
        ("bit(3)", "7", "8"),
        ("char(3)", "'abc'", "'a '"),
        ("varchar(3)", "'😀😀 '", "'abc '"),
        ("tinytext", "'a '", "printf('%-300s', 'a')"),
        ("varchar(3) CHARACTER SET latin1", "'é€'", "'я'"),
        ("varchar(3) CHARACTER SET utf8mb3", "'я'", "'😀'"),
        ("binary(2)", "x'0100'", "x'01'"),
        ("enum('a', 'b')", "'b'", "'A'"),
        ("set('a', 'b')", "'a,b'", "'b,a'"),
        ("date", "'2026-03-01'", "'2026-03-01 10:00:00'"),
        ("date", "'2024-02-29'", "'2026-02-30'"),
        ("time", "'-100:00:00'", "'10:00:00.5'"),
        ("datetime(3)", "'2026-03-01 10:00:00.125'", "'2026-03-01 10:00:00.1251'"),
        ("datetime", "'2026-03-01 10:00:00'", "'2026-03-01 10:00:00+02:00'"),
        ("timestamp NULL", "NULL", "'2200-01-01 00:00:00'"),
        ("json", "'[1, 2.5]'", "'[1,'"),
    ];
    let columns = |each: &dyn Fn(usize) -> String| Vec::from_iter((0..cases.len()).map(each)).join(", ");
    let [hq, shop] = [Engine::Mysql, Engine::Sqlite].map(SiteDb::new);
    hq.mysql().run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, {})",
        columns(&|at| format!("c{at} {}", cases[at].0))
    ));
    hq.init(1);
    hq.add_tables(&["--all"]);
    shop.join(2, &hq);
    for row in 0..=cases.len() {
        let values = columns(&|at| if at == row { cases[at].2 } else { cases[at].1 }.into());
        shop.run(&format!("INSERT INTO t VALUES ({row}, {values})"));
    }
    shop.sync_with_parked(&hq);
    assert_eq!(
        hq.lines("SELECT id FROM t"),
        [cases.len().to_string()],
        "{:?}",
        hq.lines("SELECT REASON FROM REPL$CONFLICT")
    );
    for conflict in hq.conflicts() {
        let column = format!("c{}", conflict["replid"].as_str().unwrap());
        assert!(conflict["reason"].as_str().unwrap().contains(&column), "{conflict}");
    }
    shop.run(&format!("DELETE FROM t WHERE id < {}", cases.len()));
    shop.sync(&hq);
    assert_equal(&hq, &shop);
}

#[test]
fn tables_from_postgresql_hold_its_values_and_keep_its_keys_apart() {
    let hq = SiteDb::postgres();
    hq.run(
        r#"CREATE SCHEMA hr; CREATE TABLE hr."Люди `x`" (name text PRIMARY KEY, id uuid UNIQUE);
           CREATE TABLE t (id serial PRIMARY KEY, who text REFERENCES hr."Люди `x`", ok boolean DEFAULT true, n numeric CHECK (n <> 1),
               at timestamptz DEFAULT now(), j jsonb, tags int[], note text DEFAULT 'none');
           CREATE INDEX notes ON t (note, who);
           INSERT INTO hr."Люди `x`" VALUES ('a', gen_random_uuid()), ('A', NULL), ('a ', NULL);
           INSERT INTO t VALUES (0, 'A', false, 99999999999999999999999999999999999999.5, '2200-01-01 00:00:00.000001+02',
               '{"n": 123456789012345678901234567890}', '{1,2}', '')"#,
    );
    hq.init(1);
    hq.add_tables(&["--all"]);
    let shop = SiteDb::new(Engine::Mysql);
    let said = shop.join(2, &hq).stderr;
    assert_eq!(said.matches("was not carried").count(), 1, "{said}");
    assert!(
        said.contains("t_n_check") && said.contains("decimal(65,27)") && said.contains("no range"),
        "{said}"
    );
    assert!(shop.try_run("INSERT INTO t (who) VALUES ('nobody')").is_err());
    shop.run("INSERT INTO t (who) VALUES ('a '); UPDATE t SET ok = true");
    shop.sync(&hq);
    assert_eq!(
        hq.lines("SELECT note, ok, at BETWEEN now() - interval '1 hour' AND now() FROM t ORDER BY id"),
        ["|t|f", "none|t|t"]
    );
    assert_equal(&hq, &shop);
    assert_equal(&hq, &joined(Engine::Mysql, 3, &shop));
}
