//! The topic of each table.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_model::{Error, Result, TableName};
use rowcast_sinks::Renames;

const LONGEST: usize = 249;

fn is_allowed(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "._-".contains(letter)
}

pub fn checked(topic: &str) -> Result<String> {
    if topic.chars().all(is_allowed) && (1..=LONGEST).contains(&topic.len()) && !matches!(topic, "." | "..") {
        return Ok(topic.to_owned());
    }
    Err(Error::usage("Kafka allows no such name for a topic").with_fix(format!(
        "with prefix or rename, give it 1 to {LONGEST} ASCII letters, digits, dots, _ or -"
    )))
}

pub struct Naming {
    prefix: String,
    renames: Arc<Renames>,
    /// By topic, with `_` for each dot: Kafka lets no two topics differ in only that.
    owners: HashMap<String, TableName>,
}

impl Naming {
    pub fn new(prefix: String, renames: Arc<Renames>) -> Self {
        Self { prefix, renames, owners: HashMap::new() }
    }

    pub fn topic(&mut self, table: &TableName) -> Result<String> {
        // As in Debezium, which counts Java's 16-bit characters.
        let mapped = |letter: char| {
            std::iter::repeat_n(if is_allowed(letter) { letter } else { '_' }, letter.len_utf16())
        };
        let topic: String = self.renames.topic(&self.prefix, table).chars().flat_map(mapped).collect();
        checked(&topic).map_err(|error| error.during(format_args!("the topic of {table}")))?;
        let owner = self.owners.entry(topic.replace('.', "_")).or_insert_with(|| table.clone());
        if owner != table {
            return Err(Error::failed(format!(
                "the tables {owner} and {table} would share the topic {topic}"
            ))
            .with_fix("give one of them another with rename"));
        }
        Ok(topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forbidden_characters_are_mapped_and_no_two_tables_share_a_topic() {
        let mut renames = Renames::default();
        renames.add("shop.main.old", "shop.main.new").unwrap();
        let mut naming = Naming::new("shop".into(), Arc::new(renames));
        let mut topic = |table: &str| naming.topic(&TableName::new("main", table));
        for _ in 0..2 {
            assert_eq!(topic("Größe-1 🙂").unwrap(), "shop.main.Gr__e-1___");
            assert_eq!(topic("a b").unwrap(), "shop.main.a_b");
            assert_eq!(topic("old").unwrap(), "shop.main.new");
        }
        for table in ["a_b", "a.b", "a$b", "new"] {
            assert!(topic(table).unwrap_err().cause.contains("would share"), "{table}");
        }
        assert!(topic(&"x".repeat(240)).is_err() && topic(&"x".repeat(239)).is_ok());
    }
}
