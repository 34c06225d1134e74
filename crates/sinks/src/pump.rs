//! Moves events through one connection, and decides when to flush and to acknowledge.

use std::time::{Duration, Instant};

use rowcast_model::{Change, Error, ErrorKind, Event, Position, Result, UnitKind, UnixMicros};

use crate::shaping::Shaper;
use crate::{Context, Cursor, Feed, Sink, Stored, Supply, Watcher};

const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// The most that a crash repeats, against a few fsyncs each time.
const ACKNOWLEDGE_EVERY: Duration = Duration::from_millis(250);
const IDLE_EVERY: Duration = Duration::from_secs(1);
/// A commit this old is part of a backlog, so more is likely on its way,
const BACKLOG_AGE: Duration = Duration::from_secs(2);
/// and worth this wait, as each of the destination's transactions has its cost.
const LINGER: Duration = Duration::from_millis(50);

pub(crate) struct Pump<'a> {
    sink: Box<dyn Sink>,
    context: &'a Context,
    furthest: &'a mut Cursor,
    /// Until it has been told that this connection delivers.
    watcher: Option<&'a mut dyn Watcher>,
    keeps_units_whole: bool,
    /// The last event that is accepted and not yet flushed.
    pending: Option<Position>,
    is_inside_unit: bool,
    is_in_backlog: bool,
    is_flush_due: bool,
    flushed_at: Instant,
    /// The last event that is flushed and not yet acknowledged.
    flushed: Option<Position>,
    /// Nothing up to here is owed any more.
    done: Position,
    acknowledged_at: Instant,
    idled_at: Instant,
}

impl<'a> Pump<'a> {
    pub fn new(
        sink: Box<dyn Sink>,
        context: &'a Context,
        furthest: &'a mut Cursor,
        watcher: &'a mut dyn Watcher,
        after: Position,
    ) -> Self {
        let now = Instant::now();
        Self {
            keeps_units_whole: sink.keeps_units_whole(),
            sink,
            context,
            furthest,
            watcher: Some(watcher),
            pending: None,
            is_inside_unit: false,
            is_in_backlog: false,
            is_flush_due: false,
            flushed_at: now,
            flushed: None,
            done: after,
            acknowledged_at: now,
            idled_at: now,
        }
    }

    pub fn run(mut self, feed: &mut dyn Feed, shaper: Shaper) -> Result<()> {
        let pumped = self.pump(feed, shaper);
        // What was flushed is delivered, however this connection ends.
        let acknowledged = self.acknowledge(feed);
        let is_whole = match pumped {
            Err(error) if error.kind == ErrorKind::Stopped && self.context.stop.is_raised() => false,
            pumped => pumped.map(|()| self.pending.is_none())?,
        };
        acknowledged?;
        if is_whole { self.sink.close(self.context.directory.is_none()) } else { Ok(()) }
    }

    fn pump(&mut self, feed: &mut dyn Feed, mut shaper: Shaper) -> Result<()> {
        let mut has_lingered = false;
        while !self.context.stop.is_raised() {
            self.is_flush_due = self.flushed_at.elapsed() >= FLUSH_EVERY;
            let supply = feed.visit(&mut |event| shaper.shape(event, |event| self.accept(event)))?;
            let lingers = supply == Supply::Drained
                && self.pending.is_some()
                && self.is_in_backlog
                && !(has_lingered || self.is_flush_due);
            has_lingered = lingers;
            if lingers {
                feed.wait(LINGER)?;
                continue;
            }
            if supply != Supply::More || self.is_flush_due {
                self.flush()?;
            }
            // Not inside a unit, whose `Begin` the shaper may be holding back.
            if self.pending.is_none() && feed.reached().index == Position::LAST_INDEX {
                self.done = self.done.max(feed.reached());
            }
            if self.acknowledged_at.elapsed() >= ACKNOWLEDGE_EVERY {
                self.acknowledge(feed)?;
            }
            match supply {
                Supply::More => {}
                Supply::Drained => self.rest(feed)?,
                Supply::Ended => return Ok(()),
            }
        }
        self.flush()
    }

    #[inline]
    fn accept(&mut self, event: &Event<'_>) -> Result<()> {
        self.sink.accept(event)?;
        if self.pending.replace(event.position).is_none() {
            (self.flushed_at, self.is_flush_due) = (Instant::now(), false);
            let age = UnixMicros::now().0.saturating_sub(event.unit.time.0);
            self.is_in_backlog = self.keeps_units_whole
                && (event.unit.kind == UnitKind::Interlude || age > BACKLOG_AGE.as_micros() as i64);
        }
        self.is_inside_unit = !matches!(event.change, Change::Commit);
        if self.may_flush() && (self.is_flush_due || self.sink.is_full()) { self.flush() } else { Ok(()) }
    }

    fn tell_watcher(&mut self) {
        if let Some(watcher) = self.watcher.take() {
            watcher.delivering();
        }
    }

    fn may_flush(&self) -> bool {
        !(self.keeps_units_whole && self.is_inside_unit)
    }

    fn flush(&mut self) -> Result<()> {
        let Some(through) = self.pending.filter(|_| self.may_flush()) else { return Ok(()) };
        if self.context.lease.as_ref().is_some_and(|is_held| !is_held()) {
            return Err(Error::stopped());
        }
        self.sink.flush(through)?;
        (self.pending, self.flushed, self.done) = (None, Some(through), through);
        self.tell_watcher();
        Ok(())
    }

    fn acknowledge(&mut self, feed: &mut dyn Feed) -> Result<()> {
        if let Some(flushed) = self.flushed {
            self.sink.settle()?;
            let is_further = |furthest: Position| furthest.log != flushed.log || furthest < flushed;
            if self.sink.stored() != Stored::Never && self.furthest.position().is_none_or(is_further) {
                self.furthest.save(flushed)?;
            }
            self.flushed = None;
        }
        self.acknowledged_at = Instant::now();
        feed.acknowledge(self.done)
    }

    fn rest(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.tell_watcher();
        if self.idled_at.elapsed() >= IDLE_EVERY {
            self.sink.idle()?;
            self.idled_at = Instant::now();
        }
        let has_news = self.flushed.is_some() || self.done > feed.checkpoint();
        feed.wait(if has_news {
            ACKNOWLEDGE_EVERY.saturating_sub(self.acknowledged_at.elapsed())
        } else {
            IDLE_EVERY
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::mpsc::{self, Sender};

    use rowcast_capture::{Finding, Notices};
    use rowcast_model::{LogId, UnitId};

    use super::*;
    use crate::{Plan, Refusals, Stdout};

    struct Flushes(Sender<Position>);

    impl Sink for Flushes {
        fn stored(&self) -> Stored {
            Stored::Never
        }

        fn accept(&mut self, _event: &Event<'_>) -> Result<()> {
            Ok(())
        }

        fn keeps_units_whole(&self) -> bool {
            false
        }

        fn is_full(&self) -> bool {
            false
        }

        fn flush(&mut self, through: Position) -> Result<()> {
            self.0.send(through).map_err(|_| Error::stopped())
        }
    }

    struct Unwatched;

    impl Watcher for Unwatched {
        fn delivering(&mut self) {}

        fn failed(&mut self, _error: &Error) -> bool {
            false
        }
    }

    impl Notices for Unwatched {
        fn notice(&self, _finding: &Finding) {}
    }

    #[test]
    fn what_is_in_hand_when_the_lease_ends_is_not_sent() {
        let (format, ops, renames) = Default::default();
        let plan = Plan {
            destination: Box::new(Stdout),
            format,
            ops,
            renames,
            has_soft_deletes: false,
            parks: false,
        };
        let (refusals, position) =
            (Arc::new(Refusals::stopping()), Position::end_of(LogId(1), UnitId::default()));
        let mut context = plan.context(
            "id".into(),
            Default::default(),
            None,
            refusals,
            Arc::new(Unwatched),
            Default::default(),
        );
        for is_held in [true, false] {
            context.lease = Some(Arc::new(move || is_held));
            let ((sender, flushes), mut cursor, mut watcher) =
                (mpsc::channel(), Cursor::in_memory(), Unwatched);
            let mut pump =
                Pump::new(Box::new(Flushes(sender)), &context, &mut cursor, &mut watcher, position);
            pump.pending = Some(position);
            assert_eq!((pump.flush().is_ok(), flushes.try_recv().is_ok()), (is_held, is_held));
        }
    }
}
