//! Runs the syncs and cleanups of a config's sites, on a few threads that they share.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rowcast_capture::{Level, StopFlag};
use rowcast_link::Gate;
use rowcast_manager::ManagedSite;
use rowcast_model::{ByteSize, Error, Result};
use rowcast_sites::{Journals, SyncReport};
use tracing::{info, warn};

use super::connections::Connections;
use super::served::Served;
use super::{Folders, Follower, Upstream, sync};
use crate::sources::Location;

const THREADS: usize = 4;
/// A try at a site that is down may take until a timeout, so the others keep some threads to themselves.
const THREADS_FOR_RETRIES: usize = 2;
/// A server that is restarted more often than it cleans up must clean up all the same.
const FIRST_CLEANUP_WITHIN: Duration = Duration::from_secs(600);
/// How often a site that another instance runs is tried for.
const CLAIM_EVERY: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct SiteSettings {
    pub name: String,
    pub location: Location,
    pub parent: Option<Upstream>,
    pub archive: Option<Location>,
    pub max_package_size: ByteSize,
    /// Each with the pause between its runs.
    pub tasks: Vec<(Task, Duration)>,
}

pub enum Task {
    Sync(Follower),
    Folders(Folders),
    CleanUp,
}

/// Dropping it stops the work, and waits for that.
pub struct Schedules {
    /// For the children of these sites to call.
    pub gate: Arc<Gate>,
    pub sites: Vec<Arc<dyn ManagedSite>>,
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    connections: Arc<Connections>,
    stop: StopFlag,
    is_ours: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

struct Queue {
    /// A site that a thread works on is not here, so its tasks never overlap.
    waiting: Vec<Site>,
    retries_running: usize,
}

struct Site {
    name: String,
    location: Location,
    served: Arc<Served>,
    jobs: Vec<Job>,
    last_sync: Option<SyncReport>,
}

struct Job {
    task: Task,
    every: Duration,
    due: Instant,
    has_run: bool,
    failure: Option<Error>,
    failures: u32,
}

impl Schedules {
    /// `is_ours` says whether this instance of a cluster is the one to run a site's tasks.
    pub fn start(
        sites: Vec<SiteSettings>,
        is_ours: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let stop = StopFlag::default();
        let connections = Arc::new(Connections::new(stop.clone()));
        let waiting = Vec::from_iter(sites.into_iter().map(|site| Site::new(site, &connections)));
        let gate = Arc::new(Gate::new(waiting.iter().map(|site| site.served.clone() as _).collect(), &stop));
        let (sites, thread_count) =
            (waiting.iter().map(|site| site.served.clone() as _).collect(), waiting.len().min(THREADS));
        let queue = Mutex::new(Queue { waiting, retries_running: 0 });
        let shared = Arc::new(Shared {
            queue,
            changed: Condvar::new(),
            connections,
            stop,
            is_ours: Box::new(is_ours),
        });
        let mut schedules = Self { gate, sites, shared, threads: Vec::new() };
        for _ in 0..thread_count {
            let shared = Arc::clone(&schedules.shared);
            let thread = std::thread::Builder::new().name("sites".into()).spawn(move || shared.work());
            schedules.threads.push(thread.map_err(|error| Error::io("start a thread", &error))?);
        }
        Ok(schedules)
    }
}

impl Drop for Schedules {
    fn drop(&mut self) {
        // Under the lock, so that no thread is between its look at the flag and its wait.
        let queue = self.shared.queue.lock();
        self.shared.stop.raise();
        self.shared.changed.notify_all();
        drop(queue);
        for thread in self.threads.drain(..) {
            // A panic has been printed already.
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn work(&self) {
        let mut queue = self.queue.lock();
        while !self.stop.is_raised() {
            let now = Instant::now();
            match queue.next() {
                Some(Turn { due, site, job, is_retry }) if due <= now => {
                    let mut site = queue.waiting.swap_remove(site);
                    queue.retries_running += usize::from(is_retry);
                    parking_lot::MutexGuard::unlocked(&mut queue, || site.run(job, self));
                    queue.retries_running -= usize::from(is_retry);
                    queue.waiting.push(site);
                    self.changed.notify_all();
                }
                next => {
                    let wait = next.map_or(LONGEST_WAIT, |turn| LONGEST_WAIT.min(turn.due - now));
                    self.changed.wait_for(&mut queue, wait);
                    parking_lot::MutexGuard::unlocked(&mut queue, || self.connections.close_unused());
                }
            }
        }
    }
}

struct Turn {
    due: Instant,
    site: usize,
    job: usize,
    is_retry: bool,
}

impl Queue {
    fn next(&self) -> Option<Turn> {
        let turns = self.waiting.iter().enumerate().flat_map(|(site, Site { jobs, .. })| {
            let turn = move |(job, Job { due, failures, .. }): (usize, &Job)| Turn {
                due: *due,
                site,
                job,
                is_retry: *failures > 0,
            };
            jobs.iter().enumerate().map(turn)
        });
        turns
            .filter(|turn| !turn.is_retry || self.retries_running < THREADS_FOR_RETRIES)
            .min_by_key(|turn| turn.due)
    }
}

impl Site {
    fn new(settings: SiteSettings, connections: &Arc<Connections>) -> Self {
        let served = Arc::new(Served::new(&settings, connections));
        let SiteSettings { name, location, tasks, .. } = settings;
        let job = |(task, every): (Task, Duration)| {
            let delay = match task {
                Task::Sync(_) | Task::Folders(_) => Duration::ZERO,
                Task::CleanUp => every.min(FIRST_CLEANUP_WITHIN),
            };
            Job { task, every, due: Instant::now() + delay, has_run: false, failure: None, failures: 0 }
        };
        Self { name, location, served, jobs: tasks.into_iter().map(job).collect(), last_sync: None }
    }

    fn run(&mut self, job: usize, shared: &Shared) {
        let Some(job) = self.jobs.get_mut(job) else { return };
        if !(shared.is_ours)(&self.name) {
            (job.due, job.failure, job.failures) = (Instant::now() + CLAIM_EVERY, None, 0);
            return self.served.activity.lock().failures.clear();
        }
        let (site, task) = (self.name.as_str(), job.task.name());
        let result = match &mut job.task {
            Task::Sync(follower) => follower.take_turn(&self.location, &shared.connections).map(|synced| {
                synced.iter().for_each(|synced| log_sync(site, self.last_sync.as_ref(), synced));
                synced.iter().for_each(|synced| self.served.count(synced));
                self.last_sync = synced.or(self.last_sync.take());
            }),
            Task::Folders(folders) => {
                shared.connections.with(&self.location, &mut |db| folders.tend(site, &mut **db))
            }
            Task::CleanUp => self.served.clean_up(None).map(|done| {
                if done.archived + done.moved > 0 {
                    info!(site, archived = done.archived, moved = done.moved, kept = done.kept, "cleaned up");
                }
            }),
        };
        match result {
            Ok(()) if job.failure.take().is_some() => info!(site, "{task} works again"),
            Ok(()) if !job.has_run => info!(site, "{task} works"),
            Ok(()) => {}
            Err(_) if shared.stop.is_raised() => return,
            Err(error) if job.failure.as_ref() == Some(&error) => {}
            Err(error) => {
                warn!(site, fix = error.fix, "{task} failed, and will be tried again: {}", error.cause);
                job.failure = Some(error);
            }
        }
        job.has_run = true;
        job.failures = if job.failure.is_some() { job.failures.saturating_add(1) } else { 0 };
        job.due =
            Instant::now() + if job.failures == 0 { job.every } else { sync::retry_pause(job.failures) };
        let failure =
            |job: &Job| Some(job.failure.clone()?.during(format_args!("{} failed", job.task.name())));
        self.served.activity.lock().failures = self.jobs.iter().filter_map(failure).collect();
    }
}

impl Task {
    fn name(&self) -> String {
        match self {
            Self::Sync(Follower { journals: Journals::Only(names), .. }) => {
                format!("the sync of {}", names.join(", "))
            }
            Self::Sync(_) => "the sync".into(),
            Self::Folders(folders) => {
                format!("the exchange of files with site {}", folders.settings.neighbour)
            }
            Self::CleanUp => "the cleanup".into(),
        }
    }
}

fn log_sync(site: &str, before: Option<&SyncReport>, synced: &SyncReport) {
    if sync::has_moved(synced) {
        let (down, up) = (&synced.down, &synced.up);
        info!(
            site,
            received = down.received,
            sent = up.received,
            conflicts = down.conflicts + up.conflicts,
            "synced"
        );
    }
    for finding in sync::news(before, synced) {
        match finding.level {
            Level::Ok => info!(site, "{}", finding.message),
            _ => warn!(site, fix = finding.fix, "{}", finding.message),
        }
    }
}
