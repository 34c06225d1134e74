//! Several hosts in one URL, of which one is the primary.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rowcast_model::{Error, ErrorKind, Result};

const LOOK_EVERY: Duration = Duration::from_secs(5);

/// The settings of a connection, which may name several hosts.
pub trait HostList: Sized {
    type Host: PartialEq;

    /// Never empty.
    fn hosts(&self) -> &[Self::Host];

    fn narrowed_to(&self, host: &Self::Host) -> Self;

    fn has_several_hosts(&self) -> bool {
        self.hosts().len() > 1
    }

    fn each_host(&self) -> Vec<Self> {
        self.hosts().iter().map(|host| self.narrowed_to(host)).collect()
    }

    fn each_host_but(&self, one: &Self) -> Vec<Self> {
        self.each_host().into_iter().filter(|other| other.hosts() != one.hosts()).collect()
    }
}

/// Asks all at once, so that those that are down cost one timeout together.
pub fn ask_each<H: Sync, T: Send>(hosts: &[H], ask: impl Fn(&H) -> Result<T> + Sync) -> Vec<Result<T>> {
    let ask = &ask;
    std::thread::scope(|scope| {
        let start = |host| std::thread::Builder::new().spawn_scoped(scope, move || ask(host));
        let answer = |thread: std::io::Result<std::thread::ScopedJoinHandle<'_, Result<T>>>| {
            let thread = thread.map_err(|error| Error::io("start a thread", &error))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        Vec::from_iter(hosts.iter().map(start)).into_iter().map(answer).collect()
    })
}

/// From why each host will not do. It is worth retrying unless all have refused us for good.
pub fn no_primary(reasons: Vec<Error>) -> Error {
    if reasons.iter().any(|reason| reason.kind == ErrorKind::Stopped) {
        return Error::stopped();
    }
    let is_final = |reason: &&Error| !matches!(reason.kind, ErrorKind::Unreachable | ErrorKind::Busy);
    let refusals = Vec::from_iter(reasons.iter().filter(is_final));
    let mut causes = Vec::from_iter(reasons.iter().map(|reason| reason.cause.as_str()));
    causes.dedup();
    let kind = if refusals.len() == reasons.len() { ErrorKind::Failed } else { ErrorKind::Unreachable };
    let fix = refusals.iter().find_map(|refusal| refusal.fix.as_deref());
    Error::new(kind, format!("no host of the URL answers as the primary: {}", causes.join("; ")))
        .with_fix(fix.unwrap_or("start the primary or promote a replica, and check that the URL lists it"))
}

/// Watches the other hosts for a reason to connect anew. A primary that is replaced but left running does not
/// hang up: it only has nothing more to say.
pub struct Lookout {
    news: &'static str,
    is_sighted: Arc<AtomicBool>,
    /// Dropping it ends the thread.
    _thread: mpsc::Sender<()>,
}

impl Lookout {
    pub const NEW_PRIMARY: &str = "another host of the URL has become a primary";

    /// `news` is the cause of the error that `check` gives while `look` says yes.
    pub fn start(news: &'static str, look: impl Fn() -> bool + Send + 'static) -> Result<Self> {
        let (keep_running, running) = mpsc::channel();
        let lookout = Self { news, is_sighted: Arc::default(), _thread: keep_running };
        let is_sighted = lookout.is_sighted.clone();
        let watch = move || {
            while running.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                is_sighted.store(look(), Ordering::Relaxed);
            }
        };
        let thread = std::thread::Builder::new().name("lookout".into()).spawn(watch);
        thread.map(|_| lookout).map_err(|error| Error::io("start a thread", &error))
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.is_sighted.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Unreachable, self.news)),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_may_come_back_is_worth_waiting_for() {
        let refused = || Error::failed("wrong password").with_fix("mend it");
        let down = Error::new(ErrorKind::Unreachable, "b is down");
        let error = no_primary(vec![refused(), down]);
        assert_eq!((error.kind, error.fix.as_deref()), (ErrorKind::Unreachable, Some("mend it")));
        assert!(error.cause.ends_with("wrong password; b is down"), "{error}");
        assert_eq!(no_primary(vec![refused(), refused()]).kind, ErrorKind::Failed);
        assert_eq!(no_primary(vec![refused(), Error::stopped()]).kind, ErrorKind::Stopped);
    }
}
