//! The secret of one edge, as a text that a person can carry to a branch.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac::{self, HMAC_SHA256};
use ring::rand::{SecureRandom, SystemRandom};
use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::SiteId;

/// With the format's version.
pub const PREFIX: &str = "rowcast1_";

/// Which edge a token is for. It is no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EdgeName {
    pub tree: u64,
    pub parent: SiteId,
    pub child: SiteId,
}

impl std::fmt::Display for EdgeName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:x}-{}-{}", self.tree, self.parent, self.child)
    }
}

impl EdgeName {
    pub fn parse(text: &str) -> Option<Self> {
        let [tree, parent, child] = text.split('-').collect::<Vec<_>>()[..] else { return None };
        let tree = u64::from_str_radix(tree, 16).ok()?;
        Some(Self { tree, parent: parent.parse().ok()?, child: child.parse().ok()? })
    }
}

/// Neither `Debug` nor `Display`, so that it is never printed by mistake.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub edge: EdgeName,
    secret: [u8; 32],
}

/// Keeps a signature that was made for one use from serving another.
#[derive(Clone, Copy)]
pub enum Signing {
    Package,
    Login,
    Certificate,
}

impl Token {
    pub(crate) fn new(edge: EdgeName) -> Result<Self> {
        let mut secret = [0; 32];
        SystemRandom::new()
            .fill(&mut secret)
            .map_err(|_| Error::failed("the system gives no random numbers"))?;
        Ok(Self { edge, secret })
    }

    pub fn reveal(&self) -> String {
        let EdgeName { tree, parent, child } = self.edge;
        let mut bytes =
            [&tree.to_le_bytes()[..], &parent.0.to_le_bytes(), &child.0.to_le_bytes(), &self.secret].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        format!("{PREFIX}{}", BASE64.encode(bytes))
    }

    pub fn sign(&self, signing: Signing, bytes: &[u8]) -> Vec<u8> {
        hmac::sign(&self.key(), &[&[signing as u8], bytes].concat()).as_ref().to_vec()
    }

    pub fn has_signed(&self, signing: Signing, bytes: &[u8], signature: &[u8]) -> bool {
        hmac::verify(&self.key(), &[&[signing as u8], bytes].concat(), signature).is_ok()
    }

    fn key(&self) -> hmac::Key {
        hmac::Key::new(HMAC_SHA256, &self.secret)
    }
}

impl FromStr for Token {
    type Err = Error;

    /// White space is let pass, as mail folds long lines.
    fn from_str(text: &str) -> Result<Self> {
        let text: String = text.split_whitespace().collect();
        let parse = || {
            let bytes = BASE64.decode(text.strip_prefix(PREFIX)?).ok()?;
            let (body, check) = bytes.split_last_chunk()?;
            let ((tree, rest), is_whole) =
                (body.split_first_chunk()?, crc32fast::hash(body).to_le_bytes() == *check);
            let (parent, rest) = rest.split_first_chunk()?;
            let (child, secret) = rest.split_first_chunk()?;
            let [parent, child] = [parent, child].map(|id| SiteId(u32::from_le_bytes(*id)));
            let edge = EdgeName { tree: u64::from_le_bytes(*tree), parent, child };
            is_whole.then_some(Self { edge, secret: secret.try_into().ok()? })
        };
        parse().ok_or_else(|| {
            Error::usage("the token is mistyped or cut short")
                .with_fix(format!("copy all that `rowcast site token` prints; it begins with {PREFIX}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_reads_back_and_any_slip_is_noticed() {
        let token = Token::new(EdgeName { tree: u64::MAX, parent: SiteId(1), child: SiteId(7) }).unwrap();
        let text = token.reveal();
        assert!(format!(" {}\r\n{} ", &text[..40], &text[40..]).parse() == Ok(token.clone()));
        assert_eq!(EdgeName::parse(&token.edge.to_string()), Some(token.edge));
        for place in 0..text.len() {
            let other = if &text[place..=place] == "A" { "B" } else { "A" };
            assert!(format!("{}{other}{}", &text[..place], &text[place + 1..]).parse::<Token>().is_err());
            assert!(text[..place].parse::<Token>().is_err());
        }
    }
}
