//! The old and new images in a row event, written straight into the open transaction.

use std::cell::RefCell;

use rowcast_log::Shape;
use rowcast_model::{Error, RowWriter, TableName, Value};

use super::Window;
use super::cascades::Reach;
use super::fields::Field;
use super::group::Group;
use crate::source::binlog::RowChange;
use crate::source::values::apply_json_diff;
use crate::wire::Input;

pub struct MappedTable {
    pub name: TableName,
    pub reach: Reach,
    /// `None` if it is lost.
    pub reader: Option<Reader>,
}

pub struct Reader {
    pub id: u64,
    pub shape: Shape,
    pub fields: Vec<Field>,
    /// The field for each entry of `Reach::of_update`.
    pub referenced: Vec<Option<usize>>,
    pub scratch: RefCell<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cell<'a> {
    Null,
    Stored(&'a [u8]),
    /// Edits to the JSON document of the row before.
    Edits(&'a [u8]),
}

/// Why the rows of an event cannot be read.
pub enum Fault {
    Damaged,
    PartialImage,
    /// A value is none that its column can have, such as a label that the definition lacks.
    Misfit,
    Other(Error),
}

#[inline]
fn has_bit(bits: &[u8], place: usize) -> bool {
    bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1)
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    change: RowChange,
    columns: usize,
    /// A bit for each column that the first image has, and that the second has.
    present: [&'a [u8]; 2],
    pub bytes: &'a [u8],
    /// Foreign keys were on.
    pub cascades: bool,
}

impl<'a> Rows<'a> {
    #[inline]
    pub fn parse(mut bytes: &'a [u8], change: RowChange, has_extra: bool) -> Option<Self> {
        if has_extra {
            let extra = bytes.take_u16()?.checked_sub(2)?;
            bytes.take_bytes(extra.into())?;
        }
        let columns = usize::try_from(bytes.take_packed()?).ok()?;
        let first = bytes.take_bytes(columns.div_ceil(8))?;
        let has_two = matches!(change, RowChange::Update | RowChange::PartialUpdate);
        let second = if has_two { bytes.take_bytes(first.len())? } else { first };
        Some(Self { change, columns, present: [first, second], bytes, cascades: false })
    }
}

impl MappedTable {
    #[inline]
    pub fn read(
        &self,
        mut rows: Rows<'_>,
        group: &mut Group,
        window: &mut Option<Window>,
    ) -> Result<(), Fault> {
        if rows.cascades && rows.change == RowChange::Delete {
            self.cascade(group, &self.reach.of_delete);
        }
        let Some(reader) = &self.reader else {
            if rows.cascades && !matches!(rows.change, RowChange::Insert | RowChange::Delete) {
                self.cascade(group, self.reach.of_any_update());
            }
            group.dropped.extend((!group.dropped.contains(&self.name)).then(|| self.name.clone()));
            return Ok(());
        };
        let counts =
            [reader.count(rows.columns, rows.present[0])?, reader.count(rows.columns, rows.present[1])?];
        let (mut first, mut second) = (Vec::new(), Vec::new());
        while !rows.bytes.is_empty() {
            reader
                .split(&mut rows.bytes, rows.present[0], counts[0], false, &mut first)
                .ok_or(Fault::Damaged)?;
            let (before, after): (&[_], &[_]) = match rows.change {
                RowChange::Insert => (&[], &first),
                RowChange::Delete => (&first, &[]),
                change => {
                    let is_partial = change == RowChange::PartialUpdate;
                    let split =
                        reader.split(&mut rows.bytes, rows.present[1], counts[1], is_partial, &mut second);
                    split.ok_or(Fault::Damaged)?;
                    for (field, (_, tables)) in reader.referenced.iter().zip(&self.reach.of_update) {
                        if rows.cascades && field.is_none_or(|field| first.get(field) != second.get(field)) {
                            self.cascade(group, tables);
                        }
                    }
                    (&first, &second)
                }
            };
            reader.log(group, before, after)?;
            if let Some(open) = window.as_mut().filter(|window| window.table_id == reader.id)
                && !open.note(&reader.encoded(before, &[]), reader.encoded(after, before))
            {
                *window = None;
            }
        }
        Ok(())
    }

    fn cascade<'a>(&self, group: &mut Group, tables: impl IntoIterator<Item = &'a TableName>) {
        for table in tables {
            if group.cascaded.iter().all(|(known, _)| known != table) {
                group.cascaded.push((table.clone(), self.name.clone()));
            }
        }
    }
}

impl Reader {
    /// How many columns an image has.
    #[inline]
    fn count(&self, columns: usize, present: &[u8]) -> Result<usize, Fault> {
        let mut count = 0;
        for (place, field) in self.fields.iter().enumerate() {
            match has_bit(present, place) {
                true => count += 1,
                false if field.codec.is_some() => return Err(Fault::PartialImage),
                false => {}
            }
        }
        if columns == self.fields.len() && count > 0 { Ok(count) } else { Err(Fault::Damaged) }
    }

    /// Takes one image, and gives a cell for each field.
    #[inline]
    fn split<'a>(
        &self,
        rows: &mut &'a [u8],
        present: &[u8],
        count: usize,
        is_partial: bool,
        cells: &mut Vec<Cell<'a>>,
    ) -> Option<()> {
        let mut edited: &[u8] = &[];
        if is_partial && rows.take_packed()? & 1 == 1 {
            edited = rows.take_bytes(self.fields.iter().filter(|field| field.is_json).count().div_ceil(8))?;
        }
        let (nulls, mut sent, mut documents) = (rows.take_bytes(count.div_ceil(8))?, 0, 0);
        cells.clear();
        cells.reserve(self.fields.len());
        for (place, field) in self.fields.iter().enumerate() {
            let is_present = has_bit(present, place);
            cells.push(match () {
                () if !is_present || has_bit(nulls, sent) => Cell::Null,
                () if field.is_json && has_bit(edited, documents) => Cell::Edits(field.take(rows)?),
                () => Cell::Stored(field.take(rows)?),
            });
            sent += usize::from(is_present);
            documents += usize::from(field.is_json);
        }
        Some(())
    }

    #[inline]
    fn log(&self, group: &mut Group, before: &[Cell<'_>], after: &[Cell<'_>]) -> Result<(), Fault> {
        let is_misfit = std::cell::Cell::new(false);
        let write = |row: &mut RowWriter<'_>, cells, earlier| {
            self.write(row, cells, earlier).ok_or_else(|| {
                is_misfit.set(true);
                Error::failed("a value does not fit its column")
            })
        };
        let logged = match (before, after) {
            ([], _) => group.events.insert(&self.shape, |row| write(row, after, before)),
            (_, []) => group.events.delete(&self.shape, |row| write(row, before, after)),
            _ => group.events.update(
                &self.shape,
                |row| write(row, before, &[]),
                |row| write(row, after, before),
            ),
        };
        logged.map_err(|error| if is_misfit.get() { Fault::Misfit } else { Fault::Other(error) })
    }

    #[inline]
    fn write(&self, row: &mut RowWriter<'_>, cells: &[Cell<'_>], earlier: &[Cell<'_>]) -> Option<()> {
        let text = &mut *self.scratch.borrow_mut();
        for (place, (field, cell)) in self.fields.iter().zip(cells).enumerate() {
            match (&field.codec, cell) {
                (None, _) => {}
                (_, Cell::Null) => row.push(Value::Null),
                (Some(codec), Cell::Stored(stored)) => codec.push(row, stored, text)?,
                (_, Cell::Edits(edits)) => {
                    let Cell::Stored(document) = earlier.get(place)? else { return None };
                    text.clear();
                    apply_json_diff(text, document, edits)?;
                    row.push(Value::Text(text));
                }
            }
        }
        if text.capacity() > 1 << 16 {
            *text = Vec::new();
        }
        Some(())
    }

    fn encoded(&self, cells: &[Cell<'_>], earlier: &[Cell<'_>]) -> Vec<u8> {
        let mut row = Vec::new();
        self.write(&mut RowWriter::new(&mut row), cells, earlier);
        row
    }
}
