//! The commands for sites, as a user meets them. What replication itself promises is tested elsewhere.

mod membership;
mod mistakes;
mod precautions;
mod schedules;
mod syncing;
mod upkeep;

use crate::support::tree::{Engine, SiteDb};

const ITEMS: &str = "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
                     INSERT INTO items VALUES (1, 'tea')";

/// Site 1, with one row in `items`.
fn central(engine: Engine) -> SiteDb {
    let central = SiteDb::new(engine);
    central.run(ITEMS);
    central.init(1);
    central.add_tables(&["--all"]);
    central
}

fn branch(id: u32, parent: &SiteDb) -> SiteDb {
    let branch = SiteDb::sqlite();
    branch.join(id, parent);
    branch
}

/// Sites 1 and 2.
fn pair(engine: Engine) -> (SiteDb, SiteDb) {
    let central = central(engine);
    let branch = branch(2, &central);
    (central, branch)
}

fn items(site: &SiteDb) -> Vec<String> {
    site.lines("SELECT id, name FROM items ORDER BY id")
}

/// Two rows with one name, which each site parks when it gets the other's.
fn clash(central: &SiteDb, branch: &SiteDb) {
    central.run("INSERT INTO items VALUES (10, 'cocoa')");
    branch.run("INSERT INTO items VALUES (20, 'cocoa')");
}
