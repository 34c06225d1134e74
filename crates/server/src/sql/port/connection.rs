//! One client's requests, from login to the end, and the simple query protocol.

use std::convert::Infallible;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};

use super::Port;
use super::encoding::{Formats, data_row, row_description};
use super::extended::Extended;
use super::login::log_in;
use super::registry::Seat;
use super::spool::Spool;
use super::wire::{Hangup, Wire, decode, violation};
use crate::sql::error::{Result, SqlError, State};
use crate::sql::session::{Output, Reply, Session};
use crate::sql::syntax::MAX_TEXT_BYTES;
use crate::sql::value::{Column, Value};

/// The longest text, and room for what goes with it.
const MAX_MESSAGE_BYTES: usize = MAX_TEXT_BYTES + 8192;
/// A connection over the limit is only told so, and must not stay.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);

pub fn serve(port: &Port, socket: Arc<TcpStream>, seat: &Seat) {
    let timeout = if seat.is_admitted { port.limits.request_timeout } else { REFUSAL_TIMEOUT };
    let Ok(mut wire) = Wire::new(socket, timeout) else { return };
    let Err(hangup) = converse(port, &mut wire, seat);
    wire.close(hangup);
}

fn converse(port: &Port, wire: &mut Wire, seat: &Seat) -> Result<Infallible, Hangup> {
    let mut session = Session::new(port.instance.clone(), log_in(port, wire, seat)?);
    session.is_cancelled = seat.is_cancelled.clone();
    let mut extended = Extended::default();
    // After an error in the extended protocol, requests are dropped until the next Sync.
    let mut is_skipping = false;
    announce_ready(wire, &session)?;
    loop {
        wire.wait_for_request()?;
        let frame = wire.read_frame(1, MAX_MESSAGE_BYTES)?;
        let encoding = check_encoding(&frame);
        match decode(frame)? {
            Request::Terminate(_) => return Err(Hangup::Gone),
            Request::Flush(_) => wire.flush()?,
            Request::Sync(_) => {
                is_skipping = false;
                extended.end_of_requests(&session);
                announce_ready(wire, &session)?;
            }
            _ if is_skipping => {}
            Request::Query(query) => {
                let room = extended.room_for_results();
                if let Err(error) = encoding.and_then(|()| run_simple(wire, &mut session, &query.query, room))
                {
                    wire.send_error(&error, &query.query);
                }
                extended.deallocate(&mut session);
                extended.end_of_requests(&session);
                announce_ready(wire, &session)?;
            }
            request if request.is_extended_query() => {
                let text = extended.text_of(&request);
                if let Err(error) = encoding.and_then(|()| extended.handle(wire, &mut session, request)) {
                    wire.send_error(&error, text.as_deref().unwrap_or_default());
                    is_skipping = true;
                    wire.flush()?;
                }
            }
            _ => return Err(violation("the client sent a message that has no place here").into()),
        }
        if wire.is_broken() {
            return Err(Hangup::Gone);
        }
    }
}

fn announce_ready(wire: &mut Wire, session: &Session) -> Result<(), Hangup> {
    let status =
        if session.is_in_transaction { TransactionStatus::Transaction } else { TransactionStatus::Idle };
    wire.send(ReadyForQuery::new(status));
    wire.flush()
}

/// pgwire would replace bytes that are not UTF-8, and so change a name or a password unnoticed.
fn check_encoding(frame: &[u8]) -> Result<()> {
    let strings = match frame.first() {
        Some(b'Q') => 1,
        Some(b'P') => 2,
        _ => 0,
    };
    let mut parts = frame.get(5..).unwrap_or_default().split(|&byte| byte == 0).take(strings);
    if parts.all(|part| str::from_utf8(part).is_ok()) {
        return Ok(());
    }
    Err(SqlError::new(State::ENCODING, "the SQL text is not UTF-8", "convert it to UTF-8"))
}

fn run_simple(wire: &mut Wire, session: &mut Session, text: &str, room: usize) -> Result<()> {
    let mut output = SimpleOutput { wire, rows: Spool::new(room), room, has_replied: false };
    session.run(text, &[], &mut output)?;
    if !output.has_replied {
        wire.send(EmptyQueryResponse::new());
    }
    Ok(())
}

pub fn completion(command: &str, rows: u64) -> CommandComplete {
    CommandComplete::new(if command == "SELECT" { format!("SELECT {rows}") } else { command.into() })
}

struct SimpleOutput<'a> {
    wire: &'a mut Wire,
    rows: Spool,
    room: usize,
    has_replied: bool,
}

impl Output for SimpleOutput<'_> {
    fn row(&mut self, columns: &[Column], values: Vec<Value>) -> Result<()> {
        self.rows.push(&data_row(columns, &Formats::default(), values)?)
    }

    fn reply(&mut self, reply: Reply) -> Result<()> {
        let mut rows = std::mem::replace(&mut self.rows, Spool::new(self.room));
        rows.finish()?;
        reply.warnings.iter().for_each(|warning| self.wire.send_notice(warning));
        if !reply.columns.is_empty() {
            self.wire.send(row_description(&reply.columns, &Formats::default()));
        }
        let count = rows.send(self.wire, u64::MAX)?;
        self.wire.send(completion(reply.command, count));
        self.has_replied = true;
        Ok(())
    }
}
