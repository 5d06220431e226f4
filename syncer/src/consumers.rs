//! Reads the Pods and workloads that may use a copy, for the syncer and the user commands alike.

use podshare_api::Timestamp;
use podshare_plan::consumer::{
    Index, Key, Observed, Pod, Workload,
    restart::{Deletion, Restart},
};
use podshare_runtime::{Address, ApiError, Client, Preconditions, Resource};
use serde_json::value::RawValue;

/// The kinds whose templates are read. A CronJob is never restarted, but a revision is at stake for it.
pub const WORKLOADS: [Resource; 4] =
    [Resource::DEPLOYMENT, Resource::STATEFUL_SET, Resource::DAEMON_SET, Resource::CRON_JOB];

/// Replaces the Pods in an index by a live list, in one namespace or in all. `inspect` also gets each one's whole JSON.
pub async fn list_pods(
    client: &Client,
    index: &mut Index,
    within: Option<&str>,
    inspect: impl Fn(&mut Pod, &str) + Send + Sync,
) -> Result<(), ApiError> {
    let read = |json: Box<RawValue>| {
        let mut pod: Box<Pod> = serde_json::from_str(json.get()).ok()?;
        inspect(&mut pod, json.get());
        Some(Observed::Pod(pod))
    };
    let pods = client.list(&Resource::POD.all().within(within), read).await?;
    index.replace(Resource::POD.kind, within, pods.into_iter().flatten().collect(), Timestamp::now());
    Ok(())
}

/// The same for the workloads.
pub async fn list_workloads(client: &Client, index: &mut Index, within: Option<&str>) -> Result<(), ApiError> {
    for resource in WORKLOADS {
        let listed = client.list(&resource.all().within(within), |it| Observed::Workload(resource.kind, it)).await?;
        index.replace(resource.kind, within, listed, Timestamp::now());
    }
    Ok(())
}

/// The kind of a workload, if it is one of those.
pub fn resource_of(key: &Key) -> Resource {
    WORKLOADS.into_iter().find(|resource| resource.kind == key.owner.kind()).unwrap_or(Resource::POD)
}

fn address(key: &Key) -> Address {
    resource_of(key).named(Some(&key.namespace), key.owner.name())
}

/// Makes a restart, and returns the workload as it is now.
pub async fn restart(client: &Client, restart: &Restart) -> Result<Observed, ApiError> {
    let patched: Box<Workload> = client.merge_patch(&address(&restart.key), &restart.patch()).await?;
    Ok(Observed::Workload(resource_of(&restart.key).kind, patched))
}

/// Deletes a stuck Pod.
pub async fn delete(client: &Client, Deletion { key, pod, uid, .. }: &Deletion) -> Result<(), ApiError> {
    let preconditions = Preconditions { uid: Some(uid.to_string()), resource_version: None };
    client.delete(&Resource::POD.named(Some(&key.namespace), pod), preconditions).await
}
