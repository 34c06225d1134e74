//! The database's current SCN, for any thread, over a connection that is kept.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result, Scn};
use rowcast_net::Timeouts;

use crate::catalog::barrier;
use crate::config::Config;
use crate::wire::Connection;

const PATIENCE: Duration = Duration::from_secs(4);
/// A kept connection that fails sooner than this was closed while idle, so a new one is worth a try.
const QUICK_FAILURE: Duration = Duration::from_secs(1);

pub struct Clock {
    /// Narrowed to the host that capture reads, once it does.
    config: Mutex<Config>,
    connection: Mutex<Option<Connection>>,
    latest: AtomicU64,
}

impl Clock {
    pub fn new(config: &Config) -> Self {
        Self { config: Mutex::new(config.clone()), connection: Mutex::new(None), latest: AtomicU64::new(0) }
    }

    /// Call when capture has connected. The kept connection may be to a primary that has been replaced.
    pub fn follow(&self, primary: &Config) {
        *self.config.lock() = primary.clone();
        *self.connection.lock() = None;
    }

    /// A new connection to the server that capture reads, which does not wait long.
    pub fn connect(&self) -> Result<Connection> {
        let mut config = self.config.lock().clone();
        let Timeouts { connect, answer } = config.timeouts;
        config.timeouts = Timeouts { connect: connect.min(PATIENCE), answer: answer.min(PATIENCE) };
        Ok(Connection::open(&config, &StopFlag::default())?)
    }

    pub fn now(&self) -> Result<Scn> {
        let started = Instant::now();
        let too_slow = || {
            let cause =
                format!("PostgreSQL at {} is slow to give its current SCN", self.config.lock().address());
            Error::new(ErrorKind::Busy, cause).with_fix("try again")
        };
        let mut kept = self.connection.try_lock_for(PATIENCE).ok_or_else(too_slow)?;
        match kept.take().map(|connection| self.read(connection, &mut kept)) {
            Some(Ok(scn)) => Ok(scn),
            Some(Err(error)) if started.elapsed() > QUICK_FAILURE => Err(error),
            None if started.elapsed() > QUICK_FAILURE => Err(too_slow()),
            _ => self.read(self.connect()?, &mut kept),
        }
    }

    fn read(&self, mut connection: Connection, kept: &mut Option<Connection>) -> Result<Scn> {
        let scn = barrier(&mut connection)?;
        *kept = Some(connection);
        self.latest.fetch_max(scn.0, Ordering::SeqCst);
        Ok(scn)
    }

    /// The highest SCN that `now` has given. A stream may start there.
    pub fn latest(&self) -> Scn {
        Scn(self.latest.load(Ordering::SeqCst))
    }

    /// Call when a log ends. The next may be of another server, whose SCNs are lower.
    pub fn reset(&self) {
        self.latest.store(0, Ordering::SeqCst);
    }
}
