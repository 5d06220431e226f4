//! podshare in production: certificates, restarts, lost connections, missing rights, upgrades and secrecy.

mod availability;
mod certificates;
mod connection;
mod kubeconfig;
mod load;
mod manual;
mod relay;
mod restore;
mod scope;
mod secrecy;

use crate::harness::*;

const CONFIGURATION: &str = "MutatingWebhookConfiguration";

/// The Share `env`, which gives every injected namespace the ConfigMap `env` with `A` set to `value`.
fn env_share(value: &str) -> Value {
    share(
        "env",
        json!({
            "resource": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "env"}, "data": {"A": value}},
            "targets": {"injectedNamespaces": true},
            "copy": {"prune": "Immediately"},
            "inject": {"envFrom": {}},
        }),
    )
}

/// The value of `A` in a namespace's copy of [`env_share`], or null.
fn env_value(c: &Client, namespace: &str) -> Value {
    c.data("ConfigMap", namespace, "env")["A"].clone()
}

fn has_env(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"] == "env"
}

/// Waits until a new Pod of this namespace would get [`env_share`].
#[track_caller]
fn wait_injected(c: &Client, namespace: &str) {
    let admitted = || c.api.dry_run(&pod(namespace, "probe")).map(|reply| reply.object);
    eventually("a Pod to be injected", admitted, |pod| pod.as_ref().is_ok_and(has_env)).unwrap();
}

/// Waits until `/readyz` fails with a line that holds all of `parts`.
#[track_caller]
fn wait_unready(replica: &Replica, parts: &[&str]) {
    let says = |body: &str| body.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    let fails = |answer: &anyhow::Result<(u16, String)>| matches!(answer, Ok((503, body)) if says(body));
    eventually(&format!("/readyz to name {parts:?}"), || replica.fetch("/readyz"), fails).unwrap();
}

fn uids(objects: &[Value]) -> Vec<Value> {
    objects.iter().map(|object| object["metadata"]["uid"].clone()).collect()
}
