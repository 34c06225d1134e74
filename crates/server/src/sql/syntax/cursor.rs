use rowcast_model::Identifier;

use super::lexer::{Kind, Token};
use crate::sql::error::{Result, SqlError, State, shortened, suggestion};
use crate::sql::value::Type;

/// The parser's place among the tokens.
#[derive(Clone)]
pub struct Cursor<'a> {
    pub rest: &'a [Token],
    end: usize,
    hides_tokens: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(tokens: &'a [Token], hides_tokens: bool) -> Self {
        Self { rest: tokens, end: tokens.last().map_or(0, |token| token.span.end), hides_tokens }
    }

    pub fn offset(&self) -> usize {
        self.rest.first().map_or(self.end, |token| token.span.start)
    }

    pub fn peek(&self) -> Option<&'a Token> {
        self.rest.first()
    }

    pub fn advance(&mut self) -> Option<&'a Token> {
        self.rest.split_off_first()
    }

    pub fn is_at_statement_end(&self) -> bool {
        self.peek().is_none_or(|token| token.kind == Kind::Terminator)
    }

    pub fn rest_of_statement(&mut self) -> &'a [Token] {
        let length = self.rest.iter().take_while(|token| token.kind != Kind::Terminator).count();
        self.rest.split_off(..length).unwrap_or_default()
    }

    /// Takes the keywords and symbols of `phrase`, which spaces separate, if all of them follow.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let mut ahead = self.clone();
        let follows = phrase.split(' ').all(|word| ahead.advance().is_some_and(|token| token.is(word)));
        if follows {
            *self = ahead;
        }
        follows
    }

    pub fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    /// `form` shows how the statement is written.
    pub fn expect(&mut self, phrase: &'static str, form: &str) -> Result<()> {
        phrase.split(' ').try_for_each(|word| self.choose(&[word], form).map(drop))
    }

    pub fn choose(&mut self, choices: &[&'static str], form: &str) -> Result<&'static str> {
        self.eat_any(choices).ok_or_else(|| {
            let shown =
                |choice: &&str| if choice.len() == 1 { format!("\"{choice}\"") } else { (*choice).into() };
            let expected = choices.iter().map(shown).collect::<Vec<String>>().join(" or ");
            self.unexpected(&expected, self.suggest(choices).unwrap_or_else(|| format!("write {form}")))
        })
    }

    pub fn suggest(&self, keywords: &[&str]) -> Option<String> {
        suggestion(self.peek()?.name()?, keywords.iter().copied().filter(|keyword| keyword.len() > 1))
    }

    pub fn identifier(&mut self, what: &str, form: &str) -> Result<Identifier> {
        let identifier = match self.peek().map(|token| &token.kind) {
            Some(Kind::Word(text)) => Identifier { text: text.clone(), quoted: false },
            Some(Kind::QuotedName(text)) if !text.is_empty() => {
                Identifier { text: text.clone(), quoted: true }
            }
            _ => return Err(self.unexpected(what, format!("write {form}"))),
        };
        self.advance();
        Ok(identifier)
    }

    /// The name of a type, such as `character varying(64)`.
    pub fn type_name(&mut self) -> Result<Type> {
        self.eat("PG_CATALOG .");
        let kind = self.peek().and_then(Token::name).and_then(Type::named);
        let fix = "cast to VARCHAR, BIGINT, DOUBLE PRECISION, BOOLEAN or TIMESTAMP";
        let kind = kind.ok_or_else(|| self.unexpected("a type", fix))?;
        self.advance();
        self.eat_any(&["VARYING", "PRECISION"]);
        if self.eat("(") {
            while self.peek().is_some_and(|token| token.is(",") || matches!(token.kind, Kind::Number(_))) {
                self.advance();
            }
            self.expect(")", "a length as in VARCHAR(64)")?;
        }
        self.eat_any(&["WITH TIME ZONE", "WITHOUT TIME ZONE"]);
        Ok(kind)
    }

    /// A name as messages may show it.
    pub fn shown(&self, name: &str) -> String {
        if self.hides_tokens { "of that name".into() } else { shortened(name) }
    }

    pub fn unexpected(&self, expected: &str, fix: impl Into<String>) -> SqlError {
        let found = match self.peek().map(|token| &token.kind) {
            None | Some(Kind::Terminator) => ", but the statement ends".into(),
            _ if self.hides_tokens => String::new(),
            Some(Kind::Word(text) | Kind::Number(text)) => format!(", but found {}", shortened(text)),
            Some(Kind::Symbol(symbol)) => format!(", but found \"{symbol}\""),
            Some(Kind::QuotedName(_)) => ", but found a name in double quotes".into(),
            Some(Kind::Text(_)) => ", but found a string".into(),
            Some(Kind::Parameter(number)) => format!(", but found ${number}"),
        };
        SqlError::new(State::SYNTAX, format!("expected {expected}{found}"), fix).at(self.offset())
    }
}
