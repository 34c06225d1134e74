//! Where and how to connect: a URL, filled in from `ISC_USER` and `ISC_PASSWORD`.

use rowcast_model::{Error, Result};
use rowcast_net::{Address, Timeouts, UrlForm};

use crate::charset::Charset;

const URL: UrlForm =
    UrlForm { example: "firebird://USER:PASSWORD@HOST:3050//path/to/shop.fdb, or an /ALIAS" };
const PARAMETERS: [&str; 7] =
    ["user", "password", "role", "charset", "wirecrypt", "connect_timeout", "answer_timeout"];
/// The protocol gives each of these one byte for its length.
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireCrypt {
    Disabled = 0,
    Enabled = 1,
    Required = 2,
}

/// Not `Debug`, as it holds the password.
#[derive(Clone)]
pub struct Config {
    pub address: Address,
    pub user: String,
    pub password: Option<String>,
    /// A path on the server, or an alias.
    pub database: String,
    pub role: Option<String>,
    /// What the bytes in columns of the character set `NONE` mean.
    pub charset: Charset,
    pub wire_crypt: WireCrypt,
    pub timeouts: Timeouts,
}

/// Finds what is wrong with a URL, and does not connect.
pub fn check_url(url: &str) -> Result<()> {
    Config::from_url(url).map(drop)
}

impl Config {
    pub fn from_url(url: &str) -> Result<Self> {
        Self::parse(url, |name| std::env::var(name).ok())
    }

    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut given = URL.split(url, &PARAMETERS)?;
        let mut take = |name: &str| given.remove(name);
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        // No value is quoted back: in a URL with a stray character, it may be part of the password.
        let config = Self {
            address: Address::Tcp {
                host: take("host").unwrap_or_else(|| "localhost".into()),
                port: take("port")
                    .map_or(Ok(3050), |port| port.parse())
                    .map_err(|_| URL.malformed("port is not a number"))?,
            },
            user: take("user")
                .or_else(|| variable("ISC_USER"))
                .ok_or_else(|| URL.malformed("user is missing"))?,
            password: take("password").or_else(|| variable("ISC_PASSWORD")),
            database: take("dbname").ok_or_else(|| URL.malformed("database is missing"))?,
            role: take("role"),
            charset: take("charset").map_or(Ok(Charset::Utf8), |name| Charset::named(&name))?,
            wire_crypt: match take("wirecrypt").map(|word| word.to_lowercase()).as_deref() {
                None | Some("enabled") => WireCrypt::Enabled,
                Some("required") => WireCrypt::Required,
                Some("disabled") => WireCrypt::Disabled,
                Some(_) => return Err(Error::usage("wirecrypt is not disabled, enabled or required")),
            },
            timeouts: Timeouts::from_parameters(take)?,
        };
        if config.user.len().max(config.role.as_ref().map_or(0, String::len)) > MAX_NAME_BYTES {
            return Err(URL.malformed("user or role is longer than 255 bytes"));
        }
        Ok(config)
    }

    /// Names the database for people, with no secret in it.
    pub fn location(&self) -> String {
        format!("firebird://{}/{}", self.address, self.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Config> {
        Config::parse(url, |name| (name == "ISC_PASSWORD").then(|| "from the environment".into()))
    }

    #[test]
    fn a_url_names_a_path_or_an_alias() {
        let config =
            parse("firebird://ann:p%40ss@[::1]:3051//data/a%20b.fdb?role=R&charset=win1251").unwrap();
        assert_eq!(config.location(), "firebird://[::1]:3051//data/a b.fdb");
        assert_eq!((config.password.as_deref(), config.role.as_deref()), (Some("p@ss"), Some("R")));
        assert_eq!(config.charset.decode(vec![0xff]), Ok("я".into()));

        let config = parse("firebird://ann@db/shop").unwrap();
        assert_eq!(config.location(), "firebird://db:3050/shop");
        assert_eq!(config.password.as_deref(), Some("from the environment"));
        assert_eq!(parse("firebird://ann@db/C:/data/shop.fdb").unwrap().database, "C:/data/shop.fdb");
    }

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        for (url, expected) in [
            ("firebird://ann:hunter2@db", "database is missing"),
            ("firebird://db/shop", "user is missing"),
            ("firebird://ann:hunter2@db:x/shop", "port"),
            ("firebird://ann:hunter2@db/shop?charset=BIG_5", "charset"),
            ("firebird://ann:hunter2@db/shop?size=1", "parameter"),
            ("firebird://ann:hunter2@db/shop?answer_timeout=x", "seconds"),
        ] {
            let error = parse(url).err().unwrap().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
