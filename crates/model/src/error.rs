use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller can do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The user typed something that cannot be understood.
    Usage,
    /// The stream, user or source that was named does not exist.
    NotFound,
    /// The name is taken.
    Exists,
    /// The user lacks the right.
    Denied,
    /// The request is sound, but not in the present state.
    WrongState,
    /// A stated limit is reached.
    Limit,
    /// Trying again will not help until someone applies the fix.
    Failed,
    /// The source cannot be reached. Worth retrying if it could be reached before.
    Unreachable,
    /// The source answers, but cannot serve us this moment. Always worth retrying.
    Busy,
    /// Changes are lost or damaged, so only a fresh start with a snapshot is correct.
    Gap,
    /// There is no room for the change log. Nothing is lost.
    DiskFull,
    /// The user asked to stop while we were waiting.
    Stopped,
}

/// A cause and, where there is one, its fix. Neither ever holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    pub fix: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), fix: None }
    }

    pub fn usage(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub fn failed(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, cause)
    }

    pub fn gap(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Gap, cause)
    }

    pub fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "stopped on request")
    }

    /// A failed file operation; `step` reads like "write data/log/1.segment".
    pub fn io(step: impl fmt::Display, error: &std::io::Error) -> Self {
        use std::io::ErrorKind as Io;
        // A file that is kept in a store fails with one of ours.
        if let Some(own) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return own.clone();
        }
        let cause = format!("cannot {step}: {error}");
        match error.kind() {
            Io::StorageFull | Io::QuotaExceeded | Io::FileTooLarge => Self::new(ErrorKind::DiskFull, cause)
                .with_fix("free some space on that disk, or raise the quota or file size limit"),
            Io::PermissionDenied | Io::ReadOnlyFilesystem => {
                Self::failed(cause).with_fix("give this user access to that path, or choose another")
            }
            _ => Self::failed(cause),
        }
    }

    #[must_use]
    pub fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    /// Puts the step that failed in front of the cause.
    #[must_use]
    pub fn during(mut self, step: impl fmt::Display) -> Self {
        self.cause = format!("{step}: {}", self.cause);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.fix.iter().try_for_each(|fix| write!(f, "\nfix: {fix}"))
    }
}

impl std::error::Error for Error {}
