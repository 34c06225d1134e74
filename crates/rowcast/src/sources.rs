//! Picks the engine for a database URL.

use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rowcast_capture::Source;
use rowcast_model::{Error, FilterLists, NameList, Result};
use rowcast_postgres::PostgresSource;
use rowcast_sqlite::SqliteSource;

const FORMS: &str = "write postgres://USER:PASSWORD@HOST/NAME, mysql://USER:PASSWORD@HOST/NAME, \
                     firebird://USER:PASSWORD@HOST//PATH, sqlite:PATH, or the path of a SQLite file";
const FILE_PARAMETERS: [&str; 4] = ["sslrootcert", "sslcert", "sslkey", "passfile"];

pub fn open(url: &str) -> Result<Box<dyn Source>> {
    open_from(url, Path::new(""))
}

/// Relative paths in the URL start at `directory`.
pub fn open_from(url: &str, directory: &Path) -> Result<Box<dyn Source>> {
    at(locate(url, directory)?)
}

fn at(location: Location) -> Result<Box<dyn Source>> {
    Ok(match location {
        Location::Postgres(url) => Box::new(PostgresSource::new(&url)?),
        Location::Mysql(url) => rowcast_mysql::source(&url)?,
        Location::Firebird(url) => rowcast_firebird::source(&url)?,
        Location::Sqlite(path) => Box::new(SqliteSource::new(path)),
    })
}

/// Not `Debug`, as it may hold a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Postgres(String),
    /// MariaDB too.
    Mysql(String),
    Firebird(String),
    Sqlite(PathBuf),
}

/// As far as can be told without connecting.
pub fn are_one_database(a: &Location, b: &Location) -> bool {
    let identity = |location: &Location| match location {
        Location::Sqlite(path) => Some(path.canonicalize().ok()?.into_os_string()),
        _ => Some(at(location.clone()).ok()?.name().into()),
    };
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

pub fn locate(url: &str, directory: &Path) -> Result<Location> {
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    match scheme.trim_start().to_ascii_lowercase().as_str() {
        "postgres" | "postgresql" => Ok(Location::Postgres(with_files_from(url, directory))),
        "mysql" | "mariadb" => Ok(Location::Mysql(with_files_from(url, directory))),
        "firebird" => Ok(Location::Firebird(url.into())),
        "sqlite" | "sqlite3" => sqlite(rest.strip_prefix("//").unwrap_or(rest), directory),
        other
            if rest.starts_with("//")
                && other.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+') =>
        {
            Err(Error::usage(format!("databases of the kind {other:?} are not supported")).with_fix(FORMS))
        }
        // A mistyped URL is not quoted back, as it would be if it were taken for a missing file.
        _ if may_hold_secret(url) && !directory.join(url).exists() => {
            Err(Error::usage("the database is neither a URL nor an existing file").with_fix(FORMS))
        }
        _ => sqlite(url, directory),
    }
}

fn sqlite(path: &str, directory: &Path) -> Result<Location> {
    if path.is_empty() {
        return Err(Error::usage("the database is not named").with_fix(FORMS));
    }
    Ok(Location::Sqlite(directory.join(path)))
}

fn with_files_from(url: &str, directory: &Path) -> String {
    let Some((front, query)) = url.split_once('?') else { return url.into() };
    let place = |pair: &str| match pair.split_once('=') {
        Some((name, file)) if FILE_PARAMETERS.contains(&name) && !["", "system"].contains(&file) => {
            let path = directory.join(&*percent_decode_str(file).decode_utf8_lossy());
            format!("{name}={}", utf8_percent_encode(&path.to_string_lossy(), NON_ALPHANUMERIC))
        }
        _ => pair.into(),
    };
    format!("{front}?{}", query.split('&').map(place).collect::<Vec<_>>().join("&"))
}

pub fn are_tables(list: &NameList) -> Result<()> {
    FilterLists::new(list.clone(), NameList::default(), NameList::default()).map(drop)
}

pub fn are_schemas(list: &NameList) -> Result<()> {
    FilterLists::new(NameList::default(), list.clone(), NameList::default()).map(drop)
}

pub fn may_hold_secret(url: &str) -> bool {
    (url.contains(':') && url.contains('@'))
        || url.to_ascii_lowercase().contains("password=")
        || url.contains(rowcast_sites::TOKEN_PREFIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_relative_files_in_a_url_move() {
        let url = "postgres://h/d?sslrootcert=system&sslcert=a%20b&sslkey=/k&user=u";
        let expected = "postgres://h/d?sslrootcert=system&sslcert=%2Fetc%2Fa%20b&sslkey=%2Fk&user=u";
        assert_eq!(with_files_from(url, Path::new("/etc")), expected);
    }
}
