//! A value as Firebird stores it.

use std::fmt;

use jiff::civil::{Date, DateTime, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Null,
    Boolean(bool),
    /// An integer, `NUMERIC` or `DECIMAL`: `units` divided by ten to the power of `scale`.
    Number {
        units: i128,
        scale: u8,
    },
    Float(f32),
    Double(f64),
    /// Of any character set, or a text blob. A `CHAR` is read without its padding. `DECFLOAT` and
    /// `TIME WITH TIME ZONE` are read as text too.
    Text(String),
    /// Bytes of a `NONE` column that are not text in the URL's charset.
    RawText(Vec<u8>),
    /// `OCTETS`, or a blob that is not text.
    Binary(Vec<u8>),
    Date(Date),
    Time(Time),
    Timestamp(DateTime),
    /// A `TIMESTAMP WITH TIME ZONE`, in UTC.
    Instant(DateTime),
}

impl Datum {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Also of a whole `DOUBLE PRECISION`, which is how dialect 1 holds large numbers.
    pub fn integer(&self) -> Option<i64> {
        match *self {
            Self::Number { units, scale: 0 } => units.try_into().ok(),
            Self::Boolean(truth) => Some(truth.into()),
            Self::Double(number) if number.fract() == 0.0 && number.abs() <= 2f64.powi(53) => {
                Some(number as i64)
            }
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::RawText(bytes) | Self::Binary(bytes) => Some(bytes),
            _ => None,
        }
    }
}

/// Numbers with every digit of their scale; times like `2026-03-01 10:00:00.5`, with no trailing zeros;
/// bytes in hexadecimal; NULL as nothing.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Boolean(truth) => write!(f, "{truth}"),
            Self::Number { units, scale: 0 } => write!(f, "{units}"),
            Self::Number { units, scale } => {
                let scale = usize::from(*scale);
                let digits = format!("{:0width$}", units.unsigned_abs(), width = scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                write!(f, "{}{whole}.{fraction}", if *units < 0 { "-" } else { "" })
            }
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Double(number) => write!(f, "{number:?}"),
            Self::Text(text) => f.write_str(text),
            Self::RawText(bytes) | Self::Binary(bytes) => bytes.iter().try_for_each(|b| write!(f, "{b:02X}")),
            Self::Date(date) => write!(f, "{date}"),
            Self::Time(time) => write!(f, "{time}"),
            Self::Timestamp(moment) => write!(f, "{} {}", moment.date(), moment.time()),
            Self::Instant(moment) => write!(f, "{} {}+00:00", moment.date(), moment.time()),
        }
    }
}

impl From<i64> for Datum {
    fn from(number: i64) -> Self {
        Self::Number { units: number.into(), scale: 0 }
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<u8>> for Datum {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Binary(bytes)
    }
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
