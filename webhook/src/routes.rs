//! The admission port's one route, `POST /mutate`, and the reading of its body.
//!
//! axum's `DefaultBodyLimit` bounds one body, and only after buffering that much of it. `read_body` goes by the announced
//! length, and bounds all bodies together. `tests/e2e/admission/libraries.rs` shows the need.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    http::{HeaderValue, Version, header},
    middleware::map_response_with_state,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::StreamExt;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{
    admission::Admission,
    memory::Claim,
    refusal::{BODY_LIMIT, BODY_TIMEOUT, Refusal},
};

type AppState = State<Arc<Admission>>;

/// It keeps its memory until a slow client has read it.
struct Answer {
    text: String,
    _memory: Claim,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

/// The routes. `shutdown` is cancelled when the drain delay begins.
pub fn router(admission: Admission, shutdown: CancellationToken) -> Router {
    Router::new()
        .route("/mutate", post(mutate))
        .method_not_allowed_fallback(async |State(admission): AppState| refuse(&admission, &Refusal::Method))
        .fallback(async |State(admission): AppState| refuse(&admission, &Refusal::Path))
        .layer(map_response_with_state(shutdown, close_if_draining))
        .with_state(Arc::new(admission))
}

async fn mutate(State(admission): AppState, request: Request) -> Response {
    let answer = async {
        let (body, _claim) =
            timeout(BODY_TIMEOUT, read_body(request.into_body())).await.map_err(|_| Refusal::TooSlow)??;
        let text = admission.review(&body).await?;
        Ok(Bytes::from_owner(Answer { _memory: Claim::of(text.len())?, text }))
    };
    match answer.await {
        Ok(review) => ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], review).into_response(),
        Err(why) => refuse(&admission, &why),
    }
}

async fn read_body(body: Body) -> Result<(Vec<u8>, Claim), Refusal> {
    let announced = usize::try_from(body.size_hint().lower()).ok().filter(|length| *length <= BODY_LIMIT);
    let announced = announced.ok_or(Refusal::TooLarge)?;
    let (mut chunks, mut length) = (body.into_data_stream(), 0);
    // A body for which there is no room is still read and dropped, or its sender would see a reset and not the cause.
    let mut kept = Claim::of(announced).map(|claim| (Vec::with_capacity(announced), claim));
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Refusal::NotAReview("it was cut short".into()))?;
        length += chunk.len();
        if length > BODY_LIMIT {
            return Err(Refusal::TooLarge);
        }
        kept = kept.and_then(|(mut body, mut claim)| {
            claim.raise_to(length)?;
            body.extend_from_slice(&chunk);
            Ok((body, claim))
        });
    }
    let (body, mut claim) = kept?;
    claim.raise_for(&body).map(|()| (body, claim))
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
