//! Finds the primary among a URL's hosts: the one that is not `read_only`.

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::{HostList, Lookout, ask_each, no_primary};

use super::{Connection, SqlError};
use crate::config::Config;

impl Connection {
    pub fn is_writable(&mut self) -> Result<bool, SqlError> {
        // Newer MariaDB gives a word.
        self.one("SELECT @@read_only", |row| Ok(matches!(row.bytes(), b"0" | b"OFF")))
    }

    /// Tells a server from its replicas.
    pub fn identity(&mut self) -> Result<String, SqlError> {
        let query = if self.server.is_mariadb { "SELECT @@server_id" } else { "SELECT @@server_uuid" };
        self.one(query, |row| Ok(row.text()))
    }
}

/// The server's identity, if it is writable.
fn as_primary(host: &Config, stop: &StopFlag) -> Result<String> {
    let mut sql = Connection::open(host, stop)?;
    if !sql.is_writable()? {
        return Err(Error::new(ErrorKind::Unreachable, format!("{} is read-only", host.address())));
    }
    Ok(sql.identity()?)
}

impl Config {
    /// Narrows it to one host, for connections that must all reach the same server.
    ///
    /// Nothing says which of two writable servers is the right one, unless one is `former`, the identity of a
    /// primary that is known to have been replaced.
    pub fn primary(&self, former: Option<&str>, stop: &StopFlag) -> Result<Self> {
        if !self.has_several_hosts() {
            return Ok(self.clone());
        }
        let hosts = self.each_host();
        let answers = ask_each(&hosts, |host| as_primary(host, stop));
        stop.check()?;
        let answered =
            hosts.iter().zip(&answers).filter_map(|(host, answer)| Some((host, answer.as_deref().ok()?)));
        let mut writable = Vec::from_iter(answered);
        writable.sort_by_key(|(_, identity)| Some(*identity) == former);
        let Some(((first, chosen), others)) = writable.split_first() else {
            return Err(no_primary(answers.into_iter().filter_map(Result::err).collect()));
        };
        match others.iter().find(|(_, identity)| identity != chosen && Some(*identity) != former) {
            None => Ok((*first).clone()),
            Some((second, _)) => {
                let cause = format!(
                    "both {} and {} are writable, so the primary cannot be told",
                    first.address(),
                    second.address()
                );
                Err(Error::new(ErrorKind::Unreachable, cause).with_fix(
                    "on all but the primary: SET GLOBAL read_only = 1; put it in their options too",
                ))
            }
        }
    }

    /// Watches the hosts, if there are several, for a primary that calls `current` into question.
    pub fn look_out(&self, current: &str, former: Option<&str>, stop: &StopFlag) -> Result<Option<Lookout>> {
        if !self.has_several_hosts() {
            return Ok(None);
        }
        let (hosts, stop) = (self.each_host(), stop.clone());
        let (current, former) = (current.to_owned(), former.map(String::from));
        let is_replaced = move || {
            let answers = ask_each(&hosts, |host| as_primary(host, &stop));
            let writable = Vec::from_iter(answers.into_iter().flatten());
            let is_rival = |identity: &String| {
                *identity != current && (Some(identity) != former.as_ref() || !writable.contains(&current))
            };
            writable.iter().any(is_rival)
        };
        Lookout::start(Lookout::NEW_PRIMARY, is_replaced).map(Some)
    }
}
