//! A log that is written in one process and read in others: the writer's hook, and the readers' handle.

use std::sync::Arc;

use rowcast_model::{Result, UnitId};
use serde::{Deserialize, Serialize};

use crate::log::Shared;
use crate::segment::Index;
use crate::{Log, Options, SegmentInfo, Storage};

/// The end of the log at a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tip {
    pub segment: SegmentInfo,
    pub(crate) index: Index,
    pub(crate) head: UnitId,
    pub(crate) last_unit: UnitId,
}

/// Keeps a copy of all that a writer syncs.
pub trait Mirror: Send {
    /// Returns once the copy is durable up to the tip. The segments before the tip's are sealed.
    fn copy_through(&mut self, tip: &Tip) -> Result<()>;
}

impl Log {
    /// A log with no writer, which holds what `follow` says.
    pub fn mirrored(storage: Arc<dyn Storage>, tip: &Tip) -> Self {
        let (id, options) = (tip.segment.header.log, Options::default());
        let (published, grew, pool, spilling) = Default::default();
        Self(Arc::new(Shared { id, storage, options, published, grew, pool, spilling }))
    }

    /// `grown` are the segments that are new or longer, in order.
    pub fn follow(&self, oldest_sequence: u64, grown: impl IntoIterator<Item = SegmentInfo>, tip: Tip) {
        let mut published = self.0.published.lock();
        grown.into_iter().for_each(|segment| published.extend(segment));
        published.end_at(tip);
        published.begin_at(oldest_sequence);
        drop(published);
        self.0.grew.notify_all();
    }
}
