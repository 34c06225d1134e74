//! Some columns of a table, in the order and the forms in which their values travel.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowcast_model::{Error, Result};
use rowcast_sites::{ColumnType, Row, Value, is_same_value};

use super::catalog::{Index, Relation};
use super::column::Class;
use super::{Codec, Frame, Link, Sql, Stored, joined, refusal};
use crate::wire::{Fields, SqlError, quote_name};

pub struct View {
    pub relation: Arc<Relation>,
    pub codecs: Vec<Codec>,
    /// Places in `codecs`.
    pub key: Vec<usize>,
    /// The table, with the index that finds a key. A scan would meet the locks of other rows.
    pub by_key: String,
}

impl View {
    pub fn new<'a>(
        relation: &Arc<Relation>,
        columns: impl IntoIterator<Item = (&'a str, ColumnType)>,
        key: Vec<usize>,
    ) -> Result<Self> {
        let codec = |(name, planned)| {
            let missing = || Error::failed(format!("the table {:?} has no column {name:?}", relation.name));
            relation.column(name).map(|column| Codec::new(column, planned)).ok_or_else(missing)
        };
        let codecs = columns.into_iter().map(codec).collect::<Result<_>>()?;
        let mut view = Self { relation: relation.clone(), codecs, key, by_key: relation.quoted.clone() };
        if let Some(index) = view
            .key_index()
            .filter(|index| index.name == super::catalog::PRIMARY || super::catalog::is_own_name(&index.name))
        {
            view.by_key = format!("{} FORCE INDEX ({})", relation.quoted, quote_name(&index.name));
        }
        Ok(view)
    }

    /// A unique index of just the key's columns.
    pub fn key_index(&self) -> Option<&Index> {
        self.relation.indexes.iter().find(|index| {
            index.is_unique
                && index.columns.len() == self.key.len()
                && self.key_codecs().all(|codec| index.columns.contains(&codec.column.name))
        })
    }

    pub fn key_codecs(&self) -> impl Iterator<Item = &Codec> {
        self.key.iter().map(|&place| &self.codecs[place])
    }

    /// Those that are written. The server computes the others.
    pub fn written(&self) -> Vec<usize> {
        (0..self.codecs.len()).filter(|&place| !self.codecs[place].column.is_computed).collect()
    }

    pub fn names(&self, places: &[usize]) -> String {
        joined(places.iter().map(|&place| &self.codecs[place].column.quoted), ", ")
    }

    pub fn selected<'a>(codecs: impl IntoIterator<Item = &'a Codec>) -> String {
        joined(codecs.into_iter().map(|codec| codec.column.readable(&codec.column.quoted)), ", ")
    }

    #[inline]
    pub fn decode<'a>(codecs: impl IntoIterator<Item = &'a Codec>, fields: Fields<'_>) -> Row {
        codecs.into_iter().zip(fields).map(|(codec, field)| codec.decode(field)).collect()
    }

    /// One for each column; NULL for those outside `places`.
    #[inline]
    pub fn fit<'a>(&self, row: &'a [Value], places: &[usize]) -> Result<Vec<Stored<'a>>, String> {
        let mut stored = vec![Stored::Null; self.codecs.len()];
        for &place in places {
            let (codec, value) = (&self.codecs[place], row.get(place).unwrap_or(&Value::Null));
            stored[place] = codec.fit(value).ok_or_else(|| codec.cannot_hold(value))?;
        }
        Ok(stored)
    }

    /// `None` if no row can have that key.
    pub fn fit_key<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> Option<Vec<Stored<'a>>> {
        let key: Vec<_> =
            self.key_codecs().zip(values).map(|(codec, value)| codec.fit(value)).collect::<Option<_>>()?;
        (key.len() == self.key.len()).then_some(key)
    }

    /// Asks the server what would become of the values that only it can judge.
    pub fn require_exact(&self, link: &mut Link, rows: &[Vec<Stored<'_>>]) -> Result<(), SqlError> {
        let cells = rows.iter().flat_map(|row| self.codecs.iter().zip(row));
        let doubts = Vec::from_iter(cells.filter_map(|(codec, stored)| match stored {
            Stored::Text(text) => Some((codec, text, codec.doubt(text)?)),
            _ => None,
        }));
        let (mut unanswered, mut altered) = (doubts.iter(), None);
        let cast = link.read_each(
            Frame::list("SELECT ", ""),
            &doubts,
            |sql, (_, text, to)| _ = sql.raw("CAST(").text(text).show(format_args!(" AS {to}) AS v")),
            |fields| {
                for (field, (codec, text, _)) in fields.zip(&mut unanswered) {
                    let (sent, kind) = (Value::Text(text.to_string()), codec.column.kind());
                    let kind = if codec.column.class == Class::Json { kind } else { ColumnType::Other };
                    let back =
                        field.map_or(Value::Null, |bytes| Value::Text(String::from_utf8_lossy(bytes).into()));
                    if !is_same_value(&sent, &back, kind) {
                        altered = Some(codec.cannot_hold(&sent));
                    }
                }
                Ok(())
            },
        );
        match (cast, &doubts[..]) {
            (Err(failure), [(codec, text, _)]) if super::is_about_the_data(&failure) => {
                Err(refusal(codec.cannot_hold(&Value::Text(text.to_string()))))
            }
            (Err(failure), _) if super::is_about_the_data(&failure) => {
                let parsed = doubts.iter().filter(|(codec, ..)| codec.column.charset.is_none());
                let names = BTreeSet::from_iter(parsed.map(|(codec, ..)| format!("{:?}", codec.column.name)));
                Err(refusal(format!(
                    "the column {} cannot hold a value: {}",
                    joined(names, " or "),
                    failure.error.cause
                )))
            }
            (cast, _) => cast.and(altered.map_or(Ok(()), |reason| Err(refusal(reason)))),
        }
    }

    pub fn insert(&self, link: &mut Link, rows: &[Vec<Stored<'_>>]) -> Result<(), SqlError> {
        self.insert_with(link, rows, "")
    }

    /// Whether `upsert` is sure to change the row with the very same key, and no other.
    pub fn can_upsert(&self) -> bool {
        self.key_index().is_some_and(|index| index.is_plain)
            && self.relation.indexes.iter().filter(|index| index.is_unique).count() == 1
            && self.key_codecs().all(|codec| !codec.column.compares_loosely() && !codec.column.is_nullable)
            && self.relation.columns.len() == self.codecs.len()
    }

    /// Several times as fast as `update`.
    pub fn upsert(&self, link: &mut Link, rows: &[Vec<Stored<'_>>]) -> Result<(), SqlError> {
        let set = |place: usize| format!("{0} = VALUES({0})", self.codecs[place].column.quoted);
        self.insert_with(
            link,
            rows,
            &format!(" ON DUPLICATE KEY UPDATE {}", joined(self.written().into_iter().map(set), ", ")),
        )
    }

    fn insert_with(&self, link: &mut Link, rows: &[Vec<Stored<'_>>], tail: &str) -> Result<(), SqlError> {
        self.require_exact(link, rows)?;
        let places = self.written();
        let head = format!("INSERT INTO {} ({}) VALUES ", self.relation.quoted, self.names(&places));
        let push = |sql: &mut Sql, row: &Vec<Stored<'_>>| {
            sql.raw("(");
            places
                .iter()
                .enumerate()
                .for_each(|(nth, &place)| row[place].push(sql.raw(if nth == 0 { "" } else { "," })));
            sql.raw(")");
        };
        link.write_each(Frame::list(&head, tail), rows, push).map(drop)
    }

    /// Sets `places` of the row with each key, and says how many rows each key found.
    pub fn update(
        &self,
        link: &mut Link,
        keys: &[Vec<Stored<'_>>],
        rows: &[Vec<Stored<'_>>],
        places: &[usize],
    ) -> Result<Vec<u64>, SqlError> {
        self.require_exact(link, rows)?;
        link.write_each(Frame::STATEMENTS, keys.iter().zip(rows), |sql, (key, row)| {
            sql.raw("UPDATE ").raw(&self.by_key).raw(" SET ");
            for (nth, &place) in places.iter().enumerate() {
                row[place].push(
                    sql.raw(if nth == 0 { "" } else { "," }).raw(&self.codecs[place].column.quoted).raw("="),
                );
            }
            if let Some(Codec { column, .. }) = self.key_codecs().next().filter(|_| places.is_empty()) {
                sql.raw(&column.quoted).raw("=").raw(&column.quoted);
            }
            Self::push_same(sql.raw(" WHERE "), self.key_codecs().zip(key));
        })
    }

    pub fn delete(&self, link: &mut Link, keys: &[Vec<Stored<'_>>]) -> Result<(), SqlError> {
        let head = format!("DELETE FROM {} WHERE ", self.relation.quoted);
        if self.key_codecs().all(|codec| !codec.column.compares_loosely()) {
            return self.with_keys(link, &head, keys, "", |_| Ok(()));
        }
        let frame = Frame { head: &head, between: " OR ", tail: "" };
        link.write_each(frame, keys, |sql, key| Self::push_same(sql, self.key_codecs().zip(key))).map(drop)
    }

    /// With a statement for each key. For a list the server may scan a small table, whatever it is told, and
    /// so meet the locks of other rows.
    pub fn with_each_key(
        &self,
        link: &mut Link,
        head: &str,
        keys: &[Vec<Stored<'_>>],
        tail: &str,
        visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<(), SqlError> {
        let push = |sql: &mut Sql, key: &Vec<Stored<'_>>| {
            Self::push_equal(sql.raw(head), self.key_codecs().zip(key));
            sql.raw(tail);
        };
        link.read_each(Frame::STATEMENTS, keys, push, visit).map(drop)
    }

    /// Runs `head`, a condition that the key is among these by the server's rules, and `tail`.
    pub fn with_keys(
        &self,
        link: &mut Link,
        head: &str,
        keys: &[Vec<Stored<'_>>],
        tail: &str,
        visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<(), SqlError> {
        if let [only] = Vec::from_iter(self.key_codecs())[..]
            && keys.iter().all(|key| key[0] != Stored::Null)
        {
            let (head, tail) = (format!("{head}{} IN (", only.column.quoted), format!("){tail}"));
            let push = |sql: &mut Sql, key: &Vec<Stored<'_>>| only.push_comparable(sql, &key[0]);
            return link.read_each(Frame::list(&head, &tail), keys, push, visit).map(drop);
        }
        let push = |sql: &mut Sql, key: &Vec<Stored<'_>>| Self::push_equal(sql, self.key_codecs().zip(key));
        link.read_each(Frame { head, between: " OR ", tail }, keys, push, visit).map(drop)
    }

    /// By the server's rules.
    pub fn push_equal<'a>(sql: &mut Sql, parts: impl Iterator<Item = (&'a Codec, &'a Stored<'a>)>) {
        Self::push_conditions(sql, parts, false);
    }

    /// To the letter.
    pub fn push_same<'a>(sql: &mut Sql, parts: impl Iterator<Item = (&'a Codec, &'a Stored<'a>)>) {
        Self::push_conditions(sql, parts, true);
    }

    fn push_conditions<'a>(
        sql: &mut Sql,
        parts: impl Iterator<Item = (&'a Codec, &'a Stored<'a>)>,
        is_exact: bool,
    ) {
        for (nth, (codec, value)) in parts.enumerate() {
            let column = &codec.column;
            sql.raw(if nth == 0 { "" } else { " AND " }).raw(&column.quoted);
            match value {
                Stored::Null => _ = sql.raw(" IS NULL"),
                Stored::Text(text) if column.class == Class::Json => {
                    _ = sql.raw("=CAST(").text(text).raw(" AS JSON)")
                }
                _ => codec.push_comparable(sql.raw("="), value),
            }
            if let Stored::Text(text) = value
                && is_exact
                && column.compares_loosely()
            {
                sql.raw(" AND ").raw(&column.exact(&column.quoted)).raw("=").bytes(text.as_bytes());
            }
        }
    }
}
