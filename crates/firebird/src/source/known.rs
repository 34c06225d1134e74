//! The tables as this reader's change log has them.
//!
//! Journal rows of any other layout are passed over: taking up a new layout always calls for a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use rowcast_capture::Capture;
use rowcast_log::{Shape, Transaction, Writer};
use rowcast_model::reasons::MADE_UNCOVERED;
use rowcast_model::{Ddl, Result, Scn, TableName, UnixMicros};
use serde::{Deserialize, Serialize};

use super::coverage::Cover;
use super::definition::Definition;
use super::image::Image;
use super::watch::Watch;

const NOTE_PREFIX: &str = "firebird/table/";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Note {
    layout: i64,
    first_layout: i64,
    misses: u64,
    pub definition: Definition,
}

pub struct Known {
    pub note: Note,
    pub shape: Shape,
    pub whole: Image,
    pub key: Image,
}

/// Why tables that the log has never had are there now.
#[derive(Clone, Copy)]
pub enum Arrival<'a> {
    /// Capture starts.
    AtStart,
    Made,
    /// Those outside this earlier filter are only newly wanted.
    AfterFilter(&'a rowcast_model::Filter),
}

#[derive(Default)]
pub struct KnownTables {
    by_name: BTreeMap<String, Rc<Known>>,
    by_layout: HashMap<i64, Rc<Known>>,
}

impl KnownTables {
    pub fn load(capture: &mut Capture) -> Result<Self> {
        let mut tables = Self::default();
        for note in capture.load_all(NOTE_PREFIX)? {
            tables.add(note, &mut capture.writer)?;
        }
        Ok(tables)
    }

    pub fn named(&self, stored_name: &str) -> Option<&Rc<Known>> {
        self.by_name.get(stored_name)
    }

    pub fn with_layout(&self, layout: i64) -> Option<&Rc<Known>> {
        self.by_layout.get(&layout)
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.by_name.values().map(|known| &known.note.definition)
    }

    fn add(&mut self, note: Note, writer: &mut Writer) -> Result<Rc<Known>> {
        let definition = &note.definition;
        let (whole, key) = (Image::whole(definition), Image::key(definition));
        let known = Rc::new(Known { shape: writer.shape(definition.table())?, whole, key, note });
        self.by_name.insert(known.note.definition.stored_name.clone(), Rc::clone(&known));
        self.by_layout.insert(known.note.layout, Rc::clone(&known));
        Ok(known)
    }

    fn remove(&mut self, stored_name: &str) -> Option<Rc<Known>> {
        self.by_name.remove(stored_name).inspect(|known| drop(self.by_layout.remove(&known.note.layout)))
    }

    /// Forgets the tables that are gone or no longer wanted.
    pub fn drop_missing(
        &mut self,
        capture: &mut Capture,
        is_kept: impl Fn(&Note) -> Option<bool>,
    ) -> Result<()> {
        let mut drops = capture.writer.begin();
        for known in Vec::from_iter(self.by_name.values().cloned()) {
            let Definition { stored_name, name, .. } = &known.note.definition;
            match is_kept(&known.note) {
                Some(true) => continue,
                Some(false) => drops.ddl(&ddl("DROP TABLE", name))?,
                None => {}
            }
            self.remove(stored_name);
            capture.writer.set_note(&format!("{NOTE_PREFIX}{stored_name}"), None);
            capture.cancel_snapshots_of(stored_name)?;
        }
        commit_at_next_scn(&mut capture.writer, drops, 0, UnixMicros::now())
    }

    /// Takes up the tables as they are covered now. The log must hold every cut made before that was read.
    pub fn adopt(&mut self, watch: &Watch, arrival: Arrival<'_>, capture: &mut Capture) -> Result<()> {
        self.drop_missing(capture, |note| {
            let is_same_table = |cover: &Cover| cover.first_layout == note.first_layout;
            let is_there = watch.coverage.get(&note.definition.stored_name).is_some_and(is_same_table);
            watch.filter.passes(&note.definition.name).then_some(is_there)
        })?;
        let mut events = capture.writer.begin();
        for Cover { layout, first_layout, definition, doubts, .. } in watch.ours() {
            let Definition { stored_name, name, .. } = definition;
            let note = Note {
                layout: *layout,
                first_layout: *first_layout,
                misses: doubts.misses,
                definition: definition.clone(),
            };
            if self.named(stored_name).is_some_and(|known| known.note == note) {
                continue;
            }
            capture.store(&format!("{NOTE_PREFIX}{stored_name}"), &note)?;
            let (old, new) = (self.remove(stored_name), self.add(note, &mut capture.writer)?);
            let reason = match (old.as_ref().map(|old| &old.note), arrival) {
                (None, Arrival::AtStart) => continue,
                (None, Arrival::AfterFilter(filter)) if !filter.passes(name) => {
                    Some("it was outside the filter until now")
                }
                (None, _) => events.ddl(&ddl("CREATE TABLE", name)).map(|()| Some(MADE_UNCOVERED))?,
                (Some(old), _) if !old.definition.has_rows_of(definition) => {
                    Some("its columns or its key changed")
                }
                (Some(old), _) if old.layout != *layout => {
                    Some("its trigger was altered, dropped or restored")
                }
                (Some(old), _) if old.misses != doubts.misses => {
                    Some("a connection that is older than its trigger may have written to it unseen")
                }
                (Some(_), _) => None,
            };
            if old.is_none_or(|old| old.shape.table() != new.shape.table()) {
                events.describe(&new.shape)?;
            }
            reason.map_or(Ok(()), |reason| capture.snapshot_again(stored_name, name, reason))?;
        }
        commit_at_next_scn(&mut capture.writer, events, 0, UnixMicros::now())
    }
}

/// The log counts the SCNs. An empty transaction takes none.
pub fn commit_at_next_scn(
    writer: &mut Writer,
    transaction: Transaction,
    xid: u64,
    time: UnixMicros,
) -> Result<()> {
    if transaction.is_empty() {
        return Ok(());
    }
    writer.commit(transaction, Scn(writer.head().scn.0 + 1), xid, time)
}

fn ddl(command: &str, name: &TableName) -> Ddl {
    Ddl {
        command: command.into(),
        schema: Some(name.schema.clone()),
        table: Some(name.table.clone()),
        ..Ddl::default()
    }
}
