//! New names for schemas, tables and topics.

use rowcast_model::{Error, Identifier, NameList, Result, TableName};

/// Each rule is a dotted name and what it becomes. One part names a schema or a table, two a table in its
/// schema, and three a topic. An unquoted part matches in any letter case, and a new name is taken as typed.
#[derive(Clone, Debug, Default)]
pub struct Renames {
    names: Vec<(Vec<Identifier>, Vec<String>)>,
    topics: Vec<(String, String)>,
}

impl Renames {
    pub fn add(&mut self, old: &str, new: &str) -> Result<()> {
        let old = one_name(old)?;
        if old.len() == 3 {
            if new.trim().is_empty() {
                return Err(misshapen());
            }
            self.topics.push((Identifier::dotted(&old), new.trim().to_owned()));
            return Ok(());
        }
        let new: Vec<_> = one_name(new)?.into_iter().map(|part| part.text).collect();
        if old.len() > 2 || new.len() > 2 {
            return Err(misshapen());
        }
        self.names.push((old, new));
        Ok(())
    }

    pub fn renames_tables(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn schema<'a>(&'a self, schema: &'a str) -> &'a str {
        match self.rule(&[schema]) {
            Some([new]) => new,
            _ => schema,
        }
    }

    pub fn table(&self, name: &TableName) -> TableName {
        let (schema, table) = (name.schema.as_str(), name.table.as_str());
        let by_itself = || self.rule(&[table]).filter(|_| !table.eq_ignore_ascii_case(schema));
        match self.rule(&[schema, table]).or_else(by_itself) {
            Some([schema, table]) => TableName::new(schema, table),
            Some([table]) => TableName::new(self.schema(schema), table),
            _ => TableName::new(self.schema(schema), table),
        }
    }

    /// `ORIGIN.SCHEMA.TABLE`, unless a rule says otherwise. The table has its new name already.
    pub fn topic(&self, origin: &str, name: &TableName) -> String {
        let topic = format!("{origin}.{}.{}", name.schema, name.table);
        let rule = self.topics.iter().find(|(old, _)| old.eq_ignore_ascii_case(&topic));
        rule.map_or(topic, |(_, new)| new.clone())
    }

    fn rule(&self, name: &[&str]) -> Option<&[String]> {
        let is_named = |(part, name): (&Identifier, &&str)| part.matches_loosely(name);
        let mut rules = self.names.iter().filter(|(old, _)| old.len() == name.len());
        rules.find(|(old, _)| old.iter().zip(name).all(is_named)).map(|(_, new)| new.as_slice())
    }
}

fn one_name(text: &str) -> Result<Vec<Identifier>> {
    match text.parse::<NameList>()?.names() {
        [name] => Ok(name.clone()),
        _ => Err(misshapen()),
    }
}

fn misshapen() -> Error {
    Error::usage("a rename needs one old name and one new name").with_fix(
        "rename a schema (public to dw), a table (public.orders to dw.sales) or a topic (shop.public.orders \
         to sales)",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_exact_rule_holds() {
        let mut renames = Renames::default();
        for (old, new) in [
            ("public", "dw"),
            ("Items", "goods"),
            ("hr.items", "Old.\"a.b\""),
            ("\"Pay\"", "wages"),
            ("shop.dw.goods", "goods-v1"),
        ] {
            renames.add(old, new).unwrap();
        }
        let table = |schema, table| renames.table(&TableName::new(schema, table));
        assert_eq!(table("public", "items"), TableName::new("dw", "goods"));
        assert_eq!(table("public", "public"), TableName::new("dw", "public"));
        assert_eq!(table("hr", "items"), TableName::new("Old", "a.b"));
        assert_eq!(table("hr", "pay"), TableName::new("hr", "pay"));
        assert_eq!(renames.topic("shop", &table("public", "items")), "goods-v1");
        assert_eq!(renames.topic("shop", &table("hr", "Pay")), "shop.hr.wages");
        for (old, new) in [("a,b", "c"), ("a", ""), ("a.b.c.d", "e"), ("a", "b.c.d"), ("a.b.c", " ")] {
            assert!(renames.add(old, new).is_err(), "{old}");
        }
    }
}
