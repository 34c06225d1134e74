use crate::{Error, Identifier, NameList, Result, TableName};

/// Columns that must never enter the change log. A name with no schema holds in every schema, and an
/// unquoted one in any letter case, as leaving out too much is the lesser harm.
#[derive(Clone, Debug, Default)]
pub struct ExcludedColumns(Vec<Vec<Identifier>>);

impl ExcludedColumns {
    pub fn new(list: NameList) -> Result<Self> {
        match list.0.iter().find(|name| !(2..=3).contains(&name.len())) {
            None => Ok(Self(list.0)),
            Some(name) => {
                Err(Error::usage(format!("{:?} is not the name of a column", Identifier::dotted(name)))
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

    /// The entries that match none of the columns, and so may be misspelt.
    pub fn unmatched<'a>(&self, columns: impl Iterator<Item = (&'a TableName, &'a str)>) -> Vec<String> {
        let mut entries: Vec<_> = self.0.iter().collect();
        columns.for_each(|(table, column)| entries.retain(|entry| !matches(entry, table, column)));
        entries.into_iter().map(|entry| Identifier::dotted(entry)).collect()
    }
}

fn matches(entry: &[Identifier], table: &TableName, column: &str) -> bool {
    let is_named = |(part, name): (&Identifier, &str)| part.matches_loosely(name);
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
