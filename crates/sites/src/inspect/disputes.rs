//! Conflicts and parked changes, each with the row that the site holds now.

use rowcast_model::Result;

use super::history::key_texts;
use super::{lookup, read_row};
use crate::engine::{Conflict, ConflictFilter, Database};
use crate::manage::prepare;
use crate::parked;
use crate::record::{Loser, OPEN, PARKED, RESOLVED, SETTLED};
use crate::site::look;

pub const CONFLICT_STATUSES: [&str; 4] = [PARKED, OPEN, SETTLED, RESOLVED];

pub struct Dispute {
    pub record: Conflict,
    /// `None` if its table has gone or has other keys, so that the present row cannot be found.
    pub key: Option<Vec<String>>,
    /// A JSON object.
    pub present_row: Option<String>,
}

/// The newest below the id `before`. Each goes through `digest` at once, as rows may be large.
pub fn disputes<T>(
    db: &mut dyn Database,
    status: &str,
    before: i64,
    limit: usize,
    digest: impl Fn(Dispute) -> T,
) -> Result<Vec<T>> {
    look(db, |db, site| {
        let mut digests = Vec::new();
        for id in lookup(db)?.newest_conflicts(status, before, limit)? {
            let mut found = None;
            db.scan_conflicts(ConflictFilter::Id(id), &mut |record| {
                found = Some(record);
                Ok(())
            })?;
            let Some(record) = found else { continue };
            let row = Loser::of(&record)
                .ok()
                .and_then(|loser| Some((site.plan.table(loser.table)?, loser.entry.key)));
            let (key, present_row) = match row {
                Some((table, key)) => (Some(key_texts(&key)?), read_row(db, table, &key)?),
                None => (None, None),
            };
            digests.push(digest(Dispute { record, key, present_row }));
        }
        Ok(digests)
    })
}

/// Tries all parked changes, as each sync does. Returns how many are parked still.
pub fn retry_parked(db: &mut dyn Database) -> Result<u64> {
    prepare(db)?;
    parked::retry(db)?;
    look(db, |db, _| db.count_conflicts(PARKED))
}
