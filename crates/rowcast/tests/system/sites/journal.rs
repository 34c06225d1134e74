//! The journal and the ledger, as a DBA reads them.

use super::harness::{ALL_ITEMS, ITEMS, Mix, NONE, ORDERS, assert_equal, create_trigger};
use crate::support::tree::Engine;

const CHANGES: &str =
    "SELECT TABLENAME, REPLID, REPLGRPID, OP, OWNGRPID, FROMGRPID, TOGRPID FROM REPL$CHANGELOG ORDER BY ID";
const LEDGER: &str = "SELECT c.REPLID, d.REPLGRPID, DTYPE, RECEIPID FROM REPL$CHANGELOGDET d JOIN REPL$CHANGELOG c ON c.ID = d.ID
    ORDER BY c.ID, d.REPLGRPID";

on_each_mix!(
    each_hop_keeps_the_author_and_names_the_relay,
    a_thousand_updates_send_one_row,
    keys_are_journalled_as_text_and_a_new_key_is_a_delete_and_an_insert,
    a_named_journal_has_its_own_tables_and_syncs,
    a_surrogate_key_tells_equal_rows_apart,
    triggers_and_cascades_of_the_target_do_not_fire_again,
);

fn each_hop_keeps_the_author_and_names_the_relay(mix: Mix) {
    let tree = mix.tree(ITEMS);
    tree.east.run("INSERT INTO items VALUES (1, 'from east')");
    assert_eq!(tree.east.lines(LEDGER), NONE);
    tree.sync();
    tree.hq.run("INSERT INTO items VALUES (2, 'from hq')");
    tree.sync();

    tree.assert_everywhere(ALL_ITEMS, "1|from east 2|from hq");
    let changes = [
        "items|1|0|I|11|2|NULL items|2|0|I|1|1|NULL",
        "items|1|0|I|11|11|NULL items|2|0|I|1|1|NULL",
        "items|1|0|I|11|11|NULL items|2|0|I|1|2|NULL",
        "items|1|0|I|11|2|NULL items|2|0|I|1|2|NULL",
    ];
    let ledgers = ["2|2|0|NULL", "1|1|0|NULL 1|12|0|NULL 2|11|0|NULL 2|12|0|NULL", "1|2|0|NULL", ""];
    assert_eq!(tree.each(CHANGES), changes);
    assert_eq!(tree.each(LEDGER), ledgers);
    // The author's time is kept, to the second at least.
    let times = tree.each("SELECT substr(CAST(MODIFYDATE AS text), 1, 19) FROM REPL$CHANGELOG ORDER BY ID");
    assert!(times.iter().all(|time| *time == times[0]), "{times:?}");

    let idle = tree.hub.sync(&tree.hq);
    assert_eq!((&idle["up"]["received"], &idle["down"]["received"]), (&0.into(), &0.into()));
    tree.sync();
    assert_eq!(tree.each(CHANGES), changes);
    assert_eq!(tree.each(LEDGER), ledgers);
}

fn a_thousand_updates_send_one_row(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("{ITEMS} INSERT INTO items VALUES (1, 'new')"));
    let updates: String = (1..=1000).map(|n| format!("UPDATE items SET name = 'v{n}';")).collect();
    shop.run(&format!("BEGIN; {updates} COMMIT"));
    let report = shop.sync(&hq);
    assert_eq!((&report["up"]["received"], &report["down"]["received"]), (&1.into(), &0.into()));
    assert_eq!(hq.lines(ALL_ITEMS), ["1|v1000"]);
    assert_eq!(hq.lines(CHANGES), ["items|1|0|U|2|2|NULL"]);
    assert_eq!(
        shop.lines("SELECT DTYPE, count(*) FROM REPL$CHANGELOGDET GROUP BY 1 ORDER BY 1"),
        ["0|1", "1|999"]
    );
    assert_eq!(
        shop.number("SELECT ID FROM REPL$CHANGELOGDET WHERE DTYPE = 0"),
        shop.number("SELECT max(ID) FROM REPL$CHANGELOG")
    );
}

fn keys_are_journalled_as_text_and_a_new_key_is_a_delete_and_an_insert(mix: Mix) {
    let (hq, shop) =
        mix.pair("CREATE TABLE stock (shelf text, slot int, amount int, PRIMARY KEY (shelf, slot))");
    shop.run("INSERT INTO stock VALUES ('a \"b\", c', 1, 5)");
    shop.run("BEGIN; DELETE FROM stock; ROLLBACK");
    shop.sync(&hq);
    hq.run("UPDATE stock SET slot = 2");
    shop.sync(&hq);
    for site in [&hq, &shop] {
        assert_eq!(site.lines("SELECT * FROM stock"), ["a \"b\", c|2|5"]);
        let slot_of = |operation| {
            let keys = site
                .lines(&format!("SELECT REPLID FROM REPL$CHANGELOG WHERE OP = '{operation}' ORDER BY ID"));
            keys.iter().map(|key| serde_json::from_str::<(String, i32)>(key).unwrap().1).collect::<Vec<_>>()
        };
        assert_eq!((slot_of("I"), slot_of("U"), slot_of("D")), (vec![1, 2], vec![], vec![1]));
    }
    assert_eq!(hq.lines("SELECT OP FROM REPL$CHANGELOG ORDER BY ID"), ["I", "D", "I"]);
}

fn a_named_journal_has_its_own_tables_and_syncs(mix: Mix) {
    let (hq, shop) = mix.pair_with(
        &format!("{ITEMS} CREATE TABLE photos (id int PRIMARY KEY); CREATE TABLE logs (id int PRIMARY KEY)"),
        &[
            &["items"],
            &["photos", "--journal", "big"],
            &["logs", "--journal", "log", "--journal-tables", "LOG_J,LOG_L"],
        ],
    );
    shop.run(
        "INSERT INTO items VALUES (1, 'tea'); INSERT INTO photos VALUES (1); INSERT INTO logs VALUES (1)",
    );
    let counts =
        "SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM photos), (SELECT count(*) FROM logs)";
    shop.syncing(&hq).args(["--journal", "big"]).run().succeeded();
    assert_eq!(hq.lines(counts), ["0|1|0"]);
    shop.sync(&hq);
    assert_eq!(hq.lines(counts), ["1|1|1"]);

    shop.command(&["journal", "cleanup"], &[]).run().succeeded();
    for (table, journal, ledger) in [
        ("items", "REPL$CHANGELOG", "REPL$CHANGELOGDET"),
        ("photos", "REPL$BIGCHANGELOG", "REPL$BIGCHANGELOGDET"),
        ("logs", "LOG_J", "LOG_L"),
    ] {
        assert_eq!(hq.lines(&format!("SELECT TABLENAME FROM {journal}")), [table]);
        let archived =
            format!("SELECT TABLENAME, d.REPLGRPID FROM {journal}_OLD c JOIN {ledger}_OLD d ON d.ID = c.ID");
        assert_eq!(shop.lines(&archived), [format!("{table}|1")]);
    }
    assert_eq!(assert_equal(&hq, &shop)["tables"].as_array().unwrap().len(), 3);
}

fn a_surrogate_key_tells_equal_rows_apart(mix: Mix) {
    let hq = mix.central("CREATE TABLE notes (body text); INSERT INTO notes VALUES ('same'), ('same')", &[]);
    hq.command(&["site", "add-tables"], &["notes"]).run().failed_with("no primary key", "--surrogate");
    assert!(hq.add_tables(&["notes", "--surrogate"]).stderr.contains("no column list"));
    let tree = mix.tree_below(hq);
    tree.sites().iter().for_each(|site| site.run("INSERT INTO notes (body) VALUES ('same')"));
    tree.sync();
    tree.assert_everywhere(
        "SELECT REPLGRPID, count(DISTINCT REPLID) FROM notes GROUP BY 1 ORDER BY 1",
        "1|3 2|1 11|1 12|1",
    );

    tree.east
        .run("UPDATE notes SET body = 'edited' WHERE REPLGRPID = 12; DELETE FROM notes WHERE REPLGRPID = 1");
    tree.sync();
    tree.assert_everywhere("SELECT REPLGRPID, body FROM notes ORDER BY 1", "2|same 11|same 12|edited");
    let update = "SELECT c.REPLGRPID, OWNGRPID FROM REPL$CHANGELOG c
        JOIN notes n ON CAST(n.REPLID AS text) = c.REPLID AND n.REPLGRPID = c.REPLGRPID WHERE OP = 'U'";
    tree.assert_everywhere(update, "12|11");
}

fn triggers_and_cascades_of_the_target_do_not_fire_again(mix: Mix) {
    let (hq, shop) = mix.pair(&format!(
        "{ORDERS} CREATE TABLE audit (id int PRIMARY KEY, times int); INSERT INTO audit VALUES (1, 0)"
    ));
    for site in [&hq, &shop] {
        create_trigger(site, "count_new", "INSERT", "lines", "UPDATE audit SET times = times + 1");
        create_trigger(site, "count_gone", "DELETE", "lines", "UPDATE audit SET times = times + 100");
    }
    let mut times = 0;
    for (author, target) in [(&hq, &shop), (&shop, &hq)] {
        author.run("INSERT INTO orders VALUES (1, 'a'); INSERT INTO lines VALUES (1, 1), (2, 1)");
        author.sync(target);
        times += 2;
        assert_eq!(target.number("SELECT times FROM audit"), times);
        // MySQL fires no trigger for a cascade.
        times += if author.engine() == Engine::Mysql { 0 } else { 200 };
        author.run("DELETE FROM orders");
        author.sync(target);
        assert_eq!(
            target.lines("SELECT times, (SELECT count(*) FROM lines) FROM audit"),
            [format!("{times}|0")]
        );
    }
    assert_eq!(hq.status()["conflicts"], 0);
    assert_equal(&hq, &shop);
}
