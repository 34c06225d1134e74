//! Conflicts and parked changes, each with the row that the site holds now.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{Context, SHA256};
use rowcast_model::{Error, ErrorKind, Result};

use super::history::key_texts;
use super::{lookup, read_row};
use crate::engine::{Conflict, Database};
use crate::manage::prepare;
use crate::parked;
use crate::record::{Loser, OPEN, PARKED, RESOLVED, SETTLED};
use crate::resolve::{Keep, find, resolve_if};
use crate::site::{Site, look};

pub const CONFLICT_STATUSES: [&str; 4] = [PARKED, OPEN, SETTLED, RESOLVED];

pub struct Dispute {
    pub record: Conflict,
    /// `None` if its table has gone or has other keys, so that the present row cannot be found.
    pub key: Option<Vec<String>>,
    /// A JSON object.
    pub present_row: Option<String>,
}

impl Dispute {
    fn load(db: &mut dyn Database, site: &Site, id: i64) -> Result<Option<Self>> {
        let Some(record) = find(db, id)? else { return Ok(None) };
        let row =
            Loser::of(&record).ok().and_then(|loser| Some((site.plan.table(loser.table)?, loser.entry.key)));
        let (key, present_row) = match row {
            Some((table, key)) => (Some(key_texts(&key)?), read_row(db, table, &key)?),
            None => (None, None),
        };
        Ok(Some(Self { record, key, present_row }))
    }

    /// It changes with the status and with either version.
    pub fn fingerprint(&self) -> String {
        let mut hash = Context::new(&SHA256);
        for part in [Some(&self.record.status), self.record.loser_row.as_ref(), self.present_row.as_ref()] {
            hash.update(part.map_or(&[], String::as_bytes));
            hash.update(&[0]);
        }
        BASE64_URL_SAFE_NO_PAD.encode(&hash.finish().as_ref()[..12])
    }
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
            digests.extend(Dispute::load(db, &site, id)?.map(&digest));
        }
        Ok(digests)
    })
}

/// Refuses if the fingerprint is no longer that, as a decision overwrites the row and keeps no copy of it.
pub fn resolve_as_seen(db: &mut dyn Database, id: i64, keep: Keep, fingerprint: Option<&str>) -> Result<()> {
    resolve_if(db, id, keep, |db, site| match (fingerprint, Dispute::load(db, site, id)?) {
        (Some(seen), Some(now)) if seen != now.fingerprint() => {
            let cause = format!("conflict {id} or its row has changed since it was shown");
            Err(Error::new(ErrorKind::WrongState, cause)
                .with_fix("look at both versions again, and then decide"))
        }
        _ => Ok(()),
    })
}

/// Tries all parked changes, as each sync does. Returns how many are parked still.
pub fn retry_parked(db: &mut dyn Database) -> Result<u64> {
    prepare(db)?;
    parked::retry(db)?;
    look(db, |db, _| db.count_conflicts(PARKED))
}
