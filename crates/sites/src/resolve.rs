//! A person's decision on a conflict or a parked change. It is a new write that has seen both sides, so it
//! reaches and settles the whole tree as any other write does.

use std::collections::BTreeSet;

use rowcast_model::{Error, ErrorKind, Result};

use crate::absorb::absorb;
use crate::apply::{Applied, Arrival, Arrivals, Frame, Offenders, Origin, apply};
use crate::cells::{Cells, ColumnId, Step};
use crate::engine::{Conflict, ConflictFilter, Database, Purpose};
use crate::manage::prepare;
use crate::package::{Content, Entry};
use crate::record::{Kind, Loser, PARKED, REPAIRS_NOTE, RESOLVED};
use crate::site::{Site, change, transact};
use crate::version::{LocalWrite, Version, Writer};
use crate::{ColumnDefault, Table, Value, held, parked};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// What the site holds now.
    Winner,
    Loser,
}

pub fn conflicts(db: &mut dyn Database, visit: &mut dyn FnMut(Conflict) -> Result<()>) -> Result<()> {
    transact(db, Purpose::Look, |db| {
        if db.notes(REPAIRS_NOTE)?.is_empty() {
            Site::load(db)?;
        }
        db.scan_conflicts(ConflictFilter::All, visit)
    })
}

pub fn resolve(db: &mut dyn Database, id: i64, keep: Keep) -> Result<()> {
    resolve_if(db, id, keep, |_, _| Ok(()))
}

/// `check` sees what the decision sees. A write after that is concurrent with it, and so is not lost.
pub(crate) fn resolve_if(
    db: &mut dyn Database,
    id: i64,
    keep: Keep,
    check: impl Fn(&mut dyn Database, &Site) -> Result<()>,
) -> Result<()> {
    prepare(db)?;
    let (plan, mut decision, arrivals) = change(db, Purpose::Send, |db, site| {
        check(db, site)?;
        let (decision, arrivals) = decide(db, site, id, keep)?;
        Ok((site.plan.clone(), decision, arrivals))
    })?;
    if apply(db, &plan, &BTreeSet::new(), &arrivals, &mut decision)?.is_none() {
        return Err(Error::new(
            ErrorKind::Busy,
            format!("conflict {id} changed while it was being resolved"),
        )
        .with_fix("look at it again"));
    }
    parked::retry(db).map(drop)
}

pub(crate) fn find(db: &mut dyn Database, id: i64) -> Result<Option<Conflict>> {
    let mut found = None;
    db.scan_conflicts(ConflictFilter::Id(id), &mut |record| {
        found = Some(record);
        Ok(())
    })?;
    Ok(found)
}

fn decide(db: &mut dyn Database, site: &mut Site, id: i64, keep: Keep) -> Result<(Decision, Arrivals)> {
    let record = find(db, id)?.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("site {} has no conflict {id}", site.id()))
            .with_fix("see `rowcast conflicts list`; each site numbers its own")
    })?;
    let (mut decision, mut arrivals) = (Decision { record, displaced: None }, Arrivals::new());
    // The sender of a change that was parked or refused still has it, and must be told.
    let is_apart = decision.record.status == PARKED || decision.record.kind == Kind::Refused.name();
    if keep == Keep::Winner && !is_apart {
        return Ok((decision, arrivals));
    }
    let plan = site.plan.clone();
    let found = Loser::of(&decision.record).ok().and_then(|loser| Some((plan.table(loser.table)?, loser)));
    let Some((table, loser)) = found else {
        if keep == Keep::Winner {
            return Ok((decision, arrivals));
        }
        return Err(Error::new(
            ErrorKind::WrongState,
            format!("the loser of conflict {id} cannot be put back by Rowcast"),
        )
        .with_fix("write it yourself, from LOSER_ROW"));
    };

    absorb(db, site)?;
    let key = loser.entry.key.clone();
    let local = held::load(db, table.id, &[&key])?.pop().flatten();
    let mut present = Content::Deleted;
    db.read_rows(table, &[&key], &mut |row| {
        if table.shape.key_of(&row) == key {
            present = Content::Row(row);
        }
        Ok(())
    })?;
    let (own, lost) = (local.as_ref().map(|local| &local.version), &loser.entry.version);
    let (content, kept) = match keep {
        Keep::Winner => (present.clone(), own.unwrap_or(lost)),
        Keep::Loser => (in_present_columns(table, &loser), lost),
    };
    // Of a row that was merged, only the columns that lost are put back.
    let merged = own
        .filter(|own| keep == Keep::Loser && !loser.lost_columns.is_empty() && own.is_mergeable_with(lost));
    let (content, steps) = match (merged, &present, content) {
        (Some(own), Content::Row(row), Content::Row(losing)) => {
            let (mut row, mut steps) = (row.clone(), Vec::new());
            for place in loser.lost_columns.iter().filter_map(|column| table.shape.column(column)) {
                row[place] = losing[place].clone();
                steps.push((ColumnId::of(&table.shape.columns[place]), Step::Set));
            }
            (Content::Row(row), Some((own, steps)))
        }
        (.., content) => (content, None),
    };
    if content == Content::Evicted {
        return Err(cannot_keep(id, &decision.record.reason));
    }
    let write = LocalWrite {
        // Of its own, so that it claims to have seen only the two sides.
        writer: Writer { epoch: db.random() as u32, ..site.writer() },
        level: site.level_in(table),
        micros: db.now().0,
        nonce: db.random() as u32,
        is_delete: content == Content::Deleted,
        address: kept.address,
    };
    let mut both = lost.clone();
    if let Some(local) = &local {
        both.stamp = both.stamp.max(local.version.stamp.clone());
        // Nobody here can see an evicted row, so the site that has it must keep it as a conflict.
        if !local.is_evicted {
            both.learn_from(&local.version);
        }
    }
    let has_moved = kept.has_moved || own.is_some_and(|own| own.address != lost.address);
    let mut version = Version { birth: kept.birth, has_moved, ..Version::written(Some(&both), &write) };
    version.cells = steps.map(|(own, steps)| Box::new(Cells::after(own, &version, steps)));

    if let Some(own) =
        own.filter(|_| keep == Keep::Loser && decision.record.kind == Kind::KeyCollision.name())
    {
        // The row that makes way is a thing of its own.
        let displaced =
            Loser::new(table, Entry { key: key.clone(), version: own.clone(), content: present }, None);
        let record = displaced.into_record(
            db,
            table,
            Kind::KeyCollision,
            lost.stamp.site,
            format!("it made way when conflict {id} was resolved"),
        )?;
        decision.displaced = Some(Conflict { status: RESOLVED.into(), ..record });
    }
    arrivals.push(&(
        Origin { table: table.id, source: None },
        Arrival { entry: Entry { key, version, content }, parked_id: None },
    ))?;
    Ok((decision, arrivals))
}

/// A column that has been added since gets its default.
fn in_present_columns(table: &Table, loser: &Loser) -> Content {
    let Content::Row(row) = &loser.entry.content else { return loser.entry.content.clone() };
    let values = table.shape.columns.iter().map(|column| {
        let kept =
            loser.columns.iter().position(|name| *name == column.name).and_then(|place| row.get(place));
        match (kept, &column.default) {
            (Some(value), _) | (None, Some(ColumnDefault::Constant(value))) => value.clone(),
            (None, _) => Value::Null,
        }
    });
    Content::Row(values.collect())
}

fn cannot_keep(id: i64, reason: &str) -> Error {
    Error::new(ErrorKind::WrongState, format!("conflict {id} cannot be resolved that way: {reason}"))
        .with_fix("first change the rows that are in the way, or keep the other side")
}

struct Decision {
    record: Conflict,
    displaced: Option<Conflict>,
}

impl Frame for Decision {
    fn open(&mut self, db: &mut dyn Database, _: &mut Site, _: &mut Offenders) -> Result<bool> {
        Ok(find(db, self.record.id)?.as_ref() == Some(&self.record))
    }

    fn parks(&mut self, reason: &str) -> Result<()> {
        Err(cannot_keep(self.record.id, reason))
    }

    fn close(&mut self, db: &mut dyn Database, _: &mut Site, _: &Applied) -> Result<()> {
        self.displaced.iter().try_for_each(|displaced| db.add_conflicts(std::slice::from_ref(displaced)))?;
        db.update_conflicts(&[Conflict { status: RESOLVED.into(), ..self.record.clone() }])
    }
}
