//! The little of SQL that the catalog needs from the database that holds it.

use std::fmt::Write;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Result};

pub trait Sql {
    /// `?1` stands for the first argument. Returns the rows of all the statements.
    fn query(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<Vec<SqlRow>>;

    fn execute(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<()> {
        self.query(sql, arguments).map(drop)
    }

    fn first(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<Option<SqlRow>> {
        Ok(self.query(sql, arguments)?.into_iter().next())
    }

    fn one(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<SqlRow> {
        self.first(sql, arguments)?.ok_or_else(malformed)
    }
}

/// Making one does not connect.
pub trait SqlServer: Send + Sync {
    /// For people, with no secret in it.
    fn name(&self) -> String;

    /// No wait for the server, then or later, is longer than `patience`.
    fn connect(&self, patience: Duration) -> Result<Box<dyn Sql + Send>>;
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl From<i64> for Argument<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl<'a> From<&'a str> for Argument<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Argument<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Argument<'a>>> From<Option<T>> for Argument<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Each value as text.
pub struct SqlRow(pub Vec<Option<String>>);

impl SqlRow {
    pub fn text_of(bytes: &[u8]) -> String {
        bytes.iter().fold(String::from("\\x"), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        })
    }

    pub fn optional<T: FromStr>(&self, column: usize) -> Result<Option<T>> {
        let text = self.0.get(column).ok_or_else(malformed)?;
        text.as_deref().map(|text| text.parse().map_err(|_| malformed())).transpose()
    }

    pub fn get<T: FromStr>(&self, column: usize) -> Result<T> {
        self.optional(column)?.ok_or_else(malformed)
    }

    pub fn optional_bytes<T: TryFrom<Vec<u8>>>(&self, column: usize) -> Result<Option<T>> {
        let decode = |text: String| {
            let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
            (2..text.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>()?.try_into().ok()
        };
        self.optional(column)?.map(|text| decode(text).ok_or_else(malformed)).transpose()
    }

    pub fn bytes<T: TryFrom<Vec<u8>>>(&self, column: usize) -> Result<T> {
        self.optional_bytes(column)?.ok_or_else(malformed)
    }
}

pub fn malformed() -> Error {
    Error::failed("the catalog holds something that this Rowcast cannot understand")
        .with_fix("use the version of Rowcast that wrote it, or restore it from a backup")
}
