//! One thread captures into the log, and another delivers from it.
//!
//! So a slow or blocked destination never stalls the connection to the source.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Finding, Settings, Source, StopFlag};
use rowcast_format::Origin;
use rowcast_log::{Directory, Options, Scratch, Storage, Writer};
use rowcast_model::{ErrorKind, ExcludedColumns, Position, Result};
use rowcast_sinks::{Cursor, Plan, Refusals};

use super::courier::Courier;
use super::feed::LogFeed;
use crate::cli::CaptureArguments;
use crate::console::Console;
use crate::sources;

const SEGMENT_BYTES: u64 = 16 << 20;
/// Delivered changes stay on disk no longer than about this.
const SEGMENT_AGE: Duration = Duration::from_secs(5);
/// After a signal, how long a blocked destination may delay the exit.
const GRACE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(2);

pub fn run(
    url: &str,
    arguments: &CaptureArguments,
    plan: Plan,
    refusals: Arc<Refusals>,
    stop: &StopFlag,
) -> Result<()> {
    let (console, source) = (Arc::new(Console::default()), sources::open(url)?);
    let settings = Settings {
        filter: arguments.filter.lists()?,
        is_durable: arguments.state.is_some(),
        snapshot: arguments.snapshot,
        snapshot_piece_rows: arguments.snapshot_rows,
        until_caught_up: arguments.until_caught_up,
        max_log_bytes: arguments.max_log_size.0,
    };
    let excluded = ExcludedColumns::new(arguments.exclude_columns.iter().cloned().collect())?;
    let (mut writer, cursor) = open_log(arguments)?;
    writer.exclude_columns(excluded);
    let (log, state) = (writer.log(), arguments.state.as_deref());
    let origin = Origin { name: source.database(), engine: source.engine(), database: source.database() };
    let context =
        plan.context(format!("pipe-{}", log.id()), origin, state, refusals, console.clone(), stop.clone());
    let courier = Courier::start(plan, context, LogFeed::new(log, cursor)?, arguments.until_caught_up)?;
    capture_and_deliver(&*source, Capture::new(writer, settings, stop.clone(), console), courier)
}

fn open_log(arguments: &CaptureArguments) -> Result<(Writer, Cursor)> {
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

fn capture_and_deliver(source: &dyn Source, mut capture: Capture, courier: Courier) -> Result<()> {
    // A mistyped destination must not leave a slot or triggers in the source.
    while !(courier.is_ready() || capture.stop.is_raised()) {
        std::thread::sleep(TICK);
    }
    let captured =
        if capture.stop.is_raised() { Ok(()) } else { capture_making_room(source, &mut capture, &courier) };
    // Whatever ended capture, what is in the log is good, and is delivered first.
    courier.finish();
    let mut stopped_at = None;
    while !courier.is_done() {
        if capture.stop.is_raised() && stopped_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
            return captured;
        }
        std::thread::sleep(TICK);
    }
    let delivered = courier.join()?;
    captured?;
    let log = capture.writer.log();
    if delivered >= Position::end_of(log.id(), log.head()) {
        capture.writer.roll()?;
        log.release(delivered)?;
    }
    Ok(())
}

/// On a full disk, removes what is delivered and goes on, for as long as that gets anything delivered.
fn capture_making_room(source: &dyn Source, capture: &mut Capture, courier: &Courier) -> Result<()> {
    let log = capture.writer.log();
    let mut batches_at_last_try = 0;
    loop {
        let error = match rowcast_capture::run(source, capture) {
            Err(error) if error.kind == ErrorKind::DiskFull && capture.settings.is_durable => error,
            outcome => return outcome,
        };
        let end = Position::end_of(log.id(), log.head());
        while courier.progress().released < Some(end) && !capture.stop.is_raised() {
            capture.stop.sleep(TICK);
        }
        let batches = courier.progress().batches;
        if batches == batches_at_last_try || capture.stop.is_raised() || capture.writer.roll().is_err() {
            return Err(error);
        }
        log.release(end)?;
        batches_at_last_try = batches;
        capture.warn_once(
            Finding::warning(
                "the change log's disk is full, so capture pauses each time until the log is delivered",
            )
            .with_fix("free some space on that disk; nothing is lost meanwhile"),
        );
    }
}
