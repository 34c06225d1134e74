//! Who is logged in to the manager. It is all in memory, so a restart logs everyone out.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use rowcast_model::{Error, Result};

pub const LIFETIME: Duration = Duration::from_secs(12 * 3600);
const TICKET_LIFETIME: Duration = Duration::from_secs(3600);
const SESSIONS_OF_A_USER: usize = 32;

#[derive(Clone)]
pub struct Session {
    pub user: String,
    /// Of the user's password then. It changes with the password, and with a new user of that name.
    pub salt: Vec<u8>,
    proof: Vec<u8>,
    ends: Instant,
}

/// A request needs both.
pub struct Secrets {
    /// No script can read it, but a browser sends it to every port of the host.
    pub cookie: String,
    /// Only the page can read it, and sends it in a header.
    pub proof: String,
}

/// Secrets are kept as their hashes, so that the time of a comparison tells nothing of them.
#[derive(Default)]
pub struct Sessions {
    open: HashMap<Vec<u8>, Session>,
    ticket: Option<(Vec<u8>, Instant)>,
}

fn hash(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().to_vec()
}

fn new_secret() -> Result<String> {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::failed("the system gives no random numbers"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

impl Sessions {
    pub fn open(&mut self, user: &str, salt: Vec<u8>, now: Instant) -> Result<Secrets> {
        self.open.retain(|_, session| now < session.ends);
        let own = || self.open.iter().filter(|(_, session)| session.user == user);
        let oldest = own().min_by_key(|(_, session)| session.ends).map(|(key, _)| key.clone());
        if let Some(oldest) = oldest.filter(|_| own().count() >= SESSIONS_OF_A_USER) {
            self.open.remove(&oldest);
        }
        let (cookie, proof) = (new_secret()?, new_secret()?);
        let session = Session { user: user.into(), salt, proof: hash(&proof), ends: now + LIFETIME };
        self.open.insert(hash(&cookie), session);
        Ok(Secrets { cookie, proof })
    }

    pub fn find(&self, cookie: &str, proof: &str, now: Instant) -> Option<Session> {
        self.open
            .get(&hash(cookie))
            .filter(|session| now < session.ends && session.proof == hash(proof))
            .cloned()
    }

    pub fn close(&mut self, cookie: &str) {
        self.open.remove(&hash(cookie));
    }

    /// It replaces any earlier one.
    pub fn issue_ticket(&mut self, now: Instant) -> Result<String> {
        let ticket = new_secret()?;
        self.ticket = Some((hash(&ticket), now + TICKET_LIFETIME));
        Ok(ticket)
    }

    pub fn redeem(&mut self, ticket: &str, now: Instant) -> bool {
        self.ticket.take_if(|(known, ends)| *known == hash(ticket) && now < *ends).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_and_tickets_run_out() {
        let (mut sessions, now) = (Sessions::default(), Instant::now());
        let Secrets { cookie, proof } = sessions.open("ann", Vec::new(), now).unwrap();
        assert!(sessions.find(&cookie, &proof, now).is_some());
        assert!(sessions.find(&cookie, &proof, now + LIFETIME).is_none());
        let ticket = sessions.issue_ticket(now).unwrap();
        assert!(!sessions.redeem("guess", now) && !sessions.redeem(&ticket, now + TICKET_LIFETIME));
        assert!(sessions.redeem(&ticket, now) && !sessions.redeem(&ticket, now));
    }

    #[test]
    fn many_logins_end_only_that_users_oldest_session() {
        let (mut sessions, now) = (Sessions::default(), Instant::now());
        let [anns, bobs] = ["ann", "bob"].map(|user| sessions.open(user, Vec::new(), now).unwrap());
        for _ in 0..SESSIONS_OF_A_USER {
            sessions.open("bob", Vec::new(), now + Duration::from_secs(1)).unwrap();
        }
        assert_eq!([anns, bobs].map(|it| sessions.find(&it.cookie, &it.proof, now).is_some()), [true, false]);
    }
}
