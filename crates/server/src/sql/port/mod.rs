//! The SQL port, which speaks PostgreSQL's wire protocol.
//!
//! The messages and SCRAM are pgwire's. Its connection loop is not used, as that buffers a message of
//! up to 1 GB and waits for it without end. Every statement blocks, so each connection has a thread.

mod connection;
mod encoding;
mod extended;
mod login;
mod portal;
mod registry;
mod spool;
mod wire;

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rowcast_streams::Instance;
use tokio::net::TcpListener;

use self::registry::{Registry, Seat};
use crate::Limits;

/// Gives the process time to get file descriptors back.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

struct Port {
    instance: Arc<Instance>,
    tls: Option<Arc<rustls::ServerConfig>>,
    limits: Limits,
    registry: Arc<Registry>,
}

struct CloseAllOnDrop(Arc<Registry>);

impl Drop for CloseAllOnDrop {
    fn drop(&mut self) {
        self.0.close_all();
    }
}

/// Serves until the future is dropped, which closes the connections.
pub async fn serve(
    listener: TcpListener,
    instance: Arc<Instance>,
    tls: Option<Arc<rustls::ServerConfig>>,
    limits: Limits,
) {
    let tls = tls.map(|config| {
        let mut config = Arc::unwrap_or_clone(config);
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Arc::new(config)
    });
    let registry = Arc::new(Registry::new(limits.max_connections));
    let _closer = CloseAllOnDrop(registry.clone());
    let port = Arc::new(Port { instance, tls, limits, registry });
    loop {
        let accepted = listener.accept().await.and_then(|(socket, _)| socket.into_std());
        if let Err(error) = accepted.and_then(|socket| start_connection(&port, socket)) {
            tracing::warn!(%error, "cannot accept a connection on the SQL port");
            tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
        }
    }
}

fn start_connection(port: &Arc<Port>, socket: TcpStream) -> std::io::Result<()> {
    let socket = Arc::new(socket);
    let Some(seat) = Seat::take(&port.registry, socket.clone()) else { return Ok(()) };
    let port = port.clone();
    std::thread::Builder::new()
        .name("sql".into())
        .spawn(move || connection::serve(&port, socket, &seat))
        .map(drop)
}
