//! Asks the databases how they stand, on threads of its own, and seldom while nobody is looking.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rowcast_model::{Error, Result};
use rowcast_sites::inspect::{Survey, survey};
use rowcast_streams::Instance;

use crate::charts::{Charts, SAMPLE_EVERY};
use crate::{Activity, Link, ManagedSite, spawn};

/// A database that is down takes one of them until its timeout.
const MAX_THREADS: usize = 4;
const THREADS_FOR_RETRIES: usize = 2;
const WATCHED_FOR: Duration = Duration::from_secs(10);
const SITE_WHILE_WATCHED: Duration = Duration::from_secs(2);
const SITE_UNWATCHED: Duration = Duration::from_secs(30);
const SOURCE_WHILE_WATCHED: Duration = Duration::from_secs(15);
/// The pause after a look is at least this many times as long as the look.
const REST: u32 = 10;

#[derive(Clone)]
pub struct SiteStanding {
    pub site: Arc<dyn ManagedSite>,
    /// The last that succeeded, with the engine and the database's name.
    pub survey: Option<Arc<(Survey, &'static str, String)>>,
    /// Why the last one failed.
    pub error: Option<Error>,
    pub activity: Activity,
}

impl SiteStanding {
    pub fn is_up(&self) -> bool {
        self.survey.is_some() && self.error.is_none()
    }
}

#[derive(Clone, PartialEq)]
enum Subject {
    Site(usize),
    Source(String),
}

struct Probe {
    subject: Subject,
    /// When the last look ended, and the least pause after it.
    last: Option<(Instant, Duration)>,
    has_failed: bool,
}

#[derive(Default)]
struct State {
    /// One that a thread works on is not here.
    probes: Vec<Probe>,
    /// What to look at again at once.
    stale: Vec<Subject>,
    retries_running: usize,
    sites: Vec<SiteStanding>,
    held_bytes: BTreeMap<String, u64>,
    watched_at: Option<Instant>,
    is_stopped: bool,
}

#[derive(Default)]
pub struct Monitor {
    state: Mutex<State>,
    changed: Condvar,
    pub(crate) charts: Mutex<Charts>,
}

impl Monitor {
    pub(crate) fn start(instance: &Arc<Instance>, sites: &[Arc<dyn ManagedSite>]) -> Result<Arc<Self>> {
        let sources = instance.sources().into_iter().map(|source| Subject::Source(source.name));
        let subjects = (0..sites.len()).map(Subject::Site).chain(sources);
        let probes = Vec::from_iter(subjects.map(|subject| Probe { subject, last: None, has_failed: false }));
        let unknown = |site: &Arc<dyn ManagedSite>| SiteStanding {
            site: site.clone(),
            survey: None,
            error: None,
            activity: Activity::default(),
        };
        let threads = probes.len().min(MAX_THREADS);
        let state =
            Mutex::new(State { probes, sites: sites.iter().map(unknown).collect(), ..State::default() });
        let monitor = Arc::new(Self { state, ..Self::default() });
        for work in
            std::iter::repeat_n(Self::probe as fn(&Self, &Instance), threads).chain([Self::sample as _])
        {
            let (own, instance) = (monitor.clone(), instance.clone());
            spawn("monitor", move || work(&own, &instance)).inspect_err(|_| monitor.stop())?;
        }
        Ok(monitor)
    }

    pub(crate) fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_all();
    }

    /// Says that someone is looking, so that what follows is fresher.
    pub fn note_watcher(&self) {
        self.state.lock().watched_at = Some(Instant::now());
        self.changed.notify_all();
    }

    /// For a site that has just been changed.
    pub(crate) fn look_again(&self, name: &str) {
        let mut state = self.state.lock();
        let site = state.sites.iter().position(|standing| standing.site.name() == name).map(Subject::Site);
        let site = site.filter(|site| !state.stale.contains(site));
        state.stale.extend(site);
        self.changed.notify_all();
    }

    pub fn sites(&self) -> Vec<SiteStanding> {
        let sites = self.state.lock().sites.clone();
        sites
            .into_iter()
            .map(|standing| SiteStanding { activity: standing.site.activity(), ..standing })
            .collect()
    }

    pub fn held_bytes(&self, source: &str) -> Option<u64> {
        self.state.lock().held_bytes.get(source).copied()
    }

    fn sample(&self, instance: &Instance) {
        loop {
            let sites = self.sites();
            self.charts.lock().sample(instance, &sites);
            let mut state = self.state.lock();
            self.changed.wait_while_for(&mut state, |state| !state.is_stopped, SAMPLE_EVERY);
            if state.is_stopped {
                return;
            }
        }
    }

    fn probe(&self, instance: &Instance) {
        let mut state = self.state.lock();
        while !state.is_stopped {
            let now = Instant::now();
            let next = state
                .probes
                .iter()
                .enumerate()
                .filter_map(|(place, probe)| Some((state.due(probe, now)?, place)));
            match next.min() {
                Some((due, place)) if due <= now => {
                    let probe = state.probes.swap_remove(place);
                    state.stale.retain(|subject| *subject != probe.subject);
                    state.retries_running += usize::from(probe.has_failed);
                    let has_failed = !look(&mut state, instance, &probe.subject);
                    state.retries_running -= usize::from(probe.has_failed);
                    let rest = if has_failed { Duration::ZERO } else { now.elapsed() * REST };
                    state.probes.push(Probe { last: Some((Instant::now(), rest)), has_failed, ..probe });
                }
                Some((due, _)) => drop(self.changed.wait_until(&mut state, due)),
                None => self.changed.wait(&mut state),
            }
        }
    }
}

impl State {
    fn due(&self, probe: &Probe, now: Instant) -> Option<Instant> {
        if probe.has_failed && self.retries_running >= THREADS_FOR_RETRIES {
            return None;
        }
        let is_watched = self.watched_at.is_some_and(|at| now < at + WATCHED_FOR);
        let pause = match (&probe.subject, is_watched) {
            (Subject::Site(_), true) => SITE_WHILE_WATCHED,
            (Subject::Site(_), false) => SITE_UNWATCHED,
            (Subject::Source(name), true) if !self.held_bytes.contains_key(name) => SITE_WHILE_WATCHED,
            (Subject::Source(_), true) => SOURCE_WHILE_WATCHED,
            (Subject::Source(_), false) => return None,
        };
        let last = probe.last.filter(|_| !self.stale.contains(&probe.subject));
        Some(last.map_or(now, |(ended, rest)| ended + pause.max(rest)))
    }
}

/// Returns whether the database answered.
fn look(state: &mut MutexGuard<'_, State>, instance: &Instance, subject: &Subject) -> bool {
    match subject {
        Subject::Site(place) => {
            let site = state.sites[*place].site.clone();
            let ask = || site.with(Link::Own, |db| Ok(Arc::new((survey(db)?, db.engine(), db.location()))));
            let found = MutexGuard::unlocked(state, ask);
            let standing = &mut state.sites[*place];
            standing.error = found.map(|survey| standing.survey = Some(survey)).err();
            standing.error.is_none()
        }
        Subject::Source(name) => {
            let held = MutexGuard::unlocked(state, || instance.held_bytes(name));
            match held {
                Ok(Some(bytes)) => state.held_bytes.insert(name.clone(), bytes),
                _ => state.held_bytes.remove(name),
            };
            held.is_ok()
        }
    }
}
