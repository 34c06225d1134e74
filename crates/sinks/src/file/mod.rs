//! The sink `file:PATH`: JSON lines, rotated, each change exactly once.

mod marks;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::{Finding, Notices};
use rowcast_model::{ByteSize, Change, Error, Event, Position, Result, parse_duration};

use self::writer::Writer;
use crate::lines::Lines;
use crate::{Context, Destination, Options, Sink, Stored};

const ROTATE_BYTES: u64 = 1 << 30;
const ROTATE_AGES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);

pub struct FileDestination {
    path: PathBuf,
    rotation: Rotation,
}

#[derive(Clone, Copy)]
struct Rotation {
    /// Zero is never.
    bytes: u64,
    age: Option<Duration>,
}

impl FileDestination {
    pub fn new(path: PathBuf, options: &Options) -> Result<Self> {
        options.allow_only("a file", &["rotate_size", "rotate_every"])?;
        if path.file_name().is_none() || path.as_os_str().to_string_lossy().ends_with('/') {
            return Err(Error::usage("the file has no name")
                .with_fix("write file:PATH, as in file:out/changes.jsonl"));
        }
        let rotation = Rotation {
            bytes: options.value("rotate_size", str::parse)?.map_or(ROTATE_BYTES, |ByteSize(bytes)| bytes),
            age: options.value("rotate_every", |text| parse_duration(text, ROTATE_AGES))?,
        };
        Ok(Self { path, rotation })
    }
}

impl Destination for FileDestination {
    fn name(&self) -> String {
        format!("the file {}", self.path.display())
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let writer = Writer::open(&self.path, context)?;
        let first_written = (writer.bytes() > 0).then(Instant::now);
        let (lines, rotation) = (Lines::new(context), self.rotation);
        Ok(Box::new(FileSink {
            writer,
            lines,
            rotation,
            first_written,
            is_between_units: false,
            observer: context.observer.clone(),
        }))
    }
}

struct FileSink {
    writer: Writer,
    lines: Lines,
    rotation: Rotation,
    first_written: Option<Instant>,
    is_between_units: bool,
    observer: Arc<dyn Notices>,
}

impl FileSink {
    /// Only between units, so that no transaction is split over two files.
    fn is_rotation_due(&self, is_old: bool) -> bool {
        let bytes = self.writer.bytes() + self.lines.bytes.len() as u64;
        self.is_between_units && bytes > 0 && (is_old || (1..=bytes).contains(&self.rotation.bytes))
    }

    fn rotate_if_due(&mut self) -> Result<()> {
        let is_old =
            self.first_written.zip(self.rotation.age).is_some_and(|(first, age)| first.elapsed() >= age);
        if self.is_rotation_due(is_old) {
            self.writer.rotate()?;
            self.first_written = None;
            self.lines.forget_shapes();
        }
        Ok(())
    }
}

impl Sink for FileSink {
    fn stored(&self) -> Stored {
        self.writer.stored()
    }

    fn accept(&mut self, event: &Event<'_>) -> Result<()> {
        self.lines.push(event);
        self.is_between_units = matches!(event.change, Change::Commit);
        Ok(())
    }

    fn keeps_units_whole(&self) -> bool {
        false
    }

    fn is_full(&self) -> bool {
        self.lines.is_full() || self.is_rotation_due(false)
    }

    fn flush(&mut self, through: Position) -> Result<()> {
        if self.writer.reopen_if_gone()? {
            let message =
                format!("{} was moved or removed, so it is begun anew", self.writer.path().display());
            self.observer.notice(
                &Finding::warning(message).with_fix("take away only the files that have been rotated"),
            );
            self.lines.forget_shapes();
        }
        self.writer.append(&self.lines.bytes, through)?;
        self.lines.clear();
        self.first_written = self.first_written.or((self.writer.bytes() > 0).then(Instant::now));
        self.rotate_if_due()
    }

    fn settle(&mut self) -> Result<()> {
        self.writer.settle()
    }

    fn idle(&mut self) -> Result<()> {
        // The log has no more, and holds whole units only.
        self.is_between_units = true;
        self.rotate_if_due()
    }

    fn close(self: Box<Self>, _is_last: bool) -> Result<()> {
        self.writer.close()
    }
}
