//! A branch that dials its parent's server.

use serde_json::json;

use super::{central, enrolled, items, joining, renew_certificate, serve, syncing, token, wait_for_item};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

#[test]
fn a_branch_enrols_with_one_command_is_pushed_to_and_leaves() {
    let hq = central(Engine::Postgres);
    let (served, token) = (serve(&hq, ""), token(&hq, 7, &[]));
    let (url, shop) = (served.http_url(), enrolled(&served.http_url(), &token));
    assert_eq!((items(&shop), shop.lines("SELECT note FROM visits")), (items(&hq), vec!["ours".into()]));
    joining(&SiteDb::missing_sqlite(), &url, &token).run().failed_with("has a site 7 already", "site leave");

    // With no news the next sync is an hour away, so these arrive only if they are pushed.
    let branch =
        Served::with_config(format!("[sites.a]\nurl = '{}'\nparent = '{url}'\nmax_rate = '1M'", shop.url()));
    for id in [2, 4] {
        hq.run(&format!("INSERT INTO items VALUES ({id}, 'down')"));
        wait_for_item(&shop, &format!("{id}|down"));
        shop.run(&format!("INSERT INTO items VALUES ({id} + 1, 'up')"));
        wait_for_item(&hq, &format!("{}|up", id + 1));
        renew_certificate(&served);
        served.restart();
    }
    assert!(branch.terminate().success());
    assert!(!(branch.log_text() + &served.log_text()).contains(&token[9..]));

    shop.run("INSERT INTO items VALUES (9, 'last')");
    assert!(shop.command(&["site", "leave"], &[]).run().succeeded().stdout().contains("has left"));
    assert_eq!((items(&hq).len(), &hq.status()["edges"]), (6, &json!([])));
    joining(&SiteDb::missing_sqlite(), &url, &token).run().failed_with("has left the tree", "join it again");
}

#[test]
fn a_token_that_is_revoked_or_foreign_gets_nothing() {
    let (hq, other) = (central(Engine::Sqlite), central(Engine::Sqlite));
    let (served, own) = (serve(&hq, ""), token(&hq, 7, &[]));
    let (url, shop) = (served.http_url(), enrolled(&served.http_url(), &own));
    let mut watching = syncing(&shop, &url).args(["--watch"]).start();
    watching.wait_for_stderr("watching site 7");
    token(&hq, 7, &["--revoke"]);
    hq.run("INSERT INTO items VALUES (2, 'secret')");
    shop.run("INSERT INTO items VALUES (3, 'unwanted')");
    watching.wait_for_stderr("it is revoked");
    watching.stop().succeeded();
    let new = token(&hq, 7, &[]);
    syncing(&shop, &url).run().failed_with("vouches for the certificate", "revoked");
    let stranger = SiteDb::missing_sqlite();
    joining(&stranger, &url, &token(&other, 7, &[])).run().failed_with("has issued this token", "site token");
    assert!(!stranger.path().exists() && items(&hq).len() == 2 && items(&shop).len() == 2);

    syncing(&shop, &url).args(["--token", &new]).run().succeeded();
    syncing(&shop, &url).run().succeeded();
    assert_eq!(items(&shop).len(), 3);
}

#[test]
fn central_knows_of_every_site_however_deep() {
    let hq = central(Engine::Sqlite);
    let top = serve(&hq, "");
    let hub = enrolled(&top.http_url(), &token(&hq, 2, &[]));
    let middle = serve(&hub, &format!("parent = '{}'", top.http_url()));
    let shop = enrolled(&middle.http_url(), &token(&hub, 7, &[]));
    wait_until("the hub is told of its token's limit", || middle.log_text().contains("--below IDS"));
    assert!(hub.lines("SELECT note FROM visits").is_empty());
    token(&hq, 2, &["--below", "5-7"]);
    wait_until("the routed row is at the hub", || hub.lines("SELECT note FROM visits") == ["ours"]);

    shop.run("CREATE UNIQUE INDEX one ON items (name); INSERT INTO items VALUES (3, 'jam')");
    hub.run("INSERT INTO items VALUES (2, 'jam')");
    syncing(&shop, &middle.http_url()).run().failed_with("parked at site 7", "conflicts list");
    assert!(middle.terminate().success());
    hub.run("INSERT INTO items VALUES (4, 'a'), (5, 'b')");
    syncing(&hub, &top.http_url()).run().succeeded();
    let sites = hq.status()["sites"].clone();
    let facts = |site: usize| {
        json!(["id", "parent", "pending", "parked", "schema_version"].map(|fact| &sites[site][fact]))
    };
    assert_eq!([facts(0), facts(1)], [json!([2, 1, 0, 0, 0]), json!([7, 2, 2, 1, 0])]);
    assert!(sites[1]["last_contact_micros"].is_i64());
}

#[test]
fn a_restored_parent_gets_its_changes_back_once_an_operator_says_so() {
    let hq = central(Engine::Sqlite);
    let served = serve(&hq, "");
    let (url, shop) = (served.http_url(), enrolled(&served.http_url(), &token(&hq, 7, &[])));
    let backup = hq.path().with_file_name("backup.db");
    hq.run(&format!("VACUUM INTO '{}'", backup.display()));
    hq.run("UPDATE prices SET cents = 300; INSERT INTO items VALUES (2, 'lost')");
    syncing(&shop, &url).run().succeeded();
    served.kill();
    hq.run("PRAGMA journal_mode = DELETE");
    std::fs::rename(backup, hq.path()).unwrap();
    served.restart();

    syncing(&shop, &url).run().failed_with("says that site 1 has been restored", "site restored");
    hq.command(&["site", "restored"], &[]).run().succeeded();
    syncing(&shop, &url).run().succeeded();
    assert_eq!((items(&hq), hq.number("SELECT cents FROM prices")), (items(&shop), 300));
}
