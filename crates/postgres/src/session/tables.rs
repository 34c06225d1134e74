//! The captured tables as of the stream's position, kept in the log's notes.

use std::collections::{HashMap, HashSet};

use rowcast_capture::{Capture, Finding};
use rowcast_log::TableKey;
use rowcast_model::{Filter, Result, reasons};

use super::observation::Observation;
use crate::catalog::{EnumLabels, Oid, TableFacts, missed_changes};
use crate::decode::{Decoder, Effects, Shapes};
use crate::install::Publications;
use crate::server::inserts_only_warning;
use crate::wire::Connection;

const TABLE_NOTES: &str = "postgres/table/";
const LABELS_NOTE: &str = "postgres/enum-labels";

/// The name of a table's snapshot job. Padded, so that tables are read in the order they were made.
pub fn job_name(table: Oid) -> String {
    format!("{table:010}")
}

fn note_key(table: Oid) -> String {
    format!("{TABLE_NOTES}{table}")
}

/// Notes are part of the log, and a default may be the value of an excluded column. The first look at the
/// catalog brings it back.
fn store(capture: &mut Capture, table: &TableFacts) -> Result<()> {
    let mut stored = table.clone();
    let former_names = capture.writer.excluded_names(TableKey::Id(table.oid.into()));
    for column in &mut stored.columns {
        if former_names.contains(&column.name)
            || capture.writer.excluded_columns().contains(&table.name, &column.name)
        {
            column.default = None;
        }
    }
    capture.store(&note_key(table.oid), &stored)
}

pub struct Tables {
    pub filter: Filter,
    pub publications: Publications,
    pub known: HashMap<Oid, TableFacts>,
    pub shapes: Shapes,
    /// Tables that we saw made and have seen no row of, whose DDL therefore calls for no snapshot.
    never_written: HashSet<Oid>,
}

impl Tables {
    /// Notes the tables as they are at the start point.
    pub fn store_first(capture: &mut Capture, observation: Observation, filter: &Filter) -> Result<()> {
        for earlier in capture.load_all::<TableFacts>(TABLE_NOTES)? {
            capture.writer.set_note(&note_key(earlier.oid), None);
        }
        let names = observation.tables.iter().map(|table| &table.name);
        Finding::unmatched(filter, names).into_iter().for_each(|warning| capture.warn_once(warning));
        for table in observation.tables.iter().filter(|table| filter.passes(&table.name)) {
            store(capture, table)?;
        }
        capture.store(LABELS_NOTE, &observation.enum_labels)
    }

    pub fn load(
        capture: &mut Capture,
        sql: &mut Connection,
        filter: Filter,
        publications: Publications,
    ) -> Result<Self> {
        let (known, never_written) = Default::default();
        let mut tables =
            Self { shapes: Shapes::new(publications.clone()), filter, publications, known, never_written };
        tables.shapes.enum_labels = capture.load(LABELS_NOTE)?.unwrap_or_default();
        for table in capture.load_all::<TableFacts>(TABLE_NOTES)? {
            if tables.is_captured(&table) {
                tables.meet(capture, sql, &table)?;
                tables.warn_if_inserts_only(capture, &table);
                tables.known.insert(table.oid, table);
            } else {
                tables.remove(capture, table.oid)?;
            }
        }
        Ok(tables)
    }

    /// Shows the log a table that may have had no change, so that it knows its excluded columns after a rename.
    fn meet(&mut self, capture: &mut Capture, sql: &mut Connection, table: &TableFacts) -> Result<()> {
        if capture.writer.excludes_columns() && self.filter.passes(&table.name) {
            self.shapes.of_facts(table, sql, &mut capture.writer)?;
        }
        Ok(())
    }

    pub fn is_captured(&self, table: &TableFacts) -> bool {
        self.filter.passes(&table.name) && table.is_in(&self.publications.inserts)
    }

    fn warn_if_inserts_only(&self, capture: &mut Capture, table: &TableFacts) {
        inserts_only_warning(table, &self.publications)
            .into_iter()
            .for_each(|warning| capture.warn_once(warning));
    }

    fn remove(&mut self, capture: &mut Capture, table: Oid) -> Result<()> {
        self.known.remove(&table);
        self.never_written.remove(&table);
        self.shapes.forget(table);
        capture.writer.set_note(&note_key(table), None);
        capture.cancel_snapshots_of(&job_name(table))
    }

    /// Takes a new description of a table, and asks for a snapshot if its rows changed unseen.
    fn update(&mut self, capture: &mut Capture, table: &TableFacts, news: News<'_>) -> Result<()> {
        if !self.is_captured(table) {
            return self.remove(capture, table.oid);
        }
        let never_written = news.is_in_order && self.never_written.contains(&table.oid);
        let reason = match self.known.get(&table.oid) {
            Some(old) => missed_changes(old, table, &self.publications, never_written, news.empty_leaves),
            None => (!news.was_created).then(|| reasons::WRITTEN_UNCOVERED.into()),
        };
        if let Some(reason) = reason {
            self.never_written.remove(&table.oid);
            capture.snapshot_again(&job_name(table.oid), &table.name, &reason)?;
        }
        // A stream that filters by the new name has had none of the pieces so far.
        if self.known.get(&table.oid).is_some_and(|old| old.name != table.name) {
            capture.restart_snapshots_of(&job_name(table.oid))?;
        }
        self.warn_if_inserts_only(capture, table);
        self.known.insert(table.oid, table.clone());
        store(capture, table)
    }

    /// Follows a transaction that has just been logged.
    #[inline]
    pub fn apply_commit(
        &mut self,
        capture: &mut Capture,
        decoder: &mut Decoder,
        sql: &mut Connection,
        effects: &Effects,
    ) -> Result<()> {
        // Forgotten, such a table is new when it is next seen, and gets a snapshot.
        effects.escaped.iter().try_for_each(|table| self.remove(capture, *table))?;
        self.never_written.extend(effects.reports.iter().flat_map(|report| &report.created));
        if !self.never_written.is_empty() {
            effects.written.iter().for_each(|table| _ = self.never_written.remove(table));
        }
        for report in &effects.reports {
            for table in &report.tables {
                let was_created = report.created.contains(&table.oid);
                self.update(
                    capture,
                    table,
                    News { is_in_order: true, was_created, empty_leaves: &report.empty_leaves },
                )?;
                decoder.reshape(table.oid);
            }
            for &table in &report.dropped {
                self.remove(capture, table)?;
                decoder.forget(table);
            }
            report.unlogged.iter().try_for_each(|table| self.remove(capture, *table))?;
            if !report.enum_labels.is_empty() {
                let mut labels: EnumLabels = capture.load(LABELS_NOTE)?.unwrap_or_default();
                labels.extend(report.enum_labels.clone());
                self.follow_enum_labels(capture, decoder, sql, &labels)?;
            }
        }
        for &(root, leaf) in &effects.unknown_leaves {
            let Some(table) = self.known.get_mut(&root).filter(|table| !table.has_leaf(leaf)) else {
                continue;
            };
            table.leaves_seen_in_stream.push(leaf);
            store(capture, table)?;
        }
        Ok(())
    }

    /// Follows a look at the catalog, once the stream has reached the time of that look.
    pub fn apply_observation(
        &mut self,
        capture: &mut Capture,
        decoder: &mut Decoder,
        sql: &mut Connection,
        observation: &Observation,
    ) -> Result<()> {
        let is_current = |table: &Oid| !observation.altered_since.contains(table);
        let present: HashSet<Oid> = observation.tables.iter().map(|table| table.oid).collect();
        let gone: Vec<Oid> = self
            .known
            .keys()
            .copied()
            .filter(|table| !present.contains(table) && is_current(table))
            .collect();
        gone.into_iter().try_for_each(|table| self.remove(capture, table))?;

        let mut announcements = capture.writer.begin();
        for table in observation.tables.iter().filter(|table| is_current(&table.oid)) {
            if self.filter.passes(&table.name) && !self.is_captured(table) {
                let warning = Finding::warning(format!(
                    "{} is not captured yet, as this role could not publish it",
                    table.name
                ));
                capture.warn_once(warning.with_fix("run `rowcast check URL` for the cause and its fix"));
            }
            let old = self.known.get(&table.oid);
            if old == Some(table) || (old.is_none() && !self.is_captured(table)) {
                continue;
            }
            let empty_leaves = old.map_or(Ok(Vec::new()), |old| empty_new_leaves(sql, old, table))?;
            let old_shape = old.map(|old| self.shapes.of_facts(old, sql, &mut capture.writer)).transpose()?;
            self.meet(capture, sql, table)?;
            self.update(
                capture,
                table,
                News { is_in_order: false, was_created: false, empty_leaves: &empty_leaves },
            )?;
            decoder.reshape(table.oid);
            // Rows logged since the look have told readers a shape that may be newer.
            if self.is_captured(table) && !observation.written_since.contains(&table.oid) {
                let shape = self.shapes.of_facts(table, sql, &mut capture.writer)?;
                if old_shape.is_none_or(|old| old.shape.table() != shape.shape.table()) {
                    announcements.describe(&shape.shape)?;
                }
            }
        }
        self.follow_enum_labels(capture, decoder, sql, &observation.enum_labels)?;
        capture.writer.commit_interlude(announcements)
    }

    /// Renaming a label changes every value that has it.
    fn follow_enum_labels(
        &mut self,
        capture: &mut Capture,
        decoder: &mut Decoder,
        sql: &mut Connection,
        labels: &EnumLabels,
    ) -> Result<()> {
        let old: EnumLabels = capture.load(LABELS_NOTE)?.unwrap_or_default();
        let is_renamed = |(oid, label): &(&Oid, &(Oid, String, f64))| {
            old.get(oid).is_some_and(|before| before.1 != label.1)
        };
        let renamed: HashSet<Oid> =
            labels.iter().filter(is_renamed).map(|(_, (type_oid, ..))| *type_oid).collect();
        for table in self.known.values().filter(|_| !renamed.is_empty()) {
            for column in &table.columns {
                if renamed.contains(&self.shapes.types.resolve(sql, column.type_oid)?.base) {
                    let reason = format!("a label of the type of its column {:?} was renamed", column.name);
                    capture.snapshot_again(&job_name(table.oid), &table.name, &reason)?;
                }
            }
        }
        if old != *labels {
            self.shapes.enum_labels.clone_from(labels);
            decoder.reshape_all();
        }
        capture.store(LABELS_NOTE, labels)
    }
}

#[derive(Clone, Copy)]
struct News<'a> {
    /// It came in the stream, so no write before it is still to come.
    is_in_order: bool,
    was_created: bool,
    empty_leaves: &'a [Oid],
}

/// Partition managers attach empty tables daily, which must not cost a snapshot of the whole.
fn empty_new_leaves(sql: &mut Connection, old: &TableFacts, new: &TableFacts) -> Result<Vec<Oid>> {
    let leaves = new.leaves.iter().filter(|leaf| !leaf.was_born_attached).map(|leaf| leaf.oid);
    let added: Vec<Oid> = leaves.filter(|oid| !old.leaves.iter().any(|leaf| leaf.oid == *oid)).collect();
    if added.is_empty() {
        return Ok(added);
    }
    match sql.all(&format!(
        "SET LOCAL lock_timeout = '200ms';
         SELECT to_json(leaf::int8) FROM unnest(ARRAY{added:?}::oid[]) leaf WHERE pg_relation_size(leaf) = 0"
    )) {
        Err(error) if error.is(&[crate::wire::error::LOCK_NOT_AVAILABLE]) => Ok(Vec::new()),
        empty => Ok(empty?),
    }
}
