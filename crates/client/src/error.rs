use std::fmt;

/// The result of a call to the server.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, certificate, position or other argument is not valid.
    Usage,
    /// The server cannot be reached, or cannot serve this moment.
    Unreachable,
    /// The server's certificate is not trusted, or it does not speak TLS.
    Tls,
    /// The user name or password is wrong.
    Login,
    /// The user has no right to the stream, or has lost it.
    Denied,
    /// There is no such stream.
    NotFound,
    /// The stream has a reader already.
    InUse,
    /// The stream was stopped, or never started.
    Stopped,
    /// The changes after the position are no longer in the server's log.
    Gap,
    /// The server failed, or gave an answer that cannot be understood.
    Failed,
}

/// A cause and, where there is one, its fix. Neither holds the password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    fix: Option<String>,
    status: Option<u16>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), fix: None, status: None }
    }

    pub(crate) fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// From an object with `message` and `fix`, as in an error answer and an `end` event.
    pub(crate) fn reported(kind: ErrorKind, report: &serde_json::Value, otherwise: &str) -> Self {
        let error = Self::new(kind, report["message"].as_str().unwrap_or(otherwise));
        Self { fix: report["fix"].as_str().map(str::to_owned), ..error }
    }

    pub(crate) fn refused(status: u16, has_retry_after: bool, body: &[u8]) -> Self {
        let kind = match status {
            400 | 413 | 414 | 415 | 431 => ErrorKind::Usage,
            401 => ErrorKind::Login,
            403 => ErrorKind::Denied,
            404 => ErrorKind::NotFound,
            409 if has_retry_after => ErrorKind::InUse,
            409 => ErrorKind::Stopped,
            410 => ErrorKind::Gap,
            307 | 408 | 429 | 502..=504 => ErrorKind::Unreachable,
            _ => ErrorKind::Failed,
        };
        let answer: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let otherwise = format!("the server answered with HTTP status {status}, and not as Rowcast does");
        Self { status: Some(status), ..Self::reported(kind, &answer["error"], &otherwise) }
    }

    /// What went wrong, for a program.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, for a person.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn fix(&self) -> Option<&str> {
        self.fix.as_deref()
    }

    /// The HTTP status, if the server refused a request.
    pub fn status(&self) -> Option<u16> {
        self.status
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.fix.iter().try_for_each(|fix| write!(f, "\nfix: {fix}"))
    }
}

impl std::error::Error for Error {}
