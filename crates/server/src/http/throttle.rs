//! Limits wrong passwords: for each user at an address, and for each address.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
const FAILURES_OF_A_USER: usize = 10;
const FAILURES_OF_AN_ADDRESS: usize = 50;
const MAX_ADDRESSES: usize = 4096;
/// Longer than any user's.
const MAX_NAME_CHARS: usize = 65;

struct Failure {
    at: Instant,
    name: String,
    /// Of the name and the password, under the map's random key.
    guess: u64,
}

#[derive(Default)]
pub struct Throttle(HashMap<IpAddr, Vec<Failure>>);

/// One machine may have a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

fn stored(name: &str) -> String {
    name.to_lowercase().chars().take(MAX_NAME_CHARS).collect()
}

impl Throttle {
    pub fn is_closed(&self, address: IpAddr, name: &str, now: Instant) -> bool {
        let Some(failures) = self.0.get(&network(address)) else { return false };
        let (recent, name) = (|| failures.iter().filter(|it| now < it.at + WINDOW), stored(name));
        recent().count() >= FAILURES_OF_AN_ADDRESS
            || recent().filter(|it| it.name == name).count() >= FAILURES_OF_A_USER
    }

    /// Returns whether it counts. The same guess again does not: a program that retries with an old password
    /// learns nothing, and must not shut out the others at its address.
    pub fn note_failure(&mut self, address: IpAddr, name: &str, password: &str, now: Instant) -> bool {
        let guess = self.0.hasher().hash_one((name, password));
        if self.0.len() >= MAX_ADDRESSES && !self.0.contains_key(&network(address)) {
            let quietest = self.0.iter().min_by_key(|(_, failures)| failures.last().map(|it| it.at));
            quietest.map(|(address, _)| *address).map(|address| self.0.remove(&address));
        }
        let failures = self.0.entry(network(address)).or_default();
        failures.retain(|it| now < it.at + WINDOW);
        let is_new = failures.iter().all(|it| it.guess != guess);
        failures.extend(is_new.then(|| Failure { at: now, name: stored(name), guess }));
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_close_a_user_then_a_network_and_only_for_a_while() {
        let [one, neighbour, other] =
            ["2001:db8::1", "2001:db8::2", "2001:db8:1::1"].map(|it| it.parse().unwrap());
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        (0..FAILURES_OF_A_USER)
            .for_each(|it| assert!(throttle.note_failure(one, "Ann", &it.to_string(), now)));
        assert!(throttle.is_closed(neighbour, "ann", now) && !throttle.is_closed(one, "bob", now));
        (0..FAILURES_OF_AN_ADDRESS)
            .for_each(|it| assert!(throttle.note_failure(one, &it.to_string(), "a", now)));
        assert!(throttle.is_closed(one, "bob", now) && !throttle.is_closed(other, "ann", now));
        assert!(!throttle.is_closed(one, "ann", now + WINDOW));
    }

    #[test]
    fn it_remembers_a_bounded_number_of_addresses() {
        let mut throttle = Throttle::default();
        (0..MAX_ADDRESSES as u32 + 9)
            .for_each(|it| assert!(throttle.note_failure(IpAddr::V4(it.into()), "a", "a", Instant::now())));
        assert_eq!(throttle.0.len(), MAX_ADDRESSES);
    }
}
