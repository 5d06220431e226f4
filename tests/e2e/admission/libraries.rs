//! Why parts of the webhook are not left to a library. When a test here fails, the library may have caught up.

use std::convert::Infallible;

use axum::{Router, body::Body, extract::DefaultBodyLimit, routing::post};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use k8s_openapi::api::core::v1::Pod;
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use podshare_sandbox::{WebhookConnection, review_of};

use super::*;

/// `server.rs` shows the webhook allowing the first of these, and refusing the second without the value.
#[test]
fn kubes_review_fails_on_another_kind_and_quotes_the_object() {
    let error = |request: &str| {
        let review = merged(review_of(&bare("shop")), json!({"request": request.value()}));
        serde_json::from_value::<AdmissionReview<Pod>>(review).unwrap_err().to_string()
    };
    assert_has(&error("{kind: {kind: Widget}, object: {kind: Widget}}"), &["Widget", "expected Pod"]);
    assert_has(&error("object: {spec: {containers: hunter2}}"), &["hunter2"]);
}

#[test]
fn kubes_response_writes_the_patch_as_numbers_and_not_as_base64() {
    let review: AdmissionReview<Pod> = serde_json::from_value(review_of(&bare("shop"))).unwrap();
    let response = AdmissionResponse::from(&review.request.unwrap()).with_patch(json_patch::Patch::default()).unwrap();
    assert_eq!(json!(response)["patch"], json!([b'[', b']']));
}

#[test]
fn four_of_the_largest_pods_pass_the_memory_limit_in_k8s_openapis_types_and_not_in_ours() {
    // The chart's memory limit, shared by four such Pods, which the webhook takes at a time.
    const ROOM: usize = (256 << 20) / 4;
    let c = Cluster::shared();
    let ns = c.namespace("largest", &[INJECT]);
    ready(&c, &ns, &ns, inline("ConfigMap", &ns, "env", "envFrom: {}"));
    let mut pod = bare(&ns);
    pod["spec"]["volumes"] = (0..48_000).map(|index| json!({"name": format!("v{index}"), "emptyDir": {}})).collect();
    assert!(pod.to_string().len() < 1536 << 10, "etcd would not store it");

    let theirs: Pod = serde_json::from_value(pod.clone()).unwrap();
    let theirs = size_of_val(&*theirs.spec.unwrap().volumes.unwrap());
    assert!(theirs > ROOM, "k8s-openapi takes only {theirs} bytes");

    let webhook = c.spawn_other_webhook(&[]);
    ok(webhook.wait_ready());
    let peak = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", webhook.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
    };
    let (before, mut connection) = (peak(), ok(WebhookConnection::open(&c.api, webhook.address().unwrap())));
    assert_has(&ok(connection.post(review_of(&pod).to_string().as_bytes())).1, &["JSONPatch"]);
    assert!(peak() - before < ROOM / 2, "the webhook took {} bytes", peak() - before);
}

/// `server.rs` shows the webhook refusing such a request by its head alone.
#[test]
fn axums_body_limit_buffers_a_body_that_is_announced_as_too_long() {
    let router = Router::new().route("/", post(async |_: Bytes| ())).layer(DefaultBodyLimit::max(10));
    let status_after = |sent: usize| {
        let body = stream::iter([Ok::<_, Infallible>(vec![b' '; sent])]).chain(stream::pending());
        let request = http::Request::post("/").header("content-length", 1000).body(Body::from_stream(body)).unwrap();
        let response = TowerToHyperService::new(router.clone()).call(request).now_or_never();
        response.map(|response| response.unwrap().status().as_u16())
    };
    assert_eq!([status_after(10), status_after(11)], [None, Some(413)]);
}
