//! Versioned names, and Pods that come past the webhook twice: as clones, or after another webhook.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};
use tokio::{net::TcpListener, runtime::Runtime};

use super::*;

/// The name of the version of ConfigMap `env` that the namespace has now.
fn version(c: &Cluster, namespace: &str) -> String {
    format!("env-{}", text(&c.get("ConfigMap", namespace, "env")["metadata"]["annotations"]["podshare.dev/digest"]))
}

#[test]
fn a_clone_refers_once_to_the_current_version_after_its_own_was_pruned() {
    let c = Cluster::shared();
    let ns = c.namespace("clone", &[INJECT]);
    let spec = inline("ConfigMap", &ns, "env", "{envFrom: {}, volume: {mountPath: /etc/env}}");
    ready(&c, &ns, &ns, merged(spec, "copy: {versioned: true}"));
    let own = with_app(&ns, "env: [{name: A, valueFrom: {configMapKeyRef: {name: env, key: A}}}]");
    let (original, old) =
        (c.dry_run(merged(own, "spec: {automountServiceAccountToken: false}")).object, version(&c, &ns));
    assert_eq!(original["spec"].to_string().matches(&old).count(), 3);

    c.patch("Share", "", &ns, "spec: {resource: {data: {A: two}}}");
    c.wait_ready(&ns);
    // As pruning would, after a grace period that is too long for a test.
    c.delete("ConfigMap", &ns, &old);
    let new = version(&c, &ns);
    eventually_eq("new Pods' version", json!(new), || injected(&c.dry_run(bare(&ns)).object)[&ns]["name"].clone());

    // A backup keeps the record; `kubectl debug --copy-to` drops it.
    for annotations in [&original["metadata"]["annotations"], &Value::Null] {
        let clone = merged(bare(&ns), json!({"metadata": {"annotations": annotations}, "spec": original["spec"]}));
        let clone = c.create(clone).object;
        assert_eq!(clone["spec"].to_string(), original["spec"].to_string().replace(&old, &new));
        assert_eq!(injected(&clone)[&ns]["name"], new);
    }
}

#[test]
fn a_share_that_only_distributes_is_recorded_and_versioned_where_a_pod_refers_to_it() {
    let c = Cluster::shared();
    let ns = c.namespace("refer", &[INJECT]);
    ready(&c, &ns, &ns, merged(inline("ConfigMap", &ns, "env", "{}"), "{inject: null, copy: {versioned: true}}"));
    c.create(config_map(&ns, "env-89g4tffbfk", &[("A", "1")]));

    assert_eq!(c.create(bare(&ns)).object["metadata"]["labels"], Value::Null);
    let own = with_app(&ns, "envFrom: [{configMapRef: {name: env}}, {configMapRef: {name: env-89g4tffbfk}}]");
    let pod = c.create(own).object;
    assert_eq!(env_from(app(&pod)), [&version(&c, &ns), "env-89g4tffbfk"]);
    assert_eq!(injected(&pod)[&ns]["name"], version(&c, &ns));
}

#[test]
fn a_container_that_a_later_webhook_adds_is_covered_and_nothing_is_doubled() {
    let c = Cluster::shared();
    let ns = c.namespace("later", &[INJECT]);
    ready(&c, &ns, &ns, inline("Secret", &ns, "all", "{envFrom: {}, imagePullSecret: {}, volume: {mountPath: /all}}"));
    let (_server, client_config) = sidecar_injector();
    // Webhooks are called in the order of their configurations' names.
    let name = format!("z-{ns}");
    c.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": name},
        "webhooks": [{
            "name": "sidecar.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client_config,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
        }],
    }));

    let pod = merged(bare(&ns), "spec: {automountServiceAccountToken: false}");
    let spec =
        eventually("the sidecar", || c.dry_run(&pod).object["spec"].clone(), |spec| spec["containers"][1].is_object());
    c.delete("MutatingWebhookConfiguration", "", &name);
    for container in items(&spec["containers"]) {
        assert_eq!((env_from(container), items(&container["volumeMounts"]).len()), (vec!["all"], 1));
    }
    assert_eq!((items(&spec["volumes"]).len(), &spec["imagePullSecrets"]), (1, &json!([{"name": "all"}])));
}

/// A webhook on loopback that adds a container, and its `clientConfig`. It ends with its runtime.
fn sidecar_injector() -> (Runtime, Value) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let tls =
        ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into()).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key).unwrap();
    let (runtime, acceptor) = (Runtime::new().unwrap(), tokio_rustls::TlsAcceptor::from(Arc::new(tls)));
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    runtime.spawn(async move {
        loop {
            let stream = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(add_sidecar)));
        }
    });
    (runtime, json!({"url": url, "caBundle": BASE64_STANDARD.encode(issued.cert.pem())}))
}

async fn add_sidecar(request: Request<Incoming>) -> hyper::Result<Response<Full<bytes::Bytes>>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes()).unwrap();
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "sidecar", "image": "sidecar"}}]);
    let response = json!({
        "uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    let body = merged(review, json!({"request": null, "response": response})).to_string();
    Ok(Response::builder().header("content-type", "application/json").body(body.into()).unwrap())
}
