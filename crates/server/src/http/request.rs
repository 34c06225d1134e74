//! The checked parts of a request: who sends it, the stream it names, its query and its body.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use rowcast_model::{Error, ErrorKind, nearest};
use rowcast_streams::User;
use serde::de::DeserializeOwned;

use super::refusal::Refusal;
use super::{Port, blocking};

pub struct LoggedIn(pub User);

impl FromRequestParts<Port> for LoggedIn {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, port: &Port) -> Result<Self, Refusal> {
        if is_cross_site(&parts.headers) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "a web page of another site may not use this server",
            )
            .with_fix("send the request from a program, with no Origin header"));
        }
        let (name, password) = credentials(&parts.headers).ok_or_else(|| {
            Refusal::new(StatusCode::UNAUTHORIZED, "this route needs a user and a password")
                .with_fix("use Basic authentication, as in curl -u USER")
        })?;
        let instance = port.instance.clone();
        blocking(move || match instance.log_in(&name, &password) {
            Err(error) if error.kind == ErrorKind::Denied => {
                Err(Refusal::with_status(StatusCode::UNAUTHORIZED, error))
            }
            outcome => Ok(Self(outcome?)),
        })
        .await
    }
}

pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A browser adds a remembered password to the requests of any page.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (header_text(headers, "sec-fetch-site"), header_text(headers, header::ORIGIN)) {
        // The browser's own word holds also behind a proxy that changes the Host header.
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => !(origin.split_once("://").zip(header_text(headers, header::HOST)))
            .is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host)),
        (None, None) => false,
    }
}

fn credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (name, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some((name.to_owned(), password.to_owned()))
}

pub struct StreamName(pub String);

impl FromRequestParts<Port> for StreamName {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, port: &Port) -> Result<Self, Refusal> {
        let name = Path::from_request_parts(parts, port).await.map_err(|_| {
            Error::usage("the stream's name is not valid text").with_fix("percent-encode it as UTF-8")
        })?;
        Ok(Self(name.0))
    }
}

/// The values of the `known` parameters. Any other is an error: a mistyped `after` would repeat changes.
pub fn query<const N: usize>(uri: &Uri, known: [&str; N]) -> Result<[Option<String>; N], Error> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri).map_err(|_| {
        Error::usage("the query cannot be understood").with_fix("write it as name=value&name=value")
    })?;
    let mut values = [const { None }; N];
    for (name, value) in pairs {
        let Some((_, slot)) = known.iter().zip(&mut values).find(|(known, _)| **known == name) else {
            let fix = match nearest(&name, known) {
                Some(meant) => format!("did you mean {meant:?}?"),
                None if N == 0 => "this route takes none".into(),
                None => format!("this route takes {}", known.join(", ")),
            };
            return Err(Error::usage(format!("unknown query parameter {name:?}")).with_fix(fix));
        };
        if slot.replace(value).is_some() {
            return Err(
                Error::usage(format!("query parameter {name:?} is given twice")).with_fix("give it once")
            );
        }
    }
    Ok(values)
}

/// A JSON object that a route takes as its body.
pub trait JsonBody: DeserializeOwned {
    const MAX_KILOBYTES: usize;
    const EXAMPLE: &str;
}

pub async fn json_body<T: JsonBody>(body: Body, time_limit: Duration) -> Result<T, Refusal> {
    let bytes = body_within(body, T::MAX_KILOBYTES, time_limit).await?;
    // Serde would also take an array, and would quote a bare string, which may be SQL with a password.
    let parsed = match bytes.trim_ascii_start().first() {
        Some(b'{') => {
            serde_json::from_slice(&bytes).map_err(|error| format!("the body is not valid: {error}"))
        }
        _ => Err("the body is not a JSON object".into()),
    };
    Ok(parsed.map_err(|cause| Error::usage(cause).with_fix(format!("send JSON like {}", T::EXAMPLE)))?)
}

pub async fn body_within(body: Body, max_kilobytes: usize, time_limit: Duration) -> Result<Vec<u8>, Refusal> {
    tokio::time::timeout(time_limit, receive(body, max_kilobytes)).await.map_err(|_| {
        Refusal::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {time_limit:?}"))
            .with_fix("send it sooner, or raise request_timeout under [listen]")
    })?
}

async fn receive(body: Body, max_kilobytes: usize) -> Result<Vec<u8>, Refusal> {
    let check_size = |bytes: u64| {
        if bytes <= max_kilobytes as u64 * 1024 {
            return Ok(());
        }
        let message = format!("the body is larger than this route's limit of {max_kilobytes} KB");
        Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message).with_fix("send less in one request"))
    };
    check_size(body.size_hint().lower())?;
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| Error::usage(format!("cannot read the body: {error}")))?;
        check_size((bytes.len() + piece.len()) as u64)?;
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}
