//! Applies changes in one transaction.
//!
//! Constraints that span rows can be judged only at the end. If a change breaks one, the attempt is rolled
//! back and made again with that change parked, so a parked change never leaves a trace.

mod block;
mod checks;
mod guard;
mod item;
mod judge;
mod merge;
mod offenders;
mod records;

use std::collections::{BTreeMap, BTreeSet};

use rowcast_model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use self::offenders::Case;
pub(crate) use self::offenders::Offenders;
use crate::absorb::absorb_watching;
use crate::engine::{Conflict, Database, Purpose, References};
use crate::grant::Rights;
use crate::package::Entry;
use crate::site::{MOST_TRIES, Site};
use crate::spool::{BLOCK_ROWS, Spool};
use crate::{Key, Plan, Row, SiteId, Table, TableId};

/// After losing to the application this often, an apply locks its tables first.
const TRIES_BEFORE_LOCKING: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Applied {
    /// Rows that were inserted, updated or deleted.
    pub applied: u64,
    pub conflicts: u64,
    pub parked: u64,
    pub refused: u64,
    /// Something is now due to go back the way that these came.
    #[serde(skip)]
    pub(crate) calls_for_reply: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub table: TableId,
    /// `None` for a decision made at this site.
    pub source: Option<SiteId>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub entry: Entry,
    /// Its row in `REPL$CONFLICT`, if it was parked.
    pub parked_id: Option<i64>,
}

/// No row comes twice.
pub(crate) type Arrivals = Spool<(Origin, Arrival)>;

/// What surrounds an apply, in its transaction.
pub(crate) trait Frame {
    /// Returns false if there is nothing to do after all.
    fn open(&mut self, db: &mut dyn Database, site: &mut Site, offenders: &mut Offenders) -> Result<bool>;

    fn close(&mut self, _db: &mut dyn Database, _site: &mut Site, _applied: &Applied) -> Result<()> {
        Ok(())
    }

    /// What the sender may write, if not all.
    fn rights(&self) -> Option<Rights> {
        None
    }

    /// A change is about to be parked. An error undoes the whole apply.
    fn parks(&mut self, _reason: &str) -> Result<()> {
        Ok(())
    }
}

/// `None` if the frame found nothing to do. `plan` is the one that the changes were made under.
pub(crate) fn apply(
    db: &mut dyn Database,
    plan: &Plan,
    tables: &BTreeSet<TableId>,
    arrivals: &Arrivals,
    frame: &mut dyn Frame,
) -> Result<Option<Applied>> {
    let tables: Vec<&Table> = plan.tables.iter().filter(|table| tables.contains(&table.id)).collect();
    let (mut offenders, mut tries) = (Offenders::default(), 1);
    loop {
        let exclusive = if tries > TRIES_BEFORE_LOCKING { &tables[..] } else { &[] };
        let outcome = db
            .begin(Purpose::Apply { exclusive })
            .and_then(|()| attempt(db, plan, arrivals, frame, &mut offenders));
        match outcome {
            Ok(Ending::Committed(applied)) => return Ok(Some(applied)),
            _ => db.roll_back(),
        }
        match outcome {
            Ok(Ending::FoundOffenders) => {}
            Ok(_) => return Ok(None),
            Err(error) if error.kind == ErrorKind::Busy && tries < MOST_TRIES => tries += 1,
            Err(error) => return Err(error),
        }
    }
}

enum Ending {
    Committed(Applied),
    FoundOffenders,
    NotNeeded,
}

fn attempt(
    db: &mut dyn Database,
    plan: &Plan,
    arrivals: &Arrivals,
    frame: &mut dyn Frame,
    offenders: &mut Offenders,
) -> Result<Ending> {
    let mut site = Site::load(db)?;
    if site.plan.token != plan.token || !frame.open(db, &mut site, offenders)? {
        return Ok(Ending::NotNeeded);
    }
    offenders.has_grown = false;
    let mut attempt = Attempt {
        db,
        site: &mut site,
        plan,
        frame,
        offenders,
        references: BTreeMap::new(),
        put_off: Spool::new(),
        written: Spool::new(),
        former: Spool::new(),
        records: Spool::new(),
        unparked: Spool::new(),
        applied: Applied::default(),
    };
    arrivals.for_each_group(BLOCK_ROWS, |origin, arrivals| attempt.apply_block(origin, &arrivals))?;
    // One kind at a time, as parking for one may cure another.
    for check in [Attempt::write_put_off, Attempt::check_former_rows, Attempt::check_written_rows] {
        if !attempt.offenders.has_grown {
            check(&mut attempt)?;
        }
    }
    if attempt.offenders.has_grown {
        return Ok(Ending::FoundOffenders);
    }
    if attempt.applied.applied > 0 {
        attempt.absorb(&mut |_, _| {})?;
    }
    let Attempt { records, unparked, applied, .. } = attempt;
    unparked.for_each_group(BLOCK_ROWS, |(), ids| db.delete_conflicts(&ids))?;
    records.for_each_group(BLOCK_ROWS, |(), records| db.add_conflicts(&records))?;
    frame.close(db, &mut site, &applied)?;
    site.save(db)?;
    db.commit()?;
    Ok(Ending::Committed(applied))
}

/// A row that was refused as a duplicate, and may fit once all others are written.
#[derive(Serialize, Deserialize)]
struct PutOff {
    case: Case,
    key: Key,
    row: Row,
    exists: bool,
}

struct Attempt<'a> {
    db: &'a mut dyn Database,
    site: &'a mut Site,
    plan: &'a Plan,
    frame: &'a mut dyn Frame,
    offenders: &'a mut Offenders,
    references: BTreeMap<TableId, References>,
    put_off: Spool<(TableId, PutOff)>,
    written: Spool<(TableId, (Case, Key))>,
    /// Rows as they were before a delete or an update.
    former: Spool<(TableId, (Case, Row))>,
    records: Spool<((), Conflict)>,
    unparked: Spool<((), i64)>,
    applied: Applied,
}

impl Attempt<'_> {
    /// A row that is absent cannot be locked, so the application may insert and delete it just before we
    /// write it. Those changes have not seen ours, so the attempt must be made again.
    fn absorb(&mut self, watch: &mut dyn FnMut(TableId, &Key)) -> Result<()> {
        let (own, cut, mut is_overtaken) = (self.site.id(), self.site.next_cut(), false);
        absorb_watching(self.db, self.site, &mut |table, key, before| {
            is_overtaken |= before.is_some_and(|held| held.cut == cut && held.version.stamp.site != own);
            watch(table, key);
        })?;
        if is_overtaken {
            return Err(Error::new(
                ErrorKind::Busy,
                "the application keeps writing rows that are being applied",
            )
            .with_fix("try again"));
        }
        Ok(())
    }
}

fn table_in(plan: &Plan, id: TableId) -> Result<&Table> {
    plan.table(id).ok_or_else(|| {
        Error::failed(format!("a change is for table number {}, which is not replicated", id.0))
    })
}
