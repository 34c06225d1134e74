//! Statements as text, and their rows. Several statements may be sent at once, joined by `;`.

use std::str::FromStr;

use rowcast_model::{Error, ErrorKind, Result};

use super::{Connection, Input, SqlError, unexpected};

const QUERY: u8 = 0x03;
const NULL: u8 = 0xfb;
const MORE_RESULTS: u16 = 0x0008;

/// How far the answer to the last query is read.
#[derive(Default)]
pub(super) struct Answer {
    next: Expected,

    counts: Vec<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Nothing,
    Result,
    Row,
}

/// The values of a result row, as text or bytes.
#[derive(Clone)]
pub struct Fields<'a>(&'a [u8]);

/// A result row that is kept. NULL is empty.
pub type Texts = Vec<String>;

impl<'a> Iterator for Fields<'a> {
    type Item = Option<&'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if *self.0.first()? == NULL {
            self.0.take_u8().map(|_| None)
        } else {
            self.0.take_counted().map(Some)
        }
    }
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self) -> &'a [u8] {
        self.next().flatten().unwrap_or_default()
    }

    #[inline]
    pub fn text(&mut self) -> String {
        self.optional_text().unwrap_or_default()
    }

    #[inline]
    pub fn optional_text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.next()??).into_owned())
    }

    #[inline]
    pub fn optional_number<T: FromStr>(&mut self) -> Option<T> {
        std::str::from_utf8(self.next()??).ok()?.parse().ok()
    }

    #[inline]
    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        self.optional_number().ok_or_else(|| unexpected("a number"))
    }
}

impl Connection {
    pub fn execute(&mut self, sql: impl AsRef<[u8]>) -> Result<(), SqlError> {
        self.for_each_row(sql, |_| Ok(()))
    }

    /// After an error of the server's or the visitor's, the connection can be used again.
    pub fn for_each_row(
        &mut self,
        sql: impl AsRef<[u8]>,
        mut visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<(), SqlError> {
        self.start_query(sql)?;
        while let Some(fields) = self.next_row()? {
            visit(fields)?;
        }
        Ok(())
    }

    pub fn all<T>(
        &mut self,
        sql: impl AsRef<[u8]>,
        mut read: impl FnMut(&mut Fields<'_>) -> Result<T>,
    ) -> Result<Vec<T>, SqlError> {
        let mut rows = Vec::new();
        self.for_each_row(sql, |mut fields| read(&mut fields).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// The last row of `all`.
    pub fn one<T>(
        &mut self,
        sql: impl AsRef<[u8]>,
        read: impl FnMut(&mut Fields<'_>) -> Result<T>,
    ) -> Result<T, SqlError> {
        Ok(self.all(sql, read)?.pop().ok_or_else(|| unexpected("an empty answer"))?)
    }

    pub fn texts(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Texts>, SqlError> {
        self.all(sql, |fields| {
            Ok(fields.map(|field| String::from_utf8_lossy(field.unwrap_or_default()).into_owned()).collect())
        })
    }

    /// Sends a query whose rows `next_row` reads. What is left of the last one is read first, and its error,
    /// if it has one, is returned in place of sending this one.
    pub fn start_query(&mut self, sql: impl AsRef<[u8]>) -> Result<(), SqlError> {
        while self.next_row()?.is_some() {}
        let (sql, largest) = (sql.as_ref(), self.server.largest_packet);
        // The server would hang up.
        if sql.len() + 1 >= largest {
            let cause =
                format!("a statement of {} bytes does not fit max_allowed_packet, {largest}", sql.len());
            return Err(Error::new(ErrorKind::Limit, cause).with_fix(super::error::RAISE_PACKET).into());
        }
        self.send_command(QUERY, sql)?;
        self.answer = Answer { next: Expected::Result, ..Answer::default() };
        Ok(())
    }

    /// For each statement of the last query that gave no rows, those that it found, changed or not.
    pub fn counts(&self) -> &[u64] {
        &self.answer.counts
    }

    /// `None` after the last row of the last statement.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Fields<'_>>, SqlError> {
        while self.answer.next != Expected::Nothing {
            let range = self.await_packet()?;
            let packet = &self.inbox.bytes[range.clone()];
            match (self.answer.next, packet) {
                (_, [0xff, ..]) => {
                    self.answer.next = Expected::Nothing;
                    return Err(SqlError::parse(packet));
                }
                // A row that starts so has 16 MB or more.
                (Expected::Row, [0xfe, end @ ..]) if end.len() < 8 => self.answer.end_rows(end)?,
                (Expected::Row, _) => return Ok(Some(Fields(&self.inbox.bytes[range]))),
                (_, [0, end @ ..]) => self.answer.end_statement(end)?,
                (_, mut packet) => {
                    let count = packet.take_packed().ok_or_else(|| unexpected("an answer"))?;
                    self.skip_columns(count)?;
                }
            }
        }
        Ok(None)
    }

    fn skip_columns(&mut self, count: u64) -> Result<()> {
        (0..count).try_for_each(|_| self.receive().map(drop))?;
        self.answer.next = Expected::Row;
        if self.receive()?.starts_with(&[0xfe]) { Ok(()) } else { Err(unexpected("a list of columns")) }
    }
}

impl Answer {
    fn end_rows(&mut self, mut packet: &[u8]) -> Result<()> {
        let _warnings = packet.take_u16();
        self.end(packet.take_u16())
    }

    fn end_statement(&mut self, mut packet: &[u8]) -> Result<()> {
        self.counts.push(packet.take_packed().unwrap_or(0));
        let _insert_id = packet.take_packed();
        self.end(packet.take_u16())
    }

    fn end(&mut self, status: Option<u16>) -> Result<()> {
        let status = status.ok_or_else(|| unexpected("the end of an answer"))?;

        self.next = if status & MORE_RESULTS == 0 { Expected::Nothing } else { Expected::Result };
        Ok(())
    }
}
