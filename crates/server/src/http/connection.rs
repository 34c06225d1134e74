//! One HTTP connection, from its handshake to its close, and the limits on its peer's slowness.

use std::net::{IpAddr, Ipv4Addr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rowcast_streams::ReadingHandle;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::refusal::Refusal;
use super::socket::Socket;

const MAX_HEADER_BYTES: usize = 16 * 1024;
/// What the HTTP library may queue for a peer before it stops asking for more.
const MAX_QUEUED_BYTES: usize = 128 * 1024;
/// Closing with a refused body unread would reset the connection, and the peer might lose the refusal.
const DRAIN_TIME: Duration = Duration::from_secs(1);
const TLS_HANDSHAKE_RECORD: u8 = 22;

#[derive(Clone)]
pub struct Terms {
    pub tls: Option<TlsAcceptor>,
    pub request_timeout: Duration,
    pub reader_timeout: Duration,
    pub closing: watch::Receiver<bool>,
}

/// Each request carries it.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl Default for Peer {
    fn default() -> Self {
        Self(Ipv4Addr::UNSPECIFIED.into())
    }
}

/// The stream that a connection reads, or read last. Each request carries it.
#[derive(Clone, Default)]
pub struct CurrentReading(Arc<Mutex<Option<(String, ReadingHandle)>>>);

impl CurrentReading {
    pub fn set(&self, stream: String, handle: ReadingHandle) {
        *self.0.lock() = Some((stream, handle));
    }

    fn was_acknowledged_within(&self, time: Duration) -> bool {
        let acknowledged_at = self.0.lock().as_ref().and_then(|(_, handle)| handle.last_acknowledged_at());
        acknowledged_at.is_some_and(|at| at.elapsed() < time)
    }
}

pub async fn serve(stream: TcpStream, _slot: OwnedSemaphorePermit, routes: Router, mut terms: Terms) {
    let socket = Socket::new(stream);
    let Some(tls) = terms.tls.take() else {
        return exchange(socket.clone(), socket, routes, terms).await;
    };
    let handshake = async {
        match socket.peek().await? {
            Some(TLS_HANDSHAKE_RECORD) => tls.accept(socket.clone()).await.map(Some),
            _ => Ok(None),
        }
    };
    match timeout(terms.request_timeout, handshake).await {
        Ok(Ok(Some(secured))) => exchange(secured, socket, routes, terms).await,
        Ok(Ok(None)) => {
            let refusal =
                Refusal::new(StatusCode::BAD_REQUEST, "this port takes only TLS").with_fix("use https://");
            exchange(socket.clone(), socket, refusal.for_every_request(), terms).await;
        }
        Ok(Err(error)) => tracing::debug!("a TLS handshake on the HTTP port failed: {error}"),
        Err(_) => {}
    }
}

async fn exchange(
    io: impl AsyncRead + AsyncWrite + Unpin,
    mut socket: Socket,
    routes: Router,
    mut terms: Terms,
) {
    let (reading, peer) = (CurrentReading::default(), socket.peer().map(Peer).unwrap_or_default());
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(reading.clone());
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let is_answered = {
        let mut connection = pin!(
            hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                // This runs between requests too, so it also limits idle connections.
                .header_read_timeout(terms.request_timeout)
                .max_header_size(MAX_HEADER_BYTES)
                .max_buf_size(MAX_QUEUED_BYTES)
                .serve_connection(TokioIo::new(io), service)
        );
        let mut stalled = pin!(until_stalled(&socket, &reading, terms.reader_timeout));
        let mut is_closing = false;
        loop {
            tokio::select! {
                outcome = &mut connection => match outcome {
                    Err(error) if is_given_up_by_kernel(&error) => break abandon(&socket, &reading),
                    Err(error) => break error.is_parse(),
                    Ok(()) => break !is_closing,
                },
                () = &mut stalled => break abandon(&socket, &reading),
                _ = terms.closing.changed(), if !is_closing => {
                    is_closing = true;
                    connection.as_mut().graceful_shutdown();
                }
            }
        }
    };
    if is_answered {
        let _ = timeout(DRAIN_TIME, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
    }
}

/// A reader that works through what it has buffered takes nothing for a while, but its acknowledgements move.
async fn until_stalled(socket: &Socket, reading: &CurrentReading, limit: Duration) {
    let look_every = (limit / 8).clamp(Duration::from_millis(10), Duration::from_secs(1));
    loop {
        let is_working = reading.was_acknowledged_within(limit);
        if !is_working && socket.blocked_for() >= limit {
            return;
        }
        // A little later than the check above, so that the kernel never acts on an outdated answer.
        socket.limit_delivery_time((!is_working).then_some(limit.saturating_add(look_every * 2)));
        tokio::time::sleep(look_every).await;
    }
}

fn is_given_up_by_kernel(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::TimedOut)
}

/// Returns that the peer was not answered in full. Dropping the connection then frees the stream.
fn abandon(socket: &Socket, reading: &CurrentReading) -> bool {
    socket.reset_on_close();
    if let Some((stream, _)) = &*reading.0.lock() {
        tracing::warn!(stream, "disconnected a reader that took nothing for reader_timeout");
    }
    false
}
