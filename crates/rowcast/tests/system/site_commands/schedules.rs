//! `[sites.NAME]` under `serve`.

use std::fs;

use rowcast_testkit::{PASSWORD, Proxy};

use super::{branch, central, items, pair};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

fn section(name: &str, site: &SiteDb, parent_url: &str) -> String {
    format!("[sites.{name}]\nurl = '{}'\nparent = '{parent_url}'\nsync_every = '50ms'\n", site.url())
}

#[test]
fn many_sites_share_a_few_threads_and_connections_and_fall_silent() {
    let central = central(Engine::Postgres);
    let branches: Vec<_> = (2..14).map(|id| branch(id, &central)).collect();
    let sections =
        branches.iter().enumerate().map(|(index, site)| section(&format!("s{index}"), site, &central.url()));
    let own =
        format!("[sites.hq]\nurl = '{}'\ncleanup_every = '200ms'\narchive = 'archive.db'\n", central.url());
    let served = Served::with_config(own + &sections.collect::<String>());

    branches[0].run("INSERT INTO items VALUES (2, 'coffee')");
    wait_until("every branch has the row", || branches.iter().all(|branch| items(branch).len() == 2));
    wait_until("the change is archived", || served.log_text().contains("cleaned up"));
    assert!(served.directory().join("archive.db").exists());

    let threads = fs::read_dir(format!("/proc/{}/task", served.pid())).unwrap().flatten();
    let is_ours = |thread: &fs::DirEntry| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "sites\n")
    };
    assert_eq!(threads.filter(is_ours).count(), 4);
    let connections = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name <> 'test'";
    // One for each of those threads, and one for the manager's look at hq.
    assert!(central.number(connections) <= 5);
    assert!(served.terminate().success());
    let log = served.log_text();
    assert!(
        log.matches(" synced").count() == 12 && !log.contains("WARN") && !log.contains(PASSWORD),
        "{log}"
    );
}

#[test]
fn each_site_fails_and_recovers_alone_and_a_stalled_one_does_not_hold_up_the_stop() {
    let (central, healthy) = pair(Engine::Postgres);
    let (moved, stalled) = (branch(3, &central), branch(4, &central));
    let away = moved.path().with_extension("away");
    fs::rename(moved.path(), &away).unwrap();
    let proxy = Proxy::to(central.database().server.port());
    let stalled_url = central.database().url_for(&central.database().role, proxy.port());
    let sites = [
        ("healthy", &healthy, central.url()),
        ("moved", &moved, central.url()),
        ("stalled", &stalled, stalled_url),
    ];
    let served = Served::with_config(sites.map(|(name, site, parent)| section(name, site, &parent)).concat());
    let lines = |words: &str| {
        served.log_text().lines().filter(|line| line.contains(words) && line.contains("\"moved\"")).count()
    };

    central.run("INSERT INTO items VALUES (2, 'coffee')");
    wait_until("one syncs and one fails", || items(&healthy).len() == 2 && lines("failed") > 0);
    fs::rename(&away, moved.path()).unwrap();
    wait_until("it recovers", || lines("works again") == 1);
    assert_eq!((items(&moved).len(), lines("failed")), (2, 1));

    proxy.stall();
    for id in [3, 4] {
        central.run(&format!("INSERT INTO items VALUES ({id}, NULL)"));
        wait_until("the others go on", || items(&healthy).len() == id && items(&moved).len() == id);
    }
    assert!(served.terminate().success());
}

#[test]
fn a_named_journal_keeps_its_own_schedule() {
    let (central, branch) = pair(Engine::Sqlite);
    central.run("CREATE TABLE prices (id INTEGER PRIMARY KEY)");
    central.add_tables(&["prices", "--journal", "slow"]);
    central.run("INSERT INTO prices VALUES (1)");
    let config = section("store", &branch, &central.url()) + "journals.slow.sync_every = '1h'";
    let served = Served::with_config(config);
    wait_until("it has had its first sync", || served.log_text().contains("the sync of SLOW works"));

    central.run("BEGIN; INSERT INTO prices VALUES (2); INSERT INTO items VALUES (2, 'coffee'); COMMIT");
    wait_until("the main journal's row arrives", || items(&branch).len() == 2);
    assert_eq!(branch.lines("SELECT id FROM prices"), ["1"]);
}
