//! Who is online, and who has which duty. A duty is held until its holder's lease ends, or it is handed back.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::sql::Sql;
use rowcast_model::{Error, ErrorKind, Result, UnixMicros};
use serde::Deserialize;

use crate::{Cluster, Errand, Lease, Role, View, from_json};

/// A lease outlasts all but one of these.
const RENEWALS_PER_LEASE: u32 = 6;
const REMOVE_EXPIRED: &str = "DELETE FROM leases WHERE epoch IN
    (SELECT epoch FROM leases WHERE expires < clock_timestamp() FOR UPDATE SKIP LOCKED)";

#[derive(Clone, Debug, Deserialize)]
pub struct Member {
    pub name: String,
    pub role: String,
    pub url: String,
    pub version: String,
    #[serde(rename = "started_micros")]
    pub started: UnixMicros,
    /// `None` while it is offline.
    pub epoch: Option<i64>,
    /// What it last said of its readers and sinks.
    pub activity: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Revisions {
    pub all: i64,
    pub users: i64,
}

impl Revisions {
    pub fn read(sql: &mut dyn Sql) -> Result<Self> {
        let row = sql.one("SELECT revision, users_revision FROM cluster", &[])?;
        Ok(Self { all: row.get(0)?, users: row.get(1)? })
    }
}

/// All that an instance must look at often, as of one moment.
#[derive(Deserialize)]
pub struct Pulse {
    pub revisions: Revisions,
    members: Vec<Member>,
    handed_back: Vec<String>,
    /// The version of each source's log.
    pub logs: HashMap<String, i64>,
    /// Those that wait for an answer, and the answers to this instance's.
    pub errands: Vec<Errand>,
}

impl Pulse {
    /// Grows with every change of a stream, a user or a log.
    pub fn progress(&self) -> i64 {
        self.revisions.all + self.logs.values().sum::<i64>()
    }
}

impl Cluster {
    /// Takes the first lease. That of an earlier run may have to run out.
    pub fn join(&self) -> Result<()> {
        let deadline = Instant::now() + self.settings.lease * 3 / 2;
        loop {
            match self.take_lease() {
                Err(error) if error.kind == ErrorKind::Exists && Instant::now() < deadline => {
                    std::thread::sleep(self.renewal_pause() / 4)
                }
                outcome => return outcome,
            }
        }
    }

    /// Keeps the instance online for as long as it reaches both the catalog and the store.
    pub fn stay_until(&self, has_left: &StopFlag) {
        let mut reported = None;
        while !has_left.is_raised() && !self.has_gone_back.load(Ordering::SeqCst) {
            let began = Instant::now();
            let outcome = match self.lease() {
                Ok(lease) => self.renew(&lease),
                Err(_) => self.rejoin(),
            };
            let failure = outcome.err().filter(|_| !has_left.is_raised());
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                tracing::warn!(cause = error.cause, fix = error.fix, "cannot keep this instance's lease");
            }
            reported = failure;
            has_left.sleep(self.renewal_pause().saturating_sub(began.elapsed()));
        }
    }

    /// Lets the others take over at once.
    pub fn leave(&self) {
        if let Ok(lease) = self.lease() {
            lease.end();
            // If this fails, it runs out.
            let _ = self.remove_lease(&lease);
        }
    }

    fn renewal_pause(&self) -> Duration {
        self.settings.lease / RENEWALS_PER_LEASE
    }

    fn lease_millis(&self) -> i64 {
        self.settings.lease.as_millis() as i64
    }

    fn renew(&self, lease: &Lease) -> Result<()> {
        self.probe_store()?;
        let until = Instant::now() + self.settings.lease;
        let renewal = format!(
            "UPDATE leases SET expires = clock_timestamp() + ?2 * interval '1 ms' WHERE epoch = ?1 RETURNING epoch; {REMOVE_EXPIRED}"
        );
        match self
            .renewing
            .read(|sql| sql.first(&renewal, &[lease.epoch.into(), self.lease_millis().into()]))?
        {
            Some(_) => lease.extend(until),
            None => lease.end(),
        }
        Ok(())
    }

    fn rejoin(&self) -> Result<()> {
        let ended = self.lease.lock().clone();
        if let Ok(ended) = &ended {
            tracing::error!(epoch = ended.epoch, "offline: this instance's lease has ended");
        }
        let outcome =
            ended.map_or(Ok(()), |ended| self.remove_lease(&ended)).and_then(|()| self.take_lease());
        outcome.inspect_err(|error| *self.lease.lock() = Err(error.clone()))
    }

    fn remove_lease(&self, lease: &Lease) -> Result<()> {
        self.renewing.read(|sql| sql.execute("DELETE FROM leases WHERE epoch = ?1", &[lease.epoch.into()]))
    }

    fn take_lease(&self) -> Result<()> {
        self.probe_store()?;
        let (until, name) = (Instant::now() + self.settings.lease, self.instance());
        // Under the lock, so that nobody who is stopping our streams still takes us for offline.
        let opening = format!("BEGIN; SELECT FROM cluster FOR UPDATE; {REMOVE_EXPIRED}");
        let taken = self.renewing.transaction(&opening, |sql| {
            let take =
                "INSERT INTO leases (instance, expires) VALUES (?1, clock_timestamp() + ?2 * interval '1 ms')
                        ON CONFLICT DO NOTHING RETURNING epoch";
            let Some(taken) = sql.first(take, &[name.into(), self.lease_millis().into()])? else {
                return Ok(None);
            };
            let (role, url, version) = (self.role().name(), &self.settings.url, env!("CARGO_PKG_VERSION"));
            sql.execute(
                "DELETE FROM instances WHERE name = ?1; INSERT INTO instances VALUES (?1, ?2, ?3, ?4, ?5)",
                &[name.into(), role.into(), url.into(), version.into(), self.started.0.into()],
            )?;
            taken.get(0).map(Some)
        })?;
        let epoch = taken.ok_or_else(|| {
            Error::new(ErrorKind::Exists, format!("another instance is online under the name {name:?}"))
                .with_fix("give each its own instance under [cluster]")
        })?;
        let mut held = self.lease.lock();
        if self.has_gone_back.load(Ordering::SeqCst) {
            return Ok(());
        }
        *held = Ok(Arc::new(Lease::new(epoch, until)));
        tracing::info!(instance = name, role = self.role().name(), epoch, "online");
        Ok(())
    }

    /// Also brings `members` up to date.
    pub fn pulse(&self, view: View) -> Result<Pulse> {
        let epoch = self.lease().ok().map(|lease| lease.epoch);
        let seen = self.furthest.load(Ordering::SeqCst);
        let select = "SELECT json_build_object(
            'revisions', json_build_object('all', revision, 'users', users_revision),
            'members', ARRAY(SELECT to_json(m) FROM (SELECT i.*, epoch FROM instances i LEFT JOIN leases ON instance = name) m ORDER BY name),
            'handed_back', ARRAY(SELECT name FROM duties WHERE epoch IS NULL),
            'logs', (SELECT coalesce(json_object_agg(source, version), '{}') FROM logs),
            'errands', ARRAY(SELECT to_json(e) FROM errands e WHERE answer IS NULL OR asker = ?1 ORDER BY id))
            FROM cluster";
        let pulse: Pulse =
            from_json(&self.read(view, |sql| sql.one(select, &[epoch.into()])?.get::<String>(0))?)?;
        if pulse.progress() < seen && (view == View::Latest || self.role() == Role::Primary) {
            return Err(self.note_setback());
        }
        self.furthest.fetch_max(pulse.progress(), Ordering::SeqCst);
        let before = std::mem::replace(&mut *self.members.lock(), pulse.members.clone());
        // Its duties may have gone to it from another without our seeing that.
        let has_lost_one = before
            .iter()
            .any(|old| old.epoch.is_some() && pulse.members.iter().all(|new| new.epoch != old.epoch));
        if has_lost_one || !pulse.handed_back.is_empty() {
            let is_in_doubt = |duty: &String| has_lost_one || pulse.handed_back.contains(duty);
            self.duties.lock().retain(|duty, holder| Some(*holder) == epoch || !is_in_doubt(duty));
        }
        Ok(pulse)
    }

    /// As last seen.
    pub fn members(&self) -> Vec<Member> {
        self.members.lock().clone()
    }

    pub fn member(&self, is_wanted: impl Fn(&Member) -> bool) -> Option<Member> {
        self.members.lock().iter().find(|member| is_wanted(member)).cloned()
    }

    pub fn tell_activity(&self, lease: &Lease, activity: &str) -> Result<()> {
        self.fenced(
            lease,
            "UPDATE instances SET activity = ?2 WHERE name = ?1",
            &[self.instance().into(), activity.into()],
        )
    }

    /// Lets another primary instance try, and returns whether there is one. The work must be at rest here.
    pub fn hand_back(&self, duty: &str) -> bool {
        let is_heir = |member: &Member| {
            member.name != self.instance() && member.epoch.is_some() && member.role == Role::Primary.name()
        };
        let Some(lease) = self.member(is_heir).and(self.lease().ok()) else { return false };
        self.duties.lock().remove(duty);
        // If this fails, the next claim finds out who has it.
        let _ = self.fenced(
            &lease,
            "UPDATE duties SET epoch = NULL WHERE name = ?1 AND epoch = ?2",
            &[duty.into(), lease.epoch.into()],
        );
        true
    }

    /// Goes offline for good, as the catalog has lost commits: its epochs and terms may be given out again.
    pub fn note_setback(&self) -> Error {
        let error = Error::gap(
            "the cluster's catalog has gone back in time, as after a restore or a failover that lost commits",
        )
        .with_fix(
            "stop every instance; bring back the latest catalog, or start a new cluster with snapshots",
        );
        if !self.has_gone_back.swap(true, Ordering::SeqCst) {
            tracing::error!(cause = error.cause, fix = error.fix, "offline for good");
        }
        let held = std::mem::replace(&mut *self.lease.lock(), Err(error.clone()));
        held.iter().for_each(|lease| lease.end());
        error
    }

    /// The lease under which this instance has the duty. It takes one that is free, unless it is a standby.
    pub fn claim(&self, duty: &str) -> Option<Arc<Lease>> {
        let lease =
            self.lease().ok().filter(|lease| self.role() == Role::Primary && !lease.stop.is_raised())?;
        let known = self.duties.lock().get(duty).copied();
        let is_held =
            |epoch: &i64| *epoch == lease.epoch || self.member(|it| it.epoch == Some(*epoch)).is_some();
        let holder = known.filter(is_held).or_else(|| {
            let claim = "INSERT INTO duties VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET epoch = ?2 WHERE duties.epoch IS NULL;
                         SELECT epoch FROM duties WHERE name = ?1";
            // A catalog that is out of reach is reported with the lease.
            let holder = self.pool.read(|sql| sql.one(claim, &[duty.into(), lease.epoch.into()])?.get(0)).ok()?;
            self.duties.lock().insert(duty.into(), holder);
            if holder == lease.epoch {
                tracing::info!(duty, "taken on");
            }
            Some(holder)
        });
        (holder == Some(lease.epoch)).then_some(lease)
    }
}
