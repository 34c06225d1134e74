//! A database as a site.

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use rowcast_sites::engine::Database;

pub fn site(_url: &str, _stop: &StopFlag) -> Result<Box<dyn Database>> {
    Err(Error::usage("not built yet"))
}
