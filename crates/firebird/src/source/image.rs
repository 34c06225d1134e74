//! How a row of any table is laid out in the rows of the one journal.
//!
//! Most values are packed end to end, each as `LENGTH;BYTES`, or `;` for NULL. A float has a column of the
//! journal to itself, since its text is rounded. A blob has a row to itself.

use jiff::civil::{Date, Time};

use super::definition::Definition;
use super::values;
use crate::catalog::{Column, FieldType};
use crate::charset::Charset;
use crate::wire::Datum;

pub const FLOATS: usize = 6;
/// A longer run of packed values goes into the journal's blob.
pub const INLINE_BYTES: usize = 4000;
const MOST_PACKED_BYTES: usize = 32_000;
const PREFIX_BYTES: usize = 6;

/// One row of the journal. Each number is a place in the definition's columns.
#[derive(Default)]
pub struct Packed {
    pub values: Vec<usize>,
    pub floats: Vec<usize>,
    pub most_bytes: usize,
}

/// The parts are numbered through `blobs` and then `packed`. A blob that is NULL is not written. The last part
/// always is.
pub struct Image {
    pub blobs: Vec<usize>,
    pub packed: Vec<Packed>,
}

impl Image {
    pub fn whole(definition: &Definition) -> Self {
        Self::of(definition, 0..definition.columns.len())
    }

    pub fn key(definition: &Definition) -> Self {
        Self::of(definition, definition.key.iter().copied())
    }

    fn of(definition: &Definition, places: impl Iterator<Item = usize>) -> Self {
        let (mut blobs, mut packed, mut last) = (Vec::new(), Vec::new(), Packed::default());
        for place in places {
            let column = &definition.columns[place];
            let is_float = matches!(column.kind, FieldType::Float | FieldType::Double);
            let Some(bytes) = packed_bytes(column).map(|bytes| bytes + PREFIX_BYTES) else {
                blobs.push(place);
                continue;
            };
            if if is_float {
                last.floats.len() == FLOATS
            } else {
                last.most_bytes + bytes > MOST_PACKED_BYTES
            } {
                packed.push(std::mem::take(&mut last));
            }
            if is_float {
                last.floats.push(place);
            } else {
                last.values.push(place);
                last.most_bytes += bytes;
            }
        }
        packed.push(last);
        Self { blobs, packed }
    }

    /// Puts a part's values in their places, and says whether it is the last. `None` if they are not of the
    /// columns' types, as when the table was altered since.
    pub fn read_part(
        &self,
        columns: &[Column],
        part: Part,
        none: Charset,
        row: &mut [Option<Datum>],
    ) -> Option<bool> {
        if let Some(&place) = self.blobs.get(part.number) {
            row[place] = Some(decode(&columns[place], part.bytes, none)?);
            return Some(false);
        }
        let (packed, mut rest) = (self.packed.get(part.number - self.blobs.len())?, part.bytes.as_slice());
        for &place in &packed.values {
            let length = rest.split_off(..=rest.iter().position(|&byte| byte == b';')?)?;
            row[place] = Some(match str::from_utf8(&length[..length.len() - 1]).ok()? {
                "" => Datum::Null,
                length => decode(&columns[place], rest.split_off(..length.parse().ok()?)?.to_vec(), none)?,
            });
        }
        for (&place, float) in packed.floats.iter().zip(part.floats) {
            row[place] = Some(match (columns[place].kind, float) {
                (FieldType::Float, Datum::Double(number)) => Datum::Float(number as f32),
                (_, float) => float,
            });
        }
        let is_last = part.number + 1 == self.blobs.len() + self.packed.len();
        if is_last {
            for &place in &self.blobs {
                row[place].get_or_insert(Datum::Null);
            }
        }
        rest.is_empty().then_some(is_last)
    }
}

pub struct Part {
    pub number: usize,
    pub bytes: Vec<u8>,
    pub floats: Vec<Datum>,
}

/// The most that a value takes. `None` if it needs a blob.
pub fn packed_bytes(column: &Column) -> Option<usize> {
    let bytes = match column.kind {
        FieldType::TextBlob | FieldType::Blob { .. } => return None,
        FieldType::Char { chars } | FieldType::Varchar { chars }
            if column.has_no_charset() || values::single_byte(column).is_some() =>
        {
            chars as usize
        }
        FieldType::Char { chars } | FieldType::Varchar { chars } => chars as usize * 4,
        FieldType::Binary { bytes } | FieldType::Varbinary { bytes } => bytes as usize,
        _ => 64,
    };
    (bytes + PREFIX_BYTES <= MOST_PACKED_BYTES).then_some(bytes)
}

fn decode(column: &Column, bytes: Vec<u8>, none: Charset) -> Option<Datum> {
    if column.kind.is_text() {
        return Some(values::text(column, bytes, none));
    }
    if let FieldType::Binary { .. } | FieldType::Varbinary { .. } | FieldType::Blob { .. } = column.kind {
        return Some(Datum::Binary(bytes));
    }
    let text = str::from_utf8(&bytes).ok()?;
    let mut fields = text.split(['-', ' ', ':']);
    Some(match column.kind {
        FieldType::Boolean => Datum::Boolean(text.starts_with('T')),
        FieldType::Integer { .. } => number(text, 0)?,
        FieldType::Decimal { scale, .. } => number(text, scale)?,
        FieldType::Date => Datum::Date(date(&mut fields)?),
        FieldType::Time => Datum::Time(time(&mut fields)?),
        FieldType::Timestamp => Datum::Timestamp(date(&mut fields)?.to_datetime(time(&mut fields)?)),
        FieldType::TimestampWithZone => Datum::Instant(date(&mut fields)?.to_datetime(time(&mut fields)?)),
        _ => text.into(),
    })
}

fn number(text: &str, scale: u8) -> Option<Datum> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let units = [whole, fraction].concat().parse().ok()?;
    (fraction.len() == usize::from(scale)).then_some(Datum::Number { units, scale })
}

fn date<'a>(fields: &mut impl Iterator<Item = &'a str>) -> Option<Date> {
    Date::new(fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?).ok()
}

fn time<'a>(fields: &mut impl Iterator<Item = &'a str>) -> Option<Time> {
    let (hour, minute) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (second, ticks) = fields.next()?.split_once('.').filter(|(_, ticks)| ticks.len() == 4)?;
    Time::new(hour, minute, second.parse().ok()?, ticks.parse::<i32>().ok()? * 100_000).ok()
}
