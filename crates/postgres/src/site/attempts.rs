//! Statements that the server may refuse without ending the transaction.

use std::borrow::Cow;
use std::ops::Range;

use rowcast_model::{ErrorKind, Result};

use super::link::Link;
use crate::wire::SqlError;
use crate::wire::error::UNTRANSLATABLE;

impl Link {
    /// Does `work` in a savepoint, so that the transaction outlives an error of the server's.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, SqlError>) -> Result<T, SqlError> {
        self.execute("SAVEPOINT attempt")?;
        let outcome = work(self);
        match &outcome {
            Ok(_) => self.execute("RELEASE attempt")?,
            Err(failure) if failure.state.is_empty() || failure.error.kind == ErrorKind::Unreachable => {}
            Err(_) => {
                self.access = None;
                self.execute("ROLLBACK TO attempt; RELEASE attempt")?;
            }
        }
        outcome
    }

    /// For Rowcast's own tables, which must take any text. If the database's encoding lacks a character,
    /// `work` runs again with a function that writes all but ASCII as JSON's escapes.
    pub fn with_storable_text(
        &mut self,
        mut work: impl FnMut(&mut Self, fn(&str) -> Cow<'_, str>) -> Result<(), SqlError>,
    ) -> Result<()> {
        if self.takes_any_character() {
            return Ok(work(self, without_nul)?);
        }
        match self.attempt(|link| work(link, without_nul)) {
            Err(failure) if failure.is(&[UNTRANSLATABLE]) => Ok(work(self, in_ascii)?),
            outcome => Ok(outcome?),
        }
    }

    /// Does `work` on all of `count` items but those that the server refuses, and returns those. Runs
    /// shrink after a refusal and grow after a success, so good items go in bulk and bad ones cost little.
    pub fn sift(
        &mut self,
        count: usize,
        mut work: impl FnMut(&mut Self, Range<usize>) -> Result<(), SqlError>,
    ) -> Result<Vec<(usize, SqlError)>> {
        let (mut refused, mut start, mut length) = (Vec::new(), 0, count);
        // An item before this one is known to fail.
        let mut suspects_end = 0;
        while start < count {
            let end = count.min(start + length);
            match self.attempt(|link| work(link, start..end)) {
                Ok(()) if end < suspects_end => (start, length) = (end, (suspects_end - end).div_ceil(2)),
                Ok(()) => (start, length) = (end, length * 2),
                Err(failure) if !is_about_the_data(&failure) => return Err(failure.into()),
                Err(failure) if end - start == 1 => {
                    refused.push((start, failure));
                    (start, length, suspects_end) = (end, 1, 0);
                }
                Err(_) => (length, suspects_end) = ((end - start) / 2, end),
            }
        }
        Ok(refused)
    }
}

/// A bad value, a broken constraint, a value too large for an index, or a function's own exception. Some
/// types, such as `tsvector`, call a bad value a syntax error.
pub fn is_about_the_data(failure: &SqlError) -> bool {
    ["22", "23", "54000", "P0", "42601"].iter().any(|class| failure.state.starts_with(class))
}

fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\\u0000").into() } else { text.into() }
}

fn in_ascii(text: &str) -> Cow<'_, str> {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(ascii @ 1..0x80) => char::from(ascii).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escaped).collect::<String>().into()
}
