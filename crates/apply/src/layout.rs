//! What a table of the target is to hold.

use rowcast_model::{Column, Error, Result, Table, TableName, UnixMicros, Value};
use rowcast_sites::ColumnType;

/// How to read the shapes and values of the source's engine.
pub struct Dialect {
    /// As in a URL, such as `postgresql`.
    pub engine: &'static str,
    pub column_type: fn(&Column) -> ColumnType,
    /// A value in the form that all engines share.
    pub portable: fn(Value<'_>, &Column, ColumnType) -> rowcast_sites::Value,
}

#[derive(Clone)]
pub struct Layout {
    /// In the target.
    pub name: TableName,
    /// The source's own number for the table.
    pub source_id: Option<u64>,
    /// The source's, and then the marker of soft deletes.
    pub fields: Vec<Field>,
    pub key: Vec<usize>,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub kind: ColumnType,
    /// `None` for the marker.
    pub source: Option<Column>,
    dialect: &'static Dialect,
}

impl Field {
    pub(crate) fn new(column: &Column, dialect: &'static Dialect) -> Self {
        let kind = (dialect.column_type)(column);
        Self { name: column.name.clone(), kind, source: Some(column.clone()), dialect }
    }

    /// The source's column, if the source is of that engine.
    pub fn native(&self, engine: &str) -> Option<&Column> {
        self.source.as_ref().filter(|_| self.dialect.engine == engine)
    }

    pub fn portable(&self, value: Value<'_>) -> rowcast_sites::Value {
        match (&self.source, value) {
            (Some(column), _) => (self.dialect.portable)(value, column, self.kind),
            (None, Value::Text(time)) => rowcast_sites::Value::Text(String::from_utf8_lossy(time).into()),
            (None, _) => rowcast_sites::Value::Null,
        }
    }
}

impl Layout {
    pub(crate) fn new(
        name: &TableName,
        shape: &Table,
        dialect: &'static Dialect,
        marker: Option<&str>,
    ) -> Result<Self> {
        let mut fields = Vec::from_iter(shape.columns.iter().map(|column| Field::new(column, dialect)));
        if let Some(marker) = marker {
            if fields.iter().any(|field| field.name.eq_ignore_ascii_case(marker)) {
                let cause = format!("{} has a column {marker:?}, which is to mark deleted rows", shape.name);
                return Err(Error::failed(cause).with_fix("name another in the option deleted_column"));
            }
            fields.push(Field {
                name: marker.into(),
                kind: ColumnType::TimestampWithZone,
                source: None,
                dialect,
            });
        }
        Ok(Self { name: name.clone(), source_id: shape.id, fields, key: shape.key.clone() })
    }

    pub fn has_marker(&self) -> bool {
        self.fields.last().is_some_and(|field| field.source.is_none())
    }
}

/// The marker's value, in the shared form.
pub(crate) fn time_text(time: UnixMicros) -> String {
    let text = jiff::Timestamp::from_microsecond(time.0).unwrap_or_default().to_string();
    text.replace('T', " ").replace('Z', "+00:00")
}
