//! The HTTPS server: HTTP/1.1 and HTTP/2, limits on size and time, and a shutdown that loses no review.
//!
//! It knows nothing of Pods, so that a benchmark can run it with a [`Handler`] that does nothing.

mod connection;
mod request;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use podshare_runtime::Process;
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::request::{BODY_LIMIT, Refusal};
use crate::Args;

/// How many large bodies are held at one time, which bounds the memory that clients can claim.
const LARGE_BODIES: usize = 4;

/// Answers the bodies that are sent to `POST /mutate`.
pub trait Handler: Send + Sync + 'static {
    /// The JSON body of a 200, or why there is none.
    fn answer(&self, body: &[u8]) -> impl Future<Output = Result<Vec<u8>, Refusal>> + Send;

    /// Hears of every refusal, its own and the server's.
    fn refused(&self, _why: &Refusal) {}
}

/// A bound port and its certificate.
pub struct Server {
    listener: TcpListener,
    tls: TlsAcceptor,
    drain_delay: Duration,
    shutdown: CancellationToken,
}

/// What every connection shares.
struct Shared<H> {
    handler: H,
    tls: TlsAcceptor,
    large_bodies: Semaphore,
    /// A signal has come, but we still serve.
    draining: CancellationToken,
    /// The drain delay is over.
    closing: CancellationToken,
}

impl Server {
    /// Listens, and starts keeping a certificate.
    pub async fn bind(args: &Args, process: &Process) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(args.listen)
            .await
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", args.listen))?;
        let certificate = podshare_certs::start(process, &args.certs)?;
        let mut tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(certificate);
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        tracing::info!(address = %listener.local_addr()?, "listening for admission reviews");
        Ok(Self {
            listener,
            tls: Arc::new(tls).into(),
            drain_delay: args.drain_delay,
            shutdown: process.shutdown.clone(),
        })
    }

    /// Serves until the drain delay after a signal, and then until the reviews under way are answered.
    pub async fn run(self, handler: impl Handler) {
        let Self { listener, tls, drain_delay, shutdown } = self;
        let (large_bodies, closing) = (Semaphore::new(LARGE_BODIES), CancellationToken::new());
        let shared = Arc::new(Shared { handler, tls, large_bodies, draining: shutdown.clone(), closing });
        let connections = TaskTracker::new();
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(connections.spawn(connection::serve(stream, shared.clone()))),
                    Err(error) => {
                        // Most likely out of file descriptors, which the deadlines on connections give back.
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(200)).await;
                    }
                }
            }
        };
        let drained = async {
            shutdown.cancelled().await;
            tokio::time::sleep(drain_delay).await;
        };
        tokio::select! { () = accept => {}, () = drained => {} }
        drop(listener);
        shared.closing.cancel();
        connections.close();
        connections.wait().await;
    }
}
