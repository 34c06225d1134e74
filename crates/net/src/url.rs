//! `SCHEME://USER:PASSWORD@HOST:PORT/NAME?PARAMETER=VALUE`. No error quotes what may be part of a password.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use rowcast_model::{Error, Result};

/// Each gets a thread while the primary is sought.
const MOST_HOSTS: usize = 32;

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
    /// parameters, which must be among `known`. Several hosts give lists with commas, for `pair_hosts`.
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
        let (hosts, ports): (Vec<_>, Vec<_>) = address.split(',').map(host_and_port).unzip();
        let has_port = ports.iter().any(|port| !port.is_empty());
        let (host, port) = (&*hosts.join(","), &*if has_port { ports.join(",") } else { String::new() });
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

    /// As in libpq, one port serves all hosts, and an empty one is `usual_port`. No host gives one that is empty.
    pub fn pair_hosts(
        &self,
        hosts: Option<String>,
        ports: Option<String>,
        usual_port: u16,
    ) -> Result<Vec<(String, u16)>> {
        let (hosts, ports) = (hosts.unwrap_or_default(), ports.unwrap_or_default());
        let hosts = Vec::from_iter(hosts.split(',').map(str::trim));
        // The value is not quoted back: in a URL with a stray character, it may be part of the password.
        let number = |port: &str| if port.is_empty() { Ok(usual_port) } else { port.parse() };
        let ports: Result<Vec<u16>, _> = ports.split(',').map(str::trim).map(number).collect();
        let ports = ports.map_err(|_| self.malformed("port is not a number"))?;
        if hosts.len() > 1 && hosts.contains(&"") {
            return Err(self.malformed("list of hosts has an empty entry"));
        }
        if hosts.len() > MOST_HOSTS {
            return Err(self.malformed(&format!("list has more than {MOST_HOSTS} hosts")));
        }
        if ports.len() != 1 && ports.len() != hosts.len() {
            return Err(self.malformed(&format!("{} ports do not match its hosts", ports.len())));
        }
        Ok(hosts.into_iter().map(String::from).zip(ports.into_iter().cycle()).collect())
    }
}

fn host_and_port(address: &str) -> (&str, &str) {
    let address = address.trim();
    match address.strip_prefix('[').and_then(|ipv6| ipv6.split_once(']')) {
        Some((host, port)) => (host, port.trim_start_matches(':')),
        None => address.rsplit_once(':').unwrap_or((address, "")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts_of(url: &str) -> Result<String> {
        let form = UrlForm { example: "" };
        let mut given = form.split(url, &["host", "port"])?;
        let hosts = form.pair_hosts(given.remove("host"), given.remove("port"), 9)?;
        Ok(Vec::from_iter(hosts.iter().map(|(host, port)| format!("{host} {port}"))).join("|"))
    }

    #[test]
    fn each_host_of_a_list_gets_its_port() {
        for (url, expected) in [
            ("x://u:a,b@a:1,[::1]:2,c/d", "a 1|::1 2|c 9"),
            ("x://a, b:2", "a 9|b 2"),
            ("x://a,b?port=3", "a 3|b 3"),
            ("x:///d?host=a,/run/pg&port=1,2", "a 1|/run/pg 2"),
            ("x://:1/d", " 1"),
        ] {
            assert_eq!(hosts_of(url).as_deref(), Ok(expected), "{url}");
        }
    }

    #[test]
    fn a_list_that_is_malformed_is_refused() {
        for (url, cause) in [
            ("x://a,b,/d", "empty entry"),
            ("x://a:1,b:x/d", "not a number"),
            ("x://a,b,c?port=1,2", "2 ports do not match"),
            (&format!("x://{}a", "a,".repeat(32)), "more than 32"),
        ] {
            assert!(hosts_of(url).is_err_and(|error| error.cause.contains(cause)), "{url}");
        }
    }
}
