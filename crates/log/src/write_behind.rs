//! Has the disk take a growing file while more is made, so that its next fsync has little to wait for.

use std::fs::File;

const STEP_BYTES: u64 = 4 << 20;

/// Only a hint: it makes nothing durable, and a write that fails is reported by the fsync.
#[derive(Default)]
pub struct WriteBehind {
    waiting_bytes: u64,
}

impl WriteBehind {
    /// Call with the file's cursor at the end of those bytes.
    pub fn wrote(&mut self, file: &File, bytes: usize) {
        self.waiting_bytes += bytes as u64;
        if self.waiting_bytes >= STEP_BYTES {
            start_writing(file, std::mem::take(&mut self.waiting_bytes));
        }
    }

    pub fn synced(&mut self) {
        self.waiting_bytes = 0;
    }
}

/// Linux starts to write the pages that this advice names, and keeps them cached, as they are not yet clean.
#[cfg(target_os = "linux")]
fn start_writing(mut file: &File, last_bytes: u64) {
    use rustix::fs::{Advice, fadvise};
    if let Ok(end) = std::io::Seek::stream_position(&mut file) {
        let _ = fadvise(file, end.saturating_sub(last_bytes), last_bytes.try_into().ok(), Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
fn start_writing(_file: &File, _last_bytes: u64) {}
