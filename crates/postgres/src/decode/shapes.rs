//! A table's shape at the time of a change.
//!
//! Names and types come from the stream's relation message, which is exact for that time. What it
//! lacks (column numbers, the key behind a full identity) comes from the catalog's facts.

use std::collections::HashMap;
use std::rc::Rc;

use rowcast_log::{Shape, Writer};
use rowcast_model::{Column, Result, Table};

use super::message::{Relation, RelationColumn};
use crate::catalog::{ColumnType, Oid, TableFacts, Types};
use crate::install::Publications;
use crate::wire::Connection;

pub struct TableShape {
    pub shape: Shape,
    pub types: Vec<ColumnType>,
    /// For a partitioned table the stream marks old rows by the root's identity, but it is the
    /// partitions' that fills them.
    pub partitions_are_full: Option<bool>,
}

pub struct Shapes {
    pub types: Types,
    publications: Publications,
    /// The last shape of each table, so that an unchanged one keeps its number in the log.
    numbered: HashMap<Oid, Shape>,
}

impl Shapes {
    pub fn new(publications: Publications) -> Self {
        Self { types: Types::default(), publications, numbered: HashMap::new() }
    }

    pub fn forget(&mut self, table: Oid) {
        self.numbered.remove(&table);
    }

    pub fn of_facts(
        &mut self,
        facts: &TableFacts,
        sql: &mut Connection,
        writer: &mut Writer,
    ) -> Result<Rc<TableShape>> {
        let column = |column: &crate::catalog::ColumnFacts| RelationColumn {
            is_identity: facts.key.contains(&column.name),
            name: column.name.clone(),
            type_oid: column.type_oid,
            modifier: column.modifier,
        };
        let columns = facts.columns.iter().map(column).collect();
        let relation = Relation {
            oid: facts.oid,
            name: facts.name.clone(),
            has_full_identity: facts.has_full_identity,
            columns,
        };
        self.of_relation(&relation, Some(facts), sql, writer)
    }

    pub(super) fn of_relation(
        &mut self,
        relation: &Relation,
        facts: Option<&TableFacts>,
        sql: &mut Connection,
        writer: &mut Writer,
    ) -> Result<Rc<TableShape>> {
        let (mut columns, mut types) = (Vec::new(), Vec::new());
        for column in &relation.columns {
            let resolved = self.types.resolve(sql, column.type_oid)?;
            columns.push(Column {
                id: facts.and_then(|facts| facts.column(&column.name)).map(|known| known.id),
                name: column.name.clone(),
                type_name: self.types.name(sql, column.type_oid, column.modifier)?,
                kind: resolved.kind,
                is_array: resolved.delimiter.is_some(),
            });
            types.push(resolved);
        }
        let inserts_only = facts.and_then(|facts| facts.inserts_only(&self.publications));
        let table = Table {
            id: Some(relation.oid.into()),
            name: relation.name.clone(),
            columns,
            key: key(relation, facts),
            inserts_only: inserts_only.map(|(why, fix)| format!("{why}; fix: {fix}")),
        };
        let shape = match self.numbered.get(&relation.oid) {
            Some(shape) if *shape.table() == table => shape.clone(),
            _ => writer.shape(table)?,
        };
        self.numbered.insert(relation.oid, shape.clone());
        let partitions_are_full =
            facts.filter(|facts| facts.is_partitioned).map(|facts| facts.has_full_identity);
        Ok(Rc::new(TableShape { shape, types, partitions_are_full }))
    }
}

/// Whether `facts` are of the time of `relation`, as far as that can be seen.
pub(super) fn agree(relation: &Relation, facts: &TableFacts) -> bool {
    let sent = relation.columns.iter().map(|column| (&column.name, column.type_oid));
    let has_key = relation.has_full_identity || relation.columns.iter().any(|column| column.is_identity);
    sent.eq(facts.columns.iter().map(|column| (&column.name, column.type_oid)))
        && (facts.is_partitioned
            || (has_key == facts.has_identity && relation.has_full_identity == facts.has_full_identity))
}

fn key(relation: &Relation, facts: Option<&TableFacts>) -> Vec<usize> {
    let place = |name: &String| relation.columns.iter().position(|column| column.name == *name);
    let known: Option<Vec<usize>> = facts.and_then(|facts| facts.key.iter().map(place).collect());
    let mut flagged: Vec<usize> =
        (0..relation.columns.len()).filter(|&index| relation.columns[index].is_identity).collect();
    // A full identity flags every column, and an unusable one may flag a part of a key.
    if relation.has_full_identity || facts.is_some_and(|facts| !facts.has_identity && !facts.is_partitioned) {
        return known.unwrap_or_default();
    }
    flagged.sort_by_key(|index| known.iter().flatten().position(|known| known == index));
    flagged
}
