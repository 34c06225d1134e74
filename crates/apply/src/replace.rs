//! A snapshot of a table that has rows. It is gathered in a table of the sink's own, with the changes
//! that come meanwhile, and merged in one transaction at its end.

use std::sync::Arc;

use rowcast_model::{Result, Table, UnixMicros};
use rowcast_sinks::Deletes;

use crate::layout::time_text;
use crate::records::{Copy, Replacement};
use crate::{BOOKS, DatabaseSink, Failure, Missing, Target};

impl<T: Target> DatabaseSink<T> {
    pub(crate) fn begin_snapshot(&mut self, place: usize) -> Result<()> {
        self.begin()?;
        self.write(place)?;
        let record = &self.records.all[place];
        let (live, shape) = (record.live.clone(), record.newest().shape.clone());
        if !self.target.is_empty(&live.name)? {
            return self.start_replacement(place, &shape, true);
        }
        if self.abandon_replacement(place)? {
            self.fit(&live, &shape)?;
            self.records.edit(place, |record| record.live.shape = shape);
        }
        Ok(())
    }

    fn start_replacement(&mut self, place: usize, shape: &Arc<Table>, has_begun: bool) -> Result<()> {
        self.make_way_for_ddl()?;
        self.abandon_replacement(place)?;
        let live = self.records.all[place].live.clone();
        let name = self.target.own_place(&format!("{BOOKS}_{:016x}", fastrand::u64(..)));
        self.target.create_like(&name, &live.name)?;
        self.fit(&Copy { name: name.clone(), shape: live.shape }, shape)?;
        let replacement = Replacement { copy: Copy { name, shape: shape.clone() }, has_begun };
        self.records.edit(place, |record| record.replacement = Some(replacement));
        Ok(())
    }

    /// Says whether there was one.
    pub(crate) fn abandon_replacement(&mut self, place: usize) -> Result<bool> {
        let Some(replacement) = &self.records.all[place].replacement else { return Ok(false) };
        self.target.drop_own(&replacement.copy.name)?;
        self.records.edit(place, |record| record.replacement = None);
        Ok(true)
    }

    /// Only a new type or key can meet rows that do not fit, and the source follows both with a snapshot.
    pub(crate) fn reshape(&mut self, place: usize, shape: &Arc<Table>) -> Result<()> {
        let record = &self.records.all[place];
        let (live, newest) = (record.live.clone(), record.newest().clone());
        let is_replaced = record.replacement.is_some();
        let may_be_emptied = self.context.deletes == Deletes::Hard;
        match self.fit(&live, shape) {
            Ok(()) if live.shape == *shape => {}
            Ok(()) => self.records.edit(place, |record| record.live.shape = shape.clone()),
            Err(Failure::Refused(_)) if may_be_emptied && is_replaced => {}
            Err(Failure::Refused(_)) if may_be_emptied => {
                let message = format!(
                    "the rows of {} do not fit its new shape, and stay as they are until its snapshot ends",
                    live.name
                );
                self.warn(message, "none is needed: the source takes that snapshot by itself");
                return self.start_replacement(place, shape, false);
            }
            Err(failure) => return Err(failure.into()),
        }
        if !is_replaced {
            return Ok(());
        }
        match self.fit(&newest, shape) {
            Ok(()) => {
                let set_shape = |replacement: &mut Replacement| replacement.copy.shape = shape.clone();
                self.records.edit(place, |record| record.replacement.iter_mut().for_each(set_shape));
                Ok(())
            }
            Err(Failure::Refused(_)) => self.start_replacement(place, shape, false),
            Err(failure) => Err(failure.into()),
        }
    }

    pub(crate) fn end_snapshot(&mut self, place: usize, time: UnixMicros) -> Result<()> {
        let record = &self.records.all[place];
        let Some(Replacement { copy, has_begun: true }) = &record.replacement else { return Ok(()) };
        let (live, snapshot) = (record.live.clone(), copy.clone());
        self.begin()?;
        self.write(place)?;
        match self.fit(&live, &snapshot.shape) {
            Err(Failure::Refused(_)) if self.context.deletes == Deletes::Hard => {
                self.target.empty(&live.name, false)?;
                self.fit(&live, &snapshot.shape)?;
            }
            outcome => outcome?,
        }
        self.records.edit(place, |record| record.live.shape = snapshot.shape);
        let (layout, time) = (self.layout(&self.records.all[place].live)?, time_text(time));
        let missing = match self.context.deletes {
            Deletes::Hard => Missing::Deleted,
            Deletes::Soft => Missing::Marked(&time),
            Deletes::Never => Missing::Kept,
        };
        (self.target.open(&layout).and_then(|table| self.target.merge(&table, &snapshot.name, missing)))
            .map_err(|error| {
                error.during(format_args!("cannot replace the rows of {} by its snapshot", live.name))
            })?;
        self.abandon_replacement(place).map(drop)
    }
}
