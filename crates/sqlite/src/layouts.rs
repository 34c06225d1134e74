//! A layout is one generation of a table's triggers. Journal entries name theirs, so they can be read
//! whatever has become of the table since.

use std::collections::HashMap;
use std::rc::Rc;

use rowcast_log::{Shape, TableKey, Writer};
use rowcast_model::{Filter, Row, RowWriter, Value};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::failure::{Failure, Outcome};
use crate::schema::{Definition, table_name};

#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub table: Definition,
    pub origin: Origin,
    /// Why the table's rows may have changed with no entry before this layout began.
    pub missed: Option<String>,
    /// Whether the triggers that it replaces fitted the table to the last.
    #[serde(default)]
    pub is_seamless: bool,
    /// The table's last name, if it has been renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_name: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Created,
    /// The table was there, but no reader wanted it.
    Wanted,
    Replaces {
        layout: i64,
        is_reshaped: bool,
    },
}

impl Layout {
    fn parse(json: &str) -> Outcome<Self> {
        let layout: Self = serde_json::from_str(json)?;
        if layout.table.is_sound() { Ok(layout) } else { Err(Failure::damaged("a layout makes no sense")) }
    }

    /// The layouts whose triggers should be in place now.
    pub fn all_live(database: &Database) -> Outcome<Vec<(i64, Self)>> {
        let sql = "SELECT id, layout FROM main.rowcast_layouts WHERE retired_at IS NULL";
        let rows: Vec<(i64, String)> = database.list(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        rows.into_iter().map(|(id, json)| Ok((id, Self::parse(&json)?))).collect()
    }

    pub fn save(&self, database: &Database) -> Outcome<i64> {
        database
            .run("INSERT INTO main.rowcast_layouts(layout) VALUES (?1)", [serde_json::to_string(self)?])?;
        Ok(database.last_insert_rowid())
    }

    /// Only for a change that leaves the meaning of its entries as it is.
    pub fn overwrite(&self, database: &Database, id: i64) -> Outcome<()> {
        let sql = "UPDATE main.rowcast_layouts SET layout = ?2 WHERE id = ?1";
        database.run(sql, params![id, serde_json::to_string(self)?]).map(drop)
    }

    /// Notes that no entry past `position` is of this layout.
    pub fn retire(database: &Database, id: i64, position: i64) -> Outcome<()> {
        database
            .run("UPDATE main.rowcast_layouts SET retired_at = ?2 WHERE id = ?1", [id, position])
            .map(drop)
    }

    /// The newest layout always stays, so that no id is used twice.
    pub fn purge_before(database: &Database, position: i64) -> Outcome<()> {
        let sql = "DELETE FROM main.rowcast_layouts
                   WHERE retired_at < ?1 AND id < (SELECT max(id) FROM main.rowcast_layouts)";
        database.run(sql, [position]).map(drop)
    }
}

/// A layout of a table that this reader captures.
pub struct Captured {
    pub id: i64,
    pub layout: Layout,
    pub shape: Shape,
    /// For each column, its place in the key.
    key_places: Vec<Option<usize>>,
}

impl Captured {
    pub fn table(&self) -> &Definition {
        &self.layout.table
    }

    /// Writes an entry's values in the table's order. Those that it lacks are absent.
    pub fn write_row(&self, journaled: &[u8], row: &mut RowWriter) {
        let mut rest = Row::new(journaled).skip(self.table().key.len());
        for place in &self.key_places {
            let value = match place {
                Some(place) => Row::new(journaled).nth(*place),
                None => rest.next(),
            };
            row.push(value.unwrap_or(Value::Absent));
        }
    }
}

/// The layouts that this reader has met.
pub struct Layouts {
    pub filter: Filter,
    /// `None` for a table outside the filter.
    known: HashMap<i64, Option<Rc<Captured>>>,
    /// The layout of each table, as of the schema last verified.
    live: HashMap<String, i64>,
}

impl Layouts {
    pub fn new(filter: Filter) -> Self {
        Self { filter, known: HashMap::new(), live: HashMap::new() }
    }

    pub fn get(
        &mut self,
        database: &Database,
        writer: &mut Writer,
        id: i64,
    ) -> Outcome<Option<Rc<Captured>>> {
        if let Some(known) = self.known.get(&id) {
            return Ok(known.clone());
        }
        let json: Option<String> =
            database.find("SELECT layout FROM main.rowcast_layouts WHERE id = ?1", [id])?;
        let layout = Layout::parse(&json.ok_or_else(|| Failure::damaged("a layout is gone"))?)?;
        let table = &layout.table;
        let key_places =
            (0..table.columns.len()).map(|column| table.key_columns().position(|key| key == column));
        let key_places = key_places.collect();
        if let Some(former) = &layout.former_name {
            writer.pass_on_exclusions(
                TableKey::Name(&table_name(former)),
                TableKey::Name(&table_name(&table.name)),
            );
        }
        let shape = self.filter.passes(&table_name(&table.name)).then(|| writer.shape(table.shape()));
        let captured = shape.transpose()?.map(|shape| Rc::new(Captured { id, layout, shape, key_places }));
        self.known.insert(id, captured.clone());
        Ok(captured)
    }

    /// Shows the log the tables that have had no change, so that it knows their excluded columns after a rename.
    pub fn meet_live(&mut self, database: &Database, writer: &mut Writer) -> Outcome<()> {
        if writer.excludes_columns() {
            for id in Vec::from_iter(self.live.values().copied()) {
                self.get(database, writer, id)?;
            }
        }
        Ok(())
    }

    pub fn set_live(&mut self, live: HashMap<String, i64>) {
        self.known.retain(|id, known| {
            known.as_ref().is_some_and(|known| live.get(&known.table().name) == Some(id))
        });
        self.live = live;
    }

    pub fn live_tables(&self) -> impl Iterator<Item = &str> {
        self.live.keys().map(String::as_str).filter(|table| self.filter.passes(&table_name(table)))
    }

    pub fn live_id(&self, table: &str) -> Option<i64> {
        self.live.get(table).copied()
    }
}
