//! Admission: what Pods get, when they wait for it, and how the server treats its clients.

mod injection;
mod libraries;
mod returning;
mod served;
mod server;
mod versions;
mod waits;

use crate::harness::*;

/// The spec of a Share of an inline object for one namespace.
fn inline(kind: &str, namespace: &str, object: &str, inject: impl Manifest) -> Value {
    let resource = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": object}, "data": {"A": "b25l"}});
    let pulls = inject.value()["imagePullSecret"].is_object();
    let resource =
        merged(resource, if pulls { "{type: kubernetes.io/dockercfg, data: {.dockercfg: e30=}}" } else { "{}" });
    json!({"resource": resource, "targets": only(&[namespace]), "inject": inject.value()})
}

/// Applies a Share, and waits until it is Ready and the webhook has heard of it. Returns its name.
fn ready(c: &Cluster, namespace: &str, name: &str, spec: Value) -> String {
    c.apply_ready(share(name, spec));
    seen_by_webhook(c, namespace, name);
    name.to_owned()
}

/// Waits until the webhook acts on a Share. The probe refers to its copy, so that the Share need not select it.
fn seen_by_webhook(c: &Cluster, namespace: &str, share: &str) {
    let spec = &c.share(share)["spec"];
    let names = [&spec["copy"]["name"], &spec["resource"]["metadata"]["name"], &spec["source"]["name"]];
    let object = json!({"name": names.into_iter().find(|name| name.is_string())});
    let probe = with_app(namespace, json!({"envFrom": [{"configMapRef": object}, {"secretRef": object}]}));
    eventually(
        "the webhook to use the Share",
        || injected(&c.dry_run(&probe).object),
        |record| !record[share].is_null(),
    );
}

/// A Pod with a generated name, whose one container also has these fields.
fn with_app(namespace: &str, fields: impl Manifest) -> Value {
    let container = merged(json!({"name": "app", "image": "app"}), fields);
    merged(
        pod(namespace, ""),
        json!({"metadata": {"name": null, "generateName": "web-"}, "spec": {"containers": [container]}}),
    )
}

fn bare(namespace: &str) -> Value {
    with_app(namespace, "{}")
}

/// The names in a container's `envFrom`, in their order.
fn env_from(container: &Value) -> Vec<&str> {
    let name = |entry| text(Value::get(entry, "configMapRef").unwrap_or(&entry["secretRef"]).get("name").unwrap());
    items(&container["envFrom"]).iter().map(name).collect()
}

fn app(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

fn injected(pod: &Value) -> Value {
    record(pod, "podshare.dev/injected-shares")
}

fn skipped(pod: &Value) -> Value {
    record(pod, "podshare.dev/skipped")
}
