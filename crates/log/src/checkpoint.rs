//! What the writer must know after a crash, stored with the units that it belongs to.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_model::UnitId;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    head: UnitId,
    last_unit: UnitId,
    next_shape: u32,
    /// The first checkpoint of a segment has every note; later ones have what changed. `None` removes.
    notes: BTreeMap<String, Option<String>>,
}

#[derive(Default)]
pub struct State {
    pub head: UnitId,
    /// The last unit that holds events. The head also moves past changes that are not captured.
    pub last_unit: UnitId,
    pub next_shape: u32,
    pub notes: BTreeMap<String, String>,
    pub changed_notes: BTreeSet<String>,
}

impl State {
    pub fn take_checkpoint(&mut self, with_every_note: bool) -> Checkpoint {
        let mut keys = std::mem::take(&mut self.changed_notes);
        if with_every_note {
            keys = self.notes.keys().cloned().collect();
        }
        let notes = keys.into_iter().map(|key| (key.clone(), self.notes.get(&key).cloned())).collect();
        Checkpoint { head: self.head, last_unit: self.last_unit, next_shape: self.next_shape, notes }
    }

    pub fn apply(&mut self, checkpoint: Checkpoint) {
        (self.head, self.last_unit, self.next_shape) =
            (checkpoint.head, checkpoint.last_unit, checkpoint.next_shape);
        for (key, value) in checkpoint.notes {
            match value {
                Some(value) => self.notes.insert(key, value),
                None => self.notes.remove(&key),
            };
        }
    }
}
