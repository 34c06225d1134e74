//! Words SQLite's errors for our users, and points at the place.

use rusqlite::ErrorCode;

use super::views::VIEWS;
use super::{Query, fence, functions};
use crate::sql::error::{SqlError, State, shortened, shortened_to, suggestion, suggestion_or_list};
use crate::sql::syntax::{Kind, Token};

pub fn explain(query: &Query, error: rusqlite::Error) -> SqlError {
    let (code, message, offset) = match error {
        rusqlite::Error::SqlInputError { error, msg, offset, .. } => {
            (Some(error.code), msg, usize::try_from(offset).ok())
        }
        other => (other.sqlite_error_code(), other.to_string(), None),
    };
    let token = offset.and_then(|offset| {
        query.tokens.get(query.starts.partition_point(|&start| start <= offset).checked_sub(1)?)
    });
    let after = |prefix| {
        message.strip_prefix(prefix).map(|name| name.split(" - ").next().unwrap_or(name).trim_matches('"'))
    };
    let last_part = |name: &'_ str| name.rsplit('.').next().unwrap_or_default().to_string();
    let unknown_function = after("no such function: ").or_else(|| after("not authorized to use function: "));
    let error = if let Some(name) = after("no such table: ") {
        let error = no_view(name, &last_part(name));
        let place = query.tokens.iter().find(|token| token.is_named(&last_part(name)));
        SqlError { offset: place.map(|token| token.span.start), ..error }
    } else if let Some(name) = after("no such column: ") {
        no_column(query, name, &last_part(name), token)
    } else if let Some(name) = unknown_function {
        let fix =
            suggestion(name, functions::names()).unwrap_or_else(|| "docs/sql.md lists the functions".into());
        SqlError::new(State::NO_ROUTINE, format!("there is no function {}", shortened(name)), fix)
    } else if code == Some(ErrorCode::OperationInterrupted) {
        fence::timed_out()
    } else if code == Some(ErrorCode::AuthorizationForStatementDenied) || message.contains("vtable") {
        SqlError::new(
            State::DENIED,
            "a query can only read the views",
            format!("they are {}", view_names().join(", ")),
        )
    } else if code == Some(ErrorCode::TooBig) {
        SqlError::new(
            State::LIMIT,
            "a value or a row in the query is larger than 32 KB",
            "use shorter values",
        )
    } else if code == Some(ErrorCode::OutOfMemory) || message.contains("too ") || message == "Recursion limit"
    {
        SqlError::new(State::LIMIT, "the query is too complex", "split it into simpler ones")
    } else if message == "incomplete input" {
        let end = query.tokens.last().map_or(0, |token| token.span.end);
        SqlError::new(State::SYNTAX, "the query ends too early", "complete it, and check its parentheses")
            .at(end)
    } else if message.ends_with("syntax error") || message.starts_with("unrecognized token") {
        let fix = match token {
            Some(token) if token.is("ILIKE") => "write UPPER(value) LIKE UPPER(pattern)",
            _ => "check the query at this place; the dialect is SQLite's",
        };
        match token.map(|token| &token.kind) {
            Some(Kind::Word(word)) => {
                SqlError::new(State::SYNTAX, format!("syntax error at {}", shortened(word)), fix)
            }
            Some(Kind::Symbol(symbol)) => {
                SqlError::new(State::SYNTAX, format!("syntax error at \"{symbol}\""), fix)
            }
            _ => SqlError::new(State::SYNTAX, "syntax error", fix),
        }
    } else {
        let state = if offset.is_some() { State::SYNTAX } else { State::BAD_VALUE };
        SqlError::new(state, shortened_to(&message, 300), "correct the query; the dialect is SQLite's")
    };
    match token {
        Some(token) => error.at(token.span.start),
        None => error,
    }
}

/// Tools ask for these in SQL that SQLite cannot parse, and a syntax error would mislead.
pub fn refuse_system_catalogs(tokens: &[Token]) -> Result<(), SqlError> {
    let catalog = tokens.windows(3).find_map(|words| match words {
        [from, schema, dot] if from.is_any(&["FROM", "JOIN"]) && dot.is(".") => {
            schema.is_any(&["PG_CATALOG", "INFORMATION_SCHEMA"]).then_some(schema)
        }
        _ => None,
    });
    let Some(catalog) = catalog else { return Ok(()) };
    let fix = format!("the views are {}", view_names().join(", "));
    Err(SqlError::new(State::NO_VIEW, "this server has no system catalogs", fix).at(catalog.span.start))
}

fn view_names() -> Vec<&'static str> {
    VIEWS.iter().map(|view| view.name).collect()
}

fn no_view(name: &str, last_part: &str) -> SqlError {
    let fix = suggestion_or_list(
        last_part,
        "this port has none of the source's tables, only the views",
        &view_names(),
    );
    SqlError::new(State::NO_VIEW, format!("there is no view {}", shortened(name)), fix)
}

fn no_column(query: &Query, name: &str, last_part: &str, token: Option<&Token>) -> SqlError {
    let mut known: Vec<&str> = query.views().flat_map(|view| view.columns).map(|(name, _)| *name).collect();
    known.sort_unstable();
    known.dedup();
    let is_quoted = token.is_some_and(|token| matches!(token.kind, Kind::QuotedName(_)));
    let fix = match suggestion(last_part, known.iter().copied()) {
        _ if known.iter().any(|column| column.eq_ignore_ascii_case(last_part)) => {
            "check the name in front of the dot, and that this part of the query reads that view".into()
        }
        _ if is_quoted => "double quotes make a name; put a string in single quotes".into(),
        Some(suggestion) => suggestion,
        None if last_part.eq_ignore_ascii_case("ROWNUM") => "use LIMIT or FETCH FIRST".into(),
        None if known.is_empty() => "put a string in single quotes".into(),
        None => format!("the columns are {}", known.join(", ")),
    };
    SqlError::new(State::NO_COLUMN, format!("there is no column {}", shortened(name)), fix)
}
