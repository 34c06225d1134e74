//! Takes the expressions out of a `CREATE INDEX` statement, which no pragma gives.

use super::quote_text;

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    follows_space: bool,
}

impl Token<'_> {
    fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// The identifier that it spells, if it can be one.
    fn name(&self) -> Option<String> {
        let inside = || self.text.get(1..self.text.len() - 1);
        match self.text.chars().next()? {
            '"' => Some(inside()?.replace("\"\"", "\"")),
            '`' => Some(inside()?.replace("``", "`")),
            '[' => Some(inside()?.to_owned()),
            first => (is_word(first) && !first.is_ascii_digit()).then(|| self.text.to_owned()),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

fn tokenize(mut sql: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut follows_space) = (Vec::new(), false);
    while let Some(first) = sql.chars().next() {
        let through =
            |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
        let (length, is_space) = match first {
            '-' if sql.starts_with("--") => (through(2, "\n"), true),
            '/' if sql.starts_with("/*") => (through(2, "*/"), true),
            '[' => (through(1, "]"), false),
            '\'' | '"' | '`' => {
                let mut end = through(1, &sql[..1]);
                while sql[end..].starts_with(first) {
                    end = through(end + 1, &sql[..1]);
                }
                (end, false)
            }
            '0'..='9' => (sql.find(|c| !is_word(c) && c != '.').unwrap_or(sql.len()), false),
            _ if is_word(first) => (sql.find(|c| !is_word(c)).unwrap_or(sql.len()), false),
            _ => (1, first.is_ascii_whitespace()),
        };
        if !is_space {
            tokens.push(Token { text: &sql[..length], follows_space });
        }
        (sql, follows_space) = (&sql[length..], is_space);
    }
    tokens
}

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

/// Whether an expression is sure to give a value, and the same one throughout a statement.
pub fn cannot_fail(expression: &str) -> bool {
    const HARMLESS_BEFORE_BRACKET: &str = "and or not in is case when then else cast coalesce ifnull nullif iif \
        lower upper trim ltrim rtrim substr length date time datetime julianday strftime unixepoch";
    tokenize(expression).windows(2).all(|pair| {
        let (token, next) = (pair[0], pair[1]);
        let is_call = token.name().is_some() && next.is("(");
        let is_json_arrow = token.is("-") && next.is(">");
        !is_json_arrow
            && !["regexp", "match", "escape"].iter().any(|operator| token.is(operator))
            && (!is_call || HARMLESS_BEFORE_BRACKET.split(' ').any(|word| token.is(word)))
    })
}

/// Whether a `CREATE VIRTUAL TABLE` statement sets this option.
pub fn has_option(sql: &str, option: &str) -> bool {
    tokenize(sql).windows(2).any(|pair| pair[0].is(option) && pair[1].is("="))
}

/// Whether these keywords or signs come in a row, outside strings and comments.
pub fn has_words(sql: &str, words: &[&str]) -> bool {
    tokenize(sql).windows(words.len()).any(|run| run.iter().zip(words).all(|(token, word)| token.is(word)))
}

/// The tables that the statements of a `CREATE TRIGGER` write to.
pub fn written_tables(sql: &str) -> Vec<String> {
    let tokens = tokenize(sql);
    let target = |statement: &[Token]| {
        let verb = statement.first()?;
        let place = if verb.is("insert") || verb.is("replace") {
            statement.iter().position(|token| token.is("into"))? + 1
        } else if verb.is("update") {
            if statement.get(1)?.is("or") { 3 } else { 1 }
        } else {
            verb.is("delete").then_some(2)?
        };
        let table = statement.get(place)?;
        Some(table.name().unwrap_or_else(|| table.text.trim_matches('\'').into()))
    };
    tokens.split(|token| token.is(";") || token.is("begin")).filter_map(target).collect()
}

/// A column's default as an expression, if a trigger can work it out too.
pub fn plain_default(sql: &str) -> Option<String> {
    const KEYWORDS: [&str; 6] =
        ["null", "true", "false", "current_time", "current_date", "current_timestamp"];
    match tokenize(sql).as_slice() {
        [word] if !KEYWORDS.iter().any(|keyword| word.is(keyword)) => {
            Some(word.name().map_or_else(|| word.text.to_owned(), |text| quote_text(&text)))
        }
        _ if !cannot_fail(sql) => None,
        tokens => {
            let spaced =
                |token: &Token| format!("{}{}", if token.follows_space { " " } else { "" }, token.text);
            Some(tokens.iter().map(spaced).collect())
        }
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
    fn a_trigger_names_the_tables_that_it_writes() {
        let sql = r#"CREATE TRIGGER x AFTER UPDATE OF a ON t BEGIN INSERT OR IGNORE INTO "a;b" SELECT ';' FROM t;
            SELECT 1; UPDATE OR FAIL [c] SET a = 1; DELETE FROM 'd'; update e set a = 2; END"#;
        assert_eq!(written_tables(sql), ["a;b", "c", "d", "e"]);
    }

    #[test]
    fn a_word_as_a_default_is_a_string() {
        let defaults = ["abc", "\"a'b\"", "-1", "x'00'", "TRUE", "random()"].map(plain_default);
        let expected = [Some("'abc'"), Some("'a''b'"), Some("-1"), Some("x'00'"), Some("TRUE"), None];
        assert_eq!(defaults.each_ref().map(Option::as_deref), expected);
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
