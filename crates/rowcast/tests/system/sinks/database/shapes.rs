//! The destination follows the source's tables and columns.

use super::harness::Pair;
use crate::support::tree::Engine;

on_each_pair!(
    columns_are_followed,
    tables_are_followed_and_never_dropped,
    a_table_gains_a_key,
    names_are_changed
);

fn columns_are_followed(pair: Pair) {
    pair.follow(
        "CREATE TABLE t (id int PRIMARY KEY, a varchar(3), b numeric(6,2), c int, d text);
         INSERT INTO t VALUES (1, 'one', 1.25, 1, 'x'), (2, 'two', 2.5, 2, 'y')",
    );
    // Firebird indexes no blob, and renames no column that a view uses.
    let (indexed, viewed) = if pair.to.engine() == Engine::Firebird { ("id", "b") } else { ("a", "id") };
    pair.to.run(&format!(
        "CREATE INDEX by_c ON t (c); CREATE INDEX by_a ON t ({indexed}); CREATE VIEW ids AS SELECT {viewed} FROM t"
    ));
    pair.follow("ALTER TABLE t ADD e text; INSERT INTO t VALUES (3, 'tri', 3, 3, 'z', 'new')");
    // Firebird gives the old rows a default only where NULL is barred, and cannot rename a key.
    let (required, key) =
        if pair.from.engine() == Engine::Firebird { (" NOT NULL", "id") } else { ("", "number") };
    pair.follow(&format!(
        "ALTER TABLE t DROP COLUMN c; ALTER TABLE t ADD f int DEFAULT 5{required}; UPDATE t SET e = 'set' WHERE id = 1"
    ));
    pair.follow(
        "BEGIN; ALTER TABLE t RENAME d TO tmp; ALTER TABLE t RENAME e TO d; ALTER TABLE t RENAME tmp TO e; COMMIT;
         UPDATE t SET f = 6 WHERE id = 2",
    );
    if key != "id" {
        pair.from.run(&format!("ALTER TABLE t RENAME id TO {key}"));
    }
    pair.follow(&format!("INSERT INTO t ({key}) VALUES (4)"));
    assert_eq!(
        pair.to.lines(&format!("SELECT {key}, d, e, f FROM t ORDER BY 1")),
        ["1|set|x|5", "2|NULL|y|6", "3|new|z|5", "4|NULL|NULL|5"]
    );
    if pair.from.engine() == Engine::Postgres {
        pair.follow(
            "ALTER TABLE t ALTER a TYPE varchar(9), ALTER b TYPE numeric(30,2), ALTER f TYPE bigint;
             INSERT INTO t (number, a, b, f) VALUES (5, 'ninechars', 1234567890123456789012.34, 12345678901)",
        );
        pair.follow(
            "ALTER TABLE t ALTER a TYPE int USING length(a); UPDATE t SET a = a + 1 WHERE number = 5",
        );
        assert_eq!(pair.to.lines("SELECT a, b FROM t WHERE number = 5"), ["10|1234567890123456789012.34"]);
        // MySQL's views do not follow a renamed column.
        if pair.to.engine() != Engine::Mysql {
            assert_eq!(pair.to.number("SELECT count(*) FROM ids"), 5);
        }
    }
    // It looks like a rename.
    pair.follow("ALTER TABLE t DROP COLUMN f; ALTER TABLE t ADD g int");
    pair.to.run("DROP INDEX by_a");
    assert_eq!(pair.own_tables(), ["repl$sink"]);
}

fn tables_are_followed_and_never_dropped(pair: Pair) {
    let is_numbered = pair.from.engine() == Engine::Postgres;
    pair.follow("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)");
    pair.follow("CREATE TABLE b (id int PRIMARY KEY, v text); INSERT INTO b VALUES (2, 'b'); CREATE TABLE empty (id int PRIMARY KEY)");
    pair.follow(&format!(
        "{} a; INSERT INTO a VALUES (3)",
        if is_numbered { "TRUNCATE" } else { "DELETE FROM" }
    ));
    if is_numbered {
        pair.from.run(
            "BEGIN; INSERT INTO a VALUES (4); ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b;
             INSERT INTO b VALUES (5); COMMIT",
        );
        pair.follow(
            "CREATE SCHEMA other; ALTER TABLE empty SET SCHEMA other; INSERT INTO other.empty VALUES (1)",
        );
    }
    let before = pair.to.lines("SELECT * FROM a");
    pair.from.run("DROP TABLE a");
    assert!(pair.catch_up().stderr.contains("the destination keeps the table"));
    assert_eq!(pair.to.lines("SELECT * FROM a"), before);

    pair.from.run("CREATE TABLE a (name text PRIMARY KEY); INSERT INTO a VALUES ('new')");
    assert!(pair.catch_up().stderr.contains("a_former_1"));
    pair.verify(&["--tables", "a,b"]);
    assert_eq!(pair.to.lines("SELECT * FROM a_former_1"), before);
}

fn a_table_gains_a_key(pair: Pair) {
    pair.follow("CREATE TABLE t (v text); INSERT INTO t VALUES ('a'), ('a'), ('b')");
    pair.follow(match pair.from.engine() {
        Engine::Postgres | Engine::Mysql => "ALTER TABLE t ADD id serial PRIMARY KEY; UPDATE t SET v = 'c' WHERE id = 1",
        Engine::Firebird => {
            "ALTER TABLE t ADD id int; CREATE SEQUENCE ids; UPDATE t SET id = NEXT VALUE FOR ids;
             ALTER TABLE t ALTER id SET NOT NULL; ALTER TABLE t ADD PRIMARY KEY (id); UPDATE t SET v = 'c' WHERE id = 1"
        }
        Engine::Sqlite => {
            "BEGIN; CREATE TABLE u (v text, id INTEGER PRIMARY KEY); INSERT INTO u (v) SELECT v FROM t; DROP TABLE t;
             ALTER TABLE u RENAME TO t; COMMIT; UPDATE t SET v = 'c' WHERE id = 1"
        }
    });
    pair.follow("DELETE FROM t WHERE id = 2");
    assert_eq!(pair.to.lines("SELECT id, v FROM t ORDER BY 1"), ["1|c", "3|b"]);
    assert!(pair.to.try_run("INSERT INTO t (id) VALUES (1)").is_err());
}

fn names_are_changed(mut pair: Pair) {
    pair.flags = vec!["--rename", "t=dw.sales"];
    pair.from.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    pair.catch_up();
    let name = if pair.to.engine() == Engine::Postgres { "dw.sales" } else { r#""dw.sales""# };
    assert_eq!(pair.to.lines(&format!("SELECT * FROM {name}")), ["1"]);
}

#[test]
fn two_tables_are_not_mixed_under_one_name() {
    let pair = Pair::new(Engine::Postgres, Engine::Sqlite);
    pair.follow("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    pair.from.run(
        r#"CREATE TABLE "T" (id int PRIMARY KEY); INSERT INTO "T" VALUES (2); INSERT INTO t VALUES (3)"#,
    );
    pair.try_catch_up().failed_with("two tables of the source", "rename one of them");
}
