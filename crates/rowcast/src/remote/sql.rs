//! `rowcast sql`.

use std::process::ExitCode;

use rowcast_model::{Error, Result};
use unicode_width::UnicodeWidthStr;

use super::connection::{Connection, print_warnings, refusal};
use super::{read_stdin, table};
use crate::cli::SqlArguments;
use crate::console::{self, printable};
use crate::print;

/// How much of a long line is shown on each side of a mistake.
const CONTEXT_CHARACTERS: usize = 50;

pub fn run(arguments: &SqlArguments) -> Result<ExitCode> {
    let text = if arguments.text == "-" { read_stdin()? } else { arguments.text.clone() };
    if text.trim().is_empty() {
        return Err(
            Error::usage("there is no SQL to run").with_fix("give a statement, or - and a text on stdin")
        );
    }
    let outcome =
        Connection::open(&arguments.config.path, None)?.run(arguments.source.as_deref(), &text, &[])?;
    for result in &outcome.results {
        print_warnings(result);
        match (result.columns.is_empty(), arguments.json) {
            (true, true) => {}
            (true, false) => print(&format!("{}\n", printable(&result.command)))?,
            (false, true) => print(&table::json(result))?,
            (false, false) => {
                let (rows, count) = (table::text(&result.columns, &result.rows), result.rows.len());
                print(&format!("{rows}({count} {})\n", if count == 1 { "row" } else { "rows" }))?;
            }
        }
    }
    let Some(error) = outcome.error else {
        if arguments.json && outcome.results.iter().all(|result| result.columns.is_empty()) {
            print("[]\n")?;
        }
        return Ok(ExitCode::SUCCESS);
    };
    let place = error.position.map(|position| show_place(&text, position));
    console::report_error(&refusal(error));
    console::write(&place.unwrap_or_default());
    Ok(ExitCode::FAILURE)
}

/// The line that holds the character at `position`, counted from 1, with a mark under it.
fn show_place(text: &str, position: usize) -> String {
    let offset =
        text.char_indices().nth(position.saturating_sub(1)).map_or(text.trim_end().len(), |(at, _)| at);
    let (before, after) = text.split_at(offset);
    let line = 1 + before.matches('\n').count();
    let before: Vec<_> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
    // A password may be on any line of such a text, and under a misspelt keyword too.
    let lower = text.to_ascii_lowercase();
    if ["identified", "password", "user ", "user\n", "user\t"].iter().any(|word| lower.contains(word)) {
        return format!("at line {line}, character {}\n", before.len() + 1);
    }
    let after: Vec<_> = after.lines().next().unwrap_or_default().chars().collect();
    let show = |part: &[char]| printable(&String::from_iter(part).replace('\t', " "));
    let (skipped, before) = before.split_at(before.len().saturating_sub(CONTEXT_CHARACTERS));
    let (after, cut) = after.split_at(after.len().min(CONTEXT_CHARACTERS));
    let dots = |hidden: &[char]| if hidden.is_empty() { "" } else { "..." };
    let lead = format!("line {line}: {}{}", dots(skipped), show(before));
    format!("{lead}{}{}\n{}^\n", show(after), dots(cut), " ".repeat(lead.width()))
}

#[cfg(test)]
mod tests {
    use super::show_place;

    #[test]
    fn the_mark_is_under_the_mistake() {
        assert_eq!(show_place("a;\r\n\t'表' x\r\nb", 10), "line 2:  '表' x\n              ^\n");
        assert_eq!(show_place("SELECT\n", 99), "line 1: SELECT\n              ^\n");
        let long = show_place(&format!("{0}!{0}", "x".repeat(500)), 501);
        assert_eq!(
            long,
            format!("line 1: ...{0}!{1}...\n{2}^\n", "x".repeat(50), "x".repeat(49), " ".repeat(61))
        );
    }
}
