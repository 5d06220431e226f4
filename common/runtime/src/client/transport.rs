//! Sends requests: with a deadline, over living connections, and only while the leader's claim holds.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use http::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderValue, USER_AGENT},
};
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::Mutex;

use super::{
    ApiError, Client, Resource,
    error::{Cause, Status, describe},
    tls,
};
use crate::ConnectError;

pub(super) const JSON: &str = "application/json";
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// A pool of connections that can be swapped for an empty one.
pub(super) struct Pool {
    config: kube::Config,
    current: Mutex<Arc<kube::Client>>,
}

impl Pool {
    pub fn new(mut config: kube::Config) -> Result<Self, ConnectError> {
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_DEADLINE);
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("podshare/", env!("CARGO_PKG_VERSION")))));
        let client = tls::client(config.clone()).map_err(|error| ConnectError::Client(describe(&error)))?;
        Ok(Self { config, current: Mutex::new(Arc::new(client)) })
    }

    pub fn current(&self) -> Arc<kube::Client> {
        self.current.lock().clone()
    }

    /// Forgets the idle connections. When one has gone silent, so have they, and each would cost a whole deadline.
    fn abandon(self: &Arc<Self>, stale: &Arc<kube::Client>) {
        if self.config.auth_info.exec.is_none() && self.config.auth_info.auth_provider.is_none() {
            return self.renew(stale);
        }
        // A new client runs the credential plugin, and waits for it.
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

/// One request, and the words for it in an error.
pub(super) struct Call {
    pub action: String,
    pub resource: Resource,
    pub method: Method,
    pub url: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
}

impl Call {
    pub fn get(action: String, resource: Resource, url: String, accept: &'static str) -> Self {
        Self { action, resource, method: Method::GET, url, accept, content_type: JSON, body: Bytes::new() }
    }

    pub fn error(&self, cause: impl Into<Cause>) -> ApiError {
        ApiError { action: self.action.clone(), cause: cause.into() }
    }

    pub fn refusal(&self, status: Status) -> ApiError {
        self.error(Cause::refused(status, self.resource, self.method != Method::GET))
    }

    /// Sends the request, and gives the body of a successful answer.
    async fn send(&self, connections: &kube::Client) -> Result<Body, ApiError> {
        let request = http::Request::builder()
            .method(&self.method)
            .uri(&self.url)
            .header(ACCEPT, self.accept)
            .header(CONTENT_TYPE, self.content_type)
            .body(Body::from(self.body.clone()))
            .map_err(|error| self.error(Cause::Transport(error.to_string())))?;
        let response = connections.send(request).await.map_err(|error| self.error(Cause::transport(error)))?;
        let code = response.status();
        tracing::trace!(code = code.as_u16(), "{}", self.action);
        if code.is_success() {
            return Ok(response.into_body());
        }
        let mut status: Status = serde_json::from_slice(&self.collect(response.into_body()).await?).unwrap_or_default();
        status.code = code.as_u16();
        Err(self.refusal(status))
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
    /// The whole answer, within the deadline.
    pub(super) async fn fetch(&self, call: &Call) -> Result<Bytes, ApiError> {
        let connections = self.pool.current();
        let exchange = async { call.collect(call.send(&connections).await?).await };
        self.guard(call, &connections, self.deadline, Box::pin(exchange)).await
    }

    /// The start of an answer, within the deadline.
    pub(super) async fn open(&self, call: Call) -> Result<Answer, ApiError> {
        let connections = self.pool.current();
        let body = self.guard(&call, &connections, self.deadline, Box::pin(call.send(&connections))).await?;
        Ok(Answer { call, body, client: self.clone(), connections })
    }

    async fn guard<T>(
        &self,
        call: &Call,
        connections: &Arc<kube::Client>,
        limit: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let mut work = pin!(work);
        // Asked at every step, since the process may have been frozen while the request waited for a connection.
        let fenced = poll_fn(|context| match &self.claim {
            Some(claim) if !claim.holds() => Poll::Ready(Err(call.error(Cause::NotLeading))),
            _ => work.as_mut().poll(context),
        });
        tokio::time::timeout(limit, fenced).await.unwrap_or_else(|_| {
            self.pool.abandon(connections);
            Err(call.error(Cause::Timeout(limit)))
        })
    }
}
