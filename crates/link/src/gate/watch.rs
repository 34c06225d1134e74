//! One thread looks at a parent for all the children that wait for news of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use rowcast_sites::{News, SiteId, Standpoint, note_contact};
use tokio::sync::watch;

use super::ParentDatabase;

const LOOK_EVERY: Duration = Duration::from_millis(150);
const LOOK_AFTER_A_FAILURE: Duration = Duration::from_secs(5);
const NOTE_CONTACT_EVERY: Duration = Duration::from_secs(60);
/// With no child waiting for this long, the looks end until one does.
const LONGEST_IDLING: Duration = Duration::from_secs(30);

pub struct Watch(Arc<Shared>);

struct Shared {
    database: Arc<dyn ParentDatabase>,
    stop: StopFlag,
    /// The last look, with when it began. No news means that it failed.
    seen: watch::Sender<(Instant, Option<News>)>,
    /// How many requests of each child wait. `None` while no thread looks.
    waiting: Mutex<Option<BTreeMap<SiteId, usize>>>,
}

struct Waiting<'a>(&'a Shared, SiteId);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(waiting) = &mut *self.0.waiting.lock() {
            waiting.entry(self.1).and_modify(|requests| *requests -= 1);
            waiting.retain(|_, requests| *requests > 0);
        }
    }
}

impl Watch {
    pub fn new(database: Arc<dyn ParentDatabase>, stop: StopFlag) -> Self {
        Self(Arc::new(Shared {
            database,
            stop,
            seen: watch::Sender::new((Instant::now(), None)),
            waiting: Mutex::new(None),
        }))
    }

    /// A look that fails counts as news, so that the child's sync finds out why.
    pub async fn wait(&self, child: SiteId, has: Standpoint) -> Result<()> {
        let (since, _waiting, mut seen) = (Instant::now(), self.enter(child)?, self.0.seen.subscribe());
        // An earlier look may be behind the child itself.
        let has_news = |(at, news): &(Instant, Option<News>)| {
            *at > since && news.as_ref().is_none_or(|news| news.is_for(child, has))
        };
        seen.wait_for(has_news).await.map(drop).map_err(|_| Error::stopped())
    }

    fn enter(&self, child: SiteId) -> Result<Waiting<'_>> {
        let mut waiting = self.0.waiting.lock();
        if waiting.is_none() {
            let shared = self.0.clone();
            let thread = std::thread::Builder::new().name("news".into()).spawn(move || shared.look());
            thread.map_err(|error| Error::io("start a thread", &error))?;
        }
        *waiting.get_or_insert_default().entry(child).or_default() += 1;
        Ok(Waiting(&self.0, child))
    }
}

impl Shared {
    fn look(&self) {
        let (mut news, mut needed_at, mut noted_at) = (None, Instant::now(), Instant::now());
        while !self.stop.is_raised() {
            let children = {
                let mut waiting = self.waiting.lock();
                let children = Vec::from_iter(waiting.iter().flat_map(BTreeMap::keys).copied());
                if !children.is_empty() {
                    needed_at = Instant::now();
                } else if needed_at.elapsed() > LONGEST_IDLING {
                    return *waiting = None;
                }
                children
            };
            let began = Instant::now();
            let looked = self.database.with(|db| {
                if noted_at.elapsed() > NOTE_CONTACT_EVERY {
                    note_contact(db, &children)?;
                    noted_at = began;
                }
                News::after(news.as_ref(), db)
            });
            news = looked.ok();
            self.seen.send_replace((began, news.clone()));
            self.stop.sleep(if news.is_some() { LOOK_EVERY } else { LOOK_AFTER_A_FAILURE });
        }
    }
}
