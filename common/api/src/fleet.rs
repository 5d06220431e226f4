//! The FleetShare resource: one Share in each matching cluster.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Labels, ObjectRef, Overlay, Revision, Selector, ShareSpec, ShareStatus, WavePolicy, is_default, schema};

/// A Share, the clusters that get it, and the order in which they get a change.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "podshare.dev",
    version = "v1alpha1",
    kind = "FleetShare",
    doc = "Keeps a Share of the same name in each matching member cluster.",
    category = "podshare",
    status = "FleetShareStatus",
    derive = "PartialEq",
    validation = schema::short_name(),
    printcolumn(name = "Kind", type_ = "string", json_path = ".status.kind"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Clusters", type_ = "integer", json_path = ".status.desired"),
    printcolumn(name = "Succeeded", type_ = "integer", json_path = ".status.succeeded"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.updateRevision"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.rollout.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::fleet_share)]
pub struct FleetShareSpec {
    /// The members, by the labels of their cluster Secrets. It may not be empty. Give this or allClusters.
    #[schemars(transform = schema::not_empty_selector)]
    pub cluster_selector: Option<Selector>,
    /// Every registered cluster. Give this or clusterSelector.
    pub all_clusters: bool,
    /// The Share that each member gets, without pinnedRevision. Its sources are read on the hub.
    #[serde_with(skip_apply)]
    #[schemars(transform = schema::member_share)]
    pub share: ShareSpec,
    /// Changes for some clusters, applied in order, before the Share's own overlays.
    #[schemars(length(max = 16))]
    pub overlays: Vec<Overlay>,
    /// The order in which clusters get a new revision. Absent: all at once.
    pub rollout: Option<WavePolicy>,
}

impl FleetShareSpec {
    /// Every object on the hub that the content is made from: the Share's sources, then each overlay's `from`.
    pub fn sources(&self) -> impl Iterator<Item = ObjectRef> {
        self.share.sources().chain(self.overlays.iter().filter_map(|overlay| overlay.source(self.share.kind())))
    }

    /// Whether a cluster with these labels is a member.
    pub fn selects(&self, labels: &Labels) -> bool {
        let selected = |selector: &Selector| !selector.is_empty() && selector.matches(labels);
        self.all_clusters || self.cluster_selector.as_ref().is_some_and(selected)
    }
}

/// Where a FleetShare stands. Its counts are of clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::status)]
pub struct FleetShareStatus {
    #[serde(flatten)]
    pub summary: ShareStatus,
    /// Each member, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<ClusterStatus>,
}

/// Where one member stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStatus {
    /// The cluster.
    pub name: String,
    /// Whether its Share is Ready and Complete at the generation that the hub last wrote.
    pub ready: bool,
    /// The FleetShare's revision that it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: Option<Revision>,
    /// What it waits for, or the cause of a failure and its cure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}
