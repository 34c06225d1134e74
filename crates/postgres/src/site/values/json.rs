//! What `jsonb` would drop from a document.

use std::borrow::Cow;
use std::collections::HashSet;

/// Whether an object has two members with one key, of which `jsonb` keeps the last. The server judges
/// whether the text is JSON at all.
pub fn repeats_a_key(json: &str) -> bool {
    let (mut objects, mut rest) = (Vec::<HashSet<Cow<'_, str>>>::new(), json);
    while let Some(start) = rest.find(['{', '}', '"']) {
        let (mark, length) = (rest.as_bytes()[start], token_length(&rest.as_bytes()[start..]));
        let token = &rest[start..start + length];
        rest = &rest[start + length..];
        match (mark, objects.last_mut()) {
            (b'{', _) => objects.push(HashSet::new()),
            (b'}', _) => drop(objects.pop()),
            (_, Some(keys)) if rest.trim_start().starts_with(':') => {
                let is_new = keys.insert(unescaped(token));
                if !is_new {
                    return true;
                }
            }
            _ => {}
        }
    }
    false
}

/// Of a bracket, or of a string with its quotes.
fn token_length(text: &[u8]) -> usize {
    let mut length = 1;
    while text[0] == b'"' && length < text.len() {
        match text[length] {
            b'"' => return length + 1,
            b'\\' => length += 2,
            _ => length += 1,
        }
    }
    length.min(text.len())
}

fn unescaped(string: &str) -> Cow<'_, str> {
    let parsed = string.contains('\\').then(|| serde_json::from_str::<String>(string).ok()).flatten();
    parsed.map_or(string.trim_matches('"').into(), Cow::Owned)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_counts_only_within_its_own_object() {
        for (json, repeats) in [
            (r#"{"a": 1, "b": {"a": "a"}, "c": [{"a": 1}, {"a": "}"}], "a\"": 1e999}"#, false),
            (r#"[{"a": {"b": 1}, "\u0061" : 2}]"#, true),
            (r#"{"я": {"": 1, "": 1}}"#, true),
            (r#"}{"a\"#, false),
        ] {
            assert_eq!(super::repeats_a_key(json), repeats, "{json}");
        }
    }
}
