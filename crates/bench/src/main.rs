//! Measures Rowcast beside its peers. `docs/performance.md` has the method.

mod apply;
mod capture;
mod cluster;
mod count;
mod debezium;
mod growth;
mod measure;
mod mysql;
mod outage;
mod sites;
mod streams;
mod workload;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::sites::Measure;
use crate::workload::Workload;

/// Measures capture beside pg_recvlogical, wal2json, Debezium and mariadb-binlog, the serving of streams, and sites beside Bucardo, on private servers.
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
    #[arg(long, value_enum, value_delimiter = ',', default_value = "w1,w2,w4")]
    workloads: Vec<Workload>,
    /// The directory of Debezium's jars; without it, Debezium is left out
    #[arg(long)]
    debezium: Option<PathBuf>,
    /// Draw the results of the capture part in this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The measures of the streams part
    #[arg(long, value_enum, value_delimiter = ',', default_value = "latency,replay,parallelism,fan-out")]
    stream_measures: Vec<streams::Measure>,
    /// The measures of the sites part; `--memory` adds memory
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "backlog,triggers,small-sync,branches,served-branches,transfers,idling"
    )]
    measures: Vec<Measure>,
    /// The measures of the cluster part
    #[arg(long, value_enum, value_delimiter = ',', default_value = "backlog,takeover,crowd")]
    cluster_measures: Vec<cluster::Measure>,
    /// The measures of the growth part
    #[arg(long, value_enum, value_delimiter = ',', default_value = "w1,w2,w3,w4,s1")]
    growth_measures: Vec<growth::Measure>,
    /// Also measure Rowcast alone on a 200 MB value, and on a sync of 5,000,000 changes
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
    /// `rowcast tail` beside pg_recvlogical, wal2json and Debezium
    Capture,
    /// `rowcast tail --snapshot` beside COPY
    Snapshot,
    /// `rowcast serve`: replay, latency, 32 streams, filters, idling and a stalled reader
    Streams,
    /// `rowcast pipe` to a second server, beside a subscription and COPY
    Apply,
    /// A sink whose destination is down, for `--outage-seconds`
    Outage,
    /// `rowcast sync` and the triggers of a site, beside Bucardo
    Sites,
    /// `rowcast tail` on MariaDB beside mariadb-binlog, or beside Debezium if ROWCAST_TEST_MYSQL_BIN names MySQL
    Mysql,
    /// The manager's API and pages, with 10,000 tables and 1,000,000 journal rows
    Manager,
    /// The workloads at ten times their size, which takes half an hour; only when named
    Growth,
    /// A cluster: W1 on shared storage, takeover, and 1,000 sources
    Cluster,
}

fn main() {
    let options = Options::parse();
    let is_wanted = |part| options.only.is_none_or(|only| only == part);
    let plan =
        streams::Plan { rowcast: &options.rowcast, runs: options.runs, scale_down: options.scale_down };
    if is_wanted(Part::Capture) {
        compare_capture(&plan, &options);
    }
    if is_wanted(Part::Snapshot) {
        println!("{}\n{}\n", streams::HEADER, capture::snapshot::run(&plan).0.join("\n"));
    }
    if options.only == Some(Part::Growth) {
        println!("{}\n{}\n", streams::HEADER, growth::run(&plan, &options.growth_measures).0.join("\n"));
    }
    if is_wanted(Part::Streams) {
        println!("{}\n{}\n", streams::HEADER, streams::run(&plan, &options.stream_measures).0.join("\n"));
    }
    if is_wanted(Part::Apply) {
        println!("{}\n{}\n", streams::HEADER, apply::run(&plan, &options.workloads).0.join("\n"));
    }
    if is_wanted(Part::Outage) {
        println!("{}\n{}\n", streams::HEADER, outage::run(&plan, options.outage_seconds).0.join("\n"));
    }
    if is_wanted(Part::Mysql) {
        println!("{}\n{}\n", streams::HEADER, mysql::run(&plan, options.debezium.as_deref()).0.join("\n"));
    }
    if is_wanted(Part::Manager) {
        println!("{}\n{}\n", streams::HEADER, sites::manager::run(&plan).0.join("\n"));
    }
    if is_wanted(Part::Cluster) {
        println!("{}\n{}\n", streams::HEADER, cluster::run(&plan, &options.cluster_measures).0.join("\n"));
    }
    if is_wanted(Part::Sites) {
        let measures =
            [&options.measures[..], if options.memory { &[Measure::Memory] } else { &[] }].concat();
        println!("{}\n{}", streams::HEADER, sites::run(&plan, &measures).0.join("\n"));
    }
}

fn compare_capture(plan: &streams::Plan, options: &Options) {
    let workloads = options.workloads.iter().copied().chain(options.memory.then_some(Workload::LargeValue));
    let compare =
        |workload| capture::compare(plan, workload, options.debezium.as_deref(), &options.tail_args);
    let comparisons = Vec::from_iter(workloads.map(compare));
    println!("{}\n", capture::report::table(&comparisons));
    println!("{}\n{}\n", streams::HEADER, capture::report::ratios(&comparisons).0.join("\n"));
    if let Some(path) = &options.chart {
        std::fs::write(path, capture::chart::svg(&comparisons)).expect("the chart can be written");
    }
}
