//! Reads a Rowcast stream, and reconnects and resumes by itself.
//!
//! ```no_run
//! use rowcast_client::{Client, ReadOptions};
//!
//! # fn main() -> rowcast_client::Result<()> {
//! let client = Client::new("http://127.0.0.1:7480", "sales", "its password")?;
//! for event in client.read("orders", ReadOptions::new())? {
//!     let event = event?;
//!     println!("{}", event.line());
//!     if let ("commit" | "heartbeat", Some(position)) = (event.op(), event.position()) {
//!         client.acknowledge("orders", position)?;
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! One [`Reader`] hands out each change once, whatever happens to its connection or to the server. A new
//! one starts after the last acknowledged position, or after the one in [`ReadOptions::after`].
//! All calls block.
#![warn(missing_docs)]

mod client;
#[allow(missing_docs, reason = "only the hidden `transport` shows it")]
mod endpoint;
mod error;
mod event;
mod instances;
mod reader;
mod retry;
mod sql;
mod tls;
#[doc(hidden)]
pub mod transport;

pub use client::Client;
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use reader::{ReadOptions, Reader};
pub use sql::{SqlError, SqlOutcome, SqlResult, SqlWarning};
