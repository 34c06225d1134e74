//! The envelopes and keys of one table, with all that its rows share prepared once.

use std::sync::Arc;

use rowcast_model::{Event, Row, Table, Value};

use super::field::{Field, Gap};
use super::source::{self, SourceEncoder};
use crate::{Origin, json};

#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub op: u8,
    pub before: Option<&'a Row<'a>>,
    pub after: Option<&'a Row<'a>>,
    /// The delete that stands for the old key of an update.
    pub is_first_half: bool,
}

pub struct TableEncoder {
    table: Arc<Table>,
    fields: Vec<Field>,
    source: SourceEncoder,
    schemas: Option<Schemas>,
    native: crate::table::TableEncoder,
}

/// The text around the columns' schemas.
struct Schemas {
    after_before: Vec<u8>,
    after_after: Vec<u8>,
    after_key: Vec<u8>,
    /// All that precedes the payload of a row whose values fit their columns.
    usual: Vec<u8>,
}

const OPEN_SCHEMA: &[u8] = br#"{"schema":{"type":"struct","fields":"#;
const OPEN_STRUCT: &[u8] = br#"{"type":"struct","fields":"#;

impl TableEncoder {
    pub fn new(table: Arc<Table>, origin: &Origin, has_schema: bool) -> Self {
        let mut encoder = Self {
            fields: table.columns.iter().map(|column| Field::new(column, origin.engine)).collect(),
            source: SourceEncoder::new(origin, &table.name),
            schemas: has_schema.then(|| Schemas::new(&table, origin)),
            native: crate::table::TableEncoder::new(table.clone()),
            table,
        };
        let mut usual = Vec::new();
        encoder.write_schema(&mut usual, None, None);
        encoder.schemas.iter_mut().for_each(|schemas| schemas.usual = std::mem::take(&mut usual));
        encoder
    }

    pub fn changes_key(&self, before: &Row<'_>, after: &Row<'_>) -> bool {
        self.table.key.iter().any(|&index| {
            let [old, new] = [before, after].map(|row| row.clone().nth(index));
            old != new && ![old, new].contains(&Some(Value::Absent))
        })
    }

    #[inline]
    pub fn write_envelope(&self, out: &mut Vec<u8>, event: &Event<'_>, envelope: Envelope<'_>) {
        let Envelope { op, before, after, is_first_half } = envelope;
        let start = out.len();
        out.extend_from_slice(self.schemas.as_ref().map_or(&[], |schemas| &schemas.usual));
        let payload = out.len();
        out.extend_from_slice(br#"{"before":"#);
        let mut fits = self.write_row(out, before, Gap::NotSent);
        out.extend_from_slice(br#","after":"#);
        fits &= self.write_row(out, after, Gap::Unchanged);
        self.source.write(out, event, op, is_first_half);
        if self.schemas.is_some() {
            out.extend_from_slice(b"}}");
            if !fits {
                out.drain(start..payload);
                let end = out.len();
                self.write_schema(out, before, after);
                out[start..].rotate_left(end - start);
            }
        } else {
            if !fits {
                self.native.write_value_types(out, before, after);
            }
            out.push(b'}');
        }
    }

    /// `None` if the row has no key.
    pub fn write_key(&self, out: &mut Vec<u8>, row: &Row<'_>) -> Option<()> {
        let part = |&index: &usize| {
            let value =
                row.clone().nth(index).filter(|value| !matches!(value, Value::Null | Value::Absent))?;
            Some((self.fields.get(index)?, value))
        };
        self.table.key.first()?;
        self.table.key.iter().try_for_each(|index| part(index).map(drop))?;
        let (start, parts) = (out.len(), self.table.key.iter().filter_map(part));
        if let Some(schemas) = &self.schemas {
            out.extend_from_slice(OPEN_SCHEMA);
            json::list(out, b"[]", parts.clone(), |out, (field, value)| {
                field.write_schema_for(out, value, Gap::Unchanged)
            });
            out.extend_from_slice(&schemas.after_key);
        }
        json::list(out, b"{}", parts, |out, (field, value)| _ = field.write(out, value, Gap::Unchanged));
        if self.schemas.is_some() {
            out.push(b'}');
        }
        // Kafka picks a key's partition by its bytes, so they must be Debezium's.
        json::escape_as_jackson(out, start);
        Some(())
    }

    /// Returns whether every value fits its column's schema.
    #[inline]
    fn write_row(&self, out: &mut Vec<u8>, row: Option<&Row<'_>>, gap: Gap) -> bool {
        let Some(row) = row else {
            out.extend_from_slice(b"null");
            return true;
        };
        let mut fits = true;
        let values = self.fields.iter().zip(row.clone());
        json::list(out, b"{}", values, |out, (field, value)| fits &= field.write(out, value, gap));
        fits
    }

    /// The schema says what these rows really hold.
    fn write_schema(&self, out: &mut Vec<u8>, before: Option<&Row<'_>>, after: Option<&Row<'_>>) {
        let Some(schemas) = &self.schemas else { return };
        out.extend_from_slice(OPEN_SCHEMA);
        out.push(b'[');
        let before = (before.map(|row| (row, Gap::NotSent)), &schemas.after_before);
        let after = (after.map(|row| (row, Gap::Unchanged)), &schemas.after_after);
        // An image that is null is described as the other one is.
        for (image, end) in [(before.0.or(after.0), before.1), (after.0.or(before.0), after.1)] {
            out.extend_from_slice(OPEN_STRUCT);
            match image {
                Some((row, gap)) => {
                    json::list(out, b"[]", self.fields.iter().zip(row.clone()), |out, (field, value)| {
                        field.write_schema_for(out, value, gap);
                    })
                }
                None => json::list(out, b"[]", &self.fields, |out, field| field.write_schema(out)),
            }
            out.extend_from_slice(end);
        }
    }
}

impl Schemas {
    fn new(table: &Table, origin: &Origin) -> Self {
        let topic = format!("{}.{}.{}", origin.name, table.name.schema, table.name.table);
        let end = |is_optional: bool, name: &str, rest: &str| {
            let mut out = format!(r#","optional":{is_optional},"name":"#).into_bytes();
            json::string(&mut out, format!("{topic}.{name}").as_bytes());
            out.extend_from_slice(rest.as_bytes());
            out
        };
        let mut after_after =
            end(true, "Value", &format!(r#","field":"after"}},{}]"#, source::schemas(origin.engine)));
        after_after.extend(end(false, "Envelope", r#","version":2},"payload":"#));
        Self {
            after_before: end(true, "Value", r#","field":"before"},"#),
            after_after,
            after_key: end(false, "Key", r#"},"payload":"#),
            usual: Vec::new(),
        }
    }
}
