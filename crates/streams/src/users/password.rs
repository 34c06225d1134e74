//! Passwords, kept as SCRAM-SHA-256 verifiers (RFC 5802), from which both ports check a login.

use std::fs;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use base64::Engine;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};
use rowcast_model::{Error, Result};

use crate::catalog::private_file;

/// As PostgreSQL's own.
const ITERATIONS: u32 = 4096;
const SALT_BYTES: usize = 16;
const MAX_PASSWORD_BYTES: usize = 1024;

#[derive(Clone, PartialEq, Eq)]
pub struct ScramSecret {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: [u8; 32],
    pub server_key: [u8; 32],
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::failed("the system gives no random numbers"))?;
    Ok(bytes)
}

pub(super) fn sign(key: &[u8], message: &[u8]) -> [u8; 32] {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message);
    std::array::from_fn(|index| tag.as_ref()[index])
}

impl ScramSecret {
    pub(super) fn new(password: &str) -> Result<Self> {
        if password.is_empty() || password.len() > MAX_PASSWORD_BYTES || password.contains('\0') {
            return Err(Error::usage(format!("a password has 1 to {MAX_PASSWORD_BYTES} bytes, and no NUL"))
                .with_fix("choose another"));
        }
        Ok(Self::derive(password, random::<SALT_BYTES>()?.to_vec(), ITERATIONS))
    }

    /// Looks like any other, and no password fits it.
    pub(super) fn fake(key: &[u8], name: &str) -> Self {
        let [salt, stored_key, server_key] = [0, 1, 2].map(|part| sign(&sign(key, &[part]), name.as_bytes()));
        Self { salt: salt[..SALT_BYTES].to_vec(), iterations: ITERATIONS, stored_key, server_key }
    }

    fn derive(password: &str, salt: Vec<u8>, iterations: u32) -> Self {
        // As in PostgreSQL's clients, a password that cannot be normalised is used as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let rounds = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        let mut salted = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, password.as_bytes(), &mut salted);
        let stored_key = digest::digest(&digest::SHA256, &sign(&salted, b"Client Key"));
        let stored_key = std::array::from_fn(|index| stored_key.as_ref()[index]);
        Self { salt, iterations, stored_key, server_key: sign(&salted, b"Server Key") }
    }

    /// `key` is secret, so the time that the comparison takes tells nothing.
    pub(super) fn accepts(&self, password: &str, key: &[u8]) -> bool {
        let offered = Self::derive(password, self.salt.clone(), self.iterations);
        sign(key, &offered.stored_key) == sign(key, &self.stored_key)
    }
}

pub fn admin_password_path(data_dir: &Path) -> PathBuf {
    data_dir.join("admin-password")
}

pub(super) fn read_or_make_admin_password(data_dir: &Path) -> Result<String> {
    let path = admin_password_path(data_dir);
    let failed = |error| Error::io(format_args!("keep admin's password in {}", path.display()), &error);
    let mut file = private_file(&path).map_err(failed)?;
    let text = fs::read_to_string(&path).map_err(failed)?;
    // A power cut in the write below may leave zeros.
    if let Some(kept) = text.lines().next().filter(|line| !line.is_empty() && !line.starts_with('\0')) {
        return Ok(kept.to_owned());
    }
    // Letters and digits alone, so that it needs no quoting in a shell or a URL.
    let password = base64::engine::general_purpose::STANDARD.encode(random::<24>()?).replace(['+', '/'], "x");
    file.write_all(format!("{password}\n").as_bytes()).and_then(|()| file.sync_all()).map_err(failed)?;
    rowcast_log::sync_with_ancestors(data_dir).map_err(failed)?;
    Ok(password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_that_a_power_cut_left_as_zeros_is_made_again() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(admin_password_path(directory.path()), [0; 33]).unwrap();
        let made = read_or_make_admin_password(directory.path()).unwrap();
        assert!(ScramSecret::new(&made).is_ok());
        assert_eq!(read_or_make_admin_password(directory.path()).unwrap(), made);
    }
}
