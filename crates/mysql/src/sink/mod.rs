//! A database as a sink.

use rowcast_apply::Settings;
use rowcast_model::{Error, Result};
use rowcast_sinks::Destination;

pub fn destination(_url: &str, _settings: Settings) -> Result<Box<dyn Destination>> {
    Err(Error::usage("not built yet"))
}

/// Removes the sinks' own tables from the connection's database, and says what that was.
pub fn uninstall(sql: &mut crate::wire::Connection) -> Result<Vec<String>> {
    let mut names = sql
        .all("SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()", |row| {
            Ok(row.text())
        })?;
    names.retain(|name| name.starts_with(rowcast_apply::BOOKS));
    for name in &names {
        sql.execute(format!("DROP TABLE {}", crate::wire::quote_name(name)))?;
    }
    Ok(names.iter().map(|name| format!("the table {name}")).collect())
}
