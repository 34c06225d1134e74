use rowcast_model::{Audience, Result, UnixMicros};
use rusqlite::types::Type;
use rusqlite::{Connection, Row, params};

use super::{Catalog, Outcome, filters};
use crate::stream::StreamRecord;
use crate::{FilterSummary, StreamState};

const STATES: [StreamState; 3] = [StreamState::Created, StreamState::Started, StreamState::Stopped];

impl Catalog {
    pub fn streams(&self) -> Result<Vec<StreamRecord>> {
        self.read(|connection| {
            let mut query = connection.prepare("SELECT * FROM streams")?;
            Ok(query.query_map([], parse)?.collect::<Result<_, _>>()?)
        })
    }

    /// Adds a stream with no filter, and returns its id, which is never used again.
    pub fn insert_stream(&self, record: &StreamRecord) -> Result<u64> {
        self.write(|connection| {
            save(connection, None, record)?;
            let id = connection.last_insert_rowid();
            filters::open_everything(connection, id, Default::default())?;
            Ok(id as u64)
        })
    }

    pub fn update_stream(&self, record: &StreamRecord) -> Result<()> {
        self.write(|connection| update(connection, record))
    }

    /// As `update_stream` for a new start point, from which the present filter holds.
    pub fn restart_stream(&self, record: &StreamRecord) -> Result<()> {
        self.write(|connection| {
            filters::forget_history(connection, record.id as i64)?;
            update(connection, record)
        })
    }

    pub fn delete_stream(&self, id: u64) -> Result<()> {
        self.write(|connection| {
            connection.execute("DELETE FROM filter_spans WHERE stream_id = ?1", [id as i64])?;
            connection.execute("DELETE FROM streams WHERE id = ?1", [id as i64])?;
            Ok(())
        })
    }
}

pub(super) fn update(connection: &Connection, record: &StreamRecord) -> Outcome<()> {
    save(connection, Some(record.id as i64), record)
}

fn save(connection: &Connection, id: Option<i64>, record: &StreamRecord) -> Outcome<()> {
    let (tables, schemas) = match record.filter {
        FilterSummary::All => (None, None),
        FilterSummary::Listed { tables, schemas } => (Some(tables as i64), Some(schemas as i64)),
    };
    let parameters = serde_json::to_string(&record.parameters)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    let sql = "INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    connection.prepare_cached(sql)?.execute(params![
        id,
        record.name,
        record.source,
        record.audience.0 as i64,
        record.connect_user,
        record.created.0,
        record.state.name(),
        record.start.to_string(),
        record.applied.map(|applied| applied.to_string()),
        parameters,
        tables,
        schemas,
        record.failure,
    ])?;
    Ok(())
}

fn parse(row: &Row<'_>) -> rusqlite::Result<StreamRecord> {
    let text = |column| row.get::<_, String>(column);
    let number = |column| row.get::<_, i64>(column).map(|number| number as u64);
    let malformed = |column: &str| rusqlite::Error::InvalidColumnType(0, column.into(), Type::Text);
    let position = |column| text(column)?.parse().map_err(|_| malformed(column));
    let is_set = |column| row.get_ref(column).map(|value| value.data_type() != Type::Null);
    let state = text("state")?;
    Ok(StreamRecord {
        id: number("id")?,
        name: text("name")?,
        source: text("source")?,
        audience: Audience(number("audience")?),
        connect_user: row.get("connect_user")?,
        created: UnixMicros(row.get("created_micros")?),
        state: STATES.into_iter().find(|known| known.name() == state).ok_or_else(|| malformed("state"))?,
        start: position("start_position")?,
        applied: is_set("applied_position")?.then(|| position("applied_position")).transpose()?,
        parameters: serde_json::from_str(&text("parameters")?).map_err(|_| malformed("parameters"))?,
        filter: if is_set("listed_tables")? {
            FilterSummary::Listed { tables: number("listed_tables")?, schemas: number("listed_schemas")? }
        } else {
            FilterSummary::All
        },
        failure: row.get("failure")?,
    })
}
