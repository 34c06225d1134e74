//! Errors as HTTP answers.

use std::borrow::Cow;

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use rowcast_model::{Error, ErrorKind};
use serde_json::json;

#[derive(Clone, Debug)]
pub struct Refusal {
    status: StatusCode,
    message: String,
    fix: Option<String>,
    header: Option<(HeaderName, Cow<'static, str>)>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let refusal = Self { status, message: message.into(), fix: None, header: None };
        match status {
            StatusCode::UNAUTHORIZED => {
                let challenge = r#"Basic realm="Rowcast", charset="UTF-8""#;
                Self { header: Some((header::WWW_AUTHENTICATE, challenge.into())), ..refusal }
            }
            StatusCode::SERVICE_UNAVAILABLE => refusal.worth_retrying(),
            _ => refusal,
        }
    }

    pub fn with_status(status: StatusCode, error: Error) -> Self {
        Self { fix: error.fix, ..Self::new(status, error.cause) }
    }

    pub fn needing_token(error: Error) -> Self {
        Self {
            header: Some((header::WWW_AUTHENTICATE, "Bearer".into())),
            ..Self::with_status(StatusCode::UNAUTHORIZED, error)
        }
    }

    pub fn needing_session(error: Error) -> Self {
        Self::with_status(StatusCode::UNAUTHORIZED, error).without_prompt()
    }

    /// A browser answers the challenge `Basic` with a dialog of its own.
    pub fn without_prompt(self) -> Self {
        match self.status {
            StatusCode::UNAUTHORIZED => {
                Self { header: Some((header::WWW_AUTHENTICATE, "Session".into())), ..self }
            }
            _ => self,
        }
    }

    /// The same request must be made at `location`.
    pub fn elsewhere(error: Error, location: String) -> Self {
        Self {
            header: Some((header::LOCATION, location.into())),
            ..Self::with_status(StatusCode::TEMPORARY_REDIRECT, error)
        }
    }

    pub fn too_many_logins() -> Self {
        let refusal =
            Self::new(StatusCode::TOO_MANY_REQUESTS, "too many wrong passwords have come from this address");
        Self {
            header: Some((header::RETRY_AFTER, "60".into())),
            ..refusal.with_fix("wait a minute, and try again")
        }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn worth_retrying(self) -> Self {
        Self { header: Some((header::RETRY_AFTER, "1".into())), ..self }
    }

    /// Routes for a connection that gets this answer whatever it asks, and is then closed.
    pub fn for_every_request(self) -> Router {
        Router::new().fallback(async move || ([(header::CONNECTION, "close")], self))
    }
}

pub fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Usage | ErrorKind::Limit => StatusCode::BAD_REQUEST,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Exists | ErrorKind::WrongState => StatusCode::CONFLICT,
        ErrorKind::Gap => StatusCode::GONE,
        ErrorKind::Unreachable | ErrorKind::Busy | ErrorKind::Stopped => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::with_status(status_of(error.kind), error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": { "message": self.message, "fix": self.fix } }));
        let mut response = (self.status, body).into_response();
        response
            .headers_mut()
            .extend(self.header.and_then(|(name, value)| Some((name, HeaderValue::from_str(&value).ok()?))));
        response
    }
}
