//! What is sent in place of a password.

use num_bigint::BigUint;
use ring::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use rowcast_model::{Error, Result};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, parse_x509_pem};
use x509_parser::public_key::PublicKey;

use super::unexpected;

const SHA1_BYTES: usize = 20;
const LARGEST_KEY_BYTES: usize = 2048;

fn hash(algorithm: &'static Algorithm, parts: &[&[u8]]) -> Vec<u8> {
    digest(algorithm, &parts.concat()).as_ref().to_vec()
}

fn xor(bytes: &[u8], mask: impl IntoIterator<Item = u8>) -> Vec<u8> {
    bytes.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect()
}

/// For `mysql_native_password`.
pub fn native_proof(password: &[u8], nonce: &[u8]) -> Vec<u8> {
    let once = hash(&SHA1, &[password]);
    xor(&once, hash(&SHA1, &[nonce, &hash(&SHA1, &[&once])]))
}

/// For `caching_sha2_password`, when the server has the account in its cache.
pub fn sha2_proof(password: &[u8], nonce: &[u8]) -> Vec<u8> {
    let once = hash(&SHA256, &[password]);
    xor(&once, hash(&SHA256, &[&hash(&SHA256, &[&once]), nonce]))
}

/// The password for the holder of an RSA key alone, by RSAES-OAEP with SHA-1 (RFC 8017, section 7.1.1).
pub fn encrypted(password: &[u8], nonce: &[u8], key_pem: &[u8]) -> Result<Vec<u8>> {
    let (modulus, exponent) = rsa_key(key_pem).ok_or_else(|| unexpected("a public key"))?;
    let size = modulus.bits().div_ceil(8) as usize;
    let message = xor(&[password, &[0]].concat(), nonce.iter().copied().cycle());
    let padding = size.checked_sub(message.len() + 2 * SHA1_BYTES + 2).ok_or_else(|| {
        Error::failed("the password is too long for the server's RSA key").with_fix("use sslmode=require")
    })?;
    let mut seed = [0; SHA1_BYTES];
    SystemRandom::new().fill(&mut seed).map_err(|_| Error::failed("the system gives no random numbers"))?;
    let block = xor(&[hash(&SHA1, &[]), vec![0; padding], vec![1], message].concat(), mask(&seed));
    let padded = [xor(&seed, mask(&block)), block].concat();
    let sealed = BigUint::from_bytes_be(&padded).modpow(&exponent, &modulus).to_bytes_be();
    Ok([vec![0; size - sealed.len()], sealed].concat())
}

fn mask(seed: &[u8]) -> impl Iterator<Item = u8> {
    (0_u32..).flat_map(move |counter| hash(&SHA1, &[seed, &counter.to_be_bytes()]))
}

fn rsa_key(pem: &[u8]) -> Option<(BigUint, BigUint)> {
    let der = parse_x509_pem(pem).ok()?.1.contents;
    let info = SubjectPublicKeyInfo::from_der(&der).ok()?.1;
    let PublicKey::RSA(key) = info.parsed().ok()? else { return None };
    (key.modulus.len().max(key.exponent.len()) <= LARGEST_KEY_BYTES)
        .then(|| (BigUint::from_bytes_be(key.modulus), BigUint::from_bytes_be(key.exponent)))
}
