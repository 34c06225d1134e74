//! A sink's thread. It delivers whenever its stream is started.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use rowcast_capture::{Backoff, Finding, Level, Notices, StopFlag};
use rowcast_cluster::Lease;
use rowcast_format::Origin;
use rowcast_model::{Error, ErrorKind, Result, Scn};
use rowcast_sinks::{Delivery, Watcher};

use super::{ServedSink, SinkState};
use crate::Instance;
use crate::delivery::StreamFeed;
use crate::stream::Stream;

/// How soon a `START` is seen.
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Worker {
    instance: Arc<Instance>,
    sink: Arc<ServedSink>,
    /// Where the source's log ended when the server started.
    since: Scn,
}

impl Worker {
    pub fn new(instance: Arc<Instance>, sink: Arc<ServedSink>) -> Result<Self> {
        let since = instance.source(&sink.settings.source)?.status.lock().head_at_start;
        if let Some(cluster) = instance.cluster.clone() {
            let parker = Arc::downgrade(&sink);
            sink.refusals
                .copy_with(move || parker.upgrade().map_or(Ok(()), |sink| sink.save_files(&cluster)));
        }
        Ok(Self { instance, sink, since })
    }

    pub fn run(self) {
        let Some(cluster) = &self.instance.cluster else { return self.serve(None, &self.instance.stop) };
        while !self.instance.stop.is_raised() {
            if let Some(lease) = cluster.claim(&format!("sink {}", self.sink.settings.name)) {
                self.serve(Some(&lease), &lease.stop);
                // Its stream has been dropped, if it has ended early.
                while lease.is_valid() && !self.instance.stop.is_raised() {
                    std::thread::park_timeout(LOOK_EVERY);
                }
                *self.sink.lease.lock() = None;
                self.sink.show(SinkState::Connecting, None);
            }
            std::thread::park_timeout(LOOK_EVERY);
        }
    }

    fn serve(&self, lease: Option<&Arc<Lease>>, stop: &StopFlag) {
        let Some(stream) = self.set_up(lease, stop) else { return };
        while !stop.is_raised() && !self.instance.stop.is_raised() {
            if stream.state.lock().is_dropped {
                let error = Error::new(ErrorKind::NotFound, "its stream has been dropped");
                let fix =
                    "remove the sink from the config; or restart the server, which makes the stream anew";
                return self.sink.show(SinkState::Stopped, Some(&error.with_fix(fix)));
            }
            // An error is the source's, and shows there.
            let seated = self
                .instance
                .bring_here(&stream)
                .and_then(|()| StreamFeed::take_seat(&self.instance, stream.clone(), lease.cloned()));
            if let Ok(Some(feed)) = seated {
                self.deliver(&stream, feed);
                self.sink.show(SinkState::Connecting, None);
            }
            std::thread::park_timeout(LOOK_EVERY);
        }
    }

    fn set_up(&self, lease: Option<&Arc<Lease>>, stop: &StopFlag) -> Option<Arc<Stream>> {
        let (mut backoff, shared) = (Backoff::default(), self.instance.cluster.as_ref().zip(lease));
        let mut since = self.since;
        let mut attempt = || {
            let Some((cluster, lease)) = shared else { return self.instance.set_up_sink(&self.sink, since) };
            if self.sink.lease.lock().is_none() {
                // If its stream has been dropped, a new one must not begin where that had long been.
                if self.sink.fetch_files(cluster)? {
                    since = self.instance.source(&self.sink.settings.source)?.log()?.head().scn;
                }
                *self.sink.lease.lock() = Some(lease.clone());
            }
            let done = self.instance.set_up_sink(&self.sink, since)?;
            self.sink.save_files(cluster).map(|()| done)
        };
        while !stop.is_raised() && !self.instance.stop.is_raised() {
            match attempt() {
                Ok((stream, warnings)) => {
                    warnings.iter().for_each(|warning| self.sink.notice(warning));
                    self.sink.show(SinkState::Connecting, None);
                    return Some(stream);
                }
                Err(_) if stop.is_raised() => {}
                Err(error) => {
                    self.sink.show(SinkState::Retrying, Some(&error.during("cannot set up its stream")))
                }
            }
            stop.sleep(backoff.next_delay());
        }
        None
    }

    fn deliver(&self, stream: &Stream, mut feed: StreamFeed) {
        let (sink, settings) = (&self.sink, &self.sink.settings);
        let deliver = || {
            let source = &self.instance.source(&settings.source)?.settings.source;
            let origin = Origin {
                name: settings.source.clone(),
                engine: source.engine(),
                database: source.database(),
            };
            let (id, directory) = (format!("stream-{:016x}", stream.audience.0), Some(&*sink.directory));
            let mut context = settings.plan.context(
                id,
                origin,
                directory,
                sink.refusals.clone(),
                sink.clone(),
                feed.stop_flag(),
            );
            context.lease = sink.lease.lock().clone().map(|lease| Arc::new(move || lease.is_valid()) as _);
            Delivery::new(&settings.plan, &context)?.run(&mut feed, &mut &**sink)
        };
        let panicked = |_| {
            Err(Error::failed("delivery met a bug in Rowcast").with_fix("report it, with the server's log"))
        };
        let failure = catch_unwind(AssertUnwindSafe(deliver)).unwrap_or_else(panicked).err();
        if let Some(error) = failure.and_then(|error| feed.halt(error)) {
            tracing::error!(sink = settings.name, cause = error.cause, fix = error.fix, "sink stopped");
        }
    }
}

impl ServedSink {
    /// Also logs it, if it is news.
    fn show(&self, state: SinkState, error: Option<&Error>) {
        let status = (state, error.cloned());
        if std::mem::replace(&mut *self.status.lock(), status.clone()) == status {
            return;
        }
        let sink = &self.settings.name;
        match error {
            Some(error) => tracing::warn!(sink, cause = error.cause, fix = error.fix, "not delivering"),
            None if state == SinkState::Delivering => {
                tracing::info!(sink, destination = self.settings.plan.destination.name(), "delivering");
            }
            None => {}
        }
    }
}

impl Watcher for &ServedSink {
    fn delivering(&mut self) {
        self.show(SinkState::Delivering, None);
    }

    fn failed(&mut self, error: &Error) -> bool {
        self.show(SinkState::Retrying, Some(error));
        true
    }
}

impl Notices for ServedSink {
    fn notice(&self, finding: &Finding) {
        let sink = &self.settings.name;
        match finding.level {
            Level::Ok => tracing::info!(sink, detail = finding.message, "notice"),
            _ => tracing::warn!(sink, cause = finding.message, fix = finding.fix, "warning"),
        }
    }
}
