//! Reading results, a batch of rows at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use rowcast_model::Result;

use super::error::{SqlError, unexpected};
use super::message::{self, Cell, Slot};
use super::statement::Statement;
use super::{Connection, Datum, op};

/// The most that one batch can take, by its columns' declared lengths.
const BATCH_BYTES: usize = 4 << 20;
const MAX_BATCH_ROWS: usize = 2000;
const BLOBS_AHEAD: usize = 100;
const END_OF_ROWS: u32 = 100;
const FREE_AND_CLOSE: u32 = 1;

/// An open result. Other statements may run between its rows. It must be given to `Connection::close` before
/// its transaction ends.
pub struct Cursor {
    sql: String,
    statement: Arc<Statement>,
    rows: VecDeque<Vec<Cell>>,
    /// How many of `rows` have had their short blobs read.
    loaded: usize,
    has_more: bool,
}

impl Connection {
    pub fn rows(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Vec<Datum>>, SqlError> {
        let mut rows = Vec::new();
        self.for_each(sql, parameters, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The first value of the first row, or NULL if there is no row.
    pub fn value(&mut self, sql: &str, parameters: &[Datum]) -> Result<Datum, SqlError> {
        Ok(self.rows(sql, parameters)?.into_iter().flatten().next().unwrap_or(Datum::Null))
    }

    /// Holds one batch in memory, and of long blobs only one row's.
    pub fn for_each(
        &mut self,
        sql: &str,
        parameters: &[Datum],
        mut visit: impl FnMut(Vec<Datum>) -> Result<()>,
    ) -> Result<(), SqlError> {
        self.for_each_with(sql, parameters, |_, row| visit(row))
    }

    /// As `for_each`, for a visitor that runs statements of its own.
    pub fn for_each_with(
        &mut self,
        sql: &str,
        parameters: &[Datum],
        mut visit: impl FnMut(&mut Self, Vec<Datum>) -> Result<()>,
    ) -> Result<(), SqlError> {
        let mut cursor = self.open(sql, parameters)?;
        let mut read = || {
            while let Some(row) = self.next(&mut cursor)? {
                visit(self, row)?;
            }
            Ok(())
        };
        let outcome = read();
        self.close(cursor);
        outcome
    }

    /// Also for a statement with `RETURNING`.
    pub fn open(&mut self, sql: &str, parameters: &[Datum]) -> Result<Cursor, SqlError> {
        let (statement, transaction) = (self.prepared(sql)?, self.transaction()?);
        let parameters = self.bind(&statement, parameters)?;
        // The same text may be opened again meanwhile, and then needs a statement of its own.
        self.statements.remove(sql);
        let has_more = statement.has_cursor;
        let operation = if has_more { op::EXECUTE } else { op::EXECUTE_WITH_RESULT };
        parameters.put(self.channel.put(&[operation, statement.handle, transaction]));
        let mut cursor = Cursor { sql: sql.into(), statement, rows: VecDeque::new(), loaded: 0, has_more };
        let outcome = if has_more {
            self.ask_for_rows(&cursor.statement);
            let executed = self.channel.response()?;
            executed.and(self.receive_rows(&mut cursor))
        } else {
            self.receive_single_row(&mut cursor)
        };
        match outcome {
            Ok(()) => Ok(cursor),
            Err(error) => {
                self.free(cursor.statement.handle);
                Err(error)
            }
        }
    }

    pub fn next(&mut self, cursor: &mut Cursor) -> Result<Option<Vec<Datum>>, SqlError> {
        while cursor.rows.is_empty() && cursor.has_more {
            self.stop.check()?;
            self.ask_for_rows(&cursor.statement);
            self.receive_rows(cursor)?;
        }
        if cursor.loaded == 0 {
            let mut blobs = Vec::new();
            for row in &mut cursor.rows {
                blobs.extend(row.iter_mut().filter(|cell| matches!(cell, Cell::Blob { .. })));
                cursor.loaded += 1;
                if blobs.len() >= BLOBS_AHEAD {
                    break;
                }
            }
            blobs.chunks_mut(2 * BLOBS_AHEAD).try_for_each(|blobs| self.load_short_blobs(blobs))?;
        }
        let Some(row) = cursor.rows.pop_front() else { return Ok(None) };
        cursor.loaded -= 1;
        let load = |cell| match cell {
            Cell::Value(datum) => Ok(datum),
            Cell::Blob { id, charset } => Ok(message::decode(self.read_blob(id)?, charset, self.charset)),
        };
        row.into_iter().map(load).collect::<Result<_, _>>().map(Some)
    }

    pub fn close(&mut self, cursor: Cursor) {
        let Cursor { sql, statement, .. } = cursor;
        if self.transaction.is_none() || self.statements.contains_key(&sql) {
            return self.free(statement.handle);
        }
        if statement.has_cursor {
            self.send_unawaited(&[op::FREE_STATEMENT, statement.handle, FREE_AND_CLOSE]);
        }
        self.statements.insert(sql, statement);
    }

    fn ask_for_rows(&mut self, statement: &Statement) {
        let width = |slot: &Slot| match slot {
            Slot::Char { bytes, .. } | Slot::Varchar { bytes, .. } => size_of::<Cell>() + usize::from(*bytes),
            _ => size_of::<Cell>(),
        };
        let rows = BATCH_BYTES / statement.columns.iter().map(width).sum::<usize>().max(1);
        self.channel.put(&[op::FETCH, statement.handle]).put_string(&statement.row_format);
        self.channel.put(&[0, rows.clamp(1, MAX_BATCH_ROWS) as u32]);
    }

    fn receive_rows(&mut self, cursor: &mut Cursor) -> Result<(), SqlError> {
        while cursor.rows.len() <= MAX_BATCH_ROWS {
            match self.channel.operation()? {
                op::FETCH_RESPONSE => {
                    let (status, count) = (self.channel.word()?, self.channel.word()?);
                    if count == 0 {
                        cursor.has_more = status != END_OF_ROWS;
                        return Ok(());
                    }
                    cursor.rows.push_back(message::read_row(
                        &mut self.channel,
                        &cursor.statement.columns,
                        self.charset,
                    )?);
                }
                op::RESPONSE => {
                    self.channel.response_body()??;
                    break;
                }
                _ => break,
            }
        }
        Err(self.channel.fail(unexpected("a batch of rows")).into())
    }

    fn receive_single_row(&mut self, cursor: &mut Cursor) -> Result<(), SqlError> {
        self.channel.put_string(&cursor.statement.row_format).put(&[0]);
        match self.channel.operation()? {
            op::SQL_RESPONSE => {
                if self.channel.word()? != 0 {
                    cursor.rows.push_back(message::read_row(
                        &mut self.channel,
                        &cursor.statement.columns,
                        self.charset,
                    )?);
                }
                self.channel.response()?.map(drop)
            }
            op::RESPONSE => self.channel.response_body()?.map(drop),
            _ => Err(self.channel.fail(unexpected("an answer")).into()),
        }
    }
}
