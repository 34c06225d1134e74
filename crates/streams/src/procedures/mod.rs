//! The procedures of `DBMS_YSTREAM_ADM`. One that fails has changed nothing.

mod create;
mod snapshot;
mod tables;
mod test;

use std::sync::Arc;

use rowcast_capture::{Finding, SupplementalChange};
use rowcast_model::Result;

pub(crate) use self::create::require_room;
pub use self::create::{MAX_STREAMS, require_stream_name};
use crate::StreamState::{Created, Running, Started, Stopped};
use crate::seat::Ending;
use crate::source::Errand;
use crate::stream::{State, Stream};
use crate::{Caller, Instance, StreamState};

pub type Warnings = Vec<Finding>;

/// A procedure on a stream, the states that allow it, and the instances that do.
#[derive(Clone, Copy)]
struct Rule(&'static str, &'static [StreamState], Place);

/// But for `STOP`, a stream that is started is also left to the instance that started it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Primary,
    StandbyToo,
}

const ANY_STATE: &[StreamState] = &[Created, Started, Running, Stopped];
const ADD_TABLES: Rule = Rule("ADD_TABLES", ANY_STATE, Place::Primary);
const DROP_TABLES: Rule = Rule("DROP_TABLES", &[Created, Stopped], Place::Primary);
const SET_PARAMETER: Rule = Rule("SET_PARAMETER", &[Created, Stopped], Place::Primary);
const START: Rule = Rule("START", &[Created, Stopped], Place::StandbyToo);
const TEST: Rule = Rule("TEST", &[Started], Place::StandbyToo);
const STOP: Rule = Rule("STOP", &[Started, Running], Place::StandbyToo);
const DROP: Rule = Rule("DROP", &[Created, Stopped], Place::Primary);
const SNAPSHOT: Rule = Rule("SNAPSHOT", ANY_STATE, Place::Primary);

impl StreamState {
    pub fn allowed_procedures(self) -> Vec<&'static str> {
        let rules = [ADD_TABLES, DROP_TABLES, SET_PARAMETER, START, TEST, STOP, DROP, SNAPSHOT];
        rules.iter().filter(|rule| rule.1.contains(&self)).map(|rule| rule.0).collect()
    }
}

impl Instance {
    fn managed_stream(&self, caller: &Caller, name: &str, rule: Rule) -> Result<Arc<Stream>> {
        self.require_capture(&caller.user)?;
        if rule.2 == Place::Primary {
            self.require_primary(rule.0)?;
        }
        self.refresh_for(name)?;
        self.stream(name, |_| true)
    }

    fn check(&self, rule: Rule, state: &State) -> Result<()> {
        self.require_own(rule.0, state).and_then(|()| state.require(rule.0, rule.1))
    }

    /// Runs a procedure that needs nothing of the source.
    fn manage(
        &self,
        caller: &Caller,
        name: &str,
        rule: Rule,
        work: impl FnOnce(&Stream, &mut State) -> Result<()>,
    ) -> Result<Warnings> {
        let stream = self.managed_stream(caller, name, rule)?;
        self.run(caller, &stream, rule, |state| self.check(rule, state).and_then(|()| work(&stream, state)))
    }

    fn run(
        &self,
        caller: &Caller,
        stream: &Stream,
        rule: Rule,
        work: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<Warnings> {
        let _procedure = stream.procedure.lock();
        let mut state = stream.state.lock();
        work(&mut state)?;
        let is_dropped = state.is_dropped;
        drop(state);
        if is_dropped {
            self.streams.write().retain(|_, other| other.id != stream.id);
        }
        if let Ok(source) = self.source(&stream.source) {
            self.set_spill_thresholds(source);
        }
        log_call(caller, &stream.name, rule.0);
        Ok(Vec::new())
    }

    pub fn set_parameter(
        &self,
        caller: &Caller,
        name: &str,
        parameter: &str,
        value: &str,
    ) -> Result<Warnings> {
        self.manage(caller, name, SET_PARAMETER, |_, state| {
            let mut parameters = state.record.parameters.clone();
            parameters.set(parameter, value)?;
            state.update(&self.catalog, |record| record.parameters = parameters)
        })
    }

    pub fn start(&self, caller: &Caller, name: &str) -> Result<Warnings> {
        self.manage(caller, name, START, |stream, state| {
            state.require_whole(&self.source(&stream.source)?.log()?)?;
            state.update(&self.catalog, |record| {
                (record.state, record.instance) = (Started, self.name_in_cluster())
            })?;
            (state.halt, state.is_forced_off) = (None, false);
            Ok(())
        })
    }

    /// With `force`, a catalog that cannot be written does not keep the stream from stopping here.
    pub fn stop(&self, caller: &Caller, name: &str, force: bool) -> Result<Warnings> {
        self.require_capture(&caller.user)?;
        let refreshed = self.refresh().map(drop);
        refreshed.clone().or_else(|error| if force { Ok(()) } else { Err(error) })?;
        let (stream, mut ignored) = (self.stream(name, |_| true)?, None);
        self.run(caller, &stream, STOP, |state| {
            state.require(STOP.0, STOP.1)?;
            if self.owner_elsewhere(state).is_some() {
                return refreshed.and_then(|()| self.stop_abandoned(state));
            }
            let stored = refreshed
                .and_then(|()| self.checkpoint(state))
                .and_then(|()| state.update(&self.catalog, |record| record.state = Stopped));
            match stored {
                Err(error) if force => {
                    (state.is_forced_off, state.acknowledged, ignored) =
                        (true, state.record.checkpoint(), Some(error))
                }
                stored => stored?,
            }
            stream.unseat(state, Ending::Stopped);
            Ok(())
        })?;
        let warning = |error: rowcast_model::Error| {
            Finding::warning(format!(
                "stopped here, but the catalog still has it as STARTED: {}",
                error.cause
            ))
            .with_fix("once the catalog is back, START and STOP it; or else a restart starts it again")
        };
        Ok(ignored.map(warning).into_iter().collect())
    }

    pub fn drop_stream(&self, caller: &Caller, name: &str) -> Result<Warnings> {
        self.manage(caller, name, DROP, |_, state| {
            self.catalog.delete_stream(&state.record)?;
            state.is_dropped = true;
            Ok(())
        })
    }

    pub fn set_supplemental_logging(
        &self,
        caller: &Caller,
        mut change: SupplementalChange,
    ) -> Result<Warnings> {
        self.require_capture(&caller.user)?;
        self.require_primary("changing supplemental logging")?;
        let source = self.source_of(caller)?;
        if let Some(parts) = change.table.as_mut().filter(|parts| parts.len() == 1) {
            parts.splice(0..0, caller.current_schema.clone());
        }
        let warnings = source.ask(Errand::SetSupplementalLogging(change))?.findings;
        tracing::info!(source = source.name(), user = caller.user.name(), "supplemental logging changed");
        Ok(warnings)
    }
}

fn log_call(caller: &Caller, stream: &str, procedure: &str) {
    tracing::info!(stream, procedure, user = caller.user.name(), "procedure called");
}
