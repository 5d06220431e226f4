//! The HTTPS server, spoken to directly: protocols, odd reviews, bad clients and shutdown.

use std::{
    io::{self, ErrorKind, Read},
    net::TcpStream,
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use podshare_sandbox::{WebhookConnection, review_of, webhook_tls};
use tokio::task::JoinHandle;

use super::*;

/// As the manual states it.
const BODY_LIMIT: usize = 10_000_000;

/// The shared cluster, and a namespace whose Pods get ConfigMap `env`.
fn injecting() -> (Cluster, String) {
    let c = Cluster::shared();
    let ns = c.namespace("server", &[INJECT]);
    ready(&c, &ns, &ns, inline("ConfigMap", &ns, "env", "envFrom: {}"));
    (c, ns)
}

fn connect(c: &Cluster, webhook: &Replica) -> WebhookConnection {
    ok(WebhookConnection::open(&c.api, webhook.address().unwrap()))
}

/// Asserts that a call failed because the server had closed the connection, and not by a time-out, say.
#[track_caller]
fn assert_closed(error: &anyhow::Error) {
    let closed = [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset, ErrorKind::UnexpectedEof];
    let is_closed = error.downcast_ref::<io::Error>().is_some_and(|error| closed.contains(&error.kind()));
    assert!(is_closed || error.to_string() == "the connection was closed", "{error:#}");
}

/// The object of a review after the answer to it, which must allow it.
fn after(review: &Value, (status, body): (u16, String)) -> Value {
    assert_eq!(status, 200, "{body}");
    let response = &serde_json::from_str::<Value>(&body).unwrap()["response"];
    assert_eq!((&response["allowed"], &response["uid"]), (&json!(true), &review["request"]["uid"]));
    let mut object = review["request"]["object"].clone();
    if let Some(patch) = response["patch"].as_str() {
        let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
    }
    object
}

fn reviewed(connection: &mut WebhookConnection, review: &Value) -> Value {
    after(review, ok(connection.post(review.to_string().as_bytes())))
}

struct Http2 {
    sender: http2::SendRequest<Full<bytes::Bytes>>,
    connection: JoinHandle<hyper::Result<()>>,
}

impl Http2 {
    async fn open(c: &Cluster, webhook: &Replica) -> Self {
        let (address, mut tls) = (webhook.address().unwrap(), ok(webhook_tls(&c.api)));
        tls.alpn_protocols = vec![b"h2".to_vec()];
        let socket = tokio::net::TcpStream::connect(address).await.unwrap();
        let stream =
            tokio_rustls::TlsConnector::from(Arc::new(tls)).connect(address.ip().into(), socket).await.unwrap();
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        Self { sender, connection: tokio::spawn(connection) }
    }

    async fn reviewed(&mut self, review: &Value) -> Value {
        let request = http::Request::post("https://podshare/mutate?timeout=10s").body(review.to_string().into());
        let (head, body) = self.sender.send_request(request.unwrap()).await.unwrap().into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        after(review, (head.status.as_u16(), body))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn both_protocols_inject_a_pod_with_unknown_fields_and_null_lists() {
    let (c, ns) = injecting();
    let mut pod = with_app(&ns, json!({"newerThanUs": {"a": [1.5, "<é>"]}, "args": ["x".repeat(1 << 20)]}));
    (pod["spec"]["containers"][0]["envFrom"], pod["spec"]["volumes"]) = (Value::Null, Value::Null);
    pod["metadata"]["labels"] = Value::Null;
    let review = review_of(&pod);

    let by_http1 = reviewed(&mut connect(&c, c.webhook()), &review);
    assert!(Http2::open(&c, c.webhook()).await.reviewed(&review).await == by_http1);
    pod["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "env"}}]);
    assert!(by_http1["spec"] == pod["spec"]);
}

#[test]
fn what_is_not_an_ordinary_pods_creation_is_allowed_without_a_patch() {
    let (c, ns) = injecting();
    let mut connection = connect(&c, c.webhook());
    assert_eq!(env_from(app(&reviewed(&mut connection, &review_of(&bare(&ns))))), ["env"]);
    for change in [
        "object: {metadata: {annotations: {kubernetes.io/config.mirror: hash}}}",
        "object: {metadata: {labels: {podshare.dev/inject: disabled}}}",
        "object: {spec: {priorityClassName: system-node-critical}}",
        "operation: UPDATE",
        "{operation: DELETE, object: null}",
        "{operation: CONNECT, kind: {kind: PodExecOptions}, object: {metadata: null, spec: null, command: [sh]}}",
        "subResource: binding",
        "kind: {group: example.com}",
        "{kind: {kind: Widget}, object: {spec: {containers: 3}}}",
        "namespace: kube-system",
        "namespace: default",
        "namespace: no-such-namespace",
    ] {
        let review = merged(review_of(&bare(&ns)), json!({"request": change.value()}));
        assert_eq!(reviewed(&mut connection, &review), review["request"]["object"], "with {change}");
    }
}

#[test]
fn a_bad_body_is_refused_with_its_cause() {
    let (c, ns) = injecting();
    let review = review_of(&bare(&ns));
    let no_pod = merged(review.clone(), "request: {object: {spec: {containers: hunter2}}}").to_string();
    let mut connection = connect(&c, c.webhook());
    for (body, cause) in [
        (&b""[..], "not valid JSON"),
        (b"{\"request\":", "not valid JSON"),
        (b"\xff\xfe", "not UTF-8"),
        (b"{}", "request.uid is missing"),
        (no_pod.as_bytes(), "request.object is no Pod"),
        ("[".repeat(100_000).as_bytes(), "no AdmissionReview"),
        (r#"{"a":"#.repeat(100_000).as_bytes(), "not valid JSON"),
    ] {
        let (status, message) = ok(connection.post(body));
        assert!(status == 400 && message.contains(cause) && !message.contains("hunter2"), "{status}: {message}");
    }
    let longest = review.to_string() + &" ".repeat(BODY_LIMIT - review.to_string().len());
    assert_eq!(env_from(app(&after(&review, ok(connection.post(longest.as_bytes()))))), ["env"]);

    let (chunked, too_long) = ("POST /mutate HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", BODY_LIMIT + 1);
    for (request, status, cause) in [
        (WebhookConnection::head(10 << 20), 413, "longer than 10000000 bytes"),
        (format!("{chunked}{too_long:x}\r\n{}", " ".repeat(too_long)), 413, "longer than 10000000 bytes"),
        ("GET /mutate HTTP/1.1\r\n\r\n".into(), 405, "POST /mutate"),
        ("POST / HTTP/1.1\r\n\r\n".into(), 404, "POST /mutate"),
    ] {
        let mut connection = connect(&c, c.webhook());
        ok(connection.send(request.as_bytes()));
        let answer = ok(connection.receive());
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
}

#[test]
fn reviews_past_the_memory_bound_are_refused_while_ordinary_ones_pass_and_every_refusal_is_counted() {
    let (c, ns) = injecting();
    let webhook = c.spawn_other_webhook(&[]);
    ok(webhook.wait_ready());
    let post = |body: &str| ok(connect(&c, &webhook).post(body.as_bytes()));
    let review = review_of(&bare(&ns));
    let longest = review.to_string() + &" ".repeat(BODY_LIMIT - review.to_string().len());
    // hyper sends `100 Continue` when the body is first read, which is after its memory is claimed.
    let head = WebhookConnection::head(BODY_LIMIT).replace("Host:", "Expect: 100-continue\r\nHost:");
    let mut stalled = [(); 4].map(|()| connect(&c, &webhook));
    let mut fifth = connect(&c, &webhook);
    for connection in stalled.iter_mut().chain([&mut fifth]) {
        ok(connection.send(head.as_bytes()));
        assert_eq!(ok(connection.receive()).0, 100);
    }
    ok(fifth.send(longest.as_bytes()));
    assert_eq!(ok(fifth.receive()), (503, "podshare's memory is taken up by other reviews; try again\n".into()));
    assert_eq!(env_from(app(&reviewed(&mut connect(&c, &webhook), &review))), ["env"]);
    stalled.iter_mut().for_each(|connection| assert_eq!(ok(connection.receive()).0, 408));
    assert_eq!(post(&longest).0, 200);

    for containers in [40_000, 300_000] {
        let spec = json!({"spec": {"containers": vec![json!({"name": "app"}); containers]}});
        let (status, message) = post(&review_of(&merged(bare(&ns), spec)).to_string());
        assert!(status == 413 && message.contains("over 40 MiB"), "{status}: {message}");
    }
    for request in ["GET /mutate HTTP/1.1\r\n\r\n", "POST / HTTP/1.1\r\n\r\n"] {
        let mut connection = connect(&c, &webhook);
        ok(connection.send(request.as_bytes()));
        ok(connection.receive());
    }
    assert_eq!(ok(webhook.metric("podshare_admission_reviews_total", &["refused"])), 8.0);
    assert_eq!(ok(webhook.metric("podshare_admission_reviews_total", &["failed"])), 1.0);
}

#[test]
fn slow_clients_are_cut_off_while_an_idle_one_and_others_are_served() {
    let (c, ns) = injecting();
    let review = review_of(&bare(&ns));
    let mut idle = connect(&c, c.webhook());
    reviewed(&mut idle, &review);

    let mut no_handshake = TcpStream::connect(c.webhook().address().unwrap()).unwrap();
    let (mut slow_head, mut slow_body) = (connect(&c, c.webhook()), connect(&c, c.webhook()));
    ok(slow_body.send((WebhookConnection::head(1000) + "{").as_bytes()));
    ok(slow_head.send(b"POST /mutate HTTP/1.1\r\nSlow: "));
    assert_eq!(env_from(app(&c.create(bare(&ns)).object)), ["env"]);

    let cut = eventually_within(secs(60), "a trickle to be cut off", || slow_head.send(b"x"), Result::is_err);
    assert_closed(&cut.unwrap_err());
    assert_eq!(ok(slow_body.receive()), (408, "the body did not arrive whole within 5s\n".into()));
    no_handshake.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(no_handshake.read(&mut [0]).unwrap(), 0);
    assert_eq!(env_from(app(&reviewed(&mut idle, &review))), ["env"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopping_replica_serves_on_and_sends_its_clients_away_in_order() {
    let (c, ns) = injecting();
    let webhook = c.spawn_other_webhook(&["--drain-delay=10s"]);
    ok(webhook.wait_ready());
    let review = review_of(&bare(&ns));
    let (mut http1, mut http2) = (connect(&c, &webhook), Http2::open(&c, &webhook).await);
    let expected = reviewed(&mut http1, &review);

    ok(webhook.begin_termination());
    eventually_eq("/readyz", 503, || ok(webhook.fetch("/readyz")).0);
    assert_eq!(reviewed(&mut http1, &review), expected);
    assert_closed(&http1.post(b"{}").expect_err("an answer during the drain closes its connection"));
    assert_eq!(reviewed(&mut connect(&c, &webhook), &review), expected);
    assert_eq!(http2.reviewed(&review).await, expected);

    http2.connection.await.unwrap().expect("an orderly GOAWAY");
    assert!(eventually("the exit", || webhook.exit_status(), Option::is_some).unwrap().success());
}
