//! Reads one piece of a table: the rows that follow a key, in key order.

use rowcast_capture::{Capture, SnapshotJob};
use rowcast_log::Transaction;
use rowcast_model::{Error, Result, Value, quote_identifier};
use serde::Deserialize;

use super::tables::job_name;
use crate::catalog::{Oid, TableFacts};
use crate::decode::{KeyText, TableShape, push_value};
use crate::wire::{Connection, SqlError, literal};

const PROGRESS_EVERY_ROWS: u64 = 50_000;
const MOST_REREADS: usize = 10_000;

#[derive(Deserialize)]
pub struct Cursor {
    pub after: KeyText,
    /// Rows to read again, as they moved behind `after` with a large value left out.
    pub reread: Vec<KeyText>,
}

impl Cursor {
    pub fn of(job: &SnapshotJob) -> Result<Option<Self>> {
        let parsed = job.cursor.clone().map(serde_json::from_value).transpose();
        parsed.map_err(|error| {
            Error::failed(format!("a snapshot's place in the change log cannot be read: {error}"))
        })
    }

    pub fn save_in(self, job: &mut SnapshotJob) {
        job.cursor = Some(serde_json::json!({ "after": self.after, "reread": self.reread }));
    }
}

/// Notes rows that a running snapshot must read again.
pub fn note_moves(capture: &mut Capture, moved: &[(Oid, Option<KeyText>)]) -> Result<()> {
    let mut tables: Vec<Oid> = moved.iter().map(|(table, _)| *table).collect();
    tables.sort_unstable();
    tables.dedup();
    for table in tables {
        for mut job in capture.snapshots_of(&job_name(table))? {
            let Some(mut cursor) = Cursor::of(&job)? else { continue };
            let keys: Option<Vec<KeyText>> =
                moved.iter().filter(|(oid, _)| *oid == table).map(|(_, key)| key.clone()).collect();
            match keys.filter(|keys| cursor.reread.len() + keys.len() <= MOST_REREADS) {
                Some(keys) => {
                    cursor.reread.extend(keys);
                    cursor.save_in(&mut job);
                }
                None => job.begin_again(),
            }
            capture.save_snapshot(&job)?;
        }
    }
    Ok(())
}

struct KeyColumn {
    name: String,
    type_name: String,
    /// Of the operators that order it, which our search path hides if they are an extension's.
    operator_schema: String,
}

pub struct PieceQuery {
    select: String,
    key: Vec<KeyColumn>,
}

impl PieceQuery {
    pub fn new(sql: &mut Connection, facts: &TableFacts, shape: &TableShape) -> Result<Self> {
        let table = shape.shape.table();
        let columns: Vec<_> = table.columns.iter().map(|column| quote_identifier(&column.name)).collect();
        // A domain over an enum has no operators that SQL can name, so such a key cannot be paged. Other keys are
        // cast to what lies under their domains, as old rows may break a check that is not valid.
        let key: Vec<(String, String, bool)> = sql.all(&format!(
            "SELECT json_build_array(
                 (WITH RECURSIVE under (oid, base) AS (
                      SELECT t.oid, t.typbasetype
                      UNION ALL SELECT b.oid, b.typbasetype FROM under JOIN pg_type b ON b.oid = under.base)
                  SELECT format_type(oid, -1) FROM under WHERE base = 0),
                 o.opcnamespace::regnamespace::text, t.typtype = 'd' AND o.opcintype = 'anyenum'::regtype)
             FROM pg_index i JOIN pg_class c ON c.oid = i.indrelid,
                  unnest(i.indkey::int2[], i.indclass::oid[]) WITH ORDINALITY k (attnum, class, place),
                  pg_attribute a, pg_type t, pg_opclass o
             WHERE c.oid = {} AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
               AND a.attrelid = c.oid AND a.attnum = k.attnum AND t.oid = a.atttypid AND o.oid = k.class
             ORDER BY k.place",
            facts.oid
        ))?;
        let can_page = key.len() == table.key.len() && !key.iter().any(|(_, _, is_unordered)| *is_unordered);
        let column = |(&index, (type_name, operator_schema, _)): (&usize, _)| KeyColumn {
            name: columns[index].clone(),
            type_name,
            operator_schema,
        };
        Ok(Self {
            select: format!("SELECT {} FROM {}", columns.join(", "), facts.own_rows()),
            key: table.key.iter().zip(key).filter(|_| can_page).map(column).collect(),
        })
    }

    /// Reads up to `limit` rows, or all if the table cannot be paged. Returns how many rows it read,
    /// and where to go on if there may be more.
    pub fn read(
        &self,
        sql: &mut Connection,
        shape: &TableShape,
        from: Option<Cursor>,
        limit: u64,
        piece: &mut Transaction,
        progress: &mut dyn FnMut(u64),
    ) -> Result<(u64, Option<Cursor>), SqlError> {
        let mut query = self.select.clone();
        if let Some(from) = &from {
            for keys in from.reread.chunks(100) {
                let any: Vec<_> = keys.iter().map(|key| self.all_equal(key, key.len())).collect();
                copy_rows(
                    sql,
                    &format!("{} WHERE {}", self.select, any.join(" OR ")),
                    shape,
                    piece,
                    u64::MAX,
                    &mut |_| {},
                )?;
            }
            query += &format!(" WHERE {}", self.follows(&from.after));
        }
        if self.key.is_empty() {
            return copy_rows(sql, &query, shape, piece, u64::MAX, progress);
        }
        copy_rows(
            sql,
            &format!("{query} ORDER BY {} LIMIT {limit}", self.key_list()),
            shape,
            piece,
            limit,
            progress,
        )
    }

    fn key_list(&self) -> String {
        self.key.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn value(&self, key: &KeyText, place: usize) -> String {
        format!("{}::{}", literal(key.get(place).map_or(&[][..], Vec::as_slice)), self.key[place].type_name)
    }

    fn compare(&self, key: &KeyText, place: usize, operator: &str) -> String {
        let KeyColumn { name, operator_schema, .. } = &self.key[place];
        format!("{name} OPERATOR({operator_schema}.{operator}) {}", self.value(key, place))
    }

    fn all_equal(&self, key: &KeyText, columns: usize) -> String {
        (0..columns.min(self.key.len()))
            .fold("true".into(), |all, place| all + " AND " + &self.compare(key, place, "="))
    }

    fn follows(&self, key: &KeyText) -> String {
        let places = 0..self.key.len();
        if self.key.iter().all(|column| column.operator_schema == "pg_catalog") {
            let values: Vec<_> = places.map(|place| self.value(key, place)).collect();
            return format!("({}) > ({})", self.key_list(), values.join(", "));
        }
        let ways: Vec<_> = places
            .map(|place| format!("{} AND {}", self.all_equal(key, place), self.compare(key, place, ">")))
            .collect();
        format!("{} AND ({})", self.compare(key, 0, ">="), ways.join(" OR "))
    }
}

fn copy_rows(
    sql: &mut Connection,
    query: &str,
    shape: &TableShape,
    piece: &mut Transaction,
    limit: u64,
    progress: &mut dyn FnMut(u64),
) -> Result<(u64, Option<Cursor>), SqlError> {
    let (mut rows, mut next) = (0, None);
    sql.for_each_row(query, |fields| {
        rows += 1;
        if rows % PROGRESS_EVERY_ROWS == 0 {
            progress(rows);
        }
        if rows == limit {
            let text = |&index: &usize| fields.clone().nth(index).flatten().unwrap_or_default().to_vec();
            next = Some(Cursor {
                after: shape.shape.table().key.iter().map(text).collect(),
                reread: Vec::new(),
            });
        }
        piece.read(&shape.shape, |row| {
            for (field, column) in fields.zip(&shape.types) {
                match field {
                    Some(text) => push_value(row, *column, text),
                    None => row.push(Value::Null),
                }
            }
            Ok(())
        })
    })?;
    Ok((rows, next))
}
