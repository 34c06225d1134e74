use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::pattern::Pattern;
use crate::{Error, Identifier, NameList, PatternList, Result, TableName};

/// How a source compares names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameCase {
    /// Unquoted names become lower case, and then case matters.
    FoldsToLower,
    /// ASCII case never matters, quoted or not.
    Ignored,
}

impl NameCase {
    /// What a typed name stands for, in the form that `comparable` gives.
    pub fn fold(self, typed: &Identifier) -> String {
        match self {
            Self::FoldsToLower if typed.quoted => typed.text.clone(),
            _ => typed.text.to_ascii_lowercase(),
        }
    }

    /// A stored name in the form that typed names are compared with.
    pub fn comparable(self, name: &TableName) -> Cow<'_, TableName> {
        match self {
            Self::FoldsToLower => Cow::Borrowed(name),
            Self::Ignored => {
                Cow::Owned(TableName::new(name.schema.to_ascii_lowercase(), name.table.to_ascii_lowercase()))
            }
        }
    }
}

/// What typed names mean in one source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Naming {
    pub default_schema: String,
    pub case: NameCase,
}

/// A filter as the user typed it. Only the source knows what its names mean.
#[derive(Clone, Debug, Default)]
pub struct FilterLists {
    tables: NameList,
    schemas: NameList,
    excluded_tables: PatternList,
}

impl FilterLists {
    pub fn new(tables: NameList, schemas: NameList, excluded_tables: impl Into<PatternList>) -> Result<Self> {
        let (dotted, excluded_tables) = (Identifier::dotted, excluded_tables.into());
        let too_long = tables.0.iter().find(|name| name.len() > 2).map(|name| dotted(name));
        let excluded = excluded_tables.0.iter().find(|name| name.len() > 2).map(|name| Pattern::dotted(name));
        if let Some(name) = too_long.or(excluded) {
            return Err(Error::usage(format!("the table name {name:?} has too many parts"))
                .with_fix("write TABLE or SCHEMA.TABLE, with double quotes around a name that holds a dot"));
        }
        if let Some(name) = schemas.0.iter().find(|name| name.len() > 1) {
            return Err(Error::usage(format!("the schema name {:?} holds a dot", dotted(name)))
                .with_fix("list it as a table, or put double quotes around it"));
        }
        Ok(Self { tables, schemas, excluded_tables })
    }

    pub fn resolve(&self, default_schema: &str, case: NameCase) -> Filter {
        let fold = |part: &Identifier| case.fold(part);
        let resolve = |name: &Vec<Identifier>| match name.as_slice() {
            [table] => Some(TableName::new(default_schema, fold(table))),
            [schema, table] => Some(TableName::new(fold(schema), fold(table))),
            _ => None,
        };
        let (mut excluded_tables, mut excluded_patterns) = (HashSet::new(), BTreeSet::new());
        for name in &self.excluded_tables.0 {
            let (schema, table) = match name.as_slice() {
                [table] => (Pattern::exactly(default_schema), table.folded(case)),
                [schema, table] => (schema.folded(case), table.folded(case)),
                _ => continue,
            };
            match schema.literal().zip(table.literal()) {
                Some((schema, table)) => excluded_tables.insert(TableName { schema, table }),
                None => excluded_patterns.insert([schema, table]),
            };
        }
        Filter {
            case,
            tables: self.tables.0.iter().filter_map(resolve).collect(),
            schemas: self.schemas.0.iter().flatten().map(fold).collect(),
            excluded_tables,
            excluded_patterns,
        }
    }
}

fn matches([schema, table]: &[Pattern; 2], name: &TableName) -> bool {
    schema.matches(&name.schema) && table.matches(&name.table)
}

/// Which tables are captured: all, or those listed by name or schema, less those excluded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    case: NameCase,
    tables: HashSet<TableName>,
    schemas: HashSet<String>,
    excluded_tables: HashSet<TableName>,
    #[serde(default)]
    excluded_patterns: BTreeSet<[Pattern; 2]>,
}

impl Filter {
    pub fn passes(&self, name: &TableName) -> bool {
        let name = self.case.comparable(name);
        !self.excluded_tables.contains(&name)
            && (self.tables.contains(&name) || self.covers_schema(&name.schema))
            && !self.excluded_patterns.iter().any(|pattern| matches(pattern, &name))
    }

    /// Whether the schema is wanted as a whole, and with it objects that are not tables.
    pub fn covers_schema(&self, schema: &str) -> bool {
        (self.tables.is_empty() && self.schemas.is_empty()) || self.schemas.contains(schema)
    }

    /// The entries that match none of `existing`. They are allowed, but often misspelt.
    pub fn unmatched<'a>(&self, existing: impl Iterator<Item = &'a TableName>) -> BTreeSet<String> {
        let existing: HashSet<_> = existing.map(|name| self.case.comparable(name)).collect();
        let tables = self.tables.iter().chain(&self.excluded_tables).filter(|name| !existing.contains(*name));
        let schemas =
            self.schemas.iter().filter(|schema| !existing.iter().any(|name| name.schema == **schema));
        let schemas = schemas.map(|schema| format!("in the schema {schema:?}"));
        let is_idle = |pattern: &&[Pattern; 2]| !existing.iter().any(|name| matches(pattern, name));
        let patterns = self.excluded_patterns.iter().filter(is_idle).map(|pattern| Pattern::dotted(pattern));
        tables.map(TableName::to_string).chain(schemas).chain(patterns).collect()
    }

    /// Whether any table of the schema can pass.
    pub fn touches_schema(&self, schema: &str) -> bool {
        self.covers_schema(schema) || self.tables.iter().any(|name| name.schema == schema)
    }

    pub fn listed_tables(&self) -> impl Iterator<Item = &TableName> {
        self.tables.iter()
    }

    pub fn listed_schemas(&self) -> impl Iterator<Item = &str> {
        self.schemas.iter().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lists(tables: &str, schemas: &str, excluded: &str) -> Result<FilterLists> {
        FilterLists::new(tables.parse()?, schemas.parse()?, excluded.parse::<PatternList>()?)
    }

    #[test]
    fn a_table_passes_by_name_or_schema_unless_excluded() {
        let filter =
            lists(r#"Orders,"Mixed""#, "HR", "hr.pay").unwrap().resolve("public", NameCase::FoldsToLower);
        let passes = |schema, table| filter.passes(&TableName::new(schema, table));
        assert!(passes("public", "orders") && passes("public", "Mixed") && passes("hr", "staff"));
        assert!(!passes("public", "Orders") && !passes("public", "mixed") && !passes("hr", "pay"));
    }

    #[test]
    fn an_engine_that_ignores_case_does_so_inside_quotes_too() {
        let filter = lists("", "", r#""PAY""#).unwrap().resolve("main", NameCase::Ignored);
        assert!(filter.passes(&TableName::new("main", "Staff")));
        assert!(!filter.passes(&TableName::new("main", "Pay")));
    }

    #[test]
    fn a_pattern_folds_as_a_name_does() {
        let lists = lists("", "", r#"TMP_*, a?.*, *."Old"*"#).unwrap();
        let filter = lists.resolve("public", NameCase::FoldsToLower);
        let passes = |schema, table| filter.passes(&TableName::new(schema, table));
        assert!(!passes("public", "tmp_1") && !passes("ab", "x") && !passes("hr", "Older"));
        assert!(passes("hr", "tmp_1") && passes("public", "TMP_1") && passes("abc", "older"));
        assert!(!lists.resolve("main", NameCase::Ignored).passes(&TableName::new("main", "oLDER")));
        let unmatched = filter.unmatched([TableName::new("ab", "Old")].iter());
        assert_eq!(Vec::from_iter(unmatched), ["public.tmp_*"]);
    }

    #[test]
    fn misspelt_entries_are_found() {
        let filter = lists("a,b", "s", "").unwrap().resolve("main", NameCase::Ignored);
        let unmatched = filter.unmatched([TableName::new("main", "A")].iter());
        assert_eq!(Vec::from_iter(unmatched), ["in the schema \"s\"", "main.b"]);
    }

    #[test]
    fn names_with_too_many_parts_are_refused() {
        assert!(lists("db.s.t", "", "").is_err() && lists("", "s.t", "").is_err());
    }
}
