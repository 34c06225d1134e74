//! Follows the stream's transactions, which interleave when large ones are sent while in progress.

use std::collections::HashMap;
use std::rc::Rc;

use rowcast_log::{Transaction, Writer};
use rowcast_model::{Filter, Result, Scn, UnixMicros};

use super::message::{self, Message, Relation};
use super::open_transaction::OpenTransaction;
use super::report::{Report, in_utf8};
use super::{Effects, Shapes, TableShape, rows, shapes};
use crate::catalog::{self, Oid, TableFacts, Xid};
use crate::install;
use crate::plain_sql::CLUSTER_SCHEMA;
use crate::site;
use crate::wire::{Connection, unexpected};

pub struct Committed {
    pub xid: Xid,
    /// Where its commit record starts: the last place from which the server would send it again.
    pub start: Scn,
    pub end: Scn,
    pub time: UnixMicros,
    pub events: Transaction,
    pub effects: Effects,
}

#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every transaction")]
pub enum Outcome {
    Nothing,
    Committed(Committed),
    /// The open transactions must be sent again, each whole at its commit.
    NeedsReplay,
}

/// What the decoder needs from the session.
pub struct Surroundings<'a> {
    pub writer: &'a mut Writer,
    pub sql: &'a mut Connection,
    pub shapes: &'a mut Shapes,
    pub filter: &'a Filter,
    /// The captured tables, as of the last commit.
    pub known: &'a HashMap<Oid, TableFacts>,
}

struct Announced {
    relation: Relation,
    /// Worked out at the first row. The inner `None` is a table that the filter leaves out.
    shape: Option<Option<Rc<TableShape>>>,
}

#[derive(Default)]
pub struct Decoder {
    /// One map serves all transactions, as in the server: it announces a table again whenever the
    /// transaction that it turns to sees that table differently.
    relations: HashMap<Oid, Announced>,
    current: Option<OpenTransaction>,
    in_stream: bool,
    suspended: HashMap<Xid, OpenTransaction>,
    report_prefix: Option<String>,
    /// Before a partition's first row, which names the root, the server announces the partition too.
    just_announced: Option<Oid>,
}

impl Decoder {
    /// Whether more of the same transaction is on its way.
    pub fn is_mid_transaction(&self) -> bool {
        self.current.is_some()
    }

    pub fn has_open_transactions(&self) -> bool {
        self.current.is_some() || !self.suspended.is_empty()
    }

    pub fn is_in_large_transaction(&self) -> bool {
        self.current.as_ref().is_some_and(|open| self.in_stream || open.events.is_large())
    }

    /// Moves the open transactions that have grown old to disk.
    pub fn spill_old(&mut self) -> Result<()> {
        self.current
            .iter_mut()
            .chain(self.suspended.values_mut())
            .try_for_each(|open| open.events.spill_if_old())
    }

    /// Call when a table's facts change.
    pub fn reshape(&mut self, table: Oid) {
        if let Some(announced) = self.relations.get_mut(&table) {
            announced.shape = None;
        }
    }

    /// Call when an enum's labels change.
    pub fn reshape_all(&mut self) {
        self.relations.values_mut().for_each(|announced| announced.shape = None);
    }

    pub fn forget(&mut self, table: Oid) {
        self.relations.remove(&table);
    }

    #[inline]
    pub fn feed(&mut self, bytes: &[u8], lsn: Scn, around: &mut Surroundings<'_>) -> Result<Outcome> {
        let (message, made_by) =
            message::parse(bytes, self.in_stream).ok_or_else(|| unexpected("a change"))?;
        match message {
            Message::Row { table, change } => {
                let shape = self.shape_for_write(table, around)?;
                let open = self.open()?;
                open.note_record_at(lsn);
                open.note_change(made_by);
                if let Some(shape) = shape {
                    let moved_to = rows::write(&mut open.events, &shape, change)?;
                    open.note_write(table, moved_to);
                }
            }
            Message::Truncate(tables) => {
                self.open()?.note_record_at(lsn);
                self.open()?.note_change(made_by);
                self.just_announced = None;
                for table in tables {
                    if let Some(shape) = self.shape_for_write(table, around)? {
                        self.open()?.events.truncate(&shape.shape)?;
                        self.open()?.note_write(table, None);
                    }
                }
            }
            Message::Begin(xid) => {
                self.current.insert(OpenTransaction::new(xid, around.writer.begin())).note_record_at(lsn);
            }
            Message::Commit { streamed, start, end, time } => {
                let open = streamed.map_or_else(|| self.current.take(), |xid| self.suspended.remove(&xid));
                let OpenTransaction { xid, mut events, effects, began, .. } =
                    open.ok_or_else(|| unexpected("a commit"))?;
                events.set_began(began.unwrap_or(end));
                return Ok(Outcome::Committed(Committed { xid, start, end, time, events, effects }));
            }
            Message::StreamStart(xid) => {
                let mut open = self
                    .suspended
                    .remove(&xid)
                    .unwrap_or_else(|| OpenTransaction::new(xid, around.writer.begin()));
                open.note_record_at(lsn);
                (self.current, self.in_stream) = (Some(open), true);
            }
            Message::StreamStop => {
                self.suspended.extend(self.current.take().map(|open| (open.xid, open)));
                self.in_stream = false;
            }
            Message::StreamAbort { xid, subtransaction } => return self.abort(xid, subtransaction),
            Message::Relation(relation) => {
                self.just_announced = Some(relation.oid);
                if self.relations.get(&relation.oid).is_none_or(|announced| announced.relation != relation) {
                    self.relations.insert(relation.oid, Announced { relation, shape: None });
                }
            }
            Message::Type { oid, schema, name } => around.shapes.types.announce(oid, schema, name),
            Message::Logical { prefix, content } => {
                self.open()?.note_record_before(lsn);
                if prefix.starts_with("rowcast:") {
                    self.report(prefix, content, around)?;
                }
            }
            Message::Ignored => {}
        }
        Ok(Outcome::Nothing)
    }

    #[inline]
    fn open(&mut self) -> Result<&mut OpenTransaction> {
        self.current.as_mut().ok_or_else(|| unexpected("a change outside a transaction"))
    }

    fn abort(&mut self, xid: Xid, subtransaction: Xid) -> Result<Outcome> {
        let Some(mut open) = self.suspended.remove(&xid) else { return Ok(Outcome::Nothing) };
        open.effects.reports.iter().flat_map(|report| report.oids()).for_each(|table| self.reshape(table));
        if open.effects.reports.iter().any(|report| !report.enum_labels.is_empty()) {
            self.reshape_all();
        }
        if subtransaction != xid {
            if !open.roll_back(subtransaction)? {
                return Ok(Outcome::NeedsReplay);
            }
            self.suspended.insert(xid, open);
        }
        Ok(Outcome::Nothing)
    }

    /// Also notes what the write reveals of DDL that no look at the catalog may ever see.
    #[inline]
    fn shape_for_write(
        &mut self,
        table: Oid,
        around: &mut Surroundings<'_>,
    ) -> Result<Option<Rc<TableShape>>> {
        let shape = self.shape(table, around)?;
        let leaf = self.just_announced.take().filter(|announced| *announced != table);
        let effects = &mut self.open()?.effects;
        if shape.is_none() && around.known.contains_key(&table) && !effects.escaped.contains(&table) {
            effects.escaped.push(table);
        }
        let is_unknown = |leaf: &Oid| {
            around.known.get(&table).is_some_and(|root| root.is_partitioned && !root.has_leaf(*leaf))
        };
        if let Some(leaf) =
            leaf.filter(is_unknown).filter(|leaf| !effects.unknown_leaves.contains(&(table, *leaf)))
        {
            effects.unknown_leaves.push((table, leaf));
        }
        Ok(shape)
    }

    #[inline]
    fn shape(&mut self, table: Oid, around: &mut Surroundings<'_>) -> Result<Option<Rc<TableShape>>> {
        let announced =
            self.relations.get_mut(&table).ok_or_else(|| unexpected("a row of an unknown table"))?;
        if let Some(shape) = &announced.shape {
            return Ok(shape.clone());
        }
        let relation = &announced.relation;
        let is_own =
            relation.name.table.starts_with(site::OWN_PREFIX) || relation.name.schema == CLUSTER_SCHEMA;
        if is_own || !around.filter.passes(&relation.name) {
            return Ok(announced.shape.insert(None).clone());
        }
        let known = self.current.as_ref().and_then(|open| open.facts(table)).or(around.known.get(&table));
        // With no event trigger, what we know may be from before DDL that the stream has passed.
        let is_stale = !known.is_some_and(|facts| shapes::agree(relation, facts));
        let now = if is_stale { catalog::describe(around.sql, table)? } else { None };
        let facts = now.as_ref().filter(|now| shapes::agree(relation, now)).or(known).or(now.as_ref());
        if facts.is_none() && site::is_journal(around.sql, table)? {
            return Ok(announced.shape.insert(None).clone());
        }
        let uncommitted = self.current.as_ref().map_or(&[][..], |open| &open.effects.reports);
        let shape = around.shapes.of_relation(relation, facts, uncommitted, around.sql, around.writer)?;
        Ok(announced.shape.insert(Some(shape)).clone())
    }

    fn report(&mut self, prefix: String, content: &[u8], around: &mut Surroundings<'_>) -> Result<()> {
        if self.report_prefix.is_none() {
            self.report_prefix = install::refresh(around.sql, &[])?;
        }
        if self.report_prefix != Some(prefix) {
            return Ok(());
        }
        let report = Report::parse(&in_utf8(content, around.sql)?)?;
        report.tables.oids().for_each(|table| self.reshape(table));
        if !report.tables.enum_labels.is_empty() {
            self.reshape_all();
        }
        let was_wanted = report.tables.oids().any(|table| around.known.contains_key(&table));
        let open = self.open()?;
        let renamed = |new: &TableFacts| {
            let old = open.facts(new.oid).or(around.known.get(&new.oid))?;
            (old.name != new.name).then(|| (new.name.clone(), old.name.clone()))
        };
        let former_names: HashMap<_, _> = report.tables.tables.iter().filter_map(renamed).collect();
        for mut ddl in report.events(&mut open.last_query, around.filter, was_wanted) {
            ddl.former = ddl.table_name().and_then(|name| former_names.get(&name).cloned());
            if around.writer.may_reveal_excluded(&ddl) {
                ddl.sql = None;
            }
            open.events.ddl(&ddl)?;
        }
        for facts in report.tables.tables.iter().filter(|facts| around.filter.passes(&facts.name)) {
            open.events.describe(&around.shapes.of_facts(facts, around.sql, around.writer)?.shape)?;
        }
        open.note_report(report.tables);
        Ok(())
    }
}
