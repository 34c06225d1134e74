//! Gathers events as lines, for the sinks that write them out in blocks.

use rowcast_format::{Announcements, Encoder};
use rowcast_model::Event;

use crate::Context;

const BLOCK_BYTES: usize = 256 << 10;

pub(crate) struct Lines {
    encoder: Encoder,
    announcements: Announcements,
    pub bytes: Vec<u8>,
}

impl Lines {
    pub fn new(context: &Context) -> Self {
        let encoder = Encoder::new(context.format, &context.origin);
        Self { encoder, announcements: Announcements::default(), bytes: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, event: &Event<'_>) {
        let is_news = event.change.table().is_some_and(|table| self.announcements.is_news(table));
        self.encoder.lines(event, is_news, &mut self.bytes);
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BLOCK_BYTES
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(4 * BLOCK_BYTES);
    }

    /// Each table's shape is given again before its next row.
    pub fn forget_shapes(&mut self) {
        self.announcements = Announcements::default();
    }
}
