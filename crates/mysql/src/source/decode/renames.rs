//! One statement may rename many tables, in turn, and so swap two by way of a third name.

use std::collections::HashMap;

use rowcast_model::{Result, TableName};

use super::definitions::Applying;
use crate::source::schema::Entry;

impl Applying<'_> {
    pub(super) fn rename(&mut self, command: &str, pairs: &[(TableName, TableName)]) -> Result<()> {
        // The tables that this statement has taken out of the filter, by their new names.
        let mut outside: HashMap<&TableName, Entry> = HashMap::new();
        let mut arrived = Vec::new();
        for (from, to) in pairs {
            let (history, scope) = (&mut self.decoder.history, &self.decoder.scope);
            for child in history.children_of(from) {
                history.edit(&child, |child| {
                    let keys = child.definition.cascades.iter_mut().filter(|key| key.parent == *from);
                    keys.for_each(|key| key.parent = to.clone());
                });
            }
            match history.remove(from).or_else(|| outside.remove(from)) {
                Some(entry) if scope.covers(to) => {
                    let former = entry.name.clone();
                    self.capture.restart_snapshots_of(&entry.job_name())?;
                    history.insert(entry.renamed(to));
                    self.log_table(command, to, Some(&former))?;
                }
                Some(entry) => drop(outside.insert(to, entry)),
                // Otherwise it is a view.
                None if !scope.covers(from) || arrived.contains(&from) => {
                    arrived.retain(|name| *name != from);
                    arrived.push(to);
                }
                None => {}
            }
        }
        for entry in outside.into_values() {
            // An online schema tool has swapped in a copy. To readers it is the same table, with other rows.
            if arrived.contains(&&entry.name) {
                self.decoder.history.insert(entry);
            } else if entry.is_captured() {
                self.log(command, &entry.name.schema, Some(&entry.name), None)?;
            }
        }
        for name in arrived {
            self.lose(name, "it was renamed from a table that is not captured");
            self.log_table(command, name, None)?;
        }
        Ok(())
    }
}
