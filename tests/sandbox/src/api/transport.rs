//! Blocking requests to an API server, carried by a runtime of their own.

use std::sync::{LazyLock, mpsc};

use anyhow::{Context, Result, anyhow};
use http::{Request, Response};
use tokio::runtime::{Builder, Runtime};

use crate::PATIENCE;

/// Connections live here, not on a caller's runtime, because a cluster outlives the test that started it.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build());

#[derive(Clone)]
pub(super) struct Transport {
    client: kube::Client,
    runtime: &'static Runtime,
}

impl Transport {
    pub(super) fn new(config: kube::Config) -> Result<Self> {
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start a runtime: {error}"))?;
        let _entered = runtime.enter();
        Ok(Self { client: config.try_into()?, runtime })
    }

    pub(super) fn send(&self, request: Request<Vec<u8>>) -> Result<Response<String>> {
        let (sender, receiver) = mpsc::channel();
        let client = self.client.clone();
        let task = self.runtime.spawn(async move { sender.send(exchange(client, request).await).is_ok() });
        let response = receiver.recv_timeout(PATIENCE);
        task.abort();
        response.context("the API server did not answer")?
    }
}

async fn exchange(client: kube::Client, request: Request<Vec<u8>>) -> Result<Response<String>> {
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    Ok(Response::from_parts(head, String::from_utf8_lossy(&body.collect_bytes().await?).into_owned()))
}
