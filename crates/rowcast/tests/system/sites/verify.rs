//! `verify` and its repair, between any two databases and between sites.

use serde_json::{Value, json};

use super::harness::{
    ALL_ITEMS, ITEMS, Mix, NONE, ORDERS, assert_equal, conflict_lines, drop_triggers, json, numbers,
    resolving, verifying,
};
use crate::support::tree::{Engine, SiteDb};

on_each_mix!(
    values_are_compared_and_not_their_spellings,
    rows_tables_and_columns_that_differ_are_named,
    a_repair_keeps_what_it_overwrites_and_swaps_unique_values,
    a_repair_that_would_break_a_constraint_changes_nothing,
    a_repair_of_a_site_waits_for_pending_changes_and_journals_nothing,
    a_repair_waits_for_a_change_that_is_held_between_the_two_sites,
    a_repair_brings_a_branch_only_its_own_rows,
);

fn two(mix: Mix, sql: &str) -> (SiteDb, SiteDb) {
    let (a, b) = (SiteDb::new(mix.upper), SiteDb::new(mix.lower));
    a.run(sql);
    b.run(sql);
    (a, b)
}

#[track_caller]
fn differences(a: &SiteDb, b: &SiteDb, more: &[&str]) -> Value {
    let output = verifying(a, b, more).run();
    assert_eq!(output.code, 1, "{}", output.summary());
    json(&output)
}

#[track_caller]
fn repair(a: &SiteDb, b: &SiteDb) -> Value {
    json(&verifying(a, b, &["--repair"]).run().succeeded())
}

/// As a write that got past the triggers, which the next sync renews.
fn tamper(site: &SiteDb, table: &str, sql: &str) {
    drop_triggers(site, table);
    site.run(sql);
}

fn values_are_compared_and_not_their_spellings(mix: Mix) {
    let (a, b) = two(
        mix,
        "CREATE TABLE t (id uuid PRIMARY KEY, price numeric(8,2), ok boolean, at timestamptz, doc jsonb, note text)",
    );
    let (sqlite, postgres) = if a.engine() == Engine::Sqlite { (&a, &b) } else { (&b, &a) };
    let utc = if postgres.engine() == Engine::Mysql { "SET time_zone = '+00:00';" } else { "" };
    let zone = if postgres.engine() == Engine::Postgres { "Z" } else { "" };
    postgres.run(&format!(r#"{utc} INSERT INTO t VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 1.50, true, '2026-03-01 10:00{zone}', '{{"a": 1, "b": [2]}}', '')"#));
    sqlite.run(r#"INSERT INTO t VALUES ('A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', 1.5, 1, '2026-03-01T12:00:00+02:00', '{"b":[2],"a":1}', '')"#);
    if postgres.engine() == Engine::Mysql {
        // It has no such type, so the key is text.
        sqlite.run("UPDATE t SET id = lower(id)");
    }
    if postgres.engine() == Engine::Firebird {
        // It has no such types, and text is compared as it is spelt.
        sqlite.run(r#"UPDATE t SET id = lower(id), at = '2026-03-01T10:00Z', doc = '{"a": 1, "b": [2]}'"#);
    }
    assert_eq!(assert_equal(&a, &b)["tables"][0]["rows_compared"], 1);

    sqlite.run("UPDATE t SET price = 1.501, at = '2026-03-01 10:00:00.000001', note = NULL");
    assert_eq!(
        differences(&a, &b, &[])["tables"][0]["examples"][0]["columns"],
        json!(["price", "at", "note"])
    );
}

fn rows_tables_and_columns_that_differ_are_named(mix: Mix) {
    let (a, b) = two(mix, &format!(
        "{ITEMS} INSERT INTO items SELECT n, 'item ' || n FROM {};
         CREATE TABLE bag (thing text); INSERT INTO bag VALUES ('x'), ('x'), (NULL); CREATE TABLE narrow (id int)",
        numbers(30_000)
    ));
    a.run("DELETE FROM items WHERE id = 7; INSERT INTO bag VALUES ('x'), ('x'); ALTER TABLE narrow ADD COLUMN more int");
    b.run("DELETE FROM items WHERE id = 80; UPDATE items SET name = 'other' WHERE id = 900; CREATE TABLE only_b (id int)");
    let report = differences(&a, &b, &[]);
    let table =
        |name| report["tables"].as_array().unwrap().iter().find(|table| table["table"] == name).unwrap();
    let example = |key, kind, columns: &[&str]| json!({ "key": key, "kind": kind, "columns": columns });
    assert_eq!((&table("items")["rows_compared"], &table("items")["differing"]), (&30_000.into(), &3.into()));
    assert_eq!(
        table("items")["examples"],
        json!([
            example(r#"{"id":7}"#, "only_in_b", &[]),
            example(r#"{"id":80}"#, "only_in_a", &[]),
            example(r#"{"id":900}"#, "differs", &["name"])
        ])
    );
    assert_eq!(
        (&table("bag")["differing"], &table("bag")["examples"]),
        (&2.into(), &json!([example(r#"{"thing":"x"}"#, "only_in_a", &[])]))
    );
    assert_eq!(table("narrow")["problem"], "B lacks the column \"more\"");
    assert_eq!(table("only_b")["problem"], "the table is missing in A");
    verifying(&a, &b, &["--tables", "itemz"]).run().failed_with("itemz", "items");

    // More rows differ than are compared in memory at once. What cannot be repaired still differs.
    b.run("UPDATE items SET name = name || '!'");
    let repaired = differences(&a, &b, &["--tables", "items,bag", "--repair"]);
    assert_eq!(
        (&repaired["tables"][0]["repaired"], &repaired["tables"][1]["repaired"]),
        (&30_000.into(), &0.into())
    );
    assert!(repaired["findings"].to_string().contains("no primary key"));
    assert!(a.lines(ALL_ITEMS) == b.lines(ALL_ITEMS));
}

fn a_repair_keeps_what_it_overwrites_and_swaps_unique_values(mix: Mix) {
    let (a, b) = two(mix, "CREATE TABLE items (id int PRIMARY KEY, name text UNIQUE)");
    a.run("INSERT INTO items VALUES (1, 'x'), (2, 'y'), (3, 'new'), (5, 'same')");
    b.run("INSERT INTO items VALUES (1, 'y'), (2, 'x'), (4, 'extra'), (5, 'same')");
    assert_eq!(repair(&a, &b)["tables"][0]["repaired"], 4);
    assert_eq!(b.lines(ALL_ITEMS), ["1|x", "2|y", "3|new", "5|same"]);
    let kept: Vec<_> =
        b.conflicts().iter().map(|kept| format!("{} {}", kept["kind"], kept["loser_row"]["name"])).collect();
    assert_eq!(kept, [r#""repair" "y""#, r#""repair" "x""#, r#""repair" "extra""#]);
    assert_equal(&a, &b);

    assert!(a.try_run("SELECT * FROM REPL$CONFLICT").is_err());
    b.command(&["uninstall"], &[]).run().succeeded();
    assert!(b.try_run("SELECT * FROM REPL$CONFLICT").is_err());
}

fn a_repair_that_would_break_a_constraint_changes_nothing(mix: Mix) {
    let (a, b) =
        two(mix, &format!("{ORDERS} INSERT INTO orders VALUES (3, 'same'); INSERT INTO lines VALUES (3, 3)"));
    a.run("INSERT INTO orders VALUES (1, 'a'); INSERT INTO lines VALUES (1, 1); UPDATE orders SET note = 'edited' WHERE id = 3");
    b.run("INSERT INTO orders VALUES (2, 'b'); INSERT INTO lines VALUES (2, 2)");
    let all = "SELECT o.id, note, l.id FROM orders o LEFT JOIN lines l ON l.order_id = o.id ORDER BY 1";
    for table in ["orders", "lines"] {
        verifying(&a, &b, &["--repair", "--tables", table])
            .run()
            .failed_with("nothing was repaired", "together");
        assert_eq!((b.lines(all), conflict_lines(&b)), (vec!["2|b|2".into(), "3|same|3".into()], vec![]));
    }
    repair(&a, &b);
    assert_eq!(b.lines(all), ["1|a|1", "3|edited|3"]);
}

fn a_repair_of_a_site_waits_for_pending_changes_and_journals_nothing(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("{ITEMS} INSERT INTO items VALUES (1, 'good'), (2, 'good')"));
    hq.run("CREATE TABLE not_replicated (id int); INSERT INTO items VALUES (3, 'pending')");
    tamper(&shop, "items", "UPDATE items SET name = 'bad' WHERE id = 1; DELETE FROM items WHERE id = 2");
    assert!(differences(&hq, &shop, &[])["findings"].to_string().contains("site 1 has changes pending"));
    verifying(&hq, &shop, &["--repair"]).run().failed_with("pending", "rowcast sync");
    verifying(&shop, &hq, &["--repair"]).run().failed_with("pending", "rowcast sync");
    shop.sync(&hq);

    let journal = shop.lines("SELECT ID FROM REPL$CHANGELOG");
    assert_eq!(repair(&hq, &shop)["tables"][0]["repaired"], 2);
    assert_eq!(shop.lines(ALL_ITEMS), ["1|good", "2|good", "3|pending"]);
    assert_eq!(shop.lines("SELECT ID FROM REPL$CHANGELOG"), journal);
    assert_eq!(conflict_lines(&shop), ["items 1 repair settled"]);
    assert_eq!(shop.sync(&hq)["up"]["received"], 0);

    resolving(&shop, &shop.conflicts()[0], "loser").run().succeeded();
    shop.sync(&hq);
    assert_eq!(hq.lines(ALL_ITEMS), ["1|bad", "2|good", "3|pending"]);
    assert_eq!(conflict_lines(&hq), NONE);
}

fn a_repair_waits_for_a_change_that_is_held_between_the_two_sites(mix: Mix) {
    let tree = mix.tree(ITEMS);
    tree.east.run("INSERT INTO items VALUES (1, 'on its way')");
    tree.east.sync(&tree.hub);
    verifying(&tree.hq, &tree.east, &["--repair"])
        .run()
        .failed_with("pending at a site between", "rowcast sync");
    tree.sync();
    tree.assert_everywhere(ALL_ITEMS, "1|on its way");
}

fn a_repair_brings_a_branch_only_its_own_rows(mix: Mix) {
    let (hq, shop) = mix.pair_with(
        "CREATE TABLE parcels (id int PRIMARY KEY, shop int); INSERT INTO parcels VALUES (1, 2), (2, 3), (3, NULL)",
        &[&["parcels", "--route-by", "shop"]],
    );
    assert_eq!(assert_equal(&hq, &shop)["tables"][0]["rows_compared"], 2);
    tamper(&shop, "parcels", "DELETE FROM parcels WHERE id = 1; INSERT INTO parcels VALUES (4, 2)");
    assert_eq!(repair(&hq, &shop)["tables"][0]["repaired"], 2);
    assert_eq!(shop.lines("SELECT id FROM parcels ORDER BY id"), ["1", "3"]);
    // The other way, central keeps what the branch was never meant to have.
    assert_eq!(repair(&shop, &hq)["tables"][0]["repaired"], 0);
    assert_eq!(hq.number("SELECT count(*) FROM parcels"), 3);
}
