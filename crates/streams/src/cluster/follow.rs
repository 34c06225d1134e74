//! The thread that watches a cluster's catalog, and tells it what goes on here.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowcast_cluster::{Cluster, Lease, Pulse, Role, View, to_json};
use rowcast_model::Result;

use super::errands::Errands;
use crate::Instance;
use crate::source::ServedSource;

const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// While another instance's log grows, or an errand is under way.
const BUSY_PAUSE: Duration = Duration::from_millis(20);
const COMPARE_EVERY: Duration = Duration::from_secs(2);

struct Follower<'a> {
    instance: &'a Instance,
    cluster: &'a Cluster,
    errands: Errands,
    /// What was last said of each source, and under "" of this instance, and under which lease.
    told: HashMap<&'a str, (i64, String)>,
    /// When a standby last compared its replica with the primary, and how far that was.
    primary: (Instant, i64),
    is_replica_behind: bool,
}

pub(crate) fn follow(instance: &Instance) {
    let Some(cluster) = &instance.cluster else { return };
    let (errands, told) = Default::default();
    let (mut follower, mut last_failure) = (
        Follower { instance, cluster, errands, told, primary: (Instant::now(), 0), is_replica_behind: false },
        None,
    );
    while !instance.stop.is_raised() {
        let outcome = follower.take_turn();
        let pause = if outcome == Ok(true) { BUSY_PAUSE } else { IDLE_PAUSE };
        let failure = outcome.err();
        if let Some(error) = &failure {
            if failure != last_failure {
                tracing::warn!(cause = error.cause, fix = error.fix, "cannot follow the cluster's catalog");
            }
            // They show whether this instance is offline. An error would be the one just met.
            instance.sources.iter().for_each(|source| drop(instance.show_shared(cluster, source)));
        }
        last_failure = failure;
        std::thread::park_timeout(pause);
    }
}

impl<'a> Follower<'a> {
    /// Returns whether more is likely to come soon.
    ///
    /// An answer is stored after the status that it led to, and that after the log. So each is read in the
    /// opposite order, and whoever gets an answer finds its effects.
    fn take_turn(&mut self) -> Result<bool> {
        let (instance, cluster) = (self.instance, self.cluster);
        let (pulse, view) = self.pulse()?;
        instance.refresh_to(cluster, pulse.outline.revisions, view).map(drop)?;
        let mut has_grown = false;
        for source in &instance.sources {
            let known = source.shared.as_ref().map(|shared| shared.version());
            if pulse.logs.get(source.name()).copied() > known {
                has_grown |= !source.is_captured_here();
                instance.refresh_source(cluster, source, view)?;
            } else {
                instance.show_shared(cluster, source)?;
            }
        }
        let Ok(lease) = cluster.lease() else { return Ok(has_grown) };
        self.errands.collect_answers();
        instance.sources.iter().try_for_each(|source| self.tell_status(&lease, source))?;
        self.errands.exchange(instance, cluster, &lease, pulse.errands)?;
        if let Some(activity) = instance.activity() {
            self.tell("", &lease, to_json(&activity)?, |text| cluster.tell_activity(&lease, text))?;
        }

        Ok(has_grown || self.errands.is_busy())
    }

    fn tell_status(&mut self, lease: &Lease, source: &'a ServedSource) -> Result<()> {
        let is_held = source.status.lock().lease.as_ref().is_some_and(|held| held.epoch == lease.epoch);
        let Some(shared) = source.shared.as_ref().filter(|_| is_held) else { return Ok(()) };
        self.tell(source.name(), lease, source.status_text()?, |text| shared.tell_status(lease, text))
    }

    fn tell(
        &mut self,
        subject: &'a str,
        lease: &Lease,
        text: String,
        store: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        let news = (lease.epoch, text);
        if self.told.remove(subject).as_ref() != Some(&news) {
            store(&news.1)?;
        }
        self.told.insert(subject, news);
        Ok(())
    }

    /// A standby looks at the primary now and then, and stays with it while its replica is down or stuck.
    fn pulse(&mut self) -> Result<(Pulse, View)> {
        let (cluster, watched) = (self.cluster, self.cluster.pulse(View::Watched));
        if cluster.role() == Role::Primary || cluster.lease().is_err() {
            return Ok((watched?, View::Watched));
        }
        let (compared_at, progress) = self.primary;
        if compared_at.elapsed() >= COMPARE_EVERY {
            let is_behind = !watched.as_ref().is_ok_and(|pulse| pulse.outline.progress >= progress);
            if is_behind && !self.is_replica_behind {
                tracing::warn!(
                    "the catalog's replica is down or behind, so this standby watches the primary"
                );
            }
            (self.is_replica_behind, self.primary) =
                (is_behind, (Instant::now(), cluster.outline(View::Latest)?.progress));
        }
        match watched {
            Ok(pulse) if !self.is_replica_behind => Ok((pulse, View::Watched)),
            _ => Ok((cluster.pulse(View::Latest)?, View::Latest)),
        }
    }
}
