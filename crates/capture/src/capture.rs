use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rowcast_log::Writer;
use rowcast_model::{Audience, Error, FilterLists, Result, Scn};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Finding, Observer};

/// Bounds the memory of `warn_once`; past it, a warning may be given again.
const REMEMBERED_WARNINGS: usize = 100_000;
const ENGINE_NOTE: &str = "engine";
const RELIED_ON_NOTE: &str = "relied-on";

/// Asks work in other threads to end.
#[derive(Clone, Debug, Default)]
pub struct StopFlag(pub Arc<AtomicBool>);

impl StopFlag {
    pub fn raise(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// Sleeps, but no longer than until the flag is raised.
    pub fn sleep(&self, duration: Duration) {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !self.is_raised()) {
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub filter: FilterLists,
    /// Whether the log outlives the process. If not, the source must not hold anything for it once the
    /// process is gone.
    pub is_durable: bool,
    /// Snapshot every table, unless this log has had that done before.
    pub snapshot: bool,
    /// The most rows in one piece of a snapshot.
    pub snapshot_piece_rows: u64,
    /// End once all that was committed at the start is in the log.
    pub until_caught_up: bool,
    /// Capture pauses while the log's sealed segments are larger than this.
    pub max_log_bytes: u64,
}

/// All that a session works with.
pub struct Capture {
    pub writer: Writer,
    pub settings: Settings,
    pub stop: StopFlag,
    pub observer: Arc<dyn Observer>,
    /// The source may discard nothing above this. `None` lets it discard all that the log has synced.
    pub release_limit: Option<Scn>,
    /// Any other process that reads for this log has lost its right to, and may be thrown off.
    pub displaces_others: bool,
    /// Whose snapshot had the last piece.
    pub(crate) last_served: Audience,
    warned: HashSet<Finding>,
}

impl Capture {
    pub fn new(writer: Writer, settings: Settings, stop: StopFlag, observer: Arc<dyn Observer>) -> Self {
        Self {
            writer,
            settings,
            stop,
            observer,
            release_limit: None,
            displaces_others: false,
            last_served: Audience::ALL,
            warned: HashSet::new(),
        }
    }

    /// Shows a finding, unless this process has shown it before.
    pub fn warn_once(&mut self, finding: Finding) {
        if self.warned.len() >= REMEMBERED_WARNINGS {
            self.warned.clear();
        }
        if self.warned.insert(finding.clone()) {
            self.observer.notice(&finding);
        }
    }

    /// Binds the log to one kind of source. Each engine calls it first.
    pub fn claim_for(&mut self, engine: &str) -> Result<()> {
        match self.load::<String>(ENGINE_NOTE)? {
            Some(owner) if owner != engine => Err(Error::gap(format!(
                "this change log was made for a {owner} database, not a {engine} one"
            ))),
            _ => self.store(ENGINE_NOTE, &engine),
        }
    }

    /// Takes note that a stream counts on all later commits being above `scn`, which the log has yet to reach.
    pub fn rely_on(&mut self, scn: Scn) -> Result<()> {
        if scn > self.relied_on()? { self.store(RELIED_ON_NOTE, &scn) } else { Ok(()) }
    }

    /// A server that takes over must have the source's history up to here.
    pub fn relied_on(&self) -> Result<Scn> {
        Ok(self.load::<Scn>(RELIED_ON_NOTE)?.unwrap_or_default().max(self.writer.head().scn))
    }

    pub fn load<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.writer.note(key).map(|note| parse_note(key, note)).transpose()
    }

    /// The notes whose keys start with `prefix`, in key order.
    pub fn load_all<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        self.writer.notes(prefix).map(|(key, note)| parse_note(key, note)).collect()
    }

    /// Keeps a note in the log. See `Writer` for when it becomes durable.
    pub fn store(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        let note = serde_json::to_string(value)
            .map_err(|error| Error::failed(format!("cannot encode the note {key:?}: {error}")))?;
        self.writer.set_note(key, Some(note));
        Ok(())
    }
}

pub(crate) fn parse_note<T: DeserializeOwned>(key: &str, note: &str) -> Result<T> {
    serde_json::from_str(note).map_err(|error| {
        Error::failed(format!("the change log's note {key:?} cannot be read: {error}"))
            .with_fix("use the version of Rowcast that wrote it, or a later one")
    })
}
