//! Whether the two processes follow the cluster. One whose watches have gone wrong still holds its Lease, or answers.

use std::time::Duration;

use podshare_api::{Injected, Kind, Namespace, Share, Skipped, is_newer, names};
use podshare_inject::Verdict;
use podshare_runtime::{ApiError, Resource};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Cluster, Install, permitted},
    model::workload::record,
};

/// Longer than a new leader may take to write its first status.
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(500);
/// How many of the Shares that are behind are looked at again.
const SAMPLE: usize = 5;

/// Some Shares with an edit that the syncer has not seen, if it sees none of them in a while.
pub async fn unseen_by_syncer(cluster: &Cluster) -> Result<Vec<String>, ApiError> {
    let mut behind = Vec::new();
    for share in permitted(cluster.list::<Share>(Resource::SHARE.all()).await)?.unwrap_or_default() {
        let source = match &share.spec.source {
            Some(source) => permitted(cluster.client.get_metadata(&source.into()).await)?.flatten(),
            None => None,
        };
        let edit = (share.metadata.generation, source.and_then(|it| it.resource_version).unwrap_or_default());
        behind.extend((!has_seen(&share, &edit)).then(|| (share.metadata.name.unwrap_or_default(), edit)));
    }
    let start = Instant::now();
    while !behind.is_empty() && start.elapsed() < PATIENCE {
        sleep(POLL).await;
        for (name, edit) in behind.iter().take(SAMPLE) {
            let share: Option<Share> = cluster.client.get(&Resource::SHARE.named(None, name)).await?;
            if share.is_none_or(|share| has_seen(&share, edit)) {
                return Ok(Vec::new());
            }
        }
    }
    Ok(behind.into_iter().map(|(name, _)| name).collect())
}

/// Whether status accounts for this generation and this version of the source. A Share that is not Ready may have good
/// reason to name an older version.
fn has_seen(Share { metadata, status, .. }: &Share, (generation, source): &(Option<i64>, String)) -> bool {
    let status = status.clone().unwrap_or_default();
    let lacks_source = status.is_ready() && status.source_version.as_ref().is_some_and(|seen| is_newer(source, seen));
    metadata.deletion_timestamp.is_some() || (status.observed_generation >= *generation && !lacks_source)
}

/// A Share of which the webhook knows something else than the API server, to judge by a Pod that it has just admitted.
pub async fn unseen_by_webhook(
    cluster: &Cluster,
    install: &Install,
    namespace: &Namespace,
    [sent, admitted]: [&Value; 2],
) -> Result<Option<String>, ApiError> {
    let Some(shares) = permitted(cluster.list::<Share>(Resource::SHARE.all()).await)? else { return Ok(None) };
    let mut world = install.world();
    for kind in Kind::ALL {
        let copies = Resource::from(kind).within(&namespace.name).labels(names::SHARE).metadata_only();
        permitted(cluster.load(&mut world, kind, copies).await)?;
    }
    let got = record::<Injected>(admitted, names::INJECTED_SHARES).unwrap_or_default();
    let skipped = record::<Skipped>(admitted, names::SKIPPED).unwrap_or_default();
    let expected = world.admit(&shares, namespace, sent.clone(), None).map(|it| it.verdicts).unwrap_or_default();
    let lacking = expected.into_iter().find_map(|(rule, verdict)| {
        let Verdict::Injected(due) = verdict else { return None };
        let is_given = got.get(&rule.share).is_some_and(|it| due.digest.is_none() || it.digest == due.digest);
        (!is_given && !skipped.contains_key(&rule.share)).then_some(rule.share)
    });
    let is_deleted = |name: &String| shares.iter().all(|share| share.metadata.name.as_ref() != Some(name));
    Ok(lacking.or_else(|| got.into_keys().find(is_deleted)))
}
