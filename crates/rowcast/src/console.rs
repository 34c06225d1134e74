//! Messages and the progress bar, all on stderr.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressStyle};
use rowcast_capture::{Finding, Level, Notices, Observer};
use rowcast_model::{Error, TableName};

/// Escapes control characters, so that a table's name cannot forge a line or drive the terminal.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    let escape = |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// The path as one word of a shell command.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}

pub fn write(text: &str) {
    // There is nowhere to report that stderr has failed.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn say(label: &str, message: &str, fix: Option<&str>) {
    let fix = fix.map(|fix| format!("fix: {}\n", printable(fix))).unwrap_or_default();
    write(&format!("rowcast: {label}{}\n{fix}", printable(message)));
}

pub fn report_error(error: &Error) {
    say("error: ", &error.cause, error.fix.as_deref());
}

#[derive(Default)]
pub struct Console {
    bar: Mutex<Option<ProgressBar>>,
    is_capturing: AtomicBool,
}

impl Console {
    fn bar(&self) -> std::sync::MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl Notices for Console {
    fn notice(&self, finding: &Finding) {
        let label = if finding.level == Level::Ok { "" } else { "warning: " };
        let print = || say(label, &finding.message, finding.fix.as_deref());
        match &*self.bar() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}

impl Observer for Console {
    fn capturing(&self, source: &str) {
        let verb =
            if self.is_capturing.swap(true, Ordering::SeqCst) { "reconnected to" } else { "capturing" };
        self.notice(&Finding::ok(format!("{verb} {source}")));
    }

    fn snapshot_progress(&self, table: &TableName, rows: u64, estimated_rows: Option<u64>) {
        // Rows that scroll by on the same terminal are their own progress, and would tear the bar.
        if std::io::stdout().is_terminal() {
            return;
        }
        let template = match estimated_rows {
            Some(_) => "snapshot of {msg} [{wide_bar}] {human_pos} of about {human_len} rows, {eta} left",
            None => "snapshot of {msg} {spinner} {human_pos} rows",
        };
        let mut bar = self.bar();
        let bar = bar.get_or_insert_with(ProgressBar::no_length);
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.update(|state| {
            state.set_len(estimated_rows.unwrap_or_default().max(rows));
            state.set_pos(rows);
        });
        bar.set_message(printable(&table.to_string()));
    }

    fn snapshot_finished(&self, table: &TableName, rows: u64) {
        if let Some(bar) = self.bar().take() {
            bar.finish_and_clear();
        }
        let noun = if rows == 1 { "row" } else { "rows" };
        self.notice(&Finding::ok(format!("snapshot of {table} done: {rows} {noun}")));
    }
}
