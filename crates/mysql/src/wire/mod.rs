//! A small blocking client. Capture needs packets borrowed from the socket's buffer and waits that can be
//! interrupted, which the usual crates do not offer.

pub mod error;
mod input;
mod login;
mod packets;
mod password;
mod primary;
mod query;
mod quote;

use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_net::{Inbox, Transport};

pub use self::error::{SqlError, unexpected};
pub use self::input::Input;
pub use self::query::Fields;
pub use self::quote::{literal, push_binary, push_text, quote_name};

const QUIT: u8 = 0x01;

pub struct Connection {
    transport: Transport,
    inbox: Inbox,
    /// The number that the next packet of this exchange gets.
    sequence: u8,
    answer: query::Answer,
    stop: StopFlag,
    address: String,
    /// The longest silence that a wait for an answer accepts.
    pub patience: Duration,
    pub server: Server,
}

/// What is learnt on logging in.
#[derive(Clone, Debug, Default)]
pub struct Server {
    pub is_mariadb: bool,
    pub version: [u32; 3],

    /// `max_allowed_packet`: the largest statement, and the largest value that one can compute.
    pub largest_packet: usize,
}

impl Server {
    pub fn product(&self) -> &'static str {
        if self.is_mariadb { "MariaDB" } else { "MySQL" }
    }
}

impl Connection {
    /// The server rolls back, and lets go of every lock. Each later query fails.
    pub fn hang_up(&mut self) {
        // Without this the server logs a complaint.
        let _ = self.send_command(QUIT, &[]);
        self.transport.close();
        self.inbox.clear();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.hang_up();
    }
}
