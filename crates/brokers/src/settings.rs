//! The kinds of value in URLs and options. No error quotes one, as it may be a secret.

use std::net::Ipv6Addr;
use std::ops::RangeInclusive;
use std::time::Duration;

use rowcast_model::{Error, Result};
use rowcast_sinks::Options;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(3600);

/// How long the destination may take to answer.
pub fn timeout(options: &Options) -> Result<Duration> {
    let parse = |text: &str| {
        // "10:00" might mean minutes or hours.
        let signed = text.trim().parse::<jiff::SignedDuration>().ok().filter(|_| !text.contains(':'));
        let duration = signed.and_then(|signed| Duration::try_from(signed).ok());
        duration.filter(|duration| TIMEOUTS.contains(duration)).ok_or_else(|| {
            Error::usage("this is not a duration in range")
                .with_fix("write one from 100ms to 1h, such as 30s")
        })
    };
    Ok(options.value("timeout", parse)?.unwrap_or(DEFAULT_TIMEOUT))
}

pub fn number(options: &Options, key: &str, range: RangeInclusive<u32>) -> Result<Option<u32>> {
    options.value(key, |text| {
        text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let fix = format!("write a whole number from {} to {}", range.start(), range.end());
            Error::usage("this is not a number in range").with_fix(fix)
        })
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `host:port,host:port`, which may end in a slash.
    pub fn list(text: &str, default_port: u16) -> Option<Vec<Self>> {
        let text = text.strip_suffix('/').unwrap_or(text);
        text.split(',').map(|one| Self::parse(one, default_port)).collect()
    }

    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)?),
            None => (text, default_port),
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        let host = match host.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']').filter(|inner| inner.parse::<Ipv6Addr>().is_ok())?,
            None => Some(host).filter(|host| !host.is_empty() && host.bytes().all(is_plain))?,
        };
        Some(Self { host: host.to_owned(), port })
    }

    pub fn join(addresses: &[Self]) -> String {
        addresses.iter().map(Self::to_string).collect::<Vec<_>>().join(",")
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_hosts_and_ports_and_nothing_else() {
        let list = Address::list("a.example,b:1,[::1],[::2]:3/", 9).unwrap();
        assert_eq!(Address::join(&list), "a.example:9,b:1,[::1]:9,[::2]:3");
        for text in ["", "a,", "a:", "a:0", "a:65536", "a/topic", "a?x=1", "u:p@a", "::1", "[a]", "a b"] {
            assert_eq!(Address::list(text, 9), None, "{text}");
        }
    }

    #[test]
    fn a_timeout_has_a_unit_and_a_range() {
        let read = |text| timeout(&crate::options(&[("timeout", text)]));
        assert_eq!(read("1m 30s"), Ok(Duration::from_secs(90)));
        for text in ["30", "-1s", "0s", "2h", "00:10:00"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
