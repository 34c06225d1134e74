//! The server's errors, and what each means for us.

use rowcast_model::{Error, ErrorKind};

pub const LOCK_NOT_AVAILABLE: &str = "55P03";
pub const WRONG_PASSWORD: &str = "28P01";
pub const DEADLOCK: &str = "40P01";
pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
pub const NOT_IN_PREREQUISITE_STATE: &str = "55000";
pub const UNDEFINED_OBJECT: &str = "42704";
pub const UNDEFINED_TABLE: &str = "42P01";
pub const UNDEFINED_SCHEMA: &str = "3F000";
pub const UNDEFINED_FILE: &str = "58P01";
pub const DUPLICATE_OBJECT: &str = "42710";
pub const UNTRANSLATABLE: &str = "22P05";

pub const FREE_A_SLOT: &str = "drop an unused slot (SELECT pg_drop_replication_slot('NAME')), or raise the \
    limit (ALTER SYSTEM SET max_replication_slots = 20) and restart PostgreSQL";

pub const REVIVE_THE_STANDBY: &str = "start that standby, or take its slot off the list: \
    ALTER SYSTEM SET synchronized_standby_slots = ...; SELECT pg_reload_conf(); nothing is lost meanwhile";

/// An error with its SQLSTATE, which is empty if the error is not the server's.
#[derive(Debug)]
pub struct SqlError {
    pub state: String,
    pub error: Error,
}

impl SqlError {
    /// From the body of an error or notice message.
    pub fn parse(body: &[u8]) -> Self {
        let field = |code: u8| {
            let text = body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[code]))?;
            Some(String::from_utf8_lossy(text).into_owned())
        };
        let state = field(b'C').unwrap_or_default();
        let detail =
            field(b'D').map(|detail| format!(" ({})", detail.trim_end_matches('.'))).unwrap_or_default();
        let cause = format!("PostgreSQL says: {}{detail}", field(b'M').unwrap_or_default());
        let (kind, fix) = meaning(&state, &cause);
        Self { state, error: Error { kind, cause, fix: fix.map(String::from).or_else(|| field(b'H')) } }
    }

    /// Its SQLSTATE is shared with faults that lose changes. A setting's name is the same in every language.
    pub fn is_wait_for_standby(&self) -> bool {
        self.error.cause.contains("synchronized_standby_slots")
    }

    /// The server will never run the statement, and the connection can go on.
    pub fn is_refusal(&self) -> bool {
        !self.state.is_empty() && self.error.kind == ErrorKind::Failed
    }

    pub fn is(&self, states: &[&str]) -> bool {
        states.contains(&self.state.as_str())
    }
}

fn meaning(state: &str, cause: &str) -> (ErrorKind, Option<&'static str>) {
    use ErrorKind::{Busy, Failed, Unreachable};
    match state {
        WRONG_PASSWORD => (
            Failed,
            Some("give the right password in the URL (percent-encoded), in PGPASSWORD, or in ~/.pgpass"),
        ),
        "28000" => (
            Failed,
            Some("check the user's name, and that pg_hba.conf lets it reach this database from here"),
        ),
        "3D000" => (Failed, Some("name an existing database at the end of the URL")),
        "53400" if cause.contains("temp_file_limit") => (Failed, Some("raise the role's temp_file_limit")),
        "53400" => (Failed, Some(FREE_A_SLOT)),
        "53300" => {
            (Unreachable, Some("close other connections, or raise max_wal_senders or max_connections"))
        }

        "57P03" | "55006" | "57014" | "40001" | DEADLOCK | LOCK_NOT_AVAILABLE => (Busy, None),
        _ if ["08", "53", "57"].iter().any(|class| state.starts_with(class)) => (Unreachable, None),
        _ => (Failed, None),
    }
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        Self { state: String::new(), error }
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        error.error
    }
}

/// The server said something that the protocol does not allow.
pub fn unexpected(what: &str) -> Error {
    Error::failed(format!("PostgreSQL sent {what} that Rowcast cannot understand"))
        .with_fix("connect to PostgreSQL 14 or later directly, with no pooler or proxy between")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_state_is_not_taken_for_a_fault_of_the_slot() {
        let full = SqlError::parse(b"C53400\0Mtemporary file size exceeds \"temp_file_limit\" (0kB)\0");
        assert!(full.error.fix.unwrap().contains("temp_file_limit"));
        assert!(SqlError::parse(b"C58P01\0Mcould not open extension control file\0").is_refusal());
    }
}
