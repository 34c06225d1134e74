//! Keeps the target's tables in the source's names and shapes. None of them is ever dropped.

use std::sync::Arc;

use rowcast_model::{Ddl, Error, ErrorKind, PerTable, Result, Table, TableName};

use crate::alteration::origins;
use crate::records::{Copy, Record};
use crate::{Alteration, DatabaseSink, Failure, Outcome, Target};

/// Leaves room for an ending within every engine's limit.
const LONGEST_STEM_BYTES: usize = 45;

impl<T: Target> DatabaseSink<T> {
    /// Gives the place of the table's record, once the target is ready for rows of this shape.
    pub(crate) fn follow(&mut self, shape: &Arc<Table>) -> Result<usize> {
        let name = self.target.place(&shape.name)?;
        // Names that differ at the source can be one here, as by their letter case.
        let is_rival = |record: &Record| {
            let known = &record.newest().shape;
            !record.is_former
                && !record.may_be_gone
                && known.name != shape.name
                && (known.id.is_none() || known.id != shape.id)
        };
        if self.records.named(&name).is_some_and(|place| is_rival(&self.records.all[place])) {
            return Err(one_name_for_two(&name));
        }
        let is_the_same = |&place: &usize| {
            let record = &self.records.all[place];
            !record.is_former && (shape.id.is_none() || record.newest().shape.id.is_none())
        };
        let Some(place) = self.records.with_id(shape.id).or(self.records.named(&name).filter(is_the_same))
        else {
            self.vacate(&name)?;
            let live = Copy { name, shape: shape.clone() };
            self.create_or_adopt(&live)?;
            return Ok(self.records.add(Record::new(live)));
        };
        let record = &self.records.all[place];
        if record.is_former && record.newest().shape.name == shape.name {
            return Err(one_name_for_two(&name));
        }
        let shape = with_known_ids(shape, &record.newest().shape);
        if record.newest().shape != shape {
            self.write(place)?;
        }
        if self.records.all[place].live.name != name {
            self.vacate(&name)?;
            self.rename(&self.records.all[place].live.name.clone(), &name)?;
            self.records.edit(place, |record| (record.live.name, record.is_former) = (name, false));
        }
        if self.records.all[place].may_be_gone {
            self.records.edit(place, |record| record.may_be_gone = false);
        }
        let live = self.records.all[place].live.clone();
        if self.target.column_names(&live.name)?.is_none() {
            let message =
                format!("{} is gone from the destination, so it is made again with no rows", live.name);
            self.warn(message, "take a snapshot of the table");
            self.create_or_adopt(&live)?;
        }
        self.reshape(place, &shape)?;
        Ok(place)
    }

    fn create_or_adopt(&mut self, live: &Copy) -> Result<()> {
        if self.target.column_names(&live.name)?.is_some() {
            return Ok(self.fit(live, &live.shape)?);
        }
        let layout = self.layout(live)?;
        self.target.create(&layout).map_err(|error| {
            by_hand(error, "make it by hand, and start the sink again")
                .during(format_args!("cannot make {}", live.name))
        })
    }

    /// Refuses if the table's rows stand in the way.
    pub(crate) fn fit(&mut self, copy: &Copy, shape: &Arc<Table>) -> Outcome {
        let layout = self.layout(&Copy { name: copy.name.clone(), shape: shape.clone() })?;
        let present = self.target.column_names(&copy.name)?.unwrap_or_default();
        let alteration = Alteration::between(&copy.shape, shape, &layout, present, self.settings.dialect);
        if alteration.is_empty() {
            return Ok(());
        }
        self.make_way_for_ddl()?;
        let explained = |error| {
            by_hand(error, "make that change by hand, and start the sink again")
                .during(format_args!("cannot follow the change to the columns or the key of {}", shape.name))
        };
        self.target.attempt(|target| target.alter(&layout, &alteration)).map_err(
            |failure| match failure {
                Failure::Other(error) => Failure::Other(explained(error)),
                refused => Failure::Refused(explained(refused.into())),
            },
        )?;
        let origins = origins(&copy.shape, shape);
        let mut unexpected =
            alteration.added.iter().filter(|&&place| matches!(origins.get(place), Some(Some(_))));
        if let Some(&place) = unexpected.next()
            && !self.target.is_empty(&copy.name)?
        {
            let (name, column) = (&copy.name, &layout.fields[place].name);
            let message =
                format!("{name} lacked the column {column:?}, which is now NULL in the rows that it had");
            self.warn(message, "take a snapshot of the table, unless one is under way");
        }
        Ok(())
    }

    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        // It may have been renamed by hand.
        if self.target.column_names(from)?.is_none() {
            return Ok(());
        }
        self.make_way_for_ddl()?;
        self.target.rename(from, to).map_err(|error| {
            by_hand(error, "rename it by hand, and start the sink again")
                .during(format_args!("cannot rename {from} to {to}"))
        })
    }

    /// Moves aside the copy of the table that had this name before.
    fn vacate(&mut self, name: &TableName) -> Result<()> {
        let Some(place) = self.records.named(name) else { return Ok(()) };
        self.write(place)?;
        let ends = (0..=LONGEST_STEM_BYTES).rev();
        let stem = ends.into_iter().find_map(|end| name.table.get(..end)).unwrap_or_default();
        let mut number = 1;
        let aside = loop {
            let aside = TableName::new(&name.schema, format!("{stem}_former_{number}"));
            if self.records.named(&aside).is_none() && self.target.column_names(&aside)?.is_none() {
                break aside;
            }
            number += 1;
        };
        if self.target.column_names(name)?.is_some() {
            let message =
                format!("the source has another table under the name {name}, so the old one is now {aside}");
            self.warn(message, "drop it if the source has, and you do not need its rows");
        }
        self.rename(name, &aside)?;
        self.records.edit(place, |record| (record.live.name, record.is_former) = (aside, true));
        self.places = PerTable::default();
        Ok(())
    }

    pub(crate) fn follow_ddl(&mut self, ddl: &Ddl) -> Result<()> {
        if ddl.command == "ALTER TYPE" {
            self.begin()?;
            return self.target.follow_types();
        }
        self.target.note_ddl();
        let Some(name) = ddl.table_name() else {
            return Ok(());
        };
        if let Some(former) = &ddl.former {
            // A table that has had no change yet has no record to be found by.
            self.begin()?;
            let (from, to) = (self.target.place(former)?, self.target.place(&name)?);
            match self.records.named(&from) {
                Some(place) => self.records.edit(place, |record| record.may_be_gone = true),
                None if self.target.column_names(&to)?.is_none() => self.rename(&from, &to)?,
                None => {}
            }
        } else if ddl.command == "DROP TABLE" {
            self.begin()?;
            let name = self.target.place(&name)?;
            if self.target.column_names(&name)?.is_some() {
                let message =
                    format!("the source has dropped {name} or a part of it; the destination keeps the table");
                self.warn(
                    message,
                    "drop it by hand if it is gone from the source, and you do not need its rows",
                );
            }
            if let Some(place) = self.records.named(&name) {
                self.records.edit(place, |record| record.may_be_gone = true);
            }
            // Where tables have numbers, those tell when the name means another.
            if let Some(place) =
                self.records.named(&name).filter(|&at| self.records.all[at].live.shape.id.is_none())
            {
                self.write(place)?;
                self.abandon_replacement(place)?;
                self.records.edit(place, |record| record.is_former = true);
                self.places = PerTable::default();
            }
        }
        Ok(())
    }
}

/// A shape lacks the numbers of columns that the source's catalog no longer has under those names.
fn with_known_ids(shape: &Arc<Table>, old: &Table) -> Arc<Table> {
    let mut shape = shape.clone();
    for (place, origin) in origins(old, &shape).into_iter().enumerate() {
        if let Some(id) =
            origin.and_then(|origin| old.columns[origin].id).filter(|_| shape.columns[place].id.is_none())
        {
            Arc::make_mut(&mut shape).columns[place].id = Some(id);
        }
    }
    shape
}

fn one_name_for_two(name: &TableName) -> Error {
    Error::failed(format!("two tables of the source would both be {name} in the destination"))
        .with_fix("rename one of them for this sink, or leave it out")
}

fn by_hand(error: Error, fix: &str) -> Error {
    if error.kind == ErrorKind::Failed { error.with_fix(fix) } else { error }
}
