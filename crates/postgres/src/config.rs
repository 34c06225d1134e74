//! Where and how to connect: a URL, filled in from `PG*` variables as libpq does.

use std::path::{Path, PathBuf};

use rowcast_model::{Error, Result};
use rowcast_net::{Address, HostList, Timeouts, Tls, UrlForm};

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 16] = [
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
    ("target_session_attrs", ""),
];
const FORM: UrlForm = UrlForm { example: "postgres://USER:PASSWORD@HOST:PORT/NAME" };
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone, PartialEq, Eq)]
pub struct Host {
    /// A name, an address, or the directory of a Unix socket.
    pub name: String,
    pub port: u16,
}

#[derive(Clone, Copy)]
pub enum ChannelBinding {
    /// For a proxy that ends TLS with a certificate of its own.
    Disable,
    Prefer,
    Require,
}

/// Not `Debug`, as it holds the password.
#[derive(Clone)]
pub struct Config {
    /// Never empty.
    hosts: Vec<Host>,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub passfile: Option<PathBuf>,
    pub options: Option<String>,
    pub application_name: String,
    pub timeouts: Timeouts,
    pub tls: Tls,
    pub channel_binding: ChannelBinding,
}

impl Config {
    /// What the URL leaves out comes from the `PG*` variables.
    pub fn from_url(url: &str) -> Result<Self> {
        Self::parse(url, |name| std::env::var(name).ok())
    }

    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut given = FORM.split(url, &PARAMETERS.map(|(name, _)| name))?;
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
        let hosts = FORM.pair_hosts(take("host"), take("port"), 5432)?;
        let host = |(name, port): (String, u16)| Host {
            name: if name.is_empty() { default_host(port) } else { name },
            port,
        };
        if !matches!(take("target_session_attrs").as_deref(), None | Some("any" | "read-write" | "primary")) {
            return Err(Error::usage("target_session_attrs is not primary, read-write or any")
                .with_fix("leave it out: of several hosts, Rowcast always takes the primary"));
        }
        let user = take("user")
            .or_else(|| whoami::username().ok())
            .ok_or_else(|| FORM.malformed("user is missing"))?;
        Ok(Self {
            hosts: hosts.into_iter().map(host).collect(),
            password: take("password"),
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            passfile: take("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass")),
            options: take("options"),
            application_name: take("application_name").unwrap_or_else(|| "rowcast".into()),
            timeouts: Timeouts::from_parameters(&mut take)?,
            tls: Tls::from_parameters(&mut take, |name| match name {
                "sslrootcert" => in_home(".postgresql/root.crt"),
                "sslcert" => in_home(".postgresql/postgresql.crt"),
                _ => in_home(".postgresql/postgresql.key"),
            })?,
            channel_binding: match take("channel_binding").as_deref() {
                Some("disable") => ChannelBinding::Disable,
                None | Some("prefer") => ChannelBinding::Prefer,
                Some("require") => ChannelBinding::Require,
                Some(_) => return Err(Error::usage("channel_binding is not disable, prefer or require")),
            },
        })
    }

    /// Of a config that is narrowed to one.
    pub fn host(&self) -> &Host {
        &self.hosts[0]
    }

    pub fn is_unix_socket(&self) -> bool {
        self.host().is_directory()
    }

    /// For people, with no secret in it.
    pub fn name(&self) -> String {
        format!("PostgreSQL database {:?} at {}", self.database, self.address())
    }

    /// Of all hosts, for people.
    pub fn address(&self) -> String {
        Vec::from_iter(self.hosts.iter().map(|host| host.endpoint().to_string())).join(",")
    }
}

impl HostList for Config {
    type Host = Host;

    fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    fn narrowed_to(&self, host: &Host) -> Self {
        Self { hosts: vec![host.clone()], ..self.clone() }
    }
}

impl Host {
    fn is_directory(&self) -> bool {
        self.name.starts_with('/')
    }

    pub fn endpoint(&self) -> Address {
        if self.is_directory() {
            Address::Unix(format!("{}/.s.PGSQL.{}", self.name, self.port).into())
        } else {
            Address::Tcp { host: self.name.clone(), port: self.port }
        }
    }
}

fn default_host(port: u16) -> String {
    let has_socket = |directory: &&str| Path::new(directory).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_DIRECTORIES.into_iter().find(has_socket).unwrap_or("localhost").to_owned()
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
        assert_eq!(config.tls.mode, rowcast_net::SslMode::Require);
    }

    #[test]
    fn a_socket_directory_is_a_host() {
        for url in ["postgres://u@%2Frun%2Fpg/db", "postgres://u@/db?host=/run/pg"] {
            assert_eq!(Config::parse(url, |_| None).unwrap().address(), "/run/pg/.s.PGSQL.5432");
        }
    }

    #[test]
    fn hosts_may_be_listed_and_only_a_primary_asked_for() {
        let variable = |name: &str| (name == "PGHOST").then(|| "a,b".to_owned());
        let parse = |url| Config::parse(url, variable).map(|config| config.address());
        assert_eq!(parse("postgres://u@c:1,d/db?target_session_attrs=read-write").unwrap(), "c:1,d:5432");
        assert_eq!(parse("postgres://u@/db?port=7").unwrap(), "a:7,b:7");
        assert!(parse("postgres://u@c,d/db?target_session_attrs=standby").is_err());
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
