//! The server's log: one line on stderr for each event.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use crate::cli::{LogFormat, LogLevel};
use crate::console::printable;

pub fn start(format: LogFormat, level: LogLevel) {
    let level = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // Reporting that stderr has failed would panic.
    let layer = fmt::layer().with_target(false).log_internal_errors(false);
    let layer = match format {
        LogFormat::Text => layer.with_writer(|| OneLine).boxed(),
        LogFormat::Json => {
            layer.json().flatten_event(true).with_span_list(false).with_writer(io::stderr).boxed()
        }
    };
    // A library may log a request whole, with its password.
    let only_ours = Targets::new().with_target("rowcast", level);
    let _ =
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(only_ours));
}

/// Is given one event at each write, and escapes all that could end its line or drive a terminal.
struct OneLine;

impl Write for OneLine {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event.strip_suffix(b"\n").unwrap_or(event));
        io::stderr().write_all((printable(&text) + "\n").as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
