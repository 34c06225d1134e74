//! The socket: XDR words and strings, encrypted once the login has given a key.

use std::time::{Duration, Instant};

use rc4::{KeyInit, Rc4, StreamCipher};
use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::Transport;

use super::error::{SqlError, unexpected};
use super::op;
use crate::config::Config;

const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 64 << 10;
/// The longest string is the description of a statement.
pub const MAX_STRING_BYTES: usize = 256 << 10;
const MAX_STATUS_ITEMS: usize = 1000;

/// What most requests are answered with.
pub struct Response {
    pub handle: u32,
    pub blob_id: u64,
    pub data: Vec<u8>,
}

/// A request's own failure, inside the failure of the whole connection.
pub type Outcome<T> = Result<Result<T, SqlError>>;

pub struct Channel {
    /// `None` once the conversation is out of step.
    socket: Option<Transport>,
    address: String,
    stop: StopFlag,
    /// The longest silence to put up with.
    pub patience: Duration,
    output: Vec<u8>,
    input: Box<[u8]>,
    unread: std::ops::Range<usize>,
    /// For sending, and for receiving.
    ciphers: Option<(Rc4, Rc4)>,
    /// Answers that come before the next one that is awaited, and that nobody needs.
    pub unawaited: usize,
}

impl Channel {
    pub fn open(config: &Config, stop: &StopFlag) -> Result<Self> {
        let address = config.address.to_string();
        let socket = Transport::connect(&config.address, config.timeouts).map_err(|error| {
            Error::new(ErrorKind::Unreachable, format!("cannot reach Firebird at {address}: {error}"))
                .with_fix("check the host and port, that the server runs, and its RemoteBindAddress")
        })?;
        Ok(Self {
            socket: Some(socket),
            address,
            stop: stop.clone(),
            patience: config.timeouts.connect,
            output: Vec::new(),
            input: vec![0; BUFFER_BYTES].into(),
            unread: 0..0,
            ciphers: None,
            unawaited: 0,
        })
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    /// Closes the socket, which makes the server roll back.
    pub fn fail(&mut self, error: Error) -> Error {
        self.socket = None;
        self.unread = 0..0;
        error
    }

    fn lost(&mut self, why: impl std::fmt::Display) -> Error {
        let cause = format!("the connection to Firebird at {} is lost: {why}", self.address);
        self.fail(Error::new(ErrorKind::Unreachable, cause))
    }

    /// What was put before is sent in the clear.
    pub fn encrypt(&mut self, key: &[u8]) -> Result<()> {
        self.flush()?;
        let cipher = || Rc4::new_from_slice(key).map_err(|_| unexpected("a key"));
        self.ciphers = Some((cipher()?, cipher()?));
        Ok(())
    }

    pub fn put(&mut self, words: &[u32]) -> &mut Self {
        self.output.extend(words.iter().flat_map(|word| word.to_be_bytes()));
        self
    }

    pub fn put_padded(&mut self, bytes: &[u8]) -> &mut Self {
        self.output.extend_from_slice(bytes);
        self.output.resize(self.output.len().next_multiple_of(4), 0);
        self
    }

    pub fn put_string(&mut self, bytes: &[u8]) -> &mut Self {
        self.put(&[bytes.len() as u32]).put_padded(bytes)
    }

    pub fn flush(&mut self) -> Result<()> {
        if let Some((cipher, _)) = &mut self.ciphers {
            cipher.apply_keystream(&mut self.output);
        }
        let written = self.socket.as_mut().map(|socket| socket.write(&self.output));
        self.output.clear();
        match written {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => Err(self.lost(error)),
            None => Err(self.stop.check().err().unwrap_or_else(|| self.lost("it failed earlier"))),
        }
    }

    fn fill(&mut self) -> Result<()> {
        let start = Instant::now();
        loop {
            let Some(socket) = &mut self.socket else { return Err(self.lost("it failed earlier")) };
            match socket.read(&mut self.input, STOP_CHECK_INTERVAL) {
                Ok(0) if self.stop.is_raised() => {
                    self.cancel();
                    return Err(self.fail(Error::stopped()));
                }
                Ok(0) if start.elapsed() >= self.patience => {
                    self.cancel();
                    return Err(self.lost(format!("no answer came in {} s", self.patience.as_secs())));
                }
                Ok(0) => {}
                Ok(count) => {
                    if let Some((_, cipher)) = &mut self.ciphers {
                        cipher.apply_keystream(&mut self.input[..count]);
                    }
                    self.unread = 0..count;
                    return Ok(());
                }
                Err(error) => return Err(self.lost(error)),
            }
        }
    }

    /// Asks the server to give up the running statement. The socket is closed next, whatever comes of it.
    fn cancel(&mut self) {
        const RAISE: u32 = 3;
        self.put(&[op::CANCEL, RAISE]).flush().ok();
    }

    fn take(&mut self, mut into: &mut [u8]) -> Result<()> {
        while !into.is_empty() {
            if self.unread.is_empty() {
                self.fill()?;
            }
            let count = into.len().min(self.unread.len());
            let (now, later) = into.split_at_mut(count);
            now.copy_from_slice(&self.input[self.unread.start..][..count]);
            self.unread.start += count;
            into = later;
        }
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.take(&mut bytes).map(|()| bytes)
    }

    pub fn word(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn padded(&mut self, length: usize) -> Result<Vec<u8>> {
        if length > MAX_STRING_BYTES {
            return Err(self.fail(unexpected("a length")));
        }
        let mut bytes = vec![0; length.next_multiple_of(4)];
        self.take(&mut bytes)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        let length = self.word()?;
        self.padded(length as usize)
    }

    /// Sends what was put, and reads which kind of answer is next.
    pub fn operation(&mut self) -> Result<u32> {
        if !self.output.is_empty() {
            self.flush()?;
        }
        loop {
            match self.word()? {
                op::DUMMY => {}
                op::RESPONSE if self.unawaited > 0 => {
                    self.unawaited -= 1;
                    self.response_body()?.ok();
                }
                operation => return Ok(operation),
            }
        }
    }

    pub fn response(&mut self) -> Outcome<Response> {
        match self.operation()? {
            op::RESPONSE => self.response_body(),
            _ => Err(self.fail(unexpected("an answer"))),
        }
    }

    pub fn response_body(&mut self) -> Outcome<Response> {
        let (handle, blob_id) = (self.word()?, u64::from_be_bytes(self.array()?));
        let response = Response { handle, blob_id, data: self.string()? };
        let mut status: Vec<(u32, Vec<String>)> = Vec::new();
        let mut is_warning = false;
        for _ in 0..MAX_STATUS_ITEMS {
            let kind = self.word()?;
            let argument = match kind {
                0 if status.is_empty() => return Ok(Ok(response)),
                0 => return Ok(Err(SqlError::new(status))),
                2 | 5 | 19 => String::from_utf8_lossy(&self.string()?).into_owned(),
                1 | 18 => {
                    let code = self.word()?;
                    is_warning |= kind == 18;
                    if code != 0 && !is_warning {
                        status.push((code, Vec::new()));
                    }
                    continue;
                }
                _ => self.word()?.cast_signed().to_string(),
            };
            if let Some((_, arguments)) = status.last_mut().filter(|_| !is_warning) {
                arguments.push(argument);
            }
        }
        Err(self.fail(unexpected("an error")))
    }
}
