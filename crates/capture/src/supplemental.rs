//! Supplemental logging: which old values an update or delete carries. The settings are notes in the
//! log, and each engine maps them to its own mechanism.

use rowcast_model::{Error, ErrorKind, Identifier, NameCase, Naming, Result, TableName};
use serde::{Deserialize, Serialize};

use crate::Capture;

const DATABASE_NOTE: &str = "supplemental-logging";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SupplementalLevel {
    /// No column clause.
    Minimal,
    PrimaryKey,
    All,
}

/// One `ADD` or `DROP SUPPLEMENTAL LOG DATA`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SupplementalChange {
    /// `TABLE` or `SCHEMA.TABLE`. `None` is the database.
    pub table: Option<Vec<Identifier>>,
    pub add: bool,
    pub level: SupplementalLevel,
}

impl SupplementalChange {
    /// Which of `tables` it names, or `None` if it is for the database.
    pub fn find_table<'a, T>(
        &self,
        naming: &Naming,
        tables: &'a [T],
        name_of: impl Fn(&T) -> TableName,
    ) -> Result<Option<&'a T>> {
        let fold = |part: &Identifier| match naming.case {
            NameCase::FoldsToLower if !part.quoted => part.text.to_ascii_lowercase(),
            _ => part.text.clone(),
        };
        let wanted = match self.table.as_deref() {
            None => return Ok(None),
            Some([table]) => TableName::new(&naming.default_schema, fold(table)),
            Some([schema, table]) => TableName::new(fold(schema), fold(table)),
            Some(_) => {
                return Err(Error::usage("a table's name has one or two parts")
                    .with_fix("write TABLE or SCHEMA.TABLE"));
            }
        };
        let is_same = |left: &str, right: &str| match naming.case {
            NameCase::FoldsToLower => left == right,
            NameCase::Ignored => left.eq_ignore_ascii_case(right),
        };
        let is_wanted = |table: &&T| {
            let name = name_of(table);
            is_same(&name.schema, &wanted.schema) && is_same(&name.table, &wanted.table)
        };
        tables.iter().find(is_wanted).map(Some).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("this source captures no table {wanted}")).with_fix(
                "check the spelling, and that the source's tables, schemas and exclude_tables let it pass",
            )
        })
    }
}

/// What has been added, for the database or for one table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SupplementalLogging {
    pub minimal: bool,
    pub primary_key: bool,
    pub all: bool,
}

impl SupplementalLogging {
    #[must_use]
    pub fn after(mut self, change: &SupplementalChange) -> Self {
        *match change.level {
            SupplementalLevel::Minimal => &mut self.minimal,
            SupplementalLevel::PrimaryKey => &mut self.primary_key,
            SupplementalLevel::All => &mut self.all,
        } = change.add;
        self
    }
}

impl Capture {
    /// The setting for the whole database.
    pub fn supplemental_logging(&self) -> Result<SupplementalLogging> {
        Ok(self.load(DATABASE_NOTE)?.unwrap_or_default())
    }

    /// For engines, which also apply it.
    pub fn store_supplemental_logging(&mut self, logging: SupplementalLogging) -> Result<()> {
        self.store(DATABASE_NOTE, &logging)
    }
}
