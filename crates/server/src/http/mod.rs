//! The HTTP port.

mod compression;
mod connection;
mod delivery;
mod health;
mod login;
mod manager;
mod metrics;
mod refusal;
mod request;
mod routes;
mod sessions;
mod sites;
mod socket;
mod streams;
mod throttle;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use rowcast_link::Gate;
use rowcast_manager::Manager;
use rowcast_streams::Instance;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio_rustls::TlsAcceptor;

use self::connection::Terms;
pub(crate) use self::login::Logins;
use self::refusal::Refusal;
use crate::Limits;

/// Connections beyond the limit that are being told so. Any more are closed without a word.
const MAX_REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// Accepting fails while the process is out of files, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// What the routes work with.
#[derive(Clone)]
struct Port {
    instance: Arc<Instance>,
    limits: Limits,
    slots: Arc<Semaphore>,
    sites: Sites,
    manager: Arc<Manager>,
    logins: Arc<Logins>,
    closing: watch::Receiver<bool>,
}

#[derive(Clone)]
pub(crate) struct Sites {
    pub gate: Arc<Gate>,
    /// The server's own, in PEM form. Empty without TLS.
    pub certificate: Arc<str>,
}

impl Port {
    fn open_connections(&self) -> usize {
        self.limits.max_connections - self.slots.available_permits()
    }
}

/// Accepts until aborted. Connections finish their request and close once `closing` changes.
pub(crate) async fn serve(
    listener: TcpListener,
    instance: Arc<Instance>,
    tls: Option<Arc<rustls::ServerConfig>>,
    limits: Limits,
    sites: Sites,
    (manager, logins): (Arc<Manager>, Arc<Logins>),
    closing: watch::Receiver<bool>,
) {
    let limits = Limits { max_connections: limits.max_connections.min(Semaphore::MAX_PERMITS), ..limits };
    let terms = Terms {
        tls: tls.map(TlsAcceptor::from),
        request_timeout: limits.request_timeout,
        reader_timeout: instance.reader_timeout(),
        closing: closing.clone(),
    };
    let (slots, refusal_slots) = (Semaphore::new(limits.max_connections), Semaphore::new(MAX_REFUSALS));
    let (slots, refusal_slots) = (Arc::new(slots), Arc::new(refusal_slots));
    let routes =
        routes::router(Port { instance, limits, slots: slots.clone(), sites, manager, logins, closing });
    let too_many = too_many(limits.max_connections).for_every_request();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            tokio::spawn(connection::serve(stream, slot, routes.clone(), terms.clone()));
        } else if let Ok(slot) = refusal_slots.clone().try_acquire_owned() {
            let refusing = connection::serve(stream, slot, too_many.clone(), terms.clone());
            tokio::spawn(tokio::time::timeout(REFUSAL_TIME, refusing));
        }
    }
}

fn too_many(limit: usize) -> Refusal {
    Refusal::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("the HTTP port has its limit of {limit} connections"),
    )
    .with_fix("close some, or raise max_connections under [listen]")
}

/// Calls into the instance, all of which block.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| {
        Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed while it handled the request")
            .with_fix("see the server's log"))
    })
}
