//! Keeps a sink connected, and decides where each connection resumes.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use rowcast_capture::{Backoff, Finding, Notices, StopFlag};
use rowcast_format::{Format, Origin};
use rowcast_model::{Error, ErrorKind, Position, Result};

use crate::pump::Pump;
use crate::shaping::Shaper;
use crate::{Context, Cursor, Deletes, Destination, Feed, Ops, Refusals, Renames, Stored};

/// What a user says of one sink.
pub struct Plan {
    pub destination: Box<dyn Destination>,
    pub format: Format,
    pub ops: Ops,
    pub renames: Arc<Renames>,
    pub has_soft_deletes: bool,
    /// Whether a change that is refused is set aside, rather than stopping the sink.
    pub parks: bool,
}

impl Plan {
    /// `directory` is the sink's own, and outlasts the process.
    pub fn refusals(&self, directory: Option<&Path>) -> Result<Refusals> {
        match directory {
            _ if !self.parks => Ok(Refusals::stopping()),
            Some(directory) => Ok(Refusals::parking(directory.join("parked.jsonl"))),
            None => Err(Error::usage("there is nowhere to park a change").with_fix("add --state DIR")),
        }
    }

    pub fn context(
        &self,
        id: String,
        origin: Origin,
        directory: Option<&Path>,
        refusals: Arc<Refusals>,
        observer: Arc<dyn Notices>,
        stop: StopFlag,
    ) -> Context {
        let deletes = match (self.ops.has_deletes(), self.has_soft_deletes) {
            (false, _) => Deletes::Never,
            (true, true) => Deletes::Soft,
            (true, false) => Deletes::Hard,
        };
        let (format, renames, directory) = (self.format, self.renames.clone(), directory.map(Into::into));
        let marks_deletes = self.has_soft_deletes;
        Context {
            id,
            origin,
            format,
            deletes,
            marks_deletes,
            renames,
            directory,
            refusals,
            observer,
            lease: None,
            stop,
        }
    }
}

/// Follows a delivery's connections.
pub trait Watcher {
    fn connected(&mut self) {}

    /// This connection has delivered something, or all there is.
    fn delivering(&mut self);

    /// The destination has failed in a way that may pass. Returns whether to try again.
    fn failed(&mut self, error: &Error) -> bool;
}

pub struct Delivery<'a> {
    plan: &'a Plan,
    context: &'a Context,
    /// The furthest that a destination which stores its position has been. The checkpoint cannot tell,
    /// as that also moves over what is not for this sink.
    furthest: Cursor,
}

impl<'a> Delivery<'a> {
    pub fn new(plan: &'a Plan, context: &'a Context) -> Result<Self> {
        let path = context.directory.as_ref().map(|directory| directory.join("stored"));
        Ok(Self {
            plan,
            context,
            furthest: path.map_or(Ok(Cursor::in_memory()), |path| Cursor::open(&path))?,
        })
    }

    /// Delivers until the feed ends, the stop flag is raised, or an error that will not pass.
    pub fn run(&mut self, feed: &mut dyn Feed, watcher: &mut dyn Watcher) -> Result<()> {
        let mut backoff = Backoff::default();
        while !self.context.stop.is_raised() {
            let (began, checkpoint) = (Instant::now(), feed.checkpoint());
            let Err(error) = self.connect_and_pump(feed, watcher) else { break };
            if error.kind == ErrorKind::Stopped {
                return self.context.stop.is_raised().then_some(()).ok_or(error);
            }
            let may_pass =
                matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Busy | ErrorKind::DiskFull);
            if !(may_pass && watcher.failed(&error)) {
                return Err(error);
            }
            if feed.checkpoint() > checkpoint || began.elapsed() > Backoff::LONGEST {
                backoff = Backoff::default();
            }
            self.context.stop.sleep(backoff.next_delay());
        }
        Ok(())
    }

    fn connect_and_pump(&mut self, feed: &mut dyn Feed, watcher: &mut dyn Watcher) -> Result<()> {
        let sink = self.plan.destination.connect(self.context)?;
        let after = self.resume(sink.stored(), feed)?;
        self.context.refusals.rewind(after)?;
        watcher.connected();
        let shaper = Shaper::new(self.plan.ops, self.context, sink.keeps_tables())?;
        Pump::new(sink, self.context, &mut self.furthest, watcher, after).run(feed, shaper)
    }

    fn resume(&self, stored: Stored, feed: &mut dyn Feed) -> Result<Position> {
        let start = feed.start();
        let is_valid = |position: &Position| position.log == start.log && *position >= start;
        let stored = match stored {
            Stored::Never => return feed.seek(feed.checkpoint()).map(|()| feed.checkpoint()),
            Stored::Through(position) if is_valid(&position) => position,
            Stored::Through(_) | Stored::Nothing => start,
        };
        if self.furthest.position().filter(is_valid).is_none_or(|furthest| stored >= furthest) {
            let after = stored.max(feed.checkpoint());
            return feed.seek(after).map(|()| after);
        }
        let lacks = format!("{} lacks changes that it was sent before", self.plan.destination.name());
        feed.seek(stored).map_err(|error| match error.kind {
            ErrorKind::Gap => {
                Error { cause: format!("{lacks}, and the change log no longer holds them"), ..error }
            }
            _ => error,
        })?;
        self.context.observer.notice(&Finding::warning(format!(
            "{lacks}, as if it had been restored or replaced, so they are sent again"
        )));
        Ok(stored)
    }
}
