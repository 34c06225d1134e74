//! What takes a table of the target from one of the source's shapes to another.

use rowcast_model::{Column, Table};

use crate::{Dialect, Field, Layout};

/// To be done in the order of its fields. It leaves out what someone has done by hand already.
#[derive(Default)]
pub struct Alteration {
    pub dropped: Vec<String>,
    pub renamed: Vec<(String, String)>,
    /// Places in the layout.
    pub added: Vec<usize>,
    /// Each with the field as it was. A column whose type is the user's own choice keeps that.
    pub retyped: Vec<(usize, Field)>,
    pub is_rekeyed: bool,
}

impl Alteration {
    /// `present` has the target's columns. `old` is what they were last fitted to.
    pub(crate) fn between(
        old: &Table,
        new: &Table,
        layout: &Layout,
        mut present: Vec<String>,
        dialect: &'static Dialect,
    ) -> Self {
        let (mut alteration, origins) = (Self::default(), origins(old, new));
        let old_names = Vec::from_iter(old.columns.iter().map(|column| column.name.as_str()));
        let mut moves = Vec::new();
        for (place, column) in old.columns.iter().enumerate() {
            let Some(name) = find(&present, &column.name, &old_names).cloned() else { continue };
            match origins.iter().position(|origin| *origin == Some(place)).map(|now| &new.columns[now]) {
                None => alteration.dropped.push(name),
                Some(now) if now.name != column.name && now.name != name => {
                    moves.push((name, now.name.clone()))
                }
                Some(_) => {}
            }
        }
        present
            .retain(|name| !alteration.dropped.contains(name) && moves.iter().all(|(from, _)| from != name));
        present.extend(moves.iter().map(|(_, to)| to.clone()));
        alteration.renamed = match moves.len() {
            0 | 1 => moves,
            // Two columns may swap their names.
            _ => {
                let aside = |place: usize| format!("repl$renamed_{place}");
                let out = moves.iter().enumerate().map(|(place, (from, _))| (from.clone(), aside(place)));
                out.chain(moves.iter().enumerate().map(|(place, (_, to))| (aside(place), to.clone())))
                    .collect()
            }
        };
        let names = Vec::from_iter(layout.fields.iter().map(|field| field.name.as_str()));
        for (place, field) in layout.fields.iter().enumerate() {
            let before = origins.get(place).copied().flatten().map(|origin| &old.columns[origin]);
            if find(&present, &field.name, &names).is_none() {
                alteration.added.push(place);
            } else if let Some(before) =
                before.filter(|before| before.type_name != new.columns[place].type_name)
            {
                alteration.retyped.push((place, Field::new(before, dialect)));
            }
        }
        alteration.is_rekeyed = new.key.len() != old.key.len()
            || !old.key.iter().all(|&was| new.key.iter().any(|&now| origins[now] == Some(was)));
        alteration
    }

    pub(crate) fn is_empty(&self) -> bool {
        let Self { dropped, renamed, added, retyped, is_rekeyed } = self;
        dropped.is_empty() && renamed.is_empty() && added.is_empty() && retyped.is_empty() && !is_rekeyed
    }
}

/// By its exact name, or else in any letter case, as engines fold names differently.
fn find<'a>(present: &'a [String], name: &str, taken: &[&str]) -> Option<&'a String> {
    let loosely = |own: &&String| own.eq_ignore_ascii_case(name) && !taken.contains(&own.as_str());
    present.iter().find(|own| *own == name).or_else(|| present.iter().find(loosely))
}

/// For each new column, its place in the old shape.
pub(crate) fn origins(old: &Table, new: &Table) -> Vec<Option<usize>> {
    let by_id = |now: &Column| old.columns.iter().position(|was| now.id.is_some() && was.id == now.id);
    let mut origins = Vec::from_iter(new.columns.iter().map(by_id));
    let mut pair_up = |is_same: &dyn Fn(usize, usize) -> bool| {
        for (place, now) in new.columns.iter().enumerate() {
            let is_it = |&was: &usize| {
                (now.id.is_none() || old.columns[was].id.is_none())
                    && is_same(was, place)
                    && !origins.contains(&Some(was))
            };
            origins[place] = origins[place].or_else(|| (0..old.columns.len()).find(is_it));
        }
    };
    pair_up(&|was, now| old.columns[was].name == new.columns[now].name);
    // With no number to go by, a new name in an old place is a rename. A source that cannot tell either
    // takes a snapshot.
    if old.columns.len() == new.columns.len() {
        pair_up(&|was, now| was == now && old.columns[was].type_name == new.columns[now].type_name);
    }
    origins
}
