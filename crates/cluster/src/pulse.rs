//! What an instance sees of the others: who is online, and what has changed.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use rowcast_model::sql::{Argument, Sql};
use rowcast_model::{Result, UnixMicros};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Cluster, Errand, Lease, Role, View, from_json};

const OUTLINE: &str = "json_build_object(
    'revisions', json_build_object('all', revision, 'users', users_revision),
    'progress', revision + (SELECT coalesce(sum(version), 0) FROM logs),
    'members', ARRAY(SELECT to_json(m) FROM (SELECT i.*, epoch FROM instances i LEFT JOIN leases ON instance = name) m ORDER BY name))";

#[derive(Clone, Debug, Deserialize)]
pub struct Member {
    pub name: String,
    pub role: Role,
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

/// What a procedure or a new reader looks at. Its size does not grow with the sources.
#[derive(Deserialize)]
pub struct Outline {
    pub revisions: Revisions,
    /// Grows with every change of a stream, a user or a log.
    pub progress: i64,
    members: Vec<Member>,
}

/// All that an instance must look at often, as of one moment.
#[derive(Deserialize)]
pub struct Pulse {
    pub outline: Outline,
    handed_back: Vec<String>,
    /// The version of each source's log.
    pub logs: HashMap<String, i64>,
    /// Those that wait for an answer, and the answers to this instance's.
    pub errands: Vec<Errand>,
}

impl Cluster {
    /// Also brings `members` up to date.
    pub fn outline(&self, view: View) -> Result<Outline> {
        self.look(view, OUTLINE, &[], |outline| outline)
    }

    /// Also brings `members` up to date.
    pub fn pulse(&self, view: View) -> Result<Pulse> {
        let object = format!(
            "json_build_object(
                'outline', {OUTLINE},
                'handed_back', ARRAY(SELECT name FROM duties WHERE epoch IS NULL),
                'logs', (SELECT coalesce(json_object_agg(source, version), '{{}}') FROM logs),
                'errands', ARRAY(SELECT to_json(e) FROM errands e WHERE answer IS NULL OR asker = ?1 ORDER BY id))"
        );
        let epoch = self.lease().ok().map(|lease| lease.epoch);
        let pulse = self.look(view, &object, &[epoch.into()], |pulse: &Pulse| &pulse.outline)?;
        if !pulse.handed_back.is_empty() {
            self.forget_holders(|duty| pulse.handed_back.contains(duty));
        }
        Ok(pulse)
    }

    fn look<T: DeserializeOwned>(
        &self,
        view: View,
        object: &str,
        arguments: &[Argument<'_>],
        outline_of: fn(&T) -> &Outline,
    ) -> Result<T> {
        // Before the query, as another thread may see further meanwhile.
        let seen = self.furthest.load(Ordering::SeqCst);
        let select = format!("SELECT {object} FROM cluster");
        let found = from_json(&self.read(view, |sql| sql.one(&select, arguments)?.get::<String>(0))?)?;
        let Outline { progress, members, .. } = outline_of(&found);
        if *progress < seen && (view == View::Latest || self.role() == Role::Primary) {
            return Err(self.note_setback());
        }
        self.furthest.fetch_max(*progress, Ordering::SeqCst);
        let before = std::mem::replace(&mut *self.members.lock(), members.clone());
        // The duties of one that has gone may have come to it from another without our seeing that.
        if before.iter().any(|old| old.epoch.is_some() && members.iter().all(|new| new.epoch != old.epoch)) {
            self.forget_holders(|_| true);
        }
        Ok(found)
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
}
