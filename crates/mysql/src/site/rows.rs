//! The application's rows.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_model::Result;
use rowcast_sites::engine::{References, Refusal, Rows, Write};
use rowcast_sites::{Key, Row, Table};

use super::MysqlSite;
use crate::store::{Link, Stored, View, is_about_the_data};
use crate::wire::error::{DUPLICATE_KEY, LOCK_WAIT_TIMEOUT};
use crate::wire::{Fields, SqlError};

const LOCKED: u16 = 3572;
const POLL_FOR: Duration = Duration::from_millis(500);
const POLL_EVERY: Duration = Duration::from_millis(2);

fn values_of(keys: &[&Key]) -> Result<Vec<Row>> {
    keys.iter().map(|key| key.values()).collect()
}

fn fitting<'a>(view: &View, keys: &'a [Row]) -> Vec<Vec<Stored<'a>>> {
    keys.iter().filter_map(|key| view.fit_key(key)).collect()
}

/// How a read takes its locks.
#[derive(Clone, Copy)]
pub struct Locking<'a> {
    pub clause: &'a str,
    pub is_key_by_key: bool,
}

impl Locking<'_> {
    pub const NONE: Self = Self { clause: "", is_key_by_key: false };

    pub fn read(
        self,
        link: &mut Link,
        view: &View,
        head: &str,
        keys: &[Vec<Stored<'_>>],
        visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<(), SqlError> {
        match self.is_key_by_key {
            true => view.with_each_key(link, head, keys, self.clause, visit),
            false => view.with_keys(link, head, keys, self.clause, visit),
        }
    }
}

impl MysqlSite {
    /// InnoDB ends a deadlock by rolling back the smaller transaction, which would be the application's. So
    /// `work` does not queue for its locks, but is repeated for a while.
    pub(super) fn without_queueing<T>(
        &mut self,
        clause: &str,
        mut work: impl FnMut(&mut Link, Locking<'_>) -> Result<T, SqlError>,
    ) -> Result<T> {
        let (at_once, started, aborts) =
            (format!("{clause} NOWAIT"), Instant::now(), self.link.aborts_on_timeout);
        let retry = Locking {
            clause: if self.transaction.waits_for_rows { clause } else { &at_once },
            is_key_by_key: true,
        };
        let mut locking = if aborts { retry } else { Locking { clause: &at_once, is_key_by_key: false } };
        loop {
            let may_retry = !aborts && (!locking.is_key_by_key || started.elapsed() < POLL_FOR);
            match work(&mut self.link, locking) {
                Err(failure) if failure.is(&[LOCKED, LOCK_WAIT_TIMEOUT]) && may_retry => {
                    std::thread::sleep(POLL_EVERY)
                }
                outcome => return Ok(outcome?),
            }
            locking = retry;
        }
    }

    fn writable(&mut self, table: &Table) -> Result<Arc<View>> {
        let view = self.view(table)?;
        view.relation.require_transactions()?;
        self.triggers()?
            .iter()
            .filter(|trigger| trigger.table == view.relation.name)
            .try_for_each(|trigger| trigger.require_guard())?;
        Ok(view)
    }

    /// Does `work` on all of `count` items but those that are refused, and returns those. Runs shrink after
    /// a refusal and grow after a success, so good items go in bulk and bad ones cost little.
    fn sift(
        &mut self,
        count: usize,
        mut work: impl FnMut(&mut Link, Range<usize>) -> Result<(), SqlError>,
    ) -> Result<Vec<(usize, SqlError)>> {
        let (mut refused, mut start, mut length) = (Vec::new(), 0, count);
        while start < count {
            let end = count.min(start + length);
            self.link.run("SAVEPOINT attempt")?;
            (start, length) = match work(&mut self.link, start..end) {
                Ok(()) => (end, length * 2),
                Err(failure) if !is_about_the_data(&failure) => return Err(failure.into()),
                Err(failure) => {
                    self.link.run("ROLLBACK TO attempt")?;
                    refused.extend((end - start == 1).then_some((start, failure)));
                    if end - start == 1 { (end, 1) } else { (start, (end - start) / 2) }
                }
            };
        }
        Ok(refused)
    }
}

/// A key must also read back as it is spelt, or the row would have two.
fn fit_row<'a>(view: &View, row: &'a Row, places: &[usize]) -> Result<Vec<Stored<'a>>, String> {
    let stored = view.fit(row, places)?;
    for (&place, codec) in view.key.iter().zip(view.key_codecs()) {
        if let Some(value) = row.get(place).filter(|value| codec.read_back(&stored[place]) != **value) {
            return Err(codec.cannot_hold(value));
        }
    }
    Ok(stored)
}

impl Rows for MysqlSite {
    fn lock_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Key>> {
        let (view, values) = (self.view(table)?, values_of(keys)?);
        let (keys, head) = (
            fitting(&view, &values),
            format!("SELECT {} FROM {} WHERE ", View::selected(view.key_codecs()), view.by_key),
        );
        self.without_queueing(" FOR UPDATE", |link, locking| {
            let mut found = Vec::new();
            locking.read(link, &view, &head, &keys, |fields| {
                found.push(Key::of(&View::decode(view.key_codecs(), fields)));
                Ok(())
            })?;
            Ok(found)
        })
    }

    fn read_rows(
        &mut self,
        table: &Table,
        keys: &[&Key],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let (view, values) = (self.view(table)?, values_of(keys)?);
        let head = format!("SELECT {} FROM {} WHERE ", View::selected(&view.codecs), view.by_key);
        Ok(view.with_keys(&mut self.link, &head, &fitting(&view, &values), "", |fields| {
            visit(View::decode(&view.codecs, fields))
        })?)
    }

    fn scan_rows(&mut self, table: &Table, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let view = self.view(table)?;
        let query = format!("SELECT {} FROM {}", View::selected(&view.codecs), view.relation.quoted);
        Ok(self.link.sql.for_each_row(query, |fields| visit(View::decode(&view.codecs, fields)))?)
    }

    fn delete_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<()> {
        let (view, values) = (self.writable(table)?, values_of(keys)?);
        let head = format!("DELETE FROM {} WHERE ", view.relation.quoted);
        Ok(view.with_each_key(&mut self.link, &head, &fitting(&view, &values), "", |_| Ok(()))?)
    }

    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>> {
        let view = self.writable(table)?;
        let (places, mut refusals, mut indexes, mut stored) =
            (view.written(), Vec::new(), Vec::new(), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            match fit_row(&view, row, &places) {
                Ok(row) => {
                    indexes.push(index);
                    stored.push(row);
                }
                Err(reason) => refusals.push(Refusal { index, is_duplicate: false, reason }),
            }
        }
        let key_of = |row: &Vec<_>| Vec::from_iter(view.key.iter().map(|&place| Stored::clone(&row[place])));
        let refused = self.sift(stored.len(), |link, run| match (write, &stored[run]) {
            (Write::Insert, rows) => view.insert(link, rows),
            (Write::Update, rows) if view.can_upsert() => view.upsert(link, rows),
            (Write::Update, rows) => {
                view.update(link, &Vec::from_iter(rows.iter().map(key_of)), rows, &places).map(drop)
            }
        })?;
        refusals.extend(refused.into_iter().map(|(place, failure)| Refusal {
            index: indexes[place],
            is_duplicate: failure.is(&[DUPLICATE_KEY]),
            reason: failure.error.cause,
        }));
        refusals.sort_by_key(|refusal| refusal.index);
        Ok(refusals)
    }

    fn references(&mut self, table: &Table) -> Result<References> {
        let (name, all) = (self.view(table)?.relation.name.clone(), self.foreign_keys()?);
        Ok(References {
            has_deferred_checks: all.iter().any(|reference| reference.child == name),
            is_referred_to: all.iter().any(|reference| reference.key.parent == name),
        })
    }

    fn find_violations(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Refusal>> {
        let (view, values) = (self.view(table)?, values_of(keys)?);
        self.find_orphans(&view, keys, &fitting(&view, &values))
    }

    fn find_orphaning(&mut self, table: &Table, former_rows: &[&Row]) -> Result<Vec<Refusal>> {
        let view = self.view(table)?;
        self.find_missed_parents(&view, former_rows)
    }
}
