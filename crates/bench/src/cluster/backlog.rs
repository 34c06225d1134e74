//! W1 from the start of a server to its reader's last row. Every run has its slot before the work is written.

use std::time::Instant;

use rowcast_testkit::Database;

use super::{Shared, Store, capturing, rows_of_next_transaction, source};
use crate::streams::served::Served;
use crate::streams::{Plan, Report, median};
use crate::workload::Workload;

const STORES: [Option<Store>; 3] = [None, Some(Store::Directory), Some(Store::S3)];

pub(super) fn run(plan: &Plan, shared: &Shared, report: &mut Report) {
    let database = Database::dedicated(&["fsync = on", "autovacuum = off", "max_wal_size = 8GB"]);
    Workload::W1.create_tables(&database, plan.scale_down);
    let config = source("bench", &database.url());
    let prepare = |store: Option<Store>| {
        let mut served = match store {
            Some(store) => shared.cluster(plan, store).start("a", &config),
            None => capturing(Served::with_config(plan.rowcast, &config)),
        };
        served.call("CREATE('all')");
        served.call("START('all')");
        served.stop();
        served
    };
    let runs = Vec::from_iter((0..plan.runs).map(|_| STORES.map(prepare)));
    let expected = Workload::W1.write(&database, plan.scale_down).count;
    database.run("CHECKPOINT");

    let drain = |mut served: Served| {
        let began = Instant::now();
        served.start_again();
        let (mut events, mut line) = (served.open("all", "", "identity"), Vec::new());
        let rows: u64 = (0..expected.commits).map(|_| rows_of_next_transaction(&mut events, &mut line)).sum();
        assert_eq!(rows, expected.changes);
        (began.elapsed().as_secs_f64(), served.cpu_seconds(), served.peak_megabytes())
    };
    let runs = Vec::from_iter(runs.into_iter().map(|run| run.map(drain)));
    let of = |place: usize, part: fn(&(f64, f64, f64)) -> f64| {
        median(&Vec::from_iter(runs.iter().map(|run| part(&run[place]))))
    };
    for (place, store) in STORES.iter().enumerate() {
        let (wall, cpu, peak) = (of(place, |run| run.0), of(place, |run| run.1), of(place, |run| run.2));
        let result = format!(
            "{wall:.2} s, {:.2} of local; {cpu:.2} s of CPU, {peak:.0} MB",
            wall / of(0, |run| run.0)
        );
        match store {
            Some(store) => report.add(format!("W1 in a cluster: {store:?}"), result, "1.5 of local"),
            None => report.add("W1 on a single instance", result, ""),
        }
    }
}
