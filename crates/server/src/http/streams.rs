//! The routes of a stream's reader.

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use rowcast_model::{Error, ErrorKind};
use rowcast_streams::{Instance, ReadOptions, StreamState, User};
use serde::Deserialize;
use serde_json::{Value, json};

use super::compression::Encoding;
use super::connection::CurrentReading;
use super::login::LoggedIn;
use super::refusal::Refusal;
use super::request::{JsonBody, PathName, json_body, query};
use super::{Port, blocking, delivery};

pub const EVENTS_PARAMETERS: [&str; 3] = ["after", "until", "format"];

pub async fn events(
    State(port): State<Port>,
    LoggedIn(user): LoggedIn,
    PathName(name): PathName,
    Extension(current): Extension<CurrentReading>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let options = read_options(&uri)?;
    let encoding = Encoding::accepted_by(&headers);
    let body = blocking(move || {
        let reading = port.instance.read(&user, &name, options);
        let reading = reading.map_err(|error| {
            redirection(&port.instance, &user, &name, &uri, &error)
                .unwrap_or_else(|| refusal_to_read(&port.instance, &user, &name, error))
        })?;
        current.set(name, reading.handle());
        Ok(delivery::start(reading, encoding).map_err(|error| Error::io("start a delivery", &error))?)
    });
    let headers = [
        ("content-type", "application/x-ndjson"),
        // Or nginx holds lines back until its buffer is full.
        ("x-accel-buffering", "no"),
    ];
    let mut response = (headers, body.await?).into_response();
    if encoding != Encoding::Identity {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static(encoding.name()));
    }
    Ok(response)
}

fn read_options(uri: &Uri) -> Result<ReadOptions, Error> {
    let [after, until, format] = query(uri, EVENTS_PARAMETERS)?;
    if let Some(value) = until.as_deref().filter(|&value| value != "caught-up") {
        return Err(Error::usage(format!("until cannot be {value:?}"))
            .with_fix("use until=caught-up, or leave it out"));
    }
    let format =
        format.map(|name| name.parse().map_err(|error: Error| error.during(format_args!("format={name:?}"))));
    Ok(ReadOptions {
        after: after.map(|text| text.parse()).transpose()?,
        until_caught_up: until.is_some(),
        format: format.transpose()?.unwrap_or_default(),
    })
}

/// In a cluster, the way to the instance that serves the stream.
fn redirection(instance: &Instance, user: &User, name: &str, uri: &Uri, error: &Error) -> Option<Refusal> {
    let owner = (error.kind == ErrorKind::WrongState).then(|| instance.served_elsewhere(user, name))??;
    let route = uri.path_and_query()?;
    Some(owner.map_or_else(Refusal::from, |url| Refusal::elsewhere(error.clone(), format!("{url}{route}"))))
}

/// Retry-After tells a stream that is taken, perhaps by the caller's own broken connection, from a stopped one.
fn refusal_to_read(instance: &Instance, user: &User, name: &str, error: Error) -> Refusal {
    let is_started = || {
        let streams = instance.streams(user).unwrap_or_default();
        let state = streams.iter().find(|stream| stream.name == name).map(|stream| stream.state);
        matches!(state, Some(StreamState::Started | StreamState::Running))
    };
    if error.kind == ErrorKind::WrongState && is_started() {
        return Refusal::from(error).worth_retrying();
    }
    error.into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Acknowledgement {
    position: String,
    #[serde(default)]
    durable: bool,
}

impl JsonBody for Acknowledgement {
    const MAX_KILOBYTES: usize = 4;
    const EXAMPLE: &str = r#"{"position": "..."}"#;
}

/// Takes any content type, because `curl -d` calls everything a form.
pub async fn acknowledge(
    State(port): State<Port>,
    LoggedIn(user): LoggedIn,
    PathName(name): PathName,
    uri: Uri,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    query(&uri, [])?;
    let Acknowledgement { position, durable } = json_body(body, port.limits.request_timeout).await?;
    let position = position.parse()?;
    let applied = blocking(move || {
        let applied = port.instance.acknowledge(&user, &name, position, durable);
        applied.map_err(|error| {
            redirection(&port.instance, &user, &name, &uri, &error).unwrap_or_else(|| error.into())
        })
    })
    .await?;
    Ok(Json(json!({ "position": applied.to_string() })))
}
