//! Whether the server is up, and whether it is ready. These need no login, so they give only names and states.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rowcast_streams::SourceState;
use serde_json::{Map, Value, json};

use super::refusal::Refusal;
use super::{Port, blocking};

/// 200 also while a source is down: restarting the server would not mend it, and its log can still be read.
pub async fn health(State(port): State<Port>) -> Result<Json<Value>, Refusal> {
    let sources = blocking(move || Ok(port.instance.sources())).await?;
    let is_well = sources.iter().all(|source| matches!(source.state, SourceState::Capturing));
    let states: Map<_, _> =
        sources.into_iter().map(|source| (source.name, source.state.name().into())).collect();
    Ok(Json(json!({ "status": if is_well { "ok" } else { "degraded" }, "sources": states })))
}

pub async fn readiness(State(port): State<Port>) -> Result<(StatusCode, Json<Value>), Refusal> {
    blocking(move || {
        let sources =
            port.instance.sources().into_iter().filter(|source| source.state != SourceState::Capturing);
        let sites = port.manager.monitor.sites().into_iter().filter(|standing| !standing.is_up());
        let lease = (!port.instance.is_online()).then(|| "a lease".into());
        let sources = lease.into_iter().chain(sources.map(|source| format!("source {}", source.name)));
        let waiting =
            Vec::from_iter(sources.chain(sites.map(|standing| format!("site {}", standing.site.name()))));
        if !waiting.is_empty() {
            port.manager.monitor.note_watcher();
        }
        let status = if waiting.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        Ok((status, Json(json!({ "ready": waiting.is_empty(), "waiting_for": waiting }))))
    })
    .await
}
