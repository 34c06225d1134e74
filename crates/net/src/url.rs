//! `SCHEME://USER:PASSWORD@HOST:PORT/NAME?PARAMETER=VALUE`. No error quotes what may be part of a password.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use rowcast_model::{Error, Result};

/// The URLs of one engine.
pub struct UrlForm {
    /// Shown to a user whose URL is wrong.
    pub example: &'static str,
}

impl UrlForm {
    pub fn malformed(&self, problem: &str) -> Error {
        Error::usage(format!("the URL's {problem}")).with_fix(format!(
            "write {}, and in the password %2F for /, %3F for ? and %25 for %",
            self.example
        ))
    }

    /// The decoded parts that are not empty, as `user`, `password`, `host`, `port` and `dbname`, and the
    /// parameters, which must be among `known`.
    pub fn split(&self, url: &str, known: &[&str]) -> Result<HashMap<String, String>> {
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
            _ => Err(self.malformed("percent-encoding does not give valid text")),
        };
        let (_, rest) =
            url.trim().split_once("://").ok_or_else(|| self.malformed("scheme is not followed by //"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (credentials, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        if database.contains('@') {
            return Err(self.malformed("password seems to hold a /"));
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (host, port) = match address.strip_prefix('[').and_then(|ipv6| ipv6.split_once(']')) {
            Some((host, port)) => (host, port.trim_start_matches(':')),
            None => address.rsplit_once(':').unwrap_or((address, "")),
        };
        let mut given = HashMap::new();
        for (name, value) in
            [("user", user), ("password", password), ("host", host), ("port", port), ("dbname", database)]
        {
            given.insert(name.to_owned(), decode(value)?);
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if !known.contains(&name) {
                if query.contains('@') && credentials.is_empty() {
                    return Err(self.malformed("password seems to hold a ?"));
                }
                let shown = if query.contains("password=") { String::new() } else { format!(" {name:?}") };
                return Err(Error::usage(format!("the URL has an unknown parameter{shown}"))
                    .with_fix(format!("use only these: {}", known.join(", "))));
            }
            given.insert(name.to_owned(), decode(value)?);
        }
        given.retain(|_, value| !value.is_empty());
        Ok(given)
    }
}
