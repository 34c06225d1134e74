//! The one writer of a log.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use rowcast_model::{Error, ExcludedColumns, LogId, Result, Scn, Table, Unit, UnitId, UnitKind, UnixMicros};

use crate::checkpoint::State;
use crate::frame::{BLOCK_BYTES, FrameKind, LogFile, to_json};
use crate::log::{Log, Options, SegmentInfo, Shared};
use crate::mark::{self, Mark};
use crate::recovery::{self, Tail};
use crate::segment::{self, Header, Index};
use crate::transaction::{SPILL_START, Spill, Transaction};
use crate::{Mirror, Pool, Shape, Storage, Tip, record};

/// Below this, copying a spill file costs less than the fsyncs of starting a segment.
const ADOPT_BYTES: u64 = 4 << 20;

struct OpenSegment {
    file: LogFile,
    header: Header,
    end: u64,
    index: Index,
    defined_shapes: HashSet<u32>,
    has_checkpoint: bool,
    first_unit_at: Option<Instant>,
}

impl OpenSegment {
    fn new(file: LogFile, header: Header, end: u64) -> Self {
        let (index, defined_shapes) = Default::default();
        Self { file, header, end, index, defined_shapes, has_checkpoint: false, first_unit_at: None }
    }

    fn create(storage: &dyn Storage, header: Header) -> Result<Self> {
        let file = LogFile::create(storage, &segment::name(header.sequence))?;
        header.write(&file)?;
        Ok(Self::new(file, header, segment::HEADER_BYTES))
    }

    fn resume(tail: Tail) -> (Self, State) {
        let first_unit_at = tail.has_units.then(Instant::now);
        let blank = Self::new(tail.file, tail.header, tail.end);
        (Self { index: tail.index, has_checkpoint: true, first_unit_at, ..blank }, tail.state)
    }

    fn append(&mut self, kind: FrameKind, payload: &[u8]) -> Result<()> {
        self.index.note(kind, payload, self.end);
        self.end = self.file.write_frame(kind, payload, self.end)?;
        Ok(())
    }
}

/// Appends units, and keeps the source's notes (its resume point, say) atomically with them.
///
/// A checkpoint may be written by `sync` and at the start of any commit. So change the notes that
/// belong to a unit right after committing it, and before either. After any error, call `recover`.
pub struct Writer {
    shared: Arc<Shared>,
    mirror: Option<Box<dyn Mirror>>,
    mark_file: LogFile,
    synced: Mark,
    segment: OpenSegment,
    state: State,
    /// Records of committed units that are not yet in a frame.
    block: Vec<u8>,
    spare_block: Vec<u8>,
    is_dirty: bool,
    pub(crate) excluded: ExcludedColumns,
    pub(crate) followed_exclusions: Vec<String>,
}

impl Writer {
    /// Opens the log in `storage`, recovering it from a crash, or starts a new one.
    pub fn open(storage: Arc<dyn Storage>, options: Options) -> Result<Self> {
        Self::open_sharing(storage, options, Pool::default())
    }

    /// As `open`, with `pool_bytes` as the limit for all logs that share `pool`.
    pub fn open_sharing(storage: Arc<dyn Storage>, options: Options, pool: Pool) -> Result<Self> {
        let mut sequences = recovery::tidy(&*storage)?;
        let mark_file =
            LogFile::open(&*storage, mark::NAME).or_else(|_| LogFile::create(&*storage, mark::NAME))?;
        let synced = Mark::read(&mark_file).unwrap_or_default();
        let (segment, state) = match recovery::find_tail(&*storage, &mut sequences, synced, false)? {
            Some(tail) => OpenSegment::resume(tail),
            None => {
                let (log, created) = (LogId(fastrand::u32(..)), UnixMicros::now());
                let header = Header { log, sequence: 1, after: UnitId::default(), created };
                (OpenSegment::create(&*storage, header)?, State::default())
            }
        };
        let sealed = recovery::sealed_segments(&*storage, &sequences, &segment.header)?;
        let (published, grew, spilling) = Default::default();
        let shared =
            Arc::new(Shared { id: segment.header.log, storage, options, published, grew, pool, spilling });
        shared.spilling.set_thresholds(options.spill_bytes, options.spill_age);
        shared.published.lock().segments = sealed.into();
        let (block, spare_block, excluded, followed_exclusions) = Default::default();
        let mut writer = Self {
            shared,
            mirror: None,
            mark_file,
            synced,
            segment,
            state,
            block,
            spare_block,
            is_dirty: false,
            excluded,
            followed_exclusions,
        };
        if writer.segment.has_checkpoint {
            writer.publish()?;
        } else {
            writer.checkpoint()?;
        }
        Ok(writer)
    }

    /// From now on, nothing counts as durable before `mirror` has it. It is told of the present tip at once.
    pub fn mirror_to(&mut self, mirror: Box<dyn Mirror>) -> Result<()> {
        self.mirror = Some(mirror);
        self.publish()
    }

    /// Forgets all that followed the last `sync`, notes included. No transaction may be open.
    pub fn recover(&mut self) -> Result<()> {
        if !self.is_dirty {
            return Ok(());
        }
        let storage = &*self.shared.storage;
        let tail = recovery::find_tail(storage, &mut recovery::tidy(storage)?, self.synced, true)?;
        let tail = tail.ok_or_else(|| Error::gap("the change log has lost all its segments"))?;
        (self.segment, self.state) = OpenSegment::resume(tail);
        self.block.clear();
        self.is_dirty = false;
        Ok(())
    }

    pub fn log(&self) -> Log {
        Log(self.shared.clone())
    }

    /// The last unit committed, synced or not.
    pub fn head(&self) -> UnitId {
        self.state.head
    }

    /// Whether `sync` has anything to do.
    pub fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    pub fn note(&self, key: &str) -> Option<&str> {
        self.state.notes.get(key).map(String::as_str)
    }

    /// The notes whose keys start with `prefix`, in key order.
    pub fn notes<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let from_prefix = self.state.notes.range(prefix.to_owned()..);
        from_prefix
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .take_while(move |(key, _)| key.starts_with(prefix))
    }

    /// Sets a note, or with `None` removes it.
    pub fn set_note(&mut self, key: &str, value: Option<String>) {
        if self.note(key) != value.as_deref() {
            match value {
                Some(value) => self.state.notes.insert(key.to_owned(), value),
                None => self.state.notes.remove(key),
            };
            self.state.changed_notes.insert(key.to_owned());
            self.is_dirty = true;
        }
    }

    /// Keeps these columns out of the log, for the shapes made from now on.
    pub fn exclude_columns(&mut self, excluded: ExcludedColumns) {
        self.excluded = excluded;
    }

    /// Numbers a shape. Keep the result while the table keeps its shape, but not past `recover`.
    pub fn shape(&mut self, table: Table) -> Result<Shape> {
        self.state.next_shape = self.state.next_shape.wrapping_add(1);
        let is_kept = self.kept_columns(&table)?;
        Shape::new(self.state.next_shape, table, is_kept)
    }

    pub fn begin(&mut self) -> Transaction {
        Transaction::new(self.shared.clone(), std::mem::take(&mut self.spare_block))
    }

    /// Records that the source has nothing more up to `scn`.
    pub fn advance(&mut self, scn: Scn) {
        if scn > self.state.head.scn {
            self.state.head = UnitId { scn, step: 0 };
            self.is_dirty = true;
        }
    }

    /// Appends a source transaction. An empty one only advances the head. `xid` is 0 if there is none.
    pub fn commit(&mut self, transaction: Transaction, scn: Scn, xid: u64, time: UnixMicros) -> Result<()> {
        if scn <= self.state.head.scn {
            let head = self.state.head.scn.0;
            return Err(Error::gap(format!("the source sent SCN {} after SCN {head}", scn.0)));
        }
        let id = UnitId { scn, step: 0 };
        let unit = transaction.unit(id, UnitKind::Transaction, xid, time);
        self.append(transaction, id, &unit)
    }

    /// Appends events that Rowcast made itself, such as a piece of a snapshot.
    pub fn commit_interlude(&mut self, transaction: Transaction) -> Result<()> {
        let id = UnitId { step: self.state.head.step + 1, ..self.state.head };
        let unit = transaction.unit(id, UnitKind::Interlude, 0, UnixMicros::now());
        if transaction.is_empty() { Ok(()) } else { self.append(transaction, id, &unit) }
    }

    fn append(&mut self, mut transaction: Transaction, id: UnitId, unit: &Unit) -> Result<()> {
        self.is_dirty = true;
        if !transaction.is_empty() {
            transaction.block.extend_from_slice(&record::COMMIT_RECORD);
            if transaction.spill.as_ref().is_some_and(|spill| spill.end >= ADOPT_BYTES) {
                transaction.spill_all()?;
                transaction.spill.take().map_or(Ok(()), |spill| self.adopt(spill, id, unit))?;
            } else {
                self.copy(&transaction, id, unit)?;
            }
            self.state.last_unit = id;
            self.segment.first_unit_at.get_or_insert_with(Instant::now);
        }
        self.state.head = id;
        self.spare_block = std::mem::take(&mut transaction.block);
        self.spare_block.clear();
        Ok(())
    }

    fn copy(&mut self, transaction: &Transaction, id: UnitId, unit: &Unit) -> Result<()> {
        for shape in &transaction.shapes {
            if self.segment.defined_shapes.insert(shape.id) {
                self.segment.append(FrameKind::Shape, &shape.payload()?)?;
            }
        }
        record::write_begin(&mut self.block, id, unit);
        if let Some(spill) = &transaction.spill {
            let (mut offset, mut payload) = (SPILL_START, Vec::new());
            while offset < spill.end {
                if spill.file.read_frame(&mut offset, &mut payload)? == FrameKind::Records {
                    self.push_records(&payload)?;
                }
            }
        }
        transaction
            .full_blocks
            .iter()
            .chain([&transaction.block])
            .try_for_each(|block| self.push_records(block))
    }

    fn push_records(&mut self, records: &[u8]) -> Result<()> {
        if records.len() >= BLOCK_BYTES {
            self.flush_block()?;
            return self.segment.append(FrameKind::Records, records);
        }
        self.block.extend_from_slice(records);
        if self.block.len() >= BLOCK_BYTES { self.flush_block() } else { Ok(()) }
    }

    fn flush_block(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            self.segment.append(FrameKind::Records, &self.block)?;
            self.block.clear();
        }
        Ok(())
    }

    /// Makes the spill file the open segment. Until its first checkpoint, recovery would drop it.
    fn adopt(&mut self, mut spill: Spill, id: UnitId, unit: &Unit) -> Result<()> {
        self.checkpoint()?;
        let header = self.seal()?;
        let mut begin = Vec::new();
        record::write_begin(&mut begin, id, unit);
        header.write(&spill.file)?;
        spill.file.write_frame(FrameKind::Records, &begin, segment::HEADER_BYTES)?;
        let (storage, name) = (&self.shared.storage, segment::name(header.sequence));
        spill.file.location = storage.locate(&name);
        storage
            .rename(&spill.name, &name)
            .map_err(|error| Error::io(format_args!("make {}", spill.file.location), &error))?;
        self.segment = OpenSegment::new(spill.file, header, spill.end);
        Ok(())
    }

    /// Makes every commit and note durable, then shows them to readers. Call it when idle too: it
    /// also ends a segment that has grown old.
    pub fn sync(&mut self) -> Result<()> {
        if self.is_dirty {
            self.checkpoint()?;
        }
        let options = &self.shared.options;
        let is_old = self.segment.first_unit_at.is_some_and(|first| first.elapsed() >= options.segment_age);
        // Notes are repeated in each segment, so they must not fill one by themselves.
        let is_full = self.segment.end >= options.segment_bytes
            && self.segment.end >= 4 * self.state.notes.values().map(|note| note.len() as u64).sum::<u64>();
        if is_old || is_full { self.start_segment() } else { Ok(()) }
    }

    /// Syncs, and seals the open segment if it holds any unit, so that it can be released.
    pub fn roll(&mut self) -> Result<()> {
        self.sync()?;
        if self.segment.first_unit_at.is_some() { self.start_segment() } else { Ok(()) }
    }

    fn start_segment(&mut self) -> Result<()> {
        let header = self.seal()?;
        self.segment = OpenSegment::create(&*self.shared.storage, header)?;
        self.checkpoint()
    }

    /// Seals the open segment, which ends with a checkpoint, and returns the next one's header.
    fn seal(&mut self) -> Result<Header> {
        self.is_dirty = true;
        self.segment.index.write_seal(&self.segment.file, self.segment.end)?;
        self.segment.file.sync()?;
        Ok(Header {
            sequence: self.segment.header.sequence + 1,
            after: self.state.last_unit,
            created: UnixMicros::now(),
            ..self.segment.header
        })
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.flush_block()?;
        let is_first = !self.segment.has_checkpoint;
        self.segment.append(FrameKind::Checkpoint, &to_json(&self.state.take_checkpoint(is_first))?)?;
        self.segment.file.sync()?;
        if is_first {
            self.shared.sync_names()?;
            self.segment.has_checkpoint = true;
        }
        self.publish()?;
        self.is_dirty = false;
        Ok(())
    }

    /// Only for a writer that is not dirty.
    pub fn tip(&self) -> Tip {
        let segment = SegmentInfo { header: self.segment.header, bytes: self.segment.end };
        Tip {
            segment,
            index: self.segment.index.clone(),
            head: self.state.head,
            last_unit: self.state.last_unit,
        }
    }

    fn publish(&mut self) -> Result<()> {
        let tip = self.tip();
        self.mirror.as_mut().map_or(Ok(()), |mirror| mirror.copy_through(&tip))?;
        self.synced = Mark { sequence: tip.segment.header.sequence, offset: tip.segment.bytes };
        self.shared.published.lock().end_at(tip);
        self.shared.grew.notify_all();
        self.synced.write(&self.mark_file)
    }
}
