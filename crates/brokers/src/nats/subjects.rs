//! The subject of each table.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowcast_model::{Error, Result, TableName};
use rowcast_sinks::Renames;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
/// Well within the 4,096 bytes that a server allows a line of its protocol.
const LONGEST: usize = 2000;

pub struct Naming {
    /// What a rename calls the first part.
    pub origin: String,
    pub prefix: String,
    pub renames: Arc<Renames>,
}

impl Naming {
    pub fn subject(&self, name: &TableName) -> Result<String> {
        let renamed = self.renames.topic(&self.origin, name);
        let subject = if renamed == Renames::default().topic(&self.origin, name) {
            format!("{}.{}.{}", self.prefix, token(&name.schema), token(&name.table))
        } else {
            renamed
        };
        checked(&subject).map_err(|error| error.during(format_args!("the subject of {name}")))
    }
}

/// No two texts give the same token.
pub fn token(text: &str) -> String {
    if text.is_empty() { "%".into() } else { utf8_percent_encode(text, ESCAPED).to_string() }
}

/// Those that begin with `$` command the server.
pub fn checked(subject: &str) -> Result<String> {
    let is_allowed = |letter: char| !(letter.is_whitespace() || letter.is_control() || "*>".contains(letter));
    let is_sound = subject.split('.').all(|token| !token.is_empty() && token.chars().all(is_allowed));
    if is_sound && subject.len() <= LONGEST && !subject.starts_with('$') {
        return Ok(subject.to_owned());
    }
    Err(Error::usage("this is not a subject that can be published to").with_fix(format!(
        "with prefix or rename, give it at most {LONGEST} bytes of words between dots, with no space, * or >, \
         and no $ at the start"
    )))
}

pub fn matches(pattern: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in pattern.split('.') {
        match (wanted, tokens.next()) {
            (">", Some(_)) => return true,
            (_, Some(token)) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_token() {
        let mut renames = Renames::default();
        renames.add("shop.main.old", "sales.v1").unwrap();
        renames.add("shop.main.bad", "sales.>").unwrap();
        let naming = Naming { origin: "shop".into(), prefix: "shop".into(), renames: Arc::new(renames) };
        let subject = |table: &str| naming.subject(&TableName::new("main", table));
        assert_eq!(subject("a.b *>\r\né%_-").unwrap(), "shop.main.a%2Eb%20%2A%3E%0D%0A%C3%A9%25_-");
        assert_eq!(subject("").unwrap(), "shop.main.%");
        assert_eq!(subject("old").unwrap(), "sales.v1");
        assert!(subject("bad").is_err() && subject(&"x".repeat(LONGEST)).is_err());
    }

    #[test]
    fn wildcards_match_as_in_nats() {
        assert!(["a.b.c", "a.*.c", "a.>", ">", "a.b.>"].iter().all(|pattern| matches(pattern, "a.b.c")));
        assert!(!["a.b", "a.*", "a.b.c.>", "a.b.c.d", "b.>"].iter().any(|pattern| matches(pattern, "a.b.c")));
    }
}
