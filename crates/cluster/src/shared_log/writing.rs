//! Writing a shared log: taking it over, and copying each checkpoint to the store.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rowcast_log::{Mirror, Options, Pool, Scratch, Storage, StoredFile, Tip, Writer, segment_name};
use rowcast_model::sql::{Sql, SqlRow};
use rowcast_model::{Error, ErrorKind, LogId, Result};

use super::reading::Reading;
use super::{Segment, SharedLog};
use crate::pieces::{self, Piece};
use crate::{Lease, View, to_json};

/// A piece below this size is sent again with the next, once that is over half as large. So however often the log is
/// synced, a segment has few pieces, and a byte is sent about ten times at most.
const MERGE_BELOW_BYTES: u64 = 1 << 20;
const COPY_BYTES: u64 = 1 << 20;
const COUNT_CHANGE: &str =
    "UPDATE logs SET version = version + 1 WHERE source = ?1 AND term = ?2 RETURNING version";
const SAVE_SEGMENT: &str =
    "INSERT INTO segments VALUES (?1, ?2, ?3) ON CONFLICT (source, sequence) DO UPDATE SET description = ?3";

/// One opening of the log for writing.
pub(super) struct Term {
    number: i64,
    lease: Arc<Lease>,
    scratch: Arc<Scratch>,
    /// The scratch files are right up to this segment and offset. What follows may never be listed.
    listed: Mutex<Option<(LogId, u64, u64)>>,
    has_failed: AtomicBool,
}

impl Term {
    pub fn read(&self, log: LogId, sequence: u64, offset: u64, bytes: usize) -> Option<Vec<u8>> {
        let (own, last, end) = (*self.listed.lock())?;
        (own == log && (sequence, offset + bytes as u64) <= (last, end)).then_some(())?;
        let (file, mut buffer) = (self.scratch.open(&segment_name(sequence)).ok()?, vec![0; bytes]);
        file.read_exact_at(&mut buffer, offset).ok().map(|()| buffer)
    }

    /// Changes the log, as only this term's writer can. Returns what there is to learn of it.
    pub fn write(
        &self,
        shared: &SharedLog,
        work: impl FnOnce(&mut dyn Sql) -> Result<()>,
    ) -> Result<Vec<SqlRow>> {
        self.require_current()?;
        shared.cluster.pool.transaction(&format!("BEGIN; SELECT fence({})", self.lease.epoch), |sql| {
            sql.first(COUNT_CHANGE, &[(&shared.source).into(), self.number.into()])?.ok_or_else(ended)?;
            work(sql).and_then(|()| shared.fetch(sql))
        })
    }

    fn require_current(&self) -> Result<()> {
        if self.lease.is_valid() && !self.has_failed.load(Ordering::SeqCst) { Ok(()) } else { Err(ended()) }
    }
}

pub(super) fn ended() -> Error {
    Error::new(ErrorKind::Busy, "this instance no longer writes the change log").with_fix("try again")
}

impl SharedLog {
    /// Opens the log for writing, or makes it. Only for the holder of the source's duty.
    pub fn take_over(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        data_dir: &Path,
        options: Options,
        pool: Pool,
    ) -> Result<Writer> {
        let term = self.begin_term(lease, data_dir)?;
        let last = self.known.lock().segments.last_key_value().map(|(_, last)| last.clone());
        if let Some(last) = &last {
            self.download(last, &term.scratch)?;
        }
        self.sweep_soon(term.number);
        let mut writer = Writer::open_sharing(term.scratch.clone(), options, pool)?;
        *self.term.lock() = Some(term.clone());
        writer.mirror_to(Box::new(Copying {
            shared: self.clone(),
            names: Names::new(term.number),
            term,
            last,
        }))?;
        Ok(writer)
    }

    /// If not, the writer must be dropped, and the log taken over again.
    pub fn is_writable(&self) -> bool {
        self.term.lock().as_ref().is_some_and(|term| term.require_current().is_ok())
    }

    pub fn stop_writing(&self) {
        *self.term.lock() = None;
    }

    /// The next `take_over` makes a new log.
    pub fn abandon(self: &Arc<Self>, lease: &Lease) -> Result<()> {
        self.stop_writing();
        let abandon = "UPDATE logs SET term = term + 1, version = version + 1, log_id = NULL, tip = NULL, status = NULL WHERE source = ?1;
                       DELETE FROM segments WHERE source = ?1";
        self.cluster.fenced(lease, abandon, &[(&self.source).into()])?;
        self.refresh(View::Latest)
    }

    /// Once this returns, no write of an earlier term can still be listed.
    fn begin_term(self: &Arc<Self>, lease: &Arc<Lease>, data_dir: &Path) -> Result<Arc<Term>> {
        self.stop_writing();
        let begin = |sql: &mut dyn Sql| next_term(sql, &self.source);
        let number =
            self.cluster.pool.transaction(&format!("BEGIN; SELECT fence({})", lease.epoch), begin)?;
        self.refresh(View::Latest)?;
        let (scratch, (listed, has_failed)) =
            (Arc::new(Scratch::within(data_dir.into())), Default::default());
        Ok(Arc::new(Term { number, lease: lease.clone(), scratch, listed, has_failed }))
    }

    fn download(self: &Arc<Self>, segment: &Segment, scratch: &Scratch) -> Result<()> {
        let (header, size) = (segment.info.header, pieces::size_of(&segment.pieces));
        let stored = Reading::new(self, header.log).segment(header.sequence);
        let copy = || {
            let file = scratch.create(&segment_name(header.sequence))?;
            (0..size).step_by(COPY_BYTES as usize).try_for_each(|offset| {
                let mut bytes = vec![0; COPY_BYTES.min(size - offset) as usize];
                stored.read_exact_at(&mut bytes, offset)?;
                file.write_all_at(&bytes, offset)
            })
        };
        copy().map_err(|error| Error::io(format_args!("write {}", scratch.locate("")), &error))
    }

    /// Copies a single instance's log to the store. It is the cluster's once `Upload::list` has committed.
    pub fn upload(self: &Arc<Self>, writer: &Writer, storage: &dyn Storage) -> Result<Upload> {
        let term = self.cluster.pool.transaction("BEGIN", |sql| {
            require_no_log(sql, &self.source)?;
            next_term(sql, &self.source)
        })?;
        let (mut names, log) = (Names::new(term), writer.log());
        let upload = |info: rowcast_log::SegmentInfo| {
            let name = segment_name(info.header.sequence);
            let failed = |error| Error::io(format_args!("read {}", storage.locate(&name)), &error);
            let file = storage.open(&name).map_err(failed)?;
            Ok(Segment {
                info,
                pieces: self.folder.upload(&*file, 0..file.size().map_err(failed)?, || names.next())?,
            })
        };
        let segments = log.segments().into_iter().map(upload).collect::<Result<_>>()?;
        Ok(Upload { source: self.source.clone(), term, segments, tip: writer.tip() })
    }
}

fn next_term(sql: &mut dyn Sql, source: &str) -> Result<i64> {
    let next = "INSERT INTO logs (source, term) VALUES (?1, 1) ON CONFLICT (source) DO UPDATE SET term = logs.term + 1 RETURNING term";
    sql.one(next, &[source.into()])?.get(0)
}

fn require_no_log(sql: &mut dyn Sql, source: &str) -> Result<()> {
    let made =
        sql.first("SELECT FROM logs WHERE source = ?1 AND log_id IS NOT NULL FOR UPDATE", &[source.into()])?;
    made.map_or(Ok(()), |_| Err(taken(source)))
}

fn taken(source: &str) -> Error {
    Error::new(ErrorKind::Exists, format!("the cluster captures a source {source:?} already"))
        .with_fix("move into a new catalog, before any instance starts with that source in its config")
}

fn list(sql: &mut dyn Sql, source: &str, segments: &[Segment], tip: &Tip) -> Result<()> {
    for segment in segments {
        let sequence = segment.info.header.sequence as i64;
        sql.execute(SAVE_SEGMENT, &[source.into(), sequence.into(), (&to_json(segment)?).into()])?;
    }
    let log = i64::from(tip.segment.header.log.0);
    sql.execute(
        "UPDATE logs SET log_id = ?2, tip = ?3 WHERE source = ?1",
        &[source.into(), log.into(), (&to_json(tip)?).into()],
    )
}

pub struct Upload {
    source: String,
    term: i64,
    segments: Vec<Segment>,
    tip: Tip,
}

impl Upload {
    pub fn list(&self, sql: &mut dyn Sql) -> Result<()> {
        // An instance that has begun a term meanwhile has swept our pieces away.
        sql.first(COUNT_CHANGE, &[(&self.source).into(), self.term.into()])?
            .ok_or_else(|| taken(&self.source))?;
        list(sql, &self.source, &self.segments, &self.tip)
    }
}

/// A piece's name begins with its term, so that a writer can tell what no later one will list.
pub(super) struct Names {
    term: i64,
    count: u64,
}

impl Names {
    fn new(term: i64) -> Self {
        Self { term, count: 0 }
    }

    fn next(&mut self) -> String {
        self.count += 1;
        format!("{}-{}", self.term, self.count)
    }

    pub fn term_of(name: &str) -> Option<i64> {
        name.split_once('-')?.0.parse().ok()
    }
}

struct Copying {
    shared: Arc<SharedLog>,
    term: Arc<Term>,
    names: Names,
    /// As it is listed.
    last: Option<Segment>,
}

impl Copying {
    fn copy(&mut self, tip: &Tip) -> Result<()> {
        self.term.require_current()?;
        let (header, mut replaced, mut grown) = (tip.segment.header, Vec::new(), Vec::new());
        let mut open = Segment { info: tip.segment, pieces: Vec::new() };
        match self.last.take() {
            Some(last) if last.info.header == header && last.info.bytes <= tip.segment.bytes => {
                open.pieces = last.pieces
            }
            Some(mut sealed) if sealed.info.header.sequence + 1 == header.sequence => {
                self.extend(&mut sealed, None, &mut replaced)?;
                grown.push(sealed);
            }
            // Recovery took damage for a torn write, and cut off what readers have had.
            Some(last) => {
                let name = segment_name(last.info.header.sequence);
                let folder = self.shared.folder.store.locate(&self.shared.folder.name);
                return Err(Error::gap(format!(
                    "the change log is damaged: {name} in {folder} fails a checksum"
                )));
            }
            None => {}
        }
        self.extend(&mut open, Some(tip.segment.bytes), &mut replaced)?;
        grown.push(open);
        let shared = &self.shared;
        let rows = self.term.write(shared, |sql| list(sql, &shared.source, &grown, tip))?;
        // Before readers wake, so that they need not go to the store.
        *self.term.listed.lock() = Some((header.log, header.sequence, tip.segment.bytes));
        shared.learn(&rows)?;
        shared.discard(replaced);
        self.last = grown.pop();
        Ok(())
    }

    /// Uploads what the segment has gained, up to `end` or to the end of its file.
    fn extend(&mut self, segment: &mut Segment, end: Option<u64>, replaced: &mut Vec<Piece>) -> Result<()> {
        let failed = |error| Error::io("read a segment", &error);
        let file = self.term.scratch.open(&segment_name(segment.info.header.sequence)).map_err(failed)?;
        let end = end.map_or_else(|| file.size().map_err(failed), Ok)?;
        replaced.extend(take_merged(&mut segment.pieces, end));
        let uploaded =
            self.shared.folder.upload(&*file, pieces::size_of(&segment.pieces)..end, || self.names.next())?;
        segment.pieces.extend(uploaded);
        Ok(())
    }
}

/// Takes off the pieces that are to be sent again with what follows them, up to `end`.
fn take_merged(pieces: &mut Vec<Piece>, end: u64) -> Vec<Piece> {
    let is_small = |last: &mut Piece| {
        last.range.end - last.range.start < (2 * (end - last.range.end)).min(MERGE_BELOW_BYTES)
    };
    std::iter::from_fn(|| pieces.pop_if(is_small)).collect()
}

impl Mirror for Copying {
    fn copy_through(&mut self, tip: &Tip) -> Result<()> {
        self.copy(tip).inspect_err(|_| self.term.has_failed.store(true, Ordering::SeqCst))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_a_segment_grows_it_has_few_pieces_and_little_is_sent_again() {
        let mut random = fastrand::Rng::with_seed(1);
        let steps: [&mut dyn FnMut(u64) -> u64; 3] =
            [&mut |_| 300, &mut |_| random.u64(100..9000), &mut |turn| {
                20_000u64.saturating_sub(turn).max(100)
            }];
        for step in steps {
            let (mut pieces, mut end, mut sent) = (Vec::new(), 0, 0);
            for turn in 0.. {
                end += step(turn);
                take_merged(&mut pieces, end);
                let range = pieces::size_of(&pieces)..end;
                sent += range.end - range.start;
                pieces.push(Piece { name: String::new(), range });
                assert!(pieces.len() <= 80, "{} pieces after {turn} syncs", pieces.len());
                if end > 64 << 20 {
                    break;
                }
            }
            assert!(sent <= 12 * end, "{sent} bytes sent for {end}");
        }
    }
}
