//! The table of routes, and those that are not about one stream.

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Json, Router};
use rowcast_streams::SourceState;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::refusal::{Refusal, status_of};
use super::request::{JsonBody, LoggedIn, header_text, json_body, query};
use super::{Port, blocking, metrics, sites, streams};

const OPENAPI: &str = include_str!("openapi.json");

fn routes() -> [(&'static str, MethodFilter, MethodRouter<Port>); 10] {
    fn route<T: 'static>(
        method: MethodFilter,
        path: &'static str,
        handler: impl axum::handler::Handler<T, Port>,
    ) -> (&'static str, MethodFilter, MethodRouter<Port>) {
        (path, method, on(method, handler))
    }
    [
        route(MethodFilter::GET, "/v1/streams/{name}/events", streams::events),
        route(MethodFilter::POST, "/v1/streams/{name}/ack", streams::acknowledge),
        route(MethodFilter::POST, "/v1/sql", sql),
        route(MethodFilter::GET, "/v1/sites/certificate", sites::certificate),
        route(MethodFilter::POST, "/v1/sites/call", sites::call),
        route(MethodFilter::GET, "/v1/sites/news", sites::news),
        route(MethodFilter::GET, "/v1/openapi.json", openapi),
        route(MethodFilter::GET, "/healthz", health),
        route(MethodFilter::GET, "/metrics", metrics::serve),
        route(MethodFilter::GET, "/", home),
    ]
}

pub fn router(port: Port) -> Router {
    let router =
        routes().into_iter().fold(Router::new(), |router, (path, _, route)| router.route(path, route));
    router.fallback(no_such_route).method_not_allowed_fallback(wrong_method).with_state(port)
}

async fn no_such_route(uri: Uri) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path()))
        .with_fix("/v1/openapi.json lists the routes")
}

async fn wrong_method(method: Method, uri: Uri) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        .with_fix("use a method in this answer's Allow header")
}

async fn home() -> &'static str {
    "This is a Rowcast server. Its routes are described at /v1/openapi.json\n"
}

async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], OPENAPI)
}

/// 200 also while a source is down: restarting the server would not mend it, and its log can still be read.
async fn health(State(port): State<Port>) -> Result<Json<Value>, Refusal> {
    let sources = blocking(move || Ok(port.instance.sources())).await?;
    let is_well = sources.iter().all(|source| matches!(source.state, SourceState::Capturing));
    let states: Map<_, _> =
        sources.into_iter().map(|source| (source.name, source.state.name().into())).collect();
    Ok(Json(json!({ "status": if is_well { "ok" } else { "degraded" }, "sources": states })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SqlRequest {
    sql: String,
    source: Option<String>,
    parameters: Option<Vec<Value>>,
}

impl JsonBody for SqlRequest {
    const MAX_KILOBYTES: usize = 2048;
    const EXAMPLE: &str = r#"{"sql": "SELECT * FROM V$YSTREAM_SERVER"}"#;
}

async fn sql(
    State(port): State<Port>,
    LoggedIn(user): LoggedIn,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    query(&uri, [])?;
    // No form in a web page can send this type.
    let media_type = header_text(&headers, header::CONTENT_TYPE).and_then(|text| text.split(';').next());
    if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "this route takes only JSON")
            .with_fix("add the header Content-Type: application/json"));
    }
    let request: SqlRequest = json_body(body, port.limits.request_timeout).await?;
    blocking(move || {
        let caller = port.instance.caller(user, request.source.as_deref())?;
        let parameters = request.parameters.unwrap_or_default();
        let outcome = crate::sql::run_to_json(&port.instance, caller, &request.sql, &parameters);
        let status = outcome.error.as_ref().map_or(StatusCode::OK, |error| status_of(error.kind));
        Ok((status, Json(outcome)).into_response())
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_openapi_document_has_exactly_the_routes() {
        let document: Value = serde_json::from_str(OPENAPI).unwrap();
        let paths = document["paths"].as_object().unwrap();
        assert_eq!(paths.len(), routes().len());
        for (path, method, _) in routes() {
            let documented = paths[path].as_object().unwrap().keys();
            let documented = documented.map(|name| name.to_uppercase().parse::<Method>().unwrap());
            assert_eq!(
                documented.map(|method| method.try_into().unwrap()).collect::<Vec<MethodFilter>>(),
                [method]
            );
        }
        let parameters = paths["/v1/streams/{name}/events"]["get"]["parameters"].as_array().unwrap();
        let in_query = parameters.iter().filter(|parameter| parameter["in"] == "query");
        assert_eq!(
            in_query.map(|parameter| &parameter["name"]).collect::<Vec<_>>(),
            streams::EVENTS_PARAMETERS
        );
        assert_eq!(document["info"]["version"], env!("CARGO_PKG_VERSION"));
    }

    #[test]
    fn each_reference_in_the_openapi_document_resolves() {
        let document: Value = serde_json::from_str(OPENAPI).unwrap();
        let targets: Vec<_> =
            OPENAPI.split("\"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(!targets.is_empty());
        for target in targets {
            assert!(document.pointer(target).is_some(), "{target}");
        }
    }
}
