//! Just enough of Firebird's SQL to tell words from strings and comments.

use crate::names::is_unquotable;

/// The names and numbers in SQL, without comments, strings and punctuation. Unquoted ones are in upper case.
pub fn words(mut sql: &str) -> Vec<String> {
    let mut words = Vec::new();
    while !sql.is_empty() {
        let (token, rest) = sql.split_at(token_length(sql));
        if let Some(quoted) = token.strip_prefix('"') {
            words.push(quoted.strip_suffix('"').unwrap_or(quoted).replace("\"\"", "\""));
        } else if token.starts_with(is_in_word) {
            words.push(token.to_ascii_uppercase());
        }
        sql = rest;
    }
    words
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Of the word, string, quoted name, comment or other character that SQL starts with.
pub fn token_length(sql: &str) -> usize {
    let through =
        |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
    let mut chars = sql.chars();
    match (chars.next(), chars.next(), chars.next()) {
        (Some('-'), Some('-'), _) => through(2, "\n"),
        (Some('/'), Some('*'), _) => through(2, "*/"),
        (Some('q' | 'Q'), Some('\''), Some(open)) => {
            let close = "([{<".find(open).map_or(open, |place| char::from(b")]}>"[place]));
            through(2 + open.len_utf8(), &format!("{close}'"))
        }
        (Some('\'' | '"'), ..) => {
            let (quote, mut end) = (&sql[..1], 0);
            while sql[end..].starts_with(quote) {
                end = through(end + 1, quote);
            }
            end
        }
        (Some(first), ..) if is_in_word(first) => sql.find(|c| !is_in_word(c)).unwrap_or(sql.len()),
        (first, ..) => first.map_or(0, char::len_utf8),
    }
}

/// Without the quotes that its names do not need.
pub fn unquoted(mut sql: &str) -> String {
    let mut bare = String::with_capacity(sql.len());
    while !sql.is_empty() {
        let (token, rest) = sql.split_at(token_length(sql));
        let name = token.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        bare += name.filter(|name| is_unquotable(name)).unwrap_or(token);
        sql = rest;
    }
    bare
}
