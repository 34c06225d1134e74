//! Measures sites, beside Bucardo where that can do the same. A figure counts only once the sites are found equal.

mod backlog;
mod branches;
mod bucardo;
mod links;
pub mod manager;
mod site;
mod small_sync;
mod writes;

use std::cell::LazyCell;
use std::time::Instant;

use clap::ValueEnum;

pub use self::backlog::alone as backlog_alone;
use self::bucardo::Bucardo;
use crate::streams::{Plan, Report, private_database};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Measure {
    Backlog,
    Triggers,
    SmallSync,
    Branches,
    ServedBranches,
    Transfers,
    Idling,
    Memory,
}

pub fn run(plan: &Plan, measures: &[Measure]) -> Report {
    let first = private_database();
    let (server, mut report) = (&first.server, Report::default());
    let bucardo = LazyCell::new(|| Bucardo::install(server));
    for measure in Measure::value_variants().iter().filter(|measure| measures.contains(measure)) {
        let start = Instant::now();
        match measure {
            Measure::Backlog => backlog::beside_bucardo(plan, server, &bucardo, &mut report),
            Measure::Triggers => writes::beside_bucardo(plan, server, &bucardo, &mut report),
            Measure::SmallSync => small_sync::run(plan, server, &mut report),
            Measure::Branches => branches::run(plan, server, &mut report),
            Measure::ServedBranches => links::many_branches(plan, server, &mut report),
            Measure::Transfers => links::transfers(plan, server, &mut report),
            Measure::Idling => links::idling(plan, server, &mut report),
            Measure::Memory => backlog::memory(plan, server, &mut report),
        }
        eprintln!("sites: {measure:?} took {:.0} s, with its set-up", start.elapsed().as_secs_f64());
    }
    report
}
