//! Where a sink's events come from: a stream, or the whole log of a pipe.

use std::time::Duration;

use rowcast_model::{Event, Position, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    More,
    /// There is no more for now.
    Drained,
    /// There will be no more.
    Ended,
}

pub trait Feed {
    /// The sink is owed all that follows this. An earlier position, or one of another log, is void.
    fn start(&self) -> Position;

    /// The last position that was acknowledged, or else the start.
    fn checkpoint(&self) -> Position;

    /// The next events follow `after`. An error of the kind `Gap` says that the log no longer has them.
    fn seek(&mut self, after: Position) -> Result<()>;

    /// Visits a bounded number of events, without waiting for any.
    fn visit(&mut self, visit: &mut dyn FnMut(&Event<'_>) -> Result<()>) -> Result<Supply>;

    /// All that the sink is owed up to here has been visited.
    fn reached(&self) -> Position;

    /// Returns early if there is more to visit, or the sink is to stop.
    fn wait(&mut self, timeout: Duration) -> Result<()>;

    fn acknowledge(&mut self, position: Position) -> Result<()>;
}
