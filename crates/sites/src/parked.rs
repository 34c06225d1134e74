//! Tries parked changes again.

use std::collections::BTreeSet;

use rowcast_model::Result;

use crate::apply::{Applied, Arrival, Arrivals, Frame, Offenders, Origin, apply};
use crate::engine::{ConflictFilter, Database};
use crate::record::{Kind, Loser, PARKED};
use crate::site::{Site, look};
use crate::spool::{BLOCK_ROWS, Spool};
use crate::version::Version;
use crate::{Key, Plan, TableId, held};

/// Changes that refer to a key which has collided must be parked too.
pub(crate) fn add_collisions(db: &mut dyn Database, plan: &Plan, offenders: &mut Offenders) -> Result<()> {
    db.scan_conflicts(ConflictFilter::Status(PARKED), &mut |record| {
        if record.kind == Kind::KeyCollision.name() {
            let loser = Loser::of(&record)?;
            plan.table(loser.table)
                .into_iter()
                .for_each(|table| offenders.add_collision(plan, loser.source, table, &loser.entry.key));
        }
        Ok(())
    })
}

/// All are tried together, as some are valid only together.
pub(crate) fn retry(db: &mut dyn Database) -> Result<Applied> {
    let mut total = Applied::default();
    loop {
        let (plan, mut retrial) =
            look(db, |db, site| Ok((site.plan.clone(), Retrial::gather(db, &site.plan)?)))?;
        if retrial.parked == 0 {
            return Ok(total);
        }
        let (tables, arrivals) = (std::mem::take(&mut retrial.tables), std::mem::take(&mut retrial.arrivals));
        let Some(applied) = apply(db, &plan, &tables, &arrivals, &mut retrial)? else { return Ok(total) };
        total.applied += applied.applied;
        total.conflicts += applied.conflicts;
        total.calls_for_reply |= applied.calls_for_reply || applied.applied > 0;
        if retrial.waiting.is_empty() || applied.parked == arrivals.len() {
            return Ok(total);
        }
    }
}

struct Retrial {
    parked: u64,
    ids: u64,
    tables: BTreeSet<TableId>,
    /// The best change of each row.
    arrivals: Arrivals,
    /// Replaced by a later change that is parked too.
    replaced: Spool<((), i64)>,
    /// Not tried now: another change of the row is, or the table's columns have changed since.
    waiting: Spool<(TableId, (i64, Key, Version))>,
}

impl Retrial {
    fn gather(db: &mut dyn Database, plan: &Plan) -> Result<Self> {
        let (arrivals, replaced, waiting) = (Spool::new(), Spool::new(), Spool::new());
        let mut retrial = Self { parked: 0, ids: 0, tables: BTreeSet::new(), arrivals, replaced, waiting };
        let (mut same_replid, mut last) = (Vec::new(), (String::new(), String::new()));
        db.scan_conflicts(ConflictFilter::Status(PARKED), &mut |record| {
            let loser = Loser::of(&record)?;
            (retrial.parked, retrial.ids) = (retrial.parked + 1, retrial.ids.wrapping_add(record.id as u64));
            if (&record.table_name, &record.replid) != (&last.0, &last.1) {
                retrial.choose(plan, std::mem::take(&mut same_replid))?;
                last = (record.table_name, record.replid);
            }
            same_replid.push((record.id, loser));
            Ok(())
        })?;
        retrial.choose(plan, same_replid).map(|()| retrial)
    }

    fn choose(&mut self, plan: &Plan, mut changes: Vec<(i64, Loser)>) -> Result<()> {
        changes.sort_by(|(_, a), (_, b)| {
            (a.table, &a.entry.key, &b.entry.version.stamp).cmp(&(
                b.table,
                &b.entry.key,
                &a.entry.version.stamp,
            ))
        });
        for of_one_row in
            changes.chunk_by(|(_, a), (_, b)| (a.table, &a.entry.key) == (b.table, &b.entry.key))
        {
            for (place, (id, loser)) in of_one_row.iter().enumerate() {
                let (entry, version) = (&loser.entry, &loser.entry.version);
                if of_one_row[..place].iter().any(|(_, later)| later.entry.version.has_seen_whole(version)) {
                    self.replaced.push(&((), *id))?;
                } else if place == 0 && plan.table(loser.table).is_some_and(|table| loser.fits(table)) {
                    self.tables.insert(loser.table);
                    let arrival = Arrival { entry: entry.clone(), parked_id: Some(*id) };
                    self.arrivals.push(&(Origin { table: loser.table, source: loser.source }, arrival))?;
                } else {
                    self.waiting.push(&(loser.table, (*id, entry.key.clone(), version.clone())))?;
                }
            }
        }
        Ok(())
    }
}

impl Frame for Retrial {
    /// Someone else may have retried or resolved them since they were gathered.
    fn open(&mut self, db: &mut dyn Database, _: &mut Site, _: &mut Offenders) -> Result<bool> {
        let (mut parked, mut ids) = (0, 0_u64);
        db.scan_conflicts(ConflictFilter::Status(PARKED), &mut |record| {
            (parked, ids) = (parked + 1, ids.wrapping_add(record.id as u64));
            Ok(())
        })?;
        Ok((parked, ids) == (self.parked, self.ids))
    }

    fn close(&mut self, db: &mut dyn Database, site: &mut Site, _: &Applied) -> Result<()> {
        self.replaced.for_each_group(BLOCK_ROWS, |(), ids| db.delete_conflicts(&ids))?;
        self.waiting.for_each_group(BLOCK_ROWS, |table, changes| {
            let locals = held::load(db, table, &changes.iter().map(|(_, key, _)| key).collect::<Vec<_>>())?;
            let replaced = changes.iter().zip(locals).filter(|((_, _, version), local)| {
                // One of this site's own, lost in a restore, waits for its turn and is then kept as a conflict.
                version.mark.writer.site != site.id()
                    && local.as_ref().is_some_and(|local| local.version.has_seen_whole(version))
            });
            db.delete_conflicts(&replaced.map(|((id, _, _), _)| *id).collect::<Vec<_>>())
        })
    }
}
