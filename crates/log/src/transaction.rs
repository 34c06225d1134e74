//! An open transaction: in the pool while it is small and young, in a spill file after that.
//!
//! A spill file is laid out as a segment with its header and `begin` left blank, so that a commit can
//! fill those in and adopt it by a rename.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rowcast_model::{Audience, Ddl, Result, RowWriter, Scn, Unit, UnitId, UnitKind, UnixMicros};

use crate::frame::{self, BLOCK_BYTES, FrameKind, LogFile, to_json};
use crate::log::Shared;
use crate::{Shape, record, segment};

pub(crate) const SPILL_SUFFIX: &str = ".spill";
pub(crate) const SPILL_START: u64 =
    segment::HEADER_BYTES + (frame::HEADER_BYTES + record::BEGIN_BYTES) as u64;

/// A point to which a transaction can be rolled back: the bytes of records before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Savepoint(u64);

pub(crate) struct Spill {
    pub name: String,
    pub file: LogFile,
    pub end: u64,
    /// For each frame of records: the bytes of records before it, and its offset.
    frames: Vec<(u64, u64)>,
    shapes_written: usize,
}

/// The events of one unit, gathered until `Writer::commit`. Dropping it rolls it back.
pub struct Transaction {
    shared: Arc<Shared>,
    pub(crate) spill: Option<Spill>,
    /// Records after those in the spill file and before those in `block`.
    pub(crate) full_blocks: Vec<Vec<u8>>,
    pub(crate) block: Vec<u8>,
    pub(crate) shapes: Vec<Shape>,
    bytes_before_block: u64,
    pooled_bytes: usize,
    opened_at: Instant,
    began: Option<UnitId>,
    /// Set for a piece of a snapshot.
    audience: Option<Audience>,
}

impl Transaction {
    pub(crate) fn new(shared: Arc<Shared>, block: Vec<u8>) -> Self {
        Self {
            shared,
            spill: None,
            full_blocks: Vec::new(),
            block,
            shapes: Vec::new(),
            bytes_before_block: 0,
            pooled_bytes: 0,
            opened_at: Instant::now(),
            began: None,
            audience: None,
        }
    }

    /// Says where in the source's log the transaction began. By default that is where it commits.
    pub fn set_began(&mut self, scn: Scn) {
        self.began = Some(UnitId { scn, step: 0 });
    }

    /// Makes it a piece of a snapshot. `first_piece` is `None` for the first itself.
    pub fn make_piece(&mut self, audience: Audience, first_piece: Option<UnitId>) {
        (self.audience, self.began) = (Some(audience), first_piece);
    }

    pub(crate) fn unit(&self, id: UnitId, kind: UnitKind, xid: u64, time: UnixMicros) -> Unit {
        Unit {
            kind,
            xid,
            time,
            audience: self.audience.unwrap_or(Audience::ALL),
            began: self.began.unwrap_or(id),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.savepoint() == Savepoint(0)
    }

    /// The memory that it holds outside the pool.
    pub fn unpooled_bytes(&self) -> usize {
        size_of::<Self>() + self.block.capacity()
    }

    /// Whether it has outgrown one block.
    pub fn is_large(&self) -> bool {
        self.bytes_before_block > 0
    }

    /// The `after` closure writes one value for each column, in order; likewise below.
    #[inline]
    pub fn insert(&mut self, shape: &Shape, after: impl FnOnce(&mut RowWriter) -> Result<()>) -> Result<()> {
        self.record(record::INSERT, shape, |body| shape.write_row(body, after))
    }

    /// `before` writes nothing at all if the source gives no old values.
    #[inline]
    pub fn update(
        &mut self,
        shape: &Shape,
        before: impl FnOnce(&mut RowWriter) -> Result<()>,
        after: impl FnOnce(&mut RowWriter) -> Result<()>,
    ) -> Result<()> {
        self.record(record::UPDATE, shape, |body| {
            record::with_length(body, |body| shape.write_row(body, before))?;
            shape.write_row(body, after)
        })
    }

    #[inline]
    pub fn delete(&mut self, shape: &Shape, before: impl FnOnce(&mut RowWriter) -> Result<()>) -> Result<()> {
        self.record(record::DELETE, shape, |body| shape.write_row(body, before))
    }

    /// A row of a snapshot.
    #[inline]
    pub fn read(&mut self, shape: &Shape, row: impl FnOnce(&mut RowWriter) -> Result<()>) -> Result<()> {
        self.record(record::READ, shape, |body| shape.write_row(body, row))
    }

    pub fn truncate(&mut self, shape: &Shape) -> Result<()> {
        self.record(record::TRUNCATE, shape, |_| Ok(()))
    }

    /// Tells readers the table's shape without waiting for a row.
    pub fn describe(&mut self, shape: &Shape) -> Result<()> {
        self.record(record::DESCRIBE, shape, |_| Ok(()))
    }

    pub fn snapshot_begin(&mut self, shape: &Shape, reason: &str) -> Result<()> {
        self.record(record::SNAPSHOT_BEGIN, shape, |body| {
            body.extend_from_slice(reason.as_bytes());
            Ok(())
        })
    }

    pub fn snapshot_end(&mut self, shape: &Shape) -> Result<()> {
        self.record(record::SNAPSHOT_END, shape, |_| Ok(()))
    }

    pub fn ddl(&mut self, ddl: &Ddl) -> Result<()> {
        let json = to_json(ddl)?;
        self.block.push(record::DDL);
        record::with_length(&mut self.block, |body| body.extend_from_slice(&json));
        self.end_block_if_full()
    }

    #[inline]
    fn record(&mut self, op: u8, shape: &Shape, fill: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        if !self.shapes.iter().rev().any(|used| used.id == shape.id) {
            self.shapes.push(shape.clone());
        }
        let start = self.block.len();
        self.block.push(op);
        record::with_length(&mut self.block, |body| {
            body.extend_from_slice(&shape.id.to_le_bytes());
            fill(body)
        })
        .inspect_err(|_| self.block.truncate(start))?;
        self.end_block_if_full()
    }

    #[inline]
    fn end_block_if_full(&mut self) -> Result<()> {
        if self.block.len() < BLOCK_BYTES
            && self.pooled_bytes + self.block.len() < self.shared.spilling.most_bytes()
        {
            Ok(())
        } else {
            self.end_block()
        }
    }

    fn end_block(&mut self) -> Result<()> {
        let bytes = self.block.len();
        let fits = self.spill.is_none()
            && self.pooled_bytes + bytes < self.shared.spilling.most_bytes()
            && self.shared.pool.0.load(Relaxed) + bytes <= self.shared.options.pool_bytes
            && !self.is_old();
        if !fits {
            return self.spill_all();
        }
        self.full_blocks.push(self.block.clone());
        self.bytes_before_block += bytes as u64;
        self.block.clear();
        self.block.shrink_to(2 * BLOCK_BYTES);
        self.recount_pool();
        Ok(())
    }

    fn is_old(&self) -> bool {
        self.opened_at.elapsed() >= self.shared.spilling.most_age()
    }

    /// Lets age take effect on a transaction that has stopped growing.
    pub fn spill_if_old(&mut self) -> Result<()> {
        if self.spill.is_none() && !self.is_empty() && self.is_old() { self.spill_all() } else { Ok(()) }
    }

    /// Moves every record that is in memory to the spill file.
    pub(crate) fn spill_all(&mut self) -> Result<()> {
        let spilling = &self.shared.spilling;
        if self.audience.is_none() {
            spilling.transactions.fetch_add(u64::from(self.spill.is_none()), Relaxed);
            spilling.bytes.fetch_add((self.pooled_bytes + self.block.len()) as u64, Relaxed);
        }
        let spill = match &mut self.spill {
            Some(spill) => spill,
            None => {
                let name = format!("{}{SPILL_SUFFIX}", spilling.files.fetch_add(1, Relaxed));
                let file = LogFile::create(&*self.shared.storage, &name)?;
                self.spill.insert(Spill {
                    name,
                    file,
                    end: SPILL_START,
                    frames: Vec::new(),
                    shapes_written: 0,
                })
            }
        };
        for shape in &self.shapes[spill.shapes_written..] {
            spill.end = spill.file.write_frame(FrameKind::Shape, &shape.payload()?, spill.end)?;
        }
        spill.shapes_written = self.shapes.len();
        self.bytes_before_block -= self.pooled_bytes as u64;
        for block in self.full_blocks.iter().chain([&self.block]).filter(|block| !block.is_empty()) {
            spill.frames.push((self.bytes_before_block, spill.end));
            spill.end = spill.file.write_frame(FrameKind::Records, block, spill.end)?;
            self.bytes_before_block += block.len() as u64;
        }
        self.full_blocks.clear();
        self.block.clear();
        self.block.shrink_to(2 * BLOCK_BYTES);
        self.recount_pool();
        Ok(())
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.bytes_before_block + self.block.len() as u64)
    }

    pub fn roll_back_to(&mut self, Savepoint(keep): Savepoint) -> Result<()> {
        while keep < self.bytes_before_block {
            let Some(block) = self.full_blocks.pop() else { break };
            self.bytes_before_block -= block.len() as u64;
            self.block = block;
        }
        if let Some(spill) = self.spill.as_mut().filter(|_| keep < self.bytes_before_block) {
            // The frame that holds the savepoint comes back into memory.
            spill.frames.truncate(spill.frames.partition_point(|(before, _)| *before <= keep));
            (self.bytes_before_block, spill.end) = spill.frames.pop().unwrap_or((0, SPILL_START));
            spill.file.read_frame(&mut spill.end.clone(), &mut self.block)?;
            spill.file.truncate(spill.end)?;
            spill.shapes_written = 0;
        }
        self.block.truncate((keep - self.bytes_before_block) as usize);
        self.recount_pool();
        Ok(())
    }

    fn recount_pool(&mut self) {
        let bytes = self.full_blocks.iter().map(Vec::len).sum();
        self.shared.pool.0.fetch_add(bytes, Relaxed);
        self.shared.pool.0.fetch_sub(std::mem::replace(&mut self.pooled_bytes, bytes), Relaxed);
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.pooled_bytes > 0 {
            self.shared.pool.0.fetch_sub(self.pooled_bytes, Relaxed);
        }
        if let Some(spill) = &self.spill {
            // Recovery removes the file if this fails.
            let _ = self.shared.storage.remove(&spill.name);
        }
    }
}
