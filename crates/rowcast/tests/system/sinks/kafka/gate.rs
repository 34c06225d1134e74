//! Puts TLS and SASL PLAIN in front of a mock broker, which has neither.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

const METADATA: u8 = 3;
const SASL_HANDSHAKE: u8 = 17;
const API_VERSIONS: u8 = 18;
const SASL_AUTHENTICATE: u8 = 36;

/// Returns its port. The one user is `me`, with the password `hidden`.
pub fn open(broker: &str, tls: Arc<ServerConfig>) -> u16 {
    let broker_port = broker.rsplit(':').next().unwrap().parse().unwrap();
    let listener = TcpListener::bind(("127.0.0.1", 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            socket.set_nodelay(true).unwrap();
            let client = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
            std::thread::spawn(move || serve(client, port, broker_port));
        }
    });
    port
}

fn serve(mut client: impl Read + Write, port: u16, broker_port: u16) -> io::Result<()> {
    let (mut broker, mut is_known) = (TcpStream::connect(("127.0.0.1", broker_port))?, false);
    loop {
        let request = read_frame(&mut client)?;
        let (kind, correlation) = (request[1], &request[4..8]);
        let mut answer = match kind {
            SASL_HANDSHAKE => [correlation, b"\0\0\0\0\0\x01\0\x05PLAIN"].concat(),
            SASL_AUTHENTICATE => {
                is_known = request.ends_with(b"\0me\0hidden");
                let verdict: &[u8] = if is_known { b"\0\0\0\0" } else { b"\0\x3a\0\x0ewrong password" };
                [correlation, verdict, &[0; 12]].concat()
            }
            _ if is_known || kind == API_VERSIONS => {
                write_frame(&mut broker, &request)?;
                read_frame(&mut broker)?
            }
            _ => return Ok(()),
        };
        if kind == API_VERSIONS && answer[4..6] == [0, 0] {
            answer[9] += 2;
            answer.splice(10..10, [0, SASL_HANDSHAKE, 0, 0, 0, 1, 0, SASL_AUTHENTICATE, 0, 0, 0, 1]);
        }
        // The broker advertises its own port.
        let [theirs, ours] =
            [broker_port, port].map(|port| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat());
        if let Some(at) = answer.windows(theirs.len()).position(|bytes| kind == METADATA && bytes == theirs) {
            answer[at..at + ours.len()].copy_from_slice(&ours);
        }
        write_frame(&mut client, &answer)?;
    }
}

fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut frame).map(|()| frame)
}

fn write_frame(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}
