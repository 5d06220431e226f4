//! A Pod, reduced to what it uses, what it started with and how it is doing. It deserialises from the full object.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{ContainerState, PodCondition},
    apimachinery::pkg::apis::meta::v1::Time,
};
use podshare_api::{Injected, Kind, Labels, MOUNT_PATH_TAKEN, Skipped, Timestamp, Use, names};
use serde::Deserialize;
use serde_json::Value;

use super::{Mark, Owner, metadata::Wire};
use crate::copy::references;

/// A container that has restarted this often, and is not ready for [`RECOVERY`] in between, is in a crash loop.
const CRASH_LOOP: u32 = 3;
const RECOVERY: Duration = Duration::from_secs(60);

/// The kubelet's reasons for a waiting container that say nothing of any Share's content.
const NO_IMAGE: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
/// Those that may.
const CANNOT_BE_MADE: [&str; 3] = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

/// Any Pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire<Value, PodStatus>")]
pub struct Pod {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub owner: Owner,
    pub labels: Labels,
    pub created: Timestamp,
    /// If it is being deleted, the beginning and the end of its grace period.
    pub deleted: Option<(Timestamp, Timestamp)>,
    pub readiness: Readiness,
    /// Since when it has been ready, or unready.
    pub since: Timestamp,
    /// Since when it has been crashing. In a crash loop, that outlasts the moments in which it is ready.
    pub crashed: Option<Timestamp>,
    /// The earliest and the latest of its containers' last starts, if any has started.
    pub started: Option<(Timestamp, Timestamp)>,
    /// When the last container that failed had started.
    pub failed_start: Option<Timestamp>,
    /// The most times that one of its containers has restarted.
    pub restarts: u32,
    /// The `at` of the [`Mark`] that it was made with.
    pub marked_at: Option<Timestamp>,
    pub references: Arc<[Reference]>,
    /// What the webhook recorded, by Share.
    pub uses: Arc<[(Box<str>, Use)]>,
    /// The Shares that the webhook had to skip.
    pub skipped: Box<[Box<str>]>,
    /// The Shares that it [would get and lacks](super::missed::note_lack), of those that somebody has asked about.
    pub lacks: Vec<Box<str>>,
}

/// How a Pod is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    /// It is not ready, and nothing has gone wrong.
    #[default]
    Starting,
    /// It has no node, or no image.
    Blocked,
    Ready,
    /// A container has failed, or it was ready and is no longer.
    Crashed,
    Finished,
}

/// A Secret or ConfigMap that a Pod uses in any way but to pull images.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: Kind,
    pub name: Box<str>,
    /// Whether it is mounted as a folder, which the kubelet keeps up to date.
    pub is_folder: bool,
}

impl Reference {
    /// Those of a Pod's spec.
    pub(super) fn all(spec: &Value) -> Box<[Self]> {
        fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
            list.as_array().into_iter().flatten()
        }
        let containers = ["initContainers", "containers", "ephemeralContainers"].into_iter();
        let containers = containers.flat_map(|list| items(&spec[list]));
        let is_folder = |volume: &Value| {
            let mut mounts = containers.clone().flat_map(|container| items(&container["volumeMounts"]));
            let is_part = |mount: &Value| mount["subPath"].is_string() || mount["subPathExpr"].is_string();
            ["configMap", "secret", "projected"].iter().any(|source| volume[source].is_object())
                && !mounts.any(|mount| mount["name"] == volume["name"] && is_part(mount))
        };
        let volumes = items(&spec["volumes"]).map(|volume| (volume, is_folder(volume)));
        let mut all = Vec::new();
        for (part, is_folder) in containers.clone().map(|container| (container, false)).chain(volumes) {
            all.extend(references::within(part).map(|(kind, name)| Self { kind, name: name.into(), is_folder }));
        }
        all.sort();
        all.dedup();
        all.into()
    }
}

impl Pod {
    /// Neither finished nor being deleted.
    pub fn is_live(&self) -> bool {
        self.deleted.is_none() && self.readiness != Readiness::Finished
    }

    /// What it recorded for this Share, if anything.
    pub fn use_of(&self, share: &str) -> Option<&Use> {
        self.uses.iter().find(|(name, _)| **name == *share).map(|(_, used)| used)
    }

    /// Whether the webhook had to skip this Share, or a part of it.
    pub(super) fn has_skipped(&self, share: &str) -> bool {
        self.skipped.iter().any(|name| **name == *share)
    }

    /// Since when it has been crashing, if it still is or has only just come up again.
    pub(super) fn crashing_since(&self, now: Timestamp) -> Option<Timestamp> {
        let is_looping = self.restarts >= CRASH_LOOP && now < self.since + RECOVERY;
        self.crashed.filter(|_| self.readiness == Readiness::Crashed || is_looping)
    }

    /// Takes over what only its earlier state can tell: when it began to crash.
    pub(super) fn follow(&mut self, earlier: &Self, now: Timestamp) {
        if self.uid == earlier.uid {
            self.crashed = earlier.crashing_since(now).or(self.crashed.and(Some(now)));
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    phase: String,
    start_time: Option<Time>,
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

impl Container {
    fn started(&self) -> Option<Timestamp> {
        let running = self.state.running.iter().flat_map(|state| &state.started_at);
        let ended = [&self.state, &self.last_state].into_iter().flat_map(|state| &state.terminated);
        running.chain(ended.flat_map(|state| &state.started_at)).next().map(|time| time.0)
    }

    /// One that cannot be made at all failed when the kubelet tried to, after the one before it had ended.
    fn failed_start(&self) -> Option<Timestamp> {
        let ended =
            self.state.terminated.as_ref().filter(|it| it.exit_code != 0).or(self.last_state.terminated.as_ref())?;
        Some(if self.waits_for(&CANNOT_BE_MADE) { &ended.finished_at } else { &ended.started_at }.as_ref()?.0)
    }

    /// The kubelet counts a restart only once it has made the next container, which it may be unable to.
    fn restarts(&self) -> u32 {
        self.restart_count.max(self.last_state.terminated.is_some().into())
    }

    fn waits_for(&self, reasons: &[&str]) -> bool {
        self.state.waiting.iter().flat_map(|state| &state.reason).any(|reason| reasons.contains(&reason.as_str()))
    }

    fn has_failed(&self) -> bool {
        self.restarts() > 0
            || self.waits_for(&CANNOT_BE_MADE)
            || self.waits_for(&["CrashLoopBackOff"])
            || self.state.terminated.iter().any(|it| it.exit_code != 0)
    }
}

impl PodStatus {
    fn containers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| condition.type_ == name)
    }

    fn readiness(&self, changed: Option<Timestamp>) -> Readiness {
        let is = |name, status| self.condition(name).is_some_and(|condition| condition.status == status);
        // The kubelet's first report sets both times, each cut to the second.
        let was_ready =
            changed.zip(self.start_time.as_ref()).is_some_and(|(at, it)| at > it.0 + Duration::from_secs(1));
        let is_finishing = self.container_statuses.iter().any(|container| container.state.terminated.is_some());
        match self.phase.as_str() {
            "Succeeded" | "Failed" => Readiness::Finished,
            _ if is("Ready", "True") => Readiness::Ready,
            _ if is("PodScheduled", "False") || self.containers().any(|it| it.waits_for(&NO_IMAGE)) => {
                Readiness::Blocked
            }
            _ if self.containers().any(Container::has_failed) || (was_ready && !is_finishing) => Readiness::Crashed,
            _ => Readiness::Starting,
        }
    }
}

impl From<Wire<Value, PodStatus>> for Pod {
    fn from(Wire { metadata, spec, status }: Wire<Value, PodStatus>) -> Self {
        // No restart cures a clash of mount paths.
        let skipped = metadata.json::<Skipped>(names::SKIPPED).into_iter().flatten();
        let skipped = skipped.filter(|(_, why)| !why.starts_with(MOUNT_PATH_TAKEN)).map(|(share, _)| share.into());
        let uses = metadata.json::<Injected>(names::INJECTED_SHARES).into_iter().flatten();
        let changed = status.condition("Ready").and_then(|ready| Some(ready.last_transition_time.as_ref()?.0));
        let (created, readiness) = (metadata.created(), status.readiness(changed));
        let grace = Duration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or_default());
        let starts = status.containers().filter_map(Container::started);
        let is_running = status.phase == "Running" || readiness == Readiness::Ready;
        let as_a_whole = is_running.then(|| status.start_time.as_ref().map_or(created, |time| time.0));
        let started = starts.clone().min().or(as_a_whole).zip(starts.max().or(as_a_whole));
        let (since, restarts) = (changed.unwrap_or(created), status.containers().map(Container::restarts).max());
        Self {
            owner: metadata.controller().unwrap_or_else(|| Owner::new("Pod", &metadata.name)),
            created,
            deleted: metadata
                .deletion_timestamp
                .as_ref()
                .map(|end| (end.0.saturating_sub(grace).unwrap_or(end.0), end.0)),
            readiness,
            since,
            // A Pod that was never ready has been so from its creation, but cannot have crashed before it started.
            crashed: (readiness == Readiness::Crashed)
                .then(|| started.filter(|_| restarts <= Some(1)).map_or(since, |(_, last)| since.max(last))),
            started,
            failed_start: status.containers().filter_map(Container::failed_start).max(),
            restarts: restarts.unwrap_or_default(),
            marked_at: metadata.json::<Mark>(names::RESTARTED).map(|mark| mark.at.0),
            references: Reference::all(&spec).into(),
            uses: uses.map(|(share, used)| (share.into(), used)).collect(),
            skipped: skipped.collect(),
            lacks: Vec::new(),
            labels: metadata.labels.into(),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
        }
    }
}
