//! Measures `rowcast serve` as its readers see it. Every figure comes from a read whose rows were counted.

mod fan_out;
mod live;
mod parallelism;
mod replay;
pub mod served;

use std::path::Path;

use clap::ValueEnum;
use rowcast_testkit::Database;

pub const HEADER: &str = "| measure | result | target |\n|---|--:|--:|";

pub struct Plan<'a> {
    pub rowcast: &'a Path,
    pub runs: u8,
    pub scale_down: u64,
}

#[derive(Default)]
pub struct Report(pub Vec<String>);

impl Report {
    pub fn add(&mut self, measure: impl AsRef<str>, result: String, target: &str) {
        eprintln!("{}: {result}", measure.as_ref());
        self.0.push(format!("| {} | {result} | {target} |", measure.as_ref()));
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Measure {
    Latency,
    Replay,
    Parallelism,
    FanOut,
}

pub fn run(plan: &Plan, measures: &[Measure]) -> Report {
    let mut report = Report::default();
    for measure in measures {
        match measure {
            Measure::Latency => {
                live::on_sqlite(plan, &mut report);
                live::on_postgres(plan, &mut report);
            }
            Measure::Replay => replay::run(plan, &mut report),
            Measure::Parallelism => parallelism::run(plan, &mut report),
            Measure::FanOut => fan_out::run(plan, &mut report),
        }
    }
    report
}

pub fn private_database() -> Database {
    // Background work would land in one tool's time and not in another's.
    let database = Database::dedicated(&["fsync = on", "autovacuum = off", "max_wal_size = 8GB"]);
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    eprintln!("PostgreSQL {}, {cores} cores", database.value("SHOW server_version"));
    database
}

/// The value that `share` of all are at or below.
fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share).ceil() as usize).max(1) - 1]
}

pub fn median(values: &[f64]) -> f64 {
    percentile(values, 0.5)
}
