//! A long read, cut into short transactions. Without WAL, a reader keeps every writer waiting.

use std::time::{Duration, Instant};

use rowcast_capture::Capture;

use crate::database::{Database, Patience};
use crate::failure::Outcome;
use crate::readers::Reader;
use crate::start::Resume;

pub const SLICE: Duration = Duration::from_millis(50);

pub struct Reading<'a> {
    pub database: &'a Database,
    reader: &'a Reader,
    resume: Resume,
    slice: Duration,
    slice_started: Instant,
    /// Whether this is no longer the transaction that the reading began in.
    pub was_cut: bool,
}

impl<'a> Reading<'a> {
    pub fn begin(
        database: &'a Database,
        reader: &'a Reader,
        resume: &Resume,
        slice: Duration,
        capture: &Capture,
    ) -> Outcome<Self> {
        let mut reading = Self {
            database,
            reader,
            resume: resume.clone(),
            slice,
            slice_started: Instant::now(),
            was_cut: false,
        };
        reading.begin_slice(capture)?;
        Ok(reading)
    }

    fn begin_slice(&mut self, capture: &Capture) -> Outcome<()> {
        self.database.begin_read(Patience::Of(capture))?;
        self.slice_started = Instant::now();
        self.reader.verify(self.database, &self.resume.database_id, self.resume.anchor)
    }

    pub fn has_time(&self) -> bool {
        self.slice_started.elapsed() < self.slice
    }

    /// Lets writers in if this transaction has had its time.
    pub fn cut_if_due(&mut self, capture: &Capture) -> Outcome<()> {
        if self.has_time() {
            return Ok(());
        }
        self.database.end()?;
        self.was_cut = true;
        capture.stop.check()?;
        self.reader.stay_registered(self.database)?;
        self.begin_slice(capture)
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.database.abandon();
    }
}
