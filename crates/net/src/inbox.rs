//! What a socket has given, from which a client borrows whole messages.

use std::io;
use std::ops::Range;

const USUAL_BYTES: usize = 512 << 10;

pub struct Inbox {
    pub bytes: Vec<u8>,
    unread: Range<usize>,
}

impl Default for Inbox {
    fn default() -> Self {
        // Unlike `resize`, this need not touch the pages, most of which an idle connection never uses.
        Self { bytes: vec![0; USUAL_BYTES], unread: 0..0 }
    }
}

impl Inbox {
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.unread.clone()]
    }

    /// Where the next `count` bytes are until the next `fill`, if all of them have come.
    #[inline]
    pub fn take(&mut self, count: usize) -> Option<Range<usize>> {
        let start = self.unread.start;
        self.unread.start += Some(count).filter(|count| *count <= self.unread.len())?;
        Some(start..self.unread.start)
    }

    pub fn clear(&mut self) {
        self.unread = 0..0;
    }

    /// Makes room for a message of `needed` bytes, reads once, and says how much came.
    pub fn fill(
        &mut self,
        needed: usize,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        // It grows for a large row, and shrinks after it.
        let size = USUAL_BYTES.max(needed).max(self.unread.end);
        if size != self.bytes.len() {
            self.bytes.resize(size, 0);
            self.bytes.shrink_to_fit();
        }
        if self.unread.end == size {
            return Ok(0);
        }
        let count = read(&mut self.bytes[self.unread.end..])?;
        self.unread.end += count;
        Ok(count)
    }
}
