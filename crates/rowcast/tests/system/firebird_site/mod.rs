//! What only a Firebird site does. The stories that all engines share are in `sites`.

mod connection;
mod constraints;
mod keys;
mod schema;
mod values;

use rowcast_testkit::{FirebirdDatabase, FirebirdServer};

use crate::support::tree::{Engine, SiteDb};

pub fn firebird(charset: &str, dialect: u8) -> SiteDb {
    SiteDb::in_firebird(FirebirdDatabase::create(&FirebirdServer::shared(), charset, dialect))
}

/// Site 1, which replicates every table that the SQL makes. That is not respelt.
fn central(hq: SiteDb, sql: &str) -> SiteDb {
    if hq.engine() == Engine::Firebird {
        hq.firebird().run(sql)
    } else {
        hq.run(sql)
    }
    hq.init(1);
    hq.add_tables(&["--all"]);
    hq
}

/// Each parked change, as its key and its reason.
fn parked(site: &SiteDb) -> Vec<String> {
    let line = |conflict: &serde_json::Value| {
        format!("{} {}", conflict["replid"].as_str().unwrap(), conflict["reason"].as_str().unwrap())
    };
    site.conflicts().iter().filter(|conflict| conflict["status"] == "parked").map(line).collect()
}
