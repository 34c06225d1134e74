//! A started stream belongs to the instance that started it.

use rowcast_cluster::Role;
use rowcast_model::sql::Sql;
use rowcast_model::{Error, ErrorKind, Result};

use crate::stream::{State, Stream, StreamRecord, call_text};
use crate::{Instance, StreamState, User};

impl Instance {
    pub(crate) fn owner_elsewhere<'a>(&self, state: &'a State) -> Option<&'a str> {
        let owner = state.record.instance.as_deref().filter(|owner| *owner != self.name);
        owner.filter(|_| state.record.state == StreamState::Started && !state.is_dropped)
    }

    pub(crate) fn require_own(&self, action: &str, state: &State) -> Result<()> {
        let Some(owner) = self.owner_elsewhere(state) else { return Ok(()) };
        Err(self
            .bound_to(owner, &state.record.name, self.url_of(owner))
            .during(format_args!("{action} is not allowed here")))
    }

    /// The URL of the instance that serves the stream, if that is another. An error if it is offline.
    pub fn served_elsewhere(&self, user: &User, name: &str) -> Option<Result<String>> {
        let stream = self
            .stream(name, |_| false)
            .ok()
            .filter(|stream| self.users.require_reader(user, stream).is_ok())?;
        self.require_no_sink(&stream).ok()?;
        let owner = self.owner_elsewhere(&stream.state.lock())?.to_owned();
        Some(
            self.url_of(&owner)
                .ok_or_else(|| Error { kind: ErrorKind::Unreachable, ..self.bound_to(&owner, name, None) }),
        )
    }

    /// `None` while it is offline.
    pub(super) fn url_of(&self, instance: &str) -> Option<String> {
        let member =
            self.cluster.as_ref()?.member(|member| member.name == instance && member.epoch.is_some());
        member.map(|member| member.url)
    }

    pub(super) fn bound_to(&self, owner: &str, stream: &str, url: Option<String>) -> Error {
        let cause = format!("the stream {stream:?} is STARTED on the instance {owner:?}");
        match url {
            Some(url) => {
                Error::new(ErrorKind::WrongState, cause).with_fix(format!("use that instance, at {url}"))
            }
            None => {
                Error::new(ErrorKind::WrongState, format!("{cause}, which is offline")).with_fix(format!(
                    "wait for it; or move the stream, on an instance that is online: {} {}",
                    call_text("STOP", stream),
                    call_text("START", stream)
                ))
            }
        }
    }

    /// Stops a stream that another instance started, if that is offline.
    pub(crate) fn stop_abandoned(&self, state: &mut State) -> Result<()> {
        let record = StreamRecord { state: StreamState::Stopped, ..state.record.clone() };
        let guard = |sql: &mut dyn Sql| {
            let (owner, name) = (record.instance.as_deref().unwrap_or_default(), &record.name);
            let select =
                "SELECT role, url, epoch FROM instances LEFT JOIN leases ON instance = name WHERE name = ?1";
            let found = sql.first(select, &[owner.into()])?;
            let role = found.as_ref().map(|found| found.get::<String>(0)).transpose()?;
            if role.as_deref() != Some(Role::Standby.name()) {
                self.require_primary(&format!(
                    "stopping the stream {name:?}, which the primary instance {owner:?} started,"
                ))?;
            }
            match found {
                Some(found) if found.optional::<i64>(2)?.is_some() => {
                    Err(self.bound_to(owner, name, Some(found.get(1)?)).during("STOP is not allowed here"))
                }
                _ => Ok(()),
            }
        };
        state.record = self.catalog.update_stream(&record, &guard)?;
        Ok(())
    }

    /// A sink's stream goes where the sink runs.
    pub(crate) fn bring_here(&self, stream: &Stream) -> Result<()> {
        let mut state = stream.state.lock();
        if self.owner_elsewhere(&state).is_none() {
            return Ok(());
        }
        state.update(&self.catalog, |record| record.instance = self.name_in_cluster())
    }
}
