use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct ServerSettings {
    /// `HOST:PORT`. Port 0 picks a free one.
    pub sql: String,
    pub http: String,
    /// Secures both ports.
    pub tls: Option<TlsFiles>,
    pub limits: Limits,
}

/// PEM files: the certificate followed by its chain, and its unencrypted key.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For each port.
    pub max_connections: usize,
    /// The time to log in, or to send a request that has been begun.
    pub request_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        // Both ports, full, leave room for the change logs under the usual limit of 1024 open files.
        Self { max_connections: 256, request_timeout: Duration::from_secs(10) }
    }
}
