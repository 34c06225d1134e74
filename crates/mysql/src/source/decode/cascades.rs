//! The server applies a foreign key's action with no row event. So these work out which tables a change may
//! reach, and those get a snapshot.

use rowcast_model::TableName;

use crate::source::schema::{History, is_same_name};

#[derive(Clone, PartialEq)]
enum Effect {
    Deletes,
    /// In this column.
    Sets(String),
}

/// What the changes of one table may do to others.
#[derive(Default)]
pub struct Reach {
    pub of_delete: Vec<TableName>,
    /// By the name of the column that changes.
    pub of_update: Vec<(String, Vec<TableName>)>,
}

impl Reach {
    pub fn of(history: &mut History, table: &TableName) -> Self {
        let mut columns = Vec::new();
        for child in history.children_of(table) {
            let keys = history.get(&child).into_iter().flat_map(|child| &child.definition.cascades);
            columns
                .extend(keys.filter(|key| key.parent == *table).flat_map(|key| key.parent_columns.clone()));
        }
        columns.sort();
        columns.dedup();
        let of_column = |column: String| (column.clone(), reached(history, table, Effect::Sets(column)));
        let of_update = columns.into_iter().map(of_column).filter(|(_, tables)| !tables.is_empty()).collect();
        Self { of_delete: reached(history, table, Effect::Deletes), of_update }
    }

    pub fn of_any_update(&self) -> impl Iterator<Item = &TableName> {
        self.of_update.iter().flat_map(|(_, tables)| tables)
    }
}

fn reached(history: &mut History, table: &TableName, effect: Effect) -> Vec<TableName> {
    let (mut found, mut pending) = (Vec::new(), vec![(table.clone(), effect)]);
    while let Some((parent, effect)) = pending.pop() {
        for child in history.children_of(&parent) {
            let keys = history.get(&child).into_iter().flat_map(|child| &child.definition.cascades);
            for key in keys.filter(|key| key.parent == parent) {
                let sets = || key.columns.iter().cloned().map(Effect::Sets).collect();
                let effects = match &effect {
                    Effect::Deletes if key.deletes => vec![Effect::Deletes],
                    Effect::Deletes if key.sets_on_delete => sets(),
                    Effect::Sets(column)
                        if key.sets_on_update
                            && key.parent_columns.iter().any(|own| is_same_name(own, column)) =>
                    {
                        sets()
                    }
                    _ => Vec::new(),
                };
                for next in effects.into_iter().map(|effect| (child.clone(), effect)) {
                    if !found.contains(&next) {
                        found.push(next.clone());
                        pending.push(next);
                    }
                }
            }
        }
    }
    let mut tables = Vec::from_iter(found.into_iter().map(|(table, _)| table));
    tables.sort();
    tables.dedup();
    tables
}
