//! Measures Rowcast beside PostgreSQL's own tools. Every tool gets its slots first, then the workload is
//! written once, and then each drains the same WAL in turn.

mod apply;
mod count;
mod measure;
mod mysql;
mod outage;
mod report;
mod sites;
mod streams;
mod tool;
mod workload;

use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use rowcast_testkit::Database;

use crate::measure::Cost;
use crate::sites::Measure;
use crate::tool::{Bench, Tool};
use crate::workload::Workload;

/// Measures capture beside pg_recvlogical, wal2json and mariadb-binlog, the serving of streams, and sites beside Bucardo, on private servers.
#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Options {
    /// The binary to measure
    #[arg(long)]
    rowcast: PathBuf,
    /// Run only this part
    #[arg(long, value_enum)]
    only: Option<Part>,
    /// The workloads of the capture and apply parts
    #[arg(long, value_enum, value_delimiter = ',', default_value = "w1,w2")]
    workloads: Vec<Workload>,
    /// The measures of the sites part; `--memory` adds memory
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "backlog,triggers,small-sync,branches,served-branches,transfers,idling"
    )]
    measures: Vec<Measure>,
    /// Also measure Rowcast alone on ten times W2, on a 200 MB value, and on a sync of 5,000,000 changes
    #[arg(long)]
    memory: bool,
    /// How long the destination of the outage part is down
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(10..=86_400))]
    outage_seconds: u32,
    /// Runs of each tool; the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=15))]
    runs: u8,
    /// Make each workload this many times smaller, to try the benchmark out
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1000))]
    scale_down: u64,
    /// More arguments for `rowcast tail`, after `--`
    #[arg(last = true)]
    tail_args: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// `rowcast tail` beside PostgreSQL's own tools
    Capture,
    /// `rowcast serve`: replay, latency, filters, idling and a stalled reader
    Streams,
    /// `rowcast pipe` to a second server, beside a subscription and COPY
    Apply,
    /// A sink whose destination is down, for `--outage-seconds`
    Outage,
    /// `rowcast sync` and the triggers of a site, beside Bucardo
    Sites,
    /// `rowcast tail` on MariaDB, beside mariadb-binlog
    Mysql,
    /// The manager's API and pages, with 10,000 tables and 1,000,000 journal rows
    Manager,
}

fn main() {
    let options = Options::parse();
    let is_wanted = |part| options.only.is_none_or(|only| only == part);
    if is_wanted(Part::Capture) {
        compare_capture(&options);
    }
    let plan =
        streams::Plan { rowcast: &options.rowcast, runs: options.runs, scale_down: options.scale_down };
    if is_wanted(Part::Streams) {
        println!("{}\n{}\n", streams::HEADER, streams::run(&plan).0.join("\n"));
    }
    if is_wanted(Part::Apply) {
        println!("{}\n{}\n", streams::HEADER, apply::run(&plan, &options.workloads).0.join("\n"));
    }
    if is_wanted(Part::Outage) {
        println!("{}\n{}\n", streams::HEADER, outage::run(&plan, options.outage_seconds).0.join("\n"));
    }
    if is_wanted(Part::Mysql) {
        println!("{}\n{}\n", streams::HEADER, mysql::run(&plan).0.join("\n"));
    }
    if is_wanted(Part::Manager) {
        println!("{}\n{}\n", streams::HEADER, sites::manager::run(&plan).0.join("\n"));
    }
    if is_wanted(Part::Sites) {
        let measures =
            [&options.measures[..], if options.memory { &[Measure::Memory] } else { &[] }].concat();
        println!("{}\n{}", streams::HEADER, sites::run(&plan, &measures).0.join("\n"));
    }
}

fn compare_capture(options: &Options) {
    let extra = if options.memory { &[Workload::TenW2, Workload::LargeValue][..] } else { &[] };
    let mut lines = Vec::new();
    for &workload in options.workloads.iter().chain(extra) {
        let scratch = tempfile::tempdir().expect("a temporary directory");
        lines.extend(report::lines(workload, &run(workload, options, scratch.path())));
    }
    println!("{}\n{}\n", report::HEADER, lines.join("\n"));
}

/// The median cost of each tool.
fn run(workload: Workload, options: &Options, scratch: &Path) -> Vec<(Tool, Cost)> {
    // Background work would land in one tool's time and not in another's.
    let database = Database::dedicated(&["fsync = on", "autovacuum = off", "max_wal_size = 8GB"]);
    let bench =
        Bench { database: &database, scratch, rowcast: &options.rowcast, tail_args: &options.tail_args };
    let tools = workload.tools();
    let runs = if tools.len() == 1 { 1 } else { options.runs };

    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    eprintln!(
        "{workload}: writing it on PostgreSQL {}, {cores} cores",
        database.value("SHOW server_version")
    );
    workload.create_tables(&database, options.scale_down);
    bench.prepare(tools, runs);
    let expected = workload.write(&database, options.scale_down);
    database.run("CHECKPOINT");
    let end = database.value("SELECT pg_current_wal_lsn()");

    let mut costs = vec![Vec::new(); tools.len()];
    for run in 0..runs {
        for (tool, costs) in tools.iter().zip(&mut costs) {
            let cost = bench.drain(*tool, run, &end, &expected);
            eprintln!("{workload}: {tool}, run {}: {:.2} s", run + 1, cost.wall_seconds);
            costs.push(cost);
        }
    }
    tools.iter().copied().zip(costs.iter().map(|costs| Cost::median(costs))).collect()
}
