//! Gathers each call from its pieces, has a worker answer it, and keeps the answer until it is fetched.

use std::collections::{HashMap, VecDeque};
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::{EdgeName, Message, answer_call, new_message, refuse, spool_failed};
use tokio::sync::watch;

use super::Caller;
use crate::protocol::{ANSWER_WAIT, CALL_LIFE};
use crate::{MAX_PIECE_BYTES, Piece, Progress};

const WORKERS: usize = 3;
/// A child that begins another loses the one that it has used least lately.
const SESSIONS_OF_A_CHILD: usize = 4;
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

pub struct PendingCall {
    caller: Caller,
    session: u64,
    number: u64,
    length: u64,
    state: Mutex<State>,
    is_answered: watch::Sender<bool>,
}

enum State {
    Arriving { call: Message, received: u64 },
    Working,
    Answered(Result<Message>),
}

pub struct Calls(Arc<Shared>);

struct Shared {
    books: Mutex<Books>,
    has_work: Condvar,
    stop: StopFlag,
}

#[derive(Default)]
struct Books {
    /// Each with when it was last asked about.
    by_child: HashMap<EdgeName, Vec<(Arc<PendingCall>, Instant)>>,
    queue: VecDeque<(Arc<PendingCall>, Message)>,
    /// So that a child that fails again and again is logged once.
    last_failures: HashMap<EdgeName, Error>,
    workers: usize,
}

impl Calls {
    pub fn new(stop: StopFlag) -> Self {
        Self(Arc::new(Shared { books: Mutex::default(), has_work: Condvar::new(), stop }))
    }

    pub fn receive(&self, caller: &Caller, piece: &Piece, bytes: &[u8]) -> Result<Arc<PendingCall>> {
        let pending = self.find(caller, piece)?;
        let Some(call) = pending.add(piece.offset, bytes)? else { return Ok(pending) };
        self.0.books.lock().queue.push_back((pending.clone(), call));
        self.0.has_work.notify_one();
        Ok(pending)
    }

    fn find(&self, caller: &Caller, piece: &Piece) -> Result<Arc<PendingCall>> {
        let limit = caller.parent.database.max_package_size();
        if piece.length > limit.0 {
            let cause = format!("the package has {} bytes, and the limit is {limit}", piece.length);
            return Err(Error::new(ErrorKind::Limit, cause)
                .with_fix("if that is meant, raise the parent's max_package_size"));
        }
        let mut books = self.0.books.lock();
        while books.workers < WORKERS {
            let shared = self.0.clone();
            let thread = std::thread::Builder::new().name("calls".into()).spawn(move || shared.work());
            thread.map_err(|error| Error::io("start a thread", &error))?;
            books.workers += 1;
        }
        let Books { by_child, queue, .. } = &mut *books;
        let sessions = by_child.entry(caller.token.edge).or_default();
        let is_own = |call: &PendingCall| call.session == piece.session && call.caller.token == caller.token;
        let pending = match sessions
            .iter()
            .map(|(call, _)| call)
            .find(|call| is_own(call) && call.number >= piece.number)
        {
            Some(known) if (known.number, known.length) == (piece.number, piece.length) => known.clone(),
            None if piece.offset == 0 && piece.from == 0 => Arc::new(PendingCall::new(caller, piece)),
            _ => {
                return Err(Error::gap(
                    "the server no longer has this transfer, as it was restarted or waited too long",
                )
                .with_fix("sync again"));
            }
        };
        sessions.retain(|(call, _)| !is_own(call));
        if sessions.len() >= SESSIONS_OF_A_CHILD {
            let (oldest, _) = sessions.remove(0);
            queue.retain(|(call, _)| !Arc::ptr_eq(call, &oldest));
        }
        // Nobody waits for an earlier call of this session any more.
        queue.retain(|(call, _)| !is_own(call) || Arc::ptr_eq(call, &pending));
        sessions.push((pending.clone(), Instant::now()));
        Ok(pending)
    }
}

impl Shared {
    fn work(&self) {
        let mut books = self.books.lock();
        while !self.stop.is_raised() {
            let Some((pending, mut call)) = books.queue.pop_front() else {
                if self.has_work.wait_for(&mut books, UPKEEP_EVERY).timed_out() {
                    books
                        .by_child
                        .values_mut()
                        .for_each(|sessions| sessions.retain(|(_, at)| at.elapsed() < CALL_LIFE));
                }
                continue;
            };
            let (Caller { parent, token }, mut failure) = (&pending.caller, None);
            MutexGuard::unlocked(&mut books, || {
                let database = &parent.database;
                let answer =
                    database.with(|db| answer_call(db, token, &mut call, database.max_package_size()));
                let answer = answer.or_else(|error| refuse(token, failure.insert(error)));
                *pending.state.lock() = State::Answered(answer);
                pending.is_answered.send_replace(true);
            });
            if let Some(error) = failure.filter(|error| books.last_failures.get(&token.edge) != Some(error)) {
                let (site, child) = (parent.database.name(), token.edge.child.0);
                tracing::warn!(site, child, fix = error.fix, "a child's sync failed: {}", error.cause);
                books.last_failures.insert(token.edge, error);
            }
        }
    }
}

impl PendingCall {
    fn new(caller: &Caller, piece: &Piece) -> Self {
        Self {
            caller: caller.clone(),
            session: piece.session,
            number: piece.number,
            length: piece.length,
            state: Mutex::new(State::Arriving { call: new_message(), received: 0 }),
            is_answered: watch::Sender::new(false),
        }
    }

    /// Gives the call, if that has made it whole.
    fn add(&self, offset: u64, bytes: &[u8]) -> Result<Option<Message>> {
        let mut state = self.state.lock();
        let State::Arriving { call, received } = &mut *state else { return Ok(None) };
        let end = offset.saturating_add(bytes.len() as u64);
        if end > self.length {
            return Err(Error::usage("the piece ends past its call's length"));
        }
        if (offset..end).contains(received) {
            call.seek(SeekFrom::Start(offset)).and_then(|_| call.write_all(bytes)).map_err(spool_failed)?;
            *received = end;
        }
        if *received < self.length {
            return Ok(None);
        }
        let call = std::mem::replace(call, new_message());
        *state = State::Working;
        Ok(Some(call))
    }

    /// Returns at once if the call is not whole yet, and in any case within a few seconds.
    pub async fn wait(&self) {
        if !self.state.try_lock().is_some_and(|state| matches!(*state, State::Arriving { .. })) {
            let mut is_answered = self.is_answered.subscribe();
            let _ = tokio::time::timeout(ANSWER_WAIT, is_answered.wait_for(|is| *is)).await;
        }
    }

    /// Blocks.
    pub fn progress(&self, piece: &Piece) -> Result<Progress> {
        let mut state = self.state.lock();
        let answer = match &mut *state {
            State::Arriving { received, .. } => return Ok(Progress::Received(*received)),
            State::Working => return Ok(Progress::Received(self.length)),
            State::Answered(answer) => answer.as_mut().map_err(|error| error.clone())?,
        };
        let (length, mut bytes) = (answer.seek(SeekFrom::End(0)).map_err(spool_failed)?, Vec::new());
        (answer.seek(SeekFrom::Start(piece.from.min(length))))
            .and_then(|_| answer.take(piece.take.min(MAX_PIECE_BYTES) as u64).read_to_end(&mut bytes))
            .map_err(spool_failed)?;
        Ok(Progress::Answered { length, bytes })
    }
}
