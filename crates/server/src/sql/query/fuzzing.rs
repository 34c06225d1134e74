//! The body of this crate's target in `fuzz/`.

use super::{Query, inference};
use crate::sql::error::Result;
use crate::sql::syntax::{Command, Management, block_is_open_after, parse};
use crate::sql::value::{Type, Value};

/// Does all that comes before a statement is run. An error's place must be a character of the text.
pub fn sql(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    block_is_open_after(&text, false);
    let prepared = parse(&text)
        .and_then(|statements| statements.into_iter().try_for_each(|statement| prepare(statement.command)));
    if let Err(error) = prepared {
        assert_eq!(error.place_in(&text).is_some(), error.offset.is_some());
    }
}

fn prepare(command: Command) -> Result<()> {
    match command {
        Command::Select(tokens) => {
            let query = Query::new(&tokens)?;
            inference::parameter_types(&query.tokens);
            for names in [&["a"][..], &["a", "SERVER_NAME", "c"]] {
                assert_eq!(inference::column_types(&query.tokens, &[Type::Text], names).len(), names.len());
            }
        }
        Command::Manage(Management::Call(call)) => {
            for argument in call.arguments.iter().flatten() {
                let value = argument.evaluate(&[Value::Integer(1)])?;
                for kind in [Type::Boolean, Type::Integer, Type::Float, Type::Text, Type::Time] {
                    value.clone().towards(kind).into_text();
                }
            }
        }
        _ => {}
    }
    Ok(())
}
