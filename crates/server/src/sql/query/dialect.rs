//! Puts what Oracle's and PostgreSQL's users write into SQLite's words. Each token keeps its place in
//! the user's text, for errors to point at.

use std::fmt::Write;

use rowcast_model::quote_identifier;

use super::functions::cast_to;
use super::views::view_named;
use crate::sql::error::Result;
use crate::sql::syntax::{Cursor, Kind, Token};

/// Words that stand for a call with no arguments.
const BARE_CALLS: [(&str, &str); 8] = [
    ("SYSDATE", "NOW"),
    ("SYSTIMESTAMP", "NOW"),
    ("CURRENT_TIMESTAMP", "NOW"),
    ("USER", "CURRENT_USER"),
    ("CURRENT_USER", "CURRENT_USER"),
    ("SESSION_USER", "CURRENT_USER"),
    ("CURRENT_CATALOG", "CURRENT_DATABASE"),
    ("CURRENT_SCHEMA", "CURRENT_SCHEMA"),
];

pub fn translate(tokens: &[Token]) -> Result<Vec<Token>> {
    let mut cursor = Cursor::new(tokens, true);
    let mut translation = Translation::default();
    while let Some(token) = cursor.advance() {
        translation.take(token, &mut cursor)?;
    }
    Ok(translation.tokens)
}

#[derive(Default)]
struct Translation {
    tokens: Vec<Token>,
    /// Where each open parenthesis is.
    open: Vec<usize>,
    /// Where the last operand begins: a value, a dotted name, a call or a parenthesis.
    operand: usize,
}

impl Translation {
    fn take(&mut self, token: &Token, cursor: &mut Cursor) -> Result<()> {
        let word = |text: &str| Token { kind: Kind::Word(text.into()), ..token.clone() };
        let symbol =
            |text| Token { kind: Kind::Symbol(text), span: token.span.end..token.span.end, ..token.clone() };
        let follows = |previous: &[&str]| self.tokens.last().is_some_and(|last| last.is_any(previous));
        let bare_call = BARE_CALLS.into_iter().find(|(name, _)| token.is(name) && !follows(&["AS", "."]));
        if (token.is_named("SYS") || token.is_named("PG_CATALOG")) && cursor.eat(".") {
            return Ok(());
        } else if let Some(view) = token.name().and_then(view_for_alias) {
            self.push(word(view));
        } else if let Some((_, function)) = bare_call {
            cursor.eat("( )");
            [word(function), symbol("("), symbol(")")].into_iter().for_each(|token| self.push(token));
        } else if token.is("::") {
            let start = self.operand.min(self.tokens.len());
            let place = self.tokens.get(start).unwrap_or(token).span.start;
            let function = Token { span: place..place, ..word(cast_to(cursor.type_name()?)) };
            self.tokens.splice(start..start, [function, Token { span: place..place, ..symbol("(") }]);
            self.tokens.push(symbol(")"));
        } else if let Some(cast) = self.open_cast().filter(|_| token.is("AS")) {
            cast.kind = Kind::Word(cast_to(cursor.type_name()?).into());
        } else if token.is("FETCH") && cursor.eat_any(&["FIRST", "NEXT"]).is_some() {
            self.push(word("LIMIT"));
            self.tokens.extend(cursor.advance().cloned());
            cursor.choose(&["ROWS ONLY", "ROW ONLY"], "FETCH FIRST 10 ROWS ONLY")?;
        } else if token.is("MINUS") {
            self.push(word("EXCEPT"));
        } else if token.is("NVL") {
            self.push(word("IFNULL"));
        } else {
            self.push(token.clone());
        }
        Ok(())
    }

    /// The word `CAST`, if the innermost open parenthesis is its own.
    fn open_cast(&mut self) -> Option<&mut Token> {
        self.tokens.get_mut(self.open.last()?.checked_sub(1)?).filter(|token| token.is("CAST"))
    }

    fn push(&mut self, token: Token) {
        let index = self.tokens.len();
        if token.is("(") {
            self.open.push(index);
        } else if token.is(")") {
            let open = self.open.pop().unwrap_or(index);
            let function = open.checked_sub(1).and_then(|before| self.tokens.get(before)?.name());
            self.operand = open - usize::from(function.and_then(super::functions::returns).is_some());
        } else if !token.is(".") && !self.tokens.last().is_some_and(|last| last.is(".")) {
            self.operand = index;
        }
        self.tokens.push(token);
    }
}

/// `V$NAME` for `V_$NAME`, `GV$NAME` and `GV_$NAME`.
fn view_for_alias(name: &str) -> Option<&'static str> {
    let (prefix, rest) = name.split_once('$')?;
    let is_alias = ["V_", "GV", "GV_"].iter().any(|known| known.eq_ignore_ascii_case(prefix));
    view_named(&format!("V${rest}")).filter(|_| is_alias).map(|view| view.name)
}

/// The text for SQLite, and where in it each token begins.
pub fn render(tokens: &[Token]) -> (String, Vec<usize>) {
    let mut sql = String::new();
    let mut starts = Vec::new();
    let mut previous: Option<&Token> = None;
    for token in tokens {
        // A column with no alias is named by its text, so the user's spacing is kept.
        let is_symbol = |token: &Token| matches!(token.kind, Kind::Symbol(_));
        let needs_space = |previous: &Token| {
            (previous.span.end < token.span.start && !token.is(")"))
                || !(is_symbol(previous) || is_symbol(token))
        };
        if previous.is_some_and(needs_space) {
            sql.push(' ');
        }
        starts.push(sql.len());
        let _ = match &token.kind {
            Kind::Word(text) | Kind::Number(text) => write!(sql, "{text}"),
            Kind::QuotedName(name) => write!(sql, "{}", quote_identifier(name)),
            Kind::Text(text) => write!(sql, "'{}'", text.replace('\'', "''")),
            Kind::Parameter(number) => write!(sql, "?{number}"),
            Kind::Symbol(symbol) => write!(sql, "{symbol}"),
            Kind::Terminator => Ok(()),
        };
        previous = Some(token);
    }
    (sql, starts)
}
