//! Statements about users, their privilege, and supplemental logging. Each function starts after
//! the statement's first word.

use rowcast_capture::{SupplementalChange, SupplementalLevel};
use rowcast_model::Identifier;

use super::calls::{Expression, expression};
use super::cursor::Cursor;
use super::lexer::Kind;
use super::{Command, Management};
use crate::sql::error::Result;
use crate::sql::value::Value;

const USER_FORM: &str = "CREATE USER name IDENTIFIED BY 'password', or the same with ALTER";
const LOGGING_FORM: &str =
    "ALTER DATABASE or ALTER TABLE name, then ADD|DROP SUPPLEMENTAL LOG DATA [(PRIMARY KEY|ALL) COLUMNS]";

pub fn create(cursor: &mut Cursor) -> Result<Command> {
    cursor.expect(
        "USER",
        "CREATE USER name IDENTIFIED BY 'password'; EXEC DBMS_YSTREAM_ADM.CREATE makes a stream",
    )?;
    let (name, password) = name_and_password(cursor)?;
    Ok(Command::Manage(Management::CreateUser { name, password }))
}

pub fn alter(cursor: &mut Cursor) -> Result<Command> {
    let form = "ALTER USER, ALTER SESSION SET CURRENT_SCHEMA, or a change of supplemental logging";
    match cursor.choose(&["USER", "SESSION", "DATABASE", "TABLE"], form)? {
        "USER" => name_and_password(cursor)
            .map(|(name, password)| Command::Manage(Management::AlterUser { name, password })),
        "SESSION" => {
            cursor.expect("SET CURRENT_SCHEMA =", "ALTER SESSION SET CURRENT_SCHEMA = name")?;
            Ok(Command::SetSchema { schema: Some(schema_name(cursor)?), tag: "ALTER SESSION" })
        }
        "DATABASE" => supplemental_logging(cursor, None),
        _ => {
            let mut table = vec![cursor.identifier("the name of a table", LOGGING_FORM)?];
            if cursor.eat(".") {
                table.push(cursor.identifier("the name of a table", LOGGING_FORM)?);
            }
            supplemental_logging(cursor, Some(table))
        }
    }
}

pub fn drop(cursor: &mut Cursor) -> Result<Command> {
    const FORM: &str = "DROP USER name; EXEC DBMS_YSTREAM_ADM.DROP removes a stream";
    cursor.expect("USER", FORM)?;
    let if_exists = cursor.eat("IF EXISTS");
    let name = cursor.identifier("the name of a user", FORM)?.text;
    // A user owns nothing that could go with it.
    cursor.eat("CASCADE");
    Ok(Command::Manage(Management::DropUser { name, if_exists }))
}

pub fn privilege(cursor: &mut Cursor, is_held: bool) -> Result<Command> {
    const FORM: &str = "GRANT YSTREAM_CAPTURE TO name, or REVOKE YSTREAM_CAPTURE FROM name";
    cursor.expect(if is_held { "YSTREAM_CAPTURE TO" } else { "YSTREAM_CAPTURE FROM" }, FORM)?;
    Ok(Command::Manage(Management::SetCapturePrivilege {
        user: cursor.identifier("the name of a user", FORM)?.text,
        is_held,
    }))
}

/// A string counts as a quoted name.
pub fn schema_name(cursor: &mut Cursor) -> Result<Identifier> {
    match cursor.peek().map(|token| &token.kind) {
        Some(Kind::Text(text)) if !text.is_empty() => {
            cursor.advance();
            Ok(Identifier { text: text.clone(), quoted: true })
        }
        _ => cursor.identifier("the name of a schema", "ALTER SESSION SET CURRENT_SCHEMA = name"),
    }
}

fn name_and_password(cursor: &mut Cursor) -> Result<(String, Expression)> {
    let name = cursor.identifier("the name of a user", USER_FORM)?.text;
    if cursor.eat_any(&["PASSWORD", "WITH PASSWORD"]).is_none() {
        cursor.expect("IDENTIFIED BY", USER_FORM)?;
    }
    let offset = cursor.offset();
    let unquoted =
        cursor.peek().filter(|token| !token.is_any(&["NULL", "CAST"])).and_then(|token| token.name());
    let Some(password) = unquoted else { return Ok((name, expression(cursor)?)) };
    cursor.advance();
    Ok((name, Expression::literal(Value::from(password), offset)))
}

fn supplemental_logging(cursor: &mut Cursor, table: Option<Vec<Identifier>>) -> Result<Command> {
    let add = cursor.choose(&["ADD", "DROP"], LOGGING_FORM)? == "ADD";
    cursor.expect("SUPPLEMENTAL LOG DATA", LOGGING_FORM)?;
    let mut columns = cursor.eat_any(&["PRIMARY KEY COLUMNS", "ALL COLUMNS"]);
    if columns.is_none() && cursor.eat("(") {
        columns = Some(cursor.choose(&["PRIMARY KEY", "ALL"], LOGGING_FORM)?);
        cursor.expect(") COLUMNS", LOGGING_FORM)?;
    }
    let level = match columns {
        None => SupplementalLevel::Minimal,
        Some("ALL" | "ALL COLUMNS") => SupplementalLevel::All,
        Some(_) => SupplementalLevel::PrimaryKey,
    };
    Ok(Command::Manage(Management::SupplementalLogging(SupplementalChange { table, add, level })))
}
