//! The HTTPS server: HTTP/1.1 and HTTP/2, time limits on connections, and a shutdown that loses no review.

use std::{future::ready, io, sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use podshare_runtime::Process;
use tokio::{net::TcpListener, sync::Semaphore};
use tower::{ServiceExt, service_fn};

use crate::Args;

/// Each connection has buffers. An API server opens one for each Pod under way, and handles 600 requests at a time.
const MOST_CONNECTIONS: usize = 2048;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// An API server closes an idle connection after 90 s. If we closed it first, a review sent just then would be lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// For the reviews under way at shutdown. It is an API server's default timeout for a webhook.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// Listens, and serves until the drain delay after a signal, and then until the reviews under way are answered.
///
/// `router` is called once the port is bound, so that a replica whose watches have made it ready always listens.
pub async fn run(args: &Args, process: &Process, router: impl FnOnce() -> Router) -> anyhow::Result<()> {
    let listener = TcpListener::bind(args.listen)
        .await
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", args.listen))?;
    let certificate = podshare_certs::start(process, &args.certs).map_err(anyhow::Error::msg)?;
    let mut tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    tracing::info!(address = %listener.local_addr()?, "listening for admission reviews");
    let tls = RustlsConfig::from_config(Arc::new(tls));

    let handle = Handle::new();
    // Without TCP_NODELAY, the end of an answer can wait for the client's delayed ACK.
    let acceptor = RustlsAcceptor::new(tls).handshake_timeout(HANDSHAKE_TIMEOUT).acceptor(NoDelayAcceptor);
    let mut server = axum_server::Server::<std::net::SocketAddr>::from_listener(listener)
        .acceptor(acceptor)
        .first_request_timeout(FIRST_REQUEST_TIMEOUT)
        .accept_error_handler(|peer, error: &io::Error| match peer {
            Some(_) => tracing::debug!("a TLS handshake failed: {error}"),
            None => tracing::warn!("cannot accept a connection: {error}"),
        })
        .handle(handle.clone());
    let http = server.http_builder();
    // hyper starts this timer as soon as it has answered the previous request, so it limits idle time too.
    http.http1().header_read_timeout(IDLE_TIMEOUT).max_buf_size(64 << 10);
    http.http2().keep_alive_interval(IDLE_TIMEOUT - PING_TIMEOUT).keep_alive_timeout(PING_TIMEOUT);
    // One large body must not use up the window of the whole connection.
    http.http2().initial_stream_window_size(128 << 10).initial_connection_window_size(4 << 20);
    let (shutdown, drain_delay) = (process.shutdown.clone(), args.drain_delay);
    tokio::spawn(async move {
        shutdown.cancelled().await;
        tokio::time::sleep(drain_delay).await;
        handle.graceful_shutdown(Some(SHUTDOWN_TIMEOUT));
    });
    let (router, connections) = (router(), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
    // Each connection's service holds a permit. One that gets no service is closed.
    let accept = service_fn(move |_peer| {
        let permit = connections.clone().try_acquire_owned().map(Arc::new);
        ready(permit.map(|permit| router.clone().map_request(move |request| (&permit, request).1)))
    });
    Ok(server.serve(accept).await?)
}
