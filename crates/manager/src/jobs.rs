//! Long work on a site. It runs on a thread of its own, so that it outlasts the request and the page.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use rowcast_model::{Error, ErrorKind, Result, UnixMicros};
use rowcast_streams::{Deed, Instance};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Monitor, spawn, time_text};

const MAX_RUNNING: usize = 4;
const KEPT_JOBS: usize = 50;

#[derive(Clone, Serialize)]
pub struct Job {
    id: u64,
    action: String,
    pub site: String,
    user: String,
    started: String,
    ended: Option<String>,
    /// Parts that are done and parts in all, where the work has parts.
    progress: Option<(usize, usize)>,
    result: Option<Value>,
    error: Option<Value>,
}

pub struct Jobs {
    instance: Arc<Instance>,
    monitor: Arc<Monitor>,
    /// The newest first.
    list: Mutex<VecDeque<Job>>,
}

pub type Progress<'a> = &'a dyn Fn(usize, usize);

impl Jobs {
    pub fn new(instance: Arc<Instance>, monitor: Arc<Monitor>) -> Self {
        Self { instance, monitor, list: Mutex::default() }
    }

    pub fn list(&self) -> Vec<Job> {
        self.list.lock().iter().cloned().collect()
    }

    /// The deed's target is the site.
    pub fn start(
        self: &Arc<Self>,
        deed: Deed,
        work: impl FnOnce(Progress<'_>) -> Result<Value> + Send + 'static,
    ) -> Result<Value> {
        let mut list = self.list.lock();
        let running = || list.iter().filter(|job| job.ended.is_none());
        if let Some(job) = running().find(|job| job.site == deed.target) {
            let cause = format!("the site {:?} is busy with job {}: {}", job.site, job.id, job.action);
            return Err(Error::new(ErrorKind::WrongState, cause).with_fix("wait until that has ended"));
        }
        if running().count() >= MAX_RUNNING {
            let cause = format!("{MAX_RUNNING} jobs are running, which is the limit");
            return Err(Error::new(ErrorKind::Busy, cause).with_fix("wait until one has ended"));
        }
        let (id, (ended, progress, result, error)) =
            (list.front().map_or(1, |job| job.id + 1), Default::default());
        let Deed { user, action, target: site, .. } = deed.clone();
        let job = Job {
            id,
            action,
            site,
            user,
            started: time_text(UnixMicros::now()),
            ended,
            progress,
            result,
            error,
        };
        let jobs = self.clone();
        spawn("job", move || jobs.run(id, deed, work))?;
        let answer = json!({ "job": job });
        list.push_front(job);
        if let Some(oldest) =
            list.iter().rposition(|job| job.ended.is_some()).filter(|_| list.len() > KEPT_JOBS)
        {
            list.remove(oldest);
        }
        Ok(answer)
    }

    fn run(&self, id: u64, deed: Deed, work: impl FnOnce(Progress<'_>) -> Result<Value>) {
        let progress = |done, total| self.update(id, |job| job.progress = Some((done, total)));
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&progress))).unwrap_or_else(|_| {
            Err(Error::failed("the job met a bug in Rowcast").with_fix("report it, with the server's log"))
        });
        self.monitor.look_again(&deed.target);
        let ending = Deed { action: format!("{} ended", deed.action), detail: format!("job {id}"), ..deed };
        self.instance.audit.record(&ending, outcome.as_ref().err().map(|error| error.cause.as_str()));
        self.update(id, |job| {
            job.ended = Some(time_text(UnixMicros::now()));
            match outcome {
                Ok(result) => job.result = Some(result),
                Err(error) => job.error = Some(json!({ "message": error.cause, "fix": error.fix })),
            }
        });
    }

    fn update(&self, id: u64, change: impl FnOnce(&mut Job)) {
        self.list.lock().iter_mut().find(|job| job.id == id).map(change);
    }
}
