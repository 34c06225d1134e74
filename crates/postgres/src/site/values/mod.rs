//! Between the values that travel and the server's text, with nothing rounded or cut on the way.

mod json;
mod number;
mod time;
mod types;

use std::borrow::Cow;

use rowcast_sites::{ColumnType, Value, untyped_number, widen};

use self::number::{Number, exact_float, float_text};
pub use self::types::roomy_type;
use self::types::{BPCHAR, JSONB};
use super::relation::Column;

const SHOWN_CHARS: usize = 60;

/// A value as the server reads it. `None` is NULL.
pub type Encoded<'a> = Option<Cow<'a, [u8]>>;

/// The column cannot hold the value exactly.
#[derive(Debug, PartialEq, Eq)]
pub struct Unfit;

pub struct Codec {
    pub column: Column,
    pub kind: ColumnType,
    /// The column's type in the plan, which gives values their form.
    pub planned: ColumnType,
    takes_any_bytes: bool,
    takes_any_character: bool,
}

impl Codec {
    pub fn new(column: Column, planned: ColumnType, encoding: &str) -> Self {
        let takes_any_bytes = encoding == "SQL_ASCII";
        let takes_any_character = takes_any_bytes || encoding == "UTF8";
        Self { kind: column.kind(), column, planned, takes_any_bytes, takes_any_character }
    }

    /// Whether the server is sure to accept what `encode` gives, and to write it back just so.
    pub fn is_predictable(&self) -> bool {
        use ColumnType::{Binary, Boolean, Integer, Text, Uuid};
        match self.kind {
            Boolean | Integer { .. } | Binary | Uuid => true,
            Text { .. } => self.takes_any_character,
            _ => false,
        }
    }

    #[inline]
    pub fn decode(&self, field: Option<&[u8]>) -> Value {
        let Some(bytes) = field else { return Value::Null };
        let Ok(text) = str::from_utf8(bytes) else { return Value::RawText(bytes.into()) };
        let own = self.parse(text).unwrap_or_else(|| Value::Text(text.into()));
        if self.kind == self.planned { own } else { self.in_planned_form(own) }
    }

    #[inline]
    fn parse(&self, text: &str) -> Option<Value> {
        Some(match self.kind {
            ColumnType::Boolean => Value::Integer(boolean(text)?.into()),
            ColumnType::Integer { .. } => Value::Integer(text.parse().ok()?),
            ColumnType::Float { bits: 32 } => Value::Float(widen(text.parse().ok()?)),
            ColumnType::Float { .. } => Value::Float(text.parse().ok()?),
            ColumnType::Binary => Value::Binary(from_hex(text.strip_prefix("\\x")?)?),
            ColumnType::Text { max_chars: Some(_) } if self.column.base_oid == BPCHAR => {
                Value::Text(text.trim_end_matches(' ').into())
            }
            ColumnType::TimestampWithZone => match text.strip_suffix("+00 BC") {
                Some(local) => Value::Text([local, "+00:00 BC"].concat()),
                None => Value::Text([text.strip_suffix("+00")?, "+00:00"].concat()),
            },
            _ => return None,
        })
    }

    /// For a column whose type here is not the plan's.
    fn in_planned_form(&self, own: Value) -> Value {
        use ColumnType::{Any, Boolean, Decimal, Float, Integer, Text};
        let converted = match (&own, self.planned) {
            (Value::Text(text), Integer { .. } | Boolean) => integer(text).map(Value::Integer),
            (Value::Text(text), Float { .. }) => exact_float(text).map(Value::Float),
            (Value::Text(text), Any) if matches!(self.kind, Text { .. }) => untyped_number(text),
            (Value::Integer(number), Float { .. }) => exact_float(&number.to_string()).map(Value::Float),
            (Value::Integer(number), Decimal { .. } | Text { .. }) => Some(Value::Text(number.to_string())),
            (Value::Float(number), Integer { .. }) => integer(&float_text(*number)).map(Value::Integer),
            (Value::Float(number), Decimal { .. }) => Some(Value::Text(float_text(*number))),
            _ => None,
        };
        converted.unwrap_or(own)
    }

    #[inline]
    pub fn encode<'a>(&self, value: &'a Value) -> Result<Encoded<'a>, Unfit> {
        let is_text = matches!(self.kind, ColumnType::Text { .. });
        let text: Cow<'a, str> = match value {
            Value::Null => return Ok(None),
            Value::Binary(bytes) if self.kind == ColumnType::Binary => return Ok(Some(to_hex(bytes).into())),
            Value::RawText(bytes) if self.takes_any_bytes && !bytes.contains(&0) => {
                return match self.kind {
                    ColumnType::Text { max_chars: Some(most) } if bytes.len() > most as usize => Err(Unfit),
                    ColumnType::Text { .. } | ColumnType::Json | ColumnType::Other => Ok(Some(bytes.into())),
                    _ => Err(Unfit),
                };
            }
            Value::Binary(_) | Value::RawText(_) => return Err(Unfit),
            Value::Text(text) if text.contains('\0') => return Err(Unfit),
            // It would come back as a number.
            Value::Text(text)
                if is_text && self.planned == ColumnType::Any && untyped_number(text).is_some() =>
            {
                return Err(Unfit);
            }
            Value::Text(text) => text.into(),
            Value::Integer(number) if self.kind == (ColumnType::Integer { bits: 64 }) => {
                return Ok(Some(number.to_string().into_bytes().into()));
            }
            Value::Integer(number) => number.to_string().into(),
            Value::Float(number) if self.kind == (ColumnType::Float { bits: 64 }) || is_text => {
                let text = if number.is_finite() { format!("{number:?}") } else { float_text(*number) };
                text.into()
            }
            Value::Float(number) if *number == 0.0 && number.is_sign_negative() && !self.has_minus_zero() => {
                return Err(Unfit);
            }
            Value::Float(number) => float_text(*number).into(),
        };
        Ok(Some(match self.fit(text).ok_or(Unfit)? {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        }))
    }

    fn has_minus_zero(&self) -> bool {
        matches!(self.kind, ColumnType::Float { .. })
    }

    fn fit<'a>(&self, text: Cow<'a, str>) -> Option<Cow<'a, str>> {
        let fits = match self.kind {
            ColumnType::Boolean => return Some(if boolean(&text)? { "t" } else { "f" }.into()),
            ColumnType::Integer { bits } => {
                let number = integer(&text).filter(|number| matches!(number >> (bits - 1), 0 | -1))?;
                return Some(number.to_string().into());
            }
            ColumnType::Uuid => return uuid(&text).map(Cow::Owned),
            ColumnType::Float { bits: 32 } => {
                exact_float(&text).is_some_and(|float| float.is_nan() || text.parse().map(widen) == Ok(float))
            }
            ColumnType::Float { .. } => exact_float(&text).is_some(),
            ColumnType::Decimal { precision, scale } => match Number::parse(&text) {
                Some(number) => {
                    precision.zip(scale).is_none_or(|(precision, scale)| number.fits(precision, scale))
                }
                None => exact_float(&text).is_some(),
            },
            ColumnType::Text { max_chars: Some(most) } if text.len() > most as usize => {
                !self.takes_any_bytes && text.chars().count() <= most as usize
            }
            ColumnType::Date | ColumnType::Time | ColumnType::Timestamp | ColumnType::TimestampWithZone => {
                time::is_exact(&text, self.kind, usize::try_from(self.column.modifier).unwrap_or(6))
            }
            ColumnType::Binary => false,
            ColumnType::Json if self.column.base_oid == JSONB => !json::repeats_a_key(&text),
            ColumnType::Text { .. } | ColumnType::Json | ColumnType::Other | ColumnType::Any => true,
        };
        fits.then_some(text)
    }

    pub fn cannot_hold(&self, value: &Value) -> String {
        format!("the column {:?} cannot hold {} exactly", self.column.name, self.shown(value))
    }

    pub fn would_alter(&self, value: &Value, stored: &Value) -> String {
        format!("{}: it would become {}", self.cannot_hold(value), self.shown(stored))
    }

    fn shown(&self, value: &Value) -> String {
        match value {
            Value::Null => "NULL".into(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Text(text) if text.chars().nth(SHOWN_CHARS).is_some() => {
                format!("a text of {} characters", text.chars().count())
            }
            Value::Text(text)
                if matches!(self.kind, ColumnType::Decimal { .. }) && Number::parse(text).is_some() =>
            {
                text.clone()
            }
            Value::Text(text) => format!("{text:?}"),
            Value::Binary(bytes) => format!("a binary value of {} bytes", bytes.len()),
            Value::RawText(_) => "text that is not UTF-8".into(),
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["t", "1", "true"]) { Some(true) } else { is_among(["f", "0", "false"]).then_some(false) }
}

fn integer(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| Number::parse(text)?.to_integer())
}

fn uuid(text: &str) -> Option<String> {
    let mut digits = text.trim_start_matches('{').trim_end_matches('}').replace('-', "").to_ascii_lowercase();
    (digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| {
        [20, 16, 12, 8].into_iter().for_each(|place| digits.insert(place, '-'));
        digits
    })
}

pub fn to_hex(bytes: &[u8]) -> Vec<u8> {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    b"\\x".iter().copied().chain(digits.map(|digit| b"0123456789abcdef"[usize::from(digit)])).collect()
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |hex: u8| char::from(hex).to_digit(16);
    text.as_bytes().chunks(2).map(|pair| Some((digit(pair[0])? << 4 | digit(*pair.get(1)?)?) as u8)).collect()
}
