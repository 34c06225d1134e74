//! One column. A value that Debezium has no encoding for does not *fit*, and is written as the native format
//! would write it.

use rowcast_model::{Column, ColumnDefault, Kind, Value};

use super::schema::{self, Schema};
use super::value::{Encoding, parse};
use crate::json;

const UNAVAILABLE: &[u8] = b"__debezium_unavailable_value";
/// The version 3 UUID of that text.
const UNAVAILABLE_UUID: &[u8] = b"b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// Why a row lacks a value.
#[derive(Clone, Copy)]
pub enum Gap {
    /// It is an old row, sent by its key.
    NotSent,
    Unchanged,
}

pub struct Field {
    /// As a JSON string, with the colon.
    name: Vec<u8>,
    kind: Kind,
    encoding: Encoding,
    is_array: bool,
    is_required: bool,
    /// Of the column, or of its elements.
    element: Schema,
    schema: Vec<u8>,
    /// For each `Gap`: what stands in for the value, if anything fits.
    stand_ins: [Option<Vec<u8>>; 2],
}

impl Field {
    pub fn new(column: &Column, engine: &str) -> Self {
        let (encoding, element) = schema::of_column(column, engine);
        let (is_array, is_required) = (column.is_array, column.details.is_required);
        let mut name = Vec::new();
        json::string(&mut name, column.name.as_bytes());
        // An `AUTO_INCREMENT` is no default there.
        let is_counter = engine == "mysql"
            && column.kind == Kind::Integer
            && column.details.default == Some(ColumnDefault::Computed);
        let default = default(column, encoding).filter(|_| !is_counter);
        let mut schema = Vec::new();
        element.write(&mut schema, is_array.into(), !is_required, default.as_deref(), &name);
        name.push(b':');
        let not_sent = match () {
            () if !is_required => Some(b"null".to_vec()),
            () if is_array => Some(b"[]".to_vec()),
            () => default.or_else(|| zero(encoding)),
        };
        let stand_ins = [not_sent, unavailable(encoding, is_array)];
        Self { name, kind: column.kind, encoding, is_array, is_required, element, schema, stand_ins }
    }

    /// Writes the name and the value, and returns whether that fits the column's schema.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, value: Value<'_>, gap: Gap) -> bool {
        out.extend_from_slice(&self.name);
        let start = out.len();
        let written = match value {
            Value::Null => {
                out.extend_from_slice(b"null");
                return !self.is_required;
            }
            Value::Absent => self.stand_ins[gap as usize].as_ref().map(|text| out.extend_from_slice(text)),
            Value::Array(_) if self.is_array => match self.encoding.write_array(out, value) {
                Some(()) => return dimensions(value) == 1,
                None => None,
            },
            _ if self.is_array => None,
            _ => self.encoding.write(out, value),
        };
        if written.is_none() {
            out.truncate(start);
            crate::value::write(out, with_gap_filled(value, gap), self.kind);
        }
        written.is_some()
    }

    pub fn write_schema(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.schema);
    }

    /// The schema of what `write` writes for this value.
    pub fn write_schema_for(&self, out: &mut Vec<u8>, value: Value<'_>, gap: Gap) {
        let start = out.len();
        let fits = self.write(out, value, gap);
        let is_encoded = !fits
            && self.is_array
            && dimensions(value) > 1
            && self.encoding.write_array(out, value).is_some();
        out.truncate(start);
        let name = &self.name[..self.name.len() - 1];
        match with_gap_filled(value, gap) {
            _ if fits => self.write_schema(out),
            Value::Null => self.element.write(out, self.is_array.into(), true, None, name),
            value if is_encoded => self.element.write(out, dimensions(value), true, None, name),
            value => schema::of_value(value).write(out, dimensions(value), true, None, name),
        }
    }
}

/// A number that no schema can hold becomes text.
fn with_gap_filled(value: Value<'_>, gap: Gap) -> Value<'_> {
    match (value, gap) {
        (Value::Absent, Gap::NotSent) => Value::Null,
        (Value::Absent, Gap::Unchanged) => Value::Text(UNAVAILABLE),
        (Value::Integer(digits), _) if parse::<i64>(digits).is_none() => Value::Text(digits),
        _ => value,
    }
}

fn dimensions(value: Value<'_>) -> usize {
    match value {
        Value::Array(array) => 1 + array.elements().next().map_or(0, dimensions),
        _ => 0,
    }
}

fn encoded(encoding: Encoding, value: Value<'_>) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    encoding.write(&mut out, value).map(|()| out)
}

fn default(column: &Column, encoding: Encoding) -> Option<Vec<u8>> {
    let text = match column.details.default.as_ref().filter(|_| !column.is_array)? {
        ColumnDefault::Constant(text) => text,
        // Debezium gives a zero for it. A consumer would put that in the place of a NULL.
        ColumnDefault::Computed if !column.details.is_required || column.details.labels.is_some() => {
            return None;
        }
        ColumnDefault::Computed if column.kind == Kind::Uuid => "00000000-0000-0000-0000-000000000000",
        ColumnDefault::Computed if column.kind == Kind::Json => "{}",
        ColumnDefault::Computed => return zero(encoding),
    };
    match encoding {
        Encoding::Boolean => encoded(encoding, Value::Boolean(text.parse().ok()?)),
        Encoding::Integer => Some(text.parse::<i64>().ok()?.to_string().into_bytes()),
        Encoding::Unsigned | Encoding::NumberAsBits(_) => encoded(encoding, Value::Integer(text.as_bytes())),
        Encoding::Float => {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
            Some(format!("{number:?}").into_bytes())
        }
        // Kafka Connect cannot read a struct's default back.
        Encoding::VariableDecimal
        | Encoding::Point
        | Encoding::Geometry
        | Encoding::Vector
        | Encoding::SparseVector => None,
        _ => encoded(encoding, Value::Text(text.as_bytes())),
    }
}

fn zero(encoding: Encoding) -> Option<Vec<u8>> {
    let text = match encoding {
        Encoding::Boolean | Encoding::Bit => "false",
        Encoding::Integer
        | Encoding::Date
        | Encoding::Time(_)
        | Encoding::Timestamp(_)
        | Encoding::Interval => "0",
        Encoding::Float => "0.0",
        Encoding::Text | Encoding::Binary | Encoding::Bits | Encoding::Hstore => r#""""#,
        Encoding::Decimal(_) | Encoding::Money => r#""AA==""#,
        Encoding::ZonedTime => r#""00:00:00Z""#,
        Encoding::ZonedTimestamp(_) => return encoded(encoding, Value::Text(b"1970-01-01T00:00:00Z")),
        Encoding::Uuid => r#""""#,
        _ => return None,
    };
    Some(text.into())
}

fn unavailable(encoding: Encoding, is_array: bool) -> Option<Vec<u8>> {
    let one = match encoding {
        Encoding::Text => encoded(encoding, Value::Text(UNAVAILABLE))?,
        Encoding::Binary | Encoding::Bits => encoded(Encoding::Binary, Value::Binary(UNAVAILABLE))?,
        Encoding::Uuid => encoded(encoding, Value::Text(UNAVAILABLE_UUID))?,
        Encoding::Hstore => {
            encoded(encoding, Value::Text(&[b"\"", UNAVAILABLE, b"\"=>\"", UNAVAILABLE, b"\""].concat()))?
        }
        Encoding::Integer if is_array => {
            UNAVAILABLE.iter().map(u8::to_string).collect::<Vec<_>>().join(",").into()
        }
        _ => return None,
    };
    Some(if is_array { [b"[", &one[..], b"]"].concat() } else { one })
}
