//! Sends a dry-run Pod through the real webhook.

use std::time::Duration;

use podshare_api::{Selector, names};
use podshare_runtime::{ApiError, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::finding::{Finding, failure, pass, warning};
use crate::cluster::{Cluster, Install};

/// A namespace's quota or policy may refuse the Pod, so a few namespaces are tried.
const ATTEMPTS: usize = 5;
/// Above the longest timeout that a webhook may have, so that the API server's own error arrives.
const DEADLINE: Duration = Duration::from_secs(35);

/// Whether the API server reaches the webhook, and takes its answer.
pub async fn probe(cluster: &Cluster, install: &Install) -> Result<Finding, ApiError> {
    let world = cluster.world(install).await?;
    let injected = world.namespaces.values().filter(|it| !it.terminating && install.passes_over(it).is_none());
    let label = format!("kubectl label namespace NAME {}={}", names::INJECT, names::ENABLED);
    let mut finding = warning("not tried: no namespace has injection on", label);
    let logs = format!("kubectl logs -n {} deploy/podshare -c webhook", install.scope.own_namespace);
    let cure = match install.webhook["clientConfig"]["url"].as_str() {
        Some(url) => format!("start podshare webhook, and let the API server reach it at {url}"),
        None => format!("let the API server reach the webhook's port, and read: {logs}"),
    };
    let quoted_name = install.webhook["name"].to_string();
    for namespace in injected.take(ATTEMPTS).map(|namespace| &namespace.name) {
        let address = Resource::POD.named(Some(namespace), "podshare-doctor").dry_run();
        match cluster.client.with_deadline(DEADLINE).create::<Value>(&address, &pod(install)).await {
            Ok(pod) if pod["metadata"]["annotations"][names::SKIPPED] == "{}" => {
                return Ok(failure(format!("a dry-run Pod in {namespace} was admitted without the webhook"), cure));
            }
            Ok(_) => return Ok(pass(format!("a dry-run Pod in {namespace} went through the webhook"))),
            Err(error) if error.to_string().contains(names::REQUIRE) => {
                return Ok(pass(format!(
                    "the webhook refused a dry-run Pod in {namespace}, as {} asks",
                    names::REQUIRE
                )));
            }
            Err(error) if error.to_string().contains(&quoted_name) => return Ok(failure(error, cure)),
            Err(error) => finding = warning(format!("not tried: {error}"), "label a namespace that takes your Pods"),
        }
    }
    Ok(finding)
}

/// The probe's Pod. The webhook removes a `skipped` annotation that it did not write, so a Pod that still has this one
/// never reached the webhook. The rest satisfies quotas and the restricted Pod Security profile.
fn pod(install: &Install) -> Value {
    let labels = Selector::deserialize(&install.webhook["objectSelector"]).unwrap_or_default().match_labels;
    let amount = json!({"cpu": "10m", "memory": "16Mi"});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "podshare-doctor-", "labels": labels, "annotations": {names::SKIPPED: "{}"}},
        "spec": {
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "doctor",
                "image": "registry.k8s.io/pause:3.10",
                "resources": {"requests": amount, "limits": amount},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}
