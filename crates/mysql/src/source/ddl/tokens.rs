//! A cursor over tokens. Cloning it is cheap.

use rowcast_model::TableName;

use super::Context;
use super::lexer::{Lexer, Token};

#[derive(Clone)]
pub struct Tokens<'a> {
    rest: &'a [Token],
    pub context: Context<'a>,
}

impl Token {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }
}

impl<'a> Tokens<'a> {
    /// Splits as much of a statement as is worth reading: of one that changes rows, just past its table's name.
    pub fn lex(sql: &str, context: Context<'_>) -> Vec<Token> {
        let mut lexer = Lexer::new(sql, context);
        let mut tokens = Vec::from_iter(lexer.next());
        let changes_rows = ["INSERT", "REPLACE", "UPDATE", "DELETE"]
            .iter()
            .any(|word| tokens.iter().any(|own| own.is(word)));
        tokens.extend(lexer.take(if changes_rows { 5 } else { usize::MAX }));
        tokens.pop_if(|last| *last == Token::Symbol(';'));
        tokens
    }

    pub fn new(tokens: &'a [Token], context: Context<'a>) -> Self {
        Self { rest: tokens, context }
    }

    pub(super) fn all(&self) -> &'a [Token] {
        self.rest
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub(super) fn take(&mut self) -> Option<&'a Token> {
        self.rest.split_off_first()
    }

    /// Whether these keywords, with spaces between them, come next.
    pub(super) fn sees(&self, keywords: &str) -> bool {
        keywords.split(' ').enumerate().all(|(at, word)| self.rest.get(at).is_some_and(|own| own.is(word)))
    }

    pub(super) fn sees_any(&self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.sees(keywords))
    }

    pub(super) fn eat(&mut self, keywords: &str) -> bool {
        let is_next = self.sees(keywords);
        if is_next {
            self.rest = &self.rest[keywords.split(' ').count()..];
        }
        is_next
    }

    pub(super) fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.eat(keywords))
    }

    pub(super) fn eat_symbol(&mut self, symbol: char) -> bool {
        self.rest.first() == Some(&Token::Symbol(symbol)) && self.take().is_some()
    }

    /// In lower case.
    pub(super) fn keyword(&mut self) -> Option<String> {
        match self.take()? {
            Token::Word(word) => Some(word.to_ascii_lowercase()),
            _ => None,
        }
    }

    pub(super) fn name(&mut self) -> Option<String> {
        match self.take()? {
            Token::Word(name) | Token::Quoted(name) => Some(name.clone()),
            _ => None,
        }
    }

    /// What follows an option's name, in lower case.
    pub(super) fn setting(&mut self) -> Option<String> {
        self.eat_symbol('=');
        match self.take()? {
            Token::Word(name) | Token::Quoted(name) | Token::Text(name) => Some(name.to_ascii_lowercase()),
            Token::Symbol(_) => None,
        }
    }

    pub(super) fn stored_name(&mut self) -> Option<String> {
        self.name().map(|name| if self.context.folds_names { name.to_lowercase() } else { name })
    }

    pub(super) fn table_name(&mut self) -> Option<TableName> {
        self.table_name_in(self.context.database)
    }

    pub(super) fn table_name_in(&mut self, database: &str) -> Option<TableName> {
        self.eat_symbol('.');
        let first = self.stored_name()?;
        if self.eat_symbol('.') {
            return Some(TableName::new(first, self.stored_name()?));
        }
        Some(TableName::new(
            if self.context.folds_names { database.to_lowercase() } else { database.into() },
            first,
        ))
    }

    /// What is inside the brackets that come next. It takes nothing if none do.
    pub(super) fn group(&mut self) -> Option<Self> {
        let inner = self.rest.strip_prefix(&[Token::Symbol('(')])?;
        let mut depth = 1;
        let end = inner.iter().position(|token| {
            depth += i32::from(*token == Token::Symbol('(')) - i32::from(*token == Token::Symbol(')'));
            depth == 0
        })?;
        self.rest = &inner[end + 1..];
        Some(Self { rest: &inner[..end], ..*self })
    }

    /// Passes over one token, or a pair of brackets.
    pub(super) fn skip(&mut self) {
        if self.group().is_none() {
            self.take();
        }
    }

    /// Goes on to just after these keywords, outside all brackets. Says whether they were found.
    pub(super) fn skip_past(&mut self, keywords: &str) -> bool {
        while !self.is_at_end() {
            if self.eat(keywords) {
                return true;
            }
            self.skip();
        }
        false
    }

    pub(super) fn has(&self, keywords: &str) -> bool {
        self.clone().skip_past(keywords)
    }

    /// The parts between the commas that are outside all brackets.
    pub(super) fn split(mut self) -> Vec<Self> {
        let mut parts = Vec::new();
        while !self.is_at_end() {
            let start = self.rest;
            while self.rest.first().is_some_and(|token| *token != Token::Symbol(',')) {
                self.skip();
            }
            parts.push(Self { rest: &start[..start.len() - self.rest.len()], ..self });
            self.take();
        }
        parts
    }

    /// Passes over MariaDB's limit on waiting for a lock.
    pub(super) fn skip_wait(&mut self) {
        if !self.eat("NOWAIT") && self.eat("WAIT") {
            self.take();
        }
    }
}
