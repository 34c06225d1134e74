//! Taking segments off a shared log's list, and pieces that are not on it out of the store.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_model::sql::Sql;
use rowcast_model::{Error, ErrorKind, Position, Result};

use super::SharedLog;
use super::writing::{Names, ended};
use crate::pieces::Piece;

/// Other instances have learnt by then that a piece is off the list. One that has not looks again.
const GRACE: Duration = Duration::from_secs(5);
const REMOVED_AT_ONCE: usize = 1000;
/// While the store refuses removals, more than these are left to the next term's sweep.
const MOST_LITTER: usize = 100_000;

#[derive(Default)]
pub(super) struct Litter {
    unlisted: VecDeque<(Instant, String)>,
    /// A term, and the pieces that were listed when it began. No other of an earlier term ever will be.
    sweep: Option<(i64, HashSet<String>)>,
}

impl SharedLog {
    pub(super) fn retire(self: &Arc<Self>, sequence: u64, end: Position) -> Result<()> {
        let term = self.term.lock().clone().ok_or_else(ended)?;
        let pieces = self.known.lock().segments.get(&sequence).map(|segment| segment.pieces.clone());
        let rows = term.write(self, |sql| {
            self.require_not_held(sql, end)?;
            let retire = "DELETE FROM segments WHERE source = ?1 AND sequence = ?2";
            sql.execute(retire, &[(&self.source).into(), (sequence as i64).into()])
        })?;
        self.discard(pieces.unwrap_or_default());
        self.learn(&rows)
    }

    /// Another instance may have just made a stream.
    fn require_not_held(&self, sql: &mut dyn Sql, end: Position) -> Result<()> {
        sql.execute("SELECT FROM cluster FOR UPDATE", &[])?;
        let checkpoints = "SELECT coalesce(applied_position, start_position) FROM streams WHERE source = ?1 AND failure IS NULL";
        for row in sql.query(checkpoints, &[(&self.source).into()])? {
            let checkpoint: Position = row.get(0)?;
            if checkpoint.log == end.log && checkpoint < end {
                return Err(Error::new(ErrorKind::Busy, "a new stream holds the segment that was to go"));
            }
        }
        Ok(())
    }

    /// For a write that gives a stream a start point: the log may have been released meanwhile.
    pub fn require_kept(&self, sql: &mut dyn Sql, start: Position) -> Result<()> {
        let oldest = "SELECT description FROM segments WHERE source = ?1 ORDER BY sequence LIMIT 1";
        let oldest = sql.first(oldest, &[(&self.source).into()])?;
        let oldest: Option<super::Segment> =
            oldest.map(|row| crate::from_json(&row.get::<String>(0)?)).transpose()?;
        if oldest.is_some_and(|oldest| {
            oldest.info.header.log == start.log && oldest.info.header.after <= start.unit
        }) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Busy, "the change log has just moved past the start point")
            .with_fix("try again"))
    }

    pub(super) fn discard(&self, pieces: Vec<Piece>) {
        let unlisted = &mut self.litter.lock().unlisted;
        unlisted.extend(pieces.into_iter().map(|piece| (Instant::now(), piece.name)));
        unlisted.truncate(MOST_LITTER);
    }

    pub(super) fn sweep_soon(&self, term: i64) {
        let known = self.known.lock();
        let listed =
            known.segments.values().flat_map(|segment| &segment.pieces).map(|piece| piece.name.clone());
        self.litter.lock().sweep = Some((term, listed.collect()));
    }

    /// Removes some of what is no longer listed, and returns whether there may be more.
    pub fn tidy(&self) -> Result<bool> {
        let sweep = self.litter.lock().sweep.clone();
        if let Some((term, listed)) = sweep {
            let is_litter =
                |name: &String| Names::term_of(name).is_some_and(|it| it < term) && !listed.contains(name);
            self.folder.remove(self.folder.store.list(&self.folder.name)?.into_iter().filter(is_litter))?;
            self.litter.lock().sweep.take_if(|(swept, _)| *swept == term);
        }
        let litter = self.litter.lock();
        let due = litter.unlisted.iter().take(REMOVED_AT_ONCE).take_while(|(at, _)| at.elapsed() >= GRACE);
        let due = Vec::from_iter(due.map(|(_, name)| name.clone()));
        drop(litter);
        let count = due.len();
        self.folder.remove(due)?;
        self.litter.lock().unlisted.drain(..count);
        Ok(count == REMOVED_AT_ONCE)
    }
}
