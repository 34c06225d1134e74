//! Results in the binary format.

use rowcast_model::{Result, UnixMicros};

use super::{EPOCH_MICROS, Fields, unexpected};

impl<'a> Fields<'a> {
    #[inline]
    pub fn optional_integer(&mut self) -> Option<i64> {
        let bytes = self.next()??;
        let sign = -i64::from(*bytes.first()? >> 7);
        Some(bytes.iter().fold(sign, |number, &byte| number << 8 | i64::from(byte)))
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64> {
        self.optional_integer().ok_or_else(|| unexpected("a number"))
    }

    #[inline]
    pub fn time(&mut self) -> Result<UnixMicros> {
        Ok(UnixMicros(self.integer()?.saturating_add(EPOCH_MICROS)))
    }

    #[inline]
    pub fn bytes(&mut self) -> &'a [u8] {
        self.next().flatten().unwrap_or_default()
    }

    #[inline]
    pub fn text(&mut self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}
