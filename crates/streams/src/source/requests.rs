//! Work that other threads ask of a source's capture thread, which does it between two steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Session};
use rowcast_model::{Error, ErrorKind, Result};

use super::{ServedSource, SourceState};

pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A pause may be short, while a reader acknowledges.
const PAUSE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    AtOnce,
    /// Once the log has all that was committed when it was asked.
    CaughtUp,
}

type Work = Box<dyn FnOnce(&ServedSource, &mut dyn Session, &mut Capture) -> Result<()> + Send>;

pub(super) struct Request {
    pub when: When,
    /// Taken by the capture thread to do the work, or by the asker to withdraw it.
    is_claimed: Arc<AtomicBool>,
    work: Work,
}

impl Request {
    /// An error breaks the session.
    pub fn run(self, source: &ServedSource, session: &mut dyn Session, capture: &mut Capture) -> Result<()> {
        if self.is_claimed.swap(true, Ordering::SeqCst) {
            Ok(())
        } else {
            (self.work)(source, session, capture)
        }
    }
}

/// Comes once what the work did is durable. Dropping it withdraws the request.
pub(crate) struct Reply<T> {
    receiver: Receiver<Result<T>>,
    is_claimed: Arc<AtomicBool>,
}

impl<T> Reply<T> {
    pub fn wait(&self, timeout: Duration) -> Option<Result<T>> {
        match self.receiver.recv_timeout(timeout) {
            Ok(outcome) => Some(outcome),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(Error::new(ErrorKind::Busy, "capture was cut short").with_fix("try again")))
            }
        }
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        self.is_claimed.store(true, Ordering::SeqCst);
    }
}

impl ServedSource {
    /// The request waits for as long as the source is down.
    pub fn submit<T: Send + 'static>(
        &self,
        when: When,
        work: impl FnOnce(&mut dyn Session, &mut Capture) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let (sender, receiver) = mpsc::channel();
        let work: Work = Box::new(move |source, session, capture| {
            let outcome = work(session, capture).and_then(|answer| {
                capture.writer.sync()?;
                source.publish_notes(capture)?;
                Ok(answer)
            });
            let failure = outcome.as_ref().err().cloned();
            // The asker may have gone.
            let _ = sender.send(outcome);
            failure.map_or(Ok(()), Err)
        });
        let is_claimed = Arc::<AtomicBool>::default();
        let mut requests = self.requests.lock();
        requests.retain(|request| !request.is_claimed.load(Ordering::SeqCst));
        requests.push(Request { when, is_claimed: is_claimed.clone(), work });
        // An idle session may be parked between two looks at its database.
        self.capture_thread.get().into_iter().for_each(std::thread::Thread::unpark);
        Reply { receiver, is_claimed }
    }

    /// For work that is asked for again and again until it is seen to be done.
    pub fn send_if_idle(
        &self,
        work: impl FnOnce(&mut dyn Session, &mut Capture) -> Result<()> + Send + 'static,
    ) {
        let mut requests = self.requests.lock();
        if requests.is_empty() {
            let work: Work = Box::new(|_, session, capture| work(session, capture));
            requests.push(Request { when: When::AtOnce, is_claimed: Arc::default(), work });
        }
    }

    /// An error from the wait means that the work was not done.
    pub fn ask<T: Send + 'static>(
        &self,
        when: When,
        work: impl FnOnce(&mut dyn Session, &mut Capture) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.require_connected()?;
        let (reply, asked_at) = (self.submit(when, work), Instant::now());
        loop {
            if let Some(outcome) = reply.wait(LOOK_EVERY) {
                return outcome;
            }
            let obstacle = self.obstacle(asked_at.elapsed());
            if let Some(error) = obstacle.filter(|_| !reply.is_claimed.swap(true, Ordering::SeqCst)) {
                return Err(error);
            }
        }
    }

    fn obstacle(&self, waited: Duration) -> Option<Error> {
        let status = self.status.lock();
        if !status.is_connected || (status.state == SourceState::Paused && waited > PAUSE_PATIENCE) {
            return Some(self.trouble(&status));
        }
        (waited > PATIENCE).then(|| {
            let cause =
                format!("capture of {:?} has not caught up within {} s", self.name(), PATIENCE.as_secs());
            Error::new(ErrorKind::Busy, cause).with_fix("try again when it has worked off its backlog")
        })
    }
}
