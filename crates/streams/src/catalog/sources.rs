use rowcast_model::{LogId, Result};

use super::Catalog;

/// Which change log of a single instance is a source's own, so that a missing one is never taken for a first start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SourceRecord {
    /// Counts the resets from 1, and names the log's directory.
    pub generation: u32,
    /// `None` until the log has been made.
    pub log: Option<LogId>,
}

impl Catalog {
    pub fn source(&self, name: &str) -> Result<SourceRecord> {
        let select = "SELECT generation, log_id FROM sources WHERE name = ?1";
        match self.read(|sql| sql.first(select, &[name.into()]))? {
            Some(row) => Ok(SourceRecord { generation: row.get(0)?, log: row.optional(1)?.map(LogId) }),
            None => Ok(SourceRecord { generation: 1, log: None }),
        }
    }

    pub fn save_source(&self, name: &str, record: SourceRecord) -> Result<()> {
        let values =
            [name.into(), i64::from(record.generation).into(), record.log.map(|log| i64::from(log.0)).into()];
        self.write(|sql| sql.execute("INSERT OR REPLACE INTO sources VALUES (?1, ?2, ?3)", &values))
    }

    pub fn source_names(&self) -> Result<Vec<String>> {
        let select = if self.is_shared() { "SELECT source FROM logs" } else { "SELECT name FROM sources" };
        self.read(|sql| sql.query(select, &[]))?.iter().map(|row| row.get(0)).collect()
    }
}
