//! Foreign keys, which the server does not check during an apply, as it could only do so row by row.

use std::collections::{BTreeMap, HashMap, HashSet};

use rowcast_model::Result;
use rowcast_sites::engine::Refusal;
use rowcast_sites::{Key, Row, Value};

use super::MysqlSite;
use super::rows::Locking;
use crate::store::{Codec, Frame, Link, Sql, Stored, View};
use crate::wire::SqlError;

/// Some values of a foreign key's columns, each with the places of the rows that have them.
type Tuples = BTreeMap<Key, (Row, Vec<usize>)>;

fn add(tuples: &mut Tuples, values: Row, place: usize) {
    if !values.contains(&Value::Null) {
        tuples.entry(Key::of(&values)).or_insert((values, Vec::new())).1.push(place);
    }
}

fn refuse(tuples: &Tuples, is_refused: impl Fn(&Key) -> bool, reason: &str) -> Vec<Refusal> {
    let places = tuples.iter().filter(|(key, _)| is_refused(key)).flat_map(|(_, (_, places))| places);
    places.map(|&index| Refusal { index, is_duplicate: false, reason: reason.into() }).collect()
}

/// Those that some row of the view has in its columns.
fn present(
    link: &mut Link,
    view: &View,
    tuples: &Tuples,
    locking: Locking<'_>,
) -> Result<HashSet<Key>, SqlError> {
    let (keys, stored): (Vec<&Key>, Vec<_>) =
        tuples.iter().filter_map(|(key, (values, _))| Some((key, view.fit_key(values)?))).unzip();
    let (table, mut found) = (&view.by_key, HashSet::new());
    let head = format!("SELECT DISTINCT {} FROM {table} WHERE ", View::selected(&view.codecs));
    locking.read(link, view, &head, &stored, |fields| {
        found.insert(Key::of(&View::decode(&view.codecs, fields)));
        Ok(())
    })?;
    // The server may take another spelling for the same.
    if view.codecs.iter().any(|codec| !codec.column.is_whole_number()) {
        let doubtful = Vec::from_iter((0..keys.len()).filter(|&place| !found.contains(keys[place])));
        let push = |sql: &mut Sql, place: usize| {
            View::push_equal(
                sql.show(format_args!("SELECT {place} FROM {table} WHERE ")),
                view.codecs.iter().zip(&stored[place]),
            );
            sql.raw(" LIMIT 1").raw(locking.clause);
        };
        link.read_each(Frame::STATEMENTS, doubtful, push, |mut row| {
            found.extend(keys.get(row.number::<usize>()?).copied().cloned());
            Ok(())
        })?;
    }
    Ok(found)
}

impl MysqlSite {
    /// Those columns of a table, in the forms of `like`.
    fn columns_of(&mut self, table: &str, names: &[String], like: &[Codec]) -> Result<Option<View>> {
        let columns = names.iter().zip(like).map(|(name, codec)| (name.as_str(), codec.planned));
        self.find(table)?
            .map(|relation| View::new(&relation, columns, (0..names.len()).collect()))
            .transpose()
    }

    pub(super) fn find_orphans(
        &mut self,
        view: &View,
        keys: &[&Key],
        stored: &[Vec<Stored<'_>>],
    ) -> Result<Vec<Refusal>> {
        let places: HashMap<&Key, usize> = keys.iter().copied().zip(0..).collect();
        let sharing = if self.link.sql.server.is_mariadb { " LOCK IN SHARE MODE" } else { " FOR SHARE" };
        let mut refusals = Vec::new();
        for reference in self.foreign_keys()?.iter().filter(|reference| reference.child == view.relation.name)
        {
            let key = &reference.key;
            let own = Vec::from_iter(
                key.columns.iter().filter_map(|name| view.relation.column(name)).map(Codec::plain),
            );
            let Some(parent) = self.columns_of(&key.parent, &key.parent_columns, &own)? else { continue };
            let (codecs, mut tuples) = (|| view.key_codecs().chain(&own), Tuples::new());
            let head = format!("SELECT {} FROM {} WHERE ", View::selected(codecs()), view.by_key);
            view.with_keys(&mut self.link, &head, stored, "", |fields| {
                let mut row = View::decode(codecs(), fields);
                let values = row.split_off(view.key.len().min(row.len()));
                places.get(&Key::of(&row)).inspect(|place| add(&mut tuples, values, **place));
                Ok(())
            })?;
            let found =
                self.without_queueing(sharing, |link, locking| present(link, &parent, &tuples, locking))?;
            let reason =
                format!("the foreign key {:?} refers to a row that {:?} lacks", reference.name, key.parent);
            refusals.extend(refuse(&tuples, |tuple| !found.contains(tuple), &reason));
        }
        Ok(refusals)
    }

    /// The rows were locked, so no new child of theirs is on its way.
    pub(super) fn find_missed_parents(&mut self, view: &View, former_rows: &[&Row]) -> Result<Vec<Refusal>> {
        let mut refusals = Vec::new();
        for reference in
            self.foreign_keys()?.iter().filter(|reference| reference.key.parent == view.relation.name)
        {
            let key = &reference.key;
            let place = |name: &String| {
                view.codecs.iter().position(|codec| codec.column.name.eq_ignore_ascii_case(name))
            };
            let Some(places) = key.parent_columns.iter().map(place).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let own = Vec::from_iter(places.iter().map(|&place| view.codecs[place].clone()));
            let parent = self.columns_of(&key.parent, &key.parent_columns, &own)?;
            let Some((parent, child)) = parent.zip(self.columns_of(&reference.child, &key.columns, &own)?)
            else {
                continue;
            };
            let mut tuples = Tuples::new();
            for (index, row) in former_rows.iter().enumerate() {
                add(
                    &mut tuples,
                    places.iter().map(|&place| row.get(place).cloned().unwrap_or(Value::Null)).collect(),
                    index,
                );
            }
            let remaining = present(&mut self.link, &parent, &tuples, Locking::NONE)?;
            tuples.retain(|tuple, _| !remaining.contains(tuple));
            let missed = present(&mut self.link, &child, &tuples, Locking::NONE)?;
            let reason = format!(
                "rows of {:?} still refer to it, by the foreign key {:?}",
                reference.child, reference.name
            );
            refusals.extend(refuse(&tuples, |tuple| missed.contains(tuple), &reason));
        }
        Ok(refusals)
    }
}
