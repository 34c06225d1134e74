//! Keys, indexes and constraints.

use rowcast_model::TableName;

use super::Tokens;
use crate::source::schema::{Cascade, ColumnDefinition, DataType, Definition};

const OPENINGS: [&str; 11] = [
    "CONSTRAINT",
    "PRIMARY",
    "UNIQUE",
    "FOREIGN",
    "CHECK",
    "KEY",
    "INDEX",
    "FULLTEXT",
    "SPATIAL",
    "VECTOR INDEX",
    "PERIOD FOR",
];

pub struct KeyPart {
    pub column: String,
    /// It is the whole column, in rising order.
    pub is_plain: bool,
}

/// A cascade's name is empty where the server makes one up.
pub type ForeignKey = Cascade;

pub enum Key {
    Primary(Vec<KeyPart>),
    Unique { parts: Vec<KeyPart>, uses_hash: bool },
    Foreign(ForeignKey),
    Other,
}

pub fn is_next(tokens: &Tokens<'_>) -> bool {
    tokens.sees_any(&OPENINGS) || tokens.sees("VECTOR KEY")
}

pub fn parse(mut tokens: Tokens<'_>, database: &str) -> Option<Key> {
    let mut name = None;
    if tokens.eat("CONSTRAINT") {
        tokens.eat("IF NOT EXISTS");
        if !tokens.sees_any(&["PRIMARY", "UNIQUE", "FOREIGN", "CHECK"]) {
            name = Some(tokens.name()?);
        }
    }
    let uses_hash = tokens.has("USING HASH");
    if tokens.eat("PRIMARY KEY") {
        // Whether it exists decides what the statement does.
        (!tokens.sees("IF NOT EXISTS")).then_some(())?;
        Some(Key::Primary(parts(&mut tokens)?))
    } else if tokens.eat("UNIQUE") {
        // A key on an expression is never a hash.
        Some(parts(&mut tokens).map_or(Key::Other, |parts| Key::Unique { parts, uses_hash }))
    } else if tokens.eat("FOREIGN KEY") {
        tokens.eat("IF NOT EXISTS");
        let index_name = tokens.clone().name().filter(|_| tokens.context.is_mariadb);
        let columns = names(&mut tokens)?;
        tokens.eat("REFERENCES").then_some(())?;
        Some(Key::Foreign(references(&mut tokens, name.or(index_name), columns, database)?))
    } else {
        Some(Key::Other)
    }
}

fn parts(tokens: &mut Tokens<'_>) -> Option<Vec<KeyPart>> {
    let list = loop {
        match tokens.group() {
            Some(list) => break list,
            None => tokens.take().map(drop)?,
        }
    };
    let part = |mut part: Tokens<'_>| {
        let column = part.name()?;
        part.eat("ASC");
        Some(KeyPart { column, is_plain: part.is_at_end() })
    };
    list.split().into_iter().map(part).collect()
}

fn names(tokens: &mut Tokens<'_>) -> Option<Vec<String>> {
    Some(parts(tokens)?.into_iter().map(|part| part.column).collect())
}

/// What follows `REFERENCES`.
pub fn references(
    tokens: &mut Tokens<'_>,
    name: Option<String>,
    columns: Vec<String>,
    database: &str,
) -> Option<ForeignKey> {
    let parent = tokens.table_name_in(database)?;
    let parent_columns = if tokens.clone().group().is_some() { names(tokens)? } else { columns.clone() };
    let (name, is_set) = (name.unwrap_or_default(), ["SET NULL", "SET DEFAULT"]);
    let mut key = Cascade {
        name,
        columns,
        parent,
        parent_columns,
        deletes: false,
        sets_on_delete: false,
        sets_on_update: false,
    };
    loop {
        if tokens.eat("MATCH") {
            tokens.take();
        } else if tokens.eat("ON DELETE") {
            (key.deletes, key.sets_on_delete) = (tokens.eat("CASCADE"), tokens.eat_any(&is_set));
        } else if tokens.eat("ON UPDATE") {
            key.sets_on_update = tokens.eat("CASCADE") || tokens.eat_any(&is_set);
        } else if !tokens.eat_any(&["RESTRICT", "NO ACTION"]) {
            return Some(key);
        }
    }
}

/// Names those of one statement as InnoDB does: it counts on from the table's keys before the statement, even from
/// one that the statement drops. With a wrong name, a later `DROP` would make us forget another key's cascade.
pub fn named(mut keys: Vec<ForeignKey>, table: &TableName, before: &[Cascade]) -> Vec<Cascade> {
    let stem = format!("{}_ibfk_", table.table);
    let number = |other: &Cascade| other.name.strip_prefix(&stem)?.parse::<u32>().ok();
    let last = u64::from(before.iter().filter_map(number).max().unwrap_or(0));
    for (key, number) in keys.iter_mut().filter(|key| key.name.is_empty()).zip(last + 1..) {
        key.name = format!("{stem}{number}");
    }
    keys
}

/// Whether MariaDB can make a unique key of the whole column only with a hash.
pub fn needs_hash(column: &ColumnDefinition) -> bool {
    matches!(column.data_type, DataType::Text(_) | DataType::Blob(_) | DataType::JsonText)
}

pub fn is_hash(definition: &Definition, parts: &[KeyPart], uses_hash: bool) -> bool {
    let is_long = |part: &KeyPart| {
        part.is_plain
            && definition.position(&part.column).is_some_and(|at| needs_hash(&definition.columns[at]))
    };
    uses_hash || parts.iter().any(is_long)
}
