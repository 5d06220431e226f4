//! One task for each Share or FleetShare: sources to revisions, revisions to a rollout, and the outcome to status.
//!
//! A keeper does not know what its targets are. It hands an [`Assignment`] to its [`Audience`], and asks it how the
//! targets stand.

mod deletion;
mod finalize;
mod history;
mod pass;
mod query;
mod report;
mod revise;
mod sources;
mod supervise;

use std::{sync::Arc, time::Instant};

use k8s_openapi::{
    api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use podshare_api::{
    ClusterStatus, Content, ContentError, FleetShareStatus, Kind, Labels, ObjectRef, Recipe, RestartStatus, Revision,
    RolloutStatus, ShareSpec, Timestamp, WavePolicy, names,
};
use podshare_plan::{
    copy::{PruneRecord, ReadBy, Reader},
    rollout::{self, Health},
    status::Tally,
};
use podshare_runtime::Resource;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

pub use report::tell;
pub use supervise::{Inventories, read_stored, supervise};

/// The spec of a resource that has revisions and a rollout.
pub trait Spec: DeserializeOwned + Send + Sync + 'static {
    const RESOURCE: Resource;
    /// Set if a deletion must wait for [`Audience::withdraw`].
    const FINALIZER: Option<&str> = None;
    fn kind(&self) -> Kind;
    /// In the order of [`Recipe::sources`].
    fn sources(&self) -> Vec<ObjectRef>;
    /// The source whose `resourceVersion` status reports.
    fn source(&self) -> Option<&ObjectRef>;
    fn recipe(&self, read: &dyn Fn(&ObjectRef) -> Option<Content>) -> Result<Recipe, ContentError>;
    /// `None` if a change goes everywhere at once, whatever the targets' health. So it does with an empty `rollout`,
    /// which is what taking off a pause or a pin leaves behind.
    fn policy(&self) -> Option<&WavePolicy>;
    /// Itself, if its targets are namespaces.
    fn as_share(&self) -> Option<&ShareSpec> {
        None
    }
}

/// Serves all objects of one kind.
pub trait Controller: Send + Sync + 'static {
    type Spec: Spec;
    type Audience: Audience<Spec = Self::Spec>;

    /// The audience for an object's keeper.
    fn open(self: &Arc<Self>, identity: &Identity) -> Self::Audience;

    /// Hears of each new spec before its keeper does, and of all listed ones before any keeper starts.
    fn applied(&self, _identity: &Identity, _object: Option<&Declared<Self::Spec>>) {}

    /// Hears that an object is deleted, or being deleted.
    fn deleted(&self, _identity: &Identity) {}

    /// Prunes the copies of a deleted Share, and returns when none is left to it.
    fn prune(&self, _record: PruneRecord) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// The targets of one object. It is dropped when that object is deleted, or the term ends.
pub trait Audience: Send + Sync + 'static {
    type Spec: Spec;

    /// From now on, brings the targets to this. With `None`, leaves them as they are.
    fn assign(&self, assignment: Option<Arc<Assignment<Self::Spec>>>);

    /// How the targets of `object` stand. It may be newer than the assignment.
    fn observe(&self, object: &Declared<Self::Spec>, wanted: Option<Revision>) -> Observation;

    /// Notified when [`observe`](Self::observe) may have another answer.
    fn changed(&self) -> &Arc<Notify>;

    /// Takes note of what an earlier leader reported. It is called once, before all else.
    fn recall(&self, _status: &FleetShareStatus) {}

    /// From now on, takes back all that the targets were given. The answer has those that may still hold some.
    fn withdraw(&self, _spec: Option<&Self::Spec>) -> Observation {
        Observation::default()
    }
}

/// A Share or FleetShare whose spec could be read.
pub struct Declared<S> {
    pub identity: Identity,
    pub generation: i64,
    pub spec: S,
}

impl<S: Spec> Declared<S> {
    fn prune_record(&self, earlier_sources: impl IntoIterator<Item = ObjectRef>) -> Option<PruneRecord> {
        Some(PruneRecord::new(&self.identity.name, self.spec.as_share()?, earlier_sources))
    }
}

/// Which object a keeper keeps.
#[derive(Clone)]
pub struct Identity {
    pub resource: Resource,
    pub name: Arc<str>,
    pub uid: String,
}

impl Identity {
    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(names::API_VERSION.into()),
            kind: Some(self.resource.kind.into()),
            name: Some(self.name.to_string()),
            uid: Some(self.uid.clone()),
            ..ObjectReference::default()
        }
    }

    fn reader(&self, by: ReadBy) -> Reader {
        Reader { by, kind: self.resource.kind.into(), name: self.name.to_string(), uid: self.uid.clone() }
    }

    fn owner(&self) -> OwnerReference {
        let (kind, name, uid) = (self.resource.kind.into(), self.name.to_string(), self.uid.clone());
        OwnerReference { api_version: names::API_VERSION.into(), kind, name, uid, ..OwnerReference::default() }
    }

    pub fn metadata(&self) -> ObjectMeta {
        ObjectMeta { name: Some(self.name.to_string()), uid: Some(self.uid.clone()), ..ObjectMeta::default() }
    }
}

/// Which revision each target should hold.
pub struct Assignment<S> {
    pub object: Arc<Declared<S>>,
    pub rollout: RolloutStatus,
    /// The content of `rollout.revision`.
    pub candidate: Arc<Recipe>,
    /// The content of `rollout.stable_revision`.
    pub stable: Arc<Recipe>,
    /// When the content last changed, as far as this leader knows.
    pub revised: Instant,
}

impl<S: Spec> Assignment<S> {
    /// The wave of a target with these labels.
    pub fn wave_of(&self, labels: &Labels) -> &str {
        self.object.spec.policy().map_or(names::REST_WAVE, |policy| policy.wave_of(labels))
    }

    /// The revision for a target with these labels.
    pub fn revision_for(&self, labels: &Labels) -> Revision {
        rollout::revision_for(&self.rollout, self.wave_of(labels))
    }

    /// The content of the candidate, or else of the stable revision.
    pub fn recipe(&self, revision: Revision) -> &Recipe {
        if revision == self.rollout.revision { &self.candidate } else { &self.stable }
    }
}

/// How the targets stand.
#[derive(Default)]
pub struct Observation {
    pub tally: Tally,
    pub wave: WaveCensus,
    pub restarts: Option<RestartStatus>,
    pub clusters: Vec<ClusterStatus>,
    pub retained: Option<u32>,
    /// Why an unwanted copy could not be pruned.
    pub prune_problem: Option<String>,
    /// While nothing is assigned, the targets that have no copy.
    pub unserved: Vec<Arc<str>>,
}

/// What is known of the targets in the current wave.
#[derive(Default)]
pub struct WaveCensus {
    pub targets: u32,
    /// Whether some target has not been looked at yet.
    pub unknown: bool,
    /// Copies, workloads, Pods or clusters that are healthy on the revision.
    pub done: u32,
    /// The first of those that are not, and their number.
    waiting: Option<(String, u32)>,
    /// When a Pod last became ready.
    last_recovery: Option<Timestamp>,
}

impl WaveCensus {
    /// Records something that keeps the wave from being healthy.
    pub fn wait_for(&mut self, what: impl FnOnce() -> String) {
        self.waiting.get_or_insert_with(|| (what(), 0)).1 += 1;
    }

    /// Records a Pod that is ready on the revision. Each is progress, so a large workload may outlast the deadline.
    pub fn ready_since(&mut self, since: Timestamp) {
        self.done += 1;
        // A node whose clock is ahead must not break every soak.
        self.last_recovery = self.last_recovery.max(Some(since).filter(|since| *since <= Timestamp::now()));
    }

    fn health(&self, state: &RolloutStatus) -> Health {
        // It tells of a crash that fell between two looks, or between two leaders.
        let relapsed = state.progress.healthy_since.as_ref().is_some_and(|since| self.last_recovery > Some(since.0));
        match &self.waiting {
            _ if self.unknown => Health::Unknown,
            Some((first, 1)) => Health::Unhealthy { done: self.done, why: first.clone() },
            Some((first, count)) => {
                Health::Unhealthy { done: self.done, why: format!("{first}, and {} more", count - 1) }
            }
            None if self.targets == 0 => Health::Empty,
            None if relapsed => Health::Unhealthy { done: self.done, why: "a Pod was unready for a while".into() },
            None => Health::Healthy,
        }
    }
}

/// An object as its watch last saw it.
struct Snapshot<S> {
    /// `None` if the stored spec cannot be decoded.
    declared: Option<Arc<Declared<S>>>,
    generation: i64,
    version: String,
    approval: Option<String>,
    deleting: bool,
    finalizers: Vec<String>,
    /// A Share's status is a FleetShare's without clusters.
    status: FleetShareStatus,
}
