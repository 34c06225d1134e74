//! Rows for a binary `COPY`, which spares the destination parsing them. Only plain values of common types have
//! a form here; all else goes as text.

use jiff::civil::{Date, DateTime};
use rowcast_model::{Row, Value};

use super::table::{Slot, Table};

const EPOCH: DateTime = DateTime::constant(2000, 1, 1, 0, 0, 0, 0);
/// A `numeric` is stored in groups of four decimal digits.
const GROUP_DIGITS: usize = 4;
/// Far inside what its counts of groups and of digits can hold.
const LONGEST_NUMERIC_BYTES: usize = 1000;
const NUMERIC_MINUS: u16 = 0x4000;

#[derive(Clone, Copy)]
enum Form {
    Boolean,
    Integer {
        bytes: usize,
    },
    Numeric,
    /// Text or bytes, as they are.
    Plain,
    Jsonb,
    Date,
    Timestamp,
}

/// The form of each column that is written, and `None` for one that is not.
pub struct Forms(Vec<Option<Form>>);

impl Forms {
    /// `None` if a column has no form.
    pub fn of(table: &Table) -> Option<Self> {
        let form =
            |slot: &Slot| if slot.column().is_computed { Some(None) } else { Form::of(slot).map(Some) };
        table.slots.iter().map(form).collect::<Option<_>>().map(Self)
    }

    /// `None` if a value has no form.
    pub fn encode(&self, rows: &[Row<'_>]) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity(rows.iter().map(|row| 2 * row.encoded_bytes()).sum());
        let fields = self.0.iter().flatten().count() as u16;
        for row in rows {
            out.extend(fields.to_be_bytes());
            let mut values = row.clone();
            for form in &self.0 {
                match (form, values.next()?) {
                    (None, _) => {}
                    (Some(_), Value::Null | Value::Absent) => out.extend(u32::MAX.to_be_bytes()),
                    (Some(form), value) => {
                        let start = out.len();
                        out.extend([0; 4]);
                        form.push(value, &mut out)?;
                        let length = u32::try_from(out.len() - start - 4).ok()?;
                        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
                    }
                }
            }
        }
        Some(out)
    }
}

impl Form {
    fn of(slot: &Slot) -> Option<Self> {
        // By name, so that no domain passes: the source's may lie over another type.
        let name = slot.column().declared_type.split(['(', ' ']).next();
        if !slot.is_verbatim || slot.column().declared_type.ends_with(']') {
            return None;
        }
        Some(match name? {
            "boolean" => Self::Boolean,
            "smallint" => Self::Integer { bytes: 2 },
            "integer" => Self::Integer { bytes: 4 },
            "bigint" => Self::Integer { bytes: 8 },
            "numeric" => Self::Numeric,
            "text" | "character" | "json" | "bytea" => Self::Plain,
            "jsonb" => Self::Jsonb,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            _ => return None,
        })
    }

    #[inline]
    fn push(self, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
        match (self, value) {
            (Self::Boolean, Value::Boolean(truth)) => out.push(truth.into()),
            (Self::Integer { bytes }, Value::Integer(digits)) => {
                let number: i64 = str::from_utf8(digits).ok()?.parse().ok()?;
                matches!(number >> (8 * bytes - 1), 0 | -1).then_some(())?;
                out.extend_from_slice(&number.to_be_bytes()[8 - bytes..]);
            }
            (Self::Numeric, Value::Text(text)) => push_numeric(text, out)?,
            (Self::Plain, Value::Text(bytes) | Value::Binary(bytes)) => out.extend_from_slice(bytes),
            (Self::Jsonb, Value::Text(text)) => {
                const VERSION: u8 = 1;
                out.push(VERSION);
                out.extend_from_slice(text);
            }
            (Self::Date, Value::Text(text)) => {
                let date: Date = common_era(text)?.parse().ok()?;
                out.extend(((date.duration_since(EPOCH.date()).as_hours() / 24) as i32).to_be_bytes());
            }
            (Self::Timestamp, Value::Text(text)) => {
                let local = common_era(text.strip_suffix(b"Z").unwrap_or(text))?;
                // The log has times in UTC. Any other offset would be read, and dropped.
                (!local.split_once('T')?.1.contains(['+', '-'])).then_some(())?;
                let time: DateTime = local.parse().ok()?;
                out.extend((time.duration_since(EPOCH).as_micros() as i64).to_be_bytes());
            }
            _ => return None,
        }
        Some(())
    }
}

/// Other years have a sign, and infinity is a word.
fn common_era(text: &[u8]) -> Option<&str> {
    text.first().is_some_and(u8::is_ascii_digit).then(|| str::from_utf8(text).ok())?
}

/// The count of groups, the power of 10,000 of the first, the sign, the digits after the point, and the groups.
fn push_numeric(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((0, text), |digits| (NUMERIC_MINUS, digits));
    let mut parts = digits.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
    let is_plain = !whole.is_empty() && whole.iter().chain(fraction).all(u8::is_ascii_digit);
    (is_plain && text.len() <= LONGEST_NUMERIC_BYTES).then_some(())?;
    let [before, after] = [whole, fraction].map(|digits| digits.len().div_ceil(GROUP_DIGITS) as u16);
    let number = |digits: &[u8]| digits.iter().fold(0, |number, digit| 10 * number + u16::from(digit - b'0'));
    let groups = (whole.rchunks(GROUP_DIGITS).rev().map(number)).chain(
        fraction
            .chunks(GROUP_DIGITS)
            .map(|digits| number(digits) * 10_u16.pow((GROUP_DIGITS - digits.len()) as u32)),
    );
    let header = [before + after, before - 1, sign, fraction.len() as u16];
    header.into_iter().chain(groups).for_each(|word| out.extend(word.to_be_bytes()));
    Some(())
}
