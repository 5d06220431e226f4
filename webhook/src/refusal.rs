//! The HTTP errors of the admission port, and the limits that they name.

use std::time::Duration;

use axum::http::StatusCode;

/// The longest body, in bytes. etcd stores 1.5 MiB of Pod, and Go's JSON writes a character such as `<` as six.
pub const BODY_LIMIT: usize = 10_000_000;
/// The most memory that parsing a review, or working out its patch, may take.
pub const REVIEW_LIMIT: usize = 40 << 20;
/// How long a client may take to send a body.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a request gets no AdmissionReview in return. The API server then follows the webhook's failure policy.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no such path; send reviews to POST /mutate")]
    Path,
    #[error("wrong method; send reviews to POST /mutate")]
    Method,
    #[error("the body is longer than {BODY_LIMIT} bytes")]
    TooLarge,
    #[error("the Pod has so many fields or containers that it would take over {} MiB to review", REVIEW_LIMIT >> 20)]
    TooComplex,
    #[error("podshare's memory is taken up by other reviews; try again")]
    Busy,
    #[error("the body did not arrive whole within {BODY_TIMEOUT:?}")]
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
            Self::TooLarge | Self::TooComplex => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::NotAReview(_) => StatusCode::BAD_REQUEST,
            Self::Busy | Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}
