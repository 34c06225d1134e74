//! A socket to the server, with TLS if that was agreed.

use std::io::{self, Read, Write};
use std::net::ToSocketAddrs;
use std::time::Duration;

use rowcast_model::{Error, ErrorKind, Result};
use rustls::ClientConnection;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::tls;
use crate::config::{Config, SslMode};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

pub struct Transport {
    socket: Socket,
    tls: Option<ClientConnection>,
    read_timeout: Duration,
}

impl Transport {
    pub fn open(config: &Config) -> Result<Self> {
        let unreachable = |error: io::Error| {
            Error::new(
                ErrorKind::Unreachable,
                format!("cannot reach PostgreSQL at {}: {error}", config.address()),
            )
            .with_fix("check the host and port, that the server runs, and its listen_addresses")
        };
        let connect = || {
            let socket = connect(config)?;
            socket.set_read_timeout(Some(config.connect_timeout))?;
            socket.set_write_timeout(Some(config.answer_timeout))?;
            Ok(Self { socket, tls: None, read_timeout: config.connect_timeout })
        };
        let mut transport = connect().map_err(unreachable)?;
        if config.ssl_mode == SslMode::Disable || config.is_unix_socket() {
            return Ok(transport);
        }
        let mut answer = [0];
        let socket = &mut transport.socket;
        let asked = socket.write_all(&SSL_REQUEST).and_then(|()| socket.read_exact(&mut answer));
        asked.map_err(|error| {
            unreachable(if is_timeout(&error) { io::Error::other("it does not answer") } else { error })
        })?;
        match answer {
            [b'S'] => {}
            [b'N'] if config.ssl_mode == SslMode::Prefer => return Ok(transport),
            [b'N'] => {
                return Err(Error::failed(format!("the server at {} does not offer TLS", config.address()))
                    .with_fix("set ssl = on in the server, or use sslmode=prefer"));
            }
            _ => {
                return Err(unreachable(io::Error::other(
                    "what answers there is not a PostgreSQL that is ready",
                )));
            }
        }
        let mut tls = tls::client(config)?;
        match tls.complete_io(socket) {
            Ok(_) => Ok(Self { tls: Some(tls), ..transport }),
            Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(unreachable(error)),
            Err(_) if config.ssl_mode == SslMode::Prefer => connect().map_err(unreachable),
            Err(error) => Err(Error::failed(format!("TLS with {} failed: {error}", config.address())).with_fix(
                "give sslrootcert=FILE with the root that signed the server's certificate (X.509 version 3), \
                 and for verify-full a host that its subject alternative names list",
            )),
        }
    }

    pub fn channel_binding(&self) -> Option<Vec<u8>> {
        tls::end_point_hash(self.tls.as_ref()?.peer_certificates()?.first()?)
    }

    /// Reads what is there, waiting at most `wait` for the first byte. Returns 0 if none came.
    pub fn read(&mut self, buffer: &mut [u8], wait: Duration) -> io::Result<usize> {
        if wait.is_zero() {
            // To the socket, a timeout of zero means none.
            self.socket.set_nonblocking(true)?;
            let read = self.read_once(buffer);
            return self.socket.set_nonblocking(false).and(read);
        }
        if wait != self.read_timeout {
            self.socket.set_read_timeout(Some(wait))?;
            self.read_timeout = wait;
        }
        let mut filled = self.read_once(buffer)?;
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
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    // On Unix, `TimedOut` is the kernel giving up on the peer.
    matches!(error.kind(), WouldBlock | Interrupted) || (cfg!(windows) && error.kind() == TimedOut)
}

fn connect(config: &Config) -> io::Result<Socket> {
    if config.is_unix_socket() {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        return socket.connect(&SockAddr::unix(config.address())?).map(|()| socket);
    }
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in (config.host.as_str(), config.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(
                &TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5)),
            )?;
            socket.connect_timeout(&address.into(), config.connect_timeout).map(|()| socket)
        });
    }
    outcome
}
