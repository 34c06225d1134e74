//! The procedures of `DBMS_YSTREAM_ADM`. One that fails has changed nothing.

mod create;
mod snapshot;
mod tables;
mod test;

use std::sync::Arc;

use rowcast_capture::{Finding, SupplementalChange};
use rowcast_model::Result;

pub use self::create::{MAX_STREAMS, require_stream_name};
use crate::StreamState::{Created, Running, Started, Stopped};
use crate::seat::Ending;
use crate::source::When;
use crate::stream::{State, Stream};
use crate::{Caller, Instance, StreamState};

pub type Warnings = Vec<Finding>;

/// A procedure on a stream, and the states that allow it.
#[derive(Clone, Copy)]
struct Rule(&'static str, &'static [StreamState]);

const ANY_STATE: &[StreamState] = &[Created, Started, Running, Stopped];
const ADD_TABLES: Rule = Rule("ADD_TABLES", ANY_STATE);
const DROP_TABLES: Rule = Rule("DROP_TABLES", &[Created, Stopped]);
const SET_PARAMETER: Rule = Rule("SET_PARAMETER", &[Created, Stopped]);
const START: Rule = Rule("START", &[Created, Stopped]);
const TEST: Rule = Rule("TEST", &[Started]);
const STOP: Rule = Rule("STOP", &[Started, Running]);
const DROP: Rule = Rule("DROP", &[Created, Stopped]);
const SNAPSHOT: Rule = Rule("SNAPSHOT", ANY_STATE);

impl Rule {
    fn check(self, state: &State) -> Result<()> {
        state.require(self.0, self.1)
    }
}

impl StreamState {
    pub fn allowed_procedures(self) -> Vec<&'static str> {
        let rules = [ADD_TABLES, DROP_TABLES, SET_PARAMETER, START, TEST, STOP, DROP, SNAPSHOT];
        rules.iter().filter(|rule| rule.1.contains(&self)).map(|rule| rule.0).collect()
    }
}

impl Instance {
    fn managed_stream(&self, caller: &Caller, name: &str) -> Result<Arc<Stream>> {
        self.require_capture(&caller.user)?;
        self.stream(name, |_| true)
    }

    /// Runs a procedure that needs nothing of the source.
    fn manage(
        &self,
        caller: &Caller,
        name: &str,
        rule: Rule,
        work: impl FnOnce(&Stream, &mut State) -> Result<()>,
    ) -> Result<Warnings> {
        let stream = self.managed_stream(caller, name)?;
        let _procedure = stream.procedure.lock();
        let mut state = stream.state.lock();
        rule.check(&state)?;
        work(&stream, &mut state)?;
        let is_dropped = state.is_dropped;
        drop(state);
        if is_dropped {
            self.streams.write().remove(name);
        }
        if let Ok(source) = self.source(&stream.source) {
            self.set_spill_thresholds(source);
        }
        log_call(caller, name, rule.0);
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
            state.update(&self.catalog, |record| record.state = Started)?;
            state.halt = None;
            Ok(())
        })
    }

    /// With `force`, a catalog that cannot be written does not keep the stream from stopping here.
    pub fn stop(&self, caller: &Caller, name: &str, force: bool) -> Result<Warnings> {
        let mut ignored = None;
        self.manage(caller, name, STOP, |stream, state| {
            let stored = self
                .checkpoint(state)
                .and_then(|()| state.update(&self.catalog, |record| record.state = Stopped));
            match stored {
                Err(error) if force => (state.record.state, ignored) = (Stopped, Some(error)),
                stored => stored?,
            }
            stream.unseat(state, Ending::Stopped);
            Ok(())
        })?;
        let warning = |error: rowcast_model::Error| {
            Finding::warning(format!("stopped, but it may be STARTED again after a restart: {}", error.cause))
        };
        Ok(ignored.map(warning).into_iter().collect())
    }

    pub fn drop_stream(&self, caller: &Caller, name: &str) -> Result<Warnings> {
        self.manage(caller, name, DROP, |stream, state| {
            self.catalog.delete_stream(stream.id)?;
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
        let source = self.source_of(caller)?;
        if let Some(parts) = change.table.as_mut().filter(|parts| parts.len() == 1) {
            parts.splice(0..0, caller.current_schema.clone());
        }
        let warnings = source.ask(When::AtOnce, move |session, capture| {
            session.set_supplemental_logging(capture, &change)
        })??;
        tracing::info!(source = source.name(), user = caller.user.name(), "supplemental logging changed");
        Ok(warnings)
    }
}

fn log_call(caller: &Caller, stream: &str, procedure: &str) {
    tracing::info!(stream, procedure, user = caller.user.name(), "procedure called");
}
