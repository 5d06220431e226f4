//! Sets up what the webhook and the syncer both need, and shuts them down on a signal.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, anyhow};
use podshare_api::Scope;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use crate::{Client, Health, Metrics, Options, admin, logging};

/// A running `podshare webhook` or `podshare syncer`.
#[derive(Clone)]
pub struct Process {
    /// The cluster.
    pub client: Client,
    /// The namespaces that this install works in.
    pub scope: Scope,
    /// What `/readyz` answers.
    pub health: Health,
    /// What `/metrics` answers.
    pub metrics: Metrics,
    /// Cancelled by SIGTERM or SIGINT.
    pub shutdown: CancellationToken,
}

impl Process {
    /// Sets up logging, the client, signals and the admin port. A cluster out of reach is no error: `/readyz` shows it.
    pub async fn start(options: &Options, default_admin_port: u16) -> Result<Self> {
        // Fails only when one is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        logging::start(options.log_format, options.log_level);
        let process = Self {
            client: Client::new(options.connection.config()?)?,
            scope: options.scope(),
            health: Health::default(),
            metrics: Metrics::default(),
            shutdown: cancel_on_signal().context("cannot handle signals")?,
        };
        let listener = match options.admin_listen {
            Some(address) => listen(address).await?,
            None => match listen((Ipv6Addr::UNSPECIFIED, default_admin_port).into()).await {
                Ok(both_families) => both_families,
                Err(_) => listen((Ipv4Addr::UNSPECIFIED, default_admin_port).into()).await?,
            },
        };
        if let Ok(admin) = listener.local_addr() {
            tracing::info!(version = env!("CARGO_PKG_VERSION"), %admin, "started");
        }
        tokio::spawn(admin::serve(listener, process.health.clone(), process.metrics.clone(), process.shutdown.clone()));
        Ok(process)
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let explain = |error| anyhow!("cannot listen on {address}: {error}; choose another address with --admin-listen");
    TcpListener::bind(address).await.map_err(explain)
}

/// The first signal asks for an orderly end; the second does not wait for it.
fn cancel_on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let token = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            if token.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("shutting down");
            token.cancel();
        }
    });
    Ok(shutdown)
}
