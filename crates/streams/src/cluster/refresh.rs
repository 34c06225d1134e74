//! Learns what other instances have changed.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::MutexGuard;
use rowcast_cluster::{Cluster, Lease, Revisions, View};
use rowcast_model::{Error, ErrorKind, Result};

use crate::catalog::{read_accounts, read_streams};
use crate::seat::Ending;
use crate::source::ServedSource;
use crate::stream::{Stream, StreamRecord};
use crate::{Instance, StreamState};

impl Instance {
    /// While the guard is held, nothing older can replace a stream or a user that the caller adds.
    pub(crate) fn refresh(&self) -> Result<MutexGuard<'_, Revisions>> {
        let Some(cluster) = &self.cluster else { return Ok(self.known.lock()) };
        self.refresh_to(cluster, cluster.outline(View::Latest)?.revisions, View::Latest)
    }

    /// Also the stream's log. What is learnt of who serves the stream holds for as long as the lease does.
    pub(crate) fn refresh_for(&self, stream: &str) -> Result<Option<Arc<Lease>>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let lease = cluster.lease()?;
        self.refresh().map(drop)?;
        let stream = self.streams.read().get(stream).cloned();
        if let Some(source) = stream.and_then(|stream| self.source(&stream.source).ok()) {
            self.refresh_source(cluster, source, View::Latest)?;
        }
        Ok(Some(lease))
    }

    pub(super) fn refresh_source(&self, cluster: &Cluster, source: &ServedSource, view: View) -> Result<()> {
        source.shared.as_ref().map_or(Ok(()), |shared| shared.refresh(view))?;
        self.show_shared(cluster, source)
    }

    pub(super) fn refresh_to(
        &self,
        cluster: &Cluster,
        wanted: Revisions,
        view: View,
    ) -> Result<MutexGuard<'_, Revisions>> {
        let mut known = self.known.lock();
        if wanted.all <= known.all {
            return Ok(known);
        }
        let (revisions, records, accounts) = cluster.read_together(view, |sql| {
            let revisions = Revisions::read(sql)?;
            let accounts = (revisions.users > known.users).then(|| read_accounts(sql)).transpose()?;
            Ok((revisions, read_streams(sql)?, accounts))
        })?;
        if let Some(accounts) = accounts {
            self.users.replace(accounts);
            self.disconnect_readers_without_right();
        }
        self.replace_streams(records);
        *known = revisions;
        Ok(known)
    }

    fn replace_streams(&self, mut records: Vec<StreamRecord>) {
        for stream in self.every_stream() {
            match records.extract_if(.., |record| record.id == stream.id).next() {
                Some(record) => self.adopt(&stream, record),
                None => {
                    self.streams.write().retain(|_, other| other.id != stream.id);
                    let mut state = stream.state.lock();
                    state.is_dropped = true;
                    stream.unseat(&mut state, Ending::Stopped);
                }
            }
        }
        self.streams
            .write()
            .extend(records.into_iter().map(|record| (record.name.clone(), Stream::new(record))));
    }

    fn adopt(&self, stream: &Stream, record: StreamRecord) {
        let is_snapshotting = self
            .source(&stream.source)
            .is_ok_and(|source| source.status.lock().snapshots.contains(&stream.audience));
        let mut state = stream.state.lock();
        if record.revision <= state.record.revision {
            return;
        }
        let old = std::mem::replace(&mut state.record, record);
        *stream.filter_version.lock() += 1;
        state.note_checkpoint(old.checkpoint());
        state.snapshot_moved_at = is_snapshotting.then(Instant::now).or(state.snapshot_moved_at);
        let (checkpoint, is_restarted) = (state.record.checkpoint(), old.start != state.record.start);
        let ending = match self.owner_elsewhere(&state) {
            Some(owner) => Ending::Unavailable(
                Error::new(ErrorKind::Busy, format!("the stream has moved to the instance {owner:?}"))
                    .with_fix("read again"),
            ),
            None if state.record.state != StreamState::Started || is_restarted => {
                state.broken(checkpoint.log).map_or(Ending::Stopped, Ending::Error)
            }
            // A write of our own, whose answer was lost.
            None => return state.acknowledged = state.acknowledged.max(checkpoint),
        };
        // What was acknowledged here and never stored must not be stored now.
        (state.acknowledged, state.halt, state.is_forced_off, state.damage) = (checkpoint, None, false, None);
        stream.unseat(&mut state, ending);
    }
}
