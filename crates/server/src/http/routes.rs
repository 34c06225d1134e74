//! The table of routes, and those that are not about one stream.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::Value;

use super::login::{self, LoggedIn};
use super::refusal::{Refusal, status_of};
use super::request::{JsonBody, json_body, query, require_json};
use super::{Port, blocking, health, manager, metrics, sites, streams};

const OPENAPI: &str = include_str!("openapi.json");

fn routes() -> Vec<(&'static str, MethodFilter, MethodRouter<Port>)> {
    fn route<T: 'static>(
        method: MethodFilter,
        path: &'static str,
        handler: impl axum::handler::Handler<T, Port>,
    ) -> (&'static str, MethodFilter, MethodRouter<Port>) {
        (path, method, on(method, handler))
    }
    let managed = rowcast_manager::ROUTES.iter().map(|it| {
        let method =
            if it.method == rowcast_manager::Method::Get { MethodFilter::GET } else { MethodFilter::POST };
        route(method, it.path, move |State(port), request: Request| manager::answer(it, port, request))
    });
    let own = [
        route(MethodFilter::GET, "/v1/streams/{name}/events", streams::events),
        route(MethodFilter::POST, "/v1/streams/{name}/ack", streams::acknowledge),
        route(MethodFilter::POST, "/v1/sql", sql),
        route(MethodFilter::GET, "/v1/sites/certificate", sites::certificate),
        route(MethodFilter::POST, "/v1/sites/call", sites::call),
        route(MethodFilter::GET, "/v1/sites/news", sites::news),
        route(MethodFilter::GET, "/v1/openapi.json", openapi),
        route(MethodFilter::GET, "/healthz", health::health),
        route(MethodFilter::GET, "/readyz", health::readiness),
        route(MethodFilter::GET, "/metrics", metrics::serve),
        route(MethodFilter::GET, "/", manager::home),
        route(MethodFilter::POST, "/v1/login", login::log_in),
        route(MethodFilter::GET, "/v1/session", login::who),
        route(MethodFilter::POST, "/v1/logout", login::log_out),
    ];
    own.into_iter().chain(managed).collect()
}

pub fn router(port: Port) -> Router {
    let router =
        routes().into_iter().fold(Router::new(), |router, (path, _, route)| router.route(path, route));
    router
        .route("/page/{*name}", on(MethodFilter::GET, manager::file))
        .fallback(no_such_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(map_response(manager::with_guards))
        .with_state(port)
}

async fn no_such_route(uri: Uri) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path()))
        .with_fix("/v1/openapi.json lists the routes")
}

async fn wrong_method(method: Method, uri: Uri) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        .with_fix("use a method in this answer's Allow header")
}

async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], OPENAPI)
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
    require_json(&headers)?;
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
        let managed = rowcast_manager::ROUTES.iter().map(|route| (route.path, route.parameters));
        for (path, expected) in
            managed.chain([("/v1/streams/{name}/events", &streams::EVENTS_PARAMETERS[..])])
        {
            let parameters = paths[path]["get"]["parameters"].as_array().into_iter().flatten();
            let in_query = parameters.filter(|parameter| parameter["in"] == "query");
            assert_eq!(Vec::from_iter(in_query.map(|parameter| &parameter["name"])), expected, "{path}");
        }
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
