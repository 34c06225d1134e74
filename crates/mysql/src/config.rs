//! Where and how to connect: a `mysql://` or `mariadb://` URL.

use rowcast_model::{Error, Result};
use rowcast_net::{Address, HostList, Timeouts, Tls, UrlForm};

const FORM: UrlForm = UrlForm { example: "mysql://USER:PASSWORD@HOST:PORT/NAME" };
const PARAMETERS: [&str; 9] = [
    "socket",
    "user",
    "password",
    "connect_timeout",
    "answer_timeout",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
];
const PASSWORD_VARIABLE: &str = "MYSQL_PWD";
/// Sinks and sites let them pass, so that one URL serves all three.
const CAPTURE_PARAMETERS: [&str; 3] = ["server_id", "cascades", "replicas"];

/// Not `Debug`, as it holds the password.
#[derive(Clone)]
pub struct Config {
    /// Never empty.
    pub hosts: Vec<Address>,
    pub user: String,
    pub password: String,
    pub database: Option<String>,
    pub timeouts: Timeouts,
    pub tls: Tls,
    /// What capture calls itself towards the server.
    pub server_id: Option<u32>,
    /// Capture takes no snapshot for the rows that a foreign key has changed.
    pub ignores_cascades: bool,
    /// Capture takes a transaction only once the other hosts have it.
    pub waits_for_replicas: bool,
}

/// Finds what is wrong with a URL, and does not connect.
pub fn check_url(url: &str) -> Result<()> {
    Config::from_url(url).map(drop)
}

impl Config {
    pub fn from_url(url: &str) -> Result<Self> {
        Self::parse(url, std::env::var(PASSWORD_VARIABLE).ok())
    }

    fn parse(url: &str, usual_password: Option<String>) -> Result<Self> {
        let mut given = FORM.split(url, &[&PARAMETERS[..], &CAPTURE_PARAMETERS].concat())?;
        let mut take = |name: &str| given.remove(name);
        let address = |(host, port): (String, u16)| match host {
            path if path.contains('/') => Address::Unix(path.into()),
            host => Address::Tcp { host: if host.is_empty() { "localhost".into() } else { host }, port },
        };
        let listed = FORM.pair_hosts(take("host"), take("port"), 3306)?;
        let hosts = match take("socket") {
            Some(socket) => vec![address((socket, listed[0].1))],
            None => listed.into_iter().map(address).collect(),
        };
        let has_several_hosts = hosts.len() > 1;
        let server_id = take("server_id").map(|id| {
            let id = id.parse().ok().filter(|id| *id > 0);
            id.ok_or_else(|| Error::usage("server_id is not a number from 1 to 4294967295"))
        });
        Ok(Self {
            hosts,
            user: take("user").ok_or_else(|| FORM.malformed("user is missing"))?,
            password: take("password").or(usual_password).unwrap_or_default(),
            database: take("dbname"),
            timeouts: Timeouts::from_parameters(&mut take)?,
            tls: Tls::from_parameters(&mut take, |_| None)?,
            server_id: server_id.transpose()?,
            ignores_cascades: match take("cascades").as_deref() {
                None | Some("snapshot") => false,
                Some("ignore") => true,
                Some(_) => return Err(Error::usage("cascades is not snapshot or ignore")),
            },
            waits_for_replicas: match take("replicas").as_deref() {
                None | Some("ignore") => false,
                Some("wait") if has_several_hosts => true,
                Some("wait") => return Err(FORM.malformed("replicas=wait needs a list of hosts")),
                Some(_) => return Err(Error::usage("replicas is not wait or ignore")),
            },
        })
    }

    /// Of a config that is narrowed to one.
    pub fn host(&self) -> &Address {
        &self.hosts[0]
    }

    /// Of all hosts, for people.
    pub fn address(&self) -> String {
        Vec::from_iter(self.hosts.iter().map(Address::to_string)).join(",")
    }

    /// For the jobs that work in one database.
    pub fn named_database(&self) -> Result<&str> {
        self.database.as_deref().ok_or_else(|| FORM.malformed("database is missing"))
    }
}

impl HostList for Config {
    type Host = Address;

    fn hosts(&self) -> &[Address] {
        &self.hosts
    }

    fn narrowed_to(&self, host: &Address) -> Self {
        Self { hosts: vec![host.clone()], ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_wins_over_the_variable_and_is_decoded() {
        let parse = |url| Config::parse(url, Some("usual".into())).unwrap();
        let config = parse("mariadb://a%20b:p@ss%2F@[::1]:6000/shop?sslmode=require");
        assert_eq!((config.user.as_str(), config.password.as_str()), ("a b", "p@ss/"));
        assert_eq!((config.address(), config.named_database()), ("[::1]:6000".into(), Ok("shop")));
        let config = parse("mysql://u@localhost?socket=/run/my.sock");
        assert_eq!((config.host(), &*config.password), (&Address::Unix("/run/my.sock".into()), "usual"));
        assert_eq!(parse("mysql://u@a,b:7/shop").address(), "a:3306,b:7");
        assert!(Config::parse("mysql://u@a/shop?replicas=wait", None).is_err());
    }

    #[test]
    fn no_error_shows_part_of_a_password() {
        for url in ["mysql://u:secret/secret@h/db", "mysql://u:secret?secret@h/db", "mysql://u:secret/db"] {
            let error = Config::parse(url, None).err().expect(url);
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
