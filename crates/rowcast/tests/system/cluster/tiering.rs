//! A single instance that moves old segments to a store.

use super::harness::{Store, assert_says, call, ids, shop};
use crate::support::files::files_in;
use crate::support::server::Served;
use crate::support::wait::wait_until;

#[test]
fn old_segments_are_tiered_read_back_and_released() {
    tiered_read_and_released(Store::directory());
}

pub fn tiered_read_and_released(store: Store) {
    let (source, (link, url)) = (shop(), store.link());
    let tier = format!("tier_to = '{url}'\ntier_after = '0s'\n");
    let served =
        Served::with_config(format!("[sources.shop]\nurl = '{}'\nretain = '0s'\n{tier}", source.url()));
    served.sql(&(call("CREATE", "s") + &call("START", "s")));
    let local_bytes = || {
        files_in(&served.data_dir().join("sources"))
            .iter()
            .filter_map(|path| Some(path.metadata().ok()?.len()))
            .sum::<u64>()
    };
    source.run("INSERT INTO items SELECT n, repeat(md5(n::text), 6) FROM generate_series(1, 50000) n");
    wait_until("the rows are in the store alone", || store.pieces().len() >= 2 && local_bytes() < 100_000);

    served.kill();
    let config = served.config_text();
    served.edit_config(|config| config.replace(&tier, ""));
    served.restart();
    assert_says(
        served.sql("SELECT ERROR FROM V$SOURCE")[0].to_string(),
        &["has no tier_to", "put tier_to back"],
    );

    // With the store away, capture goes on, and a reader is told to come back.
    served.edit_config(|_| config);
    link.set_down(true);
    served.restart();
    source.run("INSERT INTO items VALUES (50001, 'last')");
    served.sql("SELECT CURRENT_SCN FROM V$DATABASE");
    let refusal = served.open_as("admin", crate::support::server::ADMIN_PASSWORD, "s", "").err().unwrap();
    assert_eq!(refusal.status, 503, "{refusal:?}");
    wait_until("a move has failed", || served.log_text().contains("upkeep of a store failed"));
    link.set_down(false);

    let events = served.read_all("s");
    assert!(ids(&events, "insert").into_iter().eq(1..=50_001));
    let held = store.pieces();
    served.ack("s", &events.last().unwrap()["position"]);
    wait_until("the pieces have gone", || store.pieces().iter().all(|piece| !held.contains(piece)));
}
