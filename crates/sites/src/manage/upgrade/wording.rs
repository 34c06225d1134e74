//! What a script's words suggest that it does. This is no parser: it only chooses what to look at.

use crate::Table;

/// Statements that may give rows other values.
const CHANGING: [&str; 9] =
    ["insert", "update", "merge", "replace", "copy", "type", "using", "rename", "drop"];
const WRITING: [&str; 5] = ["insert", "update", "delete", "merge", "replace"];
/// After these, a verb names an event or a right, or goes with `CREATE`.
const NOT_A_STATEMENT_AFTER: [&str; 7] = ["on", "or", "before", "after", "of", "grant", ","];

/// In lower case, with no comments and no quotes. A string's words count, as it may be a function's body.
pub(super) struct Wording(Vec<String>);

impl Wording {
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let lines = texts.into_iter().flat_map(|text| text.lines().chain([";"]));
        Self(lines.filter(|line| !line.trim_start().starts_with("--")).flat_map(tokens).collect())
    }

    /// Each token with the one before it.
    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let tokens = self.0.iter().map(String::as_str);
        std::iter::once(";").chain(tokens.clone()).zip(tokens)
    }

    /// It runs code whose text is not here.
    fn calls_functions(&self) -> bool {
        self.pairs().any(|pair| matches!(pair, (";", "select") | (_, "call" | "perform")))
    }

    pub fn writes_rows(&self) -> bool {
        self.calls_functions()
            || self
                .pairs()
                .any(|(before, word)| WRITING.contains(&word) && !NOT_A_STATEMENT_AFTER.contains(&before))
    }

    fn names(&self, table: &str) -> bool {
        let name = bare_name(table);
        name.is_empty() || self.0.windows(name.len()).any(|words| words == name)
    }

    /// Whether the table may get new keys or addresses, by a statement on it or by a cascade.
    pub fn may_change(&self, table: &Table) -> bool {
        let parents = table.shape.foreign_keys.iter().map(|reference| reference.parent.as_str());
        let changes = |(before, word): (&str, &str)| CHANGING.contains(&word) && before != "on";
        self.calls_functions()
            || (self.pairs().any(changes) && parents.chain([table.name()]).any(|name| self.names(name)))
    }

    /// For each insert into the table, whether it lists every column of the key. `None` if it has no list.
    pub fn inserts_with_keys(&self, table: &Table) -> Vec<Option<bool>> {
        let name = bare_name(table.name());
        let targets = (0..self.0.len()).filter(|&place| self.0[place] == "into").filter_map(|place| {
            let rest = &self.0[place + 1..];
            let is_qualified = rest.get(1).is_some_and(|token| token == ".");
            rest[if is_qualified { 2 } else { 0 }..].strip_prefix(&name[..])
        });
        let lists_key = |rest: &[String]| {
            let is_list = rest.first()? == "(" && rest.get(1)? != "select";
            let list = &rest[..rest.iter().position(|token| token == ")")?];
            let mut key = table.shape.key.iter().filter_map(|&place| table.shape.columns.get(place));
            is_list.then(|| key.all(|column| tokens(&column.name).iter().all(|word| list.contains(word))))
        };
        targets.map(lists_key).collect()
    }
}

fn bare_name(table: &str) -> Vec<String> {
    tokens(table.rsplit('.').next().unwrap_or(table))
}

fn tokens(text: &str) -> Vec<String> {
    let (mut tokens, mut is_in_word) = (Vec::<String>::new(), false);
    for letter in text.to_lowercase().chars() {
        let is_of_word = letter.is_alphanumeric() || letter == '_';
        match tokens.last_mut() {
            Some(word) if is_of_word && is_in_word => word.push(letter),
            _ if is_of_word || "(),.;".contains(letter) => tokens.push(letter.into()),
            _ => {}
        }
        is_in_word = is_of_word;
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_statement_counts_as_a_write() {
        for (text, writes) in [
            ("ALTER TABLE t ADD u int REFERENCES p ON DELETE CASCADE ON UPDATE CASCADE", false),
            ("-- update later\nCREATE OR REPLACE VIEW v AS SELECT 1; GRANT INSERT, UPDATE ON t TO r", false),
            ("ALTER TABLE t ADD u int;update\"t\" SET u = 1", true),
            ("SELECT backfill()", true),
        ] {
            assert_eq!(Wording::of([text]).writes_rows(), writes, "{text}");
        }
    }
}
