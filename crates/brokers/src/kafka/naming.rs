//! The topic of each table.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rowcast_model::{Error, Result, TableName};
use rowcast_sinks::{Register, Renames};
use serde::{Deserialize, Serialize};

const LONGEST: usize = 249;
const FILE_NAME: &str = "topics.jsonl";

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

/// A table that has a topic, and a line of the file.
#[derive(PartialEq, Serialize, Deserialize)]
struct Owner {
    name: TableName,
    id: Option<u64>,
}

pub struct Naming {
    prefix: String,
    renames: Arc<Renames>,
    /// By topic, with `_` for each dot: Kafka lets no two topics differ in only that.
    owners: HashMap<String, Owner>,
    /// Lets a later run know the tables that have no change in it.
    file: Option<Register>,
}

impl Naming {
    pub fn open(prefix: String, renames: Arc<Renames>, directory: Option<&Path>) -> Result<Self> {
        let mut naming = Self { prefix, renames, owners: HashMap::new(), file: None };
        let Some(file) = directory.map(|directory| directory.join(FILE_NAME)) else { return Ok(naming) };
        let (file, owners) = Register::open::<Owner>(file)?;
        for owner in owners {
            // Under new renames it may collide, which is reported once it has a change.
            let _ = naming.topic(&owner.name, owner.id);
        }
        Ok(Self { file: Some(file), ..naming })
    }

    pub fn topic(&mut self, name: &TableName, id: Option<u64>) -> Result<String> {
        // As in Debezium, which counts Java's 16-bit characters.
        let mapped = |letter: char| {
            std::iter::repeat_n(if is_allowed(letter) { letter } else { '_' }, letter.len_utf16())
        };
        let topic: String = self.renames.topic(&self.prefix, name).chars().flat_map(mapped).collect();
        checked(&topic).map_err(|error| error.during(format_args!("the topic of {name}")))?;
        let (key, owner) = (topic.replace('.', "_"), Owner { name: name.clone(), id });
        let is_renamed = |other: &Owner| id.is_some() && other.id == id;
        match self.owners.get(&key) {
            Some(other) if *other == owner => return Ok(topic),
            Some(other) if other.name != *name && !is_renamed(other) => {
                return Err(self.collision(other, name, &topic));
            }
            _ => {}
        }
        if let Some(file) = &mut self.file {
            file.append(&owner)?;
        }
        self.owners.retain(|_, other| !is_renamed(other));
        self.owners.insert(key, owner);
        Ok(topic)
    }

    fn collision(&self, owner: &Owner, table: &TableName, topic: &str) -> Error {
        let forget = self
            .file
            .iter()
            .map(|file| format!("; or, if {} is gone, remove {}", owner.name, file.path().display()));
        Error::failed(format!("the tables {} and {table} would share the topic {topic}", owner.name))
            .with_fix(format!("give one of them another with rename{}", forget.collect::<String>()))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use super::*;

    #[test]
    fn forbidden_characters_are_mapped_and_no_two_tables_share_a_topic() {
        let mut renames = Renames::default();
        renames.add("shop.main.old", "shop.main.new").unwrap();
        let mut naming = Naming::open("shop".into(), Arc::new(renames), None).unwrap();
        let mut topic = |table: &str| naming.topic(&TableName::new("main", table), None);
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

    #[test]
    fn a_later_run_knows_the_owners_and_a_renamed_table_collides_with_no_one() {
        let directory = tempfile::tempdir().unwrap();
        let gets_topic = |table: &str, id| {
            let mut naming = Naming::open("shop".into(), Arc::default(), Some(directory.path())).unwrap();
            naming.topic(&TableName::new("main", table), Some(id)).is_ok()
        };
        assert!(gets_topic("a b", 1) && !gets_topic("a$b", 2));
        let mut file = File::options().append(true).open(directory.path().join(FILE_NAME)).unwrap();
        file.write_all(b"\n{\"torn").unwrap();
        assert!(gets_topic("a_b", 1) && !gets_topic("a b", 2));
        assert!(gets_topic("c", 1) && gets_topic("a$b", 2));
    }
}
