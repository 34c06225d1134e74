//! The past of a row, from the journal, the ledger and the archives.

use std::cmp::Reverse;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rowcast_model::{Error, ErrorKind, Result, nearest};
use serde::Serialize;

use super::{lookup, read_row};
use crate::edge::Edge;
use crate::engine::{Archived, ChangeQuery, Database, JournalRow, LedgerRow, Purpose, RowName, Shelf};
use crate::held::{self, Held};
use crate::site::{look, transact};
use crate::{ColumnShape, ColumnType, Key, Plan, SiteId, Table, Value, canonical};

/// A change, where it was found, and the neighbours that have committed it.
pub struct Sighting {
    pub change: JournalRow,
    pub shelf: Shelf,
    pub ledger: Vec<LedgerRow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Possession {
    /// It has sent or acknowledged the last change.
    Has,
    Pending,
    /// Direction or routing keeps the row from it.
    NotRouted,
}

pub struct RowHistory {
    pub site: SiteId,
    /// A JSON object.
    pub row: Option<String>,
    /// The newest first.
    pub changes: Vec<Sighting>,
    /// None for a row that the site has never heard of.
    pub neighbours: Vec<(SiteId, Possession)>,
}

/// `key` has a text for each column of the primary key. `archive` is the site's separate one.
pub fn row_history(
    db: &mut dyn Database,
    archive: Option<&mut dyn Database>,
    table: &str,
    key: &[String],
    limit: usize,
) -> Result<RowHistory> {
    let (mut history, plan, (replid, replgrpid)) = look(db, |db, site| {
        let table = planned(&site.plan, table)?;
        let key = typed_key(table, key)?;
        let (spelt, mut changes) = (db.replid_of(table, &key)?, Vec::new());
        for shelf in [Shelf::Journal, Shelf::Archive] {
            changes.extend(find(db, &site.plan, table, (&spelt.0, spelt.1), shelf, limit)?);
        }
        changes.sort_by_key(|sighting| Reverse(sighting.change.id));
        let held = held::load(db, table.id, &[&key])?.pop().flatten();
        let neighbours = site.edges.iter().filter_map(|(&peer, edge)| {
            Some((peer, possession((peer, edge), table, changes.first(), held.as_ref())?))
        });
        let (neighbours, row) = (neighbours.collect(), read_row(db, table, &key)?);
        Ok((RowHistory { site: site.id(), row, changes, neighbours }, site.plan.clone(), spelt))
    })?;
    if let Some(archive) = archive {
        let (table, shelf) = (planned(&plan, table)?, Shelf::Separate(history.site));
        let older = transact(archive, Purpose::Look, |db| {
            find(db, &plan, table, (&replid, replgrpid), shelf, limit)
        })?;
        history.changes.extend(older);
        history.changes.sort_by_key(|sighting| Reverse(sighting.change.id));
        // A change that is being moved is in both for a moment.
        history.changes.dedup_by(|a, b| a.change == b.change);
    }
    history.changes.truncate(limit);
    Ok(history)
}

/// As a JSON object, whose text is the same at all sites that have the same values.
pub fn row_now(db: &mut dyn Database, table: &str, key: &[String]) -> Result<Option<String>> {
    look(db, |db, site| {
        let table = planned(&site.plan, table)?;
        read_row(db, table, &typed_key(table, key)?)
    })
}

/// The newest changes of any row, each with its key as `row_history` takes it, if that can be told.
pub fn recent_changes(db: &mut dyn Database, limit: usize) -> Result<Vec<(Sighting, Option<Vec<String>>)>> {
    look(db, |db, site| {
        let mut found = Vec::new();
        for journal in &site.plan.journals {
            for shelf in [Shelf::Journal, Shelf::Archive] {
                found.extend(sightings(
                    ChangeQuery { journal, shelf, row: None, limit }.find(lookup(db)?)?,
                    shelf,
                ));
            }
        }
        found.sort_by_key(|sighting| Reverse((sighting.change.modified, sighting.change.id)));
        let with_key = |sighting: Sighting| {
            let table = site.plan.table_of_change(&sighting.change.table_name);
            let key =
                table.and_then(|table| key_texts(&db.key_of_change(table, &sighting.change).ok()?).ok());
            (sighting, key)
        };
        Ok(found.into_iter().take(limit).map(with_key).collect())
    })
}

fn find(
    db: &mut dyn Database,
    plan: &Plan,
    table: &Table,
    (replid, replgrpid): (&str, i64),
    shelf: Shelf,
    limit: usize,
) -> Result<Vec<Sighting>> {
    let mut found = Vec::new();
    for (journal, name) in plan.journal(&table.journal).into_iter().cycle().zip(plan.names_of(table)) {
        let row = Some(RowName { table: name, replid, replgrpid });
        found.extend(sightings(ChangeQuery { journal, shelf, row, limit }.find(lookup(db)?)?, shelf));
    }
    // Some engines ignore trailing spaces.
    found.retain(|sighting| sighting.change.replid == replid);
    Ok(found)
}

fn sightings(Archived { changes, ledger }: Archived, shelf: Shelf) -> impl Iterator<Item = Sighting> {
    changes.into_iter().map(move |change| {
        let ledger = ledger.iter().filter(|entry| entry.id == change.id).copied().collect();
        Sighting { change, shelf, ledger }
    })
}

fn possession(
    (peer, edge): (SiteId, &Edge),
    table: &Table,
    last: Option<&Sighting>,
    held: Option<&Held>,
) -> Option<Possession> {
    // The journal knows of a change before the row's version does.
    let (came_from_there, address, is_acknowledged) = match (last, held) {
        (Some(Sighting { change, shelf: Shelf::Journal, ledger }), _) => {
            (change.from == peer, change.address, ledger.iter().any(|entry| entry.destination == peer))
        }
        (_, Some(held)) => (
            held.source == Some(peer),
            held.version.address,
            held.cut <= edge.acknowledged_cut(&table.journal),
        ),
        (_, None) => return None,
    };
    Some(match edge.carries(table) && edge.leads_to(address) {
        _ if came_from_there => Possession::Has,
        false => Possession::NotRouted,
        true if is_acknowledged => Possession::Has,
        true => Possession::Pending,
    })
}

fn planned<'a>(plan: &'a Plan, name: &str) -> Result<&'a Table> {
    plan.table_of_change(name).ok_or_else(|| {
        let fix = nearest(name, plan.tables.iter().map(Table::name))
            .map_or("check the name".into(), |meant| format!("did you mean {meant:?}?"));
        Error::new(ErrorKind::NotFound, format!("no table {name:?} is replicated")).with_fix(fix)
    })
}

fn typed_key(table: &Table, texts: &[String]) -> Result<Key> {
    let columns = Vec::from_iter(table.shape.key.iter().map(|&place| &table.shape.columns[place]));
    if columns.len() != texts.len() {
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
        return Err(Error::usage(format!("the key of {:?} is ({names})", table.name()))
            .with_fix("give one value for each of those columns"));
    }
    Ok(Key::of(&Vec::from_iter(
        columns.into_iter().zip(texts).map(|(column, text)| typed_value(column, text)),
    )))
}

fn typed_value(column: &ColumnShape, text: &str) -> Value {
    let special = match column.kind {
        ColumnType::Binary => BASE64.decode(text).ok().map(Value::Binary),
        ColumnType::Any => text.parse().ok().map(Value::Integer),
        _ => None,
    };
    special.unwrap_or_else(|| canonical(&Value::Text(text.into()), column.kind).into_owned())
}

pub(super) fn key_texts(key: &Key) -> Result<Vec<String>> {
    let text = |value| match value {
        Value::Null => String::new(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Text(text) => text,
        Value::Binary(bytes) | Value::RawText(bytes) => BASE64.encode(bytes),
    };
    Ok(key.values()?.into_iter().map(text).collect())
}
