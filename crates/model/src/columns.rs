use crate::pattern::Pattern;
use crate::{Error, NameCase, PatternList, Result, TableName};

/// Columns that must never enter the change log. A name with no schema holds in every schema, and an
/// unquoted one in any letter case, as leaving out too much is the lesser harm.
#[derive(Clone, Debug, Default)]
pub struct ExcludedColumns(Vec<Vec<Pattern>>);

impl ExcludedColumns {
    pub fn new(list: PatternList) -> Result<Self> {
        match list.0.iter().find(|name| !(2..=3).contains(&name.len())) {
            None => Ok(Self(list.0)),
            Some(name) => {
                Err(Error::usage(format!("{:?} is not the name of a column", Pattern::dotted(name)))
                    .with_fix("write TABLE.COLUMN or SCHEMA.TABLE.COLUMN"))
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, table: &TableName, column: &str) -> bool {
        self.0.iter().any(|entry| matches(entry, table, column))
    }

    /// Whether the statement, in lower case, may name an excluded column. `table` is the one that it concerns.
    pub fn are_named_in(&self, sql: &str, table: Option<&TableName>) -> bool {
        let occurs = |part: &Pattern| part.folded(NameCase::Ignored).occurs_in(sql);
        self.0.iter().any(|entry| match entry.as_slice() {
            [.., owner, column] => {
                occurs(column) && (occurs(owner) || table.is_some_and(|name| owner.matches(&name.table)))
            }
            _ => false,
        })
    }

    /// The entries that match none of the columns, and so may be misspelt.
    pub fn unmatched<'a>(&self, columns: impl Iterator<Item = (&'a TableName, &'a str)>) -> Vec<String> {
        let mut entries: Vec<_> = self.0.iter().collect();
        columns.for_each(|(table, column)| entries.retain(|entry| !matches(entry, table, column)));
        entries.into_iter().map(|entry| Pattern::dotted(entry)).collect()
    }
}

fn matches(entry: &[Pattern], table: &TableName, column: &str) -> bool {
    let is_named = |(part, name): (&Pattern, &str)| part.matches(name);
    entry.iter().rev().zip([column, &table.table, &table.schema]).all(is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_matched_from_its_own_name_outwards() {
        let excluded = ExcludedColumns::new(r#"staff.pay, hr.notes."Text""#.parse().unwrap()).unwrap();
        let contains = |schema, table, column| excluded.contains(&TableName::new(schema, table), column);
        assert!(contains("a", "Staff", "PAY") && contains("hr", "notes", "Text"));
        assert!(
            !contains("a", "staff", "id")
                && !contains("hr", "notes", "text")
                && !contains("a", "notes", "Text")
        );
        let staff = TableName::new("a", "staff");
        assert_eq!(excluded.unmatched([(&staff, "pay")].into_iter()), ["hr.notes.Text"]);
        assert!(ExcludedColumns::new("pay".parse().unwrap()).is_err());
    }
}
