//! JSON as a value. `serde_json::Value` would round its numbers.

use serde::de::IgnoredAny;

use super::number::Number;

/// A deeper document is compared as text, so that it cannot overflow the stack.
const MOST_LEVELS: usize = 1000;

/// With no spaces, and with keys in order. Members with one key keep their own order.
pub fn canonical(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    ValidJson { rest: text }.value(0)
}

struct ValidJson<'a> {
    rest: &'a str,
}

impl ValidJson<'_> {
    fn value(&mut self, depth: usize) -> Option<String> {
        if depth > MOST_LEVELS {
            None
        } else if self.take('[') {
            let mut items = Vec::new();
            while !self.take(']') {
                items.push(self.value(depth + 1)?);
            }
            Some(["[", &items.join(","), "]"].concat())
        } else if self.take('{') {
            let mut members = Vec::new();
            while !self.take('}') {
                members.push((self.scalar()?, self.value(depth + 1)?));
            }
            members.sort_by(|a, b| a.0.cmp(&b.0));
            let members = Vec::from_iter(members.into_iter().map(|(key, value)| key + ":" + &value));
            Some(["{", &members.join(","), "}"].concat())
        } else {
            self.scalar()
        }
    }

    fn scalar(&mut self) -> Option<String> {
        if self.rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let string = strings.next()?.ok()?;
            self.rest = self.rest.get(strings.byte_offset()..)?;
            return Some(serde_json::Value::from(string).to_string());
        }
        let end = self.rest.find(|c| is_separator(c) || c == ']' || c == '}').unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        (!word.is_empty()).then(|| Number::parse(word).map_or_else(|| word.into(), |number| number.as_json()))
    }

    /// Moves on to the next token, and past it if it is `bracket`.
    fn take(&mut self, bracket: char) -> bool {
        self.rest = self.rest.trim_start_matches(is_separator);
        self.rest.strip_prefix(bracket).inspect(|rest| self.rest = rest).is_some()
    }
}

fn is_separator(c: char) -> bool {
    c.is_ascii_whitespace() || c == ',' || c == ':'
}
