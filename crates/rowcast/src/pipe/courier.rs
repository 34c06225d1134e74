//! The thread that delivers a pipe's log, and decides how long to wait for a destination that is down.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rowcast_capture::{Finding, Notices, StopFlag};
use rowcast_model::{Error, ErrorKind, Position, Result};
use rowcast_sinks::{Context, Delivery, Feed, Plan, Watcher};

use super::feed::{FeedHandle, LogFeed, Progress};

/// How long a run that is meant to end goes on trying.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Courier {
    thread: JoinHandle<Result<Position>>,
    feed: FeedHandle,
    ready: StopFlag,
}

impl Courier {
    /// Delivers until the context's stop flag is raised or `finish` is called. Raises that flag itself if
    /// it cannot go on.
    pub fn start(plan: Plan, context: Context, mut feed: LogFeed, is_meant_to_end: bool) -> Result<Self> {
        let (handle, ready) = (feed.handle.clone(), StopFlag::default());
        if !feed.is_new() {
            ready.raise();
        }
        let mut outages = Outages {
            observer: context.observer.clone(),
            destination: plan.destination.name(),
            ready: ready.clone(),
            feed: handle.clone(),
            is_meant_to_end,
            outage: None,
        };
        let deliver = move || {
            let _stops_capture = RaisedOnDrop(context.stop.clone());
            Delivery::new(&plan, &context)?.run(&mut feed, &mut outages)?;
            Ok(feed.checkpoint())
        };
        let thread = std::thread::Builder::new().name("deliver".into()).spawn(deliver);
        Ok(Self { thread: thread.map_err(|error| Error::io("start a thread", &error))?, feed: handle, ready })
    }

    /// Whether the destination is known to be real: it has answered, in this run or an earlier one.
    pub fn is_ready(&self) -> bool {
        self.ready.is_raised()
    }

    pub fn progress(&self) -> Progress {
        self.feed.progress()
    }

    pub fn finish(&self) {
        self.feed.finish();
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    /// Returns the position up to which all is delivered.
    pub fn join(self) -> Result<Position> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct RaisedOnDrop(StopFlag);

impl Drop for RaisedOnDrop {
    fn drop(&mut self) {
        self.0.raise();
    }
}

struct Outages {
    observer: Arc<dyn Notices>,
    destination: String,
    ready: StopFlag,
    feed: FeedHandle,
    is_meant_to_end: bool,
    /// When it began, and what was last said of it.
    outage: Option<(Instant, String)>,
}

impl Watcher for Outages {
    fn connected(&mut self) {
        self.ready.raise();
    }

    fn delivering(&mut self) {
        if self.outage.take().is_some() {
            self.observer.notice(&Finding::ok(format!("delivering to {} again", self.destination)));
        }
    }

    fn failed(&mut self, error: &Error) -> bool {
        let is_ready = self.ready.is_raised();
        let (since, said) = self.outage.get_or_insert_with(|| (Instant::now(), String::new()));
        let is_patient = is_ready && !self.is_meant_to_end && !self.feed.is_finishing();
        if !(is_ready || error.kind == ErrorKind::Busy) || (!is_patient && since.elapsed() > PATIENCE) {
            return false;
        }
        if *said != error.cause {
            said.clone_from(&error.cause);
            let warning = Finding::warning(format!("{}; trying again", error.cause));
            self.observer.notice(&Finding { fix: error.fix.clone(), ..warning });
        }
        true
    }
}
