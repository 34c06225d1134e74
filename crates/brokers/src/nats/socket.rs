//! A TCP connection whose every wait ends with a timeout or a stop.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;

use crate::settings::Address;
use crate::waiting::{TICK, unless_stopped};

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

pub struct Socket {
    stream: TcpStream,
    timeout: Duration,
    stop: StopFlag,
}

impl Socket {
    pub fn connect(address: &Address, timeout: Duration, stop: &StopFlag) -> io::Result<Self> {
        let Address { host, port } = address.clone();
        let connect = move || {
            let mut outcome = Err(ErrorKind::NotFound.into());
            for address in (host, port).to_socket_addrs()? {
                outcome =
                    outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout.min(LONGEST_CONNECT)));
            }
            outcome
        };
        let stream = unless_stopped(stop, connect).map_err(io::Error::other)??;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(TICK))?;
        Ok(Self { stream, timeout, stop: stop.clone() })
    }

    fn patiently(&mut self, mut call: impl FnMut(&mut TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let began = Instant::now();
        loop {
            match call(&mut self.stream) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                    ) => {}
                outcome => return outcome,
            }
            self.stop.check().map_err(io::Error::other)?;
            if began.elapsed() > self.timeout {
                return Err(silence(self.timeout));
            }
        }
    }
}

pub fn silence(timeout: Duration) -> io::Error {
    io::Error::other(format!("no answer in {timeout:?}"))
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
