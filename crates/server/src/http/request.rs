//! The checked parts of a request: the name in its path, its query and its body.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use futures::StreamExt;
use rowcast_model::{Error, nearest};
use serde::de::DeserializeOwned;

use super::Port;
use super::refusal::Refusal;

pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// No form in a web page can send this type.
pub fn require_json(headers: &HeaderMap) -> Result<(), Refusal> {
    let media_type = header_text(headers, header::CONTENT_TYPE).and_then(|text| text.split(';').next());
    if media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(());
    }
    Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "this route takes only JSON")
        .with_fix("add the header Content-Type: application/json"))
}

pub struct PathName(pub String);

impl FromRequestParts<Port> for PathName {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, port: &Port) -> Result<Self, Refusal> {
        let name = Path::from_request_parts(parts, port).await.map_err(|_| {
            Error::usage("the name in the path is not valid text").with_fix("percent-encode it as UTF-8")
        })?;
        Ok(Self(name.0))
    }
}

/// The values of the `known` parameters. Any other is an error: a mistyped `after` would repeat changes.
pub fn query<const N: usize>(uri: &Uri, known: [&str; N]) -> Result<[Option<String>; N], Error> {
    let mut values = query_values(uri, &known)?.into_iter();
    Ok(known.map(|_| values.next().flatten()))
}

pub fn query_values(uri: &Uri, known: &[&str]) -> Result<Vec<Option<String>>, Error> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri).map_err(|_| {
        Error::usage("the query cannot be understood").with_fix("write it as name=value&name=value")
    })?;
    let mut values = vec![None; known.len()];
    for (name, value) in pairs {
        let Some((_, slot)) = known.iter().zip(&mut values).find(|(known, _)| **known == name) else {
            let fix = match nearest(&name, known.iter().copied()) {
                Some(meant) => format!("did you mean {meant:?}?"),
                None if known.is_empty() => "this route takes none".into(),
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
