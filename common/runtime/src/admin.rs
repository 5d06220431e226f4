//! The admin port: `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text,
    metrics::info::Info,
    registry::{Metric, Registry},
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::Health;

/// The metrics behind `/metrics`.
#[derive(Clone, Debug)]
pub struct Metrics(Arc<Mutex<Registry>>);

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("podshare");
        registry.register("build", "The version that runs", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        Self(Arc::new(Mutex::new(registry)))
    }
}

impl Metrics {
    /// Serves a metric as `podshare_NAME`; a counter also gains `_total`. Register each name once.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.lock().register(name, help, metric.clone());
        metric
    }
}

pub(crate) async fn serve(listener: TcpListener, health: Health, metrics: Metrics, shutdown: CancellationToken) {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness).with_state((health, shutdown)))
        .route("/metrics", get(exposition).with_state(metrics));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the admin port stopped: {error}");
    }
}

async fn readiness(State((health, shutdown)): State<(Health, CancellationToken)>) -> (StatusCode, String) {
    let problems = if shutdown.is_cancelled() { vec!["shutting down".to_owned()] } else { health.problems() };
    if problems.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n")
    }
}

async fn exposition(State(metrics): State<Metrics>) -> Result<impl IntoResponse, StatusCode> {
    let mut body = String::new();
    text::encode(&mut body, &metrics.0.lock()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}
