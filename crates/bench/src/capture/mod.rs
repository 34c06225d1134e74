//! Measures `rowcast tail` beside other readers of PostgreSQL's WAL. Every tool gets its slots first, then
//! the workload is written once, and then each drains the same WAL in turn.

pub mod chart;
pub mod report;
pub mod snapshot;
pub mod tool;

use std::path::Path;

use self::tool::{Bench, Tool};
use crate::measure::Cost;
use crate::streams::{Plan, private_database};
use crate::workload::Workload;

pub struct Comparison {
    pub workload: Workload,
    /// The median of each tool.
    pub costs: Vec<(Tool, Cost)>,
}

impl Comparison {
    fn cost(&self, tool: Tool) -> Option<Cost> {
        self.costs.iter().find(|(found, _)| *found == tool).map(|(_, cost)| *cost)
    }
}

/// With no jars, Debezium is left out.
pub fn compare(plan: &Plan, workload: Workload, debezium: Option<&Path>, tail_args: &[String]) -> Comparison {
    let (database, scratch) = (private_database(), tempfile::tempdir().expect("a temporary directory"));
    let bench =
        Bench { database: &database, scratch: scratch.path(), rowcast: plan.rowcast, debezium, tail_args };
    let mut tools = workload.tools().to_vec();
    tools.retain(|tool| *tool != Tool::Debezium || debezium.is_some());

    eprintln!("{workload}: writing");
    workload.create_tables(&database, plan.scale_down);
    bench.prepare(&tools, plan.runs);
    let expected = workload.write(&database, plan.scale_down);
    eprintln!("{workload}: measuring");
    database.run("CHECKPOINT");
    let end = database.value("SELECT pg_current_wal_lsn()");

    let mut costs = vec![Vec::new(); tools.len()];
    for run in 0..plan.runs {
        for (tool, costs) in tools.iter().zip(&mut costs) {
            let cost = bench.drain(*tool, run, &end, &expected);
            eprintln!("{workload}: {tool}, run {}: {cost}", run + 1);
            costs.push(cost);
        }
    }
    let medians = costs.iter().map(|costs| Cost::median(costs));
    Comparison { workload, costs: tools.iter().copied().zip(medians).collect() }
}
