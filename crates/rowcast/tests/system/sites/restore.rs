//! A site that is put back to a backup, at either end of an edge.

use super::harness::{ALL_ITEMS, ITEMS, Mix, assert_equal, backup, clean_up};
use crate::support::tree::SiteDb;

on_each_mix!(a_restored_branch_gets_its_own_changes_back, a_restored_central_gets_its_own_changes_back);

fn pair(mix: Mix) -> (SiteDb, SiteDb) {
    mix.pair(&format!("{ITEMS} INSERT INTO items VALUES (1, 'old'), (2, 'old'), (3, 'old')"))
}

fn a_restored_branch_gets_its_own_changes_back(mix: Mix) {
    let (hq, shop) = pair(mix);
    restore_and_merge(shop, &hq);
}

fn a_restored_central_gets_its_own_changes_back(mix: Mix) {
    let (hq, shop) = pair(mix);
    restore_and_merge(hq, &shop);
}

fn restore_and_merge(site: SiteDb, peer: &SiteDb) {
    // Pending in the backup, and so sent a second time after the row has gone.
    site.run("INSERT INTO items VALUES (4, 'short-lived')");
    let restored = backup(&site);
    site.run("UPDATE items SET name = 'lost' WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (5, 'lost')");
    site.sync(peer);
    peer.run("DELETE FROM items WHERE id IN (3, 4); INSERT INTO items VALUES (6, 'peer')");
    site.sync(peer);
    let last_id = site.number("SELECT max(ID) FROM REPL$CHANGELOG");
    clean_up(peer, &["--purge-before", "2999-01-01"]);
    drop(site);

    // Its journal gives this the ID of a change that it has lost.
    restored.run("INSERT INTO items VALUES (7, 'after')");
    assert!(restored.sync(peer)["findings"].to_string().contains("restored from a backup"));
    restored.run("INSERT INTO items VALUES (8, 'later')");
    assert!(restored.number("SELECT ID FROM REPL$CHANGELOG WHERE REPLID = '8'") > last_id);
    assert_eq!(restored.sync(peer)["findings"], serde_json::json!([]));
    for site in [&restored, peer] {
        assert_eq!(site.lines(ALL_ITEMS), ["1|lost", "5|lost", "6|peer", "7|after", "8|later"]);
    }
    assert_equal(&restored, peer);
}
