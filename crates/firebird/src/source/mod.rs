//! Capture.

use rowcast_apply::Dialect;
use rowcast_capture::Source;
use rowcast_model::{Error, Result};

pub fn source(_url: &str) -> Result<Box<dyn Source>> {
    Err(Error::usage("not built yet"))
}

pub fn dialect() -> &'static Dialect {
    unimplemented!()
}
