use std::collections::HashMap;
use std::sync::Arc;

use crate::{Table, TableName};

/// Bounds memory where tables come and go. Past it, all is forgotten.
const REMEMBERED_TABLES: usize = 100_000;

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Id(u64),
    Name(TableName),
}

/// Something worked out from each table's latest shape, quick enough to look up for every row.
pub struct PerTable<T> {
    slots: Vec<(Arc<Table>, T)>,
    by_identity: HashMap<Identity, usize>,
    /// By the address of the shape, which is quicker to find. `slots` keeps each address alive.
    by_address: HashMap<usize, usize>,
    last_used: usize,
}

impl<T> Default for PerTable<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), by_identity: HashMap::new(), by_address: HashMap::new(), last_used: 0 }
    }
}

impl<T> PerTable<T> {
    /// `make` is called for each new copy of a shape, and is given the table's previous one.
    #[inline]
    pub fn get(&mut self, table: &Arc<Table>, make: impl FnOnce(Option<&Table>) -> T) -> &mut T {
        if !self.slots.get(self.last_used).is_some_and(|(last, _)| Arc::ptr_eq(last, table)) {
            self.last_used = match self.by_address.get(&Arc::as_ptr(table).addr()) {
                Some(&known) => known,
                None => self.insert(table, make),
            };
        }
        &mut self.slots[self.last_used].1
    }

    fn insert(&mut self, table: &Arc<Table>, make: impl FnOnce(Option<&Table>) -> T) -> usize {
        if self.slots.len() >= REMEMBERED_TABLES {
            *self = Self::default();
        }
        let identity = table.id.map_or_else(|| Identity::Name(table.name.clone()), Identity::Id);
        let place = *self.by_identity.entry(identity).or_insert(self.slots.len());
        match self.slots.get_mut(place) {
            Some(slot) => {
                self.by_address.remove(&Arc::as_ptr(&slot.0).addr());
                *slot = (table.clone(), make(Some(&slot.0)));
            }
            None => self.slots.push((table.clone(), make(None))),
        }
        self.by_address.insert(Arc::as_ptr(table).addr(), place);
        place
    }
}
