//! Opens the database that a URL names, as a site.

use std::path::Path;

use percent_encoding::percent_decode_str;
use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use rowcast_postgres::{PostgresSite, PostgresSource};
use rowcast_sites::engine::Database;
use rowcast_sqlite::SqliteSite;

use crate::console::shell_word;
use crate::sources::{self, Location};

pub type Connection = Box<dyn Database>;

pub fn open(url: &str) -> Result<Connection> {
    Location::typed(url)?.connect(&StopFlag::default())
}

impl Location {
    pub fn typed(url: &str) -> Result<Self> {
        Self::of_site(url, Path::new(""))
    }

    /// Relative paths start at `directory`. It finds what is wrong with the URL, and does not connect.
    pub fn of_site(url: &str, directory: &Path) -> Result<Self> {
        if super::upstream::is_server_url(url) {
            return Err(Error::usage(
                "only a site's parent can be reached over HTTPS, and only to join it or to sync",
            )
            .with_fix("give the URL of a database here, such as postgres://USER:PASSWORD@HOST/NAME"));
        }
        let location = sources::locate(url, directory)?;
        match &location {
            Self::Postgres(url) => drop(PostgresSource::new(url)?),
            Self::Mysql(url) => rowcast_mysql::check_url(url)?,
            Self::Firebird(url) => rowcast_firebird::check_url(url)?,
            Self::Sqlite(_) => {}
        }
        Ok(location)
    }

    pub fn connect(&self, stop: &StopFlag) -> Result<Connection> {
        self.connect_with(false, stop)
    }

    /// Makes a SQLite file that is missing.
    pub fn connect_or_create(&self, stop: &StopFlag) -> Result<Connection> {
        self.connect_with(true, stop)
    }

    fn connect_with(&self, may_create: bool, stop: &StopFlag) -> Result<Connection> {
        Ok(match self {
            Self::Postgres(url) => Box::new(PostgresSite::connect(url, stop)?),
            Self::Mysql(url) => rowcast_mysql::site(url, stop)?,
            Self::Firebird(url) => rowcast_firebird::site(url, stop)?,
            Self::Sqlite(path) => Box::new(SqliteSite::open(path, may_create, stop)?),
        })
    }

    /// A URL that holds no password, and that names a SQLite file from any directory.
    pub fn lasting_url(&self) -> Option<String> {
        match self {
            Self::Postgres(url) | Self::Mysql(url) | Self::Firebird(url) => Some(without_password(url)),
            Self::Sqlite(path) => Some(format!("sqlite:{}", std::path::absolute(path).ok()?.to_str()?)),
        }
    }

    /// As one word of a command that a message suggests.
    pub fn shell_word(&self) -> String {
        match self {
            Self::Postgres(url) | Self::Mysql(url) | Self::Firebird(url) => {
                shell_word(Path::new(&without_password(url)))
            }
            Self::Sqlite(path) => shell_word(path),
        }
    }
}

fn without_password(url: &str) -> String {
    let (front, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    let (scheme, rest) = front.split_once("://").unwrap_or_default();
    let mut shown = match rest.rsplit_once('@') {
        Some((credentials, place)) => {
            format!("{scheme}://{}@{place}", credentials.split(':').next().unwrap_or_default())
        }
        None => format!("{scheme}://{rest}"),
    };
    let is_kept = |pair: &&str| {
        !pair.is_empty()
            && !percent_decode_str(pair).decode_utf8_lossy().to_lowercase().starts_with("password")
    };
    for (index, pair) in query.split('&').filter(is_kept).enumerate() {
        shown.push(if index == 0 { '?' } else { '&' });
        shown.push_str(pair);
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_is_dropped_wherever_it_stands() {
        for (url, expected) in [
            ("postgres://u:p:w@d@h:5/db", "postgres://u@h:5/db"),
            (
                "postgres://h/db?password=x&user=u&pass%77ord=y&sslmode=require",
                "postgres://h/db?user=u&sslmode=require",
            ),
            ("postgresql:///db?password=x", "postgresql:///db"),
        ] {
            assert_eq!(super::without_password(url), expected);
        }
    }
}
