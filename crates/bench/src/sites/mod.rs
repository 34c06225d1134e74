//! Measures sites, beside Bucardo where that can do the same. A figure counts only once the sites are found equal.

mod backlog;
mod branches;
mod bucardo;
mod site;
mod small_sync;
mod writes;

use rowcast_testkit::Database;

use self::bucardo::Bucardo;
use crate::streams::{Plan, Report};

pub fn run(plan: &Plan, with_memory: bool) -> Report {
    // Background work would land in one tool's time and not in another's.
    let first = Database::dedicated(&["fsync = on", "autovacuum = off", "max_wal_size = 8GB"]);
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    eprintln!("sites: PostgreSQL {}, {cores} cores", first.value("SHOW server_version"));
    let (server, mut report) = (&first.server, Report::default());
    let bucardo = Bucardo::install(server);
    backlog::beside_bucardo(plan, server, &bucardo, &mut report);
    writes::beside_bucardo(plan, server, &bucardo, &mut report);
    small_sync::run(plan, server, &mut report);
    branches::run(plan, server, &mut report);
    if with_memory {
        backlog::memory(plan, server, &mut report);
    }
    report
}
