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
