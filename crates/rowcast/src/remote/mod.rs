//! The commands that talk to a running server, through its HTTP port.

mod connection;
mod lists;
pub mod read;
pub mod sink;
pub mod source;
pub mod sql;
pub mod stream;
pub mod table;

use std::io::Read;

use rowcast_model::{ByteSize, Error, Result};

pub use self::connection::Connection;

/// Room for the longest filter that a stream may have.
const MAX_STDIN_BYTES: ByteSize = ByteSize(256 << 20);

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(MAX_STDIN_BYTES.0 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::io("read stdin", &error))? as u64 > MAX_STDIN_BYTES.0 {
        return Err(
            Error::usage(format!("stdin holds more than {MAX_STDIN_BYTES}")).with_fix("send it in parts")
        );
    }
    let mut text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| Error::usage("the text on stdin is not UTF-8").with_fix("save it as UTF-8"))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
