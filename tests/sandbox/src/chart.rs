//! Installs the repository's Helm chart, and tells when its webhook is in force.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Api, Cluster, metric, output, wait_for};

/// podshare's own namespace.
pub const NAMESPACE: &str = "podshare-system";

/// The root of the checkout from which this was built.
pub fn repository() -> &'static Path {
    let sandbox = Path::new(env!("CARGO_MANIFEST_DIR"));
    sandbox.ancestors().nth(2).unwrap_or(sandbox)
}

/// Runs `helm upgrade --install` on a chart's folder or package. Of two sets of `values`, the later wins.
pub fn install(cluster: &Cluster, chart: &Path, values: &[&Value]) -> Result<()> {
    let mut helm = cluster.tool("helm")?;
    helm.args(["upgrade", "--install", "podshare"]).arg(chart);
    helm.args(["--namespace", NAMESPACE, "--create-namespace"]);
    for values in values {
        helm.arg("--values").arg(cluster.workdir().write("values.json", values.to_string())?);
    }
    output(&mut helm)?;
    wait_for("the API server to serve Shares", || cluster.admin().list("Share", "", "").map(drop))
}

/// Waits until the API server sends a dry-run Pod of `namespace` through the webhook, and the webhook answers.
/// Injection is on in that namespace meanwhile.
pub fn wait_for_admission(api: &Api, namespace: &str) -> Result<()> {
    const LABEL: &str = "podshare.dev/inject";
    let label = |value: &Value| api.patch("Namespace", "", namespace, &json!({"metadata": {"labels": {LABEL: value}}}));
    let before = api.get("Namespace", "", namespace)?.with_context(|| format!("no namespace {namespace}"))?;
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "namespace": namespace},
        "spec": {"containers": [{"name": "probe", "image": "probe"}]},
    });
    label(&json!("enabled"))?;
    let answered = answered_reviews(api)?;
    wait_for("a Pod to pass through the webhook", || {
        api.dry_run(&pod)?;
        // Success alone could mean that the API server has not yet heard of the webhook, or ignores its failure.
        ensure!(answered_reviews(api)? > answered, "the Pod was admitted without the webhook's answer");
        Ok(())
    })?;
    label(&before["metadata"]["labels"][LABEL]).map(drop)
}

/// How many reviews a webhook has answered, by the API server's own count.
fn answered_reviews(api: &Api) -> Result<f64> {
    let metrics = api.read("/metrics")?;
    let labels = [r#"code="200""#, "podshare"];
    Ok(metric(metrics.as_str().unwrap_or_default(), "apiserver_admission_webhook_request_total", &labels))
}
