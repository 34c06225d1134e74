//! Takes the expressions out of a `CREATE INDEX` statement, which no pragma gives.

use super::quote_text;
use super::words::{Token, tokenize};

#[derive(Debug, Default, PartialEq)]
pub struct IndexSql {
    pub terms: Vec<String>,
    pub predicate: Option<String>,
    /// Indexes into the `columns` given to `parse`.
    pub used_columns: Vec<usize>,
}

impl IndexSql {
    pub fn parse(sql: &str, columns: &[&str]) -> Option<Self> {
        let tokens = tokenize(sql);
        let mut index = Self::default();
        let mut start = tokens.iter().position(|token| token.is("("))? + 1;
        let mut depth = 0;
        for (at, token) in tokens.iter().enumerate().skip(start) {
            match token.text {
                "(" => depth += 1,
                ")" if depth > 0 => depth -= 1,
                "," | ")" if depth == 0 => {
                    let term = match &tokens[start..at] {
                        [term @ .., last] if !term.is_empty() && (last.is("asc") || last.is("desc")) => term,
                        term => term,
                    };
                    let term = index.render(term, columns);
                    index.terms.push(term);
                    start = at + 1;
                    if token.is(")") {
                        break;
                    }
                }
                _ => {}
            }
        }
        if let [keyword, predicate @ ..] = &tokens[start..]
            && keyword.is("where")
        {
            index.predicate = Some(index.render(predicate, columns));
        }
        Some(index)
    }

    /// Writes an expression so that it means the same under any table alias, on any connection.
    fn render(&mut self, tokens: &[Token], columns: &[&str]) -> String {
        let mut sql = String::new();
        let is_qualifier =
            |at: usize| tokens[at].name().is_some() && tokens.get(at + 1).is_some_and(|t| t.is("."));
        for (at, token) in tokens.iter().enumerate() {
            if token.follows_space && !sql.is_empty() {
                sql.push(' ');
            }
            if is_qualifier(at) || (at > 0 && is_qualifier(at - 1)) {
                continue;
            }
            let is_value = !tokens.get(at + 1).is_some_and(|next| next.is("("))
                && !(at > 0 && (tokens[at - 1].is("collate") || tokens[at - 1].is("as")));
            let name = token.name().filter(|_| is_value);
            let column =
                name.as_ref().and_then(|name| columns.iter().position(|c| c.eq_ignore_ascii_case(name)));
            self.used_columns.extend(column.filter(|column| !self.used_columns.contains(column)));
            match name {
                // Many connections take double quotes for a string in an index, but not in a trigger.
                Some(text) if column.is_none() && token.text.starts_with('"') => sql += &quote_text(&text),
                _ => sql += token.text,
            }
        }
        sql
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_and_predicate_are_found_among_quotes_and_comments() {
        let sql = r#"CREATE UNIQUE INDEX "i(" ON [t,] (substr("A", 1, 2) DESC, /* ) */ b || ','')' -- (
            ) WHERE main.t.c > 1.5 AND b <> "gone""#;
        let expected = IndexSql {
            terms: vec![r#"substr("A", 1, 2)"#.into(), "b || ','')'".into()],
            predicate: Some("c > 1.5 AND b <> 'gone'".into()),
            used_columns: vec![0, 1, 2],
        };
        assert_eq!(IndexSql::parse(sql, &["a", "b", "c", "substr"]), Some(expected));
    }

    #[test]
    fn any_text_gives_at_most_one_term_for_each_separator() {
        let mut rng = fastrand::Rng::with_seed(3);
        let alphabet: Vec<char> = "(),.'\"`[]-/* \naé1".chars().collect();
        for _ in 0..20_000 {
            let sql: String = (0..rng.usize(..16)).filter_map(|_| rng.choice(&alphabet)).collect();
            let terms = IndexSql::parse(&sql, &["a"]).map_or(0, |index| index.terms.len());
            assert!(terms <= sql.matches([',', ')']).count(), "{sql}");
        }
    }
}
