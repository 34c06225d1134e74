//! Publishes many messages at a time, each on condition that the one before it is the stream's last. So if
//! one fails, the server stores none that follow it.

use rowcast_model::{Error, ErrorKind, Result, Table};
use serde::Deserialize;

use super::connection::Connection;
use super::stream::{ApiError, Stream};
use super::subjects::Naming;
use crate::outbox::{Broker, Letter, Outbox};

const LONGEST_CHAIN: usize = 4096;
/// More than any message's headers, which count towards its size.
const HEADER_BYTES: usize = 160;

const MESSAGE_IS_TOO_LARGE: u32 = 10054;
const LAST_ID_DIFFERS: u32 = 10070;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Acknowledgement {
    seq: u64,
    duplicate: bool,
    error: Option<ApiError>,
}

struct Route {
    subject: String,
    has_checked_a_duplicate: bool,
}

pub struct Publisher {
    connection: Connection,
    stream: Stream,
    naming: Naming,
    routes: Vec<Route>,
    /// Shrinks while others publish to the stream, as each of their messages breaks a chain.
    chain_length: usize,
}

impl Publisher {
    pub fn new(connection: Connection, stream: Stream, naming: Naming) -> Self {
        Self { connection, stream, naming, routes: Vec::new(), chain_length: LONGEST_CHAIN }
    }

    fn send(&mut self, outbox: &Outbox, chain: &[Letter]) -> Result<Vec<Acknowledgement>> {
        let (mut headers, mut first_ticket) = (Vec::new(), u64::MAX);
        for (index, letter) in chain.iter().enumerate() {
            headers.clear();
            headers.extend_from_slice(b"NATS/1.0\r\nNats-Msg-Id: ");
            write_id(&mut headers, letter);
            if let Some(previous) = chain[..index].last() {
                headers.extend_from_slice(b"\r\nNats-Expected-Last-Msg-Id: ");
                write_id(&mut headers, previous);
            }
            headers.extend_from_slice(b"\r\n\r\n");
            let (subject, value) = (&self.routes[letter.route].subject, outbox.text(&letter.value));
            first_ticket =
                first_ticket.min(self.connection.publish(subject, &headers, value.unwrap_or_default()));
        }
        let mut answers: Vec<Option<Acknowledgement>> = chain.iter().map(|_| None).collect();
        let mut missing = chain.len();
        while missing > 0 {
            let (ticket, reply) = self.connection.next_reply()?;
            let slot = ticket.checked_sub(first_ticket).and_then(|index| answers.get_mut(index as usize));
            if let Some(slot @ None) = slot {
                *slot = Some(serde_json::from_slice(reply).unwrap_or_default());
                missing -= 1;
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// Another sink of the same source has the same ids, and the server would drop our messages unseen.
    fn check_duplicate(&mut self, letter: &Letter, sequence: u64) -> Result<()> {
        let route = &mut self.routes[letter.route];
        if std::mem::replace(&mut route.has_checked_a_duplicate, true) {
            return Ok(());
        }
        match self.stream.subject_at(&mut self.connection, sequence)? {
            Some(other) if other != route.subject => Err(Error::failed(format!(
                "the stream {} drops a message for {} as a duplicate of one for {}",
                self.stream.name,
                route.subject,
                crate::shown(&other)
            ))
            .with_fix("give each sink a stream of its own; after a rename, wait out the duplicate window")),
            _ => Ok(()),
        }
    }

    /// How many letters at the start of `chain` are settled by these answers.
    fn settle(
        &mut self,
        outbox: &Outbox,
        chain: &[Letter],
        answers: Vec<Acknowledgement>,
    ) -> Result<Settled> {
        for (index, (letter, answer)) in chain.iter().zip(answers).enumerate() {
            let (server, stream) = (&self.connection.name, &self.stream.name);
            match answer.error {
                Some(error) if error.err_code == LAST_ID_DIFFERS && index > 0 => {
                    return Ok(Settled::Before(index));
                }
                Some(error) if error.err_code == MESSAGE_IS_TOO_LARGE => {
                    outbox.refuse(
                        letter,
                        error.into_error(server, stream).with_fix("raise its max_msg_size"),
                    )?;
                    return Ok(Settled::ThroughEvent(letter.event));
                }
                Some(error) => return Err(error.into_error(server, stream)),
                // Nobody listens, or a cluster knows the id of a message that it has not stored.
                None if answer.seq == 0 => {
                    let cause = format!("the stream {stream} at {server} does not take messages now");
                    return Err(
                        Error::new(ErrorKind::Busy, cause).with_fix("wait, or look at the server's log")
                    );
                }
                None if answer.duplicate => self.check_duplicate(letter, answer.seq)?,
                None => {}
            }
        }
        Ok(Settled::Before(chain.len()))
    }
}

enum Settled {
    Before(usize),
    ThroughEvent(usize),
}

fn write_id(out: &mut Vec<u8>, letter: &Letter) {
    out.extend_from_slice(&letter.position.text());
    if letter.part > 0 {
        out.push(b'.');
        out.extend_from_slice(itoa::Buffer::new().format(letter.part).as_bytes());
    }
}

impl Broker for Publisher {
    fn wants_tombstones(&self) -> bool {
        false
    }

    fn route(&mut self, table: &Table) -> Result<usize> {
        let subject = self.naming.subject(&table.name)?;
        if let Some(known) = self.routes.iter().position(|route| route.subject == subject) {
            return Ok(known);
        }
        self.stream.cover(&mut self.connection, &subject)?;
        self.routes.push(Route { subject, has_checked_a_duplicate: false });
        Ok(self.routes.len() - 1)
    }

    fn check_size(&self, letter: &Letter) -> Result<()> {
        let size = letter.value.as_ref().map_or(0, |value| value.len()) + HEADER_BYTES;
        let limits = [
            (self.connection.info.max_payload, "the server's or account's max_payload"),
            (self.stream.largest_message(), "the stream's max_msg_size"),
        ];
        limits.into_iter().find(|(most, _)| size > *most).map_or(Ok(()), |(most, limit)| {
            Err(Error::failed(format!("a message of {size} bytes is too large, as {limit} is {most}"))
                .with_fix(format!("raise {limit}, or leave the large column out with exclude_columns")))
        })
    }

    fn publish(&mut self, outbox: &Outbox) -> Result<()> {
        let mut left = &outbox.letters[..];
        while !left.is_empty() {
            let chain = &left[..left.len().min(self.chain_length)];
            let answers = self.send(outbox, chain)?;
            let settled = match self.settle(outbox, chain, answers)? {
                Settled::Before(count) => count,
                Settled::ThroughEvent(event) => left.partition_point(|letter| letter.event <= event),
            };
            let reach = if settled < chain.len() { settled } else { self.chain_length };
            self.chain_length = LONGEST_CHAIN.min(reach * 2);
            left = &left[settled..];
        }
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        self.connection.ping()
    }
}
