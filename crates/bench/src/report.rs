//! The results, as a Markdown table.

use crate::measure::Cost;
use crate::tool::Tool;
use crate::workload::Workload;

pub const HEADER: &str = "\
| workload     | tool                      | wall s |  CPU s | peak MB | wall / pg_recvlogical |
|--------------|---------------------------|-------:|-------:|--------:|----------------------:|";

pub fn lines(workload: Workload, costs: &[(Tool, Cost)]) -> Vec<String> {
    let baseline = costs.iter().find(|(tool, _)| *tool == Tool::Pgoutput).map(|(_, cost)| cost.wall_seconds);
    let line =
        |&(tool, Cost { wall_seconds: wall, cpu_seconds: cpu, peak_megabytes: peak }): &(Tool, Cost)| {
            let ratio = baseline.map(|baseline| format!("{:.2}", wall / baseline)).unwrap_or_default();
            format!("| {workload:<12} | {tool:<25} | {wall:>6.2} | {cpu:>6.2} | {peak:>7.0} | {ratio:>21} |")
        };
    costs.iter().map(line).collect()
}
