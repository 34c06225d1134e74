//! Changes that break a constraint at the target, and those that only seem to.

use super::harness::{ALL_ITEMS, ITEMS, Mix, NONE, ORDERS, assert_equal, conflict_lines, joined, resolving};
use crate::support::tree::{Engine, SiteDb};

const UNIQUE_ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, name text NOT NULL UNIQUE);";

on_each_mix!(
    rows_that_are_valid_together_are_applied,
    a_parked_change_is_not_relayed_blocks_nothing_and_is_replaced_by_a_later_one,
    a_delete_does_not_cascade_to_a_child_that_its_author_had_not_seen,
    a_parked_change_is_applied_once_the_obstacle_has_gone,
    a_value_that_the_target_cannot_hold_is_parked_and_never_cut,
);

fn rows_that_are_valid_together_are_applied(mix: Mix) {
    let (hq, shop) = mix.pair(&format!(
        "{UNIQUE_ITEMS} INSERT INTO items VALUES (1, 'a'), (2, 'b'), (3, 'c');
         CREATE TABLE people (id int PRIMARY KEY, partner int REFERENCES people (id))"
    ));
    let rotate = "UPDATE items SET name = name || '!';
        UPDATE items SET name = CASE name WHEN 'a!' THEN 'b' WHEN 'b!' THEN 'c' ELSE 'a' END";
    for (author, target, names) in [(&hq, &shop, ["1|b", "2|c", "3|a"]), (&shop, &hq, ["1|c", "2|a", "3|b"])]
    {
        author.run(rotate);
        author.run("INSERT INTO people VALUES (1, NULL), (2, 1); UPDATE people SET partner = 2 WHERE id = 1");
        author.sync(target);
        assert_eq!(target.lines(ALL_ITEMS), names);
        assert_eq!(target.lines("SELECT * FROM people ORDER BY 1"), ["1|2", "2|1"]);
        // MySQL and Firebird check row by row.
        author.run(match author.engine() {
            Engine::Mysql => "SET foreign_key_checks = 0; DELETE FROM people",
            Engine::Firebird => "UPDATE people SET partner = NULL; DELETE FROM people",
            Engine::Postgres | Engine::Sqlite => "DELETE FROM people",
        });
        author.sync(target);
        assert_eq!((target.number("SELECT count(*) FROM people"), conflict_lines(target)), (0, vec![]));
    }
}

fn a_parked_change_is_not_relayed_blocks_nothing_and_is_replaced_by_a_later_one(mix: Mix) {
    let tree = mix.tree(UNIQUE_ITEMS);
    tree.hub.run("INSERT INTO items VALUES (1, 'tea')");
    tree.west.run("INSERT INTO items VALUES (2, 'tea'), (3, 'salt')");
    tree.west.sync_with_parked(&tree.hub);
    tree.hq.sync_with_parked(&tree.hub);
    assert_eq!(tree.hq.lines(ALL_ITEMS), ["1|tea", "3|salt"]);
    assert_eq!(conflict_lines(&tree.hub), ["items 2 constraint parked"]);
    let status = tree.west.status();
    assert_eq!((&status["pending"], &status["parked"]), (&0.into(), &1.into()));

    tree.west.run("UPDATE items SET name = 'green tea' WHERE id = 2");
    tree.west.sync(&tree.hub);
    tree.sync();
    tree.assert_everywhere(ALL_ITEMS, "1|tea 2|green tea 3|salt");
}

fn a_delete_does_not_cascade_to_a_child_that_its_author_had_not_seen(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("{ORDERS} INSERT INTO orders VALUES (1, 'kept')"));
    hq.run("DELETE FROM orders");
    shop.run("INSERT INTO lines VALUES (1, 1)");
    shop.sync_with_parked(&hq);
    assert_eq!(conflict_lines(&hq), ["lines 1 constraint parked"]);
    assert_eq!(conflict_lines(&shop), ["orders 1 constraint parked"]);
    assert_eq!((hq.number("SELECT count(*) FROM lines"), shop.number("SELECT count(*) FROM lines")), (0, 1));

    resolving(&hq, &hq.conflicts()[0], "loser")
        .run()
        .failed_with("cannot be resolved that way", "keep the other side");
    resolving(&shop, &shop.conflicts()[0], "winner").run().succeeded();
    shop.sync(&hq);
    assert_eq!(hq.lines("SELECT note, l.id FROM orders o JOIN lines l ON l.order_id = o.id"), ["kept|1"]);
    assert_equal(&hq, &shop);
}

fn a_parked_change_is_applied_once_the_obstacle_has_gone(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    if shop.engine() == Engine::Mysql {
        // `join` has made it too long for an index.
        shop.run("ALTER TABLE items MODIFY name text");
    }
    let name =
        if shop.engine() == Engine::Firebird { "COMPUTED BY (CAST(name AS varchar(9)))" } else { "(name)" };
    shop.run(&format!("CREATE UNIQUE INDEX only_here ON items {name}"));
    hq.run("INSERT INTO items VALUES (1, 'twin'), (2, 'twin')");
    assert_eq!(shop.sync_with_parked(&hq)["parked_at_child"], 1);
    assert_eq!(shop.sync_with_parked(&hq)["parked_at_child"], 1);
    shop.run("DROP INDEX only_here");
    shop.sync(&hq);
    assert_eq!(shop.lines(ALL_ITEMS), ["1|twin", "2|twin"]);
    assert_eq!(conflict_lines(&shop), NONE);
}

fn a_value_that_the_target_cannot_hold_is_parked_and_never_cut(mix: Mix) {
    let sql = "CREATE TABLE goods (id int PRIMARY KEY, code varchar(3), price numeric(6,2), stock smallint, day date)";
    let hq = mix.central(sql, &[&["--all"]]);
    // With tables of its own, as `join` makes wider ones for what SQLite might send.
    let shop = if mix.lower != Engine::Sqlite {
        let shop = SiteDb::new(mix.lower);
        shop.run(sql);
        shop.join(2, &hq);
        shop
    } else {
        joined(mix.lower, 2, &hq)
    };
    let (lax, strict) = if mix.upper == Engine::Sqlite { (&hq, &shop) } else { (&shop, &hq) };
    lax.run(
        "INSERT INTO goods VALUES (1, 'long', 1, 1, NULL), (2, 'a', 1.005, 1, NULL), (3, 'a', 1, 40000, NULL),
             (4, 'a', 1, 1, 'tomorrow'), (5, 'a' || char(0), 1, 1, NULL), (6, 'abc', 9999.99, -32768, '2026-03-01')",
    );
    if matches!(strict.engine(), Engine::Mysql | Engine::Firebird) {
        // They can hold a NUL.
        lax.run("UPDATE goods SET code = x'61' WHERE id = 5");
    }
    shop.sync_with_parked(&hq);
    assert_eq!(strict.lines("SELECT * FROM goods"), ["6|abc|9999.99|-32768|2026-03-01"]);
    let parked = strict.conflicts();
    assert_eq!(parked.len(), 5);
    for (conflict, column) in parked.iter().zip(["code", "price", "stock", "day", "code"]) {
        assert!(conflict["reason"].as_str().unwrap().contains(column), "{conflict}");
    }
    assert_eq!(parked[0]["loser_row"]["code"], "long");

    lax.run("UPDATE goods SET code = 'ok', price = 1.01, stock = 4, day = NULL WHERE id < 5");
    resolving(strict, &parked[4], "winner").run().succeeded();
    shop.sync(&hq);
    assert_eq!(assert_equal(&hq, &shop)["tables"][0]["rows_compared"], 5);
}
