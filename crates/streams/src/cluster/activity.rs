//! What only one instance knows of its streams and sinks, told to the others so that all show the same.

use std::collections::BTreeMap;

use rowcast_cluster::{Member, Role, from_json};
use rowcast_model::{Error, UnixMicros};
use serde::{Deserialize, Serialize};

use crate::sinks::ServedSink;
use crate::stream::State;
use crate::{Instance, SinkReport, SinkState, StreamState};

#[derive(Clone, Debug)]
pub struct InstanceReport {
    pub name: String,
    pub role: Role,
    pub is_online: bool,
    pub is_this: bool,
    pub version: String,
    pub started: UnixMicros,
    /// These two are `None` for a single instance.
    pub url: Option<String>,
    pub epoch: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Activity {
    streams: BTreeMap<u64, (StreamState, Option<Error>)>,
    sinks: BTreeMap<String, (SinkState, Option<Error>, u64)>,
}

impl Activity {
    fn of(member: &Member) -> Self {
        let told = member.activity.as_deref().filter(|_| member.epoch.is_some());
        told.and_then(|told| from_json(told).ok()).unwrap_or_default()
    }
}

impl Instance {
    pub fn instances(&self) -> Vec<InstanceReport> {
        let Some(cluster) = &self.cluster else {
            return vec![InstanceReport {
                name: self.name.clone(),
                role: self.role(),
                is_online: true,
                is_this: true,
                version: env!("CARGO_PKG_VERSION").into(),
                started: self.started,
                url: None,
                epoch: None,
            }];
        };
        let report = |member: Member| {
            let is_this = member.name == self.name;
            let epoch = if is_this { cluster.lease().ok().map(|lease| lease.epoch) } else { member.epoch };
            let Member { name, role, version, started, url, .. } = member;
            InstanceReport {
                name,
                role,
                is_online: epoch.is_some(),
                is_this,
                version,
                started,
                url: Some(url),
                epoch,
            }
        };
        cluster.members().into_iter().map(report).collect()
    }

    /// `None` if a stream is busy with the catalog.
    pub(super) fn activity(&self) -> Option<Activity> {
        let mut activity = Activity::default();
        for stream in self.every_stream() {
            let state = stream.state.try_lock()?;
            if state.record.state == StreamState::Started && self.owner_elsewhere(&state).is_none() {
                activity.streams.insert(stream.id, self.standing_of(&state));
            }
        }
        for sink in self.sinks.iter().filter(|sink| sink.lease.lock().is_some()) {
            let SinkReport { name, state, error, parked, .. } = self.report_sink(sink);
            activity.sinks.insert(name, (state, error, parked));
        }
        Some(activity)
    }

    /// A stream's state, and what ails it on the instance that serves it.
    pub(crate) fn standing_of(&self, state: &State) -> (StreamState, Option<Error>) {
        let Some((owner, cluster)) = self.owner_elsewhere(state).zip(self.cluster.as_ref()) else {
            return (state.current(), state.halt.clone().or(state.damage().cloned()));
        };
        match cluster.member(|member| member.name == owner && member.epoch.is_some()) {
            Some(member) => {
                let told = Activity::of(&member).streams.remove(&state.record.id);
                // One that it has stopped by itself is still its own.
                let shown = |told| if told == StreamState::Running { told } else { StreamState::Started };
                told.map_or((StreamState::Started, None), |(told, error)| (shown(told), error))
            }
            None => (StreamState::Started, Some(self.bound_to(owner, &state.record.name, None))),
        }
    }

    pub(crate) fn as_its_instance_sees(&self, sink: &ServedSink, own: SinkReport) -> SinkReport {
        let Some(cluster) = self.cluster.as_ref().filter(|_| sink.lease.lock().is_none()) else { return own };
        let others = cluster.members().into_iter().filter(|member| member.name != self.name);
        match others
            .filter_map(|member| Some((Activity::of(&member).sinks.remove(&own.name)?, member.name)))
            .next()
        {
            Some(((state, error, parked), instance)) => {
                SinkReport { state, error, parked, parked_file: None, instance: Some(instance), ..own }
            }
            None => SinkReport { instance: None, ..own },
        }
    }
}
