//! The child's end: sends a call and fetches its answer, piece by piece, through any number of breaks.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rowcast_capture::{Backoff, StopFlag};
use rowcast_model::{ByteSize, Error, ErrorKind, Result};
use rowcast_sites::{Carrier, Message, Remote, Token, new_message, spool_failed};
use ureq::http::StatusCode;

use crate::dialler::{Dialler, Reply, SILENCE};
use crate::pace::Pace;
use crate::protocol::CALL_LIFE;
use crate::{LENGTH_HEADER, MAX_PIECE_BYTES, Piece, Progress, RECEIVED_HEADER};

/// How long a call goes on trying with no answer: to a server that has never answered, as the URL may be wrong,
const PATIENCE_AT_FIRST: Duration = Duration::from_secs(3);
/// and later, unless much has been moved that would be lost.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct LinkSettings {
    /// A second.
    pub max_rate: Option<ByteSize>,
    pub max_package_size: ByteSize,
}

/// The way to one parent. Making it does not connect.
pub struct Link {
    pub(crate) dialler: Dialler,
    settings: LinkSettings,
    has_answered: AtomicBool,
}

impl Link {
    pub fn new(url: &str, settings: LinkSettings) -> Result<Self> {
        Ok(Self { dialler: Dialler::new(url)?, settings, has_answered: AtomicBool::new(false) })
    }

    pub fn url(&self) -> &str {
        self.dialler.url()
    }

    pub fn with_remote<T>(
        &self,
        token: &Token,
        stop: &StopFlag,
        work: impl FnOnce(&mut Remote<'_>) -> Result<T>,
    ) -> Result<T> {
        let pace = Pace::new(self.settings.max_rate.map(|rate| rate.0));
        let mut session = Session { link: self, token, stop, pace, id: fastrand::u64(..1 << 48), calls: 0 };
        work(&mut Remote { carrier: &mut session, token, max_package_size: self.settings.max_package_size })
    }
}

struct Session<'a> {
    link: &'a Link,
    token: &'a Token,
    stop: &'a StopFlag,
    pace: Pace,
    id: u64,
    calls: u64,
}

impl Carrier for Session<'_> {
    fn carry(&mut self, mut call: Message) -> Result<Message> {
        self.calls += 1;
        let length = call.seek(SeekFrom::End(0)).map_err(spool_failed)?;
        let mut piece = Piece { session: self.id, number: self.calls, length, offset: 0, from: 0, take: 0 };
        let mut answer = new_message();
        loop {
            match self.persist(&mut piece, &mut call)? {
                Progress::Received(received) => piece.offset = received.min(length),
                Progress::Answered { length: whole, bytes } => {
                    let limit = self.link.settings.max_package_size;
                    if whole > limit.0 || (bytes.is_empty() && piece.from < whole) {
                        let cause =
                            format!("the parent's package has {whole} bytes, and the limit is {limit}");
                        return Err(Error::new(ErrorKind::Limit, cause)
                            .with_fix("if that is meant, raise max_package_size, or --max-package-size"));
                    }
                    answer.write_all(&bytes).map_err(spool_failed)?;
                    (piece.offset, piece.from) = (length, piece.from + bytes.len() as u64);
                    if piece.from >= whole {
                        return Ok(answer);
                    }
                }
            }
        }
    }
}

impl Session<'_> {
    /// Tries until one request is answered.
    fn persist(&mut self, piece: &mut Piece, call: &mut Message) -> Result<Progress> {
        let (since, mut backoff) = (Instant::now(), Backoff::default());
        let patience = match piece.offset + piece.from {
            _ if !self.link.has_answered.load(Relaxed) => PATIENCE_AT_FIRST,
            moved if moved > 4 * MAX_PIECE_BYTES as u64 => CALL_LIFE,
            _ => PATIENCE,
        };
        let mut has_failed = false;
        while !self.stop.is_raised() {
            match self.send(piece, call) {
                Err(error)
                    if error.kind == ErrorKind::Unreachable
                        && (!has_failed || since.elapsed() < patience) =>
                {
                    has_failed = true;
                    self.pace.failed();
                    self.stop.sleep(backoff.next_delay());
                }
                outcome => return outcome,
            }
        }
        Err(Error::stopped())
    }

    fn send(&mut self, piece: &mut Piece, call: &mut Message) -> Result<Progress> {
        let (mut body, began) = (Vec::new(), Instant::now());
        piece.take = self.pace.piece_bytes();
        (call.seek(SeekFrom::Start(piece.offset)))
            .and_then(|_| call.take(piece.take as u64).read_to_end(&mut body))
            .map_err(spool_failed)?;
        let reply =
            self.link.dialler.ask(self.token, &format!("call?{}", piece.query()), Some(&body), SILENCE)?;
        self.link.has_answered.store(true, Relaxed);
        self.stop.sleep(self.pace.moved(body.len() + reply.body.len(), began));
        progress(reply).ok_or_else(|| {
            Error::failed(format!("what answers at {} is no Rowcast", self.link.url()))
                .with_fix("give the URL of the HTTP port of the parent's `rowcast serve`")
        })
    }
}

fn progress(reply: Reply) -> Option<Progress> {
    let number = |header| reply.headers.get(header)?.to_str().ok()?.parse().ok();
    Some(match reply.status {
        StatusCode::ACCEPTED => Progress::Received(number(RECEIVED_HEADER)?),
        _ => Progress::Answered { length: number(LENGTH_HEADER)?, bytes: reply.body },
    })
}
