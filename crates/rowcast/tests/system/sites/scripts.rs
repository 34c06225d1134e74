//! Upgrade scripts that rename tables, or write what a row's version depends on.

use super::harness::{
    ALL_ITEMS, ITEMS, Mix, NONE, assert_equal, conflict_lines, drop_triggers, generated_key, resolving,
    verifying,
};
use super::upgrades::upgrade;
use crate::support::tree::{Engine, SiteDb};

const ROWS: &str = "INSERT INTO items VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');";

on_each_mix!(
    a_script_may_not_move_rows_and_verify_sees_one_that_was_moved_unseen,
    a_script_that_writes_rows_is_refused_or_warned_of,
);

/// Firebird cannot rename a table.
mod renaming {
    use super::*;

    macro_rules! on_each_engine_that_renames {
        ($($story:ident),+) => {
            on_each_mix!(@engine Mysql, mysql_above_sqlite, sqlite_above_mysql, $($story),+);
            on_each_mix!(@engine Postgres, postgres_above_sqlite, sqlite_above_postgres, $($story),+);
        };
    }

    on_each_engine_that_renames!(
        a_renamed_table_keeps_what_is_pending_and_parked,
        new_keys_must_be_declared_and_leave_pending_changes_as_open_conflicts
    );
}

fn a_renamed_table_keeps_what_is_pending_and_parked(mix: Mix) {
    let hq =
        mix.central(&format!("{ITEMS} {ROWS} CREATE TABLE notes (body text)"), &[&["--all", "--surrogate"]]);
    let tree = mix.tree_below(hq);
    tree.hq.run("CREATE UNIQUE INDEX names ON items (name)");
    tree.hub.run("INSERT INTO items VALUES (6, 'a')");
    tree.hub.sync_with_parked(&tree.hq);
    tree.east.run("UPDATE items SET name = 'east' WHERE id = 1; DELETE FROM items WHERE id = 2");
    tree.east.run("INSERT INTO notes (body) VALUES ('x')");
    tree.hq.run("DELETE FROM items WHERE id = 3");

    let script = "ALTER TABLE items RENAME TO goods; ALTER TABLE notes RENAME TO memos;";
    upgrade(&tree.hq, "1.sql", script).failed_with("may be the same table", "rowcast:renames");
    upgrade(&tree.hq, "1.sql", &format!("-- rowcast:renames items to wares\n{script}"))
        .failed_with("does not rename", "");
    let directives = "-- rowcast:renames items to goods\n-- rowcast:renames notes to memos";
    upgrade(&tree.hq, "1.sql", &format!("{directives}\n{script}")).succeeded();
    assert_eq!(conflict_lines(&tree.hq), ["goods 6 constraint parked"]);
    tree.hub.sync_with_parked(&tree.hq);
    tree.sync();
    tree.assert_everywhere("SELECT id, name FROM goods ORDER BY id", "1|east 4|d 6|a");
    tree.assert_everywhere("SELECT body FROM memos", "x");
    assert_eq!(tree.sites().map(conflict_lines).concat(), NONE);
    assert_eq!(tree.east.number("SELECT count(*) FROM REPL$CHANGELOGDET"), 3);
    tree.east.command(&["uninstall"], &[]).run().succeeded();
    assert_eq!(tree.east.lines("SELECT * FROM memos"), ["x"]);
}

fn new_keys_must_be_declared_and_leave_pending_changes_as_open_conflicts(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("{ITEMS} {ROWS}"));
    shop.run("UPDATE items SET name = 'shop' WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (5, 'e')");
    hq.run("DELETE FROM items WHERE id = 3; UPDATE items SET name = 'hq' WHERE id = 4");
    let rebuild = |key: &str| {
        format!(
            "CREATE TABLE fresh (id {key} PRIMARY KEY, name text); INSERT INTO fresh SELECT id, name FROM items;
             DROP TABLE items; ALTER TABLE fresh RENAME TO items;"
        )
    };
    upgrade(&hq, "1.sql", "UPDATE items SET id = id + 10")
        .failed_with("changes keys", "rowcast:rekeys items");
    upgrade(&hq, "1.sql", &rebuild("varchar(9)")).failed_with("another key", "rowcast:rekeys items");
    upgrade(&hq, "1.sql", &rebuild("bigint")).succeeded();

    let said = upgrade(&hq, "2.sql", &format!("-- rowcast:rekeys items\n{}", rebuild("varchar(9)")))
        .succeeded()
        .stderr;
    assert!(said.contains("site 1 had changes of \"items\" pending"), "{said}");
    let said = shop.syncing(&hq).run().succeeded().stderr;
    assert!(said.contains("site 2 had changes of \"items\" pending"), "{said}");
    let open = |site: &SiteDb| {
        site.lines("SELECT REPLID, KIND, LOSER_ROW FROM REPL$CONFLICT WHERE STATUS = 'open' ORDER BY REPLID")
    };
    assert_eq!(open(&hq), ["3|upgrade|NULL"]);
    assert_eq!(open(&shop), [r#"1|upgrade|{"id":1,"name":"shop"}"#, "2|upgrade|NULL"]);
    assert_eq!(shop.lines(ALL_ITEMS), ["1|a", "2|b", "3|c", "4|hq", "5|e"]);
    assert_equal(&hq, &shop);

    let kept = shop.conflicts().into_iter().find(|conflict| conflict["kind"] == "upgrade").unwrap();
    resolving(&shop, &kept, "loser").run().failed_with("cannot be put back", "LOSER_ROW");
    resolving(&shop, &kept, "winner").run().succeeded();
    assert_eq!(open(&shop).len(), 1);
}

fn a_script_may_not_move_rows_and_verify_sees_one_that_was_moved_unseen(mix: Mix) {
    let (hq, shop) = mix.pair_with(
        "CREATE TABLE parcels (id int PRIMARY KEY, shop numeric(5, 1)); INSERT INTO parcels VALUES (1, 2), (2, 3)",
        &[&["parcels", "--route-by", "shop"]],
    );
    assert_eq!(shop.lines("SELECT id FROM parcels"), ["1"]);
    upgrade(&hq, "1.sql", "UPDATE parcels SET shop = 2").failed_with("is routed by", "ordinary UPDATE");
    assert_equal(&hq, &shop);
    drop_triggers(&hq, "parcels");
    hq.run("UPDATE parcels SET shop = 2");
    shop.sync(&hq);
    let verified = verifying(&hq, &shop, &[]).run();
    assert!(verified.code == 1 && verified.stdout().contains("only_in_a"), "{}", verified.summary());
}

fn a_script_that_writes_rows_is_refused_or_warned_of(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("CREATE TABLE items (id {}, name text)", generated_key(mix.upper)));
    upgrade(&hq, "1.sql", "INSERT INTO items (name) VALUES ('a')")
        .failed_with("without their keys", "name the keys");
    let said = upgrade(&hq, "1.sql", "INSERT INTO items (id, name) VALUES (50, 'a')").succeeded().stderr;
    assert!(!said.contains("warning"), "{said}");
    let unnamed = match mix.upper {
        Engine::Postgres => "DEFAULT",
        Engine::Sqlite | Engine::Mysql => "NULL",
        Engine::Firebird => "(SELECT max(id) + 1 FROM items)",
    };
    let said =
        upgrade(&hq, "2.sql", &format!("INSERT INTO items VALUES ({unnamed}, 'b')")).succeeded().stderr;
    assert!(said.contains("copies of its own"), "{said}");
    let key = hq.number("SELECT id FROM items WHERE name = 'b'");
    upgrade(&hq, "2b.sql", &format!("-- rowcast:replaces 2\nINSERT INTO items VALUES ({key}, 'b')"))
        .succeeded();

    shop.run("INSERT INTO items VALUES (70, 'pending')");
    let said = shop.syncing(&hq).run().succeeded().stderr;
    assert!(said.contains("1.sql writes rows, and site 2 had changes pending (1)"), "{said}");
    assert_eq!(hq.lines("SELECT name FROM items ORDER BY name"), ["a", "b", "pending"]);
}
