//! Sends requests: with a deadline, over living connections, and only while the leader's claim holds.
//!
//! kube's own calls have no deadline, and log an answer that they cannot decode, which may be a Secret.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use http::{
    Method, StatusCode,
    header::{HeaderValue, RETRY_AFTER, USER_AGENT},
};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use parking_lot::Mutex;

use super::{
    ApiError, Resource,
    address::Built,
    error::{Cause, describe},
    tls,
};
use crate::{ConnectError, claim::Claim};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(15);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The bounds of a pause that the API server asks for, in seconds.
const RETRY_AFTER_BOUNDS: (u64, u64) = (1, 300);

/// A client whose every call has a deadline and is tried once. Clones share their connections.
///
/// A call that is answered with `Retry-After` returns its error only after that time, so no caller can retry too soon.
#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool>,
    pub(super) deadline: Duration,
    claim: Option<Arc<Claim>>,
}

/// A pool of connections that can be swapped for an empty one.
struct Pool {
    config: kube::Config,
    current: Mutex<Arc<kube::Client>>,
}

impl Pool {
    fn new(mut config: kube::Config) -> Result<Self, ConnectError> {
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_DEADLINE);
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("podshare/", env!("CARGO_PKG_VERSION")))));
        Self::with(config)
    }

    fn with(config: kube::Config) -> Result<Self, ConnectError> {
        let client = tls::client(config.clone()).map_err(|error| ConnectError::Client(describe(&error)))?;
        Ok(Self { config, current: Mutex::new(Arc::new(client)) })
    }

    fn current(&self) -> Arc<kube::Client> {
        self.current.lock().clone()
    }

    /// Drops the idle connections after a time-out. Whatever silenced one connection has probably silenced them all,
    /// and trying each would cost a whole deadline.
    fn abandon(self: &Arc<Self>, stale: &Arc<kube::Client>) {
        if self.config.auth_info.exec.is_none() && self.config.auth_info.auth_provider.is_none() {
            return self.renew(stale);
        }
        // Making a client blocks while the credential plugin runs, so it is done off the async threads.
        let (pool, stale) = (self.clone(), stale.clone());
        tokio::task::spawn_blocking(move || pool.renew(&stale));
    }

    fn renew(&self, stale: &Arc<kube::Client>) {
        if Arc::ptr_eq(&self.current(), stale)
            && let Ok(fresh) = tls::client(self.config.clone())
        {
            *self.current.lock() = Arc::new(fresh);
        }
    }
}

/// What a request is for, in the words that its errors use.
pub(super) struct Call {
    pub action: String,
    pub resource: Resource,
}

impl Call {
    pub fn error(&self, cause: impl Into<Cause>) -> ApiError {
        ApiError { action: self.action.clone(), cause: cause.into(), retry_after: None }
    }

    /// Sends the request, and gives the body of a successful answer.
    async fn send(&self, request: Built, connections: &kube::Client) -> Result<Body, ApiError> {
        let request = request.map_err(|error| self.error(error))?.map(Body::from);
        let is_write = request.method() != Method::GET;
        let response = connections.send(request).await.map_err(|error| self.error(Cause::transport(error)))?;
        let code = response.status();
        tracing::trace!(code = code.as_u16(), "{}", self.action);
        if code.is_success() {
            return Ok(response.into_body());
        }
        let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse::<u64>().ok());
        let (asked, (least, most)) =
            (asked.or((code == StatusCode::TOO_MANY_REQUESTS).then_some(0)), RETRY_AFTER_BOUNDS);
        let status: Status = serde_json::from_slice(&self.collect(response.into_body()).await?).unwrap_or_default();
        let error = self.error(Cause::refused(status.with_code(code.as_u16()), self.resource, is_write));
        Err(ApiError { retry_after: asked.map(|seconds| Duration::from_secs(seconds.clamp(least, most))), ..error })
    }

    async fn collect(&self, body: Body) -> Result<Bytes, ApiError> {
        body.collect_bytes().await.map_err(|error| self.error(Cause::transport(error)))
    }
}

/// An answer that is read piece by piece.
pub(super) struct Answer {
    pub call: Call,
    body: Body,
    client: Client,
    connections: Arc<kube::Client>,
}

impl Answer {
    /// The next piece, or `None` at the end. An error if nothing comes for `patience`.
    pub async fn chunk(&mut self, patience: Duration) -> Result<Option<Bytes>, ApiError> {
        let Self { call, body, client, connections } = self;
        let read = async { body.frame().await.transpose().map_err(|error| call.error(Cause::transport(error))) };
        let frame = client.guard(call, connections, patience, read).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }
}

impl Client {
    /// A client for this cluster. It connects at the first call.
    pub fn new(config: kube::Config) -> Result<Self, ConnectError> {
        Ok(Self { pool: Arc::new(Pool::new(config)?), deadline: DEFAULT_DEADLINE, claim: None })
    }

    /// A client for another cluster, bound to the same Lease as this one. It blocks while a credential plugin runs.
    pub fn for_cluster(&self, config: kube::Config) -> Result<Self, ConnectError> {
        Ok(Self { pool: Arc::new(Pool::new(config)?), ..self.clone() })
    }

    /// The same client, with another deadline than 15 seconds for each call.
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// The same client with connections of its own, which run on the caller's runtime.
    pub(crate) fn with_own_connections(&self) -> Result<Self, ConnectError> {
        Ok(Self { pool: Arc::new(Pool::with(self.pool.config.clone())?), ..self.clone() })
    }

    /// Ends the term of a leader, since what it knows may never have happened in a cluster that was restored.
    pub(super) fn note_restore(&self) {
        self.claim.as_ref().inspect(|claim| claim.give_up());
    }

    pub(crate) fn while_holding(&self, claim: Arc<Claim>) -> Self {
        Self { claim: Some(claim), ..self.clone() }
    }

    /// The client underneath, which has no deadlines and ignores the Lease.
    pub fn kube(&self) -> kube::Client {
        kube::Client::clone(&self.pool.current())
    }

    /// The whole answer, within the deadline.
    pub(super) async fn fetch(&self, call: &Call, request: Built) -> Result<Bytes, ApiError> {
        let connections = self.pool.current();
        let exchange = async { call.collect(call.send(request, &connections).await?).await };
        self.guard(call, &connections, self.deadline, Box::pin(exchange)).await
    }

    /// The start of an answer, within the deadline.
    pub(super) async fn open(&self, call: Call, request: Built) -> Result<Answer, ApiError> {
        let connections = self.pool.current();
        let body = self.guard(&call, &connections, self.deadline, Box::pin(call.send(request, &connections))).await?;
        Ok(Answer { call, body, client: self.clone(), connections })
    }

    /// Runs `work` until the time limit, or until the claim on the Lease runs out.
    async fn guard<T: Send>(
        &self,
        call: &Call,
        connections: &Arc<kube::Client>,
        limit: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let mut work = pin!(work);
        // The claim is checked at every poll: the process may have been frozen, and lost the Lease, while the request
        // waited for a connection.
        let fenced = poll_fn(|context| match &self.claim {
            Some(claim) if !claim.holds() => Poll::Ready(Err(call.error(Cause::NotLeading))),
            _ => work.as_mut().poll(context),
        });
        let outcome = tokio::time::timeout(limit, fenced).await.unwrap_or_else(|_| {
            self.pool.abandon(connections);
            Err(call.error(Cause::Timeout(limit)))
        });
        let Err(error) = outcome else { return outcome };
        if let Some(pause) = error.retry_after {
            tokio::time::sleep(pause).await;
        }
        Err(error)
    }
}
