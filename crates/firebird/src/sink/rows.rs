//! Writes rows, each with one run of a prepared statement, and without waiting in between.

use std::collections::HashMap;

use rowcast_apply::{Failure, Field, Layout, Outcome, Updates};
use rowcast_model::{Error, Result, Row, Value, quote_identifier};
use rowcast_sites as shared;

use super::{FirebirdTarget, judged};
use crate::catalog::{Column, FieldType, insert_sql};
use crate::lookup::{has_key, is_comparable};
use crate::names::{digest, find, joined};
use crate::triggers::{generator_of, raise_generator};
use crate::values::Codec;
use crate::wire::{Datum, TICK_MICROS};

pub struct Table {
    pub(super) quoted: String,
    /// In the layout's order.
    pub(super) slots: Vec<Slot>,
    pub(super) key: Vec<usize>,
    /// All that are not computed, the target's own too.
    stored: Vec<Column>,
    pub refuses_duplicates: bool,
}

pub(super) struct Slot {
    pub codec: Codec,
    pub generator: Option<String>,
    field: Field,
}

impl Slot {
    fn encode(&self, value: Value<'_>) -> Outcome<Datum> {
        self.encode_shared(self.field.portable(value))
    }

    fn encode_shared(&self, mut value: shared::Value) -> Outcome<Datum> {
        // The time of a soft delete is Rowcast's own, so it may be cut to what Firebird keeps.
        if let (None, shared::Value::Text(time)) = (&self.field.source, &mut value)
            && let Some((point, zone)) = time.find('.').zip(time.find('+'))
        {
            time.replace_range(zone.min(point + 7 - TICK_MICROS.ilog10() as usize)..zone, "");
        }
        self.codec
            .encode(&value)
            .ok_or_else(|| Failure::Refused(rowcast_apply::unfit_value(self.codec.cannot_hold(&value))))
    }
}

impl Table {
    pub(super) fn written(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|&place| !self.slots[place].codec.column.is_computed).collect()
    }

    pub(super) fn columns<'a>(&'a self, places: &'a [usize]) -> impl Iterator<Item = &'a Column> + Clone {
        places.iter().map(|&place| &self.slots[place].codec.column)
    }

    pub(super) fn insert_sql(&self) -> String {
        insert_sql(&self.quoted, self.columns(&self.written()))
    }

    /// The key's columns that `=` compares loosely: without trailing spaces or zeros, or in any case.
    fn loose_parts(&self) -> impl Iterator<Item = (usize, u32)> {
        self.key.iter().filter_map(|&place| match self.slots[place].codec.column.kind {
            FieldType::Char { chars }
            | FieldType::Varchar { chars }
            | FieldType::Varbinary { bytes: chars } => Some((place, chars)),
            _ => None,
        })
    }

    /// The columns whose values `has_key` takes.
    fn key_parameters(&self) -> Vec<usize> {
        self.key.iter().copied().chain(self.loose_parts().map(|(place, _)| place)).collect()
    }

    /// Only the very same key counts, so that two rows of the source never become one.
    fn has_key(&self) -> String {
        let is_same = |(place, length): (usize, u32)| {
            let codec = &self.slots[place].codec;
            let charset = codec.column.charset.as_deref().unwrap_or("OCTETS");
            let exact = |value: &str| {
                format!(
                    "(CAST({value} AS VARCHAR({length}) CHARACTER SET {charset}) COLLATE {charset}) || '.'"
                )
            };
            let own = match codec.column.kind {
                FieldType::Char { .. } => format!("TRIM(TRAILING FROM t.{})", codec.quoted()),
                _ => format!("t.{}", codec.quoted()),
            };
            format!(" AND {} = {}", exact(&own), exact("?"))
        };
        has_key(self.key_codecs()) + &joined(self.loose_parts().map(is_same), "")
    }

    fn key_codecs(&self) -> impl Iterator<Item = &Codec> {
        self.key.iter().map(|&place| &self.slots[place].codec)
    }

    fn encode(&self, places: &[usize], row: &Row<'_>) -> Outcome<Vec<Datum>> {
        let values = Vec::from_iter(row.clone());
        places
            .iter()
            .map(|&place| self.slots[place].encode(values.get(place).copied().unwrap_or(Value::Null)))
            .collect()
    }

    /// The same for two rows just if their values are.
    pub(super) fn image(&self, places: &[usize], row: &[Datum]) -> String {
        let values =
            places.iter().zip(row).map(|(&place, datum)| self.slots[place].codec.decode(datum.clone()));
        digest(&postcard::to_stdvec(&Vec::from_iter(values)).unwrap_or_default())
    }

    /// The written columns, and then the row's physical address.
    pub(super) fn scan_sql(&self, table: &str) -> String {
        format!(
            "SELECT {}, t.RDB$DB_KEY FROM {table} t",
            joined(self.columns(&self.written()).map(|column| column.selected("t.")), ", ")
        )
    }

    /// The statement that marks rows as deleted, and its first parameter.
    pub(super) fn marking(&self, condition: &str, time: &str) -> Result<(String, Datum)> {
        let marker = self.slots.last().ok_or_else(|| Error::failed("the table has no column"))?;
        let name = marker.codec.quoted();
        let sql = format!("UPDATE {} t SET {name} = ? WHERE t.{name} IS NULL AND {condition}", self.quoted);
        Ok((sql, marker.encode_shared(shared::Value::Text(time.into()))?))
    }
}

impl FirebirdTarget {
    pub(super) fn open_table(&mut self, layout: &Layout) -> Result<Table> {
        let mut relation = self.existing(&layout.name.table)?;
        let triggers = self.require_writable(&relation.name)?;
        let slot = |field: &Field| {
            let place = find(&field.name, relation.columns.iter().map(|column| column.name.as_str()))
                .ok_or_else(|| {
                    Error::failed(format!("it has lost the column {:?}", field.name))
                        .with_fix("start the sink again, which adds it, and take a snapshot of the table")
                })?;
            let column = &relation.columns[place];
            let generator = generator_of(column, &triggers).map(String::from);
            Ok(Slot {
                codec: Codec::new(column, field.kind, self.connection.charset)?,
                generator,
                field: field.clone(),
            })
        };
        let slots = layout.fields.iter().map(slot).collect::<Result<Vec<_>>>()?;
        let is_in_key = |&part: &usize| {
            layout.key.iter().any(|&place| slots[place].codec.column == relation.columns[part])
        };
        let refuses_duplicates = !relation.key.is_empty() && relation.key.iter().all(is_in_key);
        relation.columns.retain(|column| !column.is_computed);
        Ok(Table {
            quoted: quote_identifier(&relation.name),
            slots,
            key: layout.key.clone(),
            stored: relation.columns,
            refuses_duplicates,
        })
    }

    fn advance_generators(&mut self, table: &Table, places: &[usize], rows: &[Vec<Datum>]) -> Result<()> {
        for (index, &place) in places.iter().enumerate() {
            let Some(generator) = &table.slots[place].generator else { continue };
            if let Some(highest) = rows.iter().filter_map(|row| row[index].integer()).max() {
                raise_generator(&mut self.connection, generator, highest)?;
            }
        }
        Ok(())
    }

    pub(super) fn insert_rows(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        let places = table.written();
        let rows = rows.iter().map(|row| table.encode(&places, row)).collect::<Outcome<Vec<_>>>()?;
        self.connection.execute_all(&table.insert_sql(), &rows).map_err(judged)?;
        Ok(self.advance_generators(table, &places, &rows)?)
    }

    pub(super) fn update_rows(&mut self, table: &Table, updates: &Updates<'_>) -> Outcome<Vec<usize>> {
        let (mut set, key) = (updates.columns.to_vec(), table.key_parameters());
        set.retain(|&place| !table.slots[place].codec.column.is_computed);
        if set.is_empty() {
            set.extend(table.key.first());
        }
        let row = |update: &rowcast_apply::Update<'_>| {
            Ok([table.encode(&set, &update.after)?, table.encode(&key, &update.before)?].concat())
        };
        let rows = updates.rows.iter().map(row).collect::<Outcome<Vec<_>>>()?;
        self.advance_generators(table, &set, &rows)?;
        if updates.all_at_once {
            return self.replace_rows(table, &set, rows);
        }
        let settings = table
            .columns(&set)
            .map(|column| format!("{} = {}", quote_identifier(&column.name), column.placeholder()));
        let sql =
            format!("UPDATE {} t SET {} WHERE {}", table.quoted, joined(settings, ", "), table.has_key());
        let counts = self
            .connection
            .count_each(&sql, &rows)
            .and_then(|counts| counts.into_iter().collect::<Result<Vec<_>, _>>());
        Ok(counts
            .map_err(judged)?
            .into_iter()
            .enumerate()
            .filter(|(_, count)| *count == 0)
            .map(|(place, _)| place)
            .collect())
    }

    /// Takes all the rows out, and puts them back changed. Each of `rows` has the new values, and then the key.
    fn replace_rows(&mut self, table: &Table, set: &[usize], rows: Vec<Vec<Datum>>) -> Outcome<Vec<usize>> {
        let from = format!("FROM {} t WHERE {}", table.quoted, table.has_key());
        let select = format!(
            "SELECT {} {from}",
            joined(table.stored.iter().map(|column| column.selected("t.")), ", ")
        );
        let targets = Vec::from_iter(
            table.columns(set).filter_map(|column| table.stored.iter().position(|own| own == column)),
        );
        let (mut missed, mut changed) = (Vec::new(), Vec::new());
        for (place, row) in rows.iter().enumerate() {
            let found = self.connection.rows(&select, &row[set.len()..]).map_err(judged)?;
            missed.extend(found.is_empty().then_some(place));
            for mut stored in found {
                targets.iter().zip(row).for_each(|(&target, value)| stored[target] = value.clone());
                changed.push(stored);
            }
        }
        let keys = Vec::from_iter(rows.iter().map(|row| &row[set.len()..]));
        self.connection.execute_all(&format!("DELETE {from}"), &keys).map_err(judged)?;
        self.connection
            .execute_all(&insert_sql(&table.quoted, table.stored.iter()), &changed)
            .map_err(judged)?;
        Ok(missed)
    }

    /// What the table cannot hold is not in it.
    pub(super) fn delete_by_key(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        let mut keys = Vec::new();
        for key in rows.iter().filter_map(|row| table.encode(&table.key_parameters(), row).ok()) {
            if is_comparable(&mut self.connection, table.key_codecs().zip(&key))? {
                keys.push(key);
            }
        }
        let sql = format!("DELETE FROM {} t WHERE {}", table.quoted, table.has_key());
        self.connection.execute_all(&sql, &keys).map_err(judged)
    }

    /// One pass over the table finds them all, and tells `'a'` from `'a '` as `=` would not.
    pub(super) fn delete_equal_rows(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        let (places, mut wanted, mut found) = (table.written(), HashMap::<String, usize>::new(), Vec::new());
        for row in rows.iter().filter_map(|row| table.encode(&places, row).ok()) {
            *wanted.entry(table.image(&places, &row)).or_default() += 1;
        }
        let scanned = self.connection.for_each(&table.scan_sql(&table.quoted), &[], |mut row| {
            if let Some(left @ 1..) = wanted.get_mut(&table.image(&places, &row)) {
                *left -= 1;
                found.push(row.split_off(places.len()));
            }
            Ok(())
        });
        scanned.map_err(Error::from)?;
        self.connection
            .execute_all(&format!("DELETE FROM {} t WHERE t.RDB$DB_KEY = ?", table.quoted), &found)
            .map_err(judged)
    }
}
