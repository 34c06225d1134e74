use std::fmt::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Value;

/// A row's key as text that is the same at every site, has no NUL, and gives its values back exactly.
/// The values are joined by commas: `7`, `"text"` as in JSON, `f1.5`, `b` or `r` and base64, and `n`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(String);

impl Key {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut text = String::new();
        for value in values {
            if !text.is_empty() {
                text.push(',');
            }
            // Writing to a string cannot fail.
            let _ = match value {
                Value::Null => write!(text, "n"),
                Value::Integer(number) => write!(text, "{number}"),
                Value::Float(number) => write!(text, "f{number:?}"),
                Value::Text(string) => write!(text, "{}", serde_json::Value::from(string.as_str())),
                Value::Binary(bytes) => write!(text, "b{}", BASE64.encode(bytes)),
                Value::RawText(bytes) => write!(text, "r{}", BASE64.encode(bytes)),
            };
        }
        Self(text)
    }

    /// Takes back what `as_str` gave.
    pub fn from_stored(text: String) -> Self {
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn values(&self) -> Result<Vec<Value>> {
        let (mut values, mut rest) = (Vec::new(), self.as_str());
        while !rest.is_empty() {
            let malformed = || Error::failed(format!("the stored key {:?} is malformed", self.0));
            let (value, length) = leading_value(rest).ok_or_else(malformed)?;
            values.push(value);
            rest = rest.get(length + 1..).unwrap_or_default();
        }
        Ok(values)
    }
}

fn leading_value(text: &str) -> Option<(Value, usize)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        return Some((Value::Text(strings.next()?.ok()?), strings.byte_offset()));
    }
    let part = text.split(',').next()?;
    let value = match part.split_at_checked(1)? {
        ("n", "") => Value::Null,
        ("f", number) => Value::Float(number.parse().ok()?),
        ("b", encoded) => Value::Binary(BASE64.decode(encoded).ok()?),
        ("r", encoded) => Value::RawText(BASE64.decode(encoded).ok()?),
        _ => Value::Integer(part.parse().ok()?),
    };
    Some((value, part.len()))
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_read_back_and_no_two_share_a_key() {
        let text = |text: &str| Value::Text(text.into());
        let values = [
            Value::Null,
            Value::Integer(i64::MIN),
            Value::Integer(1),
            Value::Float(1.0),
            Value::Float(f64::NEG_INFINITY),
            text(""),
            text("1"),
            text("a\",\"\0я"),
            Value::Binary(Vec::new()),
            Value::Binary(vec![0xff]),
            Value::RawText(vec![0xff]),
        ];
        let mut keys = std::collections::HashSet::new();
        for pair in values.iter().flat_map(|a| values.iter().map(|b| vec![a.clone(), b.clone()])) {
            let key = Key::of(&pair);
            assert_eq!(key.values().unwrap(), pair);
            assert!(!key.as_str().contains('\0') && keys.insert(key));
        }
    }
}
