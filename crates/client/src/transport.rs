//! The HTTP agent. Rowcast's own sites use it too; it is no part of this crate's interface.

use std::time::Duration;

use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, Proxy, ProxyProtocol};

use crate::Result;
pub use crate::endpoint::Endpoint;
use crate::tls::{self, TlsConnector};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

pub enum Trusted<'a> {
    System,
    /// Each is an authority, or else the server's own certificate.
    Pem(&'a [u8]),
    /// Only for what is neither secret nor believed.
    Anyone,
}

/// What no single request may change: one that has a user agent of its own reuses no connection.
pub struct Habits {
    pub user_agent: &'static str,
    pub reuse_connections_for: Duration,
}

pub fn agent(endpoint: &Endpoint, trusted: Trusted<'_>, habits: Habits) -> Result<Agent> {
    let trusted = match trusted {
        Trusted::System if endpoint.is_tls => Some(rustls_native_certs::load_native_certs().certs),
        Trusted::System => Some(Vec::new()),
        Trusted::Pem(pem) => Some(tls::certificates(pem)?),
        Trusted::Anyone => None,
    };
    let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(if endpoint.is_local { None } else { Proxy::try_from_env().filter(is_http) })
        .user_agent(habits.user_agent)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_write(Some(WRITE_TIMEOUT))
        .max_idle_age(habits.reuse_connections_for)
        .build();
    let plain = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
    Ok(Agent::with_parts(config, plain.chain(TlsConnector::trusting(trusted)?), DefaultResolver::default()))
}
