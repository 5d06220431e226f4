//! A workload, reduced to whether it may be restarted and how far it has rolled. It deserialises from the full object.

use k8s_openapi::api::apps::v1::{DeploymentCondition, StatefulSetUpdateStrategy};
use podshare_api::{Digest, Labels, Timestamp, names};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Mark, MarkEntry, Reference,
    metadata::{Metadata, Wire},
};

/// A Deployment, StatefulSet, DaemonSet or CronJob.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire<WorkloadSpec, WorkloadStatus>")]
pub struct Workload {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    /// Its `resourceVersion`.
    pub version: Box<str>,
    pub permission: Permission,
    pub created: Timestamp,
    /// When its owner last changed its Pod template, as far as is known.
    pub edited: Option<Timestamp>,
    /// Whether its controller has seen its spec.
    pub is_observed: bool,
    pub desired: u32,
    /// If all its Pods are from its template, how many have been ready for `minReadySeconds`.
    pub updated: Option<u32>,
    /// How many must be, for its last restart to be over; `None` once they have. Later scaling does not add to it.
    pub awaited: Option<u32>,
    /// Since when it has had fewer Pods than it wants.
    pub short_since: Option<Timestamp>,
    /// Since when a quota or a policy has refused its Pods.
    pub refused_since: Option<Timestamp>,
    /// Whether a policy has refused podshare's restart of it.
    pub is_denied: bool,
    pub mark: Option<Box<Mark>>,
    /// Of its Pod template without the marks of restarts.
    pub template: Option<Digest>,
    /// These three are of its Pod template too.
    pub labels: Labels,
    pub references: Box<[Reference]>,
    pub skip_shares: Box<str>,
}

/// Whether podshare may restart a workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Permission {
    /// Where injection is on.
    #[default]
    Default,
    Enabled,
    /// It has opted out, or is paused, `OnDelete`, partitioned, being deleted or another controller's.
    Disabled,
    /// Its annotation `podshare.dev/restart` has this value, which means nothing.
    Unknown(Box<str>),
}

impl Permission {
    /// The value of the annotation, if it means nothing.
    pub fn unknown_value(&self) -> Option<&str> {
        if let Self::Unknown(value) = self { Some(value) } else { None }
    }
}

impl Workload {
    /// What it was last rolled for, of this Share, and when.
    pub fn marked_for(&self, share: &str) -> Option<(&MarkEntry, Timestamp)> {
        let mark = self.mark.as_ref()?;
        mark.shares.get(share).map(|entry| (entry, entry.at.as_ref().unwrap_or(&mark.at).0))
    }

    /// Whether its Pods have opted out of this Share.
    pub(super) fn skips(&self, share: &str) -> bool {
        self.labels.get(names::INJECT) == Some(names::DISABLED)
            || names::listed(&self.skip_shares).any(|it| it == share)
    }

    /// Takes over what only its earlier state can tell, if there was one.
    pub(super) fn follow(&mut self, earlier: Option<&Self>, now: Timestamp) {
        let earlier = earlier.filter(|earlier| earlier.uid == self.uid);
        self.short_since = self.short_since.map(|_| earlier.and_then(|it| it.short_since).unwrap_or(now));
        if let Some(earlier) = earlier {
            self.edited = if earlier.template == self.template { earlier.edited } else { Some(now) };
        }
        if let Some(earlier) = earlier.filter(|earlier| earlier.mark == self.mark) {
            (self.awaited, self.is_denied) = (self.awaited.min(earlier.awaited), earlier.is_denied);
        }
        self.awaited.take_if(|awaited| self.updated >= Some(*awaited));
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WorkloadSpec {
    replicas: Option<u32>,
    paused: bool,
    min_ready_seconds: u32,
    /// A DaemonSet's has the same shape, without a partition.
    update_strategy: StatefulSetUpdateStrategy,
    template: Template,
    job_template: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Metadata,
    spec: Value,
}

/// The aliases are a DaemonSet's names for the same counts.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WorkloadStatus {
    observed_generation: i64,
    desired_number_scheduled: u32,
    #[serde(alias = "currentNumberScheduled")]
    replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: u32,
    #[serde(alias = "numberReady")]
    ready_replicas: u32,
    #[serde(alias = "numberAvailable")]
    available_replicas: u32,
    conditions: Vec<DeploymentCondition>,
}

fn permission(metadata: &Metadata, spec: &WorkloadSpec) -> Permission {
    let values = [metadata, &spec.template.metadata].map(|it| it.annotations.get(names::RESTART).map(String::as_str));
    let partition = spec.update_strategy.rolling_update.as_ref().and_then(|rolling| rolling.partition);
    let by_hand = spec.paused || spec.update_strategy.type_.as_deref() == Some("OnDelete") || partition > Some(0);
    match values.into_iter().flatten().find(|value| ![names::ENABLED, names::DISABLED].contains(value)) {
        Some(unknown) => Permission::Unknown(unknown[..unknown.floor_char_boundary(100)].into()),
        _ if by_hand || metadata.deletion_timestamp.is_some() || values.contains(&Some(names::DISABLED)) => {
            Permission::Disabled
        }
        _ if values.contains(&Some(names::ENABLED)) => Permission::Enabled,
        // An operator puts back the template that it wants, and each time that rolls the Pods again.
        _ if metadata.controller().is_some() => Permission::Disabled,
        _ => Permission::Default,
    }
}

impl From<Wire<WorkloadSpec, WorkloadStatus>> for Workload {
    fn from(Wire { metadata, spec, status }: Wire<WorkloadSpec, WorkloadStatus>) -> Self {
        let permission = permission(&metadata, &spec);
        let of_job = Template::deserialize(&spec.job_template["spec"]["template"]);
        let Template { metadata: mut of_pod, spec: pod } = of_job.unwrap_or(spec.template);
        let mark: Option<Box<Mark>> = of_pod.json(names::RESTARTED);
        // Restarting a workload by hand changes nothing that could explain a crash.
        of_pod
            .annotations
            .retain(|key, _| ![names::RESTARTED, "kubectl.kubernetes.io/restartedAt"].contains(&key.as_str()));
        let template = Some(Digest::of_json(&(&of_pod.labels, &of_pod.annotations, &pod)));
        let desired = spec.replicas.unwrap_or(status.desired_number_scheduled);
        let is_observed = status.observed_generation >= metadata.generation;
        // The condition `Available` would stay true while every new Pod crashes.
        let ready = if spec.min_ready_seconds > 0 { status.available_replicas } else { status.ready_replicas };
        let refusal = status.conditions.iter().find(|it| it.type_ == "ReplicaFailure" && it.status == "True");
        Self {
            permission,
            created: metadata.created(),
            edited: mark.as_ref().filter(|mark| mark.template.is_some() && mark.template != template).map(|it| it.at.0),
            is_observed,
            desired,
            updated: (is_observed && status.replicas == status.updated_replicas).then_some(ready),
            awaited: Some(mark.as_ref().and_then(|mark| mark.replicas).map_or(desired, |then| then.min(desired))),
            short_since: (is_observed && status.replicas < desired).then_some(metadata.created()),
            refused_since: refusal.and_then(|it| it.last_transition_time.as_ref()).map(|time| time.0),
            is_denied: false,
            mark,
            template,
            references: Reference::all(&pod),
            skip_shares: of_pod.annotations.remove(names::SKIP_SHARES).unwrap_or_default().into(),
            labels: of_pod.labels.into(),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
        }
    }
}
