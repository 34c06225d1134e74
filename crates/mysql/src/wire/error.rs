//! The server's errors, and what each means for us.

use rowcast_model::{Error, ErrorKind};

use super::Input;

pub const DATABASE_DENIED: u16 = 1044;
pub const WRONG_PASSWORD: u16 = 1045;
pub const UNKNOWN_DATABASE: u16 = 1049;
pub const DUPLICATE_KEY: u16 = 1062;
pub const TABLE_DENIED: u16 = 1142;
pub const UNKNOWN_TABLE: u16 = 1146;
pub const LOCK_WAIT_TIMEOUT: u16 = 1205;
pub const DEADLOCK: u16 = 1213;
pub const PRIVILEGE_NEEDED: u16 = 1227;
const BARRED_BY_OPTION: u16 = 1290;
const UNKNOWN_COMMAND: u16 = 1047;
pub const DEFINITION_CHANGED: u16 = 1412;

const NAME_THE_PRIMARY: &str = "name the primary in the URL, or list all hosts";
pub const RAISE_PACKET: &str = "raise it on the server: SET GLOBAL max_allowed_packet = 1073741824";

/// An error with the server's number and SQLSTATE for it: 0 and empty if the error is not the server's.
#[derive(Debug)]
pub struct SqlError {
    pub code: u16,
    pub state: String,
    pub error: Error,
}

impl SqlError {
    /// From a packet that starts with 0xff.
    pub fn parse(packet: &[u8]) -> Self {
        let mut rest = packet.get(1..).unwrap_or_default();
        let code = rest.take_u16().unwrap_or_default();
        let state = if rest.starts_with(b"#") { rest.take_bytes(6).map(|state| &state[1..]) } else { None };
        let state = String::from_utf8_lossy(state.unwrap_or_default()).into_owned();
        let cause = format!("the server says: {} (error {code})", String::from_utf8_lossy(rest));
        let (kind, fix) = match code {
            // A primary that has stepped down. Other options give the same code.
            BARRED_BY_OPTION if cause.contains("read-only") => {
                (ErrorKind::Unreachable, Some(NAME_THE_PRIMARY))
            }
            // A Galera node that is joining, or cut off from the others.
            UNKNOWN_COMMAND if cause.contains("WSREP") => (ErrorKind::Unreachable, None),
            _ => meaning(code, &state),
        };
        Self { code, state, error: Error { kind, cause, fix: fix.map(String::from) } }
    }

    pub fn is(&self, codes: &[u16]) -> bool {
        codes.contains(&self.code)
    }
}

fn meaning(code: u16, state: &str) -> (ErrorKind, Option<&'static str>) {
    use ErrorKind::{Busy, Failed, Limit, Unreachable};
    match code {
        WRONG_PASSWORD | 1698 => (
            Failed,
            Some(
                "give the right password in the URL (percent-encoded) or in MYSQL_PWD, and check that the \
                 account may connect from this host, and whether it requires TLS",
            ),
        ),
        1130 => (Failed, Some("create an account that may connect from this host")),
        1129 => (Failed, Some("unblock this host with mysqladmin flush-hosts")),
        3159 => (Failed, Some("use sslmode=require")),
        1820 | 1862 => (Failed, Some("give the account a new password with ALTER USER")),
        UNKNOWN_DATABASE => (Failed, Some("name an existing database at the end of the URL")),
        DATABASE_DENIED => (
            Failed,
            Some(
                "check the database's name, and GRANT the account SELECT on it for capture, or ALL for a sink or a site",
            ),
        ),
        TABLE_DENIED | 1143 | PRIVILEGE_NEEDED => {
            (Failed, Some("GRANT the account the privilege that is named"))
        }
        1419 => (Failed, Some("as an administrator, SET GLOBAL log_bin_trust_function_creators = 1")),
        1153 | 1301 => (Limit, Some(RAISE_PACKET)),
        1040 | 1203 | 1226 => (Unreachable, Some("close other connections, or raise max_connections")),
        // InnoDB is read-only.
        1836 | 1874 => (Unreachable, Some(NAME_THE_PRIMARY)),
        // Out of disk, memory, threads or undo slots.
        1021 | 1037 | 1038 | 1041 | 1114 | 1135 | 1637 => (Unreachable, None),
        // Shutting down, offline or not yet available; killed; idle for too long.
        1053 | 3032 | 3168 | 1927 | 3169 | 4031 => (Unreachable, None),
        // Besides locks: a row or table changed since the snapshot, and a statement that was interrupted.
        LOCK_WAIT_TIMEOUT | DEADLOCK | DEFINITION_CHANGED | 1020 | 1317 | 1969 | 3024 | 3572 => (Busy, None),
        1043 | UNKNOWN_COMMAND | 1251 => (Failed, None),
        _ if state.starts_with("08") => (Unreachable, None),
        _ if state.starts_with("40") => (Busy, None),
        _ => (Failed, None),
    }
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        Self { code: 0, state: String::new(), error }
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        error.error
    }
}

/// The server said something that the protocol does not allow.
pub fn unexpected(what: &str) -> Error {
    Error::failed(format!("the server sent {what} that Rowcast cannot understand"))
        .with_fix("connect to MySQL 8 or MariaDB 10.5 or later directly, with no proxy between")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_is_out_of_service_for_now_is_tried_again() {
        let kind = |code: u16, rest: &str| {
            SqlError::parse(&[&[0xff][..], &code.to_le_bytes(), rest.as_bytes()].concat()).error.kind
        };
        for (code, rest) in
            [(3032, "#HY000offline"), (1836, "#HY000read-only"), (1047, "#08S01WSREP is not ready")]
        {
            assert_eq!(kind(code, rest), ErrorKind::Unreachable, "{code}");
        }
        assert_eq!(kind(1047, "#08S01Unknown command"), ErrorKind::Failed);
    }
}
