//! What a destination implements.

use std::path::PathBuf;
use std::sync::Arc;

use rowcast_capture::{Notices, StopFlag};
use rowcast_format::{Format, Origin};
use rowcast_model::{Event, Position, Result};

use crate::{Refusals, Renames};

/// A place that changes can be delivered to. Making one checks its URL and options, and does not connect.
pub trait Destination: Send + Sync {
    /// For people, with no secret in it.
    fn name(&self) -> String;

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>>;
}

/// What becomes of a row that the source deletes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletes {
    Hard,
    /// A database marks the row, and a broker is sent no tombstone.
    Soft,
    /// The sink gets no deletes, so a new snapshot removes no row either.
    Never,
}

/// All that one sink is told.
#[derive(Clone)]
pub struct Context {
    /// Tells this sink from every other that writes to the destination, and never changes. ASCII.
    pub id: String,
    pub origin: Origin,
    pub format: Format,
    pub deletes: Deletes,
    /// Deletes are soft, or would be if the sink got any.
    pub marks_deletes: bool,
    /// Events have their new schema and table names already. Topics are the sink's to rename.
    pub renames: Arc<Renames>,
    /// For files of the sink's own. `None` for a pipe that keeps no state.
    pub directory: Option<PathBuf>,
    pub refusals: Arc<Refusals>,
    /// For warnings.
    pub observer: Arc<dyn Notices>,
    /// In a cluster: whether this is still the one instance that may write under the id. Others may be thrown off.
    pub lease: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    /// Every wait ends soon after this is raised, with `Error::stopped`.
    pub stop: StopFlag,
}

/// How far a destination that keeps its own position has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    /// It keeps none, so after a failure it is sent again all that follows the last flush that was noted.
    Never,
    Nothing,
    Through(Position),
}

/// One connection to a destination.
///
/// After any error it is dropped, and must then leave no part of a transaction behind. An error of the kind
/// `Unreachable`, `Busy` or `DiskFull` leads to a new connection after a pause. Any other stops the sink.
pub trait Sink {
    fn stored(&self) -> Stored;

    /// Takes the next event. Every unit, a piece of a snapshot too, comes between `Begin` and `Commit`,
    /// but for one that is resumed in its middle, which has no `Begin`. Memory must stay bounded however
    /// long a unit is.
    fn accept(&mut self, event: &Event<'_>) -> Result<()>;

    /// If so, `flush` is called only after a `Commit`.
    fn keeps_units_whole(&self) -> bool;

    /// Whether it keeps copies of tables, and not a record of events.
    fn keeps_tables(&self) -> bool {
        false
    }

    /// Whether it has enough for one flush. There is also one whenever the log has no more, and about
    /// every second in a backlog.
    fn is_full(&self) -> bool;

    /// Returns once all that it has accepted is safe at the destination. `through` is the last event's
    /// position. It is not called when nothing was accepted.
    fn flush(&mut self, through: Position) -> Result<()>;

    /// Called before a flush is counted as delivered, a few times a second at most. A sink may leave
    /// its fsync until then. It is also called after an error.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called about once a second while nothing is left to flush, for upkeep.
    fn idle(&mut self) -> Result<()> {
        Ok(())
    }

    /// The run ends in good order, with all flushed. With `is_last`, this sink's id will not be used
    /// again, so its stored position can go.
    fn close(self: Box<Self>, _is_last: bool) -> Result<()> {
        Ok(())
    }
}
