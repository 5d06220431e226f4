//! What podshare reports on a Share.

use std::collections::BTreeSet;

use derive_more::{AddAssign, Display, SubAssign};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{As, DefaultOnError};

use crate::{Changes, InjectionStatus, Kind, Subject, WavePolicy, is_default, names::REST_WAVE, schema};

/// Counts a Share's changes of content and injection, from 1.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(transparent)]
pub struct Revision(#[schemars(with = "i64")] pub u64);

impl Revision {
    /// Stands for whatever each target holds, where the revision that made its copy is lost.
    pub const UNKNOWN: Self = Self(0);
}

/// Where a Share stands.
#[serde_with::apply(
    Option => #[serde(default, skip_serializing_if = "is_default")],
    Vec => #[serde(default, skip_serializing_if = "is_default")],
    u32 => #[serde(default)],
)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::status)]
pub struct ShareStatus {
    /// The generation that this status describes, or -1 until a syncer has seen the object.
    pub observed_generation: Option<i64>,
    /// The kind of the copies.
    pub kind: Option<Kind>,
    /// The newest revision. Absent until the content could be read once.
    pub revision: Option<Revision>,
    /// The revision that every target should hold: the pinned one, or else the newest that passes its checks.
    pub update_revision: Option<Revision>,
    /// The stored revisions, newest first.
    pub history: Vec<RevisionStatus>,
    /// The resourceVersion of the source that the newest revision was made from.
    pub source_version: Option<String>,
    /// In a Share, when the source last changed. Its form may change with any release.
    #[schemars(with = "Option<String>")]
    pub source_changes: Option<Changes>,
    /// How many targets there are.
    pub desired: u32,
    /// How many hold the newest, or the pinned, revision.
    pub succeeded: u32,
    /// How many cannot be served.
    pub failed: u32,
    /// The first 50 of those, sorted.
    pub failures: Vec<Failure>,
    /// In a Share, how many copies are no longer wanted and still exist.
    pub retained: Option<u32>,
    /// How far the newest revision has spread.
    pub rollout: Option<RolloutStatus>,
    /// With rollout.restart, the workloads that do not run the current content yet.
    pub restarts: Option<RestartStatus>,
    /// With rollout.restart or waves, the workloads and bare Pods that use a copy.
    pub consumers: Option<ConsumerStatus>,
    /// The earliest end of a tls.crt that any target holds.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub expires_at: Option<Time>,
    /// In a Share, what the webhook gives new Pods. Its form may change with any release.
    #[serde(with = "As::<DefaultOnError>")]
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>", transform = crate::schema::opaque)]
    pub injection: Option<InjectionStatus>,
    /// Ready, Reconciling and Stalled; with consumers, also PodsUpToDate.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl ShareStatus {
    /// Whether an edit waits to be stored as a revision.
    pub fn is_postponed(&self) -> bool {
        self.condition(Condition::READY).is_some_and(|ready| ready.reason == Condition::POSTPONED)
    }

    /// The condition of this type.
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }

    /// The condition `Stalled`, if it holds.
    pub fn stall(&self) -> Option<&Condition> {
        self.condition(Condition::STALLED).filter(|stalled| stalled.holds())
    }

    /// Whether a pin holds back an edit that was made after it.
    pub fn holds_back_edit(&self) -> bool {
        self.rollout.as_ref().and_then(|rollout| rollout.newest_at_pin).is_some_and(|then| Some(then) < self.revision)
    }

    /// Whether every target holds the newest, or the pinned, revision.
    pub fn is_ready(&self) -> bool {
        self.condition(Condition::READY).is_some_and(Condition::holds)
    }
}

/// One stored revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionStatus {
    /// Its number.
    pub revision: Revision,
    /// When it was made.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub created_at: Time,
    /// The field manager that made the change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_by: String,
    /// Pending, Complete, Rejected or Superseded.
    pub outcome: Outcome,
    /// Why it was rejected, in one word.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

/// What became of a revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum Outcome {
    #[default]
    Pending,
    Complete,
    Rejected,
    Superseded,
}

/// A target that cannot be served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The namespace; in a FleetShare, the cluster.
    pub namespace: String,
    /// The kind of failure, in one word.
    pub reason: String,
    /// The cause and the cure.
    pub message: String,
}

impl Failure {
    /// The reason when the copy's name is taken by an object that podshare may not overwrite.
    pub const CONFLICT: &str = "Conflict";
    /// The reason when a namespace that the targets name does not exist.
    pub const NAMESPACE_MISSING: &str = "NamespaceMissing";
}

/// A standard Kubernetes condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Reconciling, Stalled or PodsUpToDate.
    #[serde(rename = "type")]
    pub name: String,
    /// True or False.
    pub status: String,
    /// Why, in one word.
    #[serde(default)]
    pub reason: String,
    /// Why, in full.
    #[serde(default)]
    pub message: String,
    /// The generation that it describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// When status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Time,
}

impl Condition {
    /// Every target holds the newest, or the pinned, revision.
    pub const READY: &str = "Ready";
    /// podshare is working towards that.
    pub const RECONCILING: &str = "Reconciling";
    /// It cannot get there until somebody acts.
    pub const STALLED: &str = "Stalled";
    /// Every running consumer holds that revision.
    pub const PODS_UP_TO_DATE: &str = "PodsUpToDate";
    /// The reason when content fails a check.
    pub const INVALID_CONTENT: &str = "InvalidContent";
    /// The reason while an edit waits to be stored as a revision.
    pub const POSTPONED: &str = "Postponed";

    /// Whether its status is `True`.
    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

/// How far a revision has spread.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// Progressing, AwaitingApproval, Paused, Halted, RolledBack or Complete.
    #[serde_with(skip_apply)]
    pub phase: Phase,
    /// The revision that is, or was last, rolled out.
    pub revision: Revision,
    /// The revision that targets keep until their wave. Absent if it is lost: each then keeps what it holds.
    pub stable_revision: Revision,
    /// The wave that it has reached.
    pub wave: String,
    /// The waves that it has passed.
    pub passed_waves: Vec<String>,
    /// Whether one of those gave proof: a workload ran ready on the revision through the soak.
    pub proven: bool,
    /// The workloads that crashed in a named wave, and have not been ready through a soak since. At most 500.
    pub failed: BTreeSet<FailedWorkload>,
    /// While too many have, or once it has halted for good, the targets that it had reached. No other gets it.
    pub reached: Option<BTreeSet<String>>,
    /// After a restore, a copy that the stable revision would change stays until its wave: it may be newer than the backup.
    pub keeps_copies: bool,
    /// With a pin, the revision that was the newest when the pin was set.
    pub newest_at_pin: Option<Revision>,
    /// Why it waits or stopped, in one word.
    pub reason: String,
    /// The same in full.
    pub message: String,
    /// The clocks of the current wave.
    pub progress: Progress,
}

impl RolloutStatus {
    /// The revision that a target should hold.
    pub fn revision_for(&self, policy: &WavePolicy, target: Subject<'_>) -> Revision {
        let wave = policy.wave_of(target.labels);
        let by_wave = self.wave == REST_WAVE || self.wave == wave || self.has_passed(wave);
        let is_reached = self.reached.as_ref().map_or(by_wave, |reached| reached.contains(target.name));
        if is_reached && self.phase != Phase::RolledBack { self.revision } else { self.stable_revision }
    }

    /// Whether the revision has passed this wave's gates.
    pub fn has_passed(&self, wave: &str) -> bool {
        self.passed_waves.iter().any(|name| name == wave)
    }

    /// Itself without its message and clocks, which change often and mean nothing to a target.
    pub fn step(&self) -> Self {
        let reason = if self.phase == Phase::Halted { self.reason.clone() } else { String::new() };
        let progress = Progress { started_at: self.progress.started_at.clone(), ..Progress::default() };
        Self { reason, message: String::new(), progress, ..self.clone() }
    }
}

/// A workload whose Pod crashed on a revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FailedWorkload {
    /// Its namespace; in a FleetShare, the cluster.
    pub namespace: String,
    /// Its kind and name. Absent in a FleetShare.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload: String,
    /// The wave that it counts in.
    pub wave: String,
    /// The revision that it crashed on. For a later one it does not count, but has no excuse.
    pub revision: Revision,
}

/// The clocks of one wave.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// When the wave began.
    #[schemars(with = "Option<String>")]
    pub started_at: Option<MicroTime>,
    /// Since when it has been healthy, if it is.
    #[schemars(with = "Option<String>")]
    pub healthy_since: Option<MicroTime>,
    /// Since when it has been unhealthy without progress, if it is.
    #[schemars(with = "Option<String>")]
    pub unhealthy_since: Option<MicroTime>,
    /// Earlier unhealthy spells since the last progress, which also count towards the deadline.
    #[schemars(with = "i64")]
    pub unhealthy_millis: u64,
    /// The most copies and workloads that were done at one time. A new high is progress.
    pub most_done: u32,
}

/// The state of a rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum Phase {
    #[default]
    Progressing,
    AwaitingApproval,
    Paused,
    Halted,
    RolledBack,
    Complete,
}

/// The workloads that do not run the current content yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, AddAssign, SubAssign)]
#[serde(rename_all = "camelCase", default)]
pub struct RestartStatus {
    /// Waiting for their turn.
    pub pending: u32,
    /// Rolling now.
    pub in_progress: u32,
    /// Jobs, bare Pods and workloads that podshare may not restart.
    pub left_alone: u32,
}

/// The workloads and bare Pods that use a copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumerStatus {
    /// How many there are.
    pub total: u32,
    /// Those with a Pod that is not known to hold the newest, or the pinned, revision.
    pub outdated: u32,
    /// Those that fail on it.
    pub unhealthy: u32,
    /// In a member of a fleet, since when some consumer that the revision changed has been ready on it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub ready_since: Option<MicroTime>,
}
