//! Work that only one instance does. A duty is held until its holder's lease ends, or it is handed back.

use std::sync::Arc;

use crate::{Cluster, Lease, Member, Role};

impl Cluster {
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

    /// Lets another primary instance try, and returns whether there is one. The work must be at rest here.
    pub fn hand_back(&self, duty: &str) -> bool {
        let is_heir = |member: &Member| {
            member.name != self.instance() && member.epoch.is_some() && member.role == Role::Primary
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

    /// So that the next claim of each asks the catalog, unless the duty is ours.
    pub(crate) fn forget_holders(&self, is_in_doubt: impl Fn(&String) -> bool) {
        let own = self.lease().ok().map(|lease| lease.epoch);
        self.duties.lock().retain(|duty, holder| Some(*holder) == own || !is_in_doubt(duty));
    }
}
