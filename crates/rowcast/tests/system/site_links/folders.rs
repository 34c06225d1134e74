//! Folders that a server watches.

use std::fs;

use super::{Stick, central, items, token, wait_for_item};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

#[test]
fn a_stick_that_comes_and_goes_carries_changes_both_ways() {
    let (hq, place) = (central(Engine::Sqlite), Stick::new());
    let shop = place.first_load(&hq, 7, &token(&hq, 7, &[]));
    let [at_hq, at_shop] = ["at_hq", "at_shop"].map(|name| place.0.path().join(name));
    let serve = |site: &SiteDb, neighbour, stick: &std::path::Path| {
        let folders = format!(
            "[sites.a.folders.{neighbour}]\ninbox = {stick:?}\noutbox = {stick:?}\nexport_every = '50ms'"
        );
        Served::with_config(format!("[sites.a]\nurl = '{}'\n{folders}", site.url()))
    };
    hq.run("INSERT INTO items VALUES (2, 'down')");
    shop.run("INSERT INTO items VALUES (3, 'up')");
    let (upper, _lower) = (serve(&hq, 7, &at_hq), serve(&shop, 1, &at_shop));
    let holds = |stick: &std::path::Path, start: &str| {
        stick
            .read_dir()
            .unwrap()
            .flatten()
            .filter(|file| file.file_name().to_string_lossy().starts_with(start))
            .count()
    };

    fs::create_dir(&at_hq).unwrap();
    fs::write(at_hq.join("torn.rcpkg"), "ROWCASTP").unwrap();
    wait_until("a package is on the stick", || holds(&at_hq, "1-to-7") == 1);
    wait_until("the torn one is reported", || upper.log_text().contains("cut short"));
    fs::rename(&at_hq, &at_shop).unwrap();
    wait_for_item(&shop, "2|down");
    wait_until("only the reply is on the stick", || {
        holds(&at_shop, "1-to-7") == 0 && holds(&at_shop, "7-to-1") == 1
    });
    fs::rename(&at_shop, &at_hq).unwrap();
    wait_for_item(&hq, "3|up");
    wait_until("the reply has acknowledged", || hq.status()["pending"] == 0);
    assert_eq!((items(&hq), holds(&at_hq, "torn")), (items(&shop), 1));
}
