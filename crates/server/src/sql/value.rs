use jiff::Timestamp;

/// An argument, a parameter or a cell of a result. It has no `Debug`, as it may be a password.
#[derive(Clone, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Time(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Boolean,
    Integer,
    Float,
    Text,
    Time,
    /// Cannot be told before the statement runs. Drivers get it as text.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Type,
}

impl Type {
    /// The type that the first word of a type's name stands for.
    pub fn named(word: &str) -> Option<Self> {
        Some(match word.to_ascii_uppercase().as_str() {
            "BOOL" | "BOOLEAN" => Self::Boolean,
            "BIGINT" | "INT" | "INT2" | "INT4" | "INT8" | "INTEGER" | "SMALLINT" => Self::Integer,
            "DECIMAL" | "DOUBLE" | "FLOAT" | "FLOAT4" | "FLOAT8" | "NUMBER" | "NUMERIC" | "REAL" => {
                Self::Float
            }
            "BPCHAR" | "CHAR" | "CHARACTER" | "NAME" | "TEXT" | "VARCHAR" | "VARCHAR2" => Self::Text,
            "TIMESTAMP" | "TIMESTAMPTZ" => Self::Time,
            _ => return None,
        })
    }
}

impl Value {
    pub fn kind(&self) -> Type {
        match self {
            Self::Null => Type::Unknown,
            Self::Boolean(_) => Type::Boolean,
            Self::Integer(_) => Type::Integer,
            Self::Float(_) => Type::Float,
            Self::Text(_) => Type::Text,
            Self::Time(_) => Type::Time,
        }
    }

    /// The form in which PostgreSQL prints it; `None` for NULL.
    pub fn into_text(self) -> Option<String> {
        Some(match self {
            Self::Null => return None,
            Self::Boolean(value) => if value { "t" } else { "f" }.into(),
            Self::Integer(value) => value.to_string(),
            Self::Float(f64::INFINITY) => "Infinity".into(),
            Self::Float(f64::NEG_INFINITY) => "-Infinity".into(),
            Self::Float(value) => value.to_string(),
            Self::Text(text) => text,
            Self::Time(time) => time_text(time) + "+00",
        })
    }

    /// Converts it if nothing is lost by that, and else leaves it as it is.
    #[must_use]
    pub fn towards(self, kind: Type) -> Self {
        let converted = match (&self, kind) {
            (Self::Integer(number @ (0 | 1)), Type::Boolean) => Some(Self::Boolean(*number == 1)),
            (Self::Text(text), Type::Boolean) => parse_boolean(text).map(Self::Boolean),
            (Self::Text(text), Type::Integer) => text.trim().parse().ok().map(Self::Integer),
            (Self::Float(number), Type::Integer) if number.fract() == 0.0 && number.abs() < EXACT_FLOATS => {
                Some(Self::Integer(*number as i64))
            }
            (Self::Integer(number), Type::Float) if (*number as f64).abs() < EXACT_FLOATS => {
                Some(Self::Float(*number as f64))
            }
            (Self::Text(text), Type::Float) => {
                text.trim().parse().map(Self::Integer).or_else(|_| text.trim().parse().map(Self::Float)).ok()
            }
            (Self::Text(text), Type::Time) => parse_time(text).map(Self::Time),
            (Self::Integer(number), Type::Text) => Some(Self::Text(number.to_string())),
            (Self::Float(number), Type::Text) => Some(Self::Text(number.to_string())),
            _ => None,
        };
        converted.unwrap_or(self)
    }
}

/// Below this, a float holds every whole number.
const EXACT_FLOATS: f64 = (1u64 << 53) as f64;

fn parse_boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// In UTC. It sorts in time order, and SQLite's date functions read it.
pub fn time_text(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string()
}

/// A time with no offset is in UTC.
fn parse_time(text: &str) -> Option<Timestamp> {
    ["", "Z", " 00:00Z"].iter().find_map(|ending| format!("{}{ending}", text.trim()).parse().ok())
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::Float(number as f64), Self::Integer)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
