//! Calls that block, and cannot be interrupted.

use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};

/// How often a wait looks at the stop flag.
pub const TICK: Duration = Duration::from_millis(50);

/// After a stop the call is left to end by itself, so it needs a timeout of its own.
pub fn unless_stopped<T: Send + 'static>(
    stop: &StopFlag,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    stop.check()?;
    let (sender, outcome) = sync_channel(1);
    let thread = std::thread::Builder::new().spawn(move || drop(sender.send(call())));
    thread.map_err(|error| Error::io("start a thread", &error))?;
    loop {
        match outcome.recv_timeout(TICK) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Timeout) => stop.check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::failed("a network call panicked")),
        }
    }
}
