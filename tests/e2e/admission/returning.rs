//! Pods that come past the webhook twice: restored, applied again, or after another webhook.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};
use tokio::{net::TcpListener, runtime::Runtime};

use super::*;

const TOKENLESS: &str = "spec: {automountServiceAccountToken: false}";

#[test]
fn a_restored_pod_keeps_only_its_own_entries_where_the_share_is_absent_or_deleted() {
    let c = Cluster::shared();
    let (ns, other) = (c.namespace("restored", &[INJECT]), c.namespace("restored-other", &[INJECT]));
    let inject = "{env: [{name: K, key: A}, {name: V, value: $v}], envFrom: {}, volume: {mountPath: /etc/env}}";
    ready(&c, &ns, &ns, merged(inline("ConfigMap", &ns, "env", inject), "copy: {versioned: true}"));
    let own =
        "{envFrom: [{configMapRef: {name: own}}], env: [{name: A, valueFrom: {configMapKeyRef: {name: env, key: A}}}]}";
    let own = merged(with_app(&ns, own), TOKENLESS);
    let stored = c.dry_run(&own).object;
    assert_eq!(stored["spec"].to_string().matches("\"env-").count(), 4);
    let restore = |namespace: &str| {
        let metadata = &stored["metadata"];
        let metadata = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        c.dry_run(merged(bare(namespace), json!({"metadata": metadata, "spec": stored["spec"]}))).object
    };
    assert_eq!(restore(&ns)["spec"], stored["spec"]);

    let fresh = c.dry_run(merged(own, json!({"metadata": {"namespace": other}}))).object;
    let elsewhere = restore(&other);
    assert_eq!((&elsewhere["spec"], &elsewhere["metadata"]["annotations"]), (&fresh["spec"], &Value::Null));
    c.delete("Share", "", &ns);
    eventually_eq("the restored Pod", fresh["spec"].clone(), || restore(&ns)["spec"].take());
}

#[test]
fn a_bare_pod_can_be_applied_again_once_it_names_the_copy_first() {
    let c = Cluster::shared();
    let ns = c.namespace("applied", &[INJECT]);
    let inject = "{env: [{name: V, value: v}], envFrom: {}, volume: {mountPath: /etc/env}}";
    ready(&c, &ns, &ns, inline("ConfigMap", &ns, "env", inject));
    for side in ["--server-side=false", "--server-side=true"] {
        for (names, is_accepted) in [(&["own"][..], false), (&["env", "own"], true)] {
            let from = Value::from_iter(names.iter().map(|name| json!({"configMapRef": {"name": name}})));
            let pod = with_app(&ns, json!({"envFrom": from, "env": [{"name": "OWN", "value": "1"}]}));
            let pod = merged(pod, json!({"metadata": {"name": unique("web"), "generateName": null}}));
            let apply = || run_with_input(c.command("kubectl").args(["apply", side, "-f", "-"]), pod.to_string());
            apply().ok();
            let again = apply();
            assert_eq!(again.code == 0, is_accepted, "{side} {names:?}: {}", again.stderr);
        }
    }
}

#[test]
fn a_container_that_a_later_webhook_adds_is_covered_and_its_mount_wins() {
    let c = Cluster::shared();
    let ns = c.namespace("later", &[INJECT]);
    let inject = "{envFrom: {}, imagePullSecret: {}, volume: {mountPath: /etc/localtime, subPath: A}}";
    ready(&c, &ns, &ns, inline("Secret", &ns, "all", inject));
    let patch = "
        - {op: add, path: /spec/containers/-, value: {name: sidecar, image: sidecar}}
        - {op: add, path: /spec/volumes/-, value: {name: zone, emptyDir: {}}}
        - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: zone, mountPath: /etc/localtime}}";
    let spec = after_webhook(&c, &ns, patch, |spec| spec["containers"][1].is_object());

    let ours = format!("podshare-{ns}");
    let names = |list: &Value| Vec::from_iter(items(list).iter().map(|it| text(&it["name"]).to_owned()));
    for (container, volume) in items(&spec["containers"]).iter().zip(["zone", &ours]) {
        assert_eq!((env_from(container), names(&container["volumeMounts"])), (vec!["all"], vec![volume.into()]));
    }
    assert_eq!(
        (names(&spec["volumes"]), names(&spec["imagePullSecrets"])),
        (vec!["zone".into(), ours], vec!["all".into()])
    );
}

/// The manual names this case, and the cure: Kubernetes gives an account's pull secrets only to a Pod that has none.
#[test]
fn a_pod_whose_account_another_webhook_sets_inherits_only_if_no_pull_secret_is_injected() {
    let c = Cluster::shared();
    let ns = c.namespace("account", &[INJECT]);
    let team = "{apiVersion: v1, kind: ServiceAccount, imagePullSecrets: [{name: teams}]}".value();
    c.create(merged(team, json!({"metadata": {"name": "team", "namespace": ns}})));
    let patch =
        "[{op: add, path: /spec/serviceAccountName, value: team}, {op: add, path: /spec/serviceAccount, value: team}]";
    let secrets =
        || after_webhook(&c, &ns, patch, |spec| spec["serviceAccountName"] == "team")["imagePullSecrets"].take();
    assert_eq!(secrets(), json!([{"name": "teams"}]));
    ready(&c, &ns, &ns, inline("Secret", &ns, "pull", "imagePullSecret: {}"));
    assert_eq!(secrets(), json!([{"name": "pull"}]));
}

/// The spec of a bare Pod that a webhook after podshare's has patched, which `is_patched` tells.
fn after_webhook(c: &Cluster, namespace: &str, patch: &str, is_patched: fn(&Value) -> bool) -> Value {
    let (_server, client_config) = webhook(patch.value());
    // Webhooks are called in the order of their configurations' names.
    let name = unique("z");
    c.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": name},
        "webhooks": [{
            "name": "later.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client_config,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        }],
    }));
    let admit = || c.dry_run(merged(bare(namespace), TOKENLESS)).object["spec"].take();
    let spec = eventually("the other webhook's patch", admit, is_patched);
    c.delete("MutatingWebhookConfiguration", "", &name);
    eventually("the other webhook to go", admit, |spec| !is_patched(spec));
    spec
}

/// A webhook on loopback that answers with this patch, and its `clientConfig`. It ends with its runtime.
fn webhook(patch: Value) -> (Runtime, Value) {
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
            let patch = patch.clone();
            let service = service_fn(move |request| answer(request, patch.clone()));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    (runtime, json!({"url": url, "caBundle": BASE64_STANDARD.encode(issued.cert.pem())}))
}

async fn answer(request: Request<Incoming>, patch: Value) -> hyper::Result<Response<Full<bytes::Bytes>>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes()).unwrap();
    let response = json!({
        "uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    let body = merged(review, json!({"request": null, "response": response})).to_string();
    Ok(Response::builder().header("content-type", "application/json").body(body.into()).unwrap())
}
