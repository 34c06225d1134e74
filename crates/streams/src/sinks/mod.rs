//! The sinks of the config. Each is the one reader of a stream.

mod setup;
mod shared_files;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rowcast_cluster::Lease;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sinks::Refusals;
use serde::{Deserialize, Serialize};

pub(crate) use self::shared_files::{SHARED_FILES, folder_of, read_shared_file};
pub(crate) use self::worker::Worker;
use crate::stream::Stream;
use crate::{Instance, SinkSettings, StreamState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SinkState {
    #[default]
    Connecting,
    Delivering,
    /// The destination is down, or the stream cannot be made yet.
    Retrying,
    /// On request.
    Stopped,
    /// It needs a person.
    Failed,
}

impl SinkState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Connecting => "CONNECTING",
            Self::Delivering => "DELIVERING",
            Self::Retrying => "RETRYING",
            Self::Stopped => "STOPPED",
            Self::Failed => "FAILED",
        }
    }
}

#[derive(Clone, Debug)]
pub struct SinkReport {
    pub name: String,
    pub stream: String,
    pub source: String,
    pub state: SinkState,
    /// The instance that runs it.
    pub instance: Option<String>,
    /// With no secret in it.
    pub destination: String,
    pub parked: u64,
    pub parked_file: Option<PathBuf>,
    pub error: Option<Error>,
}

pub(crate) struct ServedSink {
    pub settings: SinkSettings,
    directory: PathBuf,
    refusals: Arc<Refusals>,
    /// As its thread sees it. The stream's own state comes before that.
    status: Mutex<(SinkState, Option<Error>)>,
    /// In a cluster, while it runs here.
    pub lease: Mutex<Option<Arc<Lease>>>,
    saved_files: Mutex<shared_files::Saved>,
}

impl ServedSink {
    pub fn new(settings: SinkSettings, data_dir: &Path) -> Result<Self> {
        let directory = data_dir.join(folder_of(&settings.name));
        let refusals = Arc::new(settings.plan.refusals(Some(&directory))?);
        Ok(Self {
            settings,
            directory,
            refusals,
            status: Mutex::default(),
            lease: Mutex::default(),
            saved_files: Mutex::default(),
        })
    }

    pub fn trouble(&self) -> Option<Error> {
        self.status.lock().1.clone()
    }
}

impl Instance {
    pub(crate) fn sink_of(&self, stream: &Stream) -> Option<&Arc<ServedSink>> {
        self.sinks
            .iter()
            .find(|sink| sink.settings.stream == stream.name && sink.settings.source == stream.source)
    }

    /// Another reader's acknowledgements would make the sink skip changes.
    pub(crate) fn require_no_sink(&self, stream: &Stream) -> Result<()> {
        let Some(sink) = self.sink_of(stream) else { return Ok(()) };
        let cause = format!("the stream {:?} is read by the sink {:?}", stream.name, sink.settings.name);
        Err(Error::new(ErrorKind::WrongState, cause).with_fix("create another stream for this reader"))
    }

    pub fn sinks(&self) -> Vec<SinkReport> {
        self.sinks.iter().map(|sink| self.as_its_instance_sees(sink, self.report_sink(sink))).collect()
    }

    pub(crate) fn report_sink(&self, sink: &ServedSink) -> SinkReport {
        let settings = &sink.settings;
        let log = self.source(&settings.source).and_then(|source| source.log()).ok();
        let stream = self.streams.read().get(&settings.stream).cloned();
        let of_stream = stream.filter(|stream| stream.source == settings.source).and_then(|stream| {
            let state = stream.state.lock();
            match log.and_then(|log| state.broken(log.id())).or(state.halt.clone()) {
                Some(error) => Some((SinkState::Failed, Some(error))),
                None => (state.current() == StreamState::Stopped).then_some((SinkState::Stopped, None)),
            }
        });
        let (state, error) = of_stream.unwrap_or_else(|| sink.status.lock().clone());
        let parked = sink.refusals.parked().filter(|(count, _)| *count > 0);
        SinkReport {
            name: settings.name.clone(),
            stream: settings.stream.clone(),
            source: settings.source.clone(),
            state,
            instance: Some(self.name.clone()),
            destination: settings.plan.destination.name(),
            parked: parked.as_ref().map_or(0, |(count, _)| *count),
            parked_file: parked.map(|(_, path)| path),
            error,
        }
    }
}
