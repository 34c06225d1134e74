//! What a site knows of one row, as `REPL$VERSION` stores it.

use rowcast_model::Result;
use serde::{Deserialize, Serialize};

use crate::cells::Known;
use crate::engine::{Database, StoredVersion, VersionFilter, VersionWrite};
use crate::spool::{BLOCK_ROWS, Spool, decode, encode};
use crate::version::{LocalWrite, Version, Writer};
use crate::{Cut, Key, SiteId, TableId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Held {
    pub version: Version,
    /// The row has left for another address. That is no delete, and never travels up.
    pub is_evicted: bool,
    /// Children that are off the row's path, and have not acknowledged this cut, may still have it.
    pub moved_at: Cut,
    /// Changes this site's writer for the row alone. See `written`.
    pub salt: u32,
    /// Under the policy `merge`.
    pub known: Option<Box<Known>>,
    #[serde(skip)]
    pub cut: Cut,
    #[serde(skip)]
    pub source: Option<SiteId>,
}

impl Held {
    pub fn new(version: Version, cut: Cut) -> Self {
        Self { version, is_evicted: false, moved_at: Cut::default(), salt: 0, known: None, cut, source: None }
    }

    pub fn written(before: Option<&Self>, write: &LocalWrite, cut: Cut) -> Self {
        // An insert under the key of an evicted row is a new thing, which knows nothing of that row.
        let known = before.filter(|before| !before.is_evicted);
        let salt = if known.is_none() && before.is_some() {
            write.nonce
        } else {
            before.map_or(0, |before| before.salt)
        };
        let writer = Writer { epoch: write.writer.epoch ^ salt, ..write.writer };
        let version = Version::written(known.map(|known| &known.version), &LocalWrite { writer, ..*write });
        let moved_at = before.map_or(Cut::default(), |before| before.moved_at_after(&version, cut));
        Self { moved_at, salt, ..Self::new(version, cut) }
    }

    pub fn moved_at_after(&self, next: &Version, cut: Cut) -> Cut {
        if self.version.address == next.address { self.moved_at } else { cut }
    }

    pub fn parse(stored: &StoredVersion) -> Result<Self> {
        Ok(Self { cut: stored.cut, source: stored.source, ..decode(&stored.detail)? })
    }
}

pub(crate) fn load(db: &mut dyn Database, table: TableId, keys: &[&Key]) -> Result<Vec<Option<Held>>> {
    db.versions(table, keys)?.iter().map(|stored| stored.as_ref().map(Held::parse).transpose()).collect()
}

/// Each comes with whether the row had no version.
pub(crate) fn store<'a>(
    db: &mut dyn Database,
    table: TableId,
    rows: impl IntoIterator<Item = (&'a Key, &'a Held, bool)>,
) -> Result<()> {
    let write = |(key, held, is_new): (&'a Key, &Held, bool)| {
        Ok(VersionWrite {
            key,
            version: StoredVersion { cut: held.cut, source: held.source, detail: encode(held)? },
            is_new,
        })
    };
    let writes = rows.into_iter().map(write).collect::<Result<Vec<_>>>()?;
    if writes.is_empty() { Ok(()) } else { db.put_versions(table, &writes) }
}

/// For rows that were overwritten with no trigger firing, so that their next change counts whole.
pub(crate) fn forget_values(db: &mut dyn Database, table: TableId, keys: &[&Key]) -> Result<()> {
    let known = keys.iter().zip(load(db, table, keys)?).filter_map(|(key, held)| Some((*key, held?)));
    let changed: Vec<_> = known
        .filter(|(_, held)| held.known.is_some())
        .map(|(key, held)| (key, Held { known: None, ..held }))
        .collect();
    store(db, table, changed.iter().map(|(key, held)| (*key, held, false)))
}

/// Stores again each version that `change` returns true for.
pub(crate) fn rewrite(
    db: &mut dyn Database,
    filter: &VersionFilter<'_>,
    mut change: impl FnMut(&mut Held) -> bool,
) -> Result<()> {
    let mut changed = Spool::new();
    db.scan_versions(filter, &mut |table, key, stored| {
        let mut held = Held::parse(&stored)?;
        if change(&mut held) { changed.push(&(table, (key, held.cut, held.source, held))) } else { Ok(()) }
    })?;
    changed.for_each_group(BLOCK_ROWS, |table, mut rows: Vec<(Key, Cut, Option<SiteId>, Held)>| {
        rows.iter_mut().for_each(|(_, cut, source, held)| (held.cut, held.source) = (*cut, *source));
        store(db, table, rows.iter().map(|(key, _, _, held)| (key, held, false)))
    })
}
