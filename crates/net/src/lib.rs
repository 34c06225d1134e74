//! What the clients of all database servers share: URLs, a socket whose every wait ends, and TLS.

mod hosts;
mod inbox;
mod tls;
mod transport;
mod url;

pub use crate::hosts::{HostList, Lookout, ask_each, no_primary};
pub use crate::inbox::Inbox;
pub use crate::tls::{SslMode, Tls};
pub use crate::transport::{Address, Handshake, Timeouts, Transport};
pub use crate::url::UrlForm;
