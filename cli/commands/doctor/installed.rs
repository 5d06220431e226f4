//! The checks of an install's own objects.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use podshare_api::{Kind, Object, ObjectRef, Timestamp, names};
use podshare_runtime::{ApiError, LEASE, Resource};
use serde_json::Value;
use x509_parser::pem::Pem;

use super::{
    finding::{Finding, failure, pass, reinstall, warning},
    following,
};
use crate::{
    cluster::{Cluster, Install, Tracked, permitted},
    json::{items_at, text_at},
    output::{count, roughly, some_of},
};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const POLICY: Resource = Resource::new(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const BINDING: Resource =
    Resource::new(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");

/// Whether the API server serves Shares and FleetShares.
pub async fn crds(cluster: &Cluster) -> Result<Finding, ApiError> {
    for name in ["shares.podshare.dev", "fleetshares.podshare.dev"] {
        let crd =
            cluster.client.get(&Resource::CUSTOM_RESOURCE_DEFINITION.named(None, name)).await?.unwrap_or_default();
        let is_established = |it: &Value| it["type"] == "Established" && it["status"] == "True";
        if !items_at(&crd, "/status/conditions").iter().any(is_established) {
            return Ok(failure(format!("{name} is not served"), "kubectl apply --server-side -f manifests/crds.yaml"));
        }
    }
    Ok(pass("Share and FleetShare are served"))
}

/// Whether the admission policies are in force that let only those who may read a source name it in a Share.
pub async fn policies(cluster: &Cluster, own: &str) -> Result<Finding, ApiError> {
    let (policies, bindings) =
        (cluster.list::<Value>(POLICY.all()).await?, cluster.list::<Value>(BINDING.all()).await?);
    let denies = |binding: &Value| items_at(binding, "/spec/validationActions").contains(&"Deny".into());
    let is_enforced = |name: &String| {
        policies.iter().any(|policy| text_at(policy, "/metadata/name") == name)
            && bindings.iter().any(|binding| text_at(binding, "/spec/policyName") == name && denies(binding))
    };
    let specs = ["share", "fleetshare", "fleetshare-overlay"];
    let names = specs.iter().flat_map(|spec| ["sources", "old-sources"].map(|side| format!("podshare-{spec}-{side}")));
    Ok(match some_of(names.filter(|name| !is_enforced(name))) {
        missing if missing.is_empty() => pass("whoever writes a Share must be allowed to read its sources"),
        missing => failure(format!("{missing} not in force, so a Share may name any Secret"), reinstall(own)),
    })
}

/// Whether the API server has somewhere to send Pods.
pub async fn webhook(cluster: &Cluster, install: &Install, own: &str) -> Result<Finding, ApiError> {
    if install.webhook.is_null() {
        // The configuration is also null if the user may not read it. Reading it again turns that case into an error.
        let address = Resource::MUTATING_WEBHOOK_CONFIGURATION.named(None, podshare_certs::CONFIGURATION);
        cluster.client.get_metadata(&address).await?;
        return Ok(failure(format!("there is no {address}, so no Pod is injected"), reinstall(own)));
    }
    let policy = format!("failurePolicy {}", text_at(&install.webhook, "/failurePolicy"));
    if let Some(url) = install.webhook["clientConfig"]["url"].as_str() {
        return Ok(pass(format!("at {url}, {policy}")));
    }
    let address = Resource::DEPLOYMENT.named(Some(own), "podshare");
    let Some(deployment) = cluster.client.get::<Value>(&address).await? else {
        return Ok(failure(format!("there is no {address}"), reinstall(own)));
    };
    let [ready, wanted] =
        ["/status/readyReplicas", "/spec/replicas"].map(|at| deployment.pointer(at).and_then(Value::as_u64));
    let detail = format!("{} of {} replicas are ready, {policy}", ready.unwrap_or(0), wanted.unwrap_or(0));
    let cure = format!("see why: kubectl describe pods -n {own}");
    Ok(match ready {
        None | Some(0) => failure(detail, cure),
        _ if ready < wanted => warning(detail, cure),
        _ => pass(detail),
    })
}

/// Whether a syncer leads, and sees edits.
pub async fn lease(cluster: &Cluster, own: &str) -> Result<Finding, ApiError> {
    let address = Resource::LEASE.named(Some(own), LEASE);
    let logs = format!("kubectl logs -n {own} -l app.kubernetes.io/name=podshare --all-containers --prefix");
    let cure = format!("start podshare syncer, or read its log: {logs}");
    let Some(leader) = cluster.leader(own).await? else {
        return Ok(failure(format!("nobody renews {address}, so no copy is written"), cure));
    };
    Ok(match some_of(following::unseen_by_syncer(cluster).await?) {
        unseen if unseen.is_empty() => pass(format!("{leader} holds the Lease")),
        unseen => failure(
            format!(
                "{leader} holds the Lease, but is not following the cluster: it has not seen the last edit of {unseen}"
            ),
            format!("read its log, and restart it: {logs}"),
        ),
    })
}

/// What is wrong with the key of Secrets' digests, as far as the user may read it. A missing one is made anew.
pub async fn digest_key(cluster: &Cluster, own: &str) -> Result<Option<Finding>, ApiError> {
    let at = ObjectRef::new(Kind::Secret, own, names::DIGEST_KEY_SECRET);
    let is_empty =
        |secret: &Object| secret.data.iter().flat_map(|it| it.get(names::DIGEST_KEY_FIELD)).all(|it| it.is_empty());
    let cure = format!("podshare makes a new one: kubectl delete secret {} -n {own}", at.name);
    let empty = permitted(cluster.object(&at).await)?.flatten().filter(is_empty);
    Ok(empty.map(|_| failure(format!("{at} holds no key, and a new leader writes no copy without one"), cure)))
}

/// Whether the CA, and the serving certificate if the user may read it, are valid.
pub async fn certificate(cluster: &Cluster, install: &Install, own: &str) -> Result<Finding, ApiError> {
    let at = ObjectRef::new(Kind::Secret, own, podshare_certs::SECRET);
    let secret = permitted(cluster.object(&at).await)?.flatten().and_then(|secret| secret.data).unwrap_or_default();
    let authority = validities(text_at(&install.webhook, "/clientConfig/caBundle")).into_iter().max();
    let served = secret.get("tls.crt").and_then(|chain| validities(chain).into_iter().next());
    Ok(judge_certificate(authority.map(|it| served.map_or(it, |served| served.min(it))), Timestamp::now().as_second()))
}

/// The end and the start of each certificate in base64 of PEM, in seconds since 1970.
fn validities(encoded: &str) -> Vec<(i64, i64)> {
    let bundle = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let validity = |pem: Pem| {
        let validity = pem.parse_x509().ok()?.validity().clone();
        Some((validity.not_after.timestamp(), validity.not_before.timestamp()))
    };
    Pem::iter_from_buffer(&bundle).map_while(Result::ok).filter_map(validity).collect()
}

fn judge_certificate(validity: Option<(i64, i64)>, now: i64) -> Finding {
    let cure = "the webhook renews it and sets caBundle, so read its log; with cert-manager, check the Certificate";
    let Some((end, start)) = validity else { return failure("the webhook's caBundle holds no certificate", cure) };
    let left = roughly(Duration::from_secs(end.abs_diff(now)));
    match end - now {
        ..=0 => failure(format!("it expired {left} ago"), cure),
        seconds if seconds < (end - start) / 10 && end - start > 86_400 => {
            warning(format!("it expires in {left}"), cure)
        }
        _ => pass(format!("valid for {left}")),
    }
}

/// Whether some Share is stalled. That is only a warning, since the install itself may be sound.
pub async fn shares(cluster: &Cluster) -> Finding {
    let all = match Tracked::all(cluster).await {
        Ok(all) => all,
        Err(error) => return warning(error, "see the other checks"),
    };
    let stalled = all.iter().filter(|it| it.stall().is_some());
    match some_of(stalled.map(Tracked::argument)) {
        stalled if stalled.is_empty() => pass(format!("{}, none stalled", count(all.len(), "Share"))),
        stalled => warning(format!("stalled: {stalled}"), "see why: podshare status"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_doubted_in_its_last_tenth_and_fails_at_its_end() {
        const DAY: i64 = 86_400;
        let on = |day| judge_certificate(Some((100 * DAY, 0)), day * DAY).detail;
        assert_eq!([on(50), on(95), on(103)], ["valid for 50d", "it expires in 5d", "it expired 3d ago"]);
    }
}
