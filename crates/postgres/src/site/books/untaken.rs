//! Which journal IDs may still turn up, so that taking a change need not rewrite its row.
//!
//! An ID is in a gap until a row with it has been seen. A gap below a seen ID belongs to a transaction that
//! is still open, or that rolled back. Each writer has its transaction number before it draws an ID, so a
//! number given out after the gap was seen is above that of every writer that could fill it. Once all
//! transactions below that horizon have ended, one more look at the gap is the last.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub first: i64,
    pub last: i64,
    /// A transaction that began after the gap was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    horizon: Option<u64>,
}

/// The transaction numbers of a snapshot that is older than any look at the gaps which follows.
#[derive(Clone, Copy, Deserialize)]
pub struct Snapshot {
    pub oldest_open: u64,
    pub next: u64,
}

pub struct Untaken {
    /// In order. The last has no end.
    gaps: Vec<Gap>,
    as_stored: Vec<Gap>,
    oldest_open: u64,
    /// In a transaction with one snapshot, there is no need to look below this again.
    pub looked_through: i64,
}

const EVERYTHING: Gap = Gap { first: 1, last: i64::MAX, horizon: None };

impl Untaken {
    pub fn new(stored: Option<Vec<Gap>>, snapshot: Snapshot) -> Self {
        let as_stored = stored.unwrap_or(vec![EVERYTHING]);
        let mut gaps = as_stored.clone();
        // A horizon in the future came in a dump from another server.
        gaps.iter_mut().for_each(|gap| gap.horizon = gap.horizon.filter(|horizon| *horizon < snapshot.next));
        Self { gaps, as_stored, oldest_open: snapshot.oldest_open, looked_through: 0 }
    }

    pub fn lacks_horizon(&self) -> bool {
        self.gaps.iter().any(|gap| gap.horizon.is_none() && gap.last < i64::MAX)
    }

    /// Only before this transaction has made any gap of its own.
    pub fn set_horizon(&mut self, own_transaction: u64) {
        for gap in self.gaps.iter_mut().filter(|gap| gap.last < i64::MAX) {
            gap.horizon.get_or_insert(own_transaction);
        }
    }

    pub fn to_look_at(&self) -> &[Gap] {
        &self.gaps[self.gaps.partition_point(|gap| gap.last <= self.looked_through)..]
    }

    /// `runs` are the first and last of consecutive IDs that have been seen, in order.
    pub fn remove(&mut self, runs: &[(i64, i64)]) {
        let mut runs = runs.iter().peekable();
        for mut gap in std::mem::take(&mut self.gaps) {
            while let Some(&&(first, last)) = runs.peek().filter(|(first, _)| *first <= gap.last) {
                self.gaps.extend((gap.first < first).then_some(Gap { last: first - 1, ..gap }));
                gap.first = gap.first.max(last.saturating_add(1));
                if last > gap.last {
                    break;
                }
                runs.next();
            }
            self.gaps.extend((gap.first <= gap.last).then_some(gap));
        }
    }

    /// Forgets the gaps up to `through`, just found empty, that nobody can fill any more.
    pub fn close(&mut self, through: i64) {
        let oldest_open = self.oldest_open;
        self.gaps
            .retain(|gap| gap.last > through || gap.horizon.is_none_or(|horizon| horizon >= oldest_open));
    }

    pub fn to_store(&self) -> Option<&[Gap]> {
        (self.gaps != self.as_stored).then_some(&self.gaps)
    }
}

/// The runs of consecutive numbers in a sorted list.
pub fn runs_of(ids: impl IntoIterator<Item = i64>) -> Vec<(i64, i64)> {
    let mut runs: Vec<(i64, i64)> = Vec::new();
    for id in ids {
        match runs.last_mut() {
            Some((_, last)) if *last == id - 1 => *last = id,
            _ => runs.push((id, id)),
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn bounds(untaken: &Untaken) -> Vec<(i64, i64)> {
        untaken.gaps.iter().map(|gap| (gap.first, gap.last)).collect()
    }

    fn reloaded(untaken: &Untaken, oldest_open: u64, next: u64) -> Untaken {
        Untaken::new(Some(untaken.gaps.clone()), Snapshot { oldest_open, next })
    }

    #[test]
    fn a_gap_stays_while_a_writer_could_fill_it() {
        let mut untaken = Untaken::new(None, Snapshot { oldest_open: 10, next: 12 });
        untaken.remove(&runs_of([1, 2, 5]));
        untaken.close(i64::MAX);
        let mut untaken = reloaded(&untaken, 10, 13);
        untaken.set_horizon(14);
        for (oldest_open, next, is_kept) in [(10, 20, true), (14, 20, true), (7, 7, true), (15, 20, false)] {
            let mut untaken = reloaded(&untaken, oldest_open, next);
            untaken.close(3);
            assert_eq!(bounds(&untaken), [(3, 4), (6, i64::MAX)]);
            untaken.close(i64::MAX);
            assert_eq!(bounds(&untaken).contains(&(3, 4)), is_kept);
            assert_eq!(bounds(&untaken).last(), Some(&(6, i64::MAX)));
        }
    }

    #[test]
    fn the_gaps_are_exactly_the_ids_not_seen() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut untaken = Untaken::new(None, Snapshot { oldest_open: 1, next: 1 });
            let mut seen = BTreeSet::new();
            for _ in 0..4 {
                let ids: BTreeSet<i64> = (0..10).map(|_| rng.i64(1..25)).collect();
                untaken.remove(&runs_of(ids.iter().copied()));
                seen.extend(ids);
            }
            let in_gaps: Vec<i64> =
                untaken.gaps.iter().flat_map(|gap| gap.first..=gap.last.min(30)).collect();
            assert_eq!(in_gaps, (1..=30).filter(|id| !seen.contains(id)).collect::<Vec<_>>());
        }
    }
}
