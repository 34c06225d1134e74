//! The results of capture, as Markdown tables.

use super::Comparison;
use super::tool::Tool;
use crate::measure::Cost;
use crate::streams::Report;

const HEADER: &str =
    "| workload | tool | wall s | share | CPU s | others' CPU s | peak MB |\n|---|---|--:|--:|--:|--:|--:|";

pub fn table(comparisons: &[Comparison]) -> String {
    let mut lines = vec![HEADER.to_owned()];
    for comparison in comparisons {
        let (workload, baseline) = (comparison.workload, comparison.cost(Tool::Pgoutput));
        for &(tool, cost) in &comparison.costs {
            let Cost {
                wall_seconds: wall,
                cpu_seconds: cpu,
                others_cpu_seconds: others,
                peak_megabytes: peak,
            } = cost;
            let share = baseline.map(|baseline| format!("{:.2}", wall / baseline.wall_seconds));
            let share = share.unwrap_or_default();
            lines.push(format!(
                "| {workload} | {tool} | {wall:.2} | {share} | {cpu:.2} | {others:.2} | {peak:.0} |"
            ));
        }
    }
    lines.join("\n")
}

pub fn ratios(comparisons: &[Comparison]) -> Report {
    let mut report = Report::default();
    for comparison in comparisons {
        let pair = |ours, theirs| comparison.cost(ours).zip(comparison.cost(theirs));
        let workload = comparison.workload;
        if let Some((ours, theirs)) = pair(Tool::Rowcast, Tool::Pgoutput) {
            let share = format!("{:.2}", ours.wall_seconds / theirs.wall_seconds);
            report.add(format!("{workload}: share of pg_recvlogical's time"), share, "0.35");
        }
        if let Some((ours, theirs)) = pair(Tool::RowcastAsDebezium, Tool::Debezium) {
            let times = format!(
                "{:.1} / {:.0} / {:.0}",
                theirs.wall_seconds / ours.wall_seconds,
                theirs.cpu_seconds / ours.cpu_seconds,
                theirs.peak_megabytes / ours.peak_megabytes
            );
            report.add(
                format!("{workload}: Debezium's time / CPU / memory over ours"),
                times,
                "10 / 20 / 10",
            );
        }
    }
    report
}
