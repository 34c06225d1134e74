//! Inserts and updates in bulk, less the rows that cannot be stored as they are.

use rowcast_model::Result;
use rowcast_sites::engine::{Refusal, Write};
use rowcast_sites::{ColumnType, Row, Value};

use super::keys::{by_column, key_condition, typed, unnested};
use crate::site::link::{Access, Link};
use crate::site::relation::Mapped;
use crate::site::values::{Codec, Encoded};
use crate::wire::{Format, Parameter, SqlError};

pub const DUPLICATES: [&str; 2] = ["23505", "23P01"];

/// A row on its way, with the key's columns first.
struct Candidate<'a> {
    index: usize,
    texts: Vec<Encoded<'a>>,
}

struct Batch<'a> {
    table: &'a Mapped,
    rows: &'a [&'a Row],
    /// Each column, the key's first, with its place in a row.
    columns: Vec<(usize, &'a Codec)>,
    candidates: Vec<Candidate<'a>>,
    refusals: Vec<Refusal>,
}

/// Returns the refusals in the order of the rows.
pub fn write(link: &mut Link, table: &Mapped, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>> {
    let others = (0..table.columns.len()).filter(|place| !table.key.contains(place));
    let places = table.key.iter().copied().chain(others);
    let columns = places.filter_map(|place| Some((place, table.columns.get(place)?))).collect();
    let mut batch = Batch { table, rows, columns, candidates: Vec::new(), refusals: Vec::new() };
    batch.encode();
    (0..batch.columns.len()).try_for_each(|column| batch.rehearse(link, column))?;
    let refused = link.sift(batch.candidates.len(), |link, run| match write {
        Write::Insert => batch.insert(link, &batch.candidates[run]),
        Write::Update => batch.update(link, &batch.candidates[run]),
    })?;
    for (position, failure) in refused {
        let (index, is_duplicate) = (batch.candidates[position].index, failure.is(&DUPLICATES));
        batch.refusals.push(Refusal { index, is_duplicate, reason: reason(&failure) });
    }
    batch.refusals.sort_by_key(|refusal| refusal.index);
    Ok(batch.refusals)
}

fn reason(failure: &SqlError) -> String {
    failure.error.cause.trim_start_matches("PostgreSQL says: ").into()
}

impl<'a> Batch<'a> {
    fn value(&self, index: usize, place: usize) -> &'a Value {
        self.rows[index].get(place).unwrap_or(&Value::Null)
    }

    fn refuse(&mut self, index: usize, reason: String) {
        self.refusals.push(Refusal { index, is_duplicate: false, reason });
    }

    fn encode(&mut self) {
        self.candidates.reserve(self.rows.len());
        for index in 0..self.rows.len() {
            match self.encode_row(index) {
                Ok(texts) => self.candidates.push(Candidate { index, texts }),
                Err(reason) => self.refuse(index, reason),
            }
        }
    }

    fn encode_row(&self, index: usize) -> Result<Vec<Encoded<'a>>, String> {
        let mut texts = Vec::with_capacity(self.columns.len());
        for (column, &(place, codec)) in self.columns.iter().enumerate() {
            let value = self.value(index, place);
            let text = codec.encode(value).map_err(|_| codec.cannot_hold(value))?;
            if text.is_none() && !codec.column.is_nullable {
                return Err(format!("the column {:?} is NOT NULL, and the value is null", codec.column.name));
            }
            if column < self.table.key.len() && codec.is_predictable() {
                let stored = codec.decode(text.as_deref());
                if stored != *value {
                    return Err(codec.would_alter(value, &stored));
                }
            }
            texts.push(text);
        }
        Ok(texts)
    }

    /// Has the server read and write back the values of a column that it might change in silence.
    fn rehearse(&mut self, link: &mut Link, column: usize) -> Result<()> {
        let (place, codec) = self.columns[column];
        let is_key = column < self.table.key.len();
        if codec.is_predictable() || !(is_key || codec.kind == ColumnType::Other) {
            return Ok(());
        }
        let doubtful: Vec<(usize, &[u8])> = (self.candidates.iter())
            .filter_map(|candidate| Some((candidate.index, candidate.texts[column].as_deref()?)))
            .filter(|(_, text)| is_key || codec.column.may_alter(text))
            .collect();
        let query = format!("SELECT u.v1::{} FROM {}", codec.column.declared_type, unnested(1));
        let mut reasons = Vec::new();
        let refused = link.sift(doubtful.len(), |link, run| {
            let texts = [Parameter::texts(doubtful[run.clone()].iter().map(|(_, text)| text))];
            let (mut given, mut altered) = (doubtful[run].iter(), Vec::new());
            link.query(Access::Writing, &query, &texts, Format::Text, |mut fields| {
                let (field, Some(&(index, text))) = (fields.next().flatten(), given.next()) else {
                    return Ok(());
                };
                let (value, stored) = (self.value(index, place), codec.decode(field));
                let is_nan = |value: &Value| matches!(value, Value::Float(number) if number.is_nan());
                let is_same = stored == *value || (is_nan(value) && is_nan(&stored));
                if !is_same && (is_key || field != Some(text)) {
                    altered.push((index, codec.would_alter(value, &stored)));
                }
                Ok(())
            })?;
            reasons.append(&mut altered);
            Ok(())
        })?;
        for (position, failure) in refused {
            let index = doubtful[position].0;
            reasons.push((
                index,
                format!("{}: {}", codec.cannot_hold(self.value(index, place)), reason(&failure)),
            ));
        }
        reasons.sort();
        self.candidates.retain(|row| reasons.binary_search_by_key(&row.index, |(index, _)| *index).is_err());
        reasons.into_iter().for_each(|(index, reason)| self.refuse(index, reason));
        Ok(())
    }

    fn insert(&self, link: &mut Link, rows: &[Candidate<'_>]) -> Result<(), SqlError> {
        let mut data = Vec::new();
        for row in rows {
            for text in &row.texts {
                push_copy_text(&mut data, text.as_deref());
                data.push(b'\t');
            }
            data.pop();
            data.push(b'\n');
        }
        let names: Vec<String> = self.columns.iter().map(|(_, codec)| codec.column.quoted()).collect();
        link.plan(Access::Writing)?;
        link.copy_in(&format!("COPY {} ({}) FROM STDIN", self.table.relation.name, names.join(", ")), &data)
    }

    fn update(&self, link: &mut Link, rows: &[Candidate<'_>]) -> Result<(), SqlError> {
        let (target, condition) = (self.table.relation.own_rows(), key_condition(self.table));
        let mut run = |statement: String, columns: usize| {
            let parameters = by_column(rows.iter().map(|row| &row.texts[..]), columns);
            link.query(Access::Writing, &statement, &parameters, Format::Text, |_| Ok(()))
        };
        let others = self.columns.iter().enumerate().skip(self.table.key.len());
        // No UPDATE may set such a column. With triggers and foreign keys silent, this comes to the same.
        if others.clone().any(|(_, (_, codec))| codec.column.is_always_identity) {
            let keys = self.table.key.len();
            run(format!("DELETE FROM {target} t USING {} WHERE {condition}", unnested(keys)), keys)?;
            return self.insert(link, rows);
        }
        let settings: Vec<String> = others
            .map(|(index, (_, codec))| format!("{} = {}", codec.column.quoted(), typed(index, codec)))
            .collect();
        if settings.is_empty() {
            return Ok(());
        }
        let (settings, source) = (settings.join(", "), unnested(self.columns.len()));
        run(format!("UPDATE {target} t SET {settings} FROM {source} WHERE {condition}"), self.columns.len())
    }
}

#[inline]
pub fn push_copy_text(data: &mut Vec<u8>, text: Option<&[u8]>) {
    let Some(mut rest) = text else { return data.extend(b"\\N") };
    while let Some(special) = rest.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
        data.extend_from_slice(&rest[..special]);
        data.extend(match rest[special] {
            b'\t' => b"\\t",
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            _ => b"\\\\",
        });
        rest = &rest[special + 1..];
    }
    data.extend_from_slice(rest);
}
