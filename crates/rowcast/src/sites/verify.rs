//! `rowcast verify`.

use std::process::ExitCode;

use rowcast_model::Result;
use rowcast_sites::{DifferenceKind, TableComparison, VerifyOptions};
use serde_json::json;

use super::output::{count, report, tell, with_progress};
use super::{location, typed};
use crate::cli::VerifyArguments;
use crate::console::printable;

pub fn run(arguments: &VerifyArguments) -> Result<ExitCode> {
    let (mut a, mut b) = (location::open(&arguments.a)?, location::open(&arguments.b)?);
    let tables =
        (!arguments.tables.is_empty()).then(|| typed::tables(&arguments.tables, &mut *a)).transpose()?;
    let options = VerifyOptions { tables, repair: arguments.repair };
    let verified = with_progress("comparing", || rowcast_sites::verify(&mut *a, &mut *b, &options))?;
    tell(&verified.findings);

    let is_equal = verified.is_equal();
    let mut lines: Vec<_> = verified.tables.iter().flat_map(describe).collect();
    let was_repaired = verified.tables.iter().any(|table| table.repaired > 0);
    let verdict = match (is_equal, was_repaired) {
        (true, true) => "are equal now",
        (true, false) => "are equal",
        (false, _) => "differ",
    };
    lines.push(format!("A ({}) and B ({}) {verdict}", a.location(), b.location()));
    let text = lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n");
    let json = json!({ "equal": is_equal, "tables": verified.tables, "findings": verified.findings });
    report(arguments.json, &json, &text)?;
    Ok(if is_equal { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(comparison: &TableComparison) -> Vec<String> {
    let &TableComparison { ref table, rows_compared, differing, repaired, .. } = comparison;
    let rows = count(rows_compared, "row");
    let mut lines = vec![match (&comparison.problem, differing, repaired) {
        (Some(problem), ..) => format!("{table}: {problem}"),
        (None, 0, _) => format!("{table}: {rows}, equal"),
        (None, _, 0) => format!("{table}: {rows}, {differing} different"),
        (None, ..) => format!("{table}: {rows}, {differing} different, {repaired} repaired"),
    }];
    lines.extend(comparison.examples.iter().map(|example| match example.kind {
        DifferenceKind::OnlyInA => format!("  {} is only in A", example.key),
        DifferenceKind::OnlyInB => format!("  {} is only in B", example.key),
        DifferenceKind::Differs => format!("  {} differs in {}", example.key, example.columns.join(", ")),
    }));
    let unnamed = differing.saturating_sub(comparison.examples.len() as u64);
    lines.extend((unnamed > 0).then(|| format!("  and {unnamed} more")));
    lines
}
