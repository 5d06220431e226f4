//! Sends a dry-run Pod through the real webhook.

use std::{cmp::Reverse, time::Duration};

use podshare_api::{Namespace, Share, names};
use podshare_runtime::{ApiError, Resource};

use super::{
    finding::{Finding, failure, pass, warning},
    following,
};
use crate::cluster::{Cluster, Install, permitted};

/// A namespace's quota or policy may refuse the Pod, so a few namespaces are tried.
const ATTEMPTS: usize = 5;
/// A webhook may be a moment behind, so it gets this many tries, with a pause after each.
const LOOKS: usize = 4;
const PAUSE: Duration = Duration::from_secs(1);

/// Whether the API server reaches the webhook, and its answer fits the Shares as they are now.
pub async fn probe(cluster: &Cluster, install: &Install) -> Result<Finding, ApiError> {
    let world = cluster.world(install).await?;
    let injected = world.namespaces.values().filter(|it| !it.terminating && install.passes_over(it).is_none());
    let mut injected = Vec::from_iter(injected);
    // A webhook that is behind shows it where the Share that was written last applies.
    let shares = permitted(cluster.list::<Share>(Resource::SHARE.all()).await)?.unwrap_or_default();
    let version = |share: &Share| share.metadata.resource_version.as_ref().and_then(|it| it.parse::<u64>().ok());
    injected.sort_by_cached_key(|namespace| {
        let injects =
            |share: &&Share| share.spec.inject.is_some() && share.spec.targets.selects(namespace, &world.scope);
        Reverse(shares.iter().filter(injects).map(version).max())
    });
    let label = format!("kubectl label namespace NAME {}={}", names::INJECT, names::ENABLED);
    let mut finding = warning("not tried: no namespace has injection on", label);
    let logs = format!("kubectl logs -n {} deploy/podshare -c webhook", install.scope.own_namespace);
    let cure = match install.webhook["clientConfig"]["url"].as_str() {
        Some(url) => format!("start podshare webhook, and let the API server reach it at {url}"),
        None => format!("let the API server reach the webhook's port, and read: {logs}"),
    };
    let quoted_name = install.webhook["name"].to_string();
    for tried @ Namespace { name: namespace, .. } in injected.into_iter().take(ATTEMPTS) {
        match dry_run(cluster, install, tried).await {
            Ok((false, _)) => {
                return Ok(failure(format!("a dry-run Pod in {namespace} was admitted without the webhook"), cure));
            }
            Ok((_, Some(share))) => {
                let what = format!("a dry-run Pod in {namespace} did not get Share {share} as it is now");
                let cure = format!("read its log, and restart it: {logs}");
                return Ok(failure(format!("the webhook is not following the cluster: {what}"), cure));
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

/// Whether a Pod passes through the webhook, and a Share on which that stays behind.
async fn dry_run(
    cluster: &Cluster,
    install: &Install,
    namespace: &Namespace,
) -> Result<(bool, Option<String>), ApiError> {
    let (sent, mut looks) = (install.plain_pod(), 0);
    loop {
        let Some(admitted) = cluster.probe(&namespace.name, &sent).await? else { return Ok((false, None)) };
        let unseen = following::unseen_by_webhook(cluster, install, namespace, [&sent, &admitted]).await?;
        looks += 1;
        if unseen.is_none() || looks == LOOKS {
            return Ok((true, unseen));
        }
        tokio::time::sleep(PAUSE).await;
    }
}
