//! The triggers spell every key exactly, and never fail the application.

use super::{central, firebird};
use crate::sites::harness::{assert_equal, joined};
use crate::support::tree::{Engine, SiteDb};

#[test]
fn rows_are_found_by_keys_of_every_type() {
    let long = format!("'{}'", "я".repeat(390));
    let keys = [
        ("BIGINT", "-9223372036854775807", "9223372036854775807"),
        ("NUMERIC(18,4)", "-0.0001", "99999999999999.9999"),
        ("DOUBLE PRECISION", "0.1e0 + 0.2e0", "-1.7e308"),
        ("DOUBLE PRECISION", "123456789012345", "0"),
        ("FLOAT", "0.1", "1e-30"),
        ("CHAR(9)", "' a\\'", "''"),
        ("VARCHAR(400)", &long, "'a\", '"),
        ("VARCHAR(9) COLLATE UNICODE_CI", "'a'", "'A'"),
        ("VARCHAR(9)", "'a'", "'a '"),
        ("VARCHAR(9) CHARACTER SET NONE", "x'FF22'", "x'00'"),
        ("CHAR(16) CHARACTER SET OCTETS", "GEN_UUID()", "x'00'"),
        ("VARCHAR(9) CHARACTER SET OCTETS", "x'5C22FF00'", "x'41'"),
        ("DATE", "'0001-01-01'", "'2026-03-01'"),
        ("TIME", "'00:00'", "'10:00:00.5'"),
        ("TIMESTAMP", "'2026-03-01'", "'2026-03-01 10:00:00.0001'"),
        ("BOOLEAN", "TRUE", "FALSE"),
    ];
    type Key<'a> = (&'a str, &'a str, &'a str);
    // Each is a key alone, and a part of one.
    let for_each_table = |statement: &dyn Fn(&str, &str, Key<'_>) -> String| {
        let both = |(n, key): (usize, &_)| {
            statement(&format!("a{n}"), "k", *key) + &statement(&format!("b{n}"), "n, k", *key)
        };
        keys.iter().enumerate().map(both).collect::<String>()
    };
    let tables = for_each_table(&|name, key, (kind, ..)| {
        format!("CREATE TABLE {name} (n SMALLINT, k {kind}, PRIMARY KEY ({key}));")
    });
    let hq = central(firebird("UTF8", 3), &format!("BEGIN; {tables} COMMIT"));
    let shop = joined(Engine::Firebird, 2, &hq);
    hq.firebird()
        .run(&for_each_table(&|name, _, (_, first, _)| format!("INSERT INTO {name} VALUES (1, {first});")));
    assert_eq!(shop.sync(&hq)["down"]["applied"], 2 * keys.len());
    shop.firebird().run(&for_each_table(&|name, _, (.., second)| format!("UPDATE {name} SET k = {second};")));
    assert_eq!(shop.sync(&hq)["up"]["applied"], 4 * keys.len());
    assert_equal(&hq, &shop);
    // A change is spelt alike by the trigger and by a sync, unless it is a float with many digits.
    let journal = "SELECT TABLENAME || ' ' || OP || ' ' || HASH(REPLID) FROM REPL$CHANGELOG
        WHERE TABLENAME NOT IN ('a2', 'b2', 'a4', 'b4') ORDER BY 1";
    assert_eq!(hq.firebird().column(journal), shop.firebird().column(journal));
}

#[test]
fn the_application_needs_no_rights_and_gets_keys_of_its_own() {
    let hq = firebird("UTF8", 3);
    let user = hq.firebird().create_user("app");
    hq.firebird().run(&format!(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, shop VARCHAR(20)); CREATE TABLE notes (body VARCHAR(9)); CREATE SEQUENCE ids;
         CREATE TRIGGER number FOR orders BEFORE INSERT AS BEGIN IF (NEW.id IS NULL) THEN NEW.id = GEN_ID(ids, 1); END;
         GRANT USAGE ON SEQUENCE ids TO TRIGGER number; GRANT ALL ON orders TO {user}; GRANT ALL ON notes TO {user}"
    ));
    hq.init(1);
    hq.add_tables(&["orders", "--route-by", "shop"]);
    hq.add_tables(&["notes", "--surrogate"]);
    let shop = joined(Engine::Firebird, 2, &hq);
    hq.firebird().session_as(&user).run(
        "INSERT INTO orders (shop) VALUES ('2'); INSERT INTO orders (shop) VALUES ('none'); INSERT INTO orders (shop) VALUES ('2.5');
         INSERT INTO orders (shop) VALUES ('99999999999'); INSERT INTO notes (body) VALUES ('a')",
    );
    assert!(hq.firebird().session_as(&user).try_rows("SELECT * FROM REPL$CHANGELOG").is_err());
    shop.run("INSERT INTO orders (shop) VALUES ('2')");
    shop.sync(&hq);
    hq.run("INSERT INTO orders (shop) VALUES (NULL)");
    shop.sync(&hq);
    assert_eq!(shop.lines("SELECT id FROM orders ORDER BY 1"), ["1", "5", "1020000001"]);
    assert_eq!(shop.lines("SELECT body, REPLGRPID FROM notes"), ["a|1"]);
}

#[test]
fn a_change_that_commits_after_later_ones_is_sent() {
    let hq = central(firebird("UTF8", 3), "CREATE TABLE items (id INTEGER PRIMARY KEY)");
    let (shop, mut slow) = (SiteDb::sqlite(), hq.firebird().session());
    shop.join(2, &hq);
    slow.run("BEGIN; INSERT INTO items VALUES (1)");
    hq.run("INSERT INTO items VALUES (2); BEGIN; INSERT INTO items VALUES (3); ROLLBACK; INSERT INTO items VALUES (4)");
    shop.sync(&hq);
    hq.command(&["journal", "cleanup"], &[]).run().succeeded();
    assert_eq!(shop.lines("SELECT id FROM items ORDER BY 1"), ["2", "4"]);
    slow.run("COMMIT");
    shop.sync(&hq);
    assert_eq!(shop.lines("SELECT id FROM items ORDER BY 1"), ["1", "2", "4"]);
}
