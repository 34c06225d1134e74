//! Where a trigger journal ended at each SCN, to release it only as far as streams have acknowledged.

use std::collections::VecDeque;

use rowcast_model::Scn;

const MOST_MILESTONES: usize = 4096;

/// Each says that the journal up to a position is in the log at or before an SCN.
#[derive(Default)]
pub struct Milestones(VecDeque<(Scn, i64)>);

impl Milestones {
    pub fn push(&mut self, scn: Scn, position: i64) {
        if self.0.back().is_some_and(|(last, _)| *last == scn) {
            self.0.pop_back();
        }
        if self.0.len() >= MOST_MILESTONES {
            // With every other one gone, rows are only held a little longer.
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
        self.0.push_back((scn, position));
    }

    /// How far the journal may be released if nothing above `limit` may go.
    pub fn position_at(&mut self, limit: Scn) -> i64 {
        while self.0.get(1).is_some_and(|(scn, _)| *scn <= limit) {
            self.0.pop_front();
        }
        self.0.front().filter(|(scn, _)| *scn <= limit).map_or(0, |(_, position)| *position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_many_there_are_nothing_above_the_limit_is_released() {
        let mut milestones = Milestones::default();
        (1..=100_000).for_each(|scn| milestones.push(Scn(scn), scn as i64 * 10));
        assert!(milestones.0.len() <= MOST_MILESTONES);
        assert_eq!(milestones.position_at(Scn(0)), 0);
        for limit in (1..100_000).step_by(997) {
            assert!((10..=limit as i64 * 10).contains(&milestones.position_at(Scn(limit))));
        }
        assert_eq!(milestones.position_at(Scn(100_000)), 1_000_000);
        assert_eq!(milestones.position_at(Scn(5)), 0);
    }
}
