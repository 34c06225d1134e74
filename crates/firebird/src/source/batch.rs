//! Turns one cut of the journal into transactions of the change log.
//!
//! A cut holds whole transactions, with their rows mixed. One that touches a row after another has waited for the
//! other's commit, so the order of their last rows is one in which they could have committed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use rowcast_capture::Capture;
use rowcast_log::Transaction;
use rowcast_model::{Result, RowWriter, Value};

use super::image::{FLOATS, Part};
use super::journal::{Zone, count, op, seconds};
use super::known::{Known, KnownTables, commit_at_next_scn};
use super::values;
use crate::charset::Charset;
use crate::names::joined;
use crate::wire::{Connection, Datum, unexpected};

const PAGE_ROWS: usize = 10_000;
/// Bounds the memory for their ends. A cut with more is one transaction of the log.
const MOST_TRANSACTIONS: usize = 2_000_000;

/// `None` is a column that the row leaves out.
type Row = Vec<Option<Datum>>;

struct Open {
    transaction: Transaction,
    clock: f64,
}

/// A change of which more rows are to come.
#[derive(Default)]
struct Unfinished {
    row: Row,
    before: Option<Row>,
}

pub struct Batch<'a> {
    tables: &'a KnownTables,
    cut: i64,
    zone: Zone,
    none: Charset,
    last_id: i64,
    /// The id of each transaction's last row, in order. `None` if there are too many.
    ends: Option<VecDeque<i64>>,
    open: HashMap<i64, Open>,
    unfinished: HashMap<i64, Unfinished>,
    missed: BTreeMap<String, Rc<Known>>,
    token: i64,
}

impl<'a> Batch<'a> {
    pub fn begin(connection: &mut Connection, tables: &'a KnownTables, cut: i64, zone: Zone) -> Result<Self> {
        let sql = format!(
            "SELECT MAX(ID) FROM ROWCAST$JOURNAL WHERE CUT = ? AND ID > 0 GROUP BY XID ORDER BY 1 ROWS {}",
            MOST_TRANSACTIONS + 1
        );
        let mut ends = VecDeque::new();
        let note = |row: Vec<Datum>| {
            ends.extend(row.iter().map(count));
            Ok(())
        };
        connection.patiently(|connection| connection.for_each(&sql, &[cut.into()], note))?;
        Ok(Self {
            tables,
            cut,
            zone,
            none: connection.charset,
            last_id: -1,
            ends: (ends.len() <= MOST_TRANSACTIONS).then_some(ends),
            open: HashMap::new(),
            unfinished: HashMap::new(),
            missed: BTreeMap::new(),
            token: 0,
        })
    }

    /// Returns whether more follows. A cut never changes, so each page may be read in a transaction of its own.
    pub fn read_page(&mut self, connection: &mut Connection, capture: &mut Capture) -> Result<bool> {
        let sql = format!(
            "SELECT ID, XID, CLOCK, LAYOUT, OP, PART, PACKED, LARGE, {} FROM ROWCAST$JOURNAL
             WHERE CUT = ? AND ID > ? ORDER BY CUT, ID ROWS {PAGE_ROWS}",
            joined((1..=FLOATS).map(|slot| format!("F{slot}")), ", ")
        );
        let mut rows = 0;
        connection.for_each(&sql, &[self.cut.into(), self.last_id.into()], |row| {
            rows += 1;
            self.add(row, capture)
        })?;
        self.open.values_mut().try_for_each(|open| open.transaction.spill_if_old())?;
        Ok(rows == PAGE_ROWS)
    }

    /// Gives the cut's token, or `None` if rows of it have been deleted.
    pub fn finish(mut self, capture: &mut Capture) -> Result<Option<i64>> {
        if self.token == 0 || self.ends.as_ref().is_some_and(|ends| !ends.is_empty()) {
            return Ok(None);
        }
        self.commit(0, capture)?;
        for (table, known) in &self.missed {
            capture.snapshot_again(table, &known.note.definition.name, "its trigger could not copy a row")?;
        }
        Ok(Some(self.token))
    }

    fn add(&mut self, mut row: Vec<Datum>, capture: &mut Capture) -> Result<()> {
        let floats = row.split_off(row.len().saturating_sub(FLOATS));
        let Ok([id, xid, clock, layout, op, part, packed, large]) = <[Datum; 8]>::try_from(row) else {
            return Err(unexpected("a row of the journal"));
        };
        let xid = count(&xid);
        self.last_id = count(&id);
        if self.last_id == 0 {
            self.token = xid;
            return Ok(());
        }
        if let Some(known) = self.tables.with_layout(count(&layout)) {
            let bytes = match (packed, large) {
                (Datum::Binary(bytes), _) | (_, Datum::Binary(bytes)) => bytes,
                _ => Vec::new(),
            };
            let op = op.text().and_then(|op| op.chars().next()).unwrap_or(op::MISSED);
            let part = Part { number: count(&part) as usize, bytes, floats };
            self.add_part(known, xid, seconds(&clock), op, part, capture)?;
        }
        if let Some(ends) = self.ends.as_mut().filter(|ends| ends.front() == Some(&self.last_id)) {
            ends.pop_front();
            self.commit(xid, capture)?;
        }
        Ok(())
    }

    fn add_part(
        &mut self,
        known: &Rc<Known>,
        xid: i64,
        clock: f64,
        op: char,
        part: Part,
        capture: &mut Capture,
    ) -> Result<()> {
        let (definition, shape) = (&known.note.definition, &known.shape);
        let mut change = self.unfinished.remove(&xid).unwrap_or_default();
        change.row.resize(definition.columns.len(), None);
        let image = if matches!(op, op::OLD_KEY | op::DELETE_KEY) { &known.key } else { &known.whole };
        let read = (op != op::MISSED)
            .then(|| image.read_part(&definition.columns, part, self.none, &mut change.row));
        let Some(is_whole) = read.flatten() else {
            self.missed.insert(definition.stored_name.clone(), Rc::clone(known));
            return Ok(());
        };
        if !is_whole || matches!(op, op::OLD_KEY | op::OLD_ROW) {
            if is_whole {
                change.before = Some(std::mem::take(&mut change.row));
            }
            self.unfinished.insert(xid, change);
            return Ok(());
        }
        let begin = || Open { transaction: capture.writer.begin(), clock };
        let open = self.open.entry(if self.ends.is_some() { xid } else { 0 }).or_insert_with(begin);
        open.clock = clock;
        let row = writer_of(known, &change.row);
        match op {
            op::INSERT => open.transaction.insert(shape, row),
            op::UPDATE => {
                open.transaction.update(shape, writer_of(known, change.before.as_deref().unwrap_or(&[])), row)
            }
            _ => open.transaction.delete(shape, row),
        }
    }

    fn commit(&mut self, xid: i64, capture: &mut Capture) -> Result<()> {
        self.unfinished.remove(&xid);
        let Some(Open { transaction, clock }) = self.open.remove(&xid) else { return Ok(()) };
        commit_at_next_scn(&mut capture.writer, transaction, xid as u64, self.zone.time(clock))
    }
}

fn writer_of(known: &Known, row: &[Option<Datum>]) -> impl FnOnce(&mut RowWriter) -> Result<()> {
    move |writer| {
        for (column, datum) in known.note.definition.columns.iter().zip(row) {
            match datum {
                Some(datum) => values::push(writer, column, datum),
                None => writer.push(Value::Absent),
            }
        }
        Ok(())
    }
}
