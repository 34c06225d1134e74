//! The thread that prints the log, records how far it got, and releases what it has printed.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_format::{Announcements, NativeEncoder};
use rowcast_log::{Log, Reader};
use rowcast_model::{Error, Position, Result};

use super::cursor::Cursor;
use super::output::Output;

const WRITE_BYTES: usize = 256 << 10;
/// The most that a crash repeats, against two fsyncs each time.
const SAVE_EVERY: Duration = Duration::from_millis(250);
const WAIT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub released: Option<Position>,
    pub batches: u64,
}

pub struct Printer {
    thread: JoinHandle<Result<Option<Position>>>,
    log: Log,
    finish: StopFlag,
    progress: Arc<Mutex<Progress>>,
}

impl Printer {
    /// Prints until `stop` is raised or `finish` is called. Raises `stop` itself if it cannot go on.
    pub fn start(log: Log, cursor: Cursor, stop: StopFlag) -> Result<Self> {
        let mut output = Output::stdout().map_err(output_error)?;
        if cursor.is_durable() {
            output.cut_torn_line().map_err(output_error)?;
        }
        let reader = log.read(cursor.position())?;
        let (finish, progress) = (StopFlag::default(), Arc::default());
        let mut printing = Printing {
            log: log.clone(),
            output,
            lines: Vec::new(),
            written: cursor.position(),
            cursor,
            saved_at: Instant::now(),
            batches: 0,
            progress: Arc::clone(&progress),
        };
        let finish_flag = finish.clone();
        let print = move || {
            let printed = printing.print(reader, &stop, &finish_flag);
            if printed.is_err() {
                stop.raise();
            }
            let saved = printing.save();
            printed.and(saved).map(|()| printing.written)
        };
        let thread = std::thread::Builder::new().name("print".into()).spawn(print);
        Ok(Self {
            thread: thread.map_err(|error| Error::io("start a thread", &error))?,
            log,
            finish,
            progress,
        })
    }

    pub fn progress(&self) -> Progress {
        self.progress.lock().map(|progress| *progress).unwrap_or_default()
    }

    /// Says that the log will not grow, so printing ends at its end.
    pub fn finish(&self) {
        self.finish.raise();
        self.log.wake_readers();
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    /// Returns the position up to which all is printed.
    pub fn join(self) -> Result<Option<Position>> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Printing {
    log: Log,
    output: Output,
    lines: Vec<u8>,
    written: Option<Position>,
    cursor: Cursor,
    saved_at: Instant,
    batches: u64,
    progress: Arc<Mutex<Progress>>,
}

impl Printing {
    fn print(&mut self, mut reader: Reader, stop: &StopFlag, finish: &StopFlag) -> Result<()> {
        let (mut encoder, mut announcements) = (NativeEncoder::default(), Announcements::default());
        while !stop.is_raised() {
            let is_finishing = finish.is_raised();
            if let Some(batch) = reader.next_batch()? {
                let mut encoded = None;
                batch.for_each(|event| {
                    let with_schema = event.change.table().is_some_and(|table| announcements.is_news(table));
                    encoder.encode(event, with_schema, &mut self.lines);
                    encoded = Some(event.position);
                    if self.lines.len() >= WRITE_BYTES { self.write(encoded) } else { Ok(()) }
                })?;
                self.write(encoded)?;
                self.batches += u64::from(encoded.is_some());
            } else if let Some(head) = reader.wait(if is_finishing { Duration::ZERO } else { WAIT }) {
                self.written = self.written.max(Some(Position::end_of(self.log.id(), head)));
                if is_finishing {
                    break;
                }
            }
            if self.saved_at.elapsed() >= SAVE_EVERY {
                self.save()?;
            }
        }
        Ok(())
    }

    fn write(&mut self, through: Option<Position>) -> Result<()> {
        self.output.write(&self.lines).map_err(output_error)?;
        self.lines.clear();
        self.lines.shrink_to(4 * WRITE_BYTES);
        self.written = self.written.max(through);
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let Some(written) = self.written else { return Ok(()) };
        if self.cursor.position() != self.written {
            if self.cursor.is_durable() {
                self.output.sync().map_err(output_error)?;
            }
            self.cursor.save(written)?;
        }
        self.log.release(written)?;
        if let Ok(mut progress) = self.progress.lock() {
            *progress = Progress { released: self.written, batches: self.batches };
        }
        self.saved_at = Instant::now();
        Ok(())
    }
}

fn output_error(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        Error::stopped()
    } else {
        Error::io("write the output", &error)
    }
}
