use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The first interrupt or SIGTERM raises the flag; a second ends the process at once.
pub fn install() -> Result<StopFlag> {
    let stop = StopFlag::default();
    let failed = |error| Error::io("handle signals", &error);
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, 1, stop.0.clone()).map_err(failed)?;
        flag::register(signal, stop.0.clone()).map_err(failed)?;
    }
    // Handled, a file size limit fails the write and is reported. Otherwise it kills silently.
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, StopFlag::default().0).map_err(failed)?;
    Ok(stop)
}
