//! Parses the management statements. A `SELECT` stays a list of tokens, for SQLite to parse.

mod administration;
mod calls;
mod cursor;
mod lexer;
mod set;
mod statements;
#[cfg(test)]
mod tests;

use rowcast_capture::SupplementalChange;
use rowcast_model::Identifier;

pub use calls::{Call, Expression};
pub use cursor::Cursor;
pub use lexer::{Kind, MAX_PARAMETERS, MAX_TEXT_BYTES, Token};
pub use statements::{block_is_open_after, parse};

pub struct Statement {
    pub command: Command,
    pub offset: usize,
}

pub enum Command {
    Manage(Management),
    Select(Vec<Token>),
    /// `None` goes back to the source's default.
    SetSchema {
        schema: Option<Identifier>,
        tag: &'static str,
    },
    /// The `BEGIN` of a block of calls.
    OpenBlock,
    /// Closes a block, or else commits.
    End,
    /// `NULL;` in a block.
    Nothing,
    Begin {
        is_read_only: bool,
    },
    Commit,
    Rollback {
        is_to_savepoint: bool,
    },
    /// Is answered with this tag, and has nothing to do here.
    Acknowledge(&'static str),
    Set {
        name: String,
        value: Option<String>,
    },
    ResetAll,
    Show(String),
    /// `None` is all prepared statements.
    Deallocate(Option<String>),
    DiscardAll,
}

/// A statement that acts on the instance, and not just on the session.
pub enum Management {
    Call(Call),
    CreateUser { name: String, password: Expression },
    AlterUser { name: String, password: Expression },
    DropUser { name: String, if_exists: bool },
    SetCapturePrivilege { user: String, is_held: bool },
    SupplementalLogging(SupplementalChange),
}

/// Whether errors must keep from showing any part of `text`. It errs on the safe side, so that a
/// mistyped statement counts too.
pub fn may_hold_password(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| {
        ["USER", "ROLE", "IDENTIFIED", "PASSWORD"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
    })
}
