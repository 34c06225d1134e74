//! The constraints that PostgreSQL enforces with triggers, and so not on applied rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowcast_model::{Result, quote_identifier};
use rowcast_sites::engine::{References, Refusal};
use rowcast_sites::{Key, Row, Table, Value};
use serde::Deserialize;

use super::keys::{Tuples, key_condition, typed, unnested};
use crate::site::PostgresSite;
use crate::site::link::{Access, Link};
use crate::site::relation::{Mapped, oid_array};
use crate::site::values::Codec;

#[derive(Deserialize)]
pub struct Constraints {
    foreign_keys: Vec<ForeignKey>,
    deferrable: Vec<Deferrable>,
}

#[derive(Deserialize)]
struct ForeignKey {
    name: String,
    child_name: String,
    /// As in a `FROM`. Either may be a single partition.
    child: String,
    parent: String,
    is_outgoing: bool,
    is_incoming: bool,
    matches_in_full: bool,
    pairs: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    child: String,
    parent: String,
    equals: String,
    /// A `COLLATE` clause, if the child's is not the parent's.
    collation: String,
}

/// A unique or an exclusion constraint.
#[derive(Deserialize)]
struct Deferrable {
    name: String,
    table: String,
    predicate: String,
    nulls_are_equal: bool,
    /// Each expression, with the operator by which two rows clash.
    parts: Vec<(String, String)>,
}

impl PostgresSite {
    pub(super) fn constraints(&mut self, table: &Table) -> Result<Arc<Constraints>> {
        if let Some(known) = self.transaction.catalog.constraints.get(&table.id) {
            return Ok(known.clone());
        }
        let oids = oid_array(self.mapped(table)?.relation.oids());
        let constraints: Constraints =
            self.link.one(&include_str!("constraints.sql").replace("{oids}", &oids))?;
        Ok(self.transaction.catalog.constraints.entry(table.id).or_insert(Arc::new(constraints)).clone())
    }
}

/// The first reason for each row.
#[derive(Default)]
struct Offenders(BTreeMap<usize, Refusal>);

impl Offenders {
    fn add(&mut self, tuples: &Tuples, ordinals: Vec<i64>, is_duplicate: bool, reason: &str) {
        for index in ordinals.into_iter().filter_map(|ordinal| tuples.place(ordinal)) {
            self.0.entry(index).or_insert_with(|| Refusal { index, is_duplicate, reason: reason.into() });
        }
    }
}

fn all_of(conditions: impl Iterator<Item = String>) -> String {
    conditions.collect::<Vec<_>>().join(" AND ")
}

impl Constraints {
    pub fn references(&self) -> References {
        References {
            has_deferred_checks: !self.deferrable.is_empty()
                || self.foreign_keys.iter().any(|key| key.is_outgoing),
            is_referred_to: self.foreign_keys.iter().any(|key| key.is_incoming),
        }
    }

    pub fn find_violations(&self, link: &mut Link, table: &Mapped, keys: &[&Key]) -> Result<Vec<Refusal>> {
        if keys.is_empty() || !self.references().has_deferred_checks {
            return Ok(Vec::new());
        }
        let (tuples, mut offenders) = (Tuples::of_keys(link, table, keys)?, Offenders::default());
        let offending = |rows: &str, condition: String| {
            format!(
                "SELECT u.n FROM {}, LATERAL (SELECT FROM {rows} t WHERE {} AND {condition} OFFSET 0) found",
                unnested(table.key.len()),
                key_condition(table)
            )
        };
        for key in self.foreign_keys.iter().filter(|key| key.is_outgoing) {
            let found =
                link.integers(Access::ByKey, &offending(&key.child, key.is_broken()), &tuples.parameters)?;
            let reason = format!("the foreign key {:?} refers to a row that is not there", key.name);
            offenders.add(&tuples, found, false, &reason);
        }
        if !self.deferrable.is_empty() {
            // A clash with a row that is not committed yet would be seen by neither side.
            link.lock_tables(&[table.relation.own_rows()], "SHARE ROW EXCLUSIVE")?;
        }
        for rule in &self.deferrable {
            let found =
                link.integers(Access::ByKey, &offending(&rule.table, rule.is_broken()), &tuples.parameters)?;
            offenders.add(
                &tuples,
                found,
                true,
                &format!("it clashes with another row under the constraint {:?}", rule.name),
            );
        }
        Ok(offenders.0.into_values().collect())
    }

    pub fn find_orphaning(
        &self,
        link: &mut Link,
        table: &Mapped,
        former_rows: &[&Row],
    ) -> Result<Vec<Refusal>> {
        let mut offenders = Offenders::default();
        for key in self.foreign_keys.iter().filter(|key| key.is_incoming && !former_rows.is_empty()) {
            let place = |pair: &Pair| table.columns.iter().position(|codec| codec.column.name == pair.parent);
            // A computed column is in no row that travels.
            let Some(places) = key.pairs.iter().map(place).collect::<Option<Vec<_>>>() else { continue };
            let codecs: Vec<&Codec> = places.iter().map(|&place| &table.columns[place]).collect();
            let referred = |row: &&Row| places.iter().filter_map(|&place| row.get(place).cloned()).collect();
            let values: Vec<Vec<Value>> = former_rows.iter().map(referred).collect();
            let pairs = || {
                key.pairs
                    .iter()
                    .zip(&codecs)
                    .enumerate()
                    .map(|(index, (pair, codec))| (pair, typed(index, codec)))
            };
            let in_parent = all_of(pairs().map(|(pair, value)| {
                format!("p.{} {} {value}", quote_identifier(&pair.parent), pair.equals)
            }));
            let in_child = all_of(
                pairs().map(|(pair, value)| format!("{value} {} {}", pair.equals, pair.child_value())),
            );
            let source = unnested(codecs.len());

            // Most updates leave these values alone, and then the children, which may have no index, go unread.
            let tuples = Tuples::new(link, &codecs, &values)?;
            let query = format!(
                "SELECT u.n FROM {source} WHERE NOT EXISTS (SELECT FROM {} p WHERE {in_parent} OFFSET 0)",
                key.parent
            );
            let ordinals = link.integers(Access::ByKey, &query, &tuples.parameters)?;
            let gone: Vec<usize> = ordinals.into_iter().filter_map(|ordinal| tuples.place(ordinal)).collect();
            if gone.is_empty() {
                continue;
            }
            let values: Vec<Vec<Value>> = gone.iter().map(|&index| values[index].clone()).collect();
            let mut tuples = Tuples::new(link, &codecs, &values)?;
            tuples.places.iter_mut().for_each(|place| *place = gone[*place]);
            let query = format!(
                "SELECT u.n FROM {source} WHERE EXISTS (SELECT FROM {} t WHERE {in_child})",
                key.child
            );
            let found = link.integers(Access::Free, &query, &tuples.parameters)?;
            let reason =
                format!("rows of {:?} still refer to it by the foreign key {:?}", key.child_name, key.name);
            offenders.add(&tuples, found, false, &reason);
        }
        Ok(offenders.0.into_values().collect())
    }
}

impl Pair {
    fn child_value(&self) -> String {
        format!("t.{}{}", quote_identifier(&self.child), self.collation)
    }
}

impl ForeignKey {
    /// A condition on the child, `t`, which locks the parent that it finds.
    fn is_broken(&self) -> String {
        let columns: Vec<String> = self.pairs.iter().map(Pair::child_value).collect();
        let applies = if self.matches_in_full { "num_nonnulls({}) > 0" } else { "num_nulls({}) = 0" };
        let refers = |pair: &Pair| {
            format!("p.{} {} {}", quote_identifier(&pair.parent), pair.equals, pair.child_value())
        };
        format!(
            "{} AND NOT EXISTS (SELECT FROM {} p WHERE {} FOR KEY SHARE)",
            applies.replace("{}", &columns.join(", ")),
            self.parent,
            all_of(self.pairs.iter().map(refers))
        )
    }
}

impl Deferrable {
    /// A condition on `t`. The expressions name no table, so each means the nearest.
    fn is_broken(&self) -> String {
        let parts = || self.parts.iter().enumerate();
        let own: Vec<String> =
            parts().map(|(n, (expression, _))| format!("{expression} AS \"repl${n}\"")).collect();
        let clashes = all_of(parts().map(|(n, (expression, operator))| {
            let clash = format!("({expression}) {operator} own.\"repl${n}\"");
            match self.nulls_are_equal {
                true => format!("({clash} OR (({expression}) IS NULL AND own.\"repl${n}\" IS NULL))"),
                false => clash,
            }
        }));
        format!(
            "({predicate}) AND EXISTS (SELECT FROM (SELECT {}) own WHERE EXISTS (
                 SELECT FROM {} other
                 WHERE {clashes} AND ({predicate}) AND (other.tableoid, other.ctid) <> (t.tableoid, t.ctid)))",
            own.join(", "),
            self.table,
            predicate = self.predicate
        )
    }
}
