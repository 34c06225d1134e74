//! The stories' SQL means the same on every engine, so that a story which fails blames the product.

use crate::sites::harness::{ORDERS, backup, create_trigger, drop_triggers, numbers};
use crate::support::tree::{Engine, SiteDb};

#[test]
fn one_text_gives_the_same_rows_everywhere() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::Mysql, Engine::Firebird] {
        println!("{engine:?}");
        let site = SiteDb::new(engine);
        site.run(&format!(
            r#"{ORDERS} INSERT INTO orders SELECT n, 'note ' || (n % 7) FROM {};
               CREATE TABLE "odd;" ("select" int, day date, body text /* large */, data bytea);
               INSERT INTO "odd;" VALUES (1, '2026-03-01', 'я; \ ''😀', NULL), (2, NULL, '{}', NULL);
               BEGIN; INSERT INTO lines VALUES (1, 1), (2, 2); CREATE INDEX by_note ON orders (note); COMMIT;
               DROP INDEX by_note; ALTER TABLE orders ADD COLUMN a int; ALTER TABLE orders RENAME a TO b"#,
            numbers(2000),
            "x".repeat(5000)
        ));
        create_trigger(&site, "noted", "INSERT", "lines", "UPDATE orders SET b = 1 WHERE id = 9");
        let copy = backup(&site);
        assert!(site.try_run("INSERT INTO lines VALUES (3, 3), (4, 0)").is_err());
        drop_triggers(&site, "lines");
        for (site, noted) in [(&site, "NULL"), (&copy, "1")] {
            site.run("DELETE FROM orders WHERE id = 1; INSERT INTO lines VALUES (5, 5)");
            let lines = site.lines(
                r#"SELECT (SELECT count(*) FROM lines), (SELECT sum(id) FROM orders);
                   SELECT note, b FROM orders WHERE id = 9;
                   SELECT "select", day, substr(body, 1, 7), length(body) FROM "odd;" ORDER BY 1"#,
            );
            assert_eq!(
                lines,
                ["2|2000999", &format!("note 2|{noted}"), r"1|2026-03-01|я; \ '😀|7", "2|NULL|xxxxxxx|5000"]
            );
        }
    }
}
