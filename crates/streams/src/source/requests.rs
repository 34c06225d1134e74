//! Work that other threads ask of a source's capture thread, which does it between two steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Session};
use rowcast_model::{Error, ErrorKind, Result};

use super::{Answer, Errand, ServedSource, SourceState};

pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A pause may be short, while a reader acknowledges.
const PAUSE_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Request {
    pub errand: Errand,
    /// Taken by the capture thread to do the work, or by the asker to withdraw it.
    is_claimed: Arc<AtomicBool>,
    answers: Sender<Result<Answer>>,
}

impl Request {
    /// An error breaks the session.
    pub fn run(self, source: &ServedSource, session: &mut dyn Session, capture: &mut Capture) -> Result<()> {
        if self.is_claimed.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let outcome = self.errand.run(session, capture).and_then(|answer| {
            capture.writer.sync()?;
            source.publish_notes(capture).map(|()| answer)
        });
        self.answer(outcome.clone().and_then(|answer| answer));
        outcome.map(drop)
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_claimed.load(Ordering::SeqCst)
    }

    pub fn answer(&self, answer: Result<Answer>) {
        // The asker may have gone.
        let _ = self.answers.send(answer);
    }
}

/// Comes once what the work did is durable. Dropping it withdraws the request.
pub(crate) struct Reply {
    receiver: Receiver<Result<Answer>>,
    is_claimed: Arc<AtomicBool>,
}

impl Reply {
    pub(super) fn to(errand: Errand) -> (Request, Self) {
        let ((answers, receiver), is_claimed) = (mpsc::channel(), Arc::<AtomicBool>::default());
        (Request { errand, is_claimed: is_claimed.clone(), answers }, Self { receiver, is_claimed })
    }

    pub fn wait(&self, timeout: Duration) -> Option<Result<Answer>> {
        match self.receiver.recv_timeout(timeout) {
            Ok(outcome) => Some(outcome),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(Error::new(ErrorKind::Busy, "capture was cut short").with_fix("try again")))
            }
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.is_claimed.store(true, Ordering::SeqCst);
    }
}

impl ServedSource {
    /// The request waits for as long as the source is down.
    pub fn submit(&self, errand: Errand) -> Reply {
        let (request, reply) = Reply::to(errand);
        let mut requests = self.requests.lock();
        requests.retain(|request| !request.is_withdrawn());
        requests.push(request);
        // An idle session may be parked between two looks at its database.
        self.capture_thread.get().into_iter().for_each(std::thread::Thread::unpark);
        reply
    }

    /// For work that is asked for again and again until it is seen to be done.
    pub fn send_if_idle(&self, errand: Errand) {
        let mut requests = self.requests.lock();
        if requests.is_empty() {
            requests.push(Request { errand, is_claimed: Arc::default(), answers: mpsc::channel().0 });
        }
    }

    /// The requests that are for another instance's capture thread.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock())
    }

    /// An error from the wait means that the work was not done, unless another instance had begun it.
    pub fn ask(&self, errand: Errand) -> Result<Answer> {
        self.require_connected()?;
        let (reply, asked_at) = (self.submit(errand), Instant::now());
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
