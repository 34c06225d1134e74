//! Many items in a few queries, each well within `max_allowed_packet`.

use std::fmt::Display;
use std::io::Write;

use rowcast_model::{Error, ErrorKind, Result};

use super::{Link, joined};
use crate::wire::error::RAISE_PACKET;
use crate::wire::{Fields, SqlError, push_binary, push_text};

const QUERY_BYTES: usize = 512 << 10;
const QUERY_ITEMS: usize = 1000;

/// The text around and between the items of each query.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub head: &'a str,
    pub between: &'a str,
    pub tail: &'a str,
}

impl<'a> Frame<'a> {
    /// Each item is a statement.
    pub const STATEMENTS: Self = Self { head: "", between: ";", tail: "" };

    pub fn list(head: &'a str, tail: &'a str) -> Self {
        Self { head, between: ",", tail }
    }
}

/// A query that is being written.
pub struct Sql {
    text: Vec<u8>,
    /// Values that would make it too long. They go ahead in pieces, into variables.
    large: Vec<Vec<u8>>,
    room: usize,
}

impl Sql {
    #[inline]
    pub fn raw(&mut self, sql: &str) -> &mut Self {
        self.text.extend_from_slice(sql.as_bytes());
        self
    }

    #[inline]
    pub fn show(&mut self, sql: impl Display) -> &mut Self {
        // Writing to memory cannot fail.
        let _ = write!(self.text, "{sql}");
        self
    }

    pub fn optional(&mut self, sql: Option<impl Display>) -> &mut Self {
        match sql {
            Some(sql) => self.show(sql),
            None => self.raw("NULL"),
        }
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        if self.has_room_for(text.len()) {
            push_text(&mut self.text, text.as_bytes());
            return self;
        }
        self.raw("CONVERT(").bytes(text.as_bytes()).raw(" USING utf8mb4)")
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        if self.has_room_for(bytes.len()) {
            push_binary(&mut self.text, bytes);
            return self;
        }
        let name = variable(self.large.len());
        self.large.push(bytes.into());
        self.raw(&name)
    }

    #[inline]
    fn has_room_for(&self, bytes: usize) -> bool {
        bytes < 64 || self.text.len() + 2 * bytes < self.room
    }
}

fn variable(place: usize) -> String {
    format!("@rowcast_value_{place}")
}

impl Link {
    /// Gives the number of rows that each statement found.
    pub fn write_each<T>(
        &mut self,
        frame: Frame<'_>,
        items: impl IntoIterator<Item = T>,
        push: impl FnMut(&mut Sql, T),
    ) -> Result<Vec<u64>, SqlError> {
        self.read_each(frame, items, push, |_| Ok(()))
    }

    pub fn read_each<T>(
        &mut self,
        frame: Frame<'_>,
        items: impl IntoIterator<Item = T>,
        mut push: impl FnMut(&mut Sql, T),
        mut visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<Vec<u64>, SqlError> {
        let room = self.sql.server.largest_packet / 2;
        let (mut sql, mut counts) = (Sql { text: Vec::new(), large: Vec::new(), room }, Vec::new());
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            sql.text.clear();
            for (place, item) in items.by_ref().take(QUERY_ITEMS).enumerate() {
                push(sql.raw(if place == 0 { frame.head } else { frame.between }), item);
                if sql.text.len() > QUERY_BYTES.min(room / 2) || !sql.large.is_empty() {
                    break;
                }
            }
            let large = std::mem::take(&mut sql.large);
            large
                .iter()
                .enumerate()
                .try_for_each(|(place, value)| self.set_variable(&variable(place), value))?;
            self.sql.for_each_row(&sql.raw(frame.tail).text, &mut visit)?;
            counts.extend_from_slice(self.sql.counts());
            if !large.is_empty() {
                self.run(&format!("SET {} = NULL", joined((0..large.len()).map(variable), " = NULL, ")))?;
            }
        }
        Ok(counts)
    }

    fn set_variable(&mut self, name: &str, value: &[u8]) -> Result<()> {
        let largest = self.sql.server.largest_packet;
        // `CONCAT` would give NULL.
        if value.len() > largest {
            let cause =
                format!("a value of {} bytes does not fit max_allowed_packet, {largest}", value.len());
            return Err(Error::new(ErrorKind::Limit, cause).with_fix(RAISE_PACKET));
        }
        self.run(&format!("SET {name} = _binary''"))?;
        for piece in value.chunks(largest.div_ceil(3)) {
            let mut statement = format!("SET {name} = CONCAT({name}, ").into_bytes();
            push_binary(&mut statement, piece);
            statement.push(b')');
            self.sql.execute(statement)?;
        }
        Ok(())
    }
}
