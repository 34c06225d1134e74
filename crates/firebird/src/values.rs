//! Between the values that travel and Firebird's own, with nothing rounded or cut on the way.

use std::borrow::Cow;

use jiff::civil::{DateTime, Time};
use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::{ColumnType, Value, canonical, is_same_value, untyped_number, widen};

use crate::catalog::{Column, FieldType};
use crate::charset::Charset;
use crate::wire::{Datum, TICK_MICROS};

const SHOWN_CHARS: usize = 60;

/// What a column holds, in the terms that all engines share.
pub fn column_type(column: &Column) -> ColumnType {
    match column.kind {
        _ if column.is_array => ColumnType::Other,
        FieldType::Boolean => ColumnType::Boolean,
        FieldType::Integer { bits: 128 } => ColumnType::Decimal { precision: Some(39), scale: Some(0) },
        FieldType::Integer { bits } => ColumnType::Integer { bits },
        FieldType::Decimal { precision, scale, .. } => {
            ColumnType::Decimal { precision: Some(precision.into()), scale: Some(scale.into()) }
        }
        FieldType::DecimalFloat { .. } => ColumnType::Decimal { precision: None, scale: None },
        FieldType::Float => ColumnType::Float { bits: 32 },
        FieldType::Double => ColumnType::Float { bits: 64 },
        FieldType::Char { chars } | FieldType::Varchar { chars } => {
            ColumnType::Text { max_chars: Some(chars) }
        }
        FieldType::TextBlob => ColumnType::Text { max_chars: None },
        FieldType::Binary { .. } | FieldType::Varbinary { .. } | FieldType::Blob { .. } => ColumnType::Binary,
        FieldType::Date => ColumnType::Date,
        FieldType::Time => ColumnType::Time,
        FieldType::Timestamp => ColumnType::Timestamp,
        FieldType::TimestampWithZone => ColumnType::TimestampWithZone,
        FieldType::TimeWithZone | FieldType::Unknown { .. } => ColumnType::Other,
    }
}

/// One column, and the type that gives its values their form on the way.
#[derive(Clone)]
pub struct Codec {
    pub column: Column,
    pub planned: ColumnType,
    kind: ColumnType,
    /// `None` if it is one that only the server knows.
    charset: Option<Charset>,
}

impl Codec {
    /// `none` is the charset of `NONE` columns.
    pub fn new(column: &Column, planned: ColumnType, none: Charset) -> Result<Self> {
        if column.is_array {
            return Err(Error::failed(format!(
                "the column {:?} is an array, which Rowcast cannot read",
                column.name
            ))
            .with_fix("leave its table out, or move its elements to a table of their own"));
        }
        let charset = match column.charset.as_deref() {
            Some("NONE") => Some(none),
            Some(name) => Charset::named(name).ok(),
            None => Some(Charset::Utf8),
        };
        Ok(Self { kind: column_type(column), column: column.clone(), planned, charset })
    }

    pub fn quoted(&self) -> String {
        quote_identifier(&self.column.name)
    }

    /// Whether the server may still refuse the characters of what `encode` gave.
    pub fn is_in_doubt(&self, datum: &Datum) -> bool {
        self.charset.is_none() && datum.text().is_some_and(|text| !text.is_ascii())
    }

    pub fn decode(&self, datum: Datum) -> Value {
        let own = match datum {
            Datum::Null => return Value::Null,
            Datum::Boolean(truth) => Value::Integer(truth.into()),
            Datum::Number { units, .. } if matches!(self.kind, ColumnType::Integer { .. }) => {
                Value::Integer(units as i64)
            }
            Datum::Float(number) => Value::Float(widen(number)),
            Datum::Double(number) => Value::Float(number),
            Datum::Text(text) => Value::Text(text),
            Datum::RawText(bytes) => Value::RawText(bytes),
            Datum::Binary(bytes) => Value::Binary(bytes),
            other => Value::Text(other.to_string()),
        };
        if self.kind == self.planned { own } else { self.in_planned_form(own) }
    }

    fn in_planned_form(&self, own: Value) -> Value {
        use ColumnType::{Any, Boolean, Float, Integer, Text, Uuid};
        let is_text = self.column.kind.is_text();
        let converted = match (&own, self.planned) {
            (Value::Binary(bytes), Uuid) if bytes.len() == 16 => {
                Some(canonical(&Value::Text(data_encoding::HEXLOWER.encode(bytes)), Uuid).into_owned())
            }
            (Value::Text(text), Any) if is_text => untyped_number(text),
            (Value::Integer(number), Text { .. }) => Some(Value::Text(number.to_string())),
            (Value::Float(_), Float { .. }) => None,
            (_, planned) if !is_text || matches!(planned, Boolean | Integer { .. } | Float { .. }) => {
                Some(canonical(&own, planned))
                    .filter(|value| matches!(value, Cow::Owned(_)))
                    .map(Cow::into_owned)
            }
            _ => None,
        };
        converted.unwrap_or(own)
    }

    /// `None` if the column cannot hold the value exactly.
    pub fn encode(&self, value: &Value) -> Option<Datum> {
        let datum = if *value == Value::Null { Datum::Null } else { self.convert(value)? };
        let is_verbatim = match value {
            Value::Text(_) => {
                matches!((self.kind, self.planned), (ColumnType::Text { .. }, ColumnType::Text { .. }))
            }
            _ => false,
        };
        let reads_back = || is_same_value(&self.decode(datum.clone()), value, self.planned);
        (self.kind == self.planned || is_verbatim || reads_back()).then_some(datum)
    }

    /// A key must also come back in the very same spelling.
    pub fn encode_key(&self, value: &Value) -> Option<Datum> {
        self.encode(value).filter(|datum| self.decode(datum.clone()) == *value)
    }

    pub fn convert(&self, value: &Value) -> Option<Datum> {
        let usual = canonical(value, self.kind);
        match (self.column.kind, &*usual) {
            (FieldType::Boolean, Value::Integer(flag @ (0 | 1))) => Some(Datum::Boolean(*flag == 1)),
            (FieldType::Integer { bits }, Value::Integer(number)) => exact(&number.to_string(), bits, 0),
            (FieldType::Integer { bits: 128 }, Value::Text(digits)) => exact(digits, 128, 0),
            (FieldType::Decimal { bits, scale, .. }, Value::Text(digits)) => exact(digits, bits, scale),
            (FieldType::DecimalFloat { digits }, Value::Text(text)) => {
                let significant = text.replace(['-', '.'], "").trim_matches('0').len();
                (significant <= digits.into() && text.len() < 380).then(|| text.as_str().into())
            }
            (FieldType::Float | FieldType::Double, Value::Float(usual)) if usual.is_finite() => {
                // The usual form has no minus zero.
                let number = if let Value::Float(given) = value { *given } else { *usual };
                if self.column.kind == FieldType::Double {
                    return Some(Datum::Double(number));
                }
                format!("{number:e}").parse().ok().filter(|&narrow| widen(narrow) == number).map(Datum::Float)
            }
            (FieldType::Char { .. } | FieldType::Varchar { .. } | FieldType::TextBlob, _) => self.text(value),
            (FieldType::Binary { bytes }, Value::Binary(given)) if given.len() == bytes as usize => {
                Some(given.clone().into())
            }
            (FieldType::Varbinary { bytes }, Value::Binary(given)) if given.len() <= bytes as usize => {
                Some(given.clone().into())
            }
            (FieldType::Blob { .. }, Value::Binary(given)) => Some(given.clone().into()),
            (FieldType::Binary { bytes: 16 } | FieldType::Varbinary { bytes: 16.. }, Value::Text(text))
                if self.planned == ColumnType::Uuid =>
            {
                data_encoding::HEXLOWER_PERMISSIVE
                    .decode(text.replace('-', "").as_bytes())
                    .ok()
                    .filter(|bytes| bytes.len() == 16)
                    .map(Datum::Binary)
            }
            (FieldType::Date, Value::Text(text)) => {
                moment(&format!("{text} 00:00:00")).map(|at| Datum::Date(at.date()))
            }
            (FieldType::Time, Value::Text(text)) => {
                moment(&format!("2000-01-01 {text}")).map(|at| Datum::Time(at.time()))
            }
            (FieldType::Timestamp, Value::Text(text)) => match canonical(value, self.planned).as_ref() {
                Value::Text(instant) if self.planned == ColumnType::TimestampWithZone => {
                    moment(instant.strip_suffix("+00:00")?)
                }
                _ => moment(text),
            }
            .map(Datum::Timestamp),
            (FieldType::TimestampWithZone, Value::Text(text)) => {
                moment(text.strip_suffix("+00:00")?).map(Datum::Instant)
            }
            (FieldType::TimeWithZone, Value::Text(text)) => Some(text.as_str().into()),
            _ => None,
        }
    }

    fn text(&self, value: &Value) -> Option<Datum> {
        let (datum, length) = match value {
            Value::Integer(number) => return self.text(&Value::Text(number.to_string())),
            Value::Float(number) => return self.text(&Value::Text(format!("{number:?}"))),
            Value::Text(text) => {
                let bytes = self.charset.unwrap_or(Charset::Utf8).encode(text)?.len();
                // Where Windows leaves a byte undefined, so does Firebird.
                let is_windows = self.column.charset.as_ref().is_some_and(|name| name.starts_with("WIN"));
                if is_windows && text.contains(|c| ('\u{80}'..='\u{9f}').contains(&c)) {
                    return None;
                }
                (
                    Datum::Text(text.clone()),
                    if self.column.has_no_charset() { bytes } else { text.chars().count() },
                )
            }
            Value::RawText(bytes) if self.column.has_no_charset() => {
                (Datum::RawText(self.charset?.decode(bytes.clone()).err()?), bytes.len())
            }
            _ => return None,
        };
        let fits = match self.column.kind {
            // Its own spaces could not be told from the padding.
            FieldType::Char { chars } => length <= chars as usize && !datum.bytes()?.ends_with(b" "),
            FieldType::Varchar { chars } => length <= chars as usize,
            _ => true,
        };
        fits.then_some(datum)
    }

    pub fn cannot_hold(&self, value: &Value) -> String {
        let shown = match value {
            Value::Null => "NULL".into(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Text(text) if text.chars().nth(SHOWN_CHARS).is_some() => {
                format!("a text of {} characters", text.chars().count())
            }
            Value::Text(text) => format!("{text:?}"),
            Value::Binary(bytes) => format!("a binary value of {} bytes", bytes.len()),
            Value::RawText(_) => "text that is not UTF-8".into(),
        };
        let name = crate::names::outward(&self.column.name, [].into_iter());
        format!("the column {name:?} cannot hold {shown} exactly, as it is {}", self.column.type_sql())
    }
}

/// From plain digits with just `scale` of them after the point.
fn exact(digits: &str, bits: u8, scale: u8) -> Option<Datum> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let units: i128 = [whole, fraction].concat().parse().ok()?;
    (fraction.len() == usize::from(scale) && matches!(units >> (bits - 1), 0 | -1))
        .then_some(Datum::Number { units, scale })
}

/// From the usual form alone, as the parser also takes leap seconds and zones, and drops them.
fn moment(text: &str) -> Option<DateTime> {
    let moment: DateTime = text.parse().ok()?;
    let is_whole = |time: Time| i64::from(time.subsec_nanosecond()) % (TICK_MICROS * 1000) == 0;
    (moment.year() >= 1 && is_whole(moment.time()) && Datum::Timestamp(moment).to_string() == text)
        .then_some(moment)
}
