//! The end of an attempt: constraints that span rows.

use rowcast_model::Result;

use super::offenders::{Case, Offenders};
use super::{Attempt, PutOff, table_in};
use crate::engine::{Refusal, Write};
use crate::spool::{BLOCK_ROWS, Spool};

fn blame(offenders: &mut Offenders, refusals: Vec<Refusal>, case_at: impl Fn(usize) -> Option<Case>) {
    for refusal in refusals {
        case_at(refusal.index).into_iter().for_each(|case| offenders.add(case, refusal.reason.clone()));
    }
}

impl Attempt<'_> {
    pub(super) fn write_put_off(&mut self) -> Result<()> {
        let Self { db, plan, offenders, put_off, .. } = self;
        // Most only waited for another row to make way.
        let mut entangled = Spool::new();
        put_off.for_each_group(BLOCK_ROWS, |id, rows: Vec<PutOff>| {
            let (updates, inserts): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.exists);
            let values: Vec<_> = updates.iter().map(|update| &update.row).collect();
            let refusals = if values.is_empty() {
                Vec::new()
            } else {
                db.write_rows(table_in(plan, id)?, Write::Update, &values)?
            };
            let mut is_refused = vec![false; updates.len()];
            refusals
                .iter()
                .filter(|refusal| refusal.index < updates.len())
                .for_each(|refusal| is_refused[refusal.index] = true);
            let refused = updates
                .into_iter()
                .zip(is_refused)
                .filter_map(|(update, is_refused)| is_refused.then_some(update));
            refused.chain(inserts).try_for_each(|row| entangled.push(&(id, row)))
        })?;
        // The rest may swap values, so all of them go before any comes back.
        entangled.for_each_group(BLOCK_ROWS, |id, rows: Vec<PutOff>| {
            let keys: Vec<_> = rows.iter().filter(|row| row.exists).map(|row| &row.key).collect();
            if keys.is_empty() { Ok(()) } else { db.delete_rows(table_in(plan, id)?, &keys) }
        })?;
        entangled.for_each_group(BLOCK_ROWS, |id, rows: Vec<PutOff>| {
            let values: Vec<_> = rows.iter().map(|row| &row.row).collect();
            let refusals = db.write_rows(table_in(plan, id)?, Write::Insert, &values)?;
            blame(offenders, refusals, |index| Some(rows.get(index)?.case));
            Ok(())
        })
    }

    pub(super) fn check_former_rows(&mut self) -> Result<()> {
        let Self { db, plan, offenders, former, .. } = self;
        former.for_each_group(BLOCK_ROWS, |id, rows| {
            let refusals =
                db.find_orphaning(table_in(plan, id)?, &rows.iter().map(|(_, row)| row).collect::<Vec<_>>())?;
            blame(offenders, refusals, |index| Some(rows.get(index)?.0));
            Ok(())
        })
    }

    pub(super) fn check_written_rows(&mut self) -> Result<()> {
        let Self { db, plan, offenders, written, .. } = self;
        written.for_each_group(BLOCK_ROWS, |id, rows| {
            let refusals = db
                .find_violations(table_in(plan, id)?, &rows.iter().map(|(_, key)| key).collect::<Vec<_>>())?;
            blame(offenders, refusals, |index| Some(rows.get(index)?.0));
            Ok(())
        })
    }
}
