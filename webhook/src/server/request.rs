//! One request: its route, its body within the limits, and the response.

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode, Version,
    header::{CONNECTION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Handler, Shared, connection::SLOW_CLIENT};

/// The longest body, in bytes. etcd stores 1.5 MiB of Pod, and Go writes a character such as `<` as six.
pub const BODY_LIMIT: usize = 10_000_000;
/// A longer body takes turns with others.
const LARGE_BODY: usize = 256 << 10;

/// Why a request gets no AdmissionReview in return. The API server then follows the webhook's failure policy.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no such path; send reviews to POST /mutate")]
    Path,
    #[error("wrong method; send reviews to POST /mutate")]
    Method,
    #[error("the body is longer than {BODY_LIMIT} bytes")]
    TooLarge,
    #[error("the body did not arrive whole within {SLOW_CLIENT:?}")]
    TooSlow,
    #[error("the body is no AdmissionReview: {0}")]
    NotAReview(String),
    #[error("podshare cannot decide yet: {0}")]
    Unavailable(String),
}

impl Refusal {
    /// Its HTTP status.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Path => StatusCode::NOT_FOUND,
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::NotAReview(_) => StatusCode::BAD_REQUEST,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

pub(super) async fn respond<H: Handler>(request: Request<Incoming>, shared: &Shared<H>) -> Response<Full<Bytes>> {
    let http1 = request.version() < Version::HTTP_2;
    let (status, content_type, body) = match answer(request, shared).await {
        Ok(body) => (StatusCode::OK, "application/json", body),
        Err(refusal) => {
            shared.handler.refused(&refusal);
            (refusal.status(), "text/plain; charset=utf-8", format!("{refusal}\n").into_bytes())
        }
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    // HTTP/1.1 has no GOAWAY, and only after a response can a connection be closed without losing a request.
    if http1 && shared.draining.is_cancelled() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn answer<H: Handler>(request: Request<Incoming>, shared: &Shared<H>) -> Result<Vec<u8>, Refusal> {
    if request.uri().path() != "/mutate" {
        return Err(Refusal::Path);
    }
    if request.method() != Method::POST {
        return Err(Refusal::Method);
    }
    let reading = read(request.into_body(), &shared.large_bodies);
    let (body, _turn) = tokio::time::timeout(SLOW_CLIENT, reading).await.map_err(|_| Refusal::TooSlow)??;
    shared.handler.answer(&body).await
}

async fn read(mut body: Incoming, large_bodies: &Semaphore) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Refusal> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > BODY_LIMIT {
        return Err(Refusal::TooLarge);
    }
    let (mut whole, mut turn) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        let Ok(piece) = frame.map_err(|_| Refusal::NotAReview("it was cut short".into()))?.into_data() else {
            continue;
        };
        let length = whole.len() + piece.len();
        if length > BODY_LIMIT {
            return Err(Refusal::TooLarge);
        }
        if whole.is_empty() && length == announced {
            return Ok((piece, None));
        }
        if length > LARGE_BODY && turn.is_none() {
            turn = large_bodies.acquire().await.ok();
        }
        whole.extend_from_slice(&piece);
    }
    Ok((whole.into(), turn))
}
