//! Picks the sink for a URL.

use std::mem::discriminant;
use std::path::Path;

use rowcast_apply::Settings;
use rowcast_model::{Error, Result};
use rowcast_postgres::PostgresDestination;
use rowcast_sinks::{Destination, FileDestination, Options, Stdout};
use rowcast_sqlite::SqliteDestination;

use crate::sources::{self, Location};

const FORMS: &str = "write postgres://USER:PASSWORD@HOST/NAME, mysql://USER:PASSWORD@HOST/NAME, \
                     firebird://USER:PASSWORD@HOST//PATH, sqlite:PATH, kafka://HOST:PORT, \
                     nats://HOST:PORT, http(s)://HOST/PATH, file:PATH or -";

/// Relative paths start at `directory`.
pub fn open(
    url: &str,
    directory: &Path,
    options: &Options,
    source: &Location,
) -> Result<Box<dyn Destination>> {
    if url.trim() == "-" {
        options.allow_only("the standard output", &[])?;
        return Ok(Box::new(Stdout));
    }
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    Ok(match scheme.trim_start().to_ascii_lowercase().as_str() {
        "file" => Box::new(FileDestination::new(file_path(rest, directory)?, options)?),
        "kafka" | "nats" | "http" | "https" => rowcast_brokers::destination(url, directory, options)?,
        "postgres" | "postgresql" | "mysql" | "mariadb" | "firebird" | "sqlite" | "sqlite3" => {
            database(url, directory, options, source)?
        }
        // Only a URL makes a file, so that a mistyped word does not.
        _ if directory.join(url).is_file() => database(url, directory, options, source)?,
        _ => return Err(Error::usage("this kind of destination is not supported").with_fix(FORMS)),
    })
}

fn database(
    url: &str,
    directory: &Path,
    options: &Options,
    source: &Location,
) -> Result<Box<dyn Destination>> {
    let (dialect, source_url) = match source {
        Location::Postgres(url) => (&rowcast_postgres::DIALECT, Some(url.as_str())),
        Location::Mysql(url) => (rowcast_mysql::dialect(), Some(url.as_str())),
        Location::Firebird(url) => (rowcast_firebird::dialect(), Some(url.as_str())),
        Location::Sqlite(_) => (&rowcast_sqlite::DIALECT, None),
    };
    let settings = Settings::new(dialect, options)?;
    let location = sources::locate(url, directory)?;
    if sources::are_one_database(source, &location) {
        return Err(rowcast_apply::loops());
    }
    // Only a sink of the source's own engine has a use for it.
    let source_url = source_url.filter(|_| discriminant(source) == discriminant(&location));
    Ok(match location {
        Location::Postgres(url) => Box::new(PostgresDestination::new(&url, source_url, settings)?),
        Location::Mysql(url) => rowcast_mysql::destination(&url, source_url, settings)?,
        Location::Firebird(url) => rowcast_firebird::destination(&url, source_url, settings)?,
        Location::Sqlite(path) => Box::new(SqliteDestination::new(path, settings)),
    })
}

fn file_path(rest: &str, directory: &Path) -> Result<std::path::PathBuf> {
    crate::config::values::path(rest.strip_prefix("//").unwrap_or(rest), directory)
}

/// A webhook's secret is often a part of its path.
pub fn may_hold_secret(url: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme))
}
