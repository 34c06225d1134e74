//! Splits a statement into tokens. What the server runs of a versioned comment counts as plain text.

use super::{ANSI_QUOTES, Context, NO_BACKSLASH_ESCAPES};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A keyword, a name with no quotes, or the digits of a number.
    Word(String),
    Quoted(String),
    Text(String),
    Symbol(char),
}

pub struct Lexer<'a> {
    rest: &'a str,
    context: Context<'a>,
    is_in_versioned_comment: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a str, context: Context<'a>) -> Self {
        Self { rest: sql, context, is_in_versioned_comment: false }
    }

    fn skip_past(&mut self, end: &str) {
        self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
    }

    fn skip_blanks_and_comments(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '\x0b');
            match self.rest.as_bytes() {
                [b'#', ..] | [b'-', b'-', ..=b' ', ..] | [b'-', b'-'] => self.skip_past("\n"),
                [b'*', b'/', ..] if self.is_in_versioned_comment => {
                    (self.rest, self.is_in_versioned_comment) = (&self.rest[2..], false)
                }
                [b'/', b'*', ..] => {
                    self.rest = &self.rest[2..];
                    match self.code_in_comment() {
                        Some(code) => (self.rest, self.is_in_versioned_comment) = (code, true),
                        None => self.skip_past("*/"),
                    }
                }
                _ => return,
            }
        }
    }

    /// What follows the version, if the server runs this comment.
    fn code_in_comment(&self) -> Option<&'a str> {
        let Context { is_mariadb, version, .. } = self.context;
        let own = self.rest.strip_prefix("M!").filter(|_| is_mariadb);
        let rest = own.or_else(|| self.rest.strip_prefix('!'))?;
        let digits = match rest.bytes().take_while(u8::is_ascii_digit).count() {
            ..=4 => return Some(rest),
            6.. if is_mariadb || rest[6..].starts_with(char::is_whitespace) => 6,
            _ => 5,
        };
        let wanted: u32 = rest[..digits].parse().ok()?;
        let is_for_mysql_alone = is_mariadb && own.is_none() && (50_700..100_000).contains(&wanted);
        (wanted <= version && !is_for_mysql_alone).then(|| &rest[digits..])
    }

    fn quoted(&mut self, quote: char, has_escapes: bool) -> String {
        let (mut text, mut chars) = (String::new(), self.rest[1..].chars());
        while let Some(c) = chars.next() {
            match c {
                _ if c == quote && !chars.as_str().starts_with(quote) => break,
                _ if c == quote => text.extend(chars.next()),
                '\\' if has_escapes => match chars.next() {
                    Some('0') => text.push('\0'),
                    Some('b') => text.push('\x08'),
                    Some('n') => text.push('\n'),
                    Some('r') => text.push('\r'),
                    Some('t') => text.push('\t'),
                    Some('Z') => text.push('\x1a'),
                    Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
                    other => text.extend(other),
                },
                _ => text.push(c),
            }
        }
        self.rest = chars.as_str();
        text
    }
}

impl Iterator for Lexer<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        self.skip_blanks_and_comments();
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '\u{80}'..);
        Some(match self.rest.chars().next()? {
            '`' => Token::Quoted(self.quoted('`', false)),
            '"' if self.context.has_mode(ANSI_QUOTES) => Token::Quoted(self.quoted('"', false)),
            quote @ ('\'' | '"') => {
                Token::Text(self.quoted(quote, !self.context.has_mode(NO_BACKSLASH_ESCAPES)))
            }
            first if is_in_word(first) => {
                let (word, rest) =
                    self.rest.split_at(self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()));
                self.rest = rest;
                Token::Word(word.into())
            }
            symbol => {
                self.rest = &self.rest[1..];
                Token::Symbol(symbol)
            }
        })
    }
}
