//! A blocking client of Firebird's wire protocol, version 13. Every value is read and written exactly, and
//! every wait ends on a timeout or on request.

mod blob;
mod channel;
mod cursor;
mod datum;
mod error;
mod facts;
mod login;
mod message;
mod srp;
mod statement;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};

use self::channel::{Channel, Response};
pub use self::datum::Datum;
pub use self::error::{SqlError, code, unexpected};
pub use self::facts::Facts;
pub use self::message::TICK_MICROS;
use self::statement::Statement;
use crate::charset::Charset;
use crate::config::Config;

/// The longest value that is not a blob.
pub const MAX_TEXT_BYTES: usize = 32_765;
/// In place of a handle: the object that was made last.
const LAST_OBJECT: u32 = 0xffff;
/// For statements whose time follows the size of a table. Keep-alive probes still find a dead server.
const LONG_PATIENCE: Duration = Duration::from_secs(6 * 3600);

mod op {
    pub const CONNECT: u32 = 1;
    pub const REJECT: u32 = 4;
    pub const DISCONNECT: u32 = 6;
    pub const RESPONSE: u32 = 9;
    pub const ATTACH: u32 = 19;
    pub const DETACH: u32 = 21;
    pub const BEGIN: u32 = 29;
    pub const COMMIT: u32 = 30;
    pub const ROLL_BACK: u32 = 31;
    pub const CREATE_BLOB: u32 = 34;
    pub const OPEN_BLOB: u32 = 35;
    pub const GET_SEGMENT: u32 = 36;
    pub const PUT_SEGMENT: u32 = 37;
    pub const CLOSE_BLOB: u32 = 39;
    pub const DATABASE_INFO: u32 = 40;
    pub const ALLOCATE_STATEMENT: u32 = 62;
    pub const EXECUTE: u32 = 63;
    pub const EXECUTE_IMMEDIATE: u32 = 64;
    pub const FETCH: u32 = 65;
    pub const FETCH_RESPONSE: u32 = 66;
    pub const FREE_STATEMENT: u32 = 67;
    pub const PREPARE: u32 = 68;
    pub const STATEMENT_INFO: u32 = 70;
    pub const DUMMY: u32 = 71;
    pub const EXECUTE_WITH_RESULT: u32 = 76;
    pub const SQL_RESPONSE: u32 = 78;
    pub const CANCEL: u32 = 91;
    pub const CONTINUE_LOGIN: u32 = 92;
    pub const PING: u32 = 93;
    pub const ACCEPT_DATA: u32 = 94;
    pub const CRYPT: u32 = 96;
    pub const CONDITIONAL_ACCEPT: u32 = 98;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Snapshot,
    /// Reads the last committed version of each row.
    ReadCommitted,
}

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub isolation: Isolation,
    pub is_read_only: bool,
    /// How long to wait for a lock before failing as `Busy`. With 0, not at all.
    pub lock_seconds: u16,
    /// Tables that nobody else may write to while it lasts. It starts once their writers have ended.
    pub exclusive: &'a [&'a str],
}

impl Options<'_> {
    pub const SNAPSHOT: Self =
        Self { isolation: Isolation::Snapshot, is_read_only: false, lock_seconds: 5, exclusive: &[] };
    pub const READ_COMMITTED: Self = Self { isolation: Isolation::ReadCommitted, ..Self::SNAPSHOT };
    pub const READ_ONLY_SNAPSHOT: Self = Self { is_read_only: true, ..Self::SNAPSHOT };

    fn block(&self) -> Vec<u8> {
        let mut block = vec![3, if self.is_read_only { 8 } else { 9 }];
        block.extend(if self.isolation == Isolation::Snapshot { &[2][..] } else { &[15, 17] });
        match u32::from(self.lock_seconds.min(32_767)) {
            0 => block.push(7),
            seconds => block.extend([6, 21, 4].into_iter().chain(seconds.to_le_bytes())),
        }
        for table in self.exclusive {
            block.extend([&[11, table.len() as u8], table.as_bytes(), &[4]].concat());
        }
        block
    }
}

/// An open transaction that statements do not run in for now.
#[must_use]
pub struct SetAside(Option<u32>);

/// Statements run in the open transaction, and stay prepared until it ends.
pub struct Connection {
    channel: Channel,
    stop: StopFlag,
    database: u32,
    transaction: Option<u32>,
    statements: HashMap<String, Arc<Statement>>,
    /// Of `NONE` columns.
    pub charset: Charset,
    pub facts: Facts,
}

impl Connection {
    pub fn connect(config: &Config, stop: &StopFlag) -> Result<Self> {
        let mut channel = Channel::open(config, stop)?;
        let database = login::attach(&mut channel, config)?;
        channel.patience = config.timeouts.answer;
        channel.put(&[op::DATABASE_INFO, database, 0]).put_string(&Facts::ITEMS).put(&[256]);
        let facts = Facts::parse(&channel.response()??.data)?;
        let (stop, charset) = (stop.clone(), config.charset);
        Ok(Self { channel, stop, database, transaction: None, statements: HashMap::new(), charset, facts })
    }

    /// False once it is lost or was stopped in the middle of an answer. Only a new connection helps then.
    pub fn is_open(&self) -> bool {
        self.channel.is_open()
    }

    /// Asks the server.
    pub fn is_alive(&mut self) -> bool {
        self.ping();
        matches!(self.channel.response(), Ok(Ok(_)))
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Rolls back one that is still open.
    pub fn begin(&mut self, options: Options<'_>) -> Result<(), SqlError> {
        self.roll_back();
        self.channel.put(&[op::BEGIN, self.database]).put_string(&options.block());
        self.transaction = Some(self.answer()?.handle);
        Ok(())
    }

    /// Much of DDL's work is done here, and may fail here. The transaction is then rolled back.
    pub fn commit(&mut self) -> Result<(), SqlError> {
        let transaction = self.transaction()?;
        self.forget_statements();
        self.channel.put(&[op::COMMIT, transaction]);
        self.answer().inspect_err(|_| self.roll_back())?;
        self.transaction = None;
        Ok(())
    }

    /// Safe to call at any time.
    pub fn roll_back(&mut self) {
        let Some(transaction) = self.transaction.take() else { return };
        self.forget_statements();
        self.channel.put(&[op::ROLL_BACK, transaction]);
        if let Err(error) = self.answer() {
            self.channel.fail(error.into());
        }
    }

    /// Does some work in a transaction of its own, beside the open one if there is one, and commits it.
    pub fn transact<T, E: From<SqlError>>(
        &mut self,
        options: Options<'_>,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let outer = self.set_aside();
        let outcome = self.begin(options).map_err(E::from).and_then(|()| work(self));
        let outcome = outcome.and_then(|value| Ok(self.commit().map(|()| value)?));
        self.resume(outer);
        outcome
    }

    /// Leaves the open transaction open, with its locks, so that another can begin.
    pub fn set_aside(&mut self) -> SetAside {
        SetAside(self.transaction.take())
    }

    /// Rolls back the open transaction, if any, and goes on in the other.
    pub fn resume(&mut self, other: SetAside) {
        self.roll_back();
        self.transaction = other.0;
    }

    /// Lifts `answer_timeout` for work that takes as long as a table is large.
    pub fn patiently<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let usual = std::mem::replace(&mut self.channel.patience, LONG_PATIENCE);
        let outcome = work(self);
        self.channel.patience = usual;
        outcome
    }

    /// Makes what was done so far permanent, or undoes it, and keeps the transaction with its locks.
    pub fn end_retaining(&mut self, commits: bool) -> Result<(), SqlError> {
        self.forget_statements();
        self.run(if commits { "COMMIT RETAIN" } else { "ROLLBACK RETAIN" })
    }

    fn transaction(&self) -> Result<u32> {
        self.transaction.ok_or_else(|| Error::failed("no Firebird transaction is open"))
    }

    /// The server holds some answers back until it has another to send. It never holds this one.
    fn ping(&mut self) {
        self.channel.put(&[op::PING]);
    }

    fn answers(&mut self, count: usize) -> Result<Vec<Result<Response, SqlError>>, SqlError> {
        self.ping();
        let answers = (0..count).map(|_| self.channel.response()).collect::<Result<_>>()?;
        self.channel.response()?.ok();
        Ok(answers)
    }

    fn answer(&mut self) -> Result<Response, SqlError> {
        self.answers(1)?.remove(0)
    }

    /// It goes out with the next request.
    fn send_unawaited(&mut self, request: &[u32]) {
        self.channel.put(request).unawaited += 1;
    }
}

impl Drop for Connection {
    /// Saying goodbye keeps an error out of the server's log.
    fn drop(&mut self) {
        self.channel.patience = Duration::from_secs(1);
        self.roll_back();
        self.channel.put(&[op::DETACH, self.database]);
        if self.channel.response().is_ok() {
            self.channel.put(&[op::DISCONNECT]).flush().ok();
        }
    }
}

/// Each tag of an answer to a request for information, with its value.
fn info_items(mut info: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let tag = *info.split_off_first().filter(|&&tag| tag != 1)?;
        let length = little_endian(info.split_off(..2)?);
        Some((tag, info.split_off(..length as usize)?))
    })
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
