//! `rowcast tail`: one thread captures into the log, another prints from it.
//!
//! So a slow or blocked stdout never stalls the connection to the source.

mod cursor;
pub mod output;
mod printer;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Finding, Settings, Source, StopFlag};
use rowcast_log::{Directory, Options, Scratch, Storage, Writer};
use rowcast_model::{ErrorKind, Position, Result};

use self::cursor::Cursor;
use self::printer::Printer;
use crate::cli::TailArguments;
use crate::console::Console;
use crate::sources;

const SEGMENT_BYTES: u64 = 16 << 20;
/// Printed changes stay on disk no longer than about this.
const SEGMENT_AGE: Duration = Duration::from_secs(5);
/// After a signal, how long a blocked stdout may delay the exit.
const PRINTER_GRACE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(2);

pub fn run(arguments: &TailArguments, stop: &StopFlag) -> Result<()> {
    let console = Arc::new(Console::default());
    let source = sources::open(&arguments.url)?;
    let settings = Settings {
        filter: arguments.filter.lists()?,
        is_durable: arguments.state.is_some(),
        snapshot: arguments.snapshot,
        snapshot_piece_rows: arguments.snapshot_rows,
        until_caught_up: arguments.until_caught_up,
        max_log_bytes: arguments.max_log_size.0,
    };
    let outcome = open_log(arguments).and_then(|(writer, cursor)| {
        capture_and_print(&*source, Capture::new(writer, settings, stop.clone(), console), cursor)
    });
    outcome.map_err(|error| match error.kind {
        ErrorKind::Gap if error.fix.is_none() => error.with_fix(start_afresh(arguments.state.as_deref())),
        _ => error,
    })
}

fn start_afresh(state: Option<&Path>) -> String {
    match state.map(Path::display) {
        Some(state) => format!(
            "start afresh: remove {state}, run `rowcast uninstall URL` unless another Rowcast reads this \
             database, then `rowcast tail URL --state {state} --snapshot`"
        ),
        None => {
            "start afresh with `rowcast tail URL --snapshot`; add --state DIR to outlast such a break".into()
        }
    }
}

fn open_log(arguments: &TailArguments) -> Result<(Writer, Cursor)> {
    let pool_bytes = usize::try_from(arguments.pool_size.0).unwrap_or(usize::MAX);
    let options = Options {
        segment_bytes: SEGMENT_BYTES.min(arguments.max_log_size.0.max(1 << 20) / 4),
        segment_age: SEGMENT_AGE,
        pool_bytes,
        spill_bytes: (pool_bytes / 2).max(32 << 10),
        ..Options::default()
    };
    let (storage, cursor): (Arc<dyn Storage>, _) = match &arguments.state {
        Some(state) => {
            (Arc::new(Directory::lock(&state.join("log"))?), Cursor::open(&state.join("delivered"))?)
        }
        None => (Arc::new(Scratch::default()), Cursor::in_memory()),
    };
    Ok((Writer::open(storage, options)?, cursor))
}

fn capture_and_print(source: &dyn Source, mut capture: Capture, cursor: Cursor) -> Result<()> {
    let log = capture.writer.log();
    let printer = Printer::start(log.clone(), cursor, capture.stop.clone())?;
    let captured = capture_making_room(source, &mut capture, &printer);
    // Whatever ended capture, what is in the log is good, and is printed first.
    printer.finish();
    let mut stopped_at = None;
    while !printer.is_done() {
        if capture.stop.is_raised() && stopped_at.get_or_insert_with(Instant::now).elapsed() > PRINTER_GRACE {
            return captured;
        }
        std::thread::sleep(TICK);
    }
    let delivered = printer.join()?;
    captured?;
    if let Some(delivered) = delivered.filter(|delivered| delivered.unit >= log.head()) {
        capture.writer.roll()?;
        log.release(delivered)?;
    }
    Ok(())
}

/// On a full disk, removes what is printed and goes on, for as long as that gets anything printed.
fn capture_making_room(source: &dyn Source, capture: &mut Capture, printer: &Printer) -> Result<()> {
    let log = capture.writer.log();
    let mut batches_at_last_try = 0;
    loop {
        let error = match rowcast_capture::run(source, capture) {
            Err(error) if error.kind == ErrorKind::DiskFull && capture.settings.is_durable => error,
            outcome => return outcome,
        };
        let end = Position::end_of(log.id(), log.head());
        while printer.progress().released < Some(end) && !capture.stop.is_raised() {
            capture.stop.sleep(TICK);
        }
        let batches = printer.progress().batches;
        if batches == batches_at_last_try || capture.stop.is_raised() || capture.writer.roll().is_err() {
            return Err(error);
        }
        log.release(end)?;
        batches_at_last_try = batches;
        capture.warn_once(
            Finding::warning(
                "the change log's disk is full, so capture pauses each time until the log is printed",
            )
            .with_fix("free some space on that disk; nothing is lost meanwhile"),
        );
    }
}
