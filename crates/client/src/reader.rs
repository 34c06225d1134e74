use std::fmt;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::Value;
use ureq::BodyReader;

use crate::endpoint::Endpoint;
use crate::retry::Backoff;
use crate::{Client, Error, ErrorKind, Event, Result};

const BUFFER_BYTES: usize = 128 * 1024;
/// Enough for the server to see that the reader before this one has closed its connection.
const HANDOVER_TIME: Duration = Duration::from_secs(1);

/// Where a read begins and ends. By default: after the last acknowledged position, and never.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Begin after this position.
    pub after: Option<String>,
    /// Finish, with an `end` event, once all that was committed before connecting is out.
    pub until_caught_up: bool,
    /// Ask for gzip, which pays on a slow network.
    pub compressed: bool,
    /// `native` by default, `debezium` or `debezium-schema`.
    pub format: Option<String>,
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`after`](#structfield.after).
    #[must_use]
    pub fn after(self, position: impl Into<String>) -> Self {
        Self { after: Some(position.into()), ..self }
    }

    /// Sets [`until_caught_up`](#structfield.until_caught_up).
    #[must_use]
    pub fn until_caught_up(self, until_caught_up: bool) -> Self {
        Self { until_caught_up, ..self }
    }

    /// Sets [`compressed`](#structfield.compressed).
    #[must_use]
    pub fn compressed(self, compressed: bool) -> Self {
        Self { compressed, ..self }
    }

    /// Sets [`format`](#structfield.format).
    #[must_use]
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..self }
    }
}

type Connection = (Endpoint, BufReader<BodyReader<'static>>);
type RetryObserver = Box<dyn FnMut(&Error) + Send>;

/// The events of a stream, in order. Dropping it frees the stream for another reader.
///
/// It reconnects when the connection breaks or falls silent and when the server restarts, and goes on
/// after the last event that it handed out. Only `schema` events come again. An `Err` is the last item.
pub struct Reader {
    client: Client,
    stream: String,
    /// `after` follows the events handed out.
    options: ReadOptions,
    /// `None` once finished.
    connection: Option<Connection>,
    /// Lasts until a change or heartbeat arrives, so that a server that accepts and hangs up is not hammered.
    outage: Option<Backoff>,
    on_retry: Option<RetryObserver>,
    line: Vec<u8>,
}

impl Reader {
    pub(crate) fn open(client: Client, stream: &str, options: ReadOptions) -> Result<Self> {
        let stream = stream.to_owned();
        let mut reader = Self {
            client,
            stream,
            options,
            connection: None,
            outage: None,
            on_retry: None,
            line: Vec::new(),
        };
        reader.connect(HANDOVER_TIME.min(reader.client.retry_timeout))?;
        reader.outage = None;
        Ok(reader)
    }

    /// Calls `observer` with the cause before each attempt to reconnect.
    #[must_use]
    pub fn on_retry(mut self, observer: impl FnMut(&Error) + Send + 'static) -> Self {
        self.on_retry = Some(Box::new(observer));
        self
    }

    /// Whether the next event is in memory already. If not, `next` may wait, so this is the moment to
    /// flush and acknowledge a batch.
    pub fn has_buffered_event(&self) -> bool {
        // An `end` line may mean reconnecting.
        let buffered = self.connection.as_ref().map_or(&[][..], |(_, lines)| lines.buffer());
        buffered.contains(&b'\n') && !buffered.starts_with(b"{\"op\":\"end\"")
    }

    /// The position that a reconnection would go on after.
    pub fn position(&self) -> Option<&str> {
        self.options.after.as_deref()
    }

    fn connect(&mut self, in_use_limit: Duration) -> Result<()> {
        loop {
            match self.client.open_events(&self.stream, &self.options) {
                Ok((endpoint, body)) => {
                    self.connection = Some((endpoint, BufReader::with_capacity(BUFFER_BYTES, body)));
                    return Ok(());
                }
                Err(error) => self.pause_after(error, in_use_limit)?,
            }
        }
    }

    /// Gives the error back if it is not worth another attempt.
    fn pause_after(&mut self, error: Error, in_use_limit: Duration) -> Result<()> {
        let limit = match error.kind() {
            ErrorKind::Unreachable => self.client.outage_limit(),
            ErrorKind::InUse => in_use_limit,
            _ => return Err(error),
        };
        if !self.outage.get_or_insert_with(Backoff::new).pause_within(limit) {
            return Err(error);
        }
        if let Some(observer) = &mut self.on_retry {
            observer(&error);
        }
        Ok(())
    }

    /// The inner `None` is an event that has been handed out before.
    fn receive(&mut self) -> Option<Result<Option<Event>>> {
        self.line.clear();
        let (endpoint, lines) = self.connection.as_mut()?;
        Some(match lines.read_until(b'\n', &mut self.line) {
            Ok(_) if self.line.pop() == Some(b'\n') => {
                let is_large = self.line.len() > BUFFER_BYTES;
                let line = if is_large { std::mem::take(&mut self.line) } else { self.line.clone() };
                Event::from_line(line).and_then(|event| self.accept(event))
            }
            // What there is of a line is dropped: it comes again, whole.
            Ok(_) => Err(self.client.lost(&self.stream, endpoint, "it closed the connection")),
            Err(error) => Err(self.client.lost(&self.stream, endpoint, error)),
        })
    }

    fn accept(&mut self, event: Event) -> Result<Option<Event>> {
        match event.op() {
            // It borrows a neighbour's position, and is sent again on each connection.
            "schema" => return Ok(Some(event)),
            // Debezium's formats give a change of key as a delete and a create. A read after the delete begins
            // with the whole change.
            "d" if event.position() == self.options.after.as_deref() => return Ok(None),
            "end" => {
                self.connection = None;
                check_end(&event.parse()?)?;
            }
            _ => self.outage = None,
        }
        if let Some(position) = event.position() {
            let after = self.options.after.get_or_insert_default();
            if position > after.as_str() {
                position.clone_into(after);
            }
        }
        Ok(Some(event))
    }
}

fn check_end(end: &Value) -> Result<()> {
    let reason = end["reason"].as_str().unwrap_or_default();
    let kind = match reason {
        "caught-up" => return Ok(()),
        "shutdown" | "unavailable" => ErrorKind::Unreachable,
        "stopped" => ErrorKind::Stopped,
        "revoked" => ErrorKind::Denied,
        _ => ErrorKind::Failed,
    };
    Err(Error::reported(kind, end, &format!("the server ended the stream: {reason}")))
}

impl Iterator for Reader {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Result<Event>> {
        loop {
            let error = match self.receive()? {
                Ok(Some(event)) => return Some(Ok(event)),
                Ok(None) => continue,
                Err(error) => error,
            };
            self.connection = None;
            // The server may count the broken connection as the stream's reader until its own timeout.
            let limit = self.client.retry_timeout;
            if let Err(error) = self.pause_after(error, limit).and_then(|()| self.connect(limit)) {
                return Some(Err(error));
            }
        }
    }
}

impl std::iter::FusedIterator for Reader {}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("stream", &self.stream)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
