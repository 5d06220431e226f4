//! Asks the real webhook what a new Pod would get, by a dry run. That needs only the right to create Pods.

use std::time::Duration;

use podshare_api::{Selector, names};
use podshare_runtime::{ApiError, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Install};

/// Above the longest timeout that a webhook may have, so that the API server's own error arrives.
const DEADLINE: Duration = Duration::from_secs(35);

impl Cluster {
    /// A Pod like this one as it would be admitted; `None` if it does not pass through the webhook.
    pub async fn probe(&self, namespace: &str, pod: &Value) -> Result<Option<Value>, ApiError> {
        let mut pod = pod.clone();
        // The webhook removes a `skipped` annotation that it did not write, so a Pod that keeps this one never reached it.
        let metadata = json!({"name": null, "generateName": "podshare-probe-", "annotations": {names::SKIPPED: "{}"}});
        json_patch::merge(&mut pod, &json!({"metadata": metadata, "spec": {"ephemeralContainers": null}}));
        let address = Resource::POD.named(Some(namespace), "podshare-probe").dry_run();
        let admitted: Value = self.client.with_deadline(DEADLINE).create(&address, &pod).await?;
        Ok((admitted["metadata"]["annotations"][names::SKIPPED] != "{}").then_some(admitted))
    }
}

impl Install {
    /// A Pod that asks for nothing, and satisfies quotas and the restricted Pod Security profile.
    pub fn plain_pod(&self) -> Value {
        let labels = Selector::deserialize(&self.webhook["objectSelector"]).unwrap_or_default().match_labels;
        let amount = json!({"cpu": "10m", "memory": "16Mi"});
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"labels": labels},
            "spec": {
                "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [{
                    "name": "probe",
                    "image": "registry.k8s.io/pause:3.10",
                    "resources": {"requests": amount, "limits": amount},
                    "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                }],
            },
        })
    }
}
