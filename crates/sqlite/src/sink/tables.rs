//! Makes tables, and follows changes to their columns and keys.

use rowcast_apply::{Alteration, BOOKS, Field, Layout};
use rowcast_model::{Error, TableName, quote_identifier};

use super::Trouble;
use super::dialect::DIALECT;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::{declared_columns, has_words, joined, lossy_text};
use crate::writing::affinity::Affinity;
use crate::writing::types;

/// What a rebuild would lose.
const NOT_REBUILT: [&str; 7] = ["check", "references", "unique", "collate", "as", "autoincrement", "strict"];

fn type_of(field: &Field) -> String {
    match field.native(DIALECT.engine) {
        // Outside a strict table, that name would turn text into numbers.
        Some(source) if source.type_name.eq_ignore_ascii_case("any") => String::new(),
        Some(source) => source.type_name.clone(),
        None => types::declare(field.kind),
    }
}

/// A type's name is the user's text.
fn column_sql(name: &str, type_name: &str) -> String {
    let (words, arguments) =
        type_name.strip_suffix(')').and_then(|open| open.split_once('(')).unwrap_or((type_name, ""));
    let is_plain = !words.contains(' ') || has_words(words, &["double", "precision"]);
    let is_plain = is_plain
        && words.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b' ')
        && arguments.bytes().all(|byte| byte.is_ascii_digit() || b", ".contains(&byte));
    let type_name = if is_plain { type_name.into() } else { quote_identifier(type_name) };
    format!("{} {type_name}", quote_identifier(name)).trim_end().into()
}

fn key_names(layout: &Layout) -> Vec<String> {
    layout.key.iter().map(|&place| quote_identifier(&layout.fields[place].name)).collect()
}

fn creation(name: &str, mut parts: Vec<String>, key: &[String]) -> String {
    parts.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({})", key.join(", "))));
    format!("CREATE TABLE {name} (\n    {}\n)", parts.join(",\n    "))
}

pub fn create(database: &Database, layout: &Layout) -> Outcome<()> {
    let columns = layout.fields.iter().map(|field| column_sql(&field.name, &type_of(field))).collect();
    Ok(database.execute_batch(&creation(&layout.name.quoted(), columns, &key_names(layout)))?)
}

pub fn stored_sql(database: &Database, table: &str) -> Outcome<String> {
    let sql = "SELECT sql FROM main.sqlite_master WHERE type = 'table' AND name = ?1";
    Ok(database.list(sql, [table], |row| lossy_text(row, 0))?.concat())
}

pub fn create_like(database: &Database, name: &TableName, model: &TableName) -> Outcome<()> {
    // The columns begin at one of the brackets. Any before it is part of the name.
    let sql = stored_sql(database, &model.table)?;
    let start = sql.match_indices('(').nth(model.table.matches('(').count()).map_or(0, |(start, _)| start);
    let copy = format!("CREATE TABLE {} {}", name.quoted(), &sql[start..]);
    if database.can_compile(&copy) {
        database.execute_batch(&copy)?;
        return copy_unique_indexes(database, name, model);
    }
    let columns = declared_columns(database, &model.table, true)?;
    let columns = columns.iter().map(|column| column_sql(&column.name, &column.type_name)).collect();
    Ok(database.execute_batch(&creation(&name.quoted(), columns, &primary_key(database, &model.table)?))?)
}

fn copy_unique_indexes(database: &Database, name: &TableName, model: &TableName) -> Outcome<()> {
    let query = "SELECT name, sql FROM main.sqlite_master
                 WHERE type = 'index' AND tbl_name = ?1 AND sql LIKE 'CREATE UNIQUE%'";
    let indexes =
        database.list(query, [&model.table], |row| Ok((lossy_text(row, 0)?, lossy_text(row, 1)?)))?;
    for (number, (index, sql)) in indexes.iter().enumerate() {
        let in_names = index.matches('(').count() + model.table.matches('(').count();
        let start = sql.match_indices('(').nth(in_names).map_or(0, |(start, _)| start);
        let [index, table] =
            [format!("{}_{number}", name.table), name.table.clone()].map(|name| quote_identifier(&name));
        let copy = format!("CREATE UNIQUE INDEX main.{index} ON {table} {}", &sql[start..]);
        if database.can_compile(&copy) {
            database.execute_batch(&copy)?;
        }
    }
    Ok(())
}

fn primary_key(database: &Database, table: &str) -> Outcome<Vec<String>> {
    let sql = "SELECT name FROM pragma_table_info(?1, 'main') WHERE pk > 0 ORDER BY pk";
    database.list(sql, [table], |row| row.get(0).map(|name: String| quote_identifier(&name)))
}

pub(super) fn alter(database: &Database, layout: &Layout, alteration: &Alteration) -> Result<(), Trouble> {
    let (table, quoted) = (&layout.name.table, layout.name.quoted());
    let is_wanted_key = |key: &[String]| {
        let wanted = key_names(layout);
        key.len() == wanted.len()
            && key.iter().all(|part| wanted.iter().any(|own| own.eq_ignore_ascii_case(part)))
    };
    let key = primary_key(database, table)?;
    if alteration.dropped.iter().any(|name| key.contains(&quote_identifier(name))) {
        rebuild(database, &layout.name, &[], &[])?;
    }
    // A table cannot lose its last column, even for a moment.
    let filler = quote_identifier(&format!("{BOOKS}_filler"));
    let needs_filler = alteration.dropped.len() == declared_columns(database, table, true)?.len();
    if needs_filler {
        database.execute_batch(&format!("ALTER TABLE {quoted} ADD {filler}"))?;
    }
    for name in &alteration.dropped {
        let sql = "SELECT list.name FROM pragma_index_list(?1, 'main') list, pragma_index_info(list.name, 'main') part
                   WHERE origin = 'c' AND part.name = ?2";
        for index in database.list::<String>(sql, [table, name], |row| row.get(0))? {
            database.execute_batch(&format!("DROP INDEX IF EXISTS main.{}", quote_identifier(&index)))?;
        }
        database.execute_batch(&format!("ALTER TABLE {quoted} DROP COLUMN {}", quote_identifier(name)))?;
    }
    for (from, to) in &alteration.renamed {
        let (from, to) = (quote_identifier(from), quote_identifier(to));
        database.execute_batch(&format!("ALTER TABLE {quoted} RENAME COLUMN {from} TO {to}"))?;
    }
    for field in alteration.added.iter().map(|&place| &layout.fields[place]) {
        database.execute_batch(&format!(
            "ALTER TABLE {quoted} ADD {}",
            column_sql(&field.name, &type_of(field))
        ))?;
    }
    if needs_filler {
        database.execute_batch(&format!("ALTER TABLE {quoted} DROP COLUMN {filler}"))?;
    }
    let mut retyped = Vec::new();
    for column in declared_columns(database, table, true)? {
        let is_it =
            |(place, _): &&(usize, Field)| layout.fields[*place].name.eq_ignore_ascii_case(&column.name);
        let Some((place, former)) = alteration.retyped.iter().find(is_it) else { continue };
        let new = type_of(&layout.fields[*place]);
        if column.type_name.eq_ignore_ascii_case(&type_of(former))
            && !column.type_name.eq_ignore_ascii_case(&new)
        {
            retyped.push((column.name, column.type_name, new));
        }
    }
    let key = primary_key(database, table)?;
    let is_rekeyed = alteration.is_rekeyed && !is_wanted_key(&key);
    // SQLite enforces no width, so only a new affinity is worth a rebuild.
    let stores_otherwise =
        |(_, old, new): &(String, String, String)| Affinity::of(old, false) != Affinity::of(new, false);
    if is_rekeyed || retyped.iter().any(stores_otherwise) {
        rebuild(database, &layout.name, &retyped, &if is_rekeyed { key_names(layout) } else { key })?;
    }
    Ok(())
}

/// Each of `retyped` is a column, with its old and its new type.
fn rebuild(
    database: &Database,
    name: &TableName,
    retyped: &[(String, String, String)],
    key: &[String],
) -> Result<(), Trouble> {
    let (table, sql) = (name.quoted(), stored_sql(database, &name.table)?);
    if let Some(word) = NOT_REBUILT.iter().find(|word| has_words(&sql, &[word])) {
        let cause = format!(
            "SQLite must rebuild the table for that, which would lose its {} clause",
            word.to_uppercase()
        );
        return Err(Error::failed(cause).into());
    }
    let has_null = Vec::from_iter(key.iter().map(|part| format!("{part} IS NULL"))).join(" OR ");
    if !key.is_empty()
        && database.value(&format!("SELECT EXISTS (SELECT 1 FROM {table} WHERE {has_null})"), [])?
    {
        return Err(Trouble::Unfit(Error::failed("a row has NULL in the new key")));
    }
    let column = |column: &crate::schema::Declared| {
        let new = retyped.iter().find(|(name, ..)| *name == column.name).map(|(.., new)| new);
        let default =
            column.default.as_ref().map(|default| format!(" DEFAULT ({default}\n)")).unwrap_or_default();
        let required = if column.is_required { " NOT NULL" } else { "" };
        format!("{}{required}{default}", column_sql(&column.name, new.unwrap_or(&column.type_name)))
    };
    let columns = declared_columns(database, &name.table, true)?;
    // A trigger's row has the table's name as that trigger spells it.
    let parts = "SELECT sql FROM main.sqlite_master
        WHERE tbl_name = ?1 COLLATE NOCASE AND type <> 'table' AND sql NOTNULL ORDER BY rowid";
    let parts = database.list(parts, [&name.table], |row| lossy_text(row, 0))?;
    let (new, names) = (
        format!("main.\"{BOOKS}_rebuilt\""),
        joined(columns.iter().map(|column| quote_identifier(&column.name))),
    );
    database.execute_batch(&creation(&new, columns.iter().map(column).collect(), key))?;
    database.execute_batch(&format!("INSERT INTO {new} SELECT {names} FROM {table}; DROP TABLE {table}"))?;
    // The usual way would stumble over views of the table that is gone.
    database.execute_batch("PRAGMA legacy_alter_table = ON")?;
    let renamed =
        database.execute_batch(&format!("ALTER TABLE {new} RENAME TO {}", quote_identifier(&name.table)));
    database.execute_batch("PRAGMA legacy_alter_table = OFF")?;
    renamed?;
    Ok(parts.iter().try_for_each(|sql| database.execute_batch(sql))?)
}
