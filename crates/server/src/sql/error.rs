use rowcast_model::{Error, ErrorKind};

pub type Result<T, E = SqlError> = std::result::Result<T, E>;

/// A SQLSTATE, with the kind of error that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(pub &'static str, pub ErrorKind);

impl State {
    pub const PROTOCOL: Self = Self("08P01", ErrorKind::Usage);
    pub const UNSUPPORTED: Self = Self("0A000", ErrorKind::Usage);
    pub const TOO_LONG: Self = Self("22001", ErrorKind::Usage);
    pub const OUT_OF_RANGE: Self = Self("22003", ErrorKind::Usage);
    pub const NULL: Self = Self("22004", ErrorKind::Usage);
    pub const ENCODING: Self = Self("22021", ErrorKind::Usage);
    pub const BAD_VALUE: Self = Self("22023", ErrorKind::Usage);
    pub const READ_ONLY: Self = Self("25006", ErrorKind::WrongState);
    pub const SKIPPED: Self = Self("25P02", ErrorKind::WrongState);
    pub const NO_STATEMENT: Self = Self("26000", ErrorKind::NotFound);
    pub const LOGIN: Self = Self("28000", ErrorKind::Denied);
    pub const PASSWORD: Self = Self("28P01", ErrorKind::Denied);
    pub const NO_PORTAL: Self = Self("34000", ErrorKind::NotFound);
    pub const NO_DATABASE: Self = Self("3D000", ErrorKind::NotFound);
    pub const DENIED: Self = Self("42501", ErrorKind::Denied);
    pub const SYNTAX: Self = Self("42601", ErrorKind::Usage);
    pub const NO_COLUMN: Self = Self("42703", ErrorKind::Usage);
    pub const NOT_FOUND: Self = Self("42704", ErrorKind::NotFound);
    pub const WRONG_TYPE: Self = Self("42804", ErrorKind::Usage);
    pub const NO_ROUTINE: Self = Self("42883", ErrorKind::Usage);
    pub const NO_VIEW: Self = Self("42P01", ErrorKind::Usage);
    pub const NO_PARAMETER: Self = Self("42P02", ErrorKind::Usage);
    pub const PORTAL_EXISTS: Self = Self("42P03", ErrorKind::Exists);
    pub const STATEMENT_EXISTS: Self = Self("42P05", ErrorKind::Exists);
    pub const TOO_MANY_CONNECTIONS: Self = Self("53300", ErrorKind::Busy);
    pub const LIMIT: Self = Self("54000", ErrorKind::Limit);
    pub const CANCELLED: Self = Self("57014", ErrorKind::Limit);

    /// Never class 08, on which drivers drop the connection.
    fn of(kind: ErrorKind) -> Self {
        let code = match kind {
            ErrorKind::Usage => "22023",
            ErrorKind::NotFound => "42704",
            ErrorKind::Exists => "42710",
            ErrorKind::Denied => "42501",
            ErrorKind::WrongState | ErrorKind::Gap => "55000",
            ErrorKind::Limit => "54000",
            ErrorKind::Unreachable | ErrorKind::Busy | ErrorKind::Stopped => "57P03",
            ErrorKind::DiskFull => "53100",
            ErrorKind::Failed => "58000",
        };
        Self(code, kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlError {
    pub state: State,
    pub message: String,
    pub fix: String,
    /// The byte of the text at which the trouble is.
    pub offset: Option<usize>,
}

impl SqlError {
    pub fn new(state: State, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state, message: message.into(), fix: fix.into(), offset: None }
    }

    /// Keeps a place that is already known, as that one is the more exact.
    #[must_use]
    pub fn at(mut self, offset: usize) -> Self {
        self.offset.get_or_insert(offset);
        self
    }

    pub fn place_in(&self, text: &str) -> Option<Place> {
        let before = text.get(..self.offset?)?;
        Some(Place {
            character: before.chars().count() + 1,
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
        })
    }
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        let general_fix = match error.kind {
            ErrorKind::Usage | ErrorKind::Limit => "correct the statement and run it again",
            ErrorKind::NotFound | ErrorKind::Exists => "V$YSTREAM_SERVER and DBA_USERS list the names in use",
            ErrorKind::Denied => "ask admin for the right",
            ErrorKind::WrongState | ErrorKind::Gap => "see STATUS and ERROR in V$YSTREAM_SERVER",
            _ => "see ERROR in V$SOURCE and the server's log, then try again",
        };
        Self::new(State::of(error.kind), error.cause, error.fix.unwrap_or_else(|| general_fix.into()))
    }
}

/// Each counts from 1, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub character: usize,
    pub line: usize,
    pub column: usize,
}

/// "did you mean X?" if one of `known`, which are upper-case, is close to `typed`.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    rowcast_model::nearest(&shortened(typed).to_uppercase(), known)
        .map(|name| format!("did you mean {name}?"))
}

/// A suggestion, or else the whole list after `intro`.
pub fn suggestion_or_list(typed: &str, intro: &str, known: &[&str]) -> String {
    suggestion(typed, known.iter().copied()).unwrap_or_else(|| format!("{intro} {}", known.join(", ")))
}

/// Keeps a message short, whatever was typed.
pub fn shortened(typed: &str) -> String {
    shortened_to(typed, 64)
}

pub fn shortened_to(text: &str, characters: usize) -> String {
    let mut rest = text.chars();
    let start: String = rest.by_ref().take(characters).collect();
    if rest.next().is_some() { start + "..." } else { start }
}
