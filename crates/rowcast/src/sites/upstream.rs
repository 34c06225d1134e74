//! The other end of a sync: a database, or the parent's server.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_link::{Link, LinkSettings, Listener};
use rowcast_model::{ErrorKind, Result};
use rowcast_sites::engine::Database;
use rowcast_sites::{Journals, Outlook, SyncReport, Token, outlook, own_token, sync_remote};

use super::connections::Connections;
use crate::sources::Location;

/// With no news, a sync still tries parked changes again, lets the parent clean up, and reports.
const SYNC_A_BRANCH_EVERY: Duration = Duration::from_secs(3600);
const SYNC_A_DISTRIBUTOR_EVERY: Duration = Duration::from_secs(60);
/// A transfer that a restart of the server has lost is begun again at once.
const TRIES: usize = 3;

#[derive(Clone)]
pub enum Upstream {
    Database(Location),
    Server(Server),
}

#[derive(Clone)]
pub struct Server {
    pub link: Arc<Link>,
    /// In place of the one that the site has stored.
    pub token: Option<Token>,
}

pub fn is_server_url(url: &str) -> bool {
    let scheme = url.trim_start().split_once("://").unwrap_or_default().0;
    ["http", "https"].iter().any(|known| known.eq_ignore_ascii_case(scheme))
}

impl Upstream {
    /// Relative paths start at `directory`. It does not connect.
    pub fn new(url: &str, directory: &Path, token: Option<Token>, settings: LinkSettings) -> Result<Self> {
        if is_server_url(url) {
            return Ok(Self::Server(Server { link: Arc::new(Link::new(url, settings)?), token }));
        }
        Location::of_site(url, directory).map(Self::Database)
    }

    /// As one word of a command that a message suggests.
    pub fn shell_word(&self) -> String {
        match self {
            Self::Database(location) => location.shell_word(),
            Self::Server(_) => "PARENT_URL".into(),
        }
    }

    pub fn sync_once(&self, site: &mut dyn Database, journals: &Journals) -> Result<SyncReport> {
        let stop = StopFlag::default();
        match self {
            Self::Database(location) => rowcast_sites::sync(site, &mut *location.connect(&stop)?, journals),
            Self::Server(server) => server.sync(site, journals, &stop).map(|(synced, _)| synced),
        }
    }
}

impl Server {
    fn sync(
        &self,
        site: &mut dyn Database,
        journals: &Journals,
        stop: &StopFlag,
    ) -> Result<(SyncReport, Token)> {
        let token = self.token.clone().map_or_else(|| own_token(site, None), Ok)?;
        let synced = again_if_lost(|| {
            self.link.with_remote(&token, stop, |remote| sync_remote(site, remote, journals))
        })?;
        Ok((synced, token))
    }
}

pub fn again_if_lost<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..TRIES {
        match work() {
            Err(error) if error.kind == ErrorKind::Busy => {}
            outcome => return outcome,
        }
    }
    work()
}

/// One edge that is synced again and again. A server is called only when either end has news.
pub struct Follower {
    upstream: Upstream,
    pub journals: Journals,
    is_pushed_to: bool,
    listener: Option<Listener>,
    /// When the last sync began, and the site's terms then. `None` after a failure.
    last: Option<(Instant, u64)>,
}

impl Follower {
    /// Unless it `is_pushed_to`, every turn is a sync.
    pub fn new(upstream: Upstream, journals: Journals, is_pushed_to: bool) -> Self {
        Self { upstream, journals, is_pushed_to, listener: None, last: None }
    }

    /// `None` if there was nothing to sync.
    pub fn take_turn(&mut self, site: &Location, connections: &Connections) -> Result<Option<SyncReport>> {
        let server = match &self.upstream {
            Upstream::Database(other) => return connections.sync(site, other, &self.journals).map(Some),
            Upstream::Server(server) => server,
        };
        if self.is_pushed_to && self.listener.is_none() {
            self.listener = Some(Listener::start(server.link.clone())?);
        }
        let last =
            self.last.take().filter(|_| self.listener.as_ref().is_some_and(|listener| !listener.take_news()));
        connections.with(site, &mut |site| {
            let Outlook { has_pending, terms, has_children, .. } =
                outlook(&mut **site, None, &self.journals)?;
            let longest = if has_children { SYNC_A_DISTRIBUTOR_EVERY } else { SYNC_A_BRANCH_EVERY };
            if !has_pending && last.is_some_and(|(at, known)| known == terms && at.elapsed() < longest) {
                self.last = last;
                return Ok(None);
            }
            let began = Instant::now();
            // All news so far is this sync's.
            self.listener.as_ref().map(Listener::take_news);
            let (synced, token) = server.sync(&mut **site, &self.journals, connections.stop())?;
            self.listener.iter().for_each(|listener| listener.resume(token.clone(), synced.standpoint));
            self.last = Some((began, terms));
            Ok(Some(synced))
        })
    }
}
