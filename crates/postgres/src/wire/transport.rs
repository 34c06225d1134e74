//! How PostgreSQL agrees on TLS.

use std::io;

use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::{Handshake, SslMode, Transport};

use crate::config::Config;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

pub fn open(config: &Config) -> Result<Transport> {
    let address = config.host().endpoint();
    let unreachable = |error: io::Error| {
        Error::new(ErrorKind::Unreachable, format!("cannot reach PostgreSQL at {address}: {error}"))
            .with_fix("check the host and port, that the server runs, and its listen_addresses")
    };
    let connect = || Transport::connect(&address, config.timeouts).map_err(unreachable);
    let mut transport = connect()?;
    if config.tls.mode == SslMode::Disable || config.is_unix_socket() {
        return Ok(transport);
    }
    let mut answer = [0];
    transport.write(&SSL_REQUEST).map_err(unreachable)?;
    let length = transport.read(&mut answer, config.timeouts.connect).map_err(unreachable)?;
    match &answer[..length] {
        [] => return Err(unreachable(io::Error::other("it does not answer"))),
        [b'S'] => {}
        [b'N'] if config.tls.mode == SslMode::Prefer => return Ok(transport),
        [b'N'] => {
            return Err(Error::failed(format!("the server at {address} does not offer TLS"))
                .with_fix("set ssl = on in the server, or use sslmode=prefer"));
        }
        _ => {
            return Err(unreachable(io::Error::other(
                "what answers there is not a PostgreSQL that is ready",
            )));
        }
    }
    match transport.start_tls(&config.tls, &address, config.timeouts.connect)? {
        Handshake::Done => Ok(transport),
        Handshake::FallBack => connect(),
        Handshake::Lost(error) => Err(unreachable(error)),
    }
}

/// The certificate's hash for SCRAM channel binding, by the hash that its signature uses (RFC 5929).
pub fn end_point_hash(certificate: &[u8]) -> Option<Vec<u8>> {
    use ring::digest::{SHA256, SHA384, SHA512, digest};
    let algorithm = x509_parser::parse_x509_certificate(certificate).ok()?.1.signature_algorithm.algorithm;
    let hash = match algorithm.to_id_string().as_str() {
        "1.2.840.113549.1.1.5" | "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" => &SHA256,
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &SHA512,
        _ => return None,
    };
    Some(digest(hash, certificate).as_ref().to_vec())
}
