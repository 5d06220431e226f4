//! One connection, from its handshake to its end, with a deadline on every stage.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::io::InspectReader;

use super::{Handler, Shared, request};

/// For each of the TLS handshake, a request's head, and its body.
pub(super) const SLOW_CLIENT: Duration = Duration::from_secs(5);
/// For a connection's first request.
const UNUSED: Duration = Duration::from_secs(20);
/// Between requests. API servers close after 90 s; if we closed first, a review could cross our FIN and be lost.
const IDLE: Duration = Duration::from_secs(120);
/// For the reviews under way at shutdown: an API server's default timeout.
const LAST_REVIEWS: Duration = Duration::from_secs(10);

pub(super) async fn serve<H: Handler>(stream: TcpStream, shared: Arc<Shared<H>>) {
    // Without it, the answer may sit out a delayed ACK; the connection still works.
    let _ = stream.set_nodelay(true);
    let stream = match timeout(SLOW_CLIENT, shared.tls.accept(stream)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) => return tracing::debug!("a TLS handshake failed: {error}"),
        Err(_) => return tracing::debug!("a TLS handshake took too long"),
    };
    let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let watchdog = Arc::new(Watchdog(Mutex::new((Stage::Unused, Instant::now()))));
    // HTTP/2 has frames between requests, so only in HTTP/1.1 does a byte announce one.
    let listening = watchdog.clone();
    let stream = InspectReader::new(stream, move |bytes: &[u8]| {
        if !http2 && !bytes.is_empty() {
            listening.heard();
        }
    });
    let service = service_fn(|request| {
        let (shared, watchdog) = (shared.clone(), watchdog.clone());
        async move {
            watchdog.enter(Stage::Serving);
            let response = request::respond(request, &shared).await;
            watchdog.enter(Stage::Idle);
            Ok::<_, Infallible>(response)
        }
    });
    let builder = builder(http2);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let grace = tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = shared.closing.cancelled() => LAST_REVIEWS,
        () = watchdog.expired() => Duration::from_secs(1),
    };
    // Sends GOAWAY, and answers what has been asked.
    connection.as_mut().graceful_shutdown();
    let _ = timeout(grace, connection).await;
}

fn builder(http2: bool) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    // A stream that waits for its turn among the large bodies must not use up the window of the whole connection.
    builder.http2().initial_stream_window_size(128 << 10).initial_connection_window_size(4 << 20);
    builder.http1().max_buf_size(64 << 10);
    if http2 { builder.http2_only() } else { builder.http1_only() }
}

/// Knows how long a connection may stay as it is. hyper's own header timeout cannot tell slow from idle.
struct Watchdog(Mutex<(Stage, Instant)>);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unused,
    Head,
    Serving,
    Idle,
}

impl Watchdog {
    fn enter(&self, stage: Stage) {
        *self.0.lock() = (stage, Instant::now());
    }

    fn heard(&self) {
        let mut state = self.0.lock();
        if matches!(state.0, Stage::Unused | Stage::Idle) {
            *state = (Stage::Head, Instant::now());
        }
    }

    fn deadline(&self) -> Instant {
        let (stage, since) = *self.0.lock();
        since
            + match stage {
                Stage::Unused => UNUSED,
                Stage::Head => SLOW_CLIENT,
                Stage::Serving | Stage::Idle => IDLE,
            }
    }

    /// Looks now and then, since resetting a timer for each request would cost more.
    async fn expired(&self) {
        while self.deadline() > Instant::now() {
            sleep_until(self.deadline().min(Instant::now() + SLOW_CLIENT)).await;
        }
    }
}
