use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rowcast_link::Gate;
use rowcast_manager::Manager;
use rowcast_model::{Error, Result};
use rowcast_streams::Instance;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::{ServerSettings, http, sql, tls};

/// They only move bytes. Decoding, compression and SQL have threads of their own.
const MAX_NETWORK_THREADS: usize = 4;
/// For the last lines to reach readers that are taking them. A stalled one must not hold up the exit.
const FAREWELL_TIME: Duration = Duration::from_secs(2);

/// Both ports, serving one instance.
pub struct Server {
    runtime: Runtime,
    instance: Arc<Instance>,
    sql_address: SocketAddr,
    http_address: SocketAddr,
    logins: Arc<http::Logins>,
    listeners: [JoinHandle<()>; 2],
    /// Each HTTP connection holds a receiver.
    is_closing: watch::Sender<bool>,
}

impl Server {
    pub fn start(
        instance: Arc<Instance>,
        gate: Arc<Gate>,
        manager: Manager,
        settings: ServerSettings,
    ) -> Result<Self> {
        let (tls, certificate) = settings.tls.as_ref().map(tls::load).transpose()?.unzip();
        let sites = http::Sites { gate, certificate: certificate.unwrap_or_default().into() };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_NETWORK_THREADS))
            .thread_name("network")
            .enable_all()
            .build()
            .map_err(|error| Error::io("start the server's threads", &error))?;
        let (sql_listener, sql_address) = runtime.block_on(listen("sql", &settings.sql))?;
        let (http_listener, http_address) = runtime.block_on(listen("http", &settings.http))?;
        let (is_closing, closing) = watch::channel(false);
        let logins = Arc::new(http::Logins::new(http_address.port(), tls.is_some()));
        let managed = (Arc::new(manager), logins.clone());
        let listeners = [
            runtime.spawn(sql::serve(sql_listener, instance.clone(), tls.clone(), settings.limits)),
            runtime.spawn(http::serve(
                http_listener,
                instance.clone(),
                tls,
                settings.limits,
                sites,
                managed,
                closing,
            )),
        ];
        Ok(Self { runtime, instance, sql_address, http_address, logins, listeners, is_closing })
    }

    pub fn sql_address(&self) -> SocketAddr {
        self.sql_address
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    /// What follows `/#` in a link that logs in to the manager as admin, once.
    pub fn login_fragment(&self) -> Result<String> {
        Ok(format!("ticket={}", self.logins.issue_ticket()?))
    }

    /// Stops accepting, shuts the instance down, and gives readers a moment to take their `end` lines.
    pub fn shut_down(self) {
        self.listeners.iter().for_each(JoinHandle::abort);
        self.is_closing.send_replace(true);
        self.instance.shut_down();
        let _ = self
            .runtime
            .block_on(async { tokio::time::timeout(FAREWELL_TIME, self.is_closing.closed()).await });
        self.runtime.shutdown_background();
    }
}

async fn listen(setting: &str, address: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await;
    bound.and_then(|listener| listener.local_addr().map(|address| (listener, address))).map_err(|error| {
        let fix = match error.kind() {
            io::ErrorKind::AddrInUse => "stop the program that has this port, or choose another",
            io::ErrorKind::PermissionDenied => "choose a port above 1023",
            _ => "give HOST:PORT, with an address of this machine,",
        };
        Error::failed(format!("cannot listen for {} on {address}: {error}", setting.to_uppercase()))
            .with_fix(format!("{fix} with `{setting}` under [listen]"))
    })
}
