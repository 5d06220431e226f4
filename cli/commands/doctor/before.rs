//! The checks that need no install.

use std::time::Duration;

use podshare_runtime::{ApiError, Resource};
use serde_json::{Value, json};

use super::finding::{Finding, failure, pass};
use crate::cluster::Cluster;

/// The oldest minor release of Kubernetes 1 that the chart accepts.
pub const OLDEST: u32 = 30;
const DEADLINE: Duration = Duration::from_secs(15);

const REVIEW: Resource =
    Resource::new("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
const ADMISSION: &str = "admissionregistration.k8s.io";
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";

/// What the chart creates: group, resource, and whether it is namespaced.
const CREATED: [(&str, &str, bool); 16] = [
    ("apiextensions.k8s.io", "customresourcedefinitions", false),
    (ADMISSION, "mutatingwebhookconfigurations", false),
    (ADMISSION, "validatingadmissionpolicies", false),
    (ADMISSION, "validatingadmissionpolicybindings", false),
    (FLOW_CONTROL, "flowschemas", false),
    (FLOW_CONTROL, "prioritylevelconfigurations", false),
    (RBAC, "clusterroles", false),
    (RBAC, "clusterrolebindings", false),
    (RBAC, "roles", true),
    (RBAC, "rolebindings", true),
    ("", "namespaces", false),
    ("", "serviceaccounts", true),
    ("", "services", true),
    ("apps", "deployments", true),
    ("scheduling.k8s.io", "priorityclasses", false),
    ("policy", "poddisruptionbudgets", true),
];

/// Whether the server is new enough.
pub async fn version(cluster: &Cluster) -> Finding {
    let Ok(Ok(version)) = tokio::time::timeout(DEADLINE, cluster.client.kube().apiserver_version()).await else {
        return failure("the API server does not tell its version", "check the connection: kubectl version");
    };
    judge_version(&version.git_version)
}

fn judge_version(version: &str) -> Finding {
    match version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok()) {
        Some(minor) if minor >= OLDEST => pass(version),
        _ => failure(format!("{version} is too old"), format!("upgrade the cluster to 1.{OLDEST} or later")),
    }
}

/// Whether the user may install the chart.
pub async fn permissions(cluster: &Cluster, namespace: &str) -> Result<Finding, ApiError> {
    let may = async |verb: &str, (group, resource, is_namespaced): (&str, &str, bool)| {
        let place = is_namespaced.then_some(namespace);
        let wish = json!({"verb": verb, "group": group, "resource": resource, "namespace": place});
        let review =
            json!({"apiVersion": REVIEW.api_version, "kind": REVIEW.kind, "spec": {"resourceAttributes": wish}});
        let answer: Value = cluster.client.create(&REVIEW.named(None, resource), &review).await?;
        Ok::<_, ApiError>(answer["status"]["allowed"] == true)
    };
    let mut refused = Vec::new();
    for kind in CREATED {
        if !may("create", kind).await? {
            refused.push(kind.1);
        }
    }
    // The chart grants access to every Secret. Kubernetes allows that only to a user who has it, or may `escalate`.
    let may_grant = may("escalate", (RBAC, "clusterroles", false)).await? || may("*", ("", "secrets", false)).await?;
    let cure = "ask for these rights, or have a cluster administrator install podshare";
    Ok(match &refused[..] {
        [] if may_grant => pass("you may create everything that the chart holds"),
        [] => failure("you may not grant access to Secrets, which needs that access or escalate on clusterroles", cure),
        _ => failure(format!("you may not create {}", refused.join(", ")), cure),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_version_is_the_charts() {
        assert!(include_str!("../../../manifests/chart/Chart.yaml").contains(&format!(">=1.{OLDEST}.0")));
        assert!(judge_version(&format!("v1.{OLDEST}.2-eks-1")).cure.is_empty());
        assert_eq!(judge_version("v1.9.11").cure, format!("upgrade the cluster to 1.{OLDEST} or later"));
    }
}
