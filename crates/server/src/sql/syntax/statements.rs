//! Splits a text into statements and tells them apart.
//!
//! psql and JDBC cut `BEGIN a; b; END;` at each semicolon and send the pieces one by one. So a block
//! is no statement here: `BEGIN`, each bare call and `END` are, and the session knows the rest.

use super::calls::{begins_call, call};
use super::cursor::Cursor;
use super::lexer::{Kind, tokenize};
use super::set::{assignment, set, setting_name};
use super::{Command, Management, Statement, administration, may_hold_password};
use crate::sql::error::{Result, SqlError, State};

const FIRST_WORDS: [&str; 28] = [
    "SELECT",
    "WITH",
    "VALUES",
    "EXEC",
    "EXECUTE",
    "CALL",
    "BEGIN",
    "END",
    "CREATE",
    "ALTER",
    "DROP",
    "GRANT",
    "REVOKE",
    "SET",
    "RESET",
    "SHOW",
    "START",
    "COMMIT",
    "ROLLBACK",
    "ABORT",
    "SAVEPOINT",
    "RELEASE",
    "DEALLOCATE",
    "DISCARD",
    "CLOSE",
    "UNLISTEN",
    "DECLARE",
    "NULL",
];
const TRANSACTION_MODES: [&str; 12] = [
    "WORK",
    "TRANSACTION",
    ",",
    "ISOLATION LEVEL",
    "SERIALIZABLE",
    "REPEATABLE READ",
    "READ COMMITTED",
    "READ UNCOMMITTED",
    "READ ONLY",
    "READ WRITE",
    "DEFERRABLE",
    "NOT DEFERRABLE",
];

pub fn parse(text: &str) -> Result<Vec<Statement>> {
    let tokens = tokenize(text)?;
    let mut cursor = Cursor::new(&tokens, may_hold_password(text));
    let mut statements = Vec::new();
    while let Some(first) = cursor.peek() {
        if first.kind == Kind::Terminator {
            cursor.advance();
            continue;
        }
        let command = command(&mut cursor)?;
        // Scripts leave out the semicolon after EXEC and SET, which end with their line.
        let ends_with_line =
            first.is_any(&["EXEC", "EXECUTE", "SET"]) && cursor.peek().is_some_and(|next| next.begins_line);
        if !(cursor.is_at_statement_end() || ends_with_line || matches!(command, Command::OpenBlock)) {
            return Err(cursor.unexpected("the end of the statement", "put a semicolon between statements"));
        }
        statements.push(Statement { command, offset: first.span.start });
    }
    Ok(statements)
}

/// Whether a block is open after `text`, which need not parse.
pub fn block_is_open_after(text: &str, was_open: bool) -> bool {
    let Ok(tokens) = tokenize(text) else {
        let mut words = text.split_whitespace();
        return was_open || words.next().is_some_and(|word| word.eq_ignore_ascii_case("BEGIN"));
    };
    tokens.split(|token| token.kind == Kind::Terminator).fold(was_open, |is_open, statement| {
        let mut cursor = Cursor::new(statement, true);
        if cursor.eat("BEGIN") { is_open || opens_block(&cursor) } else { is_open && !cursor.eat("END") }
    })
}

fn opens_block(after_begin: &Cursor) -> bool {
    !after_begin.is_at_statement_end() && after_begin.clone().eat_any(&TRANSACTION_MODES).is_none()
}

fn command(cursor: &mut Cursor) -> Result<Command> {
    if cursor.rest.get(1).is_some_and(|second| second.is(".")) {
        return managed_call(cursor, true);
    }
    let mut start = cursor.clone();
    Ok(match cursor.eat_any(&FIRST_WORDS).unwrap_or_default() {
        "SELECT" | "WITH" | "VALUES" => {
            // JDBC's {call ...} and psycopg's callproc arrive as SELECT * FROM procedure(...).
            cursor.eat("* FROM");
            if begins_call(cursor) {
                let call = managed_call(cursor, false)?;
                cursor.eat_any(&["AS RESULT", "FROM DUAL"]);
                return Ok(call);
            }
            let tokens = start.rest_of_statement().to_vec();
            *cursor = start;
            Command::Select(tokens)
        }
        "EXEC" | "EXECUTE" | "CALL" => managed_call(cursor, false)?,
        "BEGIN" if opens_block(cursor) => Command::OpenBlock,
        "BEGIN" => begin(cursor),
        "START" => {
            cursor.expect("TRANSACTION", "EXEC DBMS_YSTREAM_ADM.START('name')").map(|()| begin(cursor))?
        }
        "NULL" => Command::Nothing,
        word @ ("END" | "COMMIT") => {
            cursor.eat_any(&["WORK", "TRANSACTION"]);
            if word == "END" { Command::End } else { Command::Commit }
        }
        "ROLLBACK" | "ABORT" => {
            cursor.eat_any(&["WORK", "TRANSACTION"]);
            let is_to_savepoint = cursor.eat("TO");
            if is_to_savepoint {
                savepoint(cursor)?;
            }
            Command::Rollback { is_to_savepoint }
        }
        word @ ("SAVEPOINT" | "RELEASE") => savepoint(cursor).map(|()| Command::Acknowledge(word))?,
        "CREATE" => administration::create(cursor)?,
        "ALTER" => administration::alter(cursor)?,
        "DROP" => administration::drop(cursor)?,
        word @ ("GRANT" | "REVOKE") => administration::privilege(cursor, word == "GRANT")?,
        "SET" => set(cursor)?,
        "RESET" if cursor.eat("ALL") => Command::ResetAll,
        "RESET" => assignment(setting_name(cursor)?, None),
        "SHOW" => Command::Show(setting_name(cursor)?),
        "DEALLOCATE" => deallocate(cursor)?,
        "DISCARD" => {
            match cursor.choose(&["ALL", "PLANS", "SEQUENCES", "TEMP", "TEMPORARY"], "DISCARD ALL")? {
                "ALL" => Command::DiscardAll,
                _ => Command::Acknowledge("DISCARD"),
            }
        }
        "CLOSE" => cursor.expect("ALL", "CLOSE ALL").map(|()| Command::Acknowledge("CLOSE CURSOR ALL"))?,
        "UNLISTEN" => cursor.expect("*", "UNLISTEN *").map(|()| Command::Acknowledge("UNLISTEN"))?,
        "DECLARE" => {
            let fix = "write the values into the calls, or pass them as parameters";
            let error = SqlError::new(State::UNSUPPORTED, "variables and cursors are not supported", fix);
            return Err(error.at(start.offset()));
        }
        _ => return Err(unknown_statement(cursor)),
    })
}

fn managed_call(cursor: &mut Cursor, is_bare: bool) -> Result<Command> {
    Ok(Command::Manage(Management::Call(call(cursor, is_bare)?)))
}

fn unknown_statement(cursor: &Cursor) -> SqlError {
    if cursor.clone().eat_any(&["INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "COPY"]).is_some() {
        let fix = "change streams with the procedures of DBMS_YSTREAM_ADM, and data in the source itself";
        return SqlError::new(State::UNSUPPORTED, "the views can only be read, with SELECT", fix)
            .at(cursor.offset());
    }
    let general = "begin with SELECT, EXEC, CALL, BEGIN, CREATE USER, ALTER, DROP USER, GRANT or REVOKE";
    cursor.unexpected("a statement", cursor.suggest(&FIRST_WORDS).unwrap_or_else(|| general.into()))
}

pub fn begin(cursor: &mut Cursor) -> Command {
    let modes: Vec<&str> = std::iter::from_fn(|| cursor.eat_any(&TRANSACTION_MODES)).collect();
    Command::Begin { is_read_only: modes.contains(&"READ ONLY") }
}

fn savepoint(cursor: &mut Cursor) -> Result<()> {
    cursor.eat("SAVEPOINT");
    cursor.identifier("the name of a savepoint", "SAVEPOINT name").map(drop)
}

fn deallocate(cursor: &mut Cursor) -> Result<Command> {
    cursor.eat("PREPARE");
    if cursor.eat("ALL") {
        return Ok(Command::Deallocate(None));
    }
    let name = cursor.identifier("the name of a prepared statement", "DEALLOCATE name")?;
    Ok(Command::Deallocate(Some(if name.quoted { name.text } else { name.text.to_lowercase() })))
}
