//! The server's address, and what a failure to talk to it means.

use std::fmt;
use std::net::IpAddr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Uri;

use crate::{Error, ErrorKind, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub fn escaped(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// With no slash at the end.
    pub url: String,
    pub is_tls: bool,
    pub is_local: bool,
}

impl Endpoint {
    /// Errors do not quote the URL, which might hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::new(ErrorKind::Usage, format!("the server's URL {why}"))
                .with_fix("write it like http://127.0.0.1:7480, and pass the user and password apart")
        };
        if url.contains(['@', '?', '#']) {
            return Err(invalid("has a user, a query or a fragment"));
        }
        let uri: Uri = url.parse().map_err(|_| invalid("is not valid"))?;
        let is_tls = match uri.scheme_str() {
            Some("http") => false,
            Some("https") => true,
            _ => return Err(invalid("does not begin with http:// or https://")),
        };
        let host = bare_host(&uri).ok_or_else(|| invalid("has no host"))?;
        let has_port = uri.authority().is_some_and(|authority| authority.as_str() != authority.host());
        if has_port && uri.port_u16().is_none() {
            return Err(invalid("has a port that is not a number up to 65535"));
        }
        let is_local = host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified());
        Ok(Self { url: url.trim_end_matches('/').to_owned(), is_tls, is_local })
    }

    pub fn stream_url(&self, stream: &str, route: &str) -> String {
        format!("{}/v1/streams/{}/{route}", self.url, escaped(stream))
    }

    pub fn failure(&self, error: ureq::Error) -> Error {
        let url = &self.url;
        let tls_error = match &error {
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            ureq::Error::Rustls(error) => Some(error),
            _ => None,
        };
        match (tls_error, &error) {
            (Some(cause @ rustls::Error::InvalidCertificate(_)), _) => {
                Error::new(ErrorKind::Tls, format!("the certificate of {url} is not trusted: {cause}"))
                    .with_fix("give the client the server's certificate, or that of its authority")
            }
            (Some(cause), _) => Error::new(ErrorKind::Tls, format!("TLS with {url} failed: {cause}"))
                .with_fix("if the server has no tls_cert, use http://"),
            (_, ureq::Error::Protocol(_) | ureq::Error::LargeResponseHeader(..)) => {
                Error::new(ErrorKind::Failed, format!("{url} does not answer in HTTP: {error}"))
                    .with_fix("use the server's HTTP port, with https:// if it has a tls_cert")
            }
            (_, ureq::Error::Http(_) | ureq::Error::BadUri(_) | ureq::Error::Tls(_)) => {
                Error::new(ErrorKind::Usage, format!("cannot make a request to {url}: {error}"))
            }
            (_, ureq::Error::Io(cause)) => self.unreachable(cause),
            _ => self.unreachable(&error),
        }
    }

    pub fn unreachable(&self, cause: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Unreachable, format!("cannot reach the server at {}: {cause}", self.url))
            .with_fix("check that `rowcast serve` runs and listens there")
    }
}

/// Without the brackets of an IPv6 address.
pub fn bare_host(uri: &Uri) -> Option<&str> {
    uri.host().map(|host| host.trim_matches(['[', ']'])).filter(|host| !host.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for url in [
            "",
            "db:7480",
            "ftp://db",
            "http://",
            "http://db:99999",
            "http://u:secret@db",
            "http://db?secret",
        ] {
            let error = Endpoint::parse(url).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Usage, "{url}");
            assert!(!error.to_string().contains("secret"));
        }
    }

    #[test]
    fn loopback_is_told_from_other_hosts() {
        let is_local = |url| Endpoint::parse(url).unwrap().is_local;
        assert!(["http://LOCALHOST", "https://127.0.0.2:1/", "http://[::1]:7480"].into_iter().all(is_local));
        assert!(!["http://localhost.example", "http://192.0.2.1"].into_iter().any(is_local));
    }

    #[test]
    fn a_stream_name_stays_one_path_segment() {
        let url = Endpoint::parse("http://db/behind/").unwrap().stream_url("../a b?", "ack");
        assert_eq!(url, "http://db/behind/v1/streams/%2E%2E%2Fa%20b%3F/ack");
    }
}
