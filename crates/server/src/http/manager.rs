//! Serves the manager: its page, and the routes of its API.

use axum::Json;
use axum::extract::{FromRequestParts, Path, Request as HttpRequest};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use rowcast_manager::{Method, Request, Route, page_file};
use serde_json::{Map, Value};

use super::login::LoggedIn;
use super::refusal::Refusal;
use super::request::{JsonBody, PathName, json_body, query_values, require_json};
use super::{Port, blocking};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

impl JsonBody for Map<String, Value> {
    const MAX_KILOBYTES: usize = 2048;
    const EXAMPLE: &str = "{}";
}

pub async fn answer(route: &'static Route, port: Port, request: HttpRequest) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    let LoggedIn(user) = LoggedIn::from_request_parts(&mut parts, &port).await?;
    let name = match route.path.contains("{name}") {
        true => PathName::from_request_parts(&mut parts, &port).await?.0,
        false => String::new(),
    };
    let values = route.parameters.iter().zip(query_values(&parts.uri, route.parameters)?);
    let query = values.filter_map(|(name, value)| Some((*name, value?))).collect();
    let body = match route.method {
        Method::Get => Map::new(),
        Method::Post(_) => {
            require_json(&parts.headers)?;
            json_body(body, port.limits.request_timeout).await?
        }
    };
    let request = Request { route, user, name, query, body };
    blocking(move || Ok(Json(port.manager.answer(&request)?).into_response())).await
}

/// The files hold no data, so they need no login.
pub async fn home(uri: Uri) -> Result<Response, Refusal> {
    file(Path("index.html".into()), uri).await
}

pub async fn file(Path(name): Path<String>, uri: Uri) -> Result<Response, Refusal> {
    let (media_type, text) = page_file(&name).ok_or_else(|| {
        Refusal::new(StatusCode::NOT_FOUND, format!("there is no file {}", uri.path()))
            .with_fix("the manager is at /")
    })?;
    Ok(([(header::CONTENT_TYPE, media_type)], text).into_response())
}

/// For every answer of the port.
pub async fn with_guards(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
