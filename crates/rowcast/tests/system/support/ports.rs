//! Loopback ports that stay a test's own while its server is down.

use std::net::{TcpListener, UdpSocket};

/// Below the ports of the database servers, and below those that the kernel hands out.
const RANGE: std::ops::Range<u16> = 10_000..20_000;

/// A free TCP port. The UDP port of the same number serves as its lock, among threads and test runs alike.
pub struct Port {
    pub number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub fn claim() -> Self {
        let claim = |number| {
            let lock = UdpSocket::bind(("127.0.0.1", number)).ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok()?;
            Some(Self { number, _lock: lock })
        };
        std::iter::repeat_with(|| fastrand::u16(RANGE)).take(1000).find_map(claim).expect("a port is free")
    }
}
