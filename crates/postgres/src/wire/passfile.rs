//! `~/.pgpass`: lines of `host:port:database:user:password`, where `*` matches anything.

use rowcast_model::{Error, Result};

use super::error::{SqlError, WRONG_PASSWORD};
use crate::config::Config;

pub fn password(config: &Config) -> Result<String> {
    if let Some(password) = &config.password {
        return Ok(password.clone());
    }
    let missing = || {
        Error::failed(format!("the server wants a password for user {:?}, and none is given", config.user))
            .with_fix("put it in the URL, in PGPASSWORD, or in ~/.pgpass")
    };
    let path = config.passfile.as_ref().ok_or_else(missing)?;
    let failed = |error| Error::io(format_args!("read the password file {}", path.display()), &error);
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().map_err(failed)?) & 0o077 != 0 {
        return Err(Error::failed(format!("the password file {} is open to other users", path.display()))
            .with_fix(format!("chmod 0600 {}", path.display())));
    }
    find(&String::from_utf8_lossy(&std::fs::read(path).map_err(failed)?), config).ok_or_else(missing)
}

/// Says so if a refused password came from the file, which the user may not have had in mind.
pub fn blame(mut failure: SqlError, config: &Config) -> SqlError {
    if let Some(path) =
        config.passfile.as_ref().filter(|_| config.password.is_none() && failure.is(&[WRONG_PASSWORD]))
    {
        failure.error.fix =
            Some(format!("correct the password in {}; spaces at the end of its line count", path.display()));
    }
    failure
}

fn find(text: &str, config: &Config) -> Option<String> {
    let port = config.host().port.to_string();
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).filter(|line| !line.starts_with('#'));
    lines.map(fields).find_map(|fields| {
        let [host, others @ .., password] = fields.first_chunk::<5>()?;
        let host_matches =
            host == "*" || *host == config.host().name || (host == "localhost" && config.is_unix_socket());
        let mut others = others.iter().zip([&port, &config.database, &config.user]);
        (host_matches && others.all(|(field, wanted)| field == "*" || field == wanted))
            .then(|| password.clone())
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(chars.next().unwrap_or('\\')),
            c => field.push(c),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_wins_however_the_file_was_saved() {
        let config = Config::parse("postgres://ann@db:7/shop", |_| None).unwrap();
        let text =
            "\u{feff}# *:*:*:*:no\r\n\r\nshort:line\r\ndb:8:*:*:no\r\n*:7:shop:ann:a\\:b\\\\\r\n*:*:*:*:late";
        assert_eq!(find(text, &config).as_deref(), Some("a:b\\"));
        assert_eq!(find("db:7:shop:bob:no", &config), None);
        assert_eq!(find("db:7:shop:bob:no\r*:*:*:ann:yes\r", &config).as_deref(), Some("yes"));
    }

    #[test]
    fn a_refused_password_is_traced_to_the_file() {
        let fix_for = |url| {
            blame(SqlError::parse(b"C28P01\0"), &Config::parse(url, |_| None).unwrap()).error.fix.unwrap()
        };
        assert!(fix_for("postgres://ann@db/shop?passfile=/secrets").contains("/secrets"));
        assert!(!fix_for("postgres://ann:pw@db/shop?passfile=/secrets").contains("/secrets"));
    }
}
