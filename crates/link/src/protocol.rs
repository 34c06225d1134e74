//! What the two ends say to each other.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use rowcast_sites::{EdgeName, Signing, Token};
use serde::{Deserialize, Serialize};

pub const MAX_PIECE_BYTES: usize = 256 << 10;
/// On a 202: how much of the call is there.
pub const RECEIVED_HEADER: &str = "rowcast-received";
/// On a 200: the size of the whole answer.
pub const LENGTH_HEADER: &str = "rowcast-length";
/// How long the parent keeps a call that nobody asks about.
pub(crate) const CALL_LIFE: Duration = Duration::from_secs(3600);
/// How long a request waits for its call's answer, before it is told to ask again.
pub(crate) const ANSWER_WAIT: Duration = Duration::from_secs(3);

/// The query of one request. Its body is the part of the call from `offset`, and it is answered with up
/// to `take` bytes of the answer from `from`. So any request can be repeated.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Piece {
    /// A session makes one call at a time, each with a higher number.
    pub session: u64,
    pub number: u64,
    pub length: u64,
    pub offset: u64,
    pub from: u64,
    pub take: usize,
}

impl Piece {
    pub(crate) fn query(&self) -> String {
        let Self { session, number, length, offset, from, take } = self;
        format!("session={session}&number={number}&length={length}&offset={offset}&from={from}&take={take}")
    }
}

pub enum Progress {
    Received(u64),
    Answered { length: u64, bytes: Vec<u8> },
}

/// The query of a wait for news.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Wait {
    pub cut: u64,
    pub plan: u64,
    pub seconds: u64,
}

/// Tells a child that a certificate which no authority vouches for is its parent's.
#[derive(Serialize, Deserialize)]
pub struct Proof {
    /// In PEM form.
    pub certificate: String,
    pub signature: String,
}

impl Proof {
    pub(crate) fn of(certificate: &str, token: &Token) -> Self {
        let signature = BASE64.encode(token.sign(Signing::Certificate, certificate.as_bytes()));
        Self { certificate: certificate.into(), signature }
    }

    pub(crate) fn is_by(&self, token: &Token) -> bool {
        let signature = BASE64.decode(&self.signature).unwrap_or_default();
        token.has_signed(Signing::Certificate, self.certificate.as_bytes(), &signature)
    }
}

/// It does not give the token away, so whoever reads it can neither sign a call nor vouch for a certificate.
pub(crate) fn authorization(token: &Token) -> String {
    format!("Bearer {}.{}", token.edge, BASE64.encode(token.sign(Signing::Login, &[])))
}

pub(crate) fn parse_authorization(text: &str) -> Option<(EdgeName, Vec<u8>)> {
    let (edge, signature) = text.strip_prefix("Bearer ")?.split_once('.')?;
    Some((EdgeName::parse(edge)?, BASE64.decode(signature).ok()?))
}
