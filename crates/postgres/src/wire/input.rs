//! Takes the protocol's fields off the front of a slice.

use rowcast_model::UnixMicros;

/// PostgreSQL counts time from the year 2000.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

pub trait Input<'a> {
    fn take_bytes(&mut self, count: usize) -> Option<&'a [u8]>;
    /// Text that ends with a zero byte.
    fn take_text(&mut self) -> Option<String>;

    #[inline]
    fn take_u8(&mut self) -> Option<u8> {
        self.take_bytes(1)?.first().copied()
    }

    #[inline]
    fn take_u16(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take_bytes(2)?.try_into().ok()?))
    }

    #[inline]
    fn take_u32(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take_bytes(4)?.try_into().ok()?))
    }

    #[inline]
    fn take_u64(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(self.take_bytes(8)?.try_into().ok()?))
    }

    #[inline]
    fn take_time(&mut self) -> Option<UnixMicros> {
        Some(UnixMicros((self.take_u64()? as i64).saturating_add(EPOCH_MICROS)))
    }
}

impl<'a> Input<'a> for &'a [u8] {
    #[inline]
    fn take_bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.split_off(..count)
    }

    fn take_text(&mut self) -> Option<String> {
        let text = self.take_bytes(self.iter().position(|&byte| byte == 0)?)?;
        self.take_u8()?;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}
