//! A table's indexes, foreign keys, checks and computed columns.

use rowcast_model::{Result, quote_identifier};

use crate::wire::{Connection, Datum};

const INDEXES: &str = "SELECT i.RDB$INDEX_NAME, s.RDB$FIELD_NAME, i.RDB$UNIQUE_FLAG, c.RDB$CONSTRAINT_TYPE, \
    c.RDB$CONSTRAINT_NAME FROM RDB$INDICES i LEFT JOIN RDB$INDEX_SEGMENTS s ON s.RDB$INDEX_NAME = i.RDB$INDEX_NAME \
    LEFT JOIN RDB$RELATION_CONSTRAINTS c ON c.RDB$INDEX_NAME = i.RDB$INDEX_NAME \
    WHERE i.RDB$RELATION_NAME = ? AND COALESCE(i.RDB$INDEX_INACTIVE, 0) = 0 ORDER BY 1, s.RDB$FIELD_POSITION";
const REFERENCES: &str = "SELECT c.RDB$CONSTRAINT_NAME, i.RDB$RELATION_NAME, s.RDB$FIELD_NAME, p.RDB$RELATION_NAME, \
    ps.RDB$FIELD_NAME, r.RDB$DELETE_RULE, r.RDB$UPDATE_RULE FROM RDB$INDICES i \
    JOIN RDB$INDICES p ON p.RDB$INDEX_NAME = i.RDB$FOREIGN_KEY \
    JOIN RDB$RELATION_CONSTRAINTS c ON c.RDB$INDEX_NAME = i.RDB$INDEX_NAME \
    JOIN RDB$REF_CONSTRAINTS r ON r.RDB$CONSTRAINT_NAME = c.RDB$CONSTRAINT_NAME \
    JOIN RDB$INDEX_SEGMENTS s ON s.RDB$INDEX_NAME = i.RDB$INDEX_NAME \
    JOIN RDB$INDEX_SEGMENTS ps ON ps.RDB$INDEX_NAME = p.RDB$INDEX_NAME AND ps.RDB$FIELD_POSITION = s.RDB$FIELD_POSITION";
const CHECKS: &str = "SELECT c.RDB$CONSTRAINT_NAME, t.RDB$TRIGGER_SOURCE FROM RDB$RELATION_CONSTRAINTS c \
    JOIN RDB$CHECK_CONSTRAINTS k ON k.RDB$CONSTRAINT_NAME = c.RDB$CONSTRAINT_NAME \
    JOIN RDB$TRIGGERS t ON t.RDB$TRIGGER_NAME = k.RDB$TRIGGER_NAME AND t.RDB$TRIGGER_TYPE = 1 \
    WHERE c.RDB$RELATION_NAME = ? AND c.RDB$CONSTRAINT_TYPE = 'CHECK' ORDER BY 1";
const COMPUTED: &str = "SELECT f.RDB$COMPUTED_SOURCE FROM RDB$RELATION_FIELDS c \
    JOIN RDB$FIELDS f ON f.RDB$FIELD_NAME = c.RDB$FIELD_SOURCE WHERE c.RDB$RELATION_NAME = ? AND c.RDB$FIELD_NAME = ?";

pub struct Index {
    pub name: String,
    /// None for one on an expression.
    pub columns: Vec<String>,
    pub is_unique: bool,
    pub is_primary: bool,
    pub is_foreign: bool,
    pub constraint: Option<String>,
}

pub struct Reference {
    pub name: String,
    pub child: String,
    pub columns: Vec<String>,
    pub parent: String,
    pub parent_columns: Vec<String>,
    /// Like `SET NULL`.
    pub on_delete: String,
    pub on_update: String,
}

pub fn indexes(connection: &mut Connection, table: &str) -> Result<Vec<Index>> {
    let index = |rows: &[Vec<Datum>]| Index {
        name: rows[0][0].to_string(),
        columns: rows.iter().filter_map(|row| row[1].text().map(String::from)).collect(),
        is_unique: rows[0][2].integer() == Some(1),
        is_primary: rows[0][3].text() == Some("PRIMARY KEY"),
        is_foreign: rows[0][3].text() == Some("FOREIGN KEY"),
        constraint: rows[0][4].text().map(String::from),
    };
    Ok(connection.rows(INDEXES, &[table.into()])?.chunk_by(|a, b| a[0] == b[0]).map(index).collect())
}

/// The table's own foreign keys.
pub fn references_from(connection: &mut Connection, table: &str) -> Result<Vec<Reference>> {
    references(connection, "i", table)
}

pub fn references_to(connection: &mut Connection, table: &str) -> Result<Vec<Reference>> {
    references(connection, "p", table)
}

fn references(connection: &mut Connection, side: &str, table: &str) -> Result<Vec<Reference>> {
    let reference = |rows: &[Vec<Datum>]| Reference {
        name: rows[0][0].to_string(),
        child: rows[0][1].to_string(),
        columns: rows.iter().map(|row| row[2].to_string()).collect(),
        parent: rows[0][3].to_string(),
        parent_columns: rows.iter().map(|row| row[4].to_string()).collect(),
        on_delete: rows[0][5].to_string(),
        on_update: rows[0][6].to_string(),
    };
    let sql = format!("{REFERENCES} WHERE {side}.RDB$RELATION_NAME = ? ORDER BY 1, s.RDB$FIELD_POSITION");
    Ok(connection.rows(&sql, &[table.into()])?.chunk_by(|a, b| a[0] == b[0]).map(reference).collect())
}

/// The name of each, and its SQL from the word `CHECK` on, unless that was erased.
pub fn checks(connection: &mut Connection, table: &str) -> Result<Vec<(String, Option<String>)>> {
    let check = |row: &Vec<Datum>| (row[0].to_string(), row[1].text().map(String::from));
    Ok(connection.rows(CHECKS, &[table.into()])?.iter().map(check).collect())
}

/// A computed column's definition, unless its text was erased.
pub fn computation(connection: &mut Connection, table: &str, column: &str) -> Result<Option<String>> {
    let source = connection.value(COMPUTED, &[table.into(), column.into()])?;
    Ok(source.text().map(|source| format!("{} COMPUTED BY {source}", quote_identifier(column))))
}
