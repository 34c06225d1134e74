//! Joining a tree and leaving it.

use std::thread;
use std::time::{Duration, Instant};

use super::harness::{
    ALL_ITEMS, ITEMS, Mix, NONE, ORDERS, assert_equal, clean_up, conflict_lines, joined, numbers,
};
use crate::support::tree::SiteDb;

on_each_mix!(
    rows_with_no_key_are_not_doubled_by_a_join,
    a_join_under_writes_is_killed_and_resumed,
    a_database_that_has_rows_is_merged,
    a_site_that_leaves_sends_its_last_changes_and_holds_up_no_cleanup,
    two_syncs_at_once_apply_each_change_once,
    a_join_and_a_leave_tell_of_their_own_parked_changes_alone,
);

fn a_join_under_writes_is_killed_and_resumed(mix: Mix) {
    let hq = mix.central(
        &format!("{ORDERS} INSERT INTO orders SELECT n, 'note ' || n FROM {}", numbers(12_000)),
        &[&["--all"]],
    );
    let shop = SiteDb::new(mix.lower);
    let mut written = 0;
    thread::scope(|scope| {
        let join = scope.spawn(|| {
            // Each try gets further than the last.
            let mut times =
                std::iter::successors(Some(Duration::from_millis(10)), |time| Some(time.mul_f64(1.6)));
            let ended = times.find_map(|time| {
                let running = shop.joining(2, &hq).start();
                thread::sleep(time);
                Some(running.kill()).filter(|output| output.code >= 0)
            });
            ended.unwrap().succeeded();
        });
        let (mut session, started) = (hq.session(), Instant::now());
        while !join.is_finished() && started.elapsed() < Duration::from_secs(120) {
            written += 1;
            let order = 20_000 + written;
            session.run(&format!(
                "BEGIN; INSERT INTO orders VALUES ({order}, 'new'); INSERT INTO lines VALUES ({written}, {order});
                 DELETE FROM orders WHERE id = {written}; COMMIT"
            ));
            thread::sleep(Duration::from_millis(15));
        }
    });
    shop.sync(&hq);
    assert_eq!(
        (shop.number("SELECT count(*) FROM orders"), shop.number("SELECT count(*) FROM lines")),
        (12_000, written)
    );
    assert_eq!([conflict_lines(&hq), conflict_lines(&shop)].concat(), NONE);
    assert_equal(&hq, &shop);
    assert!(shop.try_run("INSERT INTO lines VALUES (0, 0)").is_err(), "the foreign key was not made");
}

fn a_database_that_has_rows_is_merged(mix: Mix) {
    let hq = mix.central(
        &format!("{ITEMS} INSERT INTO items VALUES (1, 'same'), (2, 'hq'), (3, 'hq'), (5, 'gone')"),
        &[&["--all"]],
    );
    hq.run("DELETE FROM items WHERE id = 5");
    let shop = SiteDb::new(mix.lower);
    shop.run("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2), (4), (5)");
    shop.joining(2, &hq).run().failed_with("lacks the column \"name\"", "nothing is lost");
    shop.run("ALTER TABLE items ADD COLUMN name text; UPDATE items SET name = CASE id WHEN 1 THEN 'same' ELSE 'shop' END");
    shop.join(2, &hq);

    for site in [&hq, &shop] {
        assert_eq!(site.lines(ALL_ITEMS), ["1|same", "2|hq", "3|hq", "4|shop"]);
    }
    let mut kept: Vec<_> = [hq.conflicts(), shop.conflicts()]
        .concat()
        .iter()
        .map(|kept| kept["loser_row"].to_string())
        .collect();
    kept.sort();
    kept.dedup();
    assert_eq!(kept, [r#"{"id":2,"name":"shop"}"#, r#"{"id":5,"name":"shop"}"#]);
}

fn a_site_that_leaves_sends_its_last_changes_and_holds_up_no_cleanup(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    drop(joined(mix.lower, 3, &hq));
    shop.run("INSERT INTO items VALUES (1, 'last')");
    hq.run("INSERT INTO items VALUES (2, 'hq')");
    shop.command(&["site", "leave"], &["--parent", &hq.url()]).run().succeeded();
    assert_eq!(hq.lines(ALL_ITEMS), ["1|last", "2|hq"]);
    shop.run("INSERT INTO items VALUES (3, 'alone')");
    shop.syncing(&hq).run().failed_with("has left", "join it again");

    assert_eq!(clean_up(&hq, &[])["kept"], 2);
    hq.command(&["site", "leave"], &["--id", "3"]).run().succeeded();
    assert_eq!(clean_up(&hq, &[])["archived"], 2);

    shop.command(&["uninstall"], &[]).run().succeeded();
    shop.join(2, &hq);
    assert_eq!(hq.lines(ALL_ITEMS), ["1|last", "2|hq", "3|alone"]);
    assert_equal(&hq, &shop);
}

fn two_syncs_at_once_apply_each_change_once(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    hq.run(&format!("INSERT INTO items SELECT n, 'hq' FROM {}", numbers(2000)));
    shop.run(&format!("INSERT INTO items SELECT -n, 'shop' FROM {}", numbers(2000)));
    let syncs = [shop.syncing(&hq).start(), hq.syncing(&shop).start(), shop.syncing(&hq).start()];
    for sync in syncs {
        assert_eq!(sync.finish().succeeded().stderr.matches("restored").count(), 0);
    }
    for site in [&hq, &shop] {
        let counts = "SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM REPL$CHANGELOG),
            (SELECT count(*) FROM REPL$CHANGELOGDET), (SELECT count(*) FROM REPL$CONFLICT)";
        assert_eq!(site.lines(counts), ["4000|4000|2000|0"]);
    }
}

fn rows_with_no_key_are_not_doubled_by_a_join(mix: Mix) {
    let [hq, copy] = [mix.upper, mix.lower].map(SiteDb::new);
    [&hq, &copy]
        .iter()
        .for_each(|site| site.run("CREATE TABLE notes (body text); INSERT INTO notes VALUES ('x')"));
    hq.init(1);
    hq.add_tables(&["notes", "--surrogate"]);
    copy.joining(2, &hq).run().failed_with("would be doubled", "empty it");
    copy.run("DELETE FROM notes");
    copy.join(2, &hq);
    assert_eq!([&hq, &copy].map(|site| site.lines("SELECT body FROM notes")), [["x"], ["x"]]);
}

fn a_join_and_a_leave_tell_of_their_own_parked_changes_alone(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("{ITEMS} INSERT INTO items VALUES (1, 'tea')"));
    hq.run("CREATE UNIQUE INDEX names ON items (name)");
    shop.run("INSERT INTO items VALUES (2, 'tea')");
    let leave =
        |site: &SiteDb| site.command(&["site", "leave"], &["--parent", &hq.url()]).run().succeeded().stderr;
    let said = leave(&shop);
    assert!(
        said.contains("site 1 has parked 1 change of site 2") && said.contains("conflicts list"),
        "{said}"
    );

    let said = leave(&joined(mix.lower, 3, &hq));
    assert!(!said.contains("parked"), "{said}");
    let filled = SiteDb::new(mix.lower);
    filled.run(&format!("{ITEMS} INSERT INTO items VALUES (4, 'tea')"));
    filled.joining(4, &hq).run().failed_with("1 change parked at site 1", "conflicts list");
}
