//! The routes by which a site syncs with its parent. They take a site's token, and no user.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use rowcast_link::{Caller, LENGTH_HEADER, MAX_PIECE_BYTES, Piece, Progress, Proof, RECEIVED_HEADER};
use rowcast_model::{Error, ErrorKind};
use serde::de::DeserializeOwned;

use super::refusal::Refusal;
use super::request::{body_within, header_text, query};
use super::{Port, blocking};

pub struct Child(Caller);

impl FromRequestParts<Port> for Child {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, port: &Port) -> Result<Self, Refusal> {
        let authorization = header_text(&parts.headers, header::AUTHORIZATION).unwrap_or_default().to_owned();
        let gate = port.sites.gate.clone();
        blocking(move || gate.log_in(&authorization).map(Self).map_err(refusal)).await
    }
}

fn refusal(error: Error) -> Refusal {
    if error.kind == ErrorKind::Denied { Refusal::needing_token(error) } else { error.into() }
}

fn parameters<T: DeserializeOwned>(uri: &Uri) -> Result<T, Error> {
    Query::try_from_uri(uri).map(|Query(parameters)| parameters).map_err(|_| {
        Error::usage("the query is not one that a site sends")
            .with_fix("run one version of Rowcast at both ends")
    })
}

pub async fn certificate(State(port): State<Port>, uri: Uri) -> Result<Json<Proof>, Refusal> {
    let [edge] = query(&uri, ["edge"])?;
    let sites = port.sites;
    blocking(move || {
        sites.gate.vouch(&edge.unwrap_or_default(), &sites.certificate).map(Json).map_err(refusal)
    })
    .await
}

pub async fn call(
    State(port): State<Port>,
    Child(caller): Child,
    uri: Uri,
    body: Body,
) -> Result<Response, Refusal> {
    let piece: Piece = parameters(&uri)?;
    let bytes = body_within(body, MAX_PIECE_BYTES >> 10, port.limits.request_timeout).await?;
    let pending = blocking(move || Ok(port.sites.gate.receive(&caller, &piece, &bytes)?)).await?;
    pending.wait().await;
    Ok(match blocking(move || Ok(pending.progress(&piece)?)).await? {
        Progress::Received(bytes) => (StatusCode::ACCEPTED, [(RECEIVED_HEADER, bytes)]).into_response(),
        Progress::Answered { length, bytes } => ([(LENGTH_HEADER, length)], bytes).into_response(),
    })
}

pub async fn news(
    State(mut port): State<Port>,
    Child(caller): Child,
    uri: Uri,
) -> Result<StatusCode, Refusal> {
    let wait = parameters(&uri)?;
    tokio::select! {
        has_news = caller.wait_for_news(wait) => Ok(if has_news? { StatusCode::OK } else { StatusCode::NO_CONTENT }),
        _ = port.closing.wait_for(|is_closing| *is_closing) => Err(Error::stopped().into()),
    }
}
