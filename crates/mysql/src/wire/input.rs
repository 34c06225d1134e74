//! Takes the protocol's fields off the front of a slice. Numbers are little-endian.

pub trait Input<'a> {
    fn take_bytes(&mut self, count: usize) -> Option<&'a [u8]>;
    /// Bytes that end with a zero byte.
    fn take_terminated(&mut self) -> Option<&'a [u8]>;

    #[inline]
    fn take_u8(&mut self) -> Option<u8> {
        self.take_bytes(1)?.first().copied()
    }

    #[inline]
    fn take_u16(&mut self) -> Option<u16> {
        Some(u16::from_le_bytes(self.take_bytes(2)?.try_into().ok()?))
    }

    #[inline]
    fn take_u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take_bytes(4)?.try_into().ok()?))
    }

    /// An unsigned number of up to eight bytes.
    #[inline]
    fn take_uint(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take_bytes(bytes)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// A number whose first byte tells its length.
    #[inline]
    fn take_packed(&mut self) -> Option<u64> {
        match self.take_u8()? {
            small @ ..=0xfa => Some(small.into()),
            0xfc => self.take_uint(2),
            0xfd => self.take_uint(3),
            0xfe => self.take_uint(8),
            _ => None,
        }
    }

    /// Bytes after their packed length.
    #[inline]
    fn take_counted(&mut self) -> Option<&'a [u8]> {
        let length = self.take_packed()?;
        self.take_bytes(length.try_into().ok()?)
    }
}

impl<'a> Input<'a> for &'a [u8] {
    #[inline]
    fn take_bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.split_off(..count)
    }

    fn take_terminated(&mut self) -> Option<&'a [u8]> {
        let bytes = self.take_bytes(self.iter().position(|&byte| byte == 0)?)?;
        self.take_u8().map(|_| bytes)
    }
}
