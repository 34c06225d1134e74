//! What earlier attempts at one apply have learnt: which changes must be parked.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::held::Held;
use crate::package::{Content, Entry};
use crate::{Key, Plan, SiteId, Table, TableId};

/// Past this many, offenders share one reason, which keeps each to a few bytes of memory.
const MOST_REASONS: usize = 10_000;
const COMMON_REASON: &str = "it breaks a constraint, as many other rows of the same sync do";

/// One change against one local version. If the row changes here between two attempts, it is judged anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Case(u64);

impl Case {
    pub fn of(table: TableId, entry: &Entry, local: Option<&Held>) -> Self {
        Self(hash(&(table, &entry.key, &entry.version.stamp, local.map(|local| &local.version.stamp))))
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub(crate) struct Offenders {
    cases: HashSet<Case>,
    reasons: HashMap<Case, String>,
    collisions: HashSet<u64>,
    /// Something was learnt that voids the attempt under way.
    pub(super) has_grown: bool,
}

impl Offenders {
    pub(super) fn add(&mut self, case: Case, reason: String) {
        self.has_grown = true;
        if self.cases.insert(case) && self.reasons.len() < MOST_REASONS {
            self.reasons.insert(case, reason);
        }
    }

    pub fn add_collision(&mut self, plan: &Plan, source: Option<SiteId>, table: &Table, key: &Key) {
        let mut references = plan.tables.iter().flat_map(|child| &child.shape.foreign_keys);
        if references.any(|reference| reference.parent == table.name()) {
            self.has_grown |= self.collisions.insert(hash(&(source, table.name(), key)));
        }
    }

    /// Why the change must be parked, if it must.
    pub(super) fn reason(
        &self,
        case: Case,
        source: Option<SiteId>,
        table: &Table,
        entry: &Entry,
    ) -> Option<String> {
        if self.cases.contains(&case) {
            return Some(self.reasons.get(&case).map_or(COMMON_REASON, String::as_str).to_owned());
        }
        // The foreign key would hold, but by a row that is another thing here.
        let Content::Row(row) = &entry.content else { return None };
        table.shape.foreign_keys.iter().filter(|_| !self.collisions.is_empty()).find_map(|reference| {
            let values = reference.columns.iter().filter_map(|column| row.get(table.shape.column(column)?));
            let (parent, key) = (reference.parent.as_str(), Key::of(values));
            let collides = self.collisions.contains(&hash(&(source, parent, &key)));
            collides
                .then(|| format!("it refers to row {key} of {parent:?}, which is parked as a key collision"))
        })
    }
}
