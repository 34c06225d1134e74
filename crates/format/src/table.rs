//! The fields of one table's events, with its names escaped once.

use std::sync::Arc;

use rowcast_model::{Kind, Row, Table, Value};

use crate::{json, value};

struct ColumnEncoder {
    /// The name as a JSON string.
    name: Vec<u8>,
    kind: Kind,
}

pub struct TableEncoder {
    table: Arc<Table>,
    name_fields: Vec<u8>,
    columns: Vec<ColumnEncoder>,
}

/// What a row holds besides plain values. Nearly always nothing.
#[derive(Clone, Copy, Default)]
struct Remarks {
    has_absent: bool,
    has_surprise: bool,
}

impl TableEncoder {
    pub fn new(table: Arc<Table>) -> Self {
        let mut name_fields = b",\"schema\":".to_vec();
        json::string(&mut name_fields, table.name.schema.as_bytes());
        name_fields.extend_from_slice(b",\"table\":");
        json::string(&mut name_fields, table.name.table.as_bytes());
        let column = |column: &rowcast_model::Column| {
            let mut name = Vec::new();
            json::string(&mut name, column.name.as_bytes());
            ColumnEncoder { name, kind: column.kind }
        };
        Self { name_fields, columns: table.columns.iter().map(column).collect(), table }
    }

    pub fn write_name(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.name_fields);
    }

    pub fn write_shape(&self, out: &mut Vec<u8>) {
        let table = &*self.table;
        self.write_name(out);
        if let Some(id) = table.id {
            out.extend_from_slice(b",\"table_id\":");
            json::number(out, id);
        }
        out.extend_from_slice(b",\"columns\":");
        json::list(out, b"[]", &table.columns, |out, column| {
            out.extend_from_slice(b"{\"name\":");
            json::string(out, column.name.as_bytes());
            out.extend_from_slice(b",\"type\":");
            json::string(out, column.type_name.as_bytes());
            out.extend_from_slice(b",\"kind\":");
            json::string(out, column.kind.name().as_bytes());
            out.extend_from_slice(b",\"array\":");
            value::write(out, Value::Boolean(column.is_array), Kind::Boolean);
            if let Some(id) = column.id {
                out.extend_from_slice(b",\"id\":");
                json::number(out, id);
            }
            out.push(b'}');
        });
        out.extend_from_slice(b",\"key\":");
        if table.key.is_empty() {
            out.extend_from_slice(b"null");
        } else {
            let key = table.key.iter().filter_map(|&index| self.columns.get(index));
            json::list(out, b"[]", key, |out, column| out.extend_from_slice(&column.name));
        }
        if let Some(reason) = &table.inserts_only {
            out.extend_from_slice(b",\"inserts_only\":");
            json::string(out, reason.as_bytes());
        }
    }

    pub fn write_change(&self, out: &mut Vec<u8>, before: Option<&Row<'_>>, after: Option<&Row<'_>>) {
        self.write_name(out);
        out.extend_from_slice(b",\"key\":");
        let key_start = out.len();
        if after.or(before).and_then(|row| self.write_key(out, row)).is_none() {
            out.truncate(key_start);
            out.extend_from_slice(b"null");
        }
        out.extend_from_slice(b",\"before\":");
        let before_remarks = self.write_row(out, before);
        out.extend_from_slice(b",\"after\":");
        let after_remarks = self.write_row(out, after);

        if let Some(after) = after.filter(|_| after_remarks.has_absent) {
            out.extend_from_slice(b",\"unchanged\":");
            let absent = self.columns.iter().zip(after.clone()).filter(|(_, value)| *value == Value::Absent);
            json::list(out, b"[]", absent, |out, (column, _)| out.extend_from_slice(&column.name));
        }
        if before_remarks.has_surprise || after_remarks.has_surprise {
            self.write_value_types(out, before, after);
        }
    }

    /// Names the types of the strings that could be mistaken, if there are any.
    pub fn write_value_types(&self, out: &mut Vec<u8>, before: Option<&Row<'_>>, after: Option<&Row<'_>>) {
        let has_surprise = |row: &&Row<'_>| {
            let mut values = self.columns.iter().zip(Row::clone(row));
            values.any(|(column, value)| value::surprising_type(value, column.kind).is_some())
        };
        let (before, after) = (before.filter(has_surprise), after.filter(has_surprise));
        if before.or(after).is_some() {
            out.extend_from_slice(b",\"value_types\":");
            let images = [("\"before\":", before), ("\"after\":", after)];
            let images = images.into_iter().filter_map(|(field, row)| Some((field, row?)));
            json::list(out, b"{}", images, |out, (field, row)| {
                out.extend_from_slice(field.as_bytes());
                self.write_surprising_types(out, row);
            });
        }
    }

    /// `None` if the row has no key. A NULL in a key, which SQLite allows, identifies nothing.
    pub fn write_key(&self, out: &mut Vec<u8>, row: &Row<'_>) -> Option<()> {
        self.table.key.first()?;
        for (place, &index) in self.table.key.iter().enumerate() {
            let value =
                row.clone().nth(index).filter(|value| !matches!(value, Value::Null | Value::Absent))?;
            out.push(if place == 0 { b'{' } else { b',' });
            self.columns.get(index)?.write(out, value);
        }
        out.push(b'}');
        Some(())
    }

    fn write_row(&self, out: &mut Vec<u8>, row: Option<&Row<'_>>) -> Remarks {
        let Remarks { mut has_absent, mut has_surprise } = Remarks::default();
        let Some(row) = row else {
            out.extend_from_slice(b"null");
            return Remarks::default();
        };
        let present = self.columns.iter().zip(row.clone()).filter(|(_, value)| {
            has_absent |= matches!(value, Value::Absent);
            !matches!(value, Value::Absent)
        });
        json::list(out, b"{}", present, |out, (column, value)| {
            has_surprise |= value::surprising_type(value, column.kind).is_some();
            column.write(out, value);
        });
        Remarks { has_absent, has_surprise }
    }

    fn write_surprising_types(&self, out: &mut Vec<u8>, row: &Row<'_>) {
        let values = self.columns.iter().zip(row.clone());
        let surprises =
            values.filter_map(|(column, value)| Some((column, value::surprising_type(value, column.kind)?)));
        json::list(out, b"{}", surprises, |out, (column, name)| {
            out.extend_from_slice(&column.name);
            out.push(b':');
            json::string(out, name.as_bytes());
        });
    }
}

impl ColumnEncoder {
    #[inline]
    fn write(&self, out: &mut Vec<u8>, value: Value<'_>) {
        out.extend_from_slice(&self.name);
        out.push(b':');
        value::write(out, value, self.kind);
    }
}
