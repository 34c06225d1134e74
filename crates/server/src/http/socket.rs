//! A TCP connection that knows for how long its peer has taken nothing.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Clones are the same connection: one goes to the HTTP library, and another watches it.
#[derive(Clone)]
pub struct Socket(Arc<Shared>);

struct Shared {
    stream: TcpStream,
    blocked_since: Mutex<Option<Instant>>,
}

impl Socket {
    /// Socket options only tune the connection, so here and below a failure to set one is let pass.
    pub fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        // Otherwise the kernel queues megabytes, and a slow reader seems stalled until a third of them is gone.
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&stream).set_tcp_notsent_lowat(128 * 1024);
        Self(Arc::new(Shared { stream, blocked_since: Mutex::new(None) }))
    }

    pub fn peer(&self) -> Option<std::net::IpAddr> {
        self.0.stream.peer_addr().ok().map(|address| address.ip())
    }

    pub async fn peek(&self) -> io::Result<Option<u8>> {
        let mut byte = [0];
        Ok((self.0.stream.peek(&mut byte).await? > 0).then_some(byte[0]))
    }

    /// For how long a write has been waiting for room.
    pub fn blocked_for(&self) -> Duration {
        self.0.blocked_since.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Has the kernel end the connection once what was written has not been taken for this long. That
    /// finds a host that vanished from an idle stream, whose heartbeats would never block a write.
    pub fn limit_delivery_time(&self, limit: Option<Duration>) {
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&self.0.stream).set_tcp_user_timeout(limit);
        #[cfg(not(target_os = "linux"))]
        let _ = limit;
    }

    /// Makes closing drop what is unsent. A polite close would wait behind it, and never reach the peer.
    pub fn reset_on_close(&self) {
        let _ = SockRef::from(&self.0.stream).set_linger(Some(Duration::ZERO));
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.stream.poll_read_ready(cx))?;
            match self.0.stream.try_read_buf(into) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        while self.0.stream.poll_write_ready(cx)?.is_ready() {
            match self.0.stream.try_write_vectored(slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => {
                    *self.0.blocked_since.lock() = None;
                    return Poll::Ready(outcome);
                }
            }
        }
        self.0.blocked_since.lock().get_or_insert_with(Instant::now);
        Poll::Pending
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(&self.0.stream).shutdown(Shutdown::Write))
    }
}
