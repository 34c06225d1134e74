use rowcast_cluster::{from_json, to_json};
use rowcast_model::sql::{Sql, SqlRow, malformed};
use rowcast_model::{Audience, Error, ErrorKind, Result, UnixMicros};

use super::{Catalog, filters};
use crate::stream::StreamRecord;
use crate::{FilterSummary, StreamState};

const STATES: [StreamState; 3] = [StreamState::Created, StreamState::Started, StreamState::Stopped];
const COLUMNS: &str = "name, source, audience, connect_user, created_micros, state, start_position, applied_position, \
                       parameters, listed_tables, listed_schemas, failure";
const VALUES: &str = "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12";

/// A last look, in the transaction of a write, at what other instances may have changed.
pub(crate) type Guard<'a> = &'a dyn Fn(&mut dyn Sql) -> Result<()>;

impl Catalog {
    /// Adds a stream with no filter, and returns its id, which is never used again.
    pub fn insert_stream(&self, record: &StreamRecord, guard: Guard<'_>) -> Result<u64> {
        self.write(|sql| {
            guard(sql)?;
            let id = insert_record(sql, record)?;
            filters::open_everything(sql, id, Default::default()).map(|()| id as u64)
        })
    }

    /// Returns the record as it is stored.
    pub fn update_stream(&self, record: &StreamRecord, guard: Guard<'_>) -> Result<StreamRecord> {
        self.write(|sql| guard(sql).and_then(|()| self.update(sql, record.clone())))
    }

    /// As `update_stream` for a new start point, from which the present filter holds.
    pub fn restart_stream(&self, record: &StreamRecord, guard: Guard<'_>) -> Result<StreamRecord> {
        self.update_stream(record, &|sql| {
            guard(sql).and_then(|()| filters::forget_history(sql, record.id as i64))
        })
    }

    pub fn delete_stream(&self, record: &StreamRecord) -> Result<()> {
        self.write(|sql| {
            self.revise(sql, record)?;
            let id = [(record.id as i64).into()];
            sql.execute("DELETE FROM filter_spans WHERE stream_id = ?1", &id)?;
            sql.execute("DELETE FROM streams WHERE id = ?1", &id)
        })
    }

    pub(super) fn update(&self, sql: &mut dyn Sql, record: StreamRecord) -> Result<StreamRecord> {
        let revision = self.revise(sql, &record)?;
        save(sql, &format!("UPDATE streams SET ({COLUMNS}) = ({VALUES}) WHERE id = {}", record.id), &record)?;
        Ok(StreamRecord { revision, ..record })
    }

    /// In a cluster, fails if another instance has changed the stream since we read it.
    fn revise(&self, sql: &mut dyn Sql, record: &StreamRecord) -> Result<i64> {
        if !self.is_shared() {
            return Ok(record.revision);
        }
        let revise = "UPDATE streams SET revision = revision + 1, instance = ?3 WHERE id = ?1 AND revision = ?2 RETURNING revision";
        let revised = sql.first(
            revise,
            &[(record.id as i64).into(), record.revision.into(), record.instance.as_ref().into()],
        )?;
        let changed = || {
            let cause = format!("the stream {:?} has just been changed on another instance", record.name);
            Error::new(ErrorKind::Busy, cause).with_fix("try again")
        };
        revised.ok_or_else(changed)?.get(0)
    }
}

pub(crate) fn read_streams(sql: &mut dyn Sql) -> Result<Vec<StreamRecord>> {
    sql.query("SELECT * FROM streams ORDER BY id", &[])?.iter().map(parse).collect()
}

pub(crate) fn insert_record(sql: &mut dyn Sql, record: &StreamRecord) -> Result<i64> {
    let rows = save(sql, &format!("INSERT INTO streams ({COLUMNS}) VALUES ({VALUES}) RETURNING id"), record)?;
    rows.first().ok_or_else(malformed)?.get(0)
}

fn save(sql: &mut dyn Sql, statement: &str, record: &StreamRecord) -> Result<Vec<SqlRow>> {
    let (tables, schemas) = match record.filter {
        FilterSummary::All => (None, None),
        FilterSummary::Listed { tables, schemas } => (Some(tables as i64), Some(schemas as i64)),
    };
    let (start, applied) = (record.start.to_string(), record.applied.map(|applied| applied.to_string()));
    sql.query(
        statement,
        &[
            (&record.name).into(),
            (&record.source).into(),
            (record.audience.0 as i64).into(),
            record.connect_user.as_ref().into(),
            record.created.0.into(),
            record.state.name().into(),
            (&start).into(),
            applied.as_ref().into(),
            (&to_json(&record.parameters)?).into(),
            tables.into(),
            schemas.into(),
            record.failure.as_ref().into(),
        ],
    )
}

fn parse(row: &SqlRow) -> Result<StreamRecord> {
    let state: String = row.get(6)?;
    let (instance, revision) = if row.0.len() > 13 { (row.optional(13)?, row.get(14)?) } else { (None, 0) };
    Ok(StreamRecord {
        id: row.get(0)?,
        name: row.get(1)?,
        source: row.get(2)?,
        audience: Audience(row.get(3)?),
        connect_user: row.optional(4)?,
        created: UnixMicros(row.get(5)?),
        state: STATES.into_iter().find(|known| known.name() == state).ok_or_else(malformed)?,
        start: row.get(7)?,
        applied: row.optional(8)?,
        parameters: from_json(&row.get::<String>(9)?)?,
        filter: match row.optional(10)? {
            Some(tables) => FilterSummary::Listed { tables, schemas: row.get(11)? },
            None => FilterSummary::All,
        },
        failure: row.optional(12)?,
        instance,
        revision,
    })
}
