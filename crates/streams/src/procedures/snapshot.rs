//! `SNAPSHOT`, which is also how a stream starts afresh, and `RESET_SOURCE`, which does that for all.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use rowcast_capture::{CapturedTable, Finding};
use rowcast_model::{Error, ErrorKind, Filter, NameCase, Position, Result, TableName};

use super::tables::{resolve, some_of};
use super::{SNAPSHOT, log_call};
use crate::filter::StreamFilter;
use crate::seat::Ending;
use crate::source::{Answer, Errand, ServedSource};
use crate::stream::{Stream, StreamRecord, start_afresh};
use crate::{Caller, Instance, StreamState, Warnings};

impl Instance {
    /// Returns once the request is durable. With no table named, it takes all of the stream's.
    pub fn snapshot(&self, caller: &Caller, name: &str, tables: &str) -> Result<Warnings> {
        self.snapshot_but_for(caller, name, tables, None)
    }

    pub(crate) fn snapshot_but_for(
        &self,
        caller: &Caller,
        name: &str,
        tables: &str,
        left_out: Option<&Filter>,
    ) -> Result<Warnings> {
        let stream = self.managed_stream(caller, name, SNAPSHOT)?;
        let _procedure = stream.procedure.lock();
        let source = self.source(&stream.source)?;
        let log = source.require_connected()?;
        let naming = source.origin()?.naming;
        let named = resolve(caller, &naming, tables, "")?;
        let is_afresh = {
            let state = stream.state.lock();
            // No instance can be serving one that is broken.
            if state.broken(log.id()).is_some() {
                state.require(SNAPSHOT.0, SNAPSHOT.1)?
            } else {
                self.check(SNAPSHOT, &state)?
            }
            state.broken(log.id()).is_some() || state.damage().is_some()
        };
        if is_afresh && named.listed_tables().next().is_some() {
            let cause = format!("the stream {name:?} has lost changes, so all of its tables need a snapshot");
            return Err(Error::new(ErrorKind::WrongState, cause).with_fix(start_afresh(name)));
        }

        let Answer { tables: mut existing, head, .. } = source.ask(Errand::PrepareSnapshot { is_afresh })?;
        existing.retain(|table| is_afresh || !left_out.is_some_and(|left_out| left_out.passes(&table.name)));
        let jobs = self.choose_tables(&stream, existing, &named, naming.case)?;
        let (audience, count) = (stream.audience, jobs.len());
        let start = is_afresh.then(|| Position::end_of(log.id(), head));
        let mut state = stream.state.lock();
        (state.next_start, state.snapshot_moved_at) = (start, Some(Instant::now()));
        drop(state);
        let queued = source.ask(Errand::Snapshot { jobs, audience });
        // Last, so that no crash leaves a new start point with no snapshot after it.
        let restarted =
            queued.and_then(|_| start.map(|start| self.restart(source, &stream, start)).transpose());
        stream.state.lock().next_start = None;
        let mut warnings = Vec::from_iter(restarted?);
        log_call(caller, name, "SNAPSHOT");
        if count == 0 {
            warnings
                .push(Finding::warning(format!("the stream {name:?} has no table to take a snapshot of")));
        }
        Ok(warnings)
    }

    fn choose_tables(
        &self,
        stream: &Arc<Stream>,
        existing: Vec<CapturedTable>,
        named: &Filter,
        case: NameCase,
    ) -> Result<Vec<String>> {
        let filter = StreamFilter::new(self.catalog.clone(), stream.clone(), case);
        let mut missing: HashSet<&TableName> = named.listed_tables().collect();
        let mut jobs = Vec::new();
        for table in existing {
            if named.passes(&table.name) && filter.passes_from_now_on(&table.name)? {
                missing.remove(&*case.comparable(&table.name));
                table.unreadable.map_or(Ok(()), |problem| Err(Error::from(problem)))?;
                jobs.push(table.job_name);
            }
        }
        if missing.is_empty() {
            return Ok(jobs);
        }
        let missing = some_of(missing.into_iter().map(TableName::to_string).collect());
        Err(Error::new(ErrorKind::NotFound, format!("the stream {:?} has no table {missing}", stream.name))
            .with_fix(
                "check the name, and that it passes both the source's filter and the stream's (ADD_TABLES)",
            ))
    }

    fn restart(&self, source: &ServedSource, stream: &Stream, start: Position) -> Result<Finding> {
        let mut state = stream.state.lock();
        if state.broken(start.log).is_none() {
            self.require_own(SNAPSHOT.0, &state)?;
        }
        let record = StreamRecord { start, applied: None, failure: None, ..state.record.clone() };
        let record = self.catalog.restart_stream(&record, &|sql| source.require_kept(sql, start))?;
        (state.record, state.acknowledged, state.applied_whole, state.damage) =
            (record, start, start.unit.scn, None);
        state.halt = None;
        let fix = "read with no position, to get the snapshot";
        stream.unseat(&mut state, Ending::Error(Error::gap("the stream has started afresh").with_fix(fix)));
        let first = if state.record.state == StreamState::Started { "" } else { "START it, and " };
        let message = format!(
            "the stream {:?} starts afresh at SCN {}, and its earlier positions are void",
            stream.name, start.unit.scn.0
        );
        let next =
            if self.sink_of(stream).is_some() { "wait for its sink to deliver the snapshot" } else { fix };
        Ok(Finding::warning(message).with_fix(format!("{first}{next}")))
    }

    /// After a gap: gives the source a new change log, and each of its streams a snapshot.
    pub fn reset_source(&self, caller: &Caller) -> Result<Warnings> {
        self.require_capture(&caller.user)?;
        self.require_primary("RESET_SOURCE")?;
        self.refresh().map(drop)?;
        let source = self.source_of(caller)?;
        source.reset()?;
        let mut warnings = Vec::new();
        let connected = source.require_connected();
        for stream in self.streams_of(source) {
            match connected.clone().and_then(|_| self.snapshot(caller, &stream.name, "")) {
                Ok(more) => warnings.extend(more),
                Err(error) => warnings.push(
                    Finding::warning(format!(
                        "the stream {:?} has no snapshot yet: {}",
                        stream.name, error.cause
                    ))
                    .with_fix(format!("when that is mended, {}", start_afresh(&stream.name))),
                ),
            }
        }
        Ok(warnings)
    }
}
