//! Makes a sink's stream, and carries changes of the config over to it. Each step can be done again, and
//! the note that they are done is written last.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rowcast_model::{Audience, Error, ErrorKind, Filter, Result, Scn};
use serde::{Deserialize, Serialize};

use super::ServedSink;
use super::shared_files::SET_UP_NOTE;
use crate::stream::Stream;
use crate::{ADMIN, Caller, Instance, StreamState, User, Warnings};

const VERSION: u32 = 1;

/// What the config said when the stream was last set up.
#[derive(PartialEq, Serialize, Deserialize)]
struct Note {
    version: u32,
    stream: Audience,
    filter: Filter,
    snapshot: bool,
}

impl Instance {
    /// A new stream with no snapshot begins at `since`, so that it misses nothing while it is being made.
    pub(super) fn set_up_sink(&self, sink: &ServedSink, since: Scn) -> Result<(Arc<Stream>, Warnings)> {
        let (settings, path) = (&sink.settings, sink.directory.join(SET_UP_NOTE));
        let caller = self.caller(User::admin(), Some(&settings.source))?;
        let stream = self.stream_for(sink, &caller, since)?;
        let naming = self.source(&settings.source)?.origin()?.naming;
        let filter = settings.filter.resolve(&naming.default_schema, naming.case);
        let new = Note { version: VERSION, stream: stream.audience, filter, snapshot: settings.snapshot };
        let old = read_note(&path)?.filter(|old| old.stream == new.stream);
        if old.as_ref() == Some(&new) {
            return Ok((stream, Vec::new()));
        }
        let mut warnings = self.replace_tables(&stream, old.as_ref().map(|old| &old.filter), &new.filter)?;
        if settings.snapshot {
            let has_had = old.as_ref().filter(|old| old.snapshot).map(|old| &old.filter);
            let more = self.snapshot_but_for(&caller, &stream.name, "", has_had)?;
            warnings.extend(more.into_iter().filter(|_| has_had.is_none()));
        }
        if stream.state.lock().current() == StreamState::Created {
            self.start(&caller, &stream.name)?;
        }
        let write = || {
            rowcast_sinks::make_directory(&sink.directory)?;
            rowcast_sinks::replace_file(&path, &serde_json::to_vec(&new)?)
        };
        write().map_err(|error| Error::io(format_args!("write {}", path.display()), &error))?;
        Ok((stream, warnings))
    }

    fn stream_for(&self, sink: &ServedSink, caller: &Caller, since: Scn) -> Result<Arc<Stream>> {
        let (name, source) = (&sink.settings.stream, self.source(&sink.settings.source)?);
        self.refresh_for(name)?;
        if !self.streams.read().contains_key(name) {
            source.require_connected()?;
            let start = (!sink.settings.snapshot).then_some(since.max(source.oldest()?.scn).0 as i64);
            self.create(caller, name, Some(ADMIN), start)?;
        }
        let stream = self.stream(name, |_| false)?;
        if stream.source != source.name() {
            let cause = format!("the stream {name:?} belongs to the source {:?}", stream.source);
            return Err(
                Error::new(ErrorKind::Exists, cause).with_fix("give the sink another stream, or drop that")
            );
        }
        self.bring_here(&stream).map(|()| stream)
    }
}

fn read_note(path: &Path) -> Result<Option<Note>> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| Error::io(format_args!("read {}", path.display()), &error))?,
    };
    match serde_json::from_slice(&text) {
        Ok(note @ Note { version: VERSION, .. }) => Ok(Some(note)),
        _ => Err(Error::failed(format!("{} is damaged, or was written by a later Rowcast", path.display()))
            .with_fix("remove it; a sink with snapshot = true then takes its snapshot again")),
    }
}
