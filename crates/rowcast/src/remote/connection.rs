//! Finds the server that a config describes, and logs in.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rowcast_client::{Client, SqlError, SqlOutcome, SqlResult};
use rowcast_model::{Error, Result};
use rowcast_streams::{ADMIN, admin_password_path};
use serde_json::Value;

use super::table;
use crate::config::Access;
use crate::console::{self, shell_word};
use crate::serve::addresses::{self, Presence};

const PASSWORD_VARIABLE: &str = "ROWCAST_PASSWORD";
const START_PATIENCE: Duration = Duration::from_secs(10);

pub struct Connection {
    pub client: Client,
    is_in_cluster: bool,
    /// The fixes for a server that does not answer, and for a password that it refuses.
    start_it: String,
    check_password: String,
}

impl Connection {
    /// As admin, unless a user is named. Sends nothing yet.
    pub fn open(config: &Path, user: Option<&str>) -> Result<Self> {
        let access = Access::load(config)?;
        let start_it = format!("start it: rowcast serve -c {}", shell_word(config));
        let (address, is_tls) = locate(&access)?.ok_or_else(|| {
            Error::failed(format!("the server of {} is not running", config.display())).with_fix(&start_it)
        })?;
        let (password, check_password) = password(&access, user)?;
        let url = format!("{}://{address}", if is_tls { "https" } else { "http" });
        let mut client =
            Client::new(&url, user.unwrap_or(ADMIN), &password).map_err(|error| failure(&error))?;
        if let Some(path) = access.certificate.filter(|_| is_tls) {
            let pem = fs::read(&path)
                .map_err(|error| Error::io(format_args!("read {}", path.display()), &error))?;
            client = client
                .with_trusted_certificate(&pem)
                .map_err(|error| failure(&error).during(path.display()))?;
        }
        Ok(Self { client, is_in_cluster: access.is_in_cluster, start_it, check_password })
    }

    pub fn run(&self, source: Option<&str>, text: &str, parameters: &[Value]) -> Result<SqlOutcome> {
        self.client.sql(source, text, parameters).map_err(|error| self.explain(&error))
    }

    /// Runs one statement, and prints its warnings.
    pub fn statement(&self, source: Option<&str>, text: &str, parameters: &[Value]) -> Result<SqlResult> {
        let mut outcome = self.run(source, text, parameters)?;
        outcome.results.iter().for_each(print_warnings);
        match outcome.error {
            Some(error) => Err(refusal(error)),
            None => outcome.results.pop().ok_or_else(|| Error::failed("the server sent no result")),
        }
    }

    /// Prints streams, sources or sinks: these columns of them, or all as JSON.
    pub fn print_list(&self, rows: &SqlResult, columns: &[&str], as_json: bool) -> Result<()> {
        let is_shown = |column: &&str| self.is_in_cluster || *column != "INSTANCE_NAME";
        let columns = Vec::from_iter(columns.iter().copied().filter(is_shown));
        crate::print(&if as_json { table::json(rows) } else { table::summary(rows, &columns) })
    }

    pub fn explain(&self, error: &rowcast_client::Error) -> Error {
        match (error.kind(), error.status()) {
            (rowcast_client::ErrorKind::Unreachable, None) => {
                failure(error).with_fix(format!("if the server is not running, {}", self.start_it))
            }
            (rowcast_client::ErrorKind::Login, _) => failure(error).with_fix(&self.check_password),
            (rowcast_client::ErrorKind::Tls, _) => {
                failure(error).with_fix("if tls_cert or its file has changed, restart the server")
            }
            _ => failure(error),
        }
    }
}

pub fn print_warnings(result: &SqlResult) {
    for warning in &result.warnings {
        let label = if warning.level.eq_ignore_ascii_case("notice") { "" } else { "warning: " };
        console::say(label, &warning.message, warning.fix.as_deref());
    }
}

pub fn refusal(error: SqlError) -> Error {
    Error { fix: error.fix, ..Error::failed(error.message) }
}

fn failure(error: &rowcast_client::Error) -> Error {
    Error { fix: error.fix().map(Into::into), ..Error::failed(error.message()) }
}

/// The HTTP port's address and whether it has TLS, unless it is certain that no server runs.
fn locate(access: &Access) -> Result<Option<(String, bool)>> {
    let deadline = Instant::now() + START_PATIENCE;
    loop {
        return Ok(match addresses::look_up(&access.data_dir) {
            Presence::Listening(found) => Some((addresses::reachable(found.http).to_string(), found.tls)),
            Presence::Starting if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10));
                continue;
            }
            Presence::Starting | Presence::Stopped => None,
            // The server may be in a container, or run as another user.
            Presence::Unknown => {
                let has_password =
                    access.admin_password != Ok(None) || std::env::var_os(PASSWORD_VARIABLE).is_some();
                let address = access.http.clone()?;
                let is_worth_trying = (has_password || access.data_dir.exists()) && !address.ends_with(":0");
                let address =
                    address.parse().map_or(address, |address| addresses::reachable(address).to_string());
                is_worth_trying.then_some((address, access.certificate.is_some()))
            }
        });
    }
}

/// The password, and what to do if it is refused.
fn password(access: &Access, user: Option<&str>) -> Result<(String, String)> {
    match (user, std::env::var(PASSWORD_VARIABLE)) {
        (Some(_), Ok(password)) => return Ok((password, format!("check --user and {PASSWORD_VARIABLE}"))),
        (Some(user), Err(_)) if !user.eq_ignore_ascii_case(ADMIN) => {
            return Err(Error::usage(format!("the password of {user:?} is not given"))
                .with_fix(format!("put it in the environment variable {PASSWORD_VARIABLE}")));
        }
        _ => {}
    }
    if let Some(password) = access.admin_password.clone()? {
        return Ok((
            password,
            "give admin_password the value that the server has, or restart the server".into(),
        ));
    }
    let path = admin_password_path(&access.data_dir);
    let line = fs::read_to_string(&path).map_err(|error| {
        Error::io(format_args!("read the password of admin from {}", path.display()), &error)
            .with_fix("run this as the server's user, or set admin_password in the config")
    })?;
    Ok((
        line.trim_end_matches(['\r', '\n']).into(),
        format!("put the password of admin in {}", path.display()),
    ))
}
