//! Watches Shares or FleetShares, and runs one task for each.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Timestamp, names};
use podshare_plan::{
    copy::ReadBy,
    fleet::FleetWave,
    revision::{Authors, History},
    share::{AnyShare, Identity},
};
use podshare_runtime::Change;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, interval_at},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Targets, deletion, task};
use crate::{context::Context, store::Histories};

/// How often to look for revisions that have no Share. Nothing tells of those that a restore brings.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);

/// Spec and status are decoded apart, so that an object with a broken spec can still be told so.
#[derive(Deserialize)]
struct Wire {
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

fn decode<T: Targets>(Wire { metadata, spec, status }: Wire) -> AnyShare {
    let authors = Arc::new(Authors::new(&metadata));
    let (name, uid) = (metadata.name.unwrap_or_default().into(), metadata.uid.unwrap_or_default());
    let mut annotations = metadata.annotations.unwrap_or_default();
    AnyShare {
        id: Identity { kind: T::RESOURCE.kind, name, uid },
        generation: metadata.generation.unwrap_or_default(),
        resource_version: metadata.resource_version.unwrap_or_default(),
        approval: annotations.remove(names::APPROVE),
        fleet_wave: annotations.get(names::FLEET_WAVE).and_then(|text| FleetWave::parse(text)),
        approval_changed: None,
        authors,
        deleting: metadata.deletion_timestamp.is_some(),
        finalizers: metadata.finalizers.unwrap_or_default(),
        spec: spec.and_then(|spec| serde_json::from_str(spec.get()).ok()),
        status: status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default(),
    }
}

struct Manager<T> {
    context: Arc<Context>,
    targets: Arc<T>,
    /// Of the objects that have no task.
    histories: Histories,
    /// By UID.
    tasks: HashMap<String, (watch::Sender<AnyShare>, AbortOnDropHandle<()>)>,
    clean_ups: JoinSet<()>,
}

/// Reconciles every object of one kind. Never returns.
pub async fn run<T: Targets>(context: Arc<Context>, targets: Arc<T>, histories: Histories) {
    let mut changes = context.client.watch(T::RESOURCE.all(), context.health.check(T::RESOURCE.plural), decode::<T>);
    let mut manager = Manager { context, targets, histories, tasks: HashMap::new(), clean_ups: JoinSet::new() };
    let (mut sweeps, mut orphans) = (interval_at(Instant::now() + SWEEP_INTERVAL, SWEEP_INTERVAL), HashMap::new());
    loop {
        let change = tokio::select! {
            Some(change) = changes.next() => change,
            _ = sweeps.tick() => {
                let live = manager.known().into_iter().map(|id| id.uid).collect();
                if let Err(error) = deletion::sweep(&manager.context, T::RESOURCE.kind, &live, &mut orphans).await {
                    tracing::warn!("{error}");
                }
                continue;
            }
        };
        match change {
            Change::Applied(share) => {
                manager.index(&share);
                manager.apply(share).await;
            }
            Change::Deleted(share) => manager.delete(share.id.clone(), Some(share)).await,
            Change::Listed(all) => {
                // A Share that the index lacks looks deleted, and would lose its copies to another.
                all.iter().for_each(|share| manager.index(share));
                let listed: HashSet<_> = all.iter().map(|share| &share.id.uid).collect();
                for id in manager.known().into_iter().filter(|id| !listed.contains(&id.uid)) {
                    manager.delete(id, None).await;
                }
                for share in all {
                    manager.apply(share).await;
                }
            }
        }
    }
}

impl<T: Targets> Manager<T> {
    fn known(&self) -> Vec<Identity> {
        let running = self.tasks.values().map(|(share, _)| share.borrow().id.clone());
        running.chain(self.histories.values().map(|history| history.owner.clone())).collect()
    }

    /// Tells the other objects of a new spec.
    fn index(&self, share: &AnyShare) {
        let known = self.tasks.get(&share.id.uid).map(|(known, _)| known.borrow().generation);
        if !share.deleting && known != Some(share.generation) {
            self.context.index.set_sources(&share.id, ReadBy::Spec, share.spec.iter().flat_map(|spec| spec.sources()));
            self.targets.applied(share);
        }
    }

    async fn apply(&mut self, mut share: AnyShare) {
        let id = share.id.clone();
        if share.deleting && !T::FINALIZER.is_some_and(|ours| share.has_finalizer(ours)) {
            self.stop(&id).await;
            // It stays known, so that it is cleaned up also if a later list is all that tells of its deletion.
            self.histories.entry(id.uid).or_default().owner = share.id;
        } else if let Some((known, _)) = self.tasks.get(&id.uid) {
            // It is noted here because the task may never see an approval that is taken off and set again.
            let (approval, changed) = (known.borrow().approval.clone(), known.borrow().approval_changed);
            share.approval_changed = if share.approval == approval { changed } else { Some(Timestamp::now()) };
            known.send_replace(share);
        } else {
            let history = History { owner: id.clone(), ..self.histories.remove(&id.uid).unwrap_or_default() };
            let (sender, receiver) = watch::channel(share);
            let task = tokio::spawn(task::run(self.context.clone(), self.targets.clone(), history, receiver));
            self.tasks.insert(id.uid, (sender, AbortOnDropHandle::new(task)));
        }
    }

    /// Returns once the task has ended, so that it cannot act on a new object of the same name.
    async fn stop(&mut self, id: &Identity) {
        if let Some((_, task)) = self.tasks.remove(&id.uid) {
            task.abort();
            let _cancelled = task.await;
        }
        self.targets.close(id);
    }

    /// Forgets an object that is gone, and cleans up after it. `last` is its last state, if that was seen.
    async fn delete(&mut self, id: Identity, last: Option<AnyShare>) {
        self.stop(&id).await;
        let (index, ways) = (&self.context.index, [ReadBy::Spec, ReadBy::Revisions, ReadBy::AsOriginal]);
        let record = self.histories.remove(&id.uid).and_then(|history| history.prune_record);
        let sources = ways.map(|by| index.lock().sources(&id, by)).concat();
        index.set_sources(&id, ReadBy::Deleted, record.into_iter().flat_map(|it| it.sources).chain(sources));
        ways.into_iter().for_each(|by| index.set_sources(&id, by, []));
        while self.clean_ups.try_join_next().is_some() {}
        self.clean_ups.spawn(deletion::clean_up(self.context.clone(), self.targets.clone(), id, last));
    }
}
