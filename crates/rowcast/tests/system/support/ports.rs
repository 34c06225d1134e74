//! Loopback ports that stay a test's own while its server is down.

use std::net::{TcpListener, TcpStream, UdpSocket};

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
            TcpStream::connect(("127.0.0.1", number)).is_err().then_some(Self { number, _lock: lock })
        };
        std::iter::repeat_with(|| fastrand::u16(RANGE)).take(1000).find_map(claim).expect("a port is free")
    }
}

/// Listens once the port is free: a child that another test has forked keeps our closed sockets until it execs.
pub fn listen(port: u16) -> TcpListener {
    let mut listener = None;
    super::wait::wait_until("the port is free", || {
        listener = TcpListener::bind(("127.0.0.1", port)).ok();
        listener.is_some()
    });
    listener.unwrap()
}
