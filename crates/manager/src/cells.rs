//! Rows as text for people. A browser would round a long number, and one value may have megabytes.

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

const MAX_CELL_CHARS: usize = 1000;

/// The members of a JSON object, in order. A null is `None`.
#[derive(Debug, Default)]
pub struct Cells(Vec<(String, Option<String>)>);

/// A column of two versions of a row. A side that lacks the column is left out.
#[derive(Serialize)]
pub struct Pair<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    left: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    right: Option<Option<String>>,
    differs: bool,
}

impl Cells {
    pub fn parse(object: Option<&str>) -> Self {
        object.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn shown(&self) -> Vec<serde_json::Value> {
        self.0
            .iter()
            .map(|(name, text)| serde_json::json!({ "name": name, "value": shortened(text) }))
            .collect()
    }

    pub fn beside<'a>(&'a self, right: &'a Self) -> Vec<Pair<'a>> {
        let only_left = self.0.iter().filter(|(name, _)| right.get(name).is_none());
        let pair = |(name, _): &'a (String, _)| {
            let (left, right) = (self.get(name), right.get(name));
            let differs = left.zip(right).is_some_and(|(left, right)| left != right);
            Pair { name, left: left.map(shortened), right: right.map(shortened), differs }
        };
        right.0.iter().chain(only_left).map(pair).collect()
    }

    fn get(&self, name: &str) -> Option<&Option<String>> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, text)| text)
    }
}

fn shortened(text: &Option<String>) -> Option<String> {
    let text = text.as_ref()?;
    Some(match text.char_indices().nth(MAX_CELL_CHARS) {
        Some((end, _)) => format!("{}… ({} bytes in all)", &text[..end], text.len()),
        None => text.clone(),
    })
}

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Cells {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = members.next_entry::<String, &RawValue>()? {
            self.0
                .push((name, serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().into()))));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_keep_their_order_and_every_digit_and_differ_even_past_what_is_shown() {
        let long = "я".repeat(MAX_CELL_CHARS);
        let left = Cells::parse(Some(&format!(r#"{{"z":9007199254740993,"a":null,"long":"{long}1"}}"#)));
        let right = Cells::parse(Some(&format!(r#"{{"z":1.50,"long":"{long}2"}}"#)));
        let cut = format!("{long}… (2001 bytes in all)");
        let expected = json!([
            { "name": "z", "left": "9007199254740993", "right": "1.50", "differs": true },
            { "name": "long", "left": cut, "right": cut, "differs": true },
            { "name": "a", "left": null, "differs": false },
        ]);
        assert_eq!(json!(left.beside(&right)), expected);
    }
}
