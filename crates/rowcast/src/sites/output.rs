//! Reports on stdout; warnings and progress on stderr.

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use rowcast_capture::{Finding, Level};
use rowcast_model::{Error, Result};
use serde::Serialize;

use crate::{console, print};

const TICK: std::time::Duration = std::time::Duration::from_millis(120);

/// Shows a spinner and the time so far, if stderr is a terminal.
pub fn with_progress<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    let bar = ProgressBar::new_spinner().with_message(console::printable(doing));
    if !bar.is_hidden() {
        if let Ok(style) = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed_precise}") {
            bar.set_style(style);
        }
        bar.enable_steady_tick(TICK);
    }
    let result = work();
    bar.finish_and_clear();
    result
}

/// `text` is printable already.
pub fn report(as_json: bool, json: &impl Serialize, text: &str) -> Result<()> {
    if !as_json {
        return print(&format!("{text}\n"));
    }
    let line =
        serde_json::to_string(json).map_err(|error| Error::failed(format!("cannot write JSON: {error}")))?;
    print(&format!("{line}\n"))
}

pub fn tell<'a>(findings: impl IntoIterator<Item = &'a Finding>) {
    for finding in findings {
        let label = if finding.level == Level::Ok { "" } else { "warning: " };
        console::say(label, &finding.message, finding.fix.as_deref());
    }
}

/// Like `1 row` and `2,000 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// To the second, in UTC.
pub fn time(micros: i64) -> String {
    Timestamp::from_microsecond(micros).map_or_else(|_| micros.to_string(), |time| format!("{time:.0}"))
}
