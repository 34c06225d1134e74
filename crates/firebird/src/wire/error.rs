//! The server's errors. It sends numbers and arguments; the sentences are the client's business.

use rowcast_model::{Error, ErrorKind};

pub mod code {
    pub const ARITHMETIC: u32 = 335_544_321;
    pub const CONVERSION: u32 = 335_544_334;
    pub const DEADLOCK: u32 = 335_544_336;
    pub const IO: u32 = 335_544_344;
    pub const LOCK_CONFLICT: u32 = 335_544_345;
    pub const NOT_VALID: u32 = 335_544_347;
    pub const DUPLICATE_IN_INDEX: u32 = 335_544_349;
    pub const NO_PERMISSION: u32 = 335_544_352;
    pub const KEY_TOO_BIG: u32 = 335_544_434;
    pub const UPDATE_CONFLICT: u32 = 335_544_451;
    pub const OBJECT_IN_USE: u32 = 335_544_453;
    pub const FOREIGN_KEY: u32 = 335_544_466;
    pub const LOGIN: u32 = 335_544_472;
    pub const TABLE_LOCK: u32 = 335_544_475;
    pub const LOCK_TIMEOUT: u32 = 335_544_510;
    pub const EXCEPTION: u32 = 335_544_517;
    pub const CHECK: u32 = 335_544_558;
    pub const TRANSLITERATION: u32 = 335_544_565;
    pub const UNKNOWN_COLUMN: u32 = 335_544_578;
    pub const UNKNOWN_TABLE: u32 = 335_544_580;
    pub const DUPLICATE_KEY: u32 = 335_544_665;
    pub const MALFORMED_STRING: u32 = 335_544_849;
    pub const UNKNOWN_RESERVED_TABLE: u32 = 335_544_896;
    pub const TRUNCATION: u32 = 335_544_914;
    pub const READ_CONFLICT: u32 = 335_545_096;
}

/// An error with the server's codes, of which there are none if the error is not the server's.
#[derive(Clone, Debug)]
pub struct SqlError {
    pub codes: Vec<u32>,
    pub error: Error,
}

impl SqlError {
    /// From a status vector: each code with its arguments.
    pub(super) fn new(status: Vec<(u32, Vec<String>)>) -> Self {
        let sentences: Vec<String> = status
            .iter()
            .map(|(code, arguments)| sentence(*code, arguments))
            .filter(|s| !s.is_empty())
            .collect();
        let codes: Vec<u32> = status.into_iter().map(|(code, _)| code).collect();
        let (kind, fix) = codes.iter().find_map(|&code| meaning(code)).unwrap_or((ErrorKind::Failed, None));
        let cause = format!("Firebird says: {}", sentences.join("; "));
        Self { codes, error: Error { kind, cause, fix: fix.map(String::from) } }
    }

    pub fn is(&self, codes: &[u32]) -> bool {
        self.codes.iter().any(|code| codes.contains(code))
    }

    pub fn is_duplicate(&self) -> bool {
        self.is(&[code::DUPLICATE_KEY, code::DUPLICATE_IN_INDEX])
    }

    /// A row or one of its values is to blame, and not the statement or the server.
    pub fn is_about_the_data(&self) -> bool {
        use code::*;
        let of_values = [ARITHMETIC, CONVERSION, TRANSLITERATION, MALFORMED_STRING, KEY_TOO_BIG, 335_544_877];
        self.is_duplicate() || self.is(&of_values) || self.is(&[NOT_VALID, CHECK, FOREIGN_KEY, EXCEPTION])
    }

    /// The server's words alone.
    pub fn reason(&self) -> &str {
        self.error.cause.trim_start_matches("Firebird says: ")
    }
}

fn meaning(code: u32) -> Option<(ErrorKind, Option<&'static str>)> {
    use ErrorKind::{Busy, Failed, Unreachable};
    use code::*;
    Some(match code {
        LOGIN => (
            Failed,
            Some(
                "give the right user and password in the URL (percent-encoded), or in ISC_USER and \
                 ISC_PASSWORD; the user must be one of the plugin Srp",
            ),
        ),
        335_544_734 | 335_544_831 => (
            Failed,
            Some(
                "name an alias of databases.conf after the port, or the file's full path on the server after \
                 two slashes, as in firebird://USER@HOST//data/shop.fdb",
            ),
        ),
        335_545_064 | 335_545_065 => {
            (Failed, Some("make wirecrypt in the URL agree with WireCrypt in firebird.conf"))
        }
        NO_PERMISSION | 335_545_094 | 335_545_264 => {
            (Failed, Some("connect as the database's owner or SYSDBA, or add ?role=RDB$ADMIN to the URL"))
        }
        DEADLOCK | LOCK_CONFLICT | UPDATE_CONFLICT | OBJECT_IN_USE | TABLE_LOCK | LOCK_TIMEOUT
        | READ_CONFLICT => (Busy, None),
        // A shutdown of the database, the server or this connection.
        335_544_506 | 335_544_528 | 335_544_794 | 335_544_856 | 335_544_971 | 335_545_132 | 335_545_133 => {
            (Unreachable, None)
        }
        // Out of memory, disk or temporary space.
        335_544_430 | 335_544_676 | 335_544_737 | 335_544_985 => (Unreachable, None),
        _ => return None,
    })
}

fn sentence(code: u32, arguments: &[String]) -> String {
    let Some(template) = template(code) else {
        return match arguments {
            [] => format!("error {code}"),
            _ => format!("error {code} ({})", arguments.join(", ")),
        };
    };
    let mut pieces = template.split('@');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for (index, piece) in pieces.enumerate() {
        text += arguments.get(index).map_or("?", |argument| argument.trim_end());
        text += piece;
    }
    text
}

/// Each `@` stands for the next argument. Codes that only introduce others have no words.
fn template(code: u32) -> Option<&'static str> {
    use code::*;
    Some(match code {
        ARITHMETIC => "a value does not fit",
        335_544_323 => "the file @ is not a database",
        CONVERSION => "cannot convert '@'",
        DEADLOCK | UPDATE_CONFLICT | READ_CONFLICT => "another transaction is changing the same row",
        IO => "@ failed on the file @",
        LOCK_CONFLICT | TABLE_LOCK => "another transaction holds a lock",
        NOT_VALID => "the column @ does not allow the value @",
        DUPLICATE_IN_INDEX => "the unique index @ has that value already",
        335_544_351 => "cannot change the schema",
        NO_PERMISSION => "no permission for @ on the @ @",
        335_544_359 => "the column @ is read-only",
        335_544_361 | 335_544_765 => "the database or the transaction is read-only",
        335_544_375 => "the database is unavailable",
        335_544_379 => "the file @ is of another version of Firebird (format @.@)",
        335_544_381 => "a limit of Firebird is passed",
        335_544_382 => "@",
        335_544_395 | 336_068_849 | 336_397_206 => "there is no table @",
        335_544_396 => "there is no column @ in the table @",
        335_544_430 | 335_544_676 => "the server is out of memory",
        KEY_TOO_BIG => "the key is too long for the index @",
        335_544_436 | 335_544_569 | 335_544_570 | 336_397_209 => "",
        EXCEPTION => "a trigger or procedure raised an exception",
        OBJECT_IN_USE => "@ is in use",
        335_544_463 | 336_068_822 => "there is no generator @",
        FOREIGN_KEY => "it breaks the foreign key @ of the table @",
        LOGIN => "the user or the password is wrong",
        335_544_506 | 335_544_528 => "the database @ is shut down",
        335_544_509 => "there is no character set @",
        LOCK_TIMEOUT => "a lock was not granted in time",
        CHECK => "it breaks the check @ of the table @",
        TRANSLITERATION => "the character set lacks one of the characters",
        335_544_573 => "a data type is unknown",
        UNKNOWN_COLUMN => "unknown column",
        UNKNOWN_TABLE => "unknown table",
        335_544_581 => "unknown procedure",
        335_544_586 => "unknown function",
        335_544_588 => "there is no collation @ for the character set @",
        335_544_608 | 335_544_851 => "the statement ends too soon",
        335_544_611 => "the column @",
        335_544_616 => "a reference to a column is not valid",
        335_544_626 => "the table @",
        335_544_630 => "@ other objects depend on it",
        335_544_634 => "syntax error at line @, column @",
        DUPLICATE_KEY => "it breaks the unique key @ of the table @",
        335_544_641 => "there is no type or domain @",
        335_544_673 => "cannot drop it",
        335_544_677 => "the table was altered too many times, and needs a backup and restore",
        335_544_681 => "a row of @ bytes is too large",
        335_544_734 => "cannot open the file",
        335_544_737 => "cannot write to the file",
        335_544_778 => "a division by zero",
        335_544_779 | 335_544_916 => "the number is out of range",
        335_544_793 => "the database's SQL dialect @ does not allow that statement",
        335_544_794 => "the statement was cancelled",
        335_544_810 | 335_544_912 | 335_544_913 => "the date or time is out of range",
        335_544_831 => "the server's settings do not allow the @ at @",
        335_544_838 => "the parent row is missing",
        335_544_839 => "other rows refer to it",
        335_544_842 => "@",
        MALFORMED_STRING => "the text is not valid in its character set",
        335_544_856 | 335_544_971 | 335_545_132 | 335_545_133 => "the connection was shut down",
        335_544_877 => "the key is too long for an index",
        335_544_878 => "its number is @",
        TRUNCATION | 335_544_915 => "the text is too long",
        335_544_985 => "the server is out of temporary space",
        335_544_989 => "the column @ of the table @ holds NULLs",
        335_545_033 => "the limit is @, and it has @",
        335_545_064 | 335_545_065 => "the client and the server disagree about wire encryption",
        335_545_072 => "the key is @",
        335_545_094 | 335_545_264 => "no permission for that",
        335_545_106 => "the login failed; see firebird.log on the server",
        335_545_127 => "it took longer than StatementTimeout in firebird.conf allows",
        336_003_077 => "the database's SQL dialect @ has no type @",
        336_068_740 => "the table @ exists already",
        336_068_815..=336_068_818 => "the type of the column @ cannot be changed in that way",
        336_068_859 => "the index @ exists already",
        336_397_208 => "at line @, column @",
        // "CREATE TABLE x failed" and its like, for each kind of object.
        336_397_258..=336_397_325 => "in the statement about @",
        _ => return None,
    })
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        Self { codes: Vec::new(), error }
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        error.error
    }
}

/// The server said something that the protocol does not allow.
pub fn unexpected(what: &str) -> Error {
    Error::failed(format!("Firebird sent {what} that Rowcast cannot understand"))
        .with_fix("check that the URL's port is that of Firebird 3 or later")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_waited_out_and_a_missing_file_is_not() {
        let kind = |detail| SqlError::new(vec![(code::IO, vec![]), (detail, vec![])]).error.kind;
        assert_eq!([335_544_737, 335_544_734].map(kind), [ErrorKind::Unreachable, ErrorKind::Failed]);
    }
}
