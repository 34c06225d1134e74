//! The client's side of Secure Remote Password, as Firebird's plugins `Srp` and `Srp256` do it.

use num_bigint::BigUint;
use ring::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256};
use ring::rand::{SecureRandom, SystemRandom};
use rowcast_model::{Error, Result};

use super::error::unexpected;

const PRIME: &[u8] = b"E67D2E994B2F900C3F41F08F5BB2627ED0D49EE1FE767A52EFCD565CD6E768812C3E1E9CE8F0A8BEA6CB13CD29DD\
    EBF7A96D4A93B55D488DF099A15C89DCB0640738EB2CBDD9A8F7BAB561AB1B0DC1C6CDABF303264A08D1BCA932D1F1EE428B619D970F\
    342ABA9A65793B8B2F041AE5364350C16F735F56ECBCA87BD57B29E7";
const PRIME_BYTES: usize = 128;
const GENERATOR: u8 = 2;

pub struct Srp {
    prime: BigUint,
    secret: BigUint,
    public: BigUint,
}

pub struct Proof {
    pub text: String,
    pub session_key: Vec<u8>,
}

impl Srp {
    pub fn new() -> Result<Self> {
        let mut random = [0; 32];
        SystemRandom::new()
            .fill(&mut random)
            .map_err(|_| Error::failed("the system gives no random bytes"))?;
        let prime = BigUint::parse_bytes(PRIME, 16).expect("the prime is in hexadecimal");
        let secret = BigUint::from_bytes_be(&random);
        Ok(Self { public: BigUint::from(GENERATOR).modpow(&secret, &prime), prime, secret })
    }

    pub fn public_key(&self) -> String {
        format!("{:X}", self.public)
    }

    /// `challenge` is the salt and the server's public key, each after its length.
    pub fn prove(&self, plugin: &str, account: &str, password: &str, mut challenge: &[u8]) -> Result<Proof> {
        let mut field = || {
            let length = u16::from_le_bytes(challenge.split_off(..2)?.try_into().ok()?);
            challenge.split_off(..usize::from(length))
        };
        let prime = &self.prime;
        let (salt, theirs) = (field(), field().and_then(|hex| BigUint::parse_bytes(hex, 16)));
        let (Some(salt), Some(theirs)) = (salt, theirs.filter(|key| key % prime != BigUint::ZERO)) else {
            return Err(unexpected("a login challenge"));
        };
        let number = |parts: &[&[u8]]| BigUint::from_bytes_be(&hash(&SHA1, parts));
        let (our_bytes, their_bytes) = (self.public.to_bytes_be(), theirs.to_bytes_be());

        let multiplier = number(&[&prime.to_bytes_be(), &[0; PRIME_BYTES - 1], &[GENERATOR]]);
        let scrambler = number(&[&our_bytes, &their_bytes]);
        let private = number(&[salt, &hash(&SHA1, &[account.as_bytes(), b":", password.as_bytes()])]);
        let masked = multiplier * BigUint::from(GENERATOR).modpow(&private, prime) % prime;
        let base = (theirs + prime - masked) % prime;
        let shared = base.modpow(&((&self.secret + scrambler * private) % prime), prime);
        let session_key = hash(&SHA1, &[&shared.to_bytes_be()]);

        // Where the standard has an exclusive or, Firebird raises to a power.
        let group = number(&[&prime.to_bytes_be()]).modpow(&number(&[&[GENERATOR]]), prime).to_bytes_be();
        let account = number(&[account.as_bytes()]).to_bytes_be();
        let algorithm = if plugin == "Srp" { &SHA1 } else { &SHA256 };
        let proof = hash(algorithm, &[&group, &account, salt, &our_bytes, &their_bytes, &session_key]);
        Ok(Proof { text: format!("{:X}", BigUint::from_bytes_be(&proof)), session_key })
    }
}

fn hash(algorithm: &'static Algorithm, parts: &[&[u8]]) -> Vec<u8> {
    digest::digest(algorithm, &parts.concat()).as_ref().to_vec()
}
