//! Keeps one request open, which the parent answers as soon as it has something for this child.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use rowcast_model::{Error, Result};
use rowcast_sites::{Standpoint, Token};
use ureq::http::StatusCode;

use crate::Link;
use crate::dialler::SILENCE;

/// Each wait costs some 500 bytes.
const LONGEST_WAIT: Duration = Duration::from_secs(100);
const SHORTEST_WAIT: Duration = Duration::from_secs(10);
/// A link that drops every wait at once must not make the child spin.
const PAUSE_AFTER_A_BREAK: Duration = Duration::from_secs(1);

/// Its thread ends some time after it is dropped.
pub struct Listener {
    syncs: Sender<(Token, Standpoint)>,
    has_news: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(link: Arc<Link>) -> Result<Self> {
        let ((syncs, synced), has_news) = (channel(), Arc::new(AtomicBool::new(true)));
        let flag = has_news.clone();
        let thread =
            std::thread::Builder::new().name("listen".into()).spawn(move || listen(&link, &synced, &flag));
        thread.map(|_| Self { syncs, has_news }).map_err(|error| Error::io("start a thread", &error))
    }

    /// Whether the parent has called for a sync, or has been out of reach, since this was last asked.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, SeqCst)
    }

    /// To be told of every sync. After news it waits for that.
    pub fn resume(&self, token: Token, standpoint: Standpoint) {
        // Only a panic ends the thread, and that has been printed.
        let _ = self.syncs.send((token, standpoint));
    }
}

fn listen(link: &Link, synced: &Receiver<(Token, Standpoint)>, has_news: &Arc<AtomicBool>) {
    let mut wait = LONGEST_WAIT;
    while let Ok(mut last) = synced.recv() {
        while Arc::strong_count(has_news) > 1 {
            last = synced.try_iter().last().unwrap_or(last);
            let ((token, Standpoint { cut, plan_token }), began) = (&last, Instant::now());
            let route = format!("news?cut={}&plan={plan_token}&seconds={}", cut.0, wait.as_secs());
            match link.dialler.ask(token, &route, None, wait + SILENCE).map(|reply| reply.status) {
                Ok(StatusCode::NO_CONTENT) => {
                    wait = LONGEST_WAIT.min(wait + Duration::from_secs(1));
                    continue;
                }
                Ok(_) => {}
                // A proxy or a NAT may drop what is quiet for so long.
                Err(_) if began.elapsed() > SHORTEST_WAIT => {
                    wait = SHORTEST_WAIT.max(wait.min(began.elapsed()) / 2)
                }
                Err(_) => std::thread::sleep(PAUSE_AFTER_A_BREAK.mul_f64(0.5 + fastrand::f64())),
            }
            // A sync that has ended meanwhile may have had this news.
            match synced.try_iter().last() {
                Some(later) => last = later,
                None => {
                    has_news.store(true, SeqCst);
                    break;
                }
            }
        }
    }
}
