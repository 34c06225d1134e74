//! Reads one table's definition from SQLite's pragmas.

use std::collections::HashMap;

use rowcast_model::quote_identifier;

use super::definition::{Column, Definition, Input, KeyPart, Stored, Term, Unique};
use super::index_sql::IndexSql;
use super::lossy_text;
use super::words::plain_default;
use crate::database::Database;
use crate::failure::Outcome;

const BUILT_IN_COLLATIONS: [&str; 3] = ["BINARY", "NOCASE", "RTRIM"];
/// `SELECT *` with our fallbacks added must stay within SQLite's 2,000 columns as the table grows.
const MOST_COLUMNS_FOR_STAR: usize = 1000;

pub struct Declared {
    pub name: String,
    pub type_name: String,
    pub is_required: bool,
    pub default: Option<String>,
    is_in_key: bool,
    pub is_generated: bool,
    is_rowid: bool,
}

struct Index {
    name: String,
    is_primary: bool,
    terms: Vec<IndexTerm>,
}

struct IndexTerm {
    /// `None` for an expression.
    column: Option<usize>,
    collation: String,
    is_descending: bool,
}

/// The table's definition, or why it cannot be captured. `stored` holds each object by name.
pub fn table(
    database: &Database,
    name: String,
    is_without_rowid: bool,
    stored: &mut HashMap<String, Stored>,
) -> Outcome<Result<Definition, &'static str>> {
    let indexes = unique_indexes(database, &name)?;
    let primary = indexes.iter().find(|index| index.is_primary);
    let declared = declared_columns(database, &name, primary.is_some())?;
    let from = format!("FROM main.{}", quote_identifier(&name));
    if !database.can_compile(&format!("SELECT 1 {from}")) {
        return Ok(Err("it is stored in the order of a collation that only the application has"));
    }
    // A virtual column may call a function that only the application has.
    let is_readable = |column: &&Declared| {
        !column.is_generated
            || database.can_compile(&format!("SELECT {} {from}", quote_identifier(&column.name)))
    };
    let readable: Vec<_> = declared.iter().filter(is_readable).collect();
    let key = key(primary, &declared, &readable);
    let is_free = |alias: &&str| !declared.iter().any(|column| column.name.eq_ignore_ascii_case(alias));
    let rowid = ["_rowid_", "rowid", "oid"].into_iter().find(is_free).filter(|_| !is_without_rowid);
    if rowid.is_none() && (key.is_empty() || key.iter().any(|part| part.is_nullable)) {
        return Ok(Err("neither a key nor a rowid that Rowcast can use tells its rows apart"));
    }

    let mut uniques = Vec::from_iter(rowid_unique(&declared, rowid));
    for index in &indexes {
        let Some(unique) = index_unique(index, &declared, stored.remove(&index.name)) else {
            return Ok(Err("Rowcast does not understand one of its unique indexes"));
        };
        uniques.push(unique);
    }
    // In a subquery SQLite renames a column called `true` or `false`.
    let is_boolean =
        |column: &Declared| ["true", "false"].iter().any(|w| column.name.eq_ignore_ascii_case(w));
    let allows_star = declared.len() <= MOST_COLUMNS_FOR_STAR
        && !declared.iter().any(is_boolean)
        && database.can_compile(&format!("SELECT * FROM (SELECT * {from})"));
    let column = |column: &&Declared| Column {
        name: column.name.clone(),
        type_name: column.type_name.clone(),
        fills_itself: column.is_generated
            || column.default.as_ref().is_some_and(|default| !default.eq_ignore_ascii_case("null")),
        is_required: column.is_required || column.is_rowid,
        default: column.default.as_deref().and_then(constant),
    };
    let (sql, row) = stored.remove(&name).map(|table| (table.sql, table.rowid)).unwrap_or_default();
    let root_page = database.find("SELECT rootpage FROM main.sqlite_master WHERE rowid = ?1", [row])?;
    Ok(Ok(Definition {
        sql,
        place: (row, root_page.unwrap_or_default()),
        name,
        columns: readable.iter().map(column).collect(),
        key,
        rowid: rowid.map(str::to_owned),
        uniques,
        allows_star,
        keeps_old_rows: false,
    }))
}

/// The text of a default that is one number or one string.
fn constant(sql: &str) -> Option<String> {
    match sql.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(text) => (!text.replace("''", "").contains('\'')).then(|| text.replace("''", "'")),
        None => sql.parse::<f64>().is_ok_and(f64::is_finite).then(|| sql.to_owned()),
    }
}

pub fn declared_columns(database: &Database, table: &str, has_key_index: bool) -> Outcome<Vec<Declared>> {
    let sql = r#"SELECT name, type, "notnull", dflt_value, pk > 0, hidden > 1
                 FROM pragma_table_xinfo(?1, 'main') ORDER BY cid"#;
    database.list(sql, [table], |row| {
        let is_in_key = row.get(4)?;
        Ok(Declared {
            name: row.get(0)?,
            type_name: lossy_text(row, 1)?,
            is_required: row.get(2)?,
            default: Some(lossy_text(row, 3)?).filter(|default| !default.is_empty()),
            is_in_key,
            is_generated: row.get(5)?,
            is_rowid: is_in_key && !has_key_index,
        })
    })
}

fn unique_indexes(database: &Database, table: &str) -> Outcome<Vec<Index>> {
    let mut indexes = database.list(
        r#"SELECT name, origin = 'pk' FROM pragma_index_list(?1, 'main') WHERE "unique" ORDER BY name"#,
        [table],
        |row| Ok(Index { name: row.get(0)?, is_primary: row.get(1)?, terms: Vec::new() }),
    )?;
    for index in &mut indexes {
        let sql =
            r#"SELECT cid, coll, "desc" FROM pragma_index_xinfo(?1, 'main') WHERE "key" ORDER BY seqno"#;
        index.terms = database.list(sql, [&index.name], |row| {
            let column = usize::try_from(row.get::<_, i64>(0)?).ok();
            Ok(IndexTerm { column, collation: row.get(1)?, is_descending: row.get(2)? })
        })?;
    }
    Ok(indexes)
}

fn key(primary: Option<&Index>, declared: &[Declared], readable: &[&Declared]) -> Vec<KeyPart> {
    let Some(primary) = primary else {
        let part =
            |column| KeyPart { column, collation: "BINARY".into(), is_descending: false, is_nullable: false };
        return Vec::from_iter(readable.iter().position(|column| column.is_in_key).map(part));
    };
    let mut key: Vec<KeyPart> = Vec::new();
    for term in &primary.terms {
        let is_known = BUILT_IN_COLLATIONS.iter().any(|known| known.eq_ignore_ascii_case(&term.collation));
        let name = term.column.and_then(|column| declared.get(column)).map(|column| &column.name);
        let column = readable.iter().position(|column| Some(&column.name) == name);
        let Some(column) = column.filter(|_| is_known) else { return Vec::new() };
        match key.iter_mut().find(|part| part.column == column) {
            // Rows that either of two collations tells apart differ in their bytes.
            Some(part) if part.collation != term.collation => part.collation = "BINARY".into(),
            Some(_) => {}
            None => key.push(KeyPart {
                column,
                collation: term.collation.clone(),
                is_descending: term.is_descending,
                is_nullable: !readable[column].is_required,
            }),
        }
    }
    key
}

fn rowid_unique(declared: &[Declared], rowid: Option<&str>) -> Option<Unique> {
    let name = declared.iter().find(|column| column.is_rowid).map(|column| column.name.as_str()).or(rowid)?;
    Some(Unique {
        terms: vec![Term { sql: quote_identifier(name), input: Some(0), collation: "BINARY".into() }],
        predicate: None,
        inputs: vec![Input { name: name.into(), null_becomes: None, is_generated: false, is_rowid: true }],
        index: None,
    })
}

fn index_unique(index: &Index, declared: &[Declared], stored: Option<Stored>) -> Option<Unique> {
    let names: Vec<_> = declared.iter().map(|column| column.name.as_str()).collect();
    let parsed = match &stored {
        Some(stored) => IndexSql::parse(&stored.sql, &names)?,
        None => IndexSql::default(),
    };
    let mut used = parsed.used_columns;
    used.extend(index.terms.iter().filter_map(|term| term.column));
    used.sort_unstable();
    used.dedup();
    let term = |(place, term): (usize, &IndexTerm)| {
        let sql = match term.column {
            Some(column) => quote_identifier(names.get(column)?),
            None => format!("({})", parsed.terms.get(place)?),
        };
        let input = used.iter().position(|column| Some(*column) == term.column);
        Some(Term { sql, input, collation: term.collation.clone() })
    };
    let input = |column: &usize| {
        let column = declared.get(*column)?;
        Some(Input {
            name: column.name.clone(),
            null_becomes: column.default.as_deref().filter(|_| column.is_required).and_then(plain_default),
            is_generated: column.is_generated,
            is_rowid: column.is_rowid,
        })
    };
    Some(Unique {
        terms: index.terms.iter().enumerate().map(term).collect::<Option<_>>()?,
        predicate: parsed.predicate,
        inputs: used.iter().map(input).collect::<Option<_>>()?,
        index: stored,
    })
}
