//! A query that the server works on while we do something else.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Connection, SqlError, unexpected};

pub enum Ahead {
    Nothing,
    SentAt(Instant),
    Answered(Value),
}

impl Connection {
    /// Sends a query for one JSON value. Other queries may follow; they wait for this one.
    pub fn ask_ahead(&mut self, sql: &str) -> Result<(), SqlError> {
        self.await_ahead()?;
        self.send_query(sql)?;
        self.ahead = Ahead::SentAt(Instant::now());
        Ok(())
    }

    /// The answer to the last `ask_ahead`, once, if it has come.
    pub fn take_ahead<T: DeserializeOwned>(&mut self) -> Result<Option<T>, SqlError> {
        if let Ahead::SentAt(sent_at) = self.ahead {
            match self.fill(Duration::ZERO)? {
                0 if sent_at.elapsed() > self.patience => return Err(self.silent().into()),
                0 => return Ok(None),
                _ => self.await_ahead()?,
            }
        }
        let Ahead::Answered(answer) = std::mem::replace(&mut self.ahead, Ahead::Nothing) else {
            return Ok(None);
        };
        Ok(Some(serde_json::from_value(answer).map_err(|error| unexpected(&format!("an answer ({error})")))?))
    }

    pub(super) fn await_ahead(&mut self) -> Result<(), SqlError> {
        if matches!(self.ahead, Ahead::SentAt(_)) {
            let mut answer = Value::Null;
            self.ahead = Ahead::Nothing;
            // Its SQLSTATE is dropped, or the next query could take the error for its own.
            self.read_answer(|fields| fields.into_json().map(|json| answer = json))
                .map_err(|failed| failed.error)?;
            self.ahead = Ahead::Answered(answer);
        }
        Ok(())
    }
}
