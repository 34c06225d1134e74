//! One face for every format.

use std::str::FromStr;

use rowcast_model::{Error, Event, Result};

use crate::native::NativeEncoder;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Native,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "native" => Ok(Self::Native),
            _ => Err(Error::usage("there is no such format").with_fix("write native")),
        }
    }
}

/// Where events come from, for the formats that say so.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The source's name in the config, or else its database's. Topics begin with it.
    pub name: String,
    /// As in a URL, such as `postgresql`.
    pub engine: &'static str,
    pub database: String,
}

/// What a broker is sent. An event makes none, one or several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// `None` for a row with no key, and for news of a whole table, such as a truncate.
    pub key: Option<&'a [u8]>,
    /// JSON with no newline. `None` is a tombstone, which lets a compacted topic forget the key.
    pub value: Option<&'a [u8]>,
    /// Counts the event's messages from 0.
    pub part: u8,
}

/// What it writes for an event does not depend on earlier ones, so several can share a stream's work.
pub struct Encoder {
    native: NativeEncoder,
}

impl Encoder {
    pub fn new(format: Format, _origin: &Origin) -> Self {
        match format {
            Format::Native => Self { native: NativeEncoder::default() },
        }
    }

    /// Appends the event's lines, if it has any. `is_news` says that the reader has not had this shape.
    #[inline]
    pub fn lines(&mut self, event: &Event<'_>, is_news: bool, out: &mut Vec<u8>) {
        self.native.encode(event, is_news, out);
    }

    /// Only an event that has a table makes messages.
    pub fn messages(
        &mut self,
        event: &Event<'_>,
        send: &mut dyn FnMut(Message<'_>) -> Result<()>,
    ) -> Result<()> {
        self.native.messages(event, send)
    }
}
