//! Splits SQL text into tokens. Its errors quote nothing, as any piece may be a password.

use std::ops::Range;

use crate::sql::error::{Result, SqlError, State};

pub const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 100_000;
pub const MAX_PARAMETERS: usize = 1000;

const SYMBOLS: [&str; 27] = [
    "=>", ":=", "::", "||", "<=", ">=", "<>", "!=", "==", "<<", ">>", "(", ")", ",", ".", "+", "-", "*", "/",
    "%", "=", "<", ">", "&", "|", "~", "!~",
];

#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    Word(String),
    QuotedName(String),
    Text(String),
    Number(String),
    /// Counts from 1.
    Parameter(usize),
    Symbol(&'static str),
    /// A semicolon, or a slash alone on its line.
    Terminator,
}

#[derive(Clone)]
pub struct Token {
    pub kind: Kind,
    pub span: Range<usize>,
    pub begins_line: bool,
}

impl Token {
    /// Whether this is that keyword or symbol.
    pub fn is(&self, expected: &str) -> bool {
        match &self.kind {
            Kind::Word(word) => word.eq_ignore_ascii_case(expected),
            Kind::Symbol(symbol) => *symbol == expected,
            _ => false,
        }
    }

    pub fn is_any(&self, expected: &[&str]) -> bool {
        expected.iter().any(|word| self.is(word))
    }

    pub fn name(&self) -> Option<&str> {
        match &self.kind {
            Kind::Word(name) | Kind::QuotedName(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_named(&self, expected: &str) -> bool {
        self.name().is_some_and(|name| name.eq_ignore_ascii_case(expected))
    }
}

pub fn tokenize(text: &str) -> Result<Vec<Token>> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(too_large("1 MB"));
    }
    if let Some(offset) = text.find('\0') {
        return Err(SqlError::new(State::ENCODING, "the text holds a NUL character", "remove it").at(offset));
    }
    let mut lexer = Lexer { rest: text };
    let mut tokens: Vec<Token> = Vec::new();
    loop {
        let offset = |lexer: &Lexer| text.len() - lexer.rest.len();
        let has_new_line = lexer.skip_blanks().map_err(|error| error.at(offset(&lexer)))?;
        let (start, begins_line) = (offset(&lexer), has_new_line || tokens.is_empty());
        let Some(kind) = lexer.token(begins_line).map_err(|error| error.at(start))? else {
            return Ok(tokens);
        };
        if tokens.len() == MAX_TOKENS {
            return Err(too_large("100000 words and symbols"));
        }
        tokens.push(Token { kind, span: start..offset(&lexer), begins_line });
    }
}

fn too_large(limit: &str) -> SqlError {
    SqlError::new(State::LIMIT, format!("the SQL text is longer than {limit}"), "send it in several parts")
}

fn unclosed(what: &str, closer: &str) -> SqlError {
    SqlError::new(State::SYNTAX, format!("this {what} is not closed"), format!("end it with {closer}"))
}

fn is_word_start(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || "_$#".contains(c)
}

struct Lexer<'a> {
    rest: &'a str,
}

impl<'a> Lexer<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// Skips white space and comments, and tells whether a line ended among them.
    fn skip_blanks(&mut self) -> Result<bool> {
        let mut has_new_line = false;
        loop {
            has_new_line |= self.take_while(|c| c.is_whitespace() || c == '\u{feff}').contains(['\n', '\r']);
            if self.eat("--") {
                self.take_while(|c| c != '\n' && c != '\r');
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or_else(|| unclosed("comment", "*/"))?.1;
            } else {
                return Ok(has_new_line);
            }
        }
    }

    fn token(&mut self, begins_line: bool) -> Result<Option<Kind>> {
        let Some(first) = self.rest.chars().next() else { return Ok(None) };
        let second_is_digit = self.rest.chars().nth(1).is_some_and(|c| c.is_ascii_digit());
        Ok(Some(if self.eat(";") || (begins_line && self.eat_lone_slash()) {
            Kind::Terminator
        } else if self.eat("'") {
            Kind::Text(self.quoted('\'', false).ok_or_else(|| unclosed("string", "a single quote"))??)
        } else if self.eat("E'") || self.eat("e'") {
            Kind::Text(self.quoted('\'', true).ok_or_else(|| unclosed("string", "a single quote"))??)
        } else if self.eat("\"") {
            Kind::QuotedName(self.quoted('"', false).ok_or_else(|| unclosed("name", "a double quote"))??)
        } else if first.is_ascii_digit() || (first == '.' && second_is_digit) {
            Kind::Number(self.number())
        } else if is_word_start(first) {
            Kind::Word(self.take_while(is_word_part).into())
        } else if self.eat("$") {
            if second_is_digit { self.parameter()? } else { self.dollar_quoted()? }
        } else {
            let fix = match first {
                '?' | ':' => "write parameters as $1, $2 and so on",
                '‘' | '’' | '“' | '”' | '`' => {
                    "put strings in straight single quotes, and names in double"
                }
                _ => "remove it, or put it in quotes",
            };
            let symbol = SYMBOLS.into_iter().find(|symbol| self.eat(symbol));
            Kind::Symbol(symbol.ok_or_else(|| SqlError::new(State::SYNTAX, "unexpected character", fix))?)
        }))
    }

    fn eat_lone_slash(&mut self) -> bool {
        let line_rest = self.rest.strip_prefix('/').map(|rest| rest.trim_start_matches([' ', '\t', '\r']));
        line_rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('\n')) && self.eat("/")
    }

    /// `None` if the closing quote is missing.
    fn quoted(&mut self, quote: char, has_escapes: bool) -> Option<Result<String>> {
        let mut text = String::new();
        loop {
            text.push(match self.next_char()? {
                c if c == quote && self.rest.starts_with(quote) => self.next_char()?,
                c if c == quote => return Some(Ok(text)),
                '\\' if has_escapes => match self.next_char()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    c if c.is_ascii_alphanumeric() => {
                        let message = "this string holds an escape that is not supported";
                        return Some(Err(SqlError::new(
                            State::SYNTAX,
                            message,
                            "write the character itself",
                        )));
                    }
                    c => c,
                },
                c => c,
            });
        }
    }

    /// Takes letters that follow too, so that `12ab` is one bad number and not a number and a name.
    fn number(&mut self) -> String {
        let mut number = self.take_while(|c| is_word_part(c) || c == '.').to_string();
        if number.ends_with(['e', 'E']) && self.rest.starts_with(['+', '-']) {
            number.extend(self.next_char());
            number += self.take_while(|c| c.is_ascii_digit());
        }
        number
    }

    fn parameter(&mut self) -> Result<Kind> {
        match self.take_while(|c| c.is_ascii_digit()).parse() {
            Ok(number @ 1..=MAX_PARAMETERS) => Ok(Kind::Parameter(number)),
            _ => Err(SqlError::new(
                State::NO_PARAMETER,
                "there is no such parameter",
                format!("number parameters from $1 to ${MAX_PARAMETERS}"),
            )),
        }
    }

    fn dollar_quoted(&mut self) -> Result<Kind> {
        let closer = format!("${}$", self.take_while(|c| c.is_alphanumeric() || c == '_'));
        let body = self.rest.strip_prefix('$').and_then(|body| body.split_once(&closer));
        let (text, rest) = body.ok_or_else(|| unclosed("dollar-quoted string", "the tag that began it"))?;
        self.rest = rest;
        Ok(Kind::Text(text.into()))
    }
}
