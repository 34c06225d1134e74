//! This instance's lease: taking it, keeping it, and saying why there is none.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};

use crate::{Cluster, Lease};

/// A lease outlasts all but one of these.
const RENEWALS_PER_LEASE: u32 = 6;
const REMOVE_EXPIRED: &str = "DELETE FROM leases WHERE epoch IN
    (SELECT epoch FROM leases WHERE expires < clock_timestamp() FOR UPDATE SKIP LOCKED)";

impl Cluster {
    /// An error while this instance is offline.
    pub fn lease(&self) -> Result<Arc<Lease>> {
        let why = match &*self.lease.lock() {
            Ok(lease) if lease.is_valid() => return Ok(lease.clone()),
            _ if self.has_gone_back.load(Ordering::SeqCst) => setback(),
            Ok(_) => Error::failed("its lease has run out"),
            Err(error) => error.clone(),
        };
        // Only an outage passes by itself.
        let fix = why.fix.filter(|_| !matches!(why.kind, ErrorKind::Unreachable | ErrorKind::Busy));
        let wait =
            || "use another instance; this one comes back once it reaches the catalog and the store".into();
        let cause = format!("the instance {:?} is offline: {}", self.instance(), why.cause);
        Err(Error::new(ErrorKind::Unreachable, cause).with_fix(fix.unwrap_or_else(wait)))
    }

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

    /// Goes offline for good, as the catalog has lost commits: its epochs and terms may be given out again.
    pub(crate) fn note_setback(&self) -> Error {
        let error = setback();
        if !self.has_gone_back.swap(true, Ordering::SeqCst) {
            tracing::error!(cause = error.cause, fix = error.fix, "offline for good");
        }
        let held = std::mem::replace(&mut *self.lease.lock(), Err(error.clone()));
        held.iter().for_each(|lease| lease.end());
        error
    }
}

fn setback() -> Error {
    Error::gap(
        "the cluster's catalog has gone back in time, as after a restore or a failover that lost commits",
    )
    .with_fix("stop every instance; bring back the latest catalog, or start a new cluster with snapshots")
}
