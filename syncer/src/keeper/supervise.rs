//! Watches Shares or FleetShares, and runs one keeper for each.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::names;
use podshare_runtime::{ApiError, Change, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::{Audience, Declared, Identity, Snapshot, Spec, pass::Keeper};
use crate::{
    Context,
    revisions::{self, Inventory, Shelf},
};

/// Spec and status are decoded apart, so that an object with a broken spec can still be told so.
#[derive(Deserialize)]
struct Wire {
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

struct Sighting<S> {
    identity: Identity,
    snapshot: Snapshot<S>,
}

impl<S: Spec> Sighting<S> {
    fn new(Wire { metadata, spec, status }: Wire) -> Self {
        let (name, uid) = (metadata.name.unwrap_or_default().into(), metadata.uid.unwrap_or_default());
        let (identity, generation) = (Identity { resource: S::RESOURCE, name, uid }, metadata.generation.unwrap_or(0));
        let spec = spec.and_then(|spec| serde_json::from_str(spec.get()).ok());
        let snapshot = Snapshot {
            declared: spec.map(|spec| Arc::new(Declared { identity: identity.clone(), generation, spec })),
            generation,
            version: metadata.resource_version.unwrap_or_default(),
            approval: metadata.annotations.and_then(|mut annotations| annotations.remove(names::APPROVE)),
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            status: status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default(),
        };
        Self { identity, snapshot }
    }
}

struct Running<S> {
    snapshots: watch::Sender<Arc<Snapshot<S>>>,
    task: AbortOnDropHandle<()>,
}

struct Supervisor<A: Audience, Open> {
    context: Arc<Context>,
    open: Open,
    /// What earlier leaders stored, by UID. Only the leader writes revisions, so one list serves its whole term.
    inventories: HashMap<String, Inventory>,
    /// By UID.
    keepers: HashMap<String, Running<A::Spec>>,
    sweeps: JoinSet<()>,
}

/// Keeps every object of one kind, with the audience that `open` makes for it. Never returns.
pub async fn supervise<A: Audience>(context: Arc<Context>, open: impl Fn(&Identity) -> A) {
    let resource = A::Spec::RESOURCE;
    let inventories = inventories(&context, resource).await;
    let mut changes = context.client.watch(resource.all(), context.health.check(resource.plural), Sighting::new);
    let mut supervisor = Supervisor { context, open, inventories, keepers: HashMap::new(), sweeps: JoinSet::new() };
    while let Some(change) = changes.next().await {
        match change {
            Change::Applied(sighting) => supervisor.apply(sighting).await,
            Change::Deleted(sighting) => supervisor.bury(sighting.identity.uid).await,
            Change::Listed(all) => {
                let listed: HashSet<_> = all.iter().map(|sighting| &sighting.identity.uid).collect();
                let known = supervisor.keepers.keys().chain(supervisor.inventories.keys());
                for uid in known.filter(|uid| !listed.contains(uid)).cloned().collect::<Vec<_>>() {
                    supervisor.bury(uid).await;
                }
                for sighting in all {
                    supervisor.apply(sighting).await;
                }
            }
        }
    }
}

impl<A: Audience, Open: Fn(&Identity) -> A> Supervisor<A, Open> {
    async fn apply(&mut self, Sighting { identity, snapshot }: Sighting<A::Spec>) {
        if snapshot.deleting && !snapshot.is_held() {
            self.stop(&identity.uid).await;
        } else if let Some(running) = self.keepers.get(&identity.uid) {
            running.snapshots.send_replace(Arc::new(snapshot));
        } else {
            let (snapshots, receiver) = watch::channel(Arc::new(snapshot));
            let (uid, audience) = (identity.uid.clone(), (self.open)(&identity));
            let inventory = self.inventories.remove(&uid).unwrap_or_default();
            let keeper = Keeper::new(self.context.clone(), identity, audience, inventory, receiver);
            self.keepers.insert(uid, Running { snapshots, task: AbortOnDropHandle::new(tokio::spawn(keeper.run())) });
        }
    }

    /// Returns once the keeper and its audience are gone, so that a new object of the same name meets neither.
    async fn stop(&mut self, uid: &str) {
        if let Some(Running { task, .. }) = self.keepers.remove(uid) {
            task.abort();
            let _cancelled = task.await;
        }
    }

    /// Forgets an object that is gone, with its revisions: `--cascade=orphan` would leave those for ever.
    async fn bury(&mut self, uid: String) {
        self.stop(&uid).await;
        self.inventories.remove(&uid);
        while self.sweeps.try_join_next().is_some() {}
        let (client, namespace) = (self.context.client.clone(), self.context.scope.own_namespace.clone());
        self.sweeps.spawn(async move {
            if let Err(error) = sweep(Shelf { client, namespace, uid }).await {
                tracing::warn!("{error}; the next leader tries again");
            }
        });
    }
}

async fn sweep(shelf: Shelf) -> Result<(), ApiError> {
    for (_, mut inventory) in revisions::inventory(&shelf.client, &shelf.namespace, Some(&shelf.uid)).await? {
        for revision in inventory.traces().collect::<Vec<_>>() {
            shelf.remove(&mut inventory, revision).await?;
        }
    }
    Ok(())
}

async fn inventories(context: &Context, resource: Resource) -> HashMap<String, Inventory> {
    let list = || revisions::inventory(&context.client, &context.scope.own_namespace, None);
    let mut all = context.insist("revisions", list).await;
    all.retain(|_, inventory| inventory.owner.split('/').next() == Some(resource.kind));
    all
}
