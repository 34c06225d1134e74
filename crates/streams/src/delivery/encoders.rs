//! Encodes a stream's slices on as many threads as `PARALLELISM` says, and gives them back in order.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};

use rowcast_format::{Encoder, Format, Origin};
use rowcast_model::{Error, Result};

use super::selector::{Progress, Slice};

/// The lines that one stream has under way, whatever its parallelism.
const WINDOW_BYTES: usize = 1 << 20;
const SLICE_BYTES: std::ops::RangeInclusive<usize> = 16 << 10..=128 << 10;
/// A smaller slice is quicker to encode than to hand over.
const HANDED_OVER_BYTES: usize = 8 << 10;
/// More threads than this for each core would only take memory.
const THREADS_PER_CORE: usize = 4;

struct Helper {
    slices: Sender<Slice>,
    lines: Receiver<Result<Vec<u8>>>,
}

enum Pending {
    Here(Box<Slice>),
    With(usize),
}

pub(super) struct Encoders {
    own: Encoder,
    /// Slices are measured in native lines, and this many times as much may come of them.
    bulk: usize,
    helpers: Vec<Helper>,
    next_helper: usize,
    pending: VecDeque<(Pending, Progress, usize)>,
    pending_bytes: usize,
}

impl Encoders {
    pub fn start(parallelism: usize, format: Format, origin: &Origin) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if parallelism > 1 { parallelism.min(cores * THREADS_PER_CORE) } else { 0 };
        let helpers =
            (0..threads).map(|_| Helper::start(Encoder::new(format, origin))).collect::<Result<_>>()?;
        Ok(Self {
            own: Encoder::new(format, origin),
            bulk: format.bulk(),
            helpers,
            next_helper: 0,
            pending: VecDeque::new(),
            pending_bytes: 0,
        })
    }

    /// Two for each thread, so that none waits for its next.
    fn most_slices(&self) -> usize {
        (2 * self.helpers.len()).max(1)
    }

    pub fn slice_bytes(&self) -> usize {
        (WINDOW_BYTES / self.most_slices()).clamp(*SLICE_BYTES.start(), *SLICE_BYTES.end()) / self.bulk
    }

    pub fn has_room(&self) -> bool {
        self.pending.len() < self.most_slices() && self.pending_bytes < WINDOW_BYTES
    }

    pub fn push(&mut self, slice: Slice) -> Result<()> {
        let (progress, bytes) = (slice.progress, slice.estimated_bytes * self.bulk);
        let pending = match self.helpers.get(self.next_helper).filter(|_| bytes >= HANDED_OVER_BYTES) {
            Some(helper) => {
                helper.slices.send(slice).map_err(|_| helper_died())?;
                let next = (self.next_helper + 1) % self.helpers.len();
                Pending::With(std::mem::replace(&mut self.next_helper, next))
            }
            None => Pending::Here(Box::new(slice)),
        };
        self.pending.push_back((pending, progress, bytes));
        self.pending_bytes += bytes;
        Ok(())
    }

    /// Appends the lines of the oldest slice, if there is one.
    pub fn pop_into(&mut self, out: &mut Vec<u8>) -> Result<Option<Progress>> {
        let Some((pending, mut progress, bytes)) = self.pending.pop_front() else { return Ok(None) };
        self.pending_bytes -= bytes;
        let start = out.len();
        match pending {
            Pending::Here(slice) => slice.encode(&mut self.own, out).inspect_err(|_| out.truncate(start))?,
            Pending::With(helper) => match self.helpers[helper].lines.recv().map_err(|_| helper_died())?? {
                lines if out.is_empty() => *out = lines,
                lines => out.extend_from_slice(&lines),
            },
        }
        progress.sent.bytes = (out.len() - start) as u64;
        Ok(Some(progress))
    }
}

impl Helper {
    /// The thread ends when this is dropped.
    fn start(mut encoder: Encoder) -> Result<Self> {
        let ((slices, inbox), (outbox, lines)) = (mpsc::channel::<Slice>(), mpsc::channel());
        let work = move || {
            inbox.into_iter().try_for_each(|slice| {
                let mut lines = Vec::new();
                outbox.send(slice.encode(&mut encoder, &mut lines).map(|()| lines))
            })
        };
        std::thread::Builder::new()
            .name("encode".into())
            .spawn(work)
            .map_err(|error| Error::io("start a thread", &error))?;
        Ok(Self { slices, lines })
    }
}

fn helper_died() -> Error {
    Error::failed("encoding met a bug in Rowcast").with_fix("report it, with the server's log")
}
