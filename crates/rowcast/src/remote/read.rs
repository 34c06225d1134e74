//! `rowcast stream read`: one thread prints, and the caller's acknowledges what that has written.
//!
//! So neither a quiet stream nor a blocked stdout delays an acknowledgement or a signal.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_client::{ReadOptions, Reader};
use rowcast_model::{Error, Result};
use rowcast_sinks::Output;

use super::Connection;
use crate::cli::ReadArguments;
use crate::console;

const BATCH_BYTES: usize = 256 << 10;
const ACKNOWLEDGE_EVERY: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(10);
/// How long a blocked stdout, or a server that is down, may delay the exit.
const GRACE: Duration = Duration::from_secs(2);
/// Attempts that are closer together than this belong to one outage.
const OUTAGE_GAP: Duration = Duration::from_secs(15);

struct Printer {
    /// Taken away when printing is to end.
    output: Mutex<Option<Output>>,
    /// All up to here has left this process.
    written: Mutex<Option<String>>,
}

enum Failure {
    Stream(rowcast_client::Error),
    Output(io::Error),
}

pub fn run(connection: &Connection, arguments: &ReadArguments, stop: &StopFlag) -> Result<()> {
    let mut options =
        ReadOptions::new().until_caught_up(arguments.until_caught_up).format(arguments.format.name());
    options.after.clone_from(&arguments.after);
    let reader =
        connection.client.read(&arguments.name, options).map_err(|error| connection.explain(&error))?;
    let (mut output, mut disk) = (Output::stdout().map_err(unwritten)?, Output::stdout().map_err(unwritten)?);
    output.cut_torn_line().map_err(unwritten)?;
    let printer = Arc::new(Printer { output: Mutex::new(Some(output)), written: Mutex::default() });
    let printing = std::thread::spawn({
        let (printer, stop) = (printer.clone(), stop.clone());
        move || printer.print(reader.on_retry(outage_reporter(stop)))
    });

    let impatient = connection.client.clone().with_retry_timeout(Duration::ZERO);
    let written = || printer.written.lock().clone().filter(|_| !arguments.no_ack);
    let (mut acknowledged, mut tried_at) = (None, Instant::now());
    while !printing.is_finished() && !stop.is_raised() {
        std::thread::sleep(TICK);
        if tried_at.elapsed() < ACKNOWLEDGE_EVERY {
            continue;
        }
        if let Some(position) = written().filter(|position| acknowledged.as_ref() != Some(position)) {
            disk.sync().map_err(unwritten)?;
            // The reader meets the same outage or refusal, and reports it.
            acknowledged = impatient.acknowledge(&arguments.name, &position).ok().map(|()| position);
        }
        tried_at = Instant::now();
    }

    let printed = if printing.is_finished() {
        printing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    } else {
        if let Some(mut output) = printer.output.try_lock_for(GRACE) {
            *output = None;
        }
        Ok(())
    };
    let printed = match printed {
        // The last lines were written to the pipe, but nobody read them.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        Err(Failure::Output(error)) => Err(unwritten(error)),
        Err(Failure::Stream(error)) => Err(connection.explain(&error)),
        Ok(()) => Ok(()),
    };
    let Some(position) = written() else { return printed };
    disk.sync().map_err(unwritten)?;
    let settled = impatient.with_retry_timeout(GRACE).acknowledge_durably(&arguments.name, &position);
    printed.and(settled.map_err(|error| {
        connection.explain(&error).during("the last lines are not acknowledged, and may be printed again")
    }))
}

impl Printer {
    fn print(&self, mut reader: Reader) -> Result<(), Failure> {
        let mut batch = Vec::new();
        while let Some(event) = reader.next() {
            if let Some(event) =
                event.as_ref().ok().filter(|event| !matches!(event.op(), "heartbeat" | "end"))
            {
                batch.extend_from_slice(event.line().as_bytes());
                batch.push(b'\n');
            }
            if batch.len() >= BATCH_BYTES || !reader.has_buffered_event() {
                let mut output = self.output.lock();
                let Some(output) = output.as_mut() else { return Ok(()) };
                output.write(&batch).map_err(Failure::Output)?;
                *self.written.lock() = reader.position().map(Into::into);
                batch.clear();
                batch.shrink_to(2 * BATCH_BYTES);
            }
            event.map_err(Failure::Stream)?;
        }
        Ok(())
    }
}

/// Warns once in an outage, not at each attempt.
fn outage_reporter(stop: StopFlag) -> impl FnMut(&rowcast_client::Error) + Send {
    let mut last_attempt: Option<Instant> = None;
    move |error| {
        let is_new = last_attempt.replace(Instant::now()).is_none_or(|last| last.elapsed() > OUTAGE_GAP);
        if is_new && !stop.is_raised() {
            console::say("warning: ", &format!("{}; reconnecting", error.message()), None);
        }
    }
}

fn unwritten(error: io::Error) -> Error {
    Error::io("write the output", &error)
}
