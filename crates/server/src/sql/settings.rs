//! The settings of PostgreSQL that drivers read and write on their own.

use rowcast_capture::Finding;
use rowcast_streams::Warnings;

use super::error::{Result, SqlError, State, shortened};

/// Clients choose features by the number in front.
const SERVER_VERSION: &str = concat!("14.0 (Rowcast ", env!("CARGO_PKG_VERSION"), ")");

/// Announced at login.
pub const ANNOUNCED: [(&str, &str); 8] = [
    ("server_version", SERVER_VERSION),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
];
const UNANNOUNCED: [(&str, &str); 5] = [
    ("server_version_num", "140000"),
    ("transaction_isolation", "read committed"),
    ("default_transaction_isolation", "read committed"),
    ("extra_float_digits", "3"),
    ("max_identifier_length", "64"),
];

#[derive(Default)]
pub struct Settings {
    application_name: String,
    /// For the whole session.
    is_read_only_by_default: bool,
    /// Until the transaction ends.
    pub is_read_only: bool,
}

impl Settings {
    pub fn refuses_changes(&self) -> bool {
        self.is_read_only || self.is_read_only_by_default
    }

    /// `name` is in lower case. `None` is the default.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<Warnings> {
        let is_any = |words: &[&str]| {
            words.iter().any(|word| value.is_some_and(|value| value.eq_ignore_ascii_case(word)))
        };
        match name {
            "application_name" => self.application_name = shortened(value.unwrap_or_default()),
            "transaction_read_only" => self.is_read_only = is_any(&["on", "true"]),
            "default_transaction_read_only" => self.is_read_only_by_default = is_any(&["on", "true"]),
            "client_encoding" if value.is_some() && !is_any(&["UTF8", "UTF-8", "UNICODE"]) => {
                return Err(SqlError::new(
                    State::UNSUPPORTED,
                    "the only encoding is UTF8",
                    "set the client to UTF8",
                ));
            }
            // Times carry their offset and floats every digit, so these change nothing for a driver.
            "client_encoding" | "datestyle" | "timezone" | "extra_float_digits" => {}
            _ if value.is_none() => {}
            _ => {
                return Ok(vec![Finding::warning(format!(
                    "the setting {} has no effect here",
                    shortened(name)
                ))]);
            }
        }
        Ok(Vec::new())
    }

    pub fn show(&self, name: &str) -> Result<&str> {
        let switch = |is_on| if is_on { "on" } else { "off" };
        let mut fixed = ANNOUNCED.iter().chain(&UNANNOUNCED);
        match name {
            "application_name" => Ok(&self.application_name),
            "transaction_read_only" => Ok(switch(self.refuses_changes())),
            "default_transaction_read_only" => Ok(switch(self.is_read_only_by_default)),
            _ => fixed
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map(|(_, value)| *value)
                .ok_or_else(|| {
                    let fix = "the parameters of streams are in DBA_YSTREAM_PARAMETERS";
                    SqlError::new(State::NOT_FOUND, format!("there is no setting {}", shortened(name)), fix)
                }),
        }
    }
}
