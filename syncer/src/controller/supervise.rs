//! Watches Shares or FleetShares, and runs one keeper for each.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::names;
use podshare_plan::copy::ReadBy;
use podshare_runtime::{Change, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::{Controller, Declared, Identity, Snapshot, Spec, deletion, pass::Keeper};
use crate::{
    Context,
    revisions::{self, Inventory},
};

/// What earlier leaders stored, by UID. Only the leader writes there, so one reading serves its whole term.
pub type Inventories = HashMap<String, Inventory>;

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
    identity: Identity,
    snapshots: watch::Sender<Arc<Snapshot<S>>>,
    task: AbortOnDropHandle<()>,
}

struct Supervisor<C: Controller> {
    context: Arc<Context>,
    controller: Arc<C>,
    /// Of the objects that have no keeper.
    inventories: Inventories,
    /// By UID.
    keepers: HashMap<String, Running<C::Spec>>,
    clean_ups: JoinSet<()>,
}

/// Reads what is stored for Shares, and for FleetShares, and puts the sources of all their revisions into the index.
pub async fn read_stored(context: &Context) -> (Inventories, Inventories) {
    let (client, namespace) = (&context.client, &context.scope.own_namespace);
    let all = context.insist("revisions", || revisions::inventory_with_sources(client, namespace)).await;
    all.iter().for_each(|(uid, inventory)| inventory.add_to(uid, &mut context.index.lock()));
    all.into_iter().partition(|(uid, inventory)| inventory.reader(uid).kind != Resource::FLEET_SHARE.kind)
}

/// Keeps every object of the controller's kind. Never returns.
pub async fn supervise<C: Controller>(context: Arc<Context>, controller: Arc<C>, inventories: Inventories) {
    let resource = C::Spec::RESOURCE;
    let mut changes = context.client.watch(resource.all(), context.health.check(resource.plural), Sighting::new);
    let mut supervisor =
        Supervisor { context, controller, inventories, keepers: HashMap::new(), clean_ups: JoinSet::new() };
    while let Some(change) = changes.next().await {
        match change {
            Change::Applied(sighting) => {
                supervisor.index(&sighting);
                supervisor.apply(sighting).await;
            }
            Change::Deleted(Sighting { identity, snapshot }) => supervisor.bury(&identity, Some(snapshot)).await,
            Change::Listed(all) => {
                // A Share that the index lacks looks deleted, and would lose its copies to another.
                all.iter().for_each(|sighting| supervisor.index(sighting));
                let listed: HashSet<_> = all.iter().map(|sighting| &sighting.identity.uid).collect();
                for identity in supervisor.known().iter().filter(|identity| !listed.contains(&identity.uid)) {
                    supervisor.bury(identity, None).await;
                }
                for sighting in all {
                    supervisor.apply(sighting).await;
                }
            }
        }
    }
}

impl<C: Controller> Supervisor<C> {
    fn known(&self) -> Vec<Identity> {
        let stored = self.inventories.iter().map(|(uid, inventory)| Identity {
            resource: C::Spec::RESOURCE,
            name: inventory.reader(uid).name.into(),
            uid: uid.clone(),
        });
        self.keepers.values().map(|running| running.identity.clone()).chain(stored).collect()
    }

    /// Tells the other objects of a new spec.
    fn index(&self, Sighting { identity, snapshot }: &Sighting<C::Spec>) {
        let known = self.keepers.get(&identity.uid).map(|running| running.snapshots.borrow().generation);
        if !snapshot.deleting && known != Some(snapshot.generation) {
            let object = snapshot.declared.as_deref();
            let sources = object.map(|object| object.spec.sources()).unwrap_or_default();
            self.context.index.set_sources(&identity.reader(ReadBy::Spec), sources);
            self.controller.applied(identity, object);
        }
    }

    async fn apply(&mut self, Sighting { identity, snapshot }: Sighting<C::Spec>) {
        if snapshot.deleting && !snapshot.is_held() {
            self.stop(&identity).await;
            // So that a list which no longer has it still ends in its clean-up.
            let owner = format!("{}/{}", identity.resource.kind, identity.name);
            self.inventories.entry(identity.uid).or_default().owner = owner;
        } else if let Some(running) = self.keepers.get(&identity.uid) {
            running.snapshots.send_replace(Arc::new(snapshot));
        } else {
            let (snapshots, receiver) = watch::channel(Arc::new(snapshot));
            let (audience, inventory) = (self.controller.open(&identity), self.inventories.remove(&identity.uid));
            let keeper =
                Keeper::new(self.context.clone(), identity.clone(), audience, inventory.unwrap_or_default(), receiver);
            let task = AbortOnDropHandle::new(tokio::spawn(keeper.run()));
            self.keepers.insert(identity.uid.clone(), Running { identity, snapshots, task });
        }
    }

    /// Returns once the keeper and its audience are gone, so that a new object of the same name meets neither.
    async fn stop(&mut self, identity: &Identity) {
        if let Some(Running { task, .. }) = self.keepers.remove(&identity.uid) {
            task.abort();
            let _cancelled = task.await;
        }
        self.controller.deleted(identity);
    }

    /// Forgets an object that is gone, and cleans up after it.
    async fn bury(&mut self, identity: &Identity, last: Option<Snapshot<C::Spec>>) {
        self.stop(identity).await;
        let index = &self.context.index;
        let readers = [ReadBy::Spec, ReadBy::Revisions, ReadBy::AsOriginal].map(|by| identity.reader(by));
        let record = self.inventories.remove(&identity.uid).and_then(|inventory| inventory.prune_record);
        let sources = readers.each_ref().map(|reader| index.lock().sources(reader)).concat();
        index.set_sources(
            &identity.reader(ReadBy::Deleted),
            record.into_iter().flat_map(|it| it.sources).chain(sources),
        );
        readers.iter().for_each(|reader| index.set_sources(reader, []));
        while self.clean_ups.try_join_next().is_some() {}
        self.clean_ups.spawn(deletion::clean_up(self.context.clone(), self.controller.clone(), identity.clone(), last));
    }
}
