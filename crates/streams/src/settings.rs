use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rowcast_capture::Source;
use rowcast_cluster::{ClusterSettings, Store};
use rowcast_model::{FilterLists, PatternList};
use rowcast_sinks::Plan;

pub struct InstanceSettings {
    pub data_dir: PathBuf,
    pub name: String,
    /// The most memory that the open transactions of all sources take together.
    pub pool_bytes: u64,
    /// `None`: the one in `admin_password_path`, which is made if it is missing.
    pub admin_password: Option<String>,
    pub reader_timeout: Duration,
    pub sources: Vec<SourceSettings>,
    pub sinks: Vec<SinkSettings>,
    pub cluster: Option<ClusterSettings>,
}

pub struct SourceSettings {
    /// Also names a directory.
    pub name: String,
    pub source: Arc<dyn Source>,
    pub filter: FilterLists,
    pub exclude_columns: PatternList,
    /// How long the log keeps what no stream needs.
    pub retain: Duration,
    pub max_log_bytes: Option<u64>,
    pub on_full: OnFull,
    pub release: Release,
    pub snapshot_piece_rows: u64,
    pub tier: Option<Tier>,
}

/// Where a single instance moves a segment once it has been sealed for some time.
pub struct Tier {
    pub store: Arc<dyn Store>,
    pub after: Duration,
}

pub struct SinkSettings {
    /// Also names a directory.
    pub name: String,
    pub source: String,
    pub stream: String,
    pub filter: FilterLists,
    pub snapshot: bool,
    pub plan: Plan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFull {
    Pause,
    FailStream,
}

/// When the source may discard its own log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Logged,
    Applied,
}
