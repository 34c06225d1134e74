//! A socket to the server, with TLS if that was agreed.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rowcast_model::{Error, Result};
use rustls::ClientConnection;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use crate::tls::{self, SslMode, Tls};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "{}", path.display()),
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub connect: Duration,
    /// The longest silence after which a connection counts as dead.
    pub answer: Duration,
}

impl Timeouts {
    /// From `connect_timeout` and `answer_timeout`.
    pub fn from_parameters(mut take: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        let mut seconds = |name, default| match take(name).map(|text| text.parse::<u32>()) {
            // To other clients 0 means for ever, but every wait here has an end.
            None | Some(Ok(0)) => Ok(Duration::from_secs(default)),
            Some(Ok(seconds)) => Ok(Duration::from_secs(seconds.into())),
            Some(Err(_)) => Err(Error::usage(format!("{name} is not a whole number of seconds"))),
        };
        Ok(Self { connect: seconds("connect_timeout", 10)?, answer: seconds("answer_timeout", 60)? })
    }
}

/// How an attempt at TLS ended. Only after `Done` can the socket still be used.
pub enum Handshake {
    Done,
    /// The two sides did not agree, and `sslmode` allows a new connection without TLS.
    FallBack,
    Lost(io::Error),
}

pub struct Transport {
    socket: Socket,
    tls: Option<ClientConnection>,
    read_timeout: Duration,
}

impl Transport {
    pub fn connect(address: &Address, timeouts: Timeouts) -> io::Result<Self> {
        let socket = connect(address, timeouts.connect)?;
        socket.set_read_timeout(Some(timeouts.connect))?;
        socket.set_write_timeout(Some(timeouts.answer))?;
        Ok(Self { socket, tls: None, read_timeout: timeouts.connect })
    }

    /// Call it once the server has agreed, in its own protocol, to go on with TLS.
    pub fn start_tls(&mut self, settings: &Tls, address: &Address, wait: Duration) -> Result<Handshake> {
        let host = if let Address::Tcp { host, .. } = address { host } else { "localhost" };
        let mut tls = tls::client(settings, host)?;
        match self.wait_at_most(wait).and_then(|()| tls.complete_io(&mut self.socket)) {
            Ok(_) => {
                self.tls = Some(tls);
                Ok(Handshake::Done)
            }
            Err(error) if error.kind() != io::ErrorKind::InvalidData => Ok(Handshake::Lost(error)),
            Err(_) if settings.mode == SslMode::Prefer => Ok(Handshake::FallBack),
            Err(error) => Err(Error::failed(format!("TLS with {address} failed: {error}")).with_fix(
                "give sslrootcert=FILE with the root that signed the server's certificate (X.509 version 3), \
                 and for verify-full a host that its subject alternative names list",
            )),
        }
    }

    /// In DER. `None` without TLS.
    pub fn server_certificate(&self) -> Option<&[u8]> {
        Some(self.tls.as_ref()?.peer_certificates()?.first()?)
    }

    fn wait_at_most(&mut self, wait: Duration) -> io::Result<()> {
        if wait != self.read_timeout {
            self.socket.set_read_timeout(Some(wait))?;
            self.read_timeout = wait;
        }
        Ok(())
    }

    /// Reads what is there, waiting at most `wait` for the first byte. Returns 0 if none came.
    pub fn read(&mut self, buffer: &mut [u8], wait: Duration) -> io::Result<usize> {
        if wait.is_zero() {
            // To the socket, a timeout of zero means none.
            self.socket.set_nonblocking(true)?;
            let read = self.read_once(buffer);
            return self.socket.set_nonblocking(false).and(read);
        }
        let mut filled = self.read_past_signals(buffer, wait)?;
        if self.tls.is_some() && filled > 0 {
            // TLS gives a few records at a time. An error here comes again on the next call.
            self.socket.set_nonblocking(true)?;
            while let Some(Ok(more @ 1..)) =
                (filled < buffer.len()).then(|| self.read_once(&mut buffer[filled..]))
            {
                filled += more;
            }
            self.socket.set_nonblocking(false)?;
        }
        Ok(filled)
    }

    /// A read with a timeout ends early at a signal, even one that only stops and continues the process.
    fn read_past_signals(&mut self, buffer: &mut [u8], wait: Duration) -> io::Result<usize> {
        let (started, mut left) = (Instant::now(), wait);
        loop {
            self.wait_at_most(left)?;
            match self.read_once(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                    left = wait.saturating_sub(started.elapsed());
                    if left < Duration::from_millis(1) {
                        return Ok(0);
                    }
                }
                read => return read,
            }
        }
    }

    fn read_once(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).read(buffer),
            None => self.socket.read(buffer),
        };
        match outcome {
            Err(error) if is_timeout(&error) => Ok(0),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            Ok(0) | Err(_) => Err(io::Error::other("the server closed it")),
            read => read,
        }
    }

    pub fn close(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => {
                let mut stream = rustls::Stream::new(tls, &mut self.socket);
                stream.write_all(bytes).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(bytes),
        }
    }
}

fn is_timeout(error: &io::Error) -> bool {
    use io::ErrorKind::{TimedOut, WouldBlock};
    // On Unix, `TimedOut` is the kernel giving up on the peer.
    error.kind() == WouldBlock || (cfg!(windows) && error.kind() == TimedOut)
}

fn connect(address: &Address, timeout: Duration) -> io::Result<Socket> {
    let name = match address {
        Address::Tcp { host, port } => (host.as_str(), *port),
        Address::Unix(path) => {
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            // This is what ends the wait for a server whose queue of connections is full.
            socket.set_write_timeout(Some(timeout))?;
            return socket.connect(&SockAddr::unix(path)?).map(|()| socket);
        }
    };
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in name.to_socket_addrs()? {
        outcome = outcome.or_else(|_| {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(
                &TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5)),
            )?;
            socket.connect_timeout(&address.into(), timeout).map(|()| socket)
        });
    }
    outcome
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_wait_for_a_unix_socket_that_accepts_nobody_ends() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("socket");
        let listener = Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
        listener.bind(&SockAddr::unix(&path).unwrap()).and_then(|()| listener.listen(1)).unwrap();
        let address = Address::Unix(path);
        let queued =
            Vec::from_iter((0..100).map_while(|_| connect(&address, Duration::from_millis(20)).ok()));
        assert!((1..100).contains(&queued.len()));
    }
}
