use rowcast_model::{LogId, Result};
use rusqlite::OptionalExtension;

use super::Catalog;

/// Which change log is a source's own, so that a missing one is never taken for a first start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SourceRecord {
    /// Counts the resets from 1, and names the log's directory.
    pub generation: u32,
    /// `None` until the log has been made.
    pub log: Option<LogId>,
}

impl Catalog {
    pub fn source(&self, name: &str) -> Result<SourceRecord> {
        self.read(|connection| {
            let found = connection.query_row(
                "SELECT generation, log_id FROM sources WHERE name = ?1",
                [name],
                |row| {
                    Ok(SourceRecord {
                        generation: row.get(0)?,
                        log: row.get::<_, Option<u32>>(1)?.map(LogId),
                    })
                },
            );
            Ok(found.optional()?.unwrap_or(SourceRecord { generation: 1, log: None }))
        })
    }

    pub fn save_source(&self, name: &str, record: SourceRecord) -> Result<()> {
        self.write(|connection| {
            let values = (name, record.generation, record.log.map(|log| log.0));
            connection.execute("INSERT OR REPLACE INTO sources VALUES (?1, ?2, ?3)", values)?;
            Ok(())
        })
    }

    pub fn source_names(&self) -> Result<Vec<String>> {
        self.read(|connection| {
            let mut query = connection.prepare("SELECT name FROM sources")?;
            Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}
