//! One stream: what the catalog keeps of it, and what it has only while the server runs.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use rowcast_log::{Log, Spilled};
use rowcast_model::{Audience, Error, ErrorKind, LogId, Position, Result, Scn, UnixMicros};
use serde::{Deserialize, Serialize};

use crate::FilterSummary;
use crate::catalog::Catalog;
use crate::instance::no_stream;
use crate::parameters::Parameters;
use crate::seat::{Ending, Seat};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StreamState {
    Created,
    Started,
    /// Never stored: a stream that is started, and has a reader or a test.
    Running,
    Stopped,
}

impl StreamState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "CREATED",
            Self::Started => "STARTED",
            Self::Running => "RUNNING",
            Self::Stopped => "STOPPED",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StreamRecord {
    pub id: u64,
    pub name: String,
    pub source: String,
    pub audience: Audience,
    pub connect_user: Option<String>,
    pub created: UnixMicros,
    pub state: StreamState,
    /// The stream has what follows this, which is the end of a unit.
    pub start: Position,
    pub applied: Option<Position>,
    pub parameters: Parameters,
    pub filter: FilterSummary,
    /// Why the log no longer keeps the stream's changes.
    pub failure: Option<String>,
    /// In a cluster, the instance that last started it.
    pub instance: Option<String>,
    /// In a cluster, counts the changes.
    pub revision: i64,
}

impl StreamRecord {
    pub fn checkpoint(&self) -> Position {
        self.applied.unwrap_or(self.start)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sent {
    pub events: u64,
    pub transactions: u64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Sent {
    fn add_assign(&mut self, more: Self) {
        self.events += more.events;
        self.transactions += more.transactions;
        self.bytes += more.bytes;
    }
}

pub(crate) struct State {
    /// Always as the catalog has it.
    pub record: StreamRecord,
    /// At or past the checkpoint.
    pub acknowledged: Position,
    pub checkpointed_at: Option<Instant>,
    /// Every transaction up to this one is whole at the checkpoint.
    pub applied_whole: Scn,
    pub seat: Option<Arc<Seat>>,
    pub is_dropped: bool,
    /// When a snapshot was last asked for, or a part of one acknowledged.
    pub snapshot_moved_at: Option<Instant>,
    /// While it is being started afresh: its new start point.
    pub next_start: Option<Position>,
    /// Where the log could not be read. It is kept all the same, as the file may be restored.
    pub damage: Option<(Position, Error)>,
    /// Why its sink has stopped it. Not stored, so a server that starts with a mended config tries again.
    pub halt: Option<Error>,
    /// It was stopped by force, and the catalog still has it as started.
    pub is_forced_off: bool,
    /// The source's count when the stream was created.
    pub spilled_before: Spilled,
}

pub(crate) struct Stream {
    pub id: u64,
    pub name: String,
    pub source: String,
    pub audience: Audience,
    pub connect_user: Option<String>,
    /// Held through a procedure, which may wait for the source.
    pub procedure: Mutex<()>,
    pub state: Mutex<State>,
    pub vacated: Condvar,
    /// Held while the filter changes, and counts the changes.
    pub filter_version: Mutex<u64>,
    /// Apart from the state, which a checkpoint holds while it waits for the disk.
    pub sent: Mutex<Sent>,
    /// The time of the unit after a position, as last looked up.
    pub next_unit_time: Mutex<Option<(Position, UnixMicros)>>,
}

impl Stream {
    pub fn new(record: StreamRecord) -> Arc<Self> {
        Arc::new(Self {
            id: record.id,
            name: record.name.clone(),
            source: record.source.clone(),
            audience: record.audience,
            connect_user: record.connect_user.clone(),
            procedure: Mutex::default(),
            vacated: Condvar::new(),
            filter_version: Mutex::default(),
            sent: Mutex::default(),
            next_unit_time: Mutex::default(),
            state: Mutex::new(State {
                acknowledged: record.checkpoint(),
                checkpointed_at: None,
                applied_whole: whole_through(record.checkpoint()).unwrap_or_default(),
                seat: None,
                is_dropped: false,
                snapshot_moved_at: None,
                next_start: None,
                damage: None,
                halt: None,
                is_forced_off: false,
                spilled_before: Spilled::default(),
                record,
            }),
        })
    }

    /// Frees the stream, and tells whoever had it why.
    pub fn unseat(&self, state: &mut State, ending: Ending) {
        if state.damage().is_none() {
            state.damage = None;
        }
        if let Some(seat) = state.seat.take() {
            seat.end(ending);
            self.vacated.notify_all();
        }
    }

    /// As `unseat`, unless the stream has gone to someone else meanwhile.
    pub fn leave(&self, seat: &Arc<Seat>, ending: Ending) {
        let mut state = self.state.lock();
        if state.seat.as_ref().is_some_and(|seated| Arc::ptr_eq(seated, seat)) {
            self.unseat(&mut state, ending);
        }
    }

    /// Takes note if the error means that the stream cannot get past `position`, and adds the fix.
    pub fn note_damage(&self, position: Position, error: Error) -> Error {
        let mut state = self.state.lock();
        if error.kind != ErrorKind::Gap || position.log != state.record.start.log {
            return error;
        }
        if position < state.acknowledged {
            return error.with_fix("read with no position, to go on from the stream's checkpoint");
        }
        let error = error.with_fix(format!("restore that part of the log, or {}", start_afresh(&self.name)));
        state.damage = Some((position, error.clone()));
        error
    }
}

/// The SCN of the position's transaction, if none of that follows the position.
fn whole_through(position: Position) -> Option<Scn> {
    (position.unit.step > 0 || position.index == Position::LAST_INDEX).then_some(position.unit.scn)
}

/// A call for a message to give, ready to be pasted.
pub(crate) fn call_text(procedure: &str, stream: &str) -> String {
    format!("EXEC DBMS_YSTREAM_ADM.{procedure}('{}');", stream.replace('\'', "''"))
}

pub(crate) fn start_afresh(stream: &str) -> String {
    format!("start it afresh with a snapshot: {}", call_text("SNAPSHOT", stream))
}

impl State {
    pub fn current(&self) -> StreamState {
        match self.seat {
            Some(_) => StreamState::Running,
            None if self.halt.is_some() || self.is_forced_off => StreamState::Stopped,
            None => self.record.state,
        }
    }

    /// How far the stream has been read.
    pub fn reached(&self) -> Position {
        let reader = self.seat.as_ref().filter(|seat| seat.reader.is_some());
        reader.map_or(self.acknowledged, |seat| seat.position())
    }

    /// Unless a later read has got past it.
    pub fn damage(&self) -> Option<&Error> {
        let tested = self.seat.as_ref().map(|seat| seat.position());
        let furthest = tested.map_or(self.acknowledged, |tested| tested.max(self.acknowledged));
        self.damage.as_ref().filter(|(position, _)| furthest <= *position).map(|(_, error)| error)
    }

    pub fn require(&self, action: &str, allowed: &[StreamState]) -> Result<()> {
        let (name, current) = (&self.record.name, self.current());
        if self.is_dropped {
            return Err(no_stream(name));
        }
        if allowed.contains(&current) {
            return Ok(());
        }
        let fix = match current {
            StreamState::Created | StreamState::Stopped => {
                format!("start it first: {}", call_text("START", name))
            }
            StreamState::Running if allowed == [StreamState::Started] => {
                "it has one reader or test at a time: end that one, or create a stream for this one".into()
            }
            StreamState::Started | StreamState::Running => {
                format!("stop it first: {}", call_text("STOP", name))
            }
        };
        let cause = format!("{action} is not allowed while the stream {name:?} is {}", current.name());
        Err(Error::new(ErrorKind::WrongState, cause).with_fix(fix))
    }

    /// Why only a fresh start can help the stream, if that is so.
    pub fn broken(&self, log: LogId) -> Option<Error> {
        let name = &self.record.name;
        let replaced = (self.record.start.log != log).then_some("its source has been reset");
        let why = self.record.failure.as_deref().or(replaced)?;
        Some(Error::gap(format!("the stream {name:?} has lost changes: {why}")).with_fix(start_afresh(name)))
    }

    pub fn require_whole(&self, log: &Log) -> Result<()> {
        self.broken(log.id()).map_or(Ok(()), Err)
    }

    /// The log must keep what follows this.
    pub fn hold(&self, log: &Log) -> Option<Position> {
        let is_whole = self.record.failure.is_none() && self.record.start.log == log.id();
        (is_whole && !self.is_dropped).then(|| self.record.checkpoint()).or(self.next_start)
    }

    /// A position may be past the log's head only where capture has yet to reach the start point.
    pub fn require_known(&self, position: Position, log: &Log) -> Result<()> {
        if position.log != log.id() {
            return Err(Error::gap(format!("the position {position} is from another change log"))
                .with_fix("use a position that this stream gave, or none to go on from its checkpoint"));
        }
        if position > Position::end_of(log.id(), log.head()).max(self.record.start) {
            return Err(Error::usage(format!("the position {position} is past the end of the change log"))
                .with_fix("copy the \"position\" field of an event, unchanged"));
        }
        Ok(())
    }

    /// Changes the record in the catalog, and only then here.
    pub fn update(&mut self, catalog: &Catalog, change: impl FnOnce(&mut StreamRecord)) -> Result<()> {
        let mut record = self.record.clone();
        change(&mut record);
        self.record = catalog.update_stream(&record, &|_| Ok(()))?;
        Ok(())
    }

    /// Call it once the record has a checkpoint that follows `old`.
    pub fn note_checkpoint(&mut self, old: Position) {
        let passed = (old.unit < self.record.checkpoint().unit).then_some(old.unit.scn);
        self.applied_whole = whole_through(self.record.checkpoint()).or(passed).unwrap_or(self.applied_whole);
    }
}
