//! The ways to tell a NATS server who we are.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use data_encoding::BASE32_NOPAD;
use percent_encoding::percent_decode_str;
use ring::signature::{Ed25519KeyPair, KeyPair};
use rowcast_model::{Error, Result};
use serde_json::{Value, json};

/// Makes a user's public key begin with `U`.
const USER_KEY_MARK: u8 = 20 << 3;

pub enum Login {
    Nobody,
    Token(String),
    Password(String, String),
    /// The path of a user's seed, with or without a JWT. It is read for each connection, as a JWT expires.
    File(String),
}

impl Login {
    pub fn new(in_url: Option<&str>, file: Option<&str>) -> Result<Self> {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match (in_url, file) {
            (None, None) => Ok(Self::Nobody),
            (None, Some(path)) => Ok(Self::File(path.to_owned())),
            (Some(login), None) => Ok(match login.split_once(':') {
                Some((user, password)) => Self::Password(decoded(user), decoded(password)),
                None => Self::Token(decoded(login)),
            }),
            _ => Err(Error::usage("both the URL and the option credentials_file give a login")
                .with_fix("remove one of them")),
        }
    }

    /// Its fields of `CONNECT`.
    pub fn fields(&self, nonce: &str) -> Result<Value> {
        Ok(match self {
            Self::Nobody => json!({}),
            Self::Token(token) => json!({ "auth_token": token }),
            Self::Password(user, password) => json!({ "user": user, "pass": password }),
            Self::File(path) => {
                let text = std::fs::read_to_string(path).map_err(|error| {
                    Error::failed(format!("cannot read the file that credentials_file names: {error}"))
                        .with_fix("check that it exists, and may be read")
                })?;
                signed_fields(&text, nonce).ok_or_else(|| {
                    Error::failed("the file that credentials_file names holds no sound seed of a user")
                        .with_fix("use a .creds file, or one with a line that begins with SU")
                })?
            }
        })
    }
}

fn signed_fields(credentials: &str, nonce: &str) -> Option<Value> {
    let line = |start| credentials.lines().map(str::trim).find(|line| line.starts_with(start));
    // Two bytes of marks, the seed, and a checksum.
    let bytes = BASE32_NOPAD.decode(line("SU")?.as_bytes()).ok()?;
    let (marked, sum) = bytes.split_last_chunk().filter(|(marked, _)| marked.len() == 34)?;
    let key = Ed25519KeyPair::from_seed_unchecked(&marked[2..]).ok().filter(|_| checksum(marked) == *sum)?;
    let signature = BASE64_URL_SAFE_NO_PAD.encode(key.sign(nonce.as_bytes()));
    if let Some(jwt) = line("eyJ") {
        return Some(json!({ "jwt": jwt, "sig": signature }));
    }
    let mut public = [&[USER_KEY_MARK], key.public_key().as_ref()].concat();
    public.extend(checksum(&public));
    Some(json!({ "nkey": BASE32_NOPAD.encode(&public), "sig": signature }))
}

/// CRC-16 as in XMODEM.
fn checksum(bytes: &[u8]) -> [u8; 2] {
    let shift = |sum: u16, _| if sum & 0x8000 == 0 { sum << 1 } else { (sum << 1) ^ 0x1021 };
    bytes.iter().fold(0, |sum, byte| (0..8).fold(sum ^ (u16::from(*byte) << 8), shift)).to_le_bytes()
}
