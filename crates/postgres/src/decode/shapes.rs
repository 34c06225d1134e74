//! A table's shape at the time of a change.
//!
//! Names and types come from the stream's relation message, which is exact for that time. What it
//! lacks (column numbers, the key behind a full identity) comes from the catalog's facts.

use std::collections::HashMap;
use std::rc::Rc;

use rowcast_log::{Shape, TableKey, Writer};
use rowcast_model::{Column, Result, Table};

use super::details::{details, labels_of};
use super::message::{Relation, RelationColumn};
use super::report::TableReport;
use crate::catalog::{ColumnType, EnumLabels, Oid, TableFacts, Types};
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
    /// As of the last commit.
    pub enum_labels: EnumLabels,
    publications: Publications,
    /// The last shape of each table, so that an unchanged one keeps its number in the log.
    numbered: HashMap<Oid, Shape>,
}

impl Shapes {
    pub fn new(publications: Publications) -> Self {
        Self {
            types: Types::default(),
            enum_labels: EnumLabels::new(),
            publications,
            numbered: HashMap::new(),
        }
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
        self.of_relation(&relation, Some(facts), &[], sql, writer)
    }

    /// `uncommitted` is what the open transaction has reported so far.
    pub(super) fn of_relation(
        &mut self,
        relation: &Relation,
        facts: Option<&TableFacts>,
        uncommitted: &[TableReport],
        sql: &mut Connection,
        writer: &mut Writer,
    ) -> Result<Rc<TableShape>> {
        let (mut columns, mut types) = (Vec::new(), Vec::new());
        for column in &relation.columns {
            let resolved = self.types.resolve(sql, column.type_oid)?;
            let known = facts.and_then(|facts| facts.column(&column.name));
            let mut details = details(resolved, self.types.base_name(resolved), column.modifier, known);
            if resolved.is_enum {
                details.labels = Some(self.labels(resolved.base, uncommitted, sql)?);
            }
            columns.push(Column {
                id: known.map(|known| known.id),
                name: column.name.clone(),
                type_name: self.types.name(sql, column.type_oid, column.modifier)?,
                kind: resolved.kind,
                is_array: resolved.delimiter.is_some(),
                details,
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
        if let Some(root) = facts.filter(|facts| facts.is_partitioned && shape.has_excluded_columns()) {
            // One that is detached becomes a table of its own.
            for leaf in root.leaf_oids() {
                writer.pass_on_exclusions(TableKey::Id(root.oid.into()), TableKey::Id(leaf.into()));
            }
        }
        let partitions_are_full =
            facts.filter(|facts| facts.is_partitioned).map(|facts| facts.has_full_identity);
        Ok(Rc::new(TableShape { shape, types, partitions_are_full }))
    }

    fn labels(
        &self,
        enum_type: Oid,
        uncommitted: &[TableReport],
        sql: &mut Connection,
    ) -> Result<Vec<String>> {
        let mut newest_first =
            uncommitted.iter().rev().map(|report| &report.enum_labels).chain([&self.enum_labels]);
        match newest_first.find_map(|labels| labels_of(labels, enum_type)) {
            Some(labels) => Ok(labels),
            None => Ok(sql.all(&format!(
                "SELECT to_json(enumlabel) FROM pg_enum WHERE enumtypid = {enum_type} ORDER BY enumsortorder"
            ))?),
        }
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
