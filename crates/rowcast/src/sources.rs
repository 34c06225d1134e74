//! Picks the engine for a database URL.

use std::path::PathBuf;

use rowcast_capture::Source;
use rowcast_model::{Error, Result};
use rowcast_postgres::PostgresSource;
use rowcast_sqlite::SqliteSource;

const FORMS: &str = "write postgres://USER:PASSWORD@HOST/NAME, sqlite:PATH, or the path of a SQLite file";

pub fn open(url: &str) -> Result<Box<dyn Source>> {
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    match scheme.trim_start().to_ascii_lowercase().as_str() {
        "postgres" | "postgresql" => Ok(Box::new(PostgresSource::new(url)?)),
        "sqlite" | "sqlite3" => sqlite(rest.strip_prefix("//").unwrap_or(rest)),
        other
            if rest.starts_with("//")
                && other.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+') =>
        {
            Err(Error::usage(format!("databases of the kind {other:?} are not supported")).with_fix(FORMS))
        }
        // A mistyped URL is not quoted back, as it would be if it were taken for a missing file.
        _ if may_hold_secret(url) && !std::path::Path::new(url).exists() => {
            Err(Error::usage("the database is neither a URL nor an existing file").with_fix(FORMS))
        }
        _ => sqlite(url),
    }
}

fn sqlite(path: &str) -> Result<Box<dyn Source>> {
    if path.is_empty() {
        return Err(Error::usage("the database is not named").with_fix(FORMS));
    }
    Ok(Box::new(SqliteSource::new(PathBuf::from(path))))
}

pub fn may_hold_secret(url: &str) -> bool {
    (url.contains(':') && url.contains('@')) || url.to_ascii_lowercase().contains("password=")
}
