//! The one place that a stream has for a reader or a test.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_cluster::Lease;
use rowcast_log::Log;
use rowcast_model::{Error, ErrorKind, Position};

use crate::User;

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    CaughtUp,
    Stopped,
    Shutdown,
    Revoked,
    /// The reader went away, or took nothing for too long.
    Left,
    /// Another attempt will work, perhaps on another instance.
    Unavailable(Error),
    Error(Error),
}

impl Ending {
    pub fn offline() -> Self {
        Self::Unavailable(
            Error::new(ErrorKind::Unreachable, "the instance has lost its lease").with_fix("read again"),
        )
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::CaughtUp => "caught-up",
            Self::Stopped => "stopped",
            Self::Shutdown => "shutdown",
            Self::Revoked => "revoked",
            Self::Left => "left",
            Self::Unavailable(_) => "unavailable",
            Self::Error(_) => "error",
        }
    }

    pub fn message_and_fix(&self) -> (&str, Option<&str>) {
        match self {
            Self::CaughtUp => ("all that was committed when the read began has been sent", None),
            Self::Stopped => ("the stream was stopped", Some("START it, then read again")),
            Self::Shutdown => ("the server is shutting down", Some("read again once it is back")),
            Self::Revoked => ("the user has lost the right to read the stream", Some("ask admin for it")),
            Self::Left => ("the reader left, or took nothing for reader_timeout", Some("read again")),
            Self::Unavailable(error) | Self::Error(error) => (&error.cause, error.fix.as_deref()),
        }
    }
}

pub(crate) struct Seat {
    /// `None` for a test.
    pub reader: Option<User>,
    pub log: Log,
    lease: Option<Arc<Lease>>,
    /// Private, so that no caller holds it while it takes another lock.
    position: Mutex<Position>,
    pub acknowledged_at: Mutex<Option<Instant>>,
    ending: OnceLock<Ending>,
    /// Raised when it ends.
    pub stop: StopFlag,
}

impl Seat {
    pub fn new(reader: Option<User>, log: Log, position: Position, lease: Option<Arc<Lease>>) -> Self {
        Self {
            reader,
            log,
            lease,
            position: position.into(),
            acknowledged_at: Mutex::default(),
            ending: OnceLock::new(),
            stop: StopFlag::default(),
        }
    }

    /// Another instance may be serving the stream by now.
    pub fn has_lapsed(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.is_valid())
    }

    /// How far it has read.
    pub fn position(&self) -> Position {
        *self.position.lock()
    }

    pub fn move_to(&self, position: Position) {
        *self.position.lock() = position;
    }

    pub fn end(&self, ending: Ending) {
        self.ending.get_or_init(|| ending);
        self.stop.raise();
        self.log.wake_readers();
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }
}
