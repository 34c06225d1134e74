//! `CREATE TABLE`, from just after the name.

use rowcast_model::TableName;

use super::Tokens;
use super::column::{self, CHARSET_KEYWORDS, charset_of_collation, usual_charset_name};
use super::keys::{self, Key};
use crate::source::schema::{Definition, Oddity};
use crate::store::OWN_COMMENT;

pub enum Created {
    Defined(Definition, Storage),
    Like(TableName),
}

/// What a snapshot needs to know besides the definition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Storage {
    /// In lower case; empty if it is not named.
    pub engine: String,
    /// The primary key's index has whole columns, in rising order.
    pub has_plain_key: bool,
}

/// Reads a charset or a collation, if one comes next. Says whether one did.
pub(super) fn charset_option(tokens: &mut Tokens<'_>, charset: &mut Option<String>) -> Option<bool> {
    if tokens.eat_any(&CHARSET_KEYWORDS) {
        *charset = Some(usual_charset_name(&tokens.setting()?));
    } else if tokens.eat("COLLATE") {
        *charset = charset_of_collation(&tokens.setting()?).or(charset.take());
    } else {
        return Some(false);
    }
    Some(true)
}

/// The charset that the options of `CREATE DATABASE` or `ALTER DATABASE` name. It may be `default`.
pub fn database_charset(mut options: Tokens<'_>) -> Option<String> {
    let mut charset = None;
    while !options.is_at_end() {
        if !charset_option(&mut options, &mut charset)? {
            options.skip();
        }
    }
    charset
}

/// `database_charset` is the default of the table's database, if that is known.
pub fn create(mut tokens: Tokens<'_>, name: &TableName, database_charset: Option<&str>) -> Option<Created> {
    let mut items = tokens.group().unwrap_or_else(|| tokens.clone());
    if items.eat("LIKE") {
        return items.table_name().map(Created::Like);
    }
    // In the row format, the server writes out the columns that a query gives.
    if tokens.all().iter().chain(items.all()).any(|token| token.is("SELECT"))
        || tokens.sees_any(&["AS", "TABLE"])
    {
        return None;
    }
    let (mut definition, mut storage, mut charset) = (Definition::default(), Storage::default(), None);
    while !tokens.is_at_end() && !tokens.sees("PARTITION BY") {
        if tokens.eat("ENGINE") {
            storage.engine = tokens.setting()?;
        } else if tokens.eat("WITH SYSTEM VERSIONING") {
            definition.oddity = Some(Oddity::SystemVersioned);
        } else if tokens.eat("COMMENT") {
            let is_own = tokens.setting()?.eq_ignore_ascii_case(OWN_COMMENT);
            definition.oddity = definition.oddity.or(is_own.then_some(Oddity::Own));
        } else if tokens.eat("SEQUENCE") {
            definition.oddity = (tokens.setting()? == "1").then_some(Oddity::Sequence);
        } else if !charset_option(&mut tokens, &mut charset)? {
            tokens.skip();
        }
    }
    definition.charset = charset.filter(|name| name != "default").or(database_charset.map(String::from))?;
    let (mut unique_keys, mut foreign_keys) = (Vec::new(), Vec::new());
    for item in items.split() {
        if keys::is_next(&item) {
            match keys::parse(item, &name.schema)? {
                Key::Primary(parts) => {
                    storage.has_plain_key = parts.iter().all(|part| part.is_plain);
                    definition.key = parts.into_iter().map(|part| part.column).collect();
                }
                Key::Unique { parts, uses_hash } => unique_keys.push((parts, uses_hash)),
                Key::Foreign(key) => foreign_keys.push(key),
                Key::Other => {}
            }
            continue;
        }
        let written = column::parse(item, &name.schema)?;
        let column = written.finish(&definition.charset, tokens.context)?;
        if written.is_key {
            (definition.key, storage.has_plain_key) = (vec![column.name.clone()], true);
        }
        definition.oddity = definition.oddity.or(written.is_versioned.then_some(Oddity::SystemVersioned));
        definition.hash_columns += usize::from(written.is_unique && keys::needs_hash(&column));
        foreign_keys.extend(written.foreign_key);
        definition.columns.push(column);
    }
    definition.cascades = keys::named(foreign_keys, name, &[]);
    let hashes =
        unique_keys.iter().filter(|(parts, uses_hash)| keys::is_hash(&definition, parts, *uses_hash));
    let has_hashes = tokens.context.is_mariadb && !["memory", "heap"].contains(&storage.engine.as_str());
    definition.hash_columns = if has_hashes { definition.hash_columns + hashes.count() } else { 0 };
    if definition.oddity.is_none() {
        definition.settle_key()?;
    }
    (!definition.columns.is_empty()).then_some(Created::Defined(definition, storage))
}
