//! Reads the DDL in the binlog, and the server's own `SHOW CREATE TABLE`.
//!
//! The server has accepted each statement, so nothing here looks for mistakes. `None` means that something
//! is not understood; a word that is not known is never skipped where it could change a column.

mod alter;
mod column;
mod create;
mod keys;
mod lexer;
mod statement;
#[cfg(test)]
mod tests;
mod tokens;
mod types;

use std::collections::HashMap;

pub use self::alter::{Altered, alter};
pub use self::column::usual_charset_name;
pub use self::create::{Created, Storage, create, database_charset};
pub use self::statement::{Statement, classify, may_hold_password};
pub use self::tokens::Tokens;

const REAL_AS_FLOAT: u64 = 1;
const ANSI_QUOTES: u64 = 1 << 2;
/// MariaDB's modes `ORACLE`, `MSSQL` and `MAXDB` give types and brackets other meanings.
const FOREIGN_DIALECTS: u64 = 1 << 9 | 1 << 10 | 1 << 12;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
const STRICT: u64 = 1 << 21 | 1 << 22;

/// What the meaning of a statement depends on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub is_mariadb: bool,
    /// As in a versioned comment: 80402.
    pub version: u32,
    pub sql_mode: u64,
    /// Of a table that is named without one.
    pub database: &'a str,
    /// `lower_case_table_names`.
    pub folds_names: bool,
    /// The most bytes that a character takes, by charset.
    pub widths: &'a HashMap<String, u32>,
}

impl Context<'_> {
    fn has_mode(&self, mode: u64) -> bool {
        self.sql_mode & mode != 0
    }
}
