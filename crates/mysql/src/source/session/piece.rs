//! The query for one piece of a snapshot.

use data_encoding::HEXLOWER;
use rowcast_capture::SnapshotJob;
use rowcast_log::{Shape, Transaction};
use rowcast_model::{Error, Result, RowWriter, TableName, Value};
use serde::{Deserialize, Serialize};

use super::view::View;
use crate::source::decode::Window;
use crate::source::schema::{ColumnDefinition, DataType};
use crate::source::server::{Server, quoted};
use crate::source::values::TextForm;
use crate::wire::{Connection, Fields, SqlError, literal, quote_name, unexpected};

const PROGRESS_EVERY_ROWS: u64 = 10_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Cursor {
    /// The last key that was read, as literals. Empty before the first.
    after: Vec<String>,
    pub estimated_rows: Option<u64>,
}

impl Cursor {
    pub fn of(job: &SnapshotJob, server: &mut Server, name: &TableName) -> Result<Self> {
        if let Some(cursor) = &job.cursor {
            return Self::deserialize(cursor).map_err(|error| {
                Error::failed(format!("the change log's place in the snapshot cannot be read: {error}"))
            });
        }
        let query = format!(
            "SELECT table_rows FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
            literal(&name.schema),
            literal(&name.table)
        );
        let estimated_rows = server.sql.all(query, |row| Ok(row.optional_number::<u64>()))?.pop().flatten();
        Ok(Self { after: Vec::new(), estimated_rows: estimated_rows.filter(|rows| *rows > 0) })
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

pub struct Piece<'a> {
    select: String,
    forms: Vec<TextForm>,
    /// With their places in a row. Empty if the table must be read in one piece.
    key: Vec<(usize, &'a ColumnDefinition)>,
    window: Option<Window>,
}

/// Whether the server compares a literal with the column in the order of its index.
fn can_be_paged(column: &ColumnDefinition) -> bool {
    !matches!(
        column.data_type,
        DataType::Enum(_) | DataType::Set(_) | DataType::Float { .. } | DataType::Bit(_)
    )
}

fn key_literal(column: &ColumnDefinition, value: &[u8]) -> String {
    let hex = || HEXLOWER.encode(value);
    let is_number = value.iter().all(|byte| byte.is_ascii_digit() || b"-.".contains(byte));
    match (&column.charset, &column.data_type) {
        (Some(charset), _) => format!("_{charset} x'{}'", hex()),
        (_, DataType::Integer { .. } | DataType::Decimal { .. } | DataType::Year) if is_number => {
            String::from_utf8_lossy(value).into()
        }
        (_, DataType::Date | DataType::Time(_) | DataType::DateTime(_) | DataType::Timestamp(_)) => {
            literal(&String::from_utf8_lossy(value))
        }
        _ => format!("x'{}'", hex()),
    }
}

impl<'a> Piece<'a> {
    pub fn new(server: &mut Server, name: &TableName, view: &'a View, window: Window) -> Result<Self> {
        let form = |column| TextForm::of(column, &mut server.charsets, &mut server.sql);
        let (expressions, forms): (Vec<_>, _) =
            view.definition.captured_columns().map(form).collect::<Result<_>>()?;
        let column =
            |name: &String| view.definition.captured_columns().enumerate().find(|(_, own)| own.name == *name);
        let mut key = Vec::from_iter(view.definition.key.iter().filter_map(column));
        if !view.storage.has_plain_key || !key.iter().all(|(_, column)| can_be_paged(column)) {
            key.clear();
        }
        let select = format!("SELECT {} FROM {}", expressions.join(", "), quoted(name));
        Ok(Self { select, forms, key, window: Some(window).filter(|window| !window.is_empty()) })
    }

    fn query(&self, after: &[String], most_rows: u64) -> String {
        let names = Vec::from_iter(self.key.iter().map(|(_, column)| quote_name(&column.name)));
        if names.is_empty() {
            return self.select.clone();
        }
        // The server uses no index to compare whole rows.
        let condition = names.iter().zip(after).rfold(None, |rest, (name, value)| match rest {
            None => Some(format!("{name} > {value}")),
            Some(rest) => Some(format!("{name} > {value} OR ({name} = {value} AND ({rest}))")),
        });
        let (select, condition) = (&self.select, condition.as_deref().unwrap_or("TRUE"));
        format!(
            "{select} FORCE INDEX (PRIMARY) WHERE {condition} ORDER BY {} LIMIT {most_rows}",
            names.join(", ")
        )
    }

    /// Gives the number of rows, and whether more may follow.
    pub fn read(
        &self,
        reader: &mut Connection,
        cursor: &mut Cursor,
        most_rows: u64,
        shape: &Shape,
        events: &mut Transaction,
        show_progress: impl Fn(u64),
    ) -> Result<(u64, bool), SqlError> {
        let (mut found, mut logged, mut scratch, mut whole) = (0, 0, Vec::new(), Vec::new());
        reader.start_query(self.query(&cursor.after, most_rows))?;
        while let Some(fields) = reader.next_row()? {
            found += 1;
            if found == most_rows {
                let value = |place| fields.clone().nth(place).flatten().unwrap_or_default();
                cursor.after =
                    self.key.iter().map(|(place, column)| key_literal(column, value(*place))).collect();
            }
            if let Some(window) = &self.window {
                whole.clear();
                self.write(&mut RowWriter::new(&mut whole), fields, &mut scratch)?;
                let Some(latest) = window.latest(&whole) else { continue };
                events.read(shape, |row| {
                    latest.for_each(|value| row.push(value));
                    Ok(())
                })?;
            } else {
                events.read(shape, |row| self.write(row, fields, &mut scratch))?;
            }
            logged += 1;
            if logged % PROGRESS_EVERY_ROWS == 0 {
                show_progress(logged);
            }
        }
        Ok((logged, !self.key.is_empty() && found == most_rows))
    }

    #[inline]
    fn write(&self, row: &mut RowWriter<'_>, mut fields: Fields<'_>, scratch: &mut Vec<u8>) -> Result<()> {
        let write = |form: &TextForm| match fields.next()? {
            Some(value) => form.push(row, value, scratch),
            None => {
                row.push(Value::Null);
                Some(())
            }
        };
        self.forms.iter().try_for_each(write).ok_or_else(|| unexpected("a value"))
    }
}
