//! Writes rows to one table.

use std::sync::Arc;

use rowcast_apply::{Field, Layout, Updates};
use rowcast_model::{Result, Row};
use rowcast_sites::Value;

use crate::store::catalog::Relation;
use crate::store::{Codec, Frame, Link, Sql, Stored, View, refusal};
use crate::wire::SqlError;

/// Rows are converted this many at a time, which bounds the memory that they take.
const RUN_ROWS: usize = 4000;

pub struct Table {
    pub view: View,
    fields: Vec<Field>,
    has_marker: bool,
}

type Values = Vec<Value>;

fn fit_all<'a>(view: &View, rows: &'a [Values], places: &[usize]) -> Result<Vec<Vec<Stored<'a>>>, SqlError> {
    rows.iter().map(|row| view.fit(row, places).map_err(refusal)).collect()
}

impl Table {
    pub fn new(relation: &Arc<Relation>, layout: &Layout) -> Result<Self> {
        let columns = layout.fields.iter().map(|field| (field.name.as_str(), field.kind));
        Ok(Self {
            view: View::new(relation, columns, layout.key.clone())?,
            fields: layout.fields.clone(),
            has_marker: layout.has_marker(),
        })
    }

    /// With no index, each row costs a read of the table.
    pub fn with_patience<T>(&self, link: &mut Link, work: impl FnOnce(&mut Link) -> T) -> T {
        if self.view.key_index().is_some() { work(link) } else { link.patiently(work) }
    }

    fn values(&self, row: &Row<'_>) -> Values {
        self.fields.iter().zip(row.clone()).map(|(field, value)| field.portable(value)).collect()
    }

    fn key_of<'a>(&self, row: &'a Values) -> Option<Vec<Stored<'a>>> {
        self.view.fit_key(self.view.key.iter().filter_map(|&place| row.get(place)))
    }

    pub fn insert(&self, link: &mut Link, rows: &[Row<'_>]) -> Result<(), SqlError> {
        rows.chunks(RUN_ROWS).try_for_each(|rows| {
            let rows = Vec::from_iter(rows.iter().map(|row| self.values(row)));
            self.view.insert(link, &fit_all(&self.view, &rows, &self.view.written())?)
        })
    }

    pub fn delete(&self, link: &mut Link, rows: &[Row<'_>]) -> Result<(), SqlError> {
        rows.chunks(RUN_ROWS).try_for_each(|rows| {
            let rows = Vec::from_iter(rows.iter().map(|row| self.values(row)));
            if !self.view.key.is_empty() {
                return self
                    .view
                    .delete(link, &Vec::from_iter(rows.iter().filter_map(|row| self.key_of(row))));
            }
            let places = self.view.written();
            let push = |sql: &mut Sql, row: Vec<Stored<'_>>| {
                sql.raw("DELETE FROM ").raw(&self.view.relation.quoted).raw(" WHERE ");
                View::push_same(sql, places.iter().map(|&place| (&self.view.codecs[place], &row[place])));
                sql.raw(" LIMIT 1");
            };
            link.write_each(
                Frame::STATEMENTS,
                rows.iter().filter_map(|row| self.view.fit(row, &places).ok()),
                push,
            )
            .map(drop)
        })
    }

    pub fn update(&self, link: &mut Link, updates: &Updates<'_>) -> Result<Vec<usize>, SqlError> {
        let view = &self.view;
        let places = Vec::from_iter(
            updates.columns.iter().copied().filter(|&place| !view.codecs[place].column.is_computed),
        );
        let is_whole = updates.columns.len() + view.key.len() == self.fields.len()
            && !view.key.iter().any(|part| updates.columns.contains(part))
            && !(self.has_marker && updates.columns.len() == 1);
        let can_upsert = is_whole && view.can_upsert();
        let run_rows = if updates.all_at_once { updates.rows.len().max(1) } else { RUN_ROWS };
        let mut missed = Vec::new();
        for (run, start) in updates.rows.chunks(run_rows).zip((0..).step_by(run_rows)) {
            let afters = Vec::from_iter(run.iter().map(|update| self.values(&update.after)));
            // A whole row that finds none to update would be inserted next.
            if can_upsert {
                view.upsert(link, &fit_all(view, &afters, &view.written())?)?;
                continue;
            }
            let befores = Vec::from_iter(run.iter().map(|update| self.values(&update.before)));
            let findable = befores.iter().zip(fit_all(view, &afters, &places)?).enumerate();
            let (indexes, (keys, rows)): (Vec<usize>, (Vec<_>, Vec<_>)) = findable
                .filter_map(|(index, (before, row))| Some((index, (self.key_of(before)?, row))))
                .unzip();
            let counts = match updates.all_at_once {
                true => self.replace(link, &keys, &rows, &places)?,
                false => view.update(link, &keys, &rows, &places)?,
            };
            let mut found = indexes
                .iter()
                .zip(counts)
                .filter(|(_, count)| *count > 0)
                .map(|(index, _)| *index)
                .peekable();
            missed.extend(
                (0..run.len()).filter(|index| found.next_if_eq(index).is_none()).map(|index| start + index),
            );
        }
        Ok(missed)
    }

    /// As `View::update`, but takes all the rows out before any goes back.
    fn replace(
        &self,
        link: &mut Link,
        keys: &[Vec<Stored<'_>>],
        rows: &[Vec<Stored<'_>>],
        places: &[usize],
    ) -> Result<Vec<u64>, SqlError> {
        let relation = &self.view.relation;
        let whole = View::new(
            relation,
            relation.stored_columns().map(|column| (column.name.as_str(), column.kind())),
            Vec::new(),
        )?;
        let (selected, mut held, mut counts) =
            (View::selected(&whole.codecs), Vec::new(), vec![0; keys.len()]);
        let push = |sql: &mut Sql, (index, key): (usize, &Vec<Stored<'_>>)| {
            sql.show(format_args!("SELECT {index}, {selected} FROM {} WHERE ", self.view.by_key));
            View::push_same(sql, self.view.key_codecs().zip(key));
            sql.raw(" FOR UPDATE");
        };
        link.read_each(Frame::STATEMENTS, keys.iter().enumerate(), push, |mut fields| {
            let index = fields.number::<usize>()?.min(keys.len() - 1);
            counts[index] += 1;
            held.push((index, View::decode(&whole.codecs, fields)));
            Ok(())
        })?;
        let new_place = |codec: &Codec| {
            places.iter().copied().find(|&place| self.view.codecs[place].column.name == codec.column.name)
        };
        let new_places = Vec::from_iter(whole.codecs.iter().map(new_place));
        let kept = Vec::from_iter((0..new_places.len()).filter(|&place| new_places[place].is_none()));
        let mut patched = Vec::new();
        for (index, old) in &held {
            let mut row = whole.fit(old, &kept).map_err(refusal)?;
            for (value, place) in row.iter_mut().zip(&new_places) {
                place.inspect(|&place| *value = rows[*index][place].clone());
            }
            patched.push(row);
        }
        self.view.delete(link, keys)?;
        whole.insert(link, &patched).map(|()| counts)
    }
}
