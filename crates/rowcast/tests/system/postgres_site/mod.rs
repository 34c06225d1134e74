//! What is particular to PostgreSQL as a site.

mod concurrency;
mod constraints;
mod journal;
mod roles;
mod schema;
mod triggers;
mod values;

use std::sync::{Arc, LazyLock};

use rowcast_testkit::{Database, Server};

use crate::support::tree::SiteDb;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, name text)";

/// These tests keep transactions open, which would hold up the slots of the shared server.
fn database_with(options: &str) -> Database {
    static SERVER: LazyLock<Arc<Server>> = LazyLock::new(|| Server::start(&[]));
    Database::create(&SERVER, options)
}

fn empty() -> SiteDb {
    SiteDb::in_postgres(database_with(""))
}

/// Site 1, which replicates every table of `schema`.
#[track_caller]
fn central(schema: &str) -> SiteDb {
    let central = empty();
    central.run(schema);
    central.init(1);
    central.add_tables(&["--all"]);
    central
}

/// Central, and site 2 with the tables that the join makes.
#[track_caller]
fn pair(schema: &str) -> (SiteDb, SiteDb) {
    let (central, branch) = (central(schema), empty());
    branch.join(2, &central);
    (central, branch)
}

/// Each row whole, in the server's own text.
#[track_caller]
fn contents(site: &SiteDb, table: &str) -> Vec<String> {
    site.lines(&format!("SELECT whole::text FROM {table} whole ORDER BY 1"))
}

#[track_caller]
fn assert_same(a: &SiteDb, b: &SiteDb, table: &str, count: usize) {
    let rows = contents(a, table);
    assert_eq!(rows, contents(b, table));
    assert_eq!(rows.len(), count, "{rows:?}");
}

#[track_caller]
fn journalled(site: &SiteDb) -> Vec<String> {
    site.lines("SELECT op, replid FROM REPL$CHANGELOG ORDER BY id")
}

#[track_caller]
fn parked(site: &SiteDb) -> Vec<String> {
    site.lines("SELECT replid, reason FROM REPL$CONFLICT WHERE status = 'parked' ORDER BY replid")
}
