//! A database as a sink.

use rowcast_apply::Settings;
use rowcast_model::{Error, Result};
use rowcast_sinks::Destination;

pub fn destination(_url: &str, _settings: Settings) -> Result<Box<dyn Destination>> {
    Err(Error::usage("not built yet"))
}
