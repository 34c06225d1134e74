//! What can be told from the words of SQLite's SQL, with no parser.

use super::quote_text;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub follows_space: bool,
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// The identifier that it spells, if it can be one.
    pub fn name(&self) -> Option<String> {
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

pub fn tokenize(mut sql: &str) -> Vec<Token<'_>> {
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
}
