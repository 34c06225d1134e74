//! A reader's time with a stream: who is let in, and from where.

mod encoders;
mod feed;
mod goal;
mod peek;
mod reading;
mod selector;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_format::{Format, Origin};
use rowcast_model::{Error, Position, Result};

use self::encoders::Encoders;
pub(crate) use self::feed::StreamFeed;
use self::goal::Goal;
pub use self::peek::{Peek, PeekedChange};
pub use self::reading::Reading;
use self::selector::Selector;
use crate::filter::StreamFilter;
use crate::instance::shutting_down;
use crate::seat::{Ending, Seat};
use crate::stream::{State, Stream};
use crate::{Instance, StreamState, User};

/// A reader that has just hung up may be back before we have noticed.
const HANDOVER_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    /// `None`: what was last acknowledged.
    pub after: Option<Position>,
    pub until_caught_up: bool,
    pub format: Format,
}

/// A way to end a `Reading` from another thread.
#[derive(Clone)]
pub struct ReadingHandle {
    stream: Arc<Stream>,
    seat: Arc<Seat>,
}

impl ReadingHandle {
    /// Frees the stream at once.
    pub fn leave(&self) {
        self.stream.leave(&self.seat, Ending::Left);
    }

    /// Whether the stream is free again. The `end` line may still wait to be sent.
    pub fn is_ended(&self) -> bool {
        self.seat.ending().is_some()
    }

    pub fn last_acknowledged_at(&self) -> Option<Instant> {
        *self.seat.acknowledged_at.lock()
    }
}

impl Instance {
    pub fn read(&self, user: &User, name: &str, options: ReadOptions) -> Result<Reading> {
        let lease = self.refresh_for(name)?;
        let stream = self.stream(name, |stream| self.users.may_see(user, stream))?;
        self.users.require_reader(user, &stream)?;
        self.require_no_sink(&stream)?;
        let source = self.source(&stream.source)?.clone();
        let log = source.log()?;
        stream.vacated.wait_while_for(
            &mut stream.state.lock(),
            |state| state.seat.is_some(),
            HANDOVER_PATIENCE,
        );

        let retention = source.retention.lock();
        let mut state = stream.state.lock();
        // Again under the lock, so that no revocation or shutdown misses this reader.
        self.users.require_reader(user, &stream)?;
        if self.stop.is_raised() {
            return Err(shutting_down());
        }
        self.require_own("reading", &state)?;
        state.require_whole(&log)?;
        state.require("reading", &[StreamState::Started])?;
        let after = options.after.unwrap_or(state.acknowledged);
        state.require_known(after, &log)?;
        require_not_before_start(&state, after)?;
        let filter = StreamFilter::new(self.catalog.clone(), stream.clone(), source.origin()?.naming.case);
        let selector = Selector::new(filter, stream.audience, state.record.start.unit, after);
        let database = &source.settings.source;
        let origin =
            Origin { name: source.name().into(), engine: database.engine(), database: database.database() };
        let encoders = Encoders::start(state.record.parameters.parallelism(), options.format, &origin)?;
        let seat =
            state.seat.insert(Arc::new(Seat::new(Some(user.clone()), log.clone(), after, lease))).clone();
        drop((state, retention));

        let handle = ReadingHandle { stream, seat };
        let reader = log.read(Some(after.min(Position::end_of(log.id(), log.head())))).map_err(|error| {
            handle.leave();
            handle.stream.note_damage(after, error)
        })?;
        tracing::info!(stream = name, user = user.name(), after = %after, "reader connected");
        let goal = options.until_caught_up.then(|| Goal::set(&source));
        Ok(Reading::new(handle, source, reader, selector, encoders, goal))
    }
}

/// Going on from the start point would silently skip what lies between the two.
fn require_not_before_start(state: &State, after: Position) -> Result<()> {
    if after >= state.record.start {
        return Ok(());
    }
    let (name, scn) = (&state.record.name, state.record.start.unit.scn.0);
    Err(Error::gap(format!("the position {after} is before SCN {scn}, where the stream {name:?} starts"))
        .with_fix(
            "read with no position; or, for earlier changes, create a stream with an earlier start_scn",
        ))
}
