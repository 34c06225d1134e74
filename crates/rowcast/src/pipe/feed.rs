//! A pipe's whole log as a sink's feed. What is acknowledged is released at once.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_log::{Log, Reader};
use rowcast_model::{Event, Position, Result, UnitId};
use rowcast_sinks::{Cursor, Feed, Supply};

/// A signal wakes no reader, so it is seen this much later at most.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub released: Option<Position>,
    pub batches: u64,
}

/// What the capturing thread has of the feed.
#[derive(Clone)]
pub struct FeedHandle {
    log: Log,
    finish: StopFlag,
    progress: Arc<Mutex<Progress>>,
}

impl FeedHandle {
    /// Says that the log will not grow, so the feed ends at its end.
    pub fn finish(&self) {
        self.finish.raise();
        self.log.wake_readers();
    }

    pub fn is_finishing(&self) -> bool {
        self.finish.is_raised()
    }

    pub fn progress(&self) -> Progress {
        *self.progress.lock()
    }
}

pub struct LogFeed {
    pub handle: FeedHandle,
    reader: Reader,
    cursor: Cursor,
    reached: Position,
    batches: u64,
}

impl LogFeed {
    pub fn new(log: Log, cursor: Cursor) -> Result<Self> {
        let reached = cursor.position().unwrap_or(Position::end_of(log.id(), log.oldest()));
        let reader = log.read(Some(reached))?;
        let handle = FeedHandle { log, finish: StopFlag::default(), progress: Arc::default() };
        Ok(Self { handle, reader, cursor, reached, batches: 0 })
    }

    /// Whether no run before this one has captured anything.
    pub fn is_new(&self) -> bool {
        self.cursor.position().is_none() && self.handle.log.head() == UnitId::default()
    }
}

impl Feed for LogFeed {
    fn start(&self) -> Position {
        Position::end_of(self.reached.log, UnitId::default())
    }

    fn checkpoint(&self) -> Position {
        self.cursor.position().unwrap_or_else(|| Position::end_of(self.reached.log, self.handle.log.oldest()))
    }

    fn seek(&mut self, after: Position) -> Result<()> {
        (self.reader, self.reached) = (self.handle.log.read(Some(after))?, after);
        Ok(())
    }

    fn visit(&mut self, visit: &mut dyn FnMut(&Event<'_>) -> Result<()>) -> Result<Supply> {
        let is_finishing = self.handle.is_finishing();
        if let Some(batch) = self.reader.next_batch()? {
            let before = self.reached;
            batch.for_each(|event| visit(event).map(|()| self.reached = event.position))?;
            self.batches += u64::from(self.reached > before);
            return Ok(Supply::More);
        }
        let Some(head) = self.reader.wait(Duration::ZERO) else { return Ok(Supply::More) };
        self.reached = self.reached.max(Position::end_of(self.reached.log, head));
        Ok(if is_finishing { Supply::Ended } else { Supply::Drained })
    }

    fn reached(&self) -> Position {
        self.reached
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.reader.wait_unless(timeout.min(LONGEST_WAIT), || self.handle.is_finishing());
        Ok(())
    }

    fn acknowledge(&mut self, position: Position) -> Result<()> {
        if position > self.checkpoint() {
            self.cursor.save(position)?;
        }
        self.handle.log.release(position)?;
        *self.handle.progress.lock() = Progress { released: Some(position), batches: self.batches };
        Ok(())
    }
}
