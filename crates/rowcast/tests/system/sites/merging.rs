//! The policy `merge`, and counters.

use super::harness::{Mix, NONE, Tree, assert_equal, conflict_lines, joined, resolving, tick};
use crate::support::tree::{Engine, SiteDb};

on_each_mix!(columns_are_merged_and_counters_add_up, a_sum_that_breaks_a_constraint_is_parked);

const GOODS: &str =
    "CREATE TABLE goods (id int PRIMARY KEY, name varchar(20), shelf int, stock int, sales numeric(12,2));
    INSERT INTO goods VALUES (1, 'tea', 1, 10, 0.25)";
const ALL: &str = "SELECT name, shelf, stock, CAST(sales * 100 AS int) FROM goods ORDER BY id";
const COUNTERS: &[&str] = &["--all", "--counter", "goods.stock,goods.sales"];
const SELL: &str = "UPDATE goods SET stock = stock - 1, sales = sales + 1.25";

fn conflicts(tree: &Tree) -> Vec<String> {
    tree.sites().into_iter().flat_map(conflict_lines).collect()
}

fn columns_are_merged_and_counters_add_up(mix: Mix) {
    let tree = mix.tree_below(mix.central(GOODS, &[COUNTERS]));
    tree.hq.run("UPDATE goods SET name = 'green tea'");
    tree.east.run(&format!("{SELL}; {SELL}; UPDATE goods SET shelf = 4"));
    tree.west.run(SELL);
    tree.sync();
    tree.assert_everywhere(ALL, "green tea|4|7|400");
    assert_eq!(conflicts(&tree), NONE);

    tree.east.run(&format!("{SELL}; UPDATE goods SET name = 'early'"));
    tick();
    tree.west.run(&format!("{SELL}; UPDATE goods SET name = 'late'"));
    tree.sync();
    tree.assert_everywhere(ALL, "late|4|5|650");
    assert_eq!(conflicts(&tree).len(), 1);
    assert!(tree.hub.conflicts()[0].to_string().contains("early"));
}

fn a_sum_that_breaks_a_constraint_is_parked(mix: Mix) {
    let sql = "CREATE TABLE goods (id int PRIMARY KEY, stock int CHECK (stock >= 0)); INSERT INTO goods VALUES (1, 1)";
    let (hq, shop) = mix.pair_with(sql, &[&["--all", "--counter", "goods.stock"]]);
    [&hq, &shop].iter().for_each(|site| site.run("UPDATE goods SET stock = stock - 1"));
    shop.sync_with_parked(&hq);
    resolving(&hq, &hq.conflicts()[0], "winner").run().succeeded();
    shop.sync(&hq);
    assert_eq!([&hq, &shop].map(|site| site.number("SELECT stock FROM goods")), [0, 0]);
}

fn sell_at_both(hq: &SiteDb, shop: &SiteDb, stock: i64) {
    [hq, shop].iter().for_each(|site| site.run(SELL));
    shop.sync(hq);
    assert_eq!(hq.number("SELECT stock FROM goods"), stock);
    assert_equal(hq, shop);
}

#[test]
fn a_table_becomes_merged_later_and_what_an_upgrade_writes_is_no_sale() {
    let (hq, shop) = Mix { upper: Engine::Sqlite, lower: Engine::Sqlite }.pair(GOODS);
    hq.add_tables(&["goods", "--counter", "goods.stock", "--counter", "goods.sales"]);
    shop.sync(&hq);
    sell_at_both(&hq, &shop, 8);

    let script = hq.path().with_file_name("double.sql");
    let upgrading = |sql| {
        std::fs::write(&script, sql).unwrap();
        hq.command(&["site", "upgrade"], &[script.to_str().unwrap()]).run()
    };
    upgrading("ALTER TABLE goods DROP stock").failed_with("is a counter", "--conflict merge");
    upgrading("ALTER TABLE goods ADD colour text; UPDATE goods SET stock = stock * 2").succeeded();
    shop.sync(&hq);
    sell_at_both(&hq, &shop, 14);
    assert_eq!([&hq, &shop].map(conflict_lines), [NONE; 2]);
}

#[test]
fn only_a_number_outside_the_key_can_be_a_counter() {
    let hq = Mix { upper: Engine::Sqlite, lower: Engine::Sqlite }.central(GOODS, &[]);
    for (more, words) in [
        (&["--counter", "goods.name"][..], "that can be a counter"),
        (&["--counter", "goods.id"], "that can be a counter"),
        (&["--counter", "stock"], "TABLE.COLUMN"),
        (&["--counter", "other.stock"], "not replicated"),
        (&["--counter", "goods.stock", "--conflict", "manual"], "needs the policy merge"),
        (&["--conflict", "merge", "--direction", "down"], "nothing to merge"),
    ] {
        let output = hq.command(&["site", "add-tables"], &["goods"]).args(more).run();
        assert!(output.code != 0 && output.stderr.contains(words), "{more:?}\n{}", output.summary());
    }
    assert_eq!(hq.status()["tables"], 0);
}

/// Central, and two branches that have each run their statement. Central has both changes, and the second
/// branch lacks the first's.
fn half_synced(add_tables: &[&str], statements: [&str; 2]) -> [SiteDb; 3] {
    let (hq, first) = Mix { upper: Engine::Sqlite, lower: Engine::Sqlite }.pair_with(GOODS, &[add_tables]);
    let second = joined(Engine::Sqlite, 3, &hq);
    first.run(statements[0]);
    tick();
    second.run(statements[1]);
    second.sync(&hq);
    first.sync(&hq);
    [hq, first, second]
}

#[track_caller]
fn assert_settles_at(sites: &[SiteDb; 3], query: &str, expected: &str) {
    [2, 1, 2].into_iter().for_each(|branch| _ = sites[branch].sync(&sites[0]));
    assert_eq!(sites.each_ref().map(|site| site.lines(query).concat()), [expected; 3]);
}

const NAME_AND_SHELF: [&str; 2] =
    ["UPDATE goods SET name = 'first', stock = stock - 1", "UPDATE goods SET shelf = 2, stock = stock - 2"];

#[test]
fn what_was_merged_outlasts_a_change_of_policy_and_an_upgrade() {
    let sites = half_synced(COUNTERS, NAME_AND_SHELF);
    sites[0].add_tables(&["goods", "--conflict", "latest"]);
    assert_settles_at(&sites, ALL, "first|2|7|25");

    let sites = half_synced(COUNTERS, NAME_AND_SHELF);
    let script = sites[0].path().with_file_name("rename.sql");
    std::fs::write(&script, "ALTER TABLE goods RENAME name TO title; UPDATE goods SET stock = stock * 10")
        .unwrap();
    sites[0].command(&["site", "upgrade"], &[script.to_str().unwrap()]).run().succeeded();
    assert_settles_at(&sites, "SELECT title, shelf, stock FROM goods", "first|2|70");
}

#[test]
fn money_that_sqlite_adds_as_floats_adds_up() {
    let sites = half_synced(COUNTERS, ["UPDATE goods SET sales = sales + 0.1 + 19.65 - 0.1 - 0.1"; 2]);
    assert_settles_at(&sites, "SELECT sales FROM goods", "39.35");
}

#[test]
fn keeping_the_loser_puts_back_only_the_column_that_lost() {
    let sites = half_synced(
        COUNTERS,
        [NAME_AND_SHELF[0], "UPDATE goods SET name = 'second', shelf = 2, stock = stock - 2"],
    );
    resolving(&sites[0], &sites[0].conflicts()[0], "loser").run().succeeded();
    sites[2].run("UPDATE goods SET stock = stock - 1");
    assert_settles_at(&sites, ALL, "first|2|6|25");
}

#[test]
fn two_sales_from_before_a_column_was_a_counter_are_a_conflict() {
    let (hq, shop) = Mix { upper: Engine::Sqlite, lower: Engine::Sqlite }.pair(GOODS);
    [&hq, &shop].iter().for_each(|site| site.run(SELL));
    hq.add_tables(&["goods", "--counter", "goods.stock"]);
    shop.sync(&hq);
    assert_eq!(conflict_lines(&hq).len() + conflict_lines(&shop).len(), 1);
}
