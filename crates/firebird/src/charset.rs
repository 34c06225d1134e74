//! The meaning of text in columns of the character set `NONE`. The server converts all other text itself.

use std::borrow::Cow;

use encoding_rs::Encoding;
use rowcast_model::{Error, Result};

/// Only those in which each text has one spelling, so that a value is written back as it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    Latin1,
    SingleByte(&'static Encoding),
}

impl Charset {
    /// By Firebird's name for it.
    pub fn named(name: &str) -> Result<Self> {
        let name = name.to_uppercase();
        let label = match name.as_str() {
            "UTF8" | "UTF-8" => return Ok(Self::Utf8),
            "ISO8859_1" => return Ok(Self::Latin1),
            "DOS866" => Some("ibm866".into()),
            "KOI8R" => Some("koi8-r".into()),
            _ => match (name.strip_prefix("WIN125"), name.strip_prefix("ISO8859_")) {
                (Some(digit), _) => Some(format!("windows-125{digit}")),
                (_, Some(part @ ("2" | "3" | "4" | "5" | "6" | "7" | "8" | "13"))) => {
                    Some(format!("iso-8859-{part}"))
                }
                _ => None,
            },
        };
        label.and_then(|label| Encoding::for_label(label.as_bytes())).map(Self::SingleByte).ok_or_else(|| {
            Error::usage("the URL's charset is not one that Rowcast can read NONE columns in").with_fix(
                "use UTF8, WIN1250 to WIN1258, ISO8859_1 to ISO8859_8, ISO8859_13, DOS866 or KOI8R; columns \
                 that declare a character set need no charset in the URL",
            )
        })
    }

    /// Gives the bytes back if they are not text in this charset.
    pub fn decode(self, bytes: Vec<u8>) -> Result<String, Vec<u8>> {
        match self {
            Self::Latin1 => Ok(bytes.into_iter().map(char::from).collect()),
            Self::SingleByte(encoding) if !bytes.is_ascii() => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
                text.map(Cow::into_owned).ok_or(bytes)
            }
            _ => String::from_utf8(bytes).map_err(|error| error.into_bytes()),
        }
    }

    /// `None` if the charset lacks one of the characters.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Utf8 => Some(text.as_bytes().into()),
            Self::Latin1 => text.chars().map(|c| u8::try_from(c).ok()).collect(),
            Self::SingleByte(encoding) => {
                let (bytes, _, is_lossy) = encoding.encode(text);
                (!is_lossy).then_some(bytes)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_that_is_read_is_written_back_the_same() {
        let windows = (0..=8).map(|n| format!("WIN125{n}"));
        let iso = [1, 2, 3, 4, 5, 6, 7, 8, 13].map(|n| format!("ISO8859_{n}"));
        for name in windows.chain(iso).chain(["DOS866".into(), "KOI8R".into()]) {
            let charset = Charset::named(&name).unwrap();
            for byte in 0..=255 {
                match charset.decode(vec![byte]) {
                    Ok(text) => assert_eq!(*charset.encode(&text).unwrap(), [byte], "{name}"),
                    Err(bytes) => assert_eq!(bytes, [byte]),
                }
            }
            assert_eq!(charset.encode("🙂"), None);
        }
    }
}
