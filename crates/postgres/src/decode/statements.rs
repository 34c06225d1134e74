//! Finds one DDL statement in a query that may hold many, so that the others go no further.

/// Words that may stand between a verb and the kind of object.
const MODIFIERS: [&str; 9] =
    ["OR", "REPLACE", "UNIQUE", "UNLOGGED", "TEMP", "TEMPORARY", "GLOBAL", "LOCAL", "RECURSIVE"];

pub struct Statement {
    text: String,
    /// Upper case, and outside strings and comments.
    words: Vec<String>,
}

impl Statement {
    fn is_a(&self, command: &str) -> bool {
        let mut words = self.words.iter().map(String::as_str).filter(|word| !MODIFIERS.contains(word));
        match command {
            "SELECT INTO" => {
                words.next().is_some_and(|verb| verb == "SELECT" || verb == "WITH")
                    && words.any(|word| word == "INTO")
            }
            _ => command.split(' ').take(2).all(|expected| words.next() == Some(expected)),
        }
    }
}

/// The statement that was the `ordinal`th `command` to run, and concerns the object `name`.
pub fn pick<'a>(
    statements: &'a [Statement],
    command: &str,
    ordinal: usize,
    name: Option<&str>,
) -> Option<&'a str> {
    let candidates: Vec<_> = statements.iter().filter(|statement| statement.is_a(command)).collect();
    let name = name.map(str::to_uppercase);
    let mentions = |statement: &&&Statement| name.as_ref().is_none_or(|name| statement.words.contains(name));
    // A rollback also undoes the count.
    let count_holds =
        !statements.iter().any(|statement| statement.is_a("ROLLBACK") || statement.is_a("ABORT"));
    let mentioning: Vec<_> = candidates.iter().filter(mentions).collect();
    let picked = match (candidates.as_slice(), mentioning.as_slice()) {
        ([only], _) => only,
        _ if count_holds => candidates.get(ordinal)?,
        (_, [only]) => only,
        _ => return None,
    };
    Some(&picked.text)
}

pub fn split(query: &str) -> Vec<Statement> {
    let (mut statements, mut words) = (Vec::new(), Vec::new());
    let (mut at, mut depth, mut span) = (0, 0_usize, None);
    loop {
        let rest = &query[at..];
        if rest.is_empty() || (rest.starts_with(';') && depth == 0) {
            let text = span.take().map(|(start, end)| query[start..end].to_owned());
            statements.extend(text.map(|text| Statement { text, words: std::mem::take(&mut words) }));
            if rest.is_empty() {
                return statements;
            }
            at += 1;
            continue;
        }
        let (length, token) = next_token(rest);
        match token {
            Token::Word => words.push(rest[..length].trim_matches('"').replace("\"\"", "\"").to_uppercase()),
            Token::Other if rest.starts_with('(') => depth += 1,
            Token::Other if rest.starts_with(')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        if token != Token::Blank {
            span.get_or_insert((at, at)).1 = at + length;
        }
        at += length;
    }
}

#[derive(PartialEq)]
enum Token {
    Blank,
    Word,
    Other,
}

fn next_token(text: &str) -> (usize, Token) {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || !c.is_ascii();
    let length_while = |from: usize, test: &dyn Fn(char) -> bool| {
        text[from..].find(|c| !test(c)).map_or(text.len(), |end| from + end)
    };
    match text.as_bytes() {
        [b'-', b'-', ..] => (length_while(0, &|c| c != '\n'), Token::Blank),
        [b'/', b'*', ..] => (comment_length(text.as_bytes()), Token::Blank),
        [b'\'', ..] => (quoted_length(text.as_bytes(), 0, false), Token::Other),
        [b'e' | b'E', b'\'', ..] => (quoted_length(text.as_bytes(), 1, true), Token::Other),
        [b'"', ..] => (quoted_length(text.as_bytes(), 0, false), Token::Word),
        [b'$', ..] => match length_while(1, &is_word) {
            end if text[end..].starts_with('$') => {
                let (tag, body) = text.split_at(end + 1);
                (body.find(tag).map_or(text.len(), |inside| inside + 2 * tag.len()), Token::Other)
            }
            end => (end, Token::Other),
        },
        [first, ..] if first.is_ascii_whitespace() => (1, Token::Blank),
        _ if text.starts_with(is_word) => (length_while(0, &|c| is_word(c) || c == '$'), Token::Word),
        _ => (1, Token::Other),
    }
}

fn quoted_length(text: &[u8], opening: usize, has_escapes: bool) -> usize {
    let (quote, mut at) = (text[opening], opening + 1);
    while at < text.len() {
        match text[at] {
            b'\\' if has_escapes => at += 2,
            byte if byte == quote && text.get(at + 1) == Some(&quote) => at += 2,
            byte if byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    text.len()
}

fn comment_length(text: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        (depth, at) = match &text[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_found_among_strings_and_comments() {
        let statements = split(
            "/* a; /* b; */ */ CREATE TEMP TABLE a (x text DEFAULT E'\\';'); -- c;\n\
             DO $x$ BEGIN CREATE TABLE n (); END $x$; CREATE UNIQUE INDEX ON a (x);\n\
             create table \"b;\"\"\" (y text DEFAULT ';''') ; CREATE ROLE r PASSWORD 'p'",
        );
        assert_eq!(statements.len(), 5);
        assert_eq!(
            pick(&statements, "CREATE TABLE", 1, None),
            Some("create table \"b;\"\"\" (y text DEFAULT ';''')")
        );
        assert_eq!(pick(&statements, "CREATE INDEX", 0, None), Some("CREATE UNIQUE INDEX ON a (x)"));
        assert_eq!(pick(&statements, "ALTER TABLE", 0, None), None);
    }

    #[test]
    fn after_a_rollback_only_a_name_can_tell() {
        let statements = split("BEGIN; DROP TABLE a; ROLLBACK; DROP TABLE b; DROP TABLE IF EXISTS a");
        assert_eq!(pick(&statements, "DROP TABLE", 0, Some("b")), Some("DROP TABLE b"));
        assert_eq!(pick(&statements, "DROP TABLE", 1, Some("a")), None);
    }

    #[test]
    fn any_text_splits_into_parts_of_itself() {
        let mut rng = fastrand::Rng::with_seed(5);
        let alphabet: Vec<char> = "'\"$;()/*-\\eé \n".chars().collect();
        for _ in 0..20_000 {
            let query: String = (0..rng.usize(..14)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
            assert!(split(&query).iter().all(|statement| query.contains(&statement.text)));
        }
    }
}
