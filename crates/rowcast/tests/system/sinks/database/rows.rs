//! Rows arrive as the source has them, whatever happened to them on the way.

use super::harness::{Pair, large_text};
use crate::sites::harness::create_trigger;
use crate::support::process::rowcast;
use crate::support::tree::Engine;

on_each_pair!(
    keys_change_and_come_back_and_large_values_stay,
    equal_rows_of_a_table_with_no_key_are_counted,
    the_destinations_constraints_hold_and_its_triggers_are_silent,
    deleted_rows_are_marked_or_kept,
    the_position_is_rowcasts_own_and_is_uninstalled,
);

#[test]
fn from_any_engine_to_any_other_a_table_gets_the_name_that_verify_looks_for() {
    let engines = [Engine::Sqlite, Engine::Postgres, Engine::Mysql, Engine::Firebird];
    for (from, to) in engines.into_iter().flat_map(|from| engines.map(|to| (from, to))) {
        let pair = Pair::new(from, to);
        pair.follow("CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1, 2)");
        pair.follow("UPDATE items SET n = 3");
        assert_eq!(pair.to.lines("SELECT n FROM items"), ["3"], "{from:?} to {to:?}");
    }
}

fn keys_change_and_come_back_and_large_values_stay(pair: Pair) {
    let (a, b) = (large_text("a"), large_text("b"));
    pair.from.run(
        r#"CREATE TABLE t (id int PRIMARY KEY, n int, body text /* large */);
           CREATE TABLE "Odd ""name"" (1) я" ("select" text, "a.b $1" int, "v'" text, PRIMARY KEY ("a.b $1", "select"));
           CREATE TABLE bare (a int, b int, PRIMARY KEY (a, b))"#,
    );
    pair.store_apart("t", "body");
    pair.follow(&format!(
        r#"INSERT INTO t VALUES (1, 0, {a}), (2, 0, {b}), (3, 0, {a}), (4, 0, {b}), (5, 0, 'small'), (6, 0, NULL);
           INSERT INTO "Odd ""name"" (1) я" VALUES ('tab	and \ and
           line', 1, '\N'), ('', 2, NULL); INSERT INTO bare VALUES (1, 1), (1, 2)"#
    ));
    pair.to.run("DELETE FROM t WHERE id = 5");
    pair.follow(&format!(
        r#"UPDATE t SET n = 1;
           UPDATE t SET id = 10 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 10;
           DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 7, 'again');
           INSERT INTO t VALUES (7, 0, {b}); UPDATE t SET n = 2 WHERE id = 7; UPDATE t SET id = 8 WHERE id = 7;
           INSERT INTO t VALUES (9, 0, {a}); DELETE FROM t WHERE id = 9;
           UPDATE t SET id = id + 100 WHERE id IN (4, 6);
           UPDATE "Odd ""name"" (1) я" SET "select" = 'x' WHERE "a.b $1" = 2;
           UPDATE bare SET b = b + 10; UPDATE bare SET a = a"#
    ));
    let rows = pair.to.lines("SELECT id, n, substr(body, 1, 1), length(body) FROM t ORDER BY id");
    assert_eq!(
        rows,
        ["1|1|b|5000", "2|1|a|5000", "3|7|a|5", "5|1|s|5", "8|2|b|5000", "104|1|b|5000", "106|1|NULL|NULL"]
    );
}

fn equal_rows_of_a_table_with_no_key_are_counted(pair: Pair) {
    pair.from.run("CREATE TABLE log (n int, x double precision, doc json, price numeric(6,2), note text)");
    pair.log_whole_rows("log");
    let row = r#"(1, 0.1, '{"a":  12345678901234567890}', 1.5, NULL)"#;
    pair.follow(&format!(
        "INSERT INTO log VALUES {row}, {row}, {row}, (NULL, 0.30000000000000004, 'null', NULL, ''), (NULL, 0.3, NULL, NULL, '')"
    ));
    let one = "n = 1 AND note IS NULL LIMIT 1";
    let one = match pair.from.engine() {
        Engine::Postgres => format!("ctid IN (SELECT ctid FROM log WHERE {one})"),
        Engine::Sqlite => format!("rowid IN (SELECT rowid FROM log WHERE {one})"),
        Engine::Mysql | Engine::Firebird => one.into(),
    };
    pair.follow(&format!(
        "DELETE FROM log WHERE {one}; UPDATE log SET note = 'changed' WHERE {one}; DELETE FROM log WHERE x = 0.3;
         INSERT INTO log (n) VALUES (2), (2); UPDATE log SET n = 3 WHERE n = 2"
    ));
    let rows = pair.to.lines("SELECT n, note, doc FROM log ORDER BY coalesce(n, 0), coalesce(note, '')");
    let doc = r#"{"a":  12345678901234567890}"#;
    assert_eq!(
        rows,
        ["NULL||null", &format!("1|NULL|{doc}"), &format!("1|changed|{doc}"), "3|NULL|NULL", "3|NULL|NULL"]
    );
}

fn the_destinations_constraints_hold_and_its_triggers_are_silent(pair: Pair) {
    let schema = "CREATE TABLE people (id int PRIMARY KEY, seat int UNIQUE, boss int REFERENCES people (id), cv text /* large */);
        CREATE TABLE pets (id int PRIMARY KEY, owner int REFERENCES people (id) ON DELETE CASCADE ON UPDATE CASCADE)";
    pair.from.run(schema);
    pair.store_apart("people", "cv");
    // A Firebird sink refuses foreign keys.
    let schema = match pair.to.engine() {
        Engine::Firebird => {
            &schema.replace("REFERENCES people (id)", "").replace("ON DELETE CASCADE ON UPDATE CASCADE", "")
        }
        _ => schema,
    };
    pair.to.run(&format!(
        "{schema}; CREATE TABLE audit (id int); ALTER TABLE people ADD remark text DEFAULT 'none'"
    ));
    let audit = if pair.to.engine() == Engine::Postgres { "public.audit" } else { "audit" };
    create_trigger(&pair.to, "noted", "INSERT", "people", &format!("INSERT INTO {audit} VALUES (NEW.id)"));
    let cv = large_text("c");
    pair.from.run(&format!(
        "INSERT INTO people VALUES (1, 1, NULL, {cv}), (2, 2, 1, 'short'), (3, 3, 3, NULL), (4, 4, NULL, NULL);
         UPDATE people SET boss = 2 WHERE id = 1; INSERT INTO pets VALUES (1, 1), (2, 2), (4, 4)"
    ));
    pair.catch_up();
    pair.to.run("UPDATE people SET remark = 'ours' WHERE id < 4");
    let swap = |a, b| {
        format!(
            "UPDATE people SET seat = -seat WHERE id = {a}; UPDATE people SET seat = seat + 100 WHERE id = {b};
             UPDATE people SET seat = (SELECT max(seat) - 100 FROM (SELECT DISTINCT seat FROM people) AS p) + 1000
             WHERE id = {a};
             UPDATE people SET seat = {a} WHERE id = {b}; UPDATE people SET seat = seat - 1000 WHERE id = {a};"
        )
    };
    pair.from.run(&format!("{} DELETE FROM people WHERE id = 4", swap(1, 2)));
    pair.catch_up();
    pair.from.run(&swap(3, 2));
    pair.catch_up();
    let people = pair.to.lines("SELECT id, seat, boss, length(cv), remark FROM people ORDER BY id");
    assert_eq!(people, ["1|2|2|5000|ours", "2|3|1|5|ours", "3|1|3|NULL|ours"]);
    pair.verify(&["--tables", "pets"]);
    assert_eq!(pair.to.number("SELECT count(*) FROM audit"), 0);
}

fn deleted_rows_are_marked_or_kept(mut pair: Pair) {
    pair.flags = vec!["--deletes", "soft"];
    pair.from.run("CREATE TABLE t (id int PRIMARY KEY, v text /* large */); CREATE TABLE log (v text)");
    pair.log_whole_rows("log");
    pair.store_apart("t", "v");
    let v = large_text("v");
    pair.from.run(&format!(
        "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, {v}), (5, 'e'); INSERT INTO log VALUES ('x'), ('x'), ('y')"
    ));
    pair.catch_up();
    pair.from.run(
        "DELETE FROM t WHERE id IN (1, 2, 5); INSERT INTO t VALUES (2, 'B'), (6, 'f'); DELETE FROM t WHERE id = 6;
         UPDATE t SET id = 5 WHERE id = 4; DELETE FROM log WHERE v = 'y'",
    );
    pair.catch_up();
    let marked = "CASE WHEN _deleted_at IS NULL THEN 'live' WHEN _deleted_at > '2020-01-01' THEN 'gone' END";
    let rows = |pair: &Pair| {
        let keyed = pair.to.lines(&format!("SELECT id, substr(v, 1, 1), {marked} FROM t ORDER BY 1"));
        [keyed, pair.to.lines(&format!("SELECT CAST(v AS text), {marked} FROM log ORDER BY 1, 2"))]
            .concat()
            .join(" ")
    };
    assert_eq!(rows(&pair), "1|a|gone 2|B|live 3|c|live 5|v|live 6|f|gone x|live x|live y|gone");

    // A snapshot marks what has gone unseen.
    pair.start_afresh();
    pair.from.run("DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (1, 'A'); DELETE FROM log; INSERT INTO log VALUES ('x'), ('z')");
    pair.catch_up();
    assert_eq!(rows(&pair), "1|A|live 2|B|live 3|c|gone 5|v|live 6|f|gone x|gone x|live y|gone z|live");
    pair.from.run(if pair.from.engine() == Engine::Postgres { "TRUNCATE log" } else { "DELETE FROM log" });
    pair.catch_up();
    assert!(rows(&pair).ends_with("x|gone x|gone y|gone z|gone"));

    pair.start_afresh();
    pair.flags = vec!["--ops", "insert,update"];
    pair.from.run("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'C' WHERE id = 2");
    pair.catch_up();
    pair.from.run("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (7, 'g')");
    pair.catch_up();
    assert!(rows(&pair).starts_with("1|A|live 2|C|live 3|c|gone 5|v|live 6|f|gone 7|g|live x|gone"));
}

fn the_position_is_rowcasts_own_and_is_uninstalled(pair: Pair) {
    pair.follow("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let tailed = pair.to.command(&["tail"], &["--snapshot", "--until-caught-up"]).run().succeeded().stdout();
    assert!(tailed.contains(r#""table":"t""#) && !tailed.contains("repl$"), "{tailed}");

    // A pipe with no state leaves no position behind.
    rowcast(["pipe", &pair.from.url(), &pair.to.url(), "--snapshot", "--until-caught-up"]).run().succeeded();
    assert_eq!(pair.to.number(r#"SELECT count(DISTINCT sink) FROM "repl$sink""#), 1);

    pair.to.run(r#"UPDATE "repl$sink" SET format = 2"#);
    pair.try_catch_up().failed_with("a newer Rowcast", "upgrade");
    pair.to.command(&["uninstall"], &[]).run().succeeded();
    assert_eq!(pair.own_tables(), [""; 0]);
    pair.verify(&[]);
}
