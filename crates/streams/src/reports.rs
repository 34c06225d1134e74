//! What the views and the metrics show.

use std::ops::ControlFlow;

use rowcast_capture::SupplementalLogging;
use rowcast_log::Log;
use rowcast_model::{Error, Position, Result, Scn, TableName, UnixMicros};

use crate::instance::no_stream;
use crate::source::{Errand, ServedSource};
use crate::stream::Stream;
use crate::{FilterEntry, FilterSummary, Instance, ParameterReport, SourceState, StreamState, User};

#[derive(Clone, Debug)]
pub struct StreamReport {
    pub id: u64,
    pub name: String,
    pub source: String,
    pub state: StreamState,
    pub connect_user: Option<String>,
    /// The instance that it is started on.
    pub instance: Option<String>,
    pub created: UnixMicros,
    pub start_scn: Scn,
    pub capture_scn: Option<Scn>,
    /// The checkpoint, which is durable.
    pub applied: Option<Position>,
    pub retained_bytes: u64,
    /// Its own, or else its source's.
    pub error: Option<Error>,
    pub filter: FilterSummary,
    pub is_snapshotting: bool,
    /// Only a snapshot can mend it.
    pub has_lost_changes: bool,
    pub parameters: Vec<ParameterReport>,
    /// The counts are since the stream was created or the server started, whichever is later.
    pub sent_events: u64,
    pub sent_transactions: u64,
    pub sent_bytes: u64,
    /// The age of the oldest commit in the log that the stream has yet to send.
    pub lag_seconds: f64,
    pub spilled_transactions: u64,
    pub spilled_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct SourceReport {
    pub name: String,
    pub engine: &'static str,
    /// Names the database, with no secret in it.
    pub location: String,
    pub state: SourceState,
    /// The instance that captures it.
    pub instance: Option<String>,
    pub error: Option<Error>,
    pub captured_scn: Option<Scn>,
    pub oldest_scn: Option<Scn>,
    pub log_bytes: u64,
    pub supplemental: SupplementalLogging,
}

impl Instance {
    /// A user without the privilege sees only the streams that it may read.
    pub fn streams(&self, user: &User) -> Result<Vec<StreamReport>> {
        self.users.has_capture(user)?;
        // An instance that is offline shows what it last knew.
        let _ = self.refresh().map(drop);
        Ok(self.report_streams(|stream| self.users.may_see(user, stream)))
    }

    pub fn all_streams(&self) -> Vec<StreamReport> {
        self.report_streams(|_| true)
    }

    fn report_streams(&self, is_seen: impl Fn(&Stream) -> bool) -> Vec<StreamReport> {
        let mut streams = self.every_stream();
        streams.sort_unstable_by_key(|stream| stream.id);
        streams.iter().filter(|stream| is_seen(stream)).map(|stream| self.report(stream)).collect()
    }

    fn report(&self, stream: &Stream) -> StreamReport {
        let (log, written, source_error, is_snapshotting) = match self.source(&stream.source) {
            Ok(source) => {
                let status = source.status.lock();
                let error = status.error.is_some().then(|| source.trouble(&status));
                (
                    status.log.clone(),
                    status.written.clone(),
                    error,
                    status.snapshots.contains(&stream.audience),
                )
            }
            Err(error) => (None, None, Some(error.with_fix("put it back, or drop the stream")), false),
        };
        let (log, sent) = (log.as_ref(), *stream.sent.lock());
        let sink_error = self.sink_of(stream).and_then(|sink| sink.trouble());
        let state = stream.state.lock();
        let record = &state.record;
        let held = log.and_then(|log| Some((log, state.hold(log)?)));
        let reached = state.reached();
        let (current, own_error) = self.standing_of(&state);
        let spilled = written.as_ref().map(Log::spilled).unwrap_or_default();
        let report = StreamReport {
            id: stream.id,
            name: stream.name.clone(),
            source: stream.source.clone(),
            state: current,
            connect_user: stream.connect_user.clone(),
            instance: matches!(current, StreamState::Started | StreamState::Running)
                .then(|| record.instance.clone().unwrap_or_else(|| self.name.clone())),
            created: record.created,
            start_scn: record.start.unit.scn,
            capture_scn: log.map(|log| log.head().scn),
            applied: record.applied,
            retained_bytes: held.map_or(0, |(log, checkpoint)| log.bytes_after(checkpoint)),
            error: log.and_then(|log| state.broken(log.id())).or(own_error).or(sink_error).or(source_error),
            filter: record.filter,
            is_snapshotting,
            has_lost_changes: log.is_some_and(|log| state.broken(log.id()).is_some())
                || state.damage().is_some(),
            parameters: record.parameters.report(),
            sent_events: sent.events,
            sent_transactions: sent.transactions,
            sent_bytes: sent.bytes,
            lag_seconds: 0.0,
            spilled_transactions: spilled.transactions.saturating_sub(state.spilled_before.transactions),
            spilled_bytes: spilled.bytes.saturating_sub(state.spilled_before.bytes),
        };
        drop(state);
        let waiting_since = held.and_then(|(log, _)| stream.time_of_next_unit(log, reached));
        let lag_micros = waiting_since.map_or(0, |since| UnixMicros::now().0.saturating_sub(since.0).max(0));
        StreamReport { lag_seconds: lag_micros as f64 / 1e6, ..report }
    }

    /// A page of the stream's filter, in order.
    pub fn filter_entries(
        &self,
        user: &User,
        name: &str,
        after: Option<&FilterEntry>,
        limit: usize,
    ) -> Result<Vec<FilterEntry>> {
        let stream = self.stream(name, |stream| self.users.may_see(user, stream))?;
        if !self.users.may_see(user, &stream) {
            return Err(no_stream(name));
        }
        self.catalog.filter_entries(stream.id, after, limit)
    }

    pub fn sources(&self) -> Vec<SourceReport> {
        self.sources.iter().map(|source| report_source(source, &self.name)).collect()
    }

    /// Asks the database.
    pub fn current_scn(&self, source: &str) -> Result<Scn> {
        self.source(source)?.current_scn()
    }

    /// Asks the database how much of its disk it keeps for the change log.
    pub fn held_bytes(&self, source: &str) -> Result<Option<u64>> {
        let source = self.source(source)?;
        source.settings.source.held_bytes(source.log()?.id())
    }

    /// Asks the database which tables it captures.
    pub fn source_tables(&self, source: &str) -> Result<Vec<TableName>> {
        let tables = self.source(source)?.ask(Errand::ListTables)?.tables;
        Ok(tables.into_iter().map(|table| table.name).collect())
    }
}

fn report_source(source: &ServedSource, own_name: &str) -> SourceReport {
    let oldest_scn = source.oldest().ok().map(|oldest| oldest.scn);
    let status = source.status.lock();
    SourceReport {
        name: source.name().to_owned(),
        engine: source.settings.source.engine(),
        location: source.settings.source.name(),
        state: status.state,
        instance: if source.shared.is_some() { status.captured_by.clone() } else { Some(own_name.into()) },
        error: status.error.clone(),
        captured_scn: status.log.as_ref().filter(|_| oldest_scn.is_some()).map(|log| log.head().scn),
        oldest_scn,
        log_bytes: status.log.as_ref().map_or(0, Log::bytes),
        supplemental: status.supplemental,
    }
}

impl Stream {
    /// `None` if nothing follows the position, or it cannot be read.
    fn time_of_next_unit(&self, log: &Log, position: Position) -> Option<UnixMicros> {
        if position >= Position::end_of(log.id(), log.last_unit()) {
            return None;
        }
        // The start of a long transaction is quicker to find than its middle.
        let after = Position {
            index: if position.index == Position::LAST_INDEX { position.index } else { 0 },
            ..position
        };
        let mut known = self.next_unit_time.lock();
        if known.is_none_or(|(known, _)| known != after) {
            *known = first_time_after(log, after).ok().flatten().map(|time| (after, time));
        }
        known.map(|(_, time)| time)
    }
}

fn first_time_after(log: &Log, after: Position) -> Result<Option<UnixMicros>> {
    let (mut reader, mut time) = (log.read(Some(after))?, None);
    while time.is_none() {
        let Some(batch) = reader.next_batch()? else { break };
        batch.visit(|event| {
            time = Some(event.unit.time);
            Ok(ControlFlow::Break(()))
        })?;
    }
    Ok(time)
}
