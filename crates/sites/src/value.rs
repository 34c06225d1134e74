use serde::{Deserialize, Serialize};

/// A value as it travels between engines. `ColumnType` gives each type's usual form; a column of SQLite
/// may hold any other as well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Null,
    Integer(i64),
    Float(f64),
    Text(String),
    Binary(Vec<u8>),
    /// Text that is not valid UTF-8.
    RawText(Vec<u8>),
}

/// One value for each of `TableShape::columns`, in order.
pub type Row = Vec<Value>;

impl Value {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Binary(bytes) | Self::RawText(bytes) => bytes.len(),
                Self::Null | Self::Integer(_) | Self::Float(_) => 0,
            }
    }
}

/// The double that a float of 32 bits travels as: the one with the same shortest text.
pub fn widen(float: f32) -> f64 {
    format!("{float:e}").parse().unwrap_or(float.into())
}

/// The number of a column with no type that is stored as this text.
pub fn untyped_number(text: &str) -> Option<Value> {
    let integer = text.parse().ok().filter(|number: &i64| number.to_string() == text);
    let float =
        || text.parse().ok().filter(|number: &f64| number.is_finite() && format!("{number:?}") == text);
    integer.map(Value::Integer).or_else(|| float().map(Value::Float))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_text() {
        assert_eq!(widen(0.1), 0.1);
        assert_eq!(
            ["7", "7.0", "07"].map(untyped_number),
            [Some(Value::Integer(7)), Some(Value::Float(7.0)), None]
        );
    }
}
