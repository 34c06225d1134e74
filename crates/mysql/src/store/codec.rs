//! Between the values that travel and the server's text. Even in strict mode the server rounds, trims and
//! pads in silence, so each value is judged here first.

use std::borrow::Cow;

use rowcast_sites::{ColumnType, Value, canonical, untyped_number, widen};

use super::Sql;
use super::column::{Class, Column};

const SHOWN_CHARS: usize = 60;
const UTC: &str = "+00:00";
const PLAIN_DIGITS: ColumnType = ColumnType::Decimal { precision: None, scale: None };

/// A value as a column will hold it.
#[derive(Clone, Debug, PartialEq)]
pub enum Stored<'a> {
    Null,
    Integer(i128),
    Float(f64),
    Decimal(String),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
}

impl Stored<'_> {
    #[inline]
    pub fn push(&self, sql: &mut Sql) {
        match self {
            Self::Null => sql.raw("NULL"),
            Self::Integer(number) => sql.show(number),
            Self::Float(number) => sql.show(format_args!("{number:e}")),
            Self::Decimal(digits) => sql.raw(digits),
            Self::Text(text) => sql.text(text),
            Self::Bytes(bytes) => sql.bytes(bytes),
        };
    }
}

#[derive(Clone)]
pub struct Codec {
    pub column: Column,
    kind: ColumnType,
    /// The column's type where the rows come from, which gives values their form.
    pub planned: ColumnType,
}

impl Codec {
    pub fn new(column: &Column, planned: ColumnType) -> Self {
        Self { kind: column.kind(), column: column.clone(), planned }
    }

    pub fn plain(column: &Column) -> Self {
        Self::new(column, column.kind())
    }

    /// Takes the text of `Column::readable`.
    #[inline]
    pub fn decode(&self, field: Option<&[u8]>) -> Value {
        let Some(bytes) = field else { return Value::Null };
        let text = match (&self.column.class, str::from_utf8(bytes)) {
            (Class::Bytes { .. }, _) => return Value::Binary(bytes.into()),
            (_, Err(_)) => return Value::RawText(bytes.into()),
            (_, Ok(text)) => text,
        };
        let own = match self.column.class {
            _ if matches!(self.kind, ColumnType::Integer { .. } | ColumnType::Boolean) => {
                text.parse().ok().map(Value::Integer)
            }
            Class::Float { bits: 32, .. } => {
                text.parse().ok().map(|wide: f64| Value::Float(widen(wide as f32)))
            }
            Class::Float { .. } => text.parse().ok().map(Value::Float),
            Class::Time { .. } | Class::Datetime { .. } => Some(Value::Text(without_zeros(text).into())),
            Class::Timestamp { .. } => Some(Value::Text([without_zeros(text), UTC].concat())),
            _ => None,
        };
        let own = own.unwrap_or_else(|| Value::Text(text.into()));
        if self.kind == self.planned { own } else { self.in_planned_form(own) }
    }

    fn in_planned_form(&self, own: Value) -> Value {
        use ColumnType::{Any, Decimal, Json, Text, Uuid};
        let is_text = matches!(self.kind, Text { .. });
        match (&own, self.planned) {
            (Value::Text(text), Any) if is_text => untyped_number(text).unwrap_or(own),
            (Value::Integer(number), Text { .. }) => Value::Text(number.to_string()),
            (_, Json | Uuid) => own,
            (_, Decimal { .. }) if is_text => own,
            _ => canonical(&own, self.planned).into_owned(),
        }
    }

    /// `None` if the column cannot hold it exactly. What is simply out of range, the server refuses.
    #[inline]
    pub fn fit<'a>(&self, value: &'a Value) -> Option<Stored<'a>> {
        match (&self.column.class, value) {
            // The server would put the time or the next number in its place.
            (_, Value::Null) => self.column.is_nullable.then_some(Stored::Null),
            (Class::Bytes { exactly }, Value::Binary(bytes)) => {
                exactly.is_none_or(|length| length == bytes.len() as u64).then_some(Stored::Bytes(bytes))
            }
            (Class::Bytes { .. }, _) | (_, Value::Binary(_) | Value::RawText(_)) => None,
            (Class::Integer { least, most }, _) => {
                self.integer(value, |number| (*least..=*most).contains(&number))
            }
            (Class::Year, _) => self.integer(value, |year| matches!(year, 0 | 1901..=2155)),
            (Class::Bit { bits }, _) => self.integer(value, |number| number >> bits == 0),
            (&Class::Decimal { precision, scale }, _) => {
                let digits = plain_digits(value, self.kind)?;
                let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
                let (whole, scale) = (whole.trim_start_matches(['-', '0']).len(), scale as usize);
                (fraction.len() <= scale && whole + scale <= precision.into())
                    .then_some(Stored::Decimal(digits))
            }
            (&Class::Float { bits, scale }, _) => {
                let Value::Float(number) = *canonical(value, self.kind) else { return None };
                let places = || number.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
                let (near, reads_back) = if bits == 32 {
                    (f64::from(number as f32), widen(number as f32))
                } else {
                    (number, number)
                };
                (number.is_finite()
                    && reads_back == number
                    && scale.is_none_or(|scale| {
                        if bits == 32 { places() <= scale } else { rounded(number, scale) == number }
                    }))
                .then_some(Stored::Float(near))
            }
            (&Class::Date, _) => self.time(value, "0000-00-00", 0),
            (&Class::Time { digits }, _) => self.time(value, "00:00:00", digits),
            (&(Class::Datetime { digits } | Class::Timestamp { digits }), _) => {
                self.time(value, "0000-00-00 00:00:00", digits)
            }
            (Class::Uuid, _) => match canonical(value, self.kind) {
                Cow::Owned(Value::Text(uuid)) => Some(Stored::Text(uuid.into())),
                _ => None,
            },
            // It would come back as a number.
            (_, Value::Text(text)) if self.planned == ColumnType::Any && untyped_number(text).is_some() => {
                None
            }
            (_, Value::Text(text)) => self.text(text.into()),
            (_, Value::Integer(number)) => self.text(number.to_string().into()),
            (_, Value::Float(number)) => {
                self.text(format!("{number:?}").into()).filter(|_| number.is_finite())
            }
        }
    }

    #[inline]
    fn integer(&self, value: &Value, fits: impl Fn(i128) -> bool) -> Option<Stored<'static>> {
        let number = match value {
            Value::Integer(number) => i128::from(*number),
            _ => match *canonical(value, self.planned) {
                Value::Integer(number) => number.into(),
                _ => plain_digits(value, PLAIN_DIGITS)?.parse().ok()?,
            },
        };
        fits(number).then_some(Stored::Integer(number))
    }

    /// Besides ISO 8601 it lets MySQL's own values pass, such as a zero date and `-838:59:59`.
    fn time(&self, value: &Value, pattern: &str, digits: usize) -> Option<Stored<'static>> {
        let is_instant = self.planned == ColumnType::TimestampWithZone && self.kind == ColumnType::Timestamp;
        let respelt = canonical(value, if is_instant { self.planned } else { self.kind });
        let Value::Text(text) = &*respelt else { return None };
        let text = without_zeros(text.strip_suffix(UTC).or(text.strip_suffix('Z')).unwrap_or(text))
            .replace('T', " ");
        let (mut whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        if self.kind == ColumnType::Time {
            whole = whole.strip_prefix('-').unwrap_or(whole);
            whole = whole
                .strip_prefix(|c: char| c.is_ascii_digit() && whole.len() > pattern.len())
                .unwrap_or(whole);
        }
        let has_form =
            whole.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(pattern.bytes());
        (has_form && fraction.len() <= digits && fraction.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| Stored::Text(text.clone().into()))
    }

    #[inline]
    fn text<'a>(&self, text: Cow<'a, str>) -> Option<Stored<'a>> {
        let fits = match &self.column.class {
            &Class::Chars { most, is_padded } => {
                (text.len() <= most as usize || text.chars().count() <= most as usize)
                    && !(is_padded && text.ends_with(' '))
            }
            // Only spaces are cut in silence.
            &Class::Text { most_bytes } => {
                text.len() as u64 <= most_bytes || !text.ends_with(|c: char| c.is_ascii_whitespace())
            }
            Class::Enum(labels) => labels.iter().any(|label| is_label(label, &text)),
            Class::Set(labels) => {
                let mut later = labels.iter();
                text.is_empty() || text.split(',').all(|member| later.any(|label| is_label(label, member)))
            }
            _ => true,
        };
        fits.then_some(Stored::Text(text))
    }

    /// The type of the `CAST` that shows what becomes of a text, if only the server can tell.
    pub fn doubt(&self, text: &str) -> Option<Cow<'_, str>> {
        match (&self.column.class, self.column.charset.as_deref()) {
            (Class::Json | Class::Other, _) => Some(self.column.declared_type.as_str().into()),
            (_, None | Some("utf8mb4")) => None,
            (_, Some(charset)) => (!text.is_ascii()).then(|| format!("CHAR CHARACTER SET {charset}").into()),
        }
    }

    /// For a comparison with the column, which fails if its character set lacks a character of a literal.
    #[inline]
    pub fn push_comparable(&self, sql: &mut Sql, value: &Stored<'_>) {
        match (value, &self.column.charset, &self.column.collation) {
            (Stored::Text(text), Some(charset), Some(collation))
                if charset != "utf8mb4" && !text.is_ascii() =>
            {
                sql.raw("CONVERT(").text(text).show(format_args!(" USING {charset}) COLLATE {collation}"));
            }
            _ => value.push(sql),
        }
    }

    pub fn read_back(&self, stored: &Stored<'_>) -> Value {
        match stored {
            Stored::Null => Value::Null,
            Stored::Integer(number) => self.decode(Some(number.to_string().as_bytes())),
            Stored::Float(number) => self.decode(Some(number.to_string().as_bytes())),
            Stored::Decimal(text) => self.decode(Some(text.as_bytes())),
            Stored::Text(text) => self.decode(Some(text.as_bytes())),
            Stored::Bytes(bytes) => self.decode(Some(bytes)),
        }
    }

    pub fn cannot_hold(&self, value: &Value) -> String {
        let shown = match value {
            Value::Null => "NULL".into(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Text(text) if text.chars().nth(SHOWN_CHARS).is_some() => {
                format!("a text of {} characters", text.chars().count())
            }
            Value::Text(text)
                if matches!(self.kind, ColumnType::Decimal { .. }) && text.parse::<f64>().is_ok() =>
            {
                text.clone()
            }
            Value::Text(text) => format!("{text:?}"),
            Value::Binary(bytes) => format!("a binary value of {} bytes", bytes.len()),
            Value::RawText(_) => "text that is not UTF-8".into(),
        };
        format!("the column {:?} cannot hold {shown} exactly", self.column.name)
    }
}

fn plain_digits(value: &Value, kind: ColumnType) -> Option<String> {
    match canonical(value, kind) {
        Cow::Owned(Value::Text(digits)) if digits.ends_with(|c: char| c.is_ascii_digit()) => Some(digits),
        _ => None,
    }
}

fn without_zeros(time: &str) -> &str {
    if time.contains('.') { time.trim_end_matches('0').trim_end_matches('.') } else { time }
}

/// What the server makes of a number for `DOUBLE(M,D)`. It is not always the nearest double to D digits.
fn rounded(number: f64, scale: usize) -> f64 {
    let unit = format!("1e{scale}").parse().unwrap_or(1.0);
    number.floor() + ((number - number.floor()) * unit).round_ties_even() / unit
}

/// The catalog shows `?` for a character of four bytes.
fn is_label(label: &str, text: &str) -> bool {
    label == text || label.chars().eq(text.chars().map(|c| if c.len_utf8() == 4 { '?' } else { c }))
}
