//! Moves a reading's lines into a response body.
//!
//! A thread for each reader pulls and compresses the lines, and waits on a short queue. So a reader that
//! stalls holds a few pieces, whatever its backlog, and holds up nobody else.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::Body;
use bytes::Bytes;
use futures::Stream;
use rowcast_streams::{Reading, ReadingHandle};
use tokio::sync::mpsc;

use super::compression::{Compressor, Encoding};

const QUEUED_PIECES: usize = 2;
/// A large row goes in pieces, so that the queue never holds several such rows.
const MAX_PIECE_BYTES: usize = 256 * 1024;

pub fn start(reading: Reading, encoding: Encoding) -> io::Result<Body> {
    let (sender, pieces) = mpsc::channel(QUEUED_PIECES);
    let delivery = Delivery { pieces, handle: reading.handle() };
    let compressor = Compressor::new(encoding)?;
    std::thread::Builder::new().name("delivery".into()).spawn(move || {
        if let Err(error) = deliver(reading, compressor, &sender) {
            tracing::error!("cannot compress for a reader: {error}");
        }
    })?;
    Ok(Body::from_stream(delivery))
}

fn deliver(mut reading: Reading, mut compressor: Compressor, queue: &mpsc::Sender<Bytes>) -> io::Result<()> {
    while let Some(lines) = reading.next_lines() {
        if !send(compressor.compress(lines)?, queue) {
            return Ok(());
        }
    }
    drop(reading);
    send(compressor.finish()?, queue);
    Ok(())
}

/// Whether the reader is still there.
fn send(bytes: Vec<u8>, queue: &mpsc::Sender<Bytes>) -> bool {
    let bytes = Bytes::from(bytes);
    bytes.chunks(MAX_PIECE_BYTES).all(|piece| queue.blocking_send(bytes.slice_ref(piece)).is_ok())
}

struct Delivery {
    pieces: mpsc::Receiver<Bytes>,
    handle: ReadingHandle,
}

impl Stream for Delivery {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.pieces.poll_recv(cx).map(|piece| piece.map(Ok))
    }
}

/// The body goes with its connection. The thread may be waiting for a change, and would not notice.
impl Drop for Delivery {
    fn drop(&mut self) {
        self.handle.leave();
    }
}
