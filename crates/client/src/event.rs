use std::ops::Range;

use serde::Deserialize;

use crate::{Error, ErrorKind, Result};

/// One event of a stream. Only `op` and `position` are looked at until you [`parse`](Self::parse) it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    line: String,
    head: Head,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
enum Head {
    Parsed {
        op: String,
        position: Option<String>,
    },
    #[serde(skip)]
    InLine {
        op: Range<usize>,
        position: Range<usize>,
    },
}

impl Head {
    /// Nearly every line begins with these two fields, which spares parsing the row.
    fn at_start_of(line: &str) -> Option<Self> {
        let text_after = |from: usize, prefix: &str| {
            let rest = line.get(from..)?.strip_prefix(prefix)?;
            let length = rest.find('"').filter(|&length| !rest[..length].contains('\\'))?;
            Some(from + prefix.len()..from + prefix.len() + length)
        };
        let op = text_after(0, "{\"op\":\"")?;
        Some(Self::InLine { position: text_after(op.end, "\",\"position\":\"")?, op })
    }

    /// In Debezium's envelope they follow the rows. No string can hold the text between them, as it has quotes.
    fn in_envelope(line: &str) -> Option<Self> {
        const BETWEEN: &str = "\"},\"transaction\":null,\"op\":\"";
        let end = line.rfind(BETWEEN)?;
        let op = end + BETWEEN.len();
        Some(Self::InLine { position: line[..end].rfind('"')? + 1..end, op: op..op + line[op..].find('"')? })
    }
}

impl Event {
    pub(crate) fn from_line(line: Vec<u8>) -> Result<Self> {
        let not_an_event = || Error::new(ErrorKind::Failed, "the server sent a line that is not an event");
        let line = String::from_utf8(line).map_err(|_| not_an_event())?;
        let head = Head::at_start_of(&line)
            .or_else(|| Head::in_envelope(&line))
            .or_else(|| serde_json::from_str(&line).ok());
        Ok(Self { head: head.ok_or_else(not_an_event)?, line })
    }

    /// The JSON text, without the line break.
    pub fn line(&self) -> &str {
        &self.line
    }

    /// `begin`, `insert`, `commit`, `heartbeat` and so on; in Debezium's formats `c`, `u`, `d`, `r` or `t` for
    /// a change. Ignore those that you do not know.
    pub fn op(&self) -> &str {
        match &self.head {
            Head::Parsed { op, .. } => op,
            Head::InLine { op, .. } => &self.line[op.clone()],
        }
    }

    /// The position to acknowledge, or to read after. An `end` event may have none.
    pub fn position(&self) -> Option<&str> {
        match &self.head {
            Head::Parsed { position, .. } => position.as_deref(),
            Head::InLine { position, .. } => Some(&self.line[position.clone()]),
        }
    }

    /// The whole event, as a `serde_json::Value` or a type of your own.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.line).map_err(|error| {
            Error::new(ErrorKind::Usage, format!("cannot parse a {:?} event: {error}", self.op()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn op_and_position_are_found_wherever_they_are() {
        for (line, op, position) in [
            (r#"{"op":"insert","position":"7","after":{"position":"x"}}"#, "insert", Some("7")),
            (r#"{"op":"end","reason":"caught-up","position":"8"}"#, "end", Some("8")),
            (r#"{"op":"end","reason":"stopped"}"#, "end", None),
            (r#"{"after":{"op":"x"},"source":{"position":"6"},"transaction":null,"op":"c"}"#, "c", Some("6")),
            (r#"{"position":"9", "op":"é"}"#, "é", Some("9")),
            (r#"{"op":"a","position":"\"b"}"#, "a", Some("\"b")),
        ] {
            let event = Event::from_line(line.into()).unwrap();
            assert_eq!((event.line(), event.op(), event.position()), (line, op, position));
        }
    }

    #[test]
    fn other_lines_are_refused() {
        for line in [&b""[..], b"<html>", b"{}", b"{\"op\":\"", b"\xff"] {
            assert_eq!(Event::from_line(line.into()).unwrap_err().kind(), ErrorKind::Failed);
        }
    }
}
