//! How a change of content spreads: restarts and waves, as the user writes them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Labels, Revision, Selector, is_default, names, schema};

/// How a change of content spreads.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Rolls each Deployment, StatefulSet and DaemonSet whose Pods hold other content than their namespace's copy.
    pub restart: bool,
    /// How many workloads may be rolling at once. Default: 5.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_concurrent_restarts: Option<u32>,
    /// How many workloads may fail in a wave. Default: 0.
    #[schemars(range(max = 10_000))]
    pub max_unhealthy: u32,
    /// How long a copy must be unchanged before its workloads restart. Default: 5s.
    #[schemars(transform = schema::duration)]
    pub settle: Option<kube::core::Duration>,
    #[serde_with(skip_apply)]
    #[serde(flatten)]
    pub policy: WavePolicy,
}

impl Rollout {
    /// `maxConcurrentRestarts`, or its default.
    pub fn restart_limit(&self) -> usize {
        self.max_concurrent_restarts.unwrap_or(5) as usize
    }

    /// `settle`, or its default.
    pub fn settle(&self) -> Duration {
        self.settle.map_or(Duration::from_secs(5), Duration::from)
    }
}

/// The order in which targets get a new revision, be they namespaces or clusters.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WavePolicy {
    /// A target belongs to the first wave that selects it. The others form the last wave, rest.
    #[schemars(transform = schema::waves)]
    pub waves: Vec<Wave>,
    /// How long a wave may be unhealthy without progress. Default: 10m.
    #[schemars(transform = schema::duration)]
    pub progress_deadline: Option<kube::core::Duration>,
    /// What happens past the deadline. Default: Halt.
    pub on_failure: OnFailure,
    /// Holds the rollout where it is.
    pub paused: bool,
    /// Sends this stored revision everywhere at once, in place of the newest.
    #[schemars(range(min = 1))]
    pub pinned_revision: Option<Revision>,
    /// How many revisions are stored, beside those in use. Default: 5.
    #[schemars(range(min = 1, max = 100))]
    pub history_limit: Option<u32>,
}

impl WavePolicy {
    /// The name of the wave that a target with these labels belongs to.
    pub fn wave_of(&self, labels: &Labels) -> &str {
        self.waves.iter().find(|wave| wave.selector.matches(labels)).map_or(names::REST_WAVE, |wave| &wave.name)
    }

    /// The wave of this name. `rest` has no settings, and is not found.
    pub fn wave(&self, name: &str) -> Option<&Wave> {
        self.waves.iter().find(|wave| wave.name == name)
    }

    /// Every wave's name in order, ending with `rest`.
    pub fn wave_names(&self) -> impl Iterator<Item = &str> {
        self.waves.iter().map(|wave| wave.name.as_str()).chain([names::REST_WAVE])
    }

    /// `progressDeadline`, or its default.
    pub fn deadline(&self) -> Duration {
        self.progress_deadline.map_or(Duration::from_secs(600), Duration::from)
    }

    /// `historyLimit`, or its default.
    pub fn history(&self) -> usize {
        self.history_limit.unwrap_or(5) as usize
    }
}

/// One step of a rollout.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// Its name in status and approvals.
    #[serde_with(skip_apply)]
    #[schemars(transform = schema::wave_name)]
    pub name: String,
    /// Its targets, by label. It may not be empty.
    #[serde_with(skip_apply)]
    #[schemars(transform = schema::not_empty_selector)]
    pub selector: Selector,
    /// How long it must stay healthy. Default: 1m.
    #[schemars(transform = schema::duration)]
    pub soak: Option<kube::core::Duration>,
    /// With Manual, it passes only with the annotation podshare.dev/approve: REVISION/WAVE. Default: Automatic.
    pub approval: Approval,
    /// PromQL that must give a non-empty result for the wave to be healthy. At most 4096 characters, and no bool modifier.
    #[schemars(transform = schema::query)]
    pub healthy_query: Option<String>,
}

impl Wave {
    /// The soak of a wave that gives none.
    pub const SOAK: Duration = Duration::from_secs(60);
    /// The most characters of a `healthyQuery`, which is sent in a URL.
    pub const LONGEST_QUERY: usize = 4096;
    /// Finds PromQL's `bool` modifier, with which a comparison gives a series even where it is false.
    pub const BOOL_MODIFIER: &str = r"(?i)[=<>](\s|#.*\n)*bool\b";
    /// Why that is refused.
    pub const NO_BOOL: &str = "with bool, a comparison gives a series even where it is false; take bool out";

    /// `soak`, or its default.
    pub fn soak(&self) -> Duration {
        self.soak.map_or(Self::SOAK, Duration::from)
    }
}

/// Who lets a wave pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    #[default]
    Automatic,
    Manual,
}

/// What a rollout does past its deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Halt,
    Rollback,
}
