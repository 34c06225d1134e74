//! Preparing and running statements.

use std::sync::Arc;

use rowcast_model::{Error, Result};

use super::channel::MAX_STRING_BYTES;
use super::error::{SqlError, unexpected};
use super::message::{self, Parameters, Slot};
use super::{Connection, Datum, LAST_OBJECT, MAX_TEXT_BYTES, info_items, little_endian, op};
use crate::tokens::unquoted;

const MAX_PREPARED: usize = 200;
/// So few that their answers fit in the socket's buffers while we are still sending.
const ROWS_AHEAD: usize = 200;
const BYTES_AHEAD: usize = 1 << 20;
const FREE_AND_DROP: u32 = 2;

mod item {
    pub const TRUNCATED: u8 = 2;
    pub const COLUMNS: u8 = 4;
    pub const PARAMETERS: u8 = 5;
    pub const DESCRIBE: u8 = 7;
    pub const DESCRIBE_END: u8 = 8;
    pub const NUMBER: u8 = 9;
    pub const TYPE: u8 = 11;
    pub const SUBTYPE: u8 = 12;
    pub const SCALE: u8 = 13;
    pub const LENGTH: u8 = 14;
    pub const STATEMENT_TYPE: u8 = 21;
    pub const ROW_COUNTS: u8 = 23;
    pub const SELECTED: u8 = 13;
}

#[derive(Default)]
pub(super) struct Statement {
    pub handle: u32,
    pub has_cursor: bool,
    pub columns: Vec<Slot>,
    pub parameters: Vec<Slot>,
    pub row_format: Vec<u8>,
}

impl Connection {
    /// Runs a statement that has no parameters and no result, such as DDL, and keeps nothing of it.
    pub fn run(&mut self, sql: &str) -> Result<(), SqlError> {
        // A database of dialect 1 refuses DDL with a double quote in it, from a client of any dialect.
        if self.facts.dialect == 1 {
            self.run_in_dialect(&unquoted(sql), 3)
        } else {
            self.run_in_dialect(sql, 3)
        }
    }

    /// All else is sent in dialect 3, whatever the database's own.
    pub fn run_in_dialect(&mut self, sql: &str, dialect: u8) -> Result<(), SqlError> {
        let transaction = self.transaction()?;
        self.channel.put(&[op::EXECUTE_IMMEDIATE, transaction, self.database, dialect.into()]);
        self.channel.put_string(sql.as_bytes()).put(&[0, 0]);
        // The statement may have been a `COMMIT`.
        self.transaction = Some(self.answer()?.handle).filter(|&handle| handle != 0);
        Ok(())
    }

    /// Returns how many rows it inserted, updated or deleted.
    pub fn execute(&mut self, sql: &str, parameters: &[Datum]) -> Result<u64, SqlError> {
        self.count_each(sql, &[parameters])?.pop().unwrap_or(Ok(0))
    }

    /// Runs a statement once for each row, without waiting in between. A run that fails is undone alone, and
    /// the later ones still happen; but after one that is `Busy`, the whole call fails.
    pub fn execute_each(
        &mut self,
        sql: &str,
        rows: &[impl AsRef<[Datum]>],
    ) -> Result<Vec<Result<(), SqlError>>, SqlError> {
        Ok(self.pipeline(sql, rows, false)?.into_iter().map(|outcome| outcome.map(drop)).collect())
    }

    /// As `execute_each`, but any failure is the call's.
    pub fn execute_all(&mut self, sql: &str, rows: &[impl AsRef<[Datum]>]) -> Result<(), SqlError> {
        self.execute_each(sql, rows)?.into_iter().collect()
    }

    /// As `execute_each`, with the number of rows that each run changed.
    pub fn count_each(
        &mut self,
        sql: &str,
        rows: &[impl AsRef<[Datum]>],
    ) -> Result<Vec<Result<u64, SqlError>>, SqlError> {
        self.pipeline(sql, rows, true)
    }

    fn pipeline(
        &mut self,
        sql: &str,
        rows: &[impl AsRef<[Datum]>],
        counts: bool,
    ) -> Result<Vec<Result<u64, SqlError>>, SqlError> {
        let mut outcomes = Vec::with_capacity(rows.len());
        let mut rows = rows.iter().peekable();
        while rows.peek().is_some() {
            let (statement, transaction) = (self.prepared(sql)?, self.transaction()?);
            let (mut bound, mut bytes) = (Vec::new(), 0);
            while let Some(row) = rows.next_if(|_| bound.len() < ROWS_AHEAD && bytes < BYTES_AHEAD) {
                let parameters = self.bind(&statement, row.as_ref());
                bytes += parameters.as_ref().map_or(0, Parameters::bytes);
                bound.push(parameters);
            }
            for parameters in bound.iter().flatten() {
                parameters.put(self.channel.put(&[op::EXECUTE, statement.handle, transaction]));
                if counts {
                    self.channel.put(&[op::STATEMENT_INFO, statement.handle, 0]);
                    self.channel.put_string(&[item::ROW_COUNTS]).put(&[64]);
                }
            }
            let mut answers =
                self.answers(bound.iter().flatten().count() * (1 + usize::from(counts)))?.into_iter();
            let mut answer =
                || answers.next().unwrap_or_else(|| Err(unexpected("a count of answers").into()));
            for parameters in bound {
                let outcome = parameters.and_then(|_| {
                    let (executed, counted) = (answer(), counts.then(&mut answer));
                    executed.and(counted.map_or(Ok(0), |info| info.map(|info| changed_rows(&info.data))))
                });
                match outcome {
                    Err(error) if error.error.kind != rowcast_model::ErrorKind::Failed => return Err(error),
                    outcome => outcomes.push(outcome),
                }
            }
        }
        Ok(outcomes)
    }

    pub(super) fn bind(&mut self, statement: &Statement, row: &[Datum]) -> Result<Parameters, SqlError> {
        if row.len() != statement.parameters.len() {
            let (given, wanted) = (row.len(), statement.parameters.len());
            return Err(Error::failed(format!("a statement has {wanted} parameters, and got {given}")).into());
        }
        let mut parameters = Parameters::new(row.len());
        for (slot, datum) in statement.parameters.iter().zip(row) {
            match slot.encode(datum, self.charset)? {
                Some((bytes, _)) if bytes.len() > MAX_TEXT_BYTES && matches!(slot, Slot::Blob { .. }) => {
                    parameters.push_blob(self.write_blob(&bytes)?);
                }
                Some((bytes, charset)) => parameters.push_bytes(&bytes, charset)?,
                None => parameters.push(datum),
            }
        }
        Ok(parameters)
    }

    pub(super) fn prepared(&mut self, sql: &str) -> Result<Arc<Statement>, SqlError> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        if self.statements.len() >= MAX_PREPARED {
            self.forget_statements();
        }
        let transaction = self.transaction()?;
        let side = [
            item::DESCRIBE,
            item::NUMBER,
            item::TYPE,
            item::SUBTYPE,
            item::SCALE,
            item::LENGTH,
            item::DESCRIBE_END,
        ];
        let items = [&[item::STATEMENT_TYPE, item::COLUMNS], &side[..], &[item::PARAMETERS], &side].concat();
        self.channel.put(&[op::ALLOCATE_STATEMENT, self.database, op::PREPARE, transaction, LAST_OBJECT, 3]);
        self.channel.put_string(sql.as_bytes()).put_string(&items).put(&[MAX_STRING_BYTES as u32]);
        let (allocated, prepared) = (self.channel.response()?, self.channel.response()?);
        let handle = allocated?.handle;
        let described = prepared.and_then(|prepared| Ok(describe(handle, &prepared.data)?));
        let statement = Arc::new(described.inspect_err(|_| self.free(handle))?);
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// A prepared statement keeps its tables from being altered or dropped, by anyone. The end of a
    /// transaction calls this.
    pub fn forget_statements(&mut self) {
        for statement in std::mem::take(&mut self.statements).into_values() {
            self.free(statement.handle);
        }
    }

    pub(super) fn free(&mut self, handle: u32) {
        self.send_unawaited(&[op::FREE_STATEMENT, handle, FREE_AND_DROP]);
    }
}

fn describe(handle: u32, mut info: &[u8]) -> Result<Statement> {
    let mut statement = Statement { handle, ..Statement::default() };
    let (mut is_parameter, mut facts) = (false, [0; 4]);
    loop {
        match *info.split_off_first().ok_or_else(|| unexpected("a description"))? {
            1 => break,
            item::TRUNCATED => return Err(Error::failed("a statement has too many columns and parameters")),
            side @ (item::COLUMNS | item::PARAMETERS) => is_parameter = side == item::PARAMETERS,
            item::DESCRIBE_END => {
                let slots = if is_parameter { &mut statement.parameters } else { &mut statement.columns };
                slots.push(Slot::new(facts[0], facts[1], facts[2], facts[3]));
            }
            tag => {
                let length = info.split_off(..2).map(little_endian);
                let value = length.and_then(|length| info.split_off(..length as usize));
                let value = little_endian(value.ok_or_else(|| unexpected("a description"))?) as i32;
                match tag {
                    item::STATEMENT_TYPE => statement.has_cursor = matches!(value, 1 | 12),
                    item::TYPE..=item::LENGTH => facts[usize::from(tag - item::TYPE)] = value,
                    _ => {}
                }
            }
        }
    }
    statement.row_format = message::format(&statement.columns);
    Ok(statement)
}

fn changed_rows(info: &[u8]) -> u64 {
    let counts = info_items(info).flat_map(|(_, counts)| info_items(counts));
    counts
        .filter(|(kind, _)| *kind != item::SELECTED)
        .fold(0, |sum, (_, count)| sum.saturating_add(little_endian(count)))
}
