//! The admission port's one route, `POST /mutate`, and the reading of its body.
//!
//! `DefaultBodyLimit` enforces the size, but only after buffering that much of each request. So `read_body` first looks
//! at the announced length, to refuse a body or make it wait. `tests/e2e/admission/libraries.rs` shows the need.

use std::sync::Arc;

use axum::{
    Router,
    body::HttpBody,
    extract::{DefaultBodyLimit, FromRequest, Request, State},
    http::{HeaderValue, StatusCode, Version, header},
    middleware::map_response_with_state,
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::BytesMut;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::Admission,
    refusal::{BODY_LIMIT, BODY_TIMEOUT, Refusal},
};

/// A body that may be longer than this needs a permit.
const LARGE_BODY: u64 = 256 << 10;
/// Permits for large bodies, which bound the memory that clients can claim.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);

type AppState = State<Arc<Admission>>;

/// The routes. `shutdown` is cancelled when the drain delay begins.
pub fn router(admission: Admission, shutdown: CancellationToken) -> Router {
    Router::new()
        .route("/mutate", post(mutate))
        .method_not_allowed_fallback(async |State(admission): AppState| refuse(&admission, &Refusal::Method))
        .fallback(async |State(admission): AppState| refuse(&admission, &Refusal::Path))
        .layer((map_response_with_state(shutdown, close_if_draining), DefaultBodyLimit::max(BODY_LIMIT)))
        .with_state(Arc::new(admission))
}

async fn mutate(State(admission): AppState, request: Request) -> Response {
    let answer = async {
        let (body, _permit) = timeout(BODY_TIMEOUT, read_body(request)).await.map_err(|_| Refusal::TooSlow)??;
        admission.review(&body).await
    };
    match answer.await {
        Ok(review) => ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], review).into_response(),
        Err(why) => refuse(&admission, &why),
    }
}

async fn read_body(request: Request) -> Result<(BytesMut, Option<SemaphorePermit<'static>>), Refusal> {
    let permit = match request.body().size_hint().exact() {
        Some(length) if length > BODY_LIMIT as u64 => return Err(Refusal::TooLarge),
        Some(length) if length <= LARGE_BODY => None,
        _ => LARGE_BODIES.acquire().await.ok(),
    };
    // Unlike `Bytes`, this extractor does not keep each chunk, so a body in tiny chunks costs no more than its length.
    let body = BytesMut::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Refusal::TooLarge,
        _ => Refusal::NotAReview("it was cut short".into()),
    })?;
    Ok((body, permit))
}

fn refuse(admission: &Admission, why: &Refusal) -> Response {
    admission.report_refusal(why);
    (why.status(), format!("{why}\n")).into_response()
}

/// HTTP/1.1 has no GOAWAY. Only by a header in a response can a connection be closed without losing the next request.
async fn close_if_draining(
    State(shutdown): State<CancellationToken>,
    version: Version,
    mut response: Response,
) -> Response {
    if version < Version::HTTP_2 && shutdown.is_cancelled() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
