//! Where and how to connect: a URL, filled in from `PG*` variables as libpq does.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rowcast_model::{Error, Result};

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("answer_timeout", ""),
];
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Not `Debug`, as it holds the password.
#[derive(Clone)]
pub struct Config {
    /// A name, an address, or the directory of a Unix socket.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub passfile: Option<PathBuf>,
    pub options: Option<String>,
    pub application_name: String,
    pub connect_timeout: Duration,
    /// The longest silence after which a connection counts as dead.
    pub answer_timeout: Duration,
    pub ssl_mode: SslMode,
    /// A file, or the word `system`.
    pub ssl_root_cert: Option<PathBuf>,
    pub ssl_cert: Option<PathBuf>,
    pub ssl_key: Option<PathBuf>,
    pub requires_channel_binding: bool,
}

impl Config {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut given = split_url(url.trim())?;
        let mut take = |name: &str| {
            let fallback =
                || PARAMETERS.iter().find(|(key, _)| *key == name).and_then(|(_, name)| variable(name));
            given
                .remove(name)
                .filter(|value| !value.is_empty())
                .or_else(fallback)
                .filter(|value| !value.is_empty())
        };
        let in_home =
            |name: &str| std::env::home_dir().map(|home| home.join(name)).filter(|path| path.exists());
        // The value is not quoted back: in a URL with a stray character, it may be part of the password.
        let port = take("port")
            .map_or(Ok(5432), |port| port.parse())
            .map_err(|_| malformed("port is not a number"))?;
        let user =
            take("user").or_else(|| whoami::username().ok()).ok_or_else(|| malformed("user is missing"))?;
        let ssl_root_cert =
            take("sslrootcert").map(PathBuf::from).or_else(|| in_home(".postgresql/root.crt"));
        let trusts_system = ssl_root_cert.as_deref() == Some(Path::new("system"));
        let config = Self {
            host: take("host").unwrap_or_else(|| default_host(port)),
            port,
            password: take("password"),
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            passfile: take("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass")),
            options: take("options"),
            application_name: take("application_name").unwrap_or_else(|| "rowcast".into()),
            connect_timeout: seconds("connect_timeout", take("connect_timeout"), 10)?,
            answer_timeout: seconds("answer_timeout", take("answer_timeout"), 60)?,
            ssl_mode: ssl_mode(take("sslmode").as_deref(), trusts_system)?,
            ssl_root_cert,
            ssl_cert: take("sslcert").map(PathBuf::from).or_else(|| in_home(".postgresql/postgresql.crt")),
            ssl_key: take("sslkey").map(PathBuf::from).or_else(|| in_home(".postgresql/postgresql.key")),
            requires_channel_binding: match take("channel_binding").as_deref() {
                None | Some("prefer" | "disable") => false,
                Some("require") => true,
                Some(_) => return Err(Error::usage("channel_binding is not disable, prefer or require")),
            },
        };
        if config.host.contains(',') {
            return Err(Error::usage("the URL names several hosts").with_fix("name the primary alone"));
        }
        Ok(config)
    }

    pub fn is_unix_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    pub fn address(&self) -> String {
        match &self.host {
            directory if self.is_unix_socket() => format!("{directory}/.s.PGSQL.{}", self.port),
            ipv6 if ipv6.contains(':') => format!("[{ipv6}]:{}", self.port),
            host => format!("{host}:{}", self.port),
        }
    }
}

fn malformed(problem: &str) -> Error {
    Error::usage(format!("the URL's {problem}")).with_fix(
        "write postgres://USER:PASSWORD@HOST:PORT/NAME, and in the password %2F for /, %3F for ? and %25 for %",
    )
}

fn split_url(url: &str) -> Result<HashMap<String, String>> {
    let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => Err(malformed("percent-encoding does not give valid text")),
    };
    let (_, rest) = url.split_once("://").ok_or_else(|| malformed("scheme is not followed by //"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    if database.contains('@') {
        return Err(malformed("password seems to hold a /"));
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
        if !PARAMETERS.iter().any(|(known, _)| *known == name) {
            if query.contains('@') && credentials.is_empty() {
                return Err(malformed("password seems to hold a ?"));
            }
            let shown = if query.contains("password=") { String::new() } else { format!(" {name:?}") };
            return Err(Error::usage(format!("the URL has an unknown parameter{shown}"))
                .with_fix(format!("use only these: {}", PARAMETERS.map(|(name, _)| name).join(", "))));
        }
        given.insert(name.to_owned(), decode(value)?);
    }
    Ok(given)
}

fn default_host(port: u16) -> String {
    let has_socket = |directory: &&str| Path::new(directory).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_DIRECTORIES.into_iter().find(has_socket).unwrap_or("localhost").to_owned()
}

fn seconds(name: &str, text: Option<String>, default: u64) -> Result<Duration> {
    match text.map(|text| text.parse::<u32>()) {
        // To libpq 0 means for ever, but every wait here has an end.
        None | Some(Ok(0)) => Ok(Duration::from_secs(default)),
        Some(Ok(seconds)) => Ok(Duration::from_secs(seconds.into())),
        Some(Err(_)) => Err(Error::usage(format!("{name} is not a whole number of seconds"))),
    }
}

fn ssl_mode(text: Option<&str>, trusts_system: bool) -> Result<SslMode> {
    Ok(match text {
        None if trusts_system => SslMode::VerifyFull,
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") => SslMode::Prefer,
        Some("require") => SslMode::Require,
        Some("verify-ca") => SslMode::VerifyCa,
        Some("verify-full") => SslMode::VerifyFull,
        Some(other) => {
            return Err(Error::usage(format!("sslmode {other:?} is unknown"))
                .with_fix("use disable, allow, prefer, require, verify-ca or verify-full"));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_wins_over_variables_and_is_decoded() {
        let variable = |name: &str| (name == "PGUSER" || name == "PGDATABASE").then(|| "from_env".to_owned());
        let config =
            Config::parse("postgresql://a%20b:p@ss%2F:w@[::1]:6000?sslmode=require", variable).unwrap();
        assert_eq!((config.user.as_str(), config.password.as_deref()), ("a b", Some("p@ss/:w")));
        assert_eq!((config.address().as_str(), config.database.as_str()), ("[::1]:6000", "from_env"));
        assert_eq!(config.ssl_mode, SslMode::Require);
    }

    #[test]
    fn a_socket_directory_is_a_host() {
        for url in ["postgres://u@%2Frun%2Fpg/db", "postgres://u@/db?host=/run/pg"] {
            assert_eq!(Config::parse(url, |_| None).unwrap().address(), "/run/pg/.s.PGSQL.5432");
        }
    }

    #[test]
    fn no_error_shows_part_of_a_password() {
        for url in [
            "postgres://u:secret/secret@h/db",
            "postgres://u:12/secret@h/db",
            "postgres://u:secret?secret@h/db",
            "postgres://u:secret/db",
            "postgres://u:secret%ff@h/db",
            "postgres://h/db?password=a&secret",
        ] {
            let error = Config::parse(url, |_| None).err().expect(url);
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
