//! `SET`, and the names of settings.

use super::cursor::Cursor;
use super::lexer::{Kind, Token};
use super::statements::begin;
use super::{Command, administration};
use crate::sql::error::{Result, SqlError, State};

pub fn set(cursor: &mut Cursor) -> Result<Command> {
    cursor.eat_any(&["SESSION", "LOCAL"]);
    if cursor.eat_any(&["TRANSACTION", "CHARACTERISTICS AS"]).is_some() {
        return Ok(match begin(cursor) {
            Command::Begin { is_read_only: true } => {
                assignment("transaction_read_only".into(), Some("on".into()))
            }
            _ => Command::Acknowledge("SET"),
        });
    }
    let offset = cursor.offset();
    let name = setting_name(cursor)?;
    cursor.eat_any(&["TO", "="]);
    if ["role", "authorization", "session_authorization"].contains(&name.as_str()) {
        let message = "a session cannot change its user";
        return Err(SqlError::new(State::UNSUPPORTED, message, "log in as that user").at(offset));
    }
    if cursor.eat("DEFAULT") {
        return Ok(assignment(name, None));
    }
    if is_schema_setting(&name) {
        cursor.eat("PG_CATALOG ,");
        if cursor.peek().is_some_and(|token| token.is_named("$user")) {
            cursor.advance();
            cursor.eat(",");
        }
        let schema = administration::schema_name(cursor)?;
        while cursor.eat(",") {
            administration::schema_name(cursor)?;
        }
        return Ok(Command::SetSchema { schema: Some(schema), tag: "SET" });
    }
    if cursor.is_at_statement_end() {
        return Err(cursor.unexpected("a value", "write SET name = value"));
    }
    // A setting of SQL*Plus ends with its line, and must not swallow the statement after it.
    let mut value = String::new();
    while let Some(token) = cursor.peek().filter(|token| value.is_empty() || !token.begins_line) {
        let Some(part) = setting_text(token) else { break };
        value += part;
        cursor.advance();
    }
    Ok(assignment(name, Some(value)))
}

fn setting_text(token: &Token) -> Option<&str> {
    match &token.kind {
        Kind::Word(text) | Kind::QuotedName(text) | Kind::Text(text) | Kind::Number(text) => Some(text),
        Kind::Symbol(symbol) => Some(symbol),
        Kind::Parameter(_) | Kind::Terminator => None,
    }
}

fn is_schema_setting(name: &str) -> bool {
    ["search_path", "schema", "current_schema"].contains(&name)
}

pub fn assignment(name: String, value: Option<String>) -> Command {
    if is_schema_setting(&name) {
        Command::SetSchema { schema: None, tag: "SET" }
    } else {
        Command::Set { name, value }
    }
}

/// In lower case.
pub fn setting_name(cursor: &mut Cursor) -> Result<String> {
    let phrases = [
        ("TIME ZONE", "timezone"),
        ("NAMES", "client_encoding"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
    ];
    if let Some((_, name)) = phrases.into_iter().find(|(phrase, _)| cursor.eat(phrase)) {
        return Ok(name.into());
    }
    let mut name = cursor.identifier("the name of a setting", "SET name = value, or SHOW name")?.text;
    if cursor.eat(".") {
        name = format!("{name}.{}", cursor.identifier("the name of a setting", "SET name = value")?.text);
    }
    Ok(name.to_lowercase())
}
