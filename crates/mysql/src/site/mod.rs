//! A database as a site.

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use rowcast_sites::engine::Database;

/// The comment of a table of a site's own, by which streams know a journal that has been named freely.
pub const OWN_COMMENT: &str = "Rowcast's own";

pub fn site(_url: &str, _stop: &StopFlag) -> Result<Box<dyn Database>> {
    Err(Error::usage("not built yet"))
}
