//! The body of the target in `fuzz/` that reads rows. `Decoder` asks a server about charsets, so it is left out.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rowcast_log::{Options, Scratch, Writer};
use rowcast_model::{Row, RowWriter, Value};

use super::fields::Field;
use super::group::Group;
use super::images::{MappedTable, Reader, Rows};
use crate::source::binlog::column_types::*;
use crate::source::binlog::{Gtid, MappedColumn, Opening, Place, RowChange, TableMap};
use crate::source::charset::Charset;
use crate::source::schema::{ColumnDefinition, DataType, Definition};
use crate::source::values::{Codec, TextForm, apply_json_diff};

thread_local! {
    static WRITER: RefCell<Writer> = Writer::open(Arc::new(Scratch::default()), Options::default())
        .expect("temporary files can be written")
        .into();
}

/// A part's first byte says what the rest is: a table map, rows of that table, or a value by itself.
pub fn binlog_values(parts: &[Vec<u8>]) {
    WRITER.with_borrow_mut(|writer| {
        let opening =
            Opening { gtid: Gtid::Anonymous, time: None, has_begun: true, is_without_effect: false };
        let mut group = Group::new(opening, Place::default(), writer.begin(), true);
        let (mut table, mut document) = (None, &[][..]);
        for (&tag, rest) in parts.iter().filter_map(|part| part.split_first()) {
            let mut read = |change| {
                let (table, rows): (&MappedTable, _) = (table.as_ref()?, Rows::parse(rest, change, true)?);
                table.read(rows, &mut group, &mut None).ok()
            };
            match tag {
                b'I' => drop(read(RowChange::Insert)),
                b'U' => drop(read(RowChange::Update)),
                b'P' => drop(read(RowChange::PartialUpdate)),
                b'D' => drop(read(RowChange::Delete)),
                b'T' => table = mapped_table(rest, writer),
                b'j' => {
                    document = rest;
                    check_value(|row| Codec::Json.push(row, document, &mut Vec::new()));
                }
                b'e' => drop(apply_json_diff(&mut Vec::new(), document, rest)),
                b't' => {
                    for form in [TextForm::Integer, TextForm::Single, TextForm::Time(b"Z"), TextForm::Json] {
                        let _ = form.push(&mut RowWriter::new(&mut Vec::new()), rest, &mut Vec::new());
                    }
                }
                // A column's type and sizes, and its value.
                code => {
                    let Some((&[size, scale, variant], mut value)) = rest.split_first_chunk() else {
                        continue;
                    };
                    let (size, scale) = (size.into(), scale.into());
                    let mapped = MappedColumn { code, size, scale, is_unsigned: None, name: None };
                    let Some((_, field)) = fitted(&mapped, variant.into()) else { continue };
                    check_value(|row| {
                        field.codec.as_ref()?.push(row, field.take(&mut value)?, &mut Vec::new())
                    });
                }
            }
        }
    });
}

fn check_value(push: impl FnOnce(&mut RowWriter<'_>) -> Option<()>) {
    let mut row = Vec::new();
    let is_pushed = push(&mut RowWriter::new(&mut row)).is_some();
    assert_eq!(Row::new(&row).count(), usize::from(is_pushed));
    if let Some(Value::Text(text)) = Row::new(&row).next() {
        assert!(std::str::from_utf8(text).is_ok());
    }
}

fn mapped_table(body: &[u8], writer: &mut Writer) -> Option<MappedTable> {
    let map = TableMap::parse(body)?;
    let fitted = map.columns()?.into_iter().enumerate().map(|(place, mapped)| fitted(&mapped, place));
    let (columns, fields) = fitted.collect::<Option<(Vec<_>, Vec<_>)>>()?;
    let shape = writer.shape(Definition { columns, ..Definition::default() }.to_table(1, &map.name)).ok()?;
    let reader = Reader { id: 1, shape, fields, referenced: Vec::new(), scratch: RefCell::default() };
    Some(MappedTable { name: map.name, reach: Default::default(), reader: Some(reader) })
}

/// A definition that agrees with the binlog. Where several do, `variant` picks one.
fn fitted(mapped: &MappedColumn<'_>, variant: usize) -> Option<(ColumnDefinition, Field)> {
    let (size, is_unsigned) = (mapped.size, mapped.is_unsigned.unwrap_or(variant % 2 == 1));
    let integer = |bytes| DataType::Integer { bytes, is_unsigned, is_flag: false };
    let labels = || Vec::from(["a", "é", ""].map(String::from));
    let data_type = match mapped.code {
        TINY => integer(1),
        SHORT => integer(2),
        MEDIUM => integer(3),
        LONG => integer(4),
        LONG_LONG => integer(8),
        FLOAT => DataType::Float { bytes: 4, digits: None },
        DOUBLE => DataType::Float { bytes: 8, digits: None },
        DECIMAL => DataType::Decimal { precision: size, scale: mapped.scale },
        BIT => DataType::Bit(size),
        YEAR => DataType::Year,
        DATE => DataType::Date,
        TIME | OLD_TIME => DataType::Time(size),
        DATETIME | OLD_DATETIME => DataType::DateTime(size),
        TIMESTAMP | OLD_TIMESTAMP => DataType::Timestamp(size),
        VARCHAR => DataType::VarChar(size),
        COMPRESSED_VARCHAR => DataType::VarChar(size.checked_sub(1)?),
        BLOB | COMPRESSED_BLOB => DataType::Text(4),
        ENUM => DataType::Enum(labels()),
        SET => DataType::Set(labels()),
        JSON => DataType::Json,
        CHAR => {
            [DataType::Char(size), DataType::Binary(size), DataType::Uuid, DataType::Inet4, DataType::Inet6]
                .into_iter()
                .nth(variant % 5)?
        }
        _ => return None,
    };
    let text = Codec::Text(Rc::new(match variant % 4 {
        0 => Charset::Utf8,
        1 => Charset::Utf32,
        other => Charset::Utf16 { is_big_endian: other == 2 },
    }));
    let name = String::from_utf8_lossy(mapped.name.unwrap_or_default()).into_owned();
    let (id, charset, is_required, default, generated) = Default::default();
    let column = ColumnDefinition { id, name, data_type, charset, is_required, default, generated };
    Field::fit(&column, mapped, text, 1).map(|field| (column, field))
}
