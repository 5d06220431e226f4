//! What Pods and workloads have in common: their owner, and the annotation of a restart.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference, Time};
use podshare_api::{Digest, StringMap, Timestamp, is_default};
use serde::{Deserialize, Serialize};

/// The controller of a Pod, or a bare Pod itself, written as `Deployment web`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display, derive_more::From)]
#[from(&str, String)]
pub struct Owner(Arc<str>);

impl Owner {
    /// The one of this kind and name.
    pub fn new(kind: &str, name: &str) -> Self {
        format!("{kind} {name}").into()
    }

    /// Outside `apps` and `batch` it starts with the `apiVersion`.
    pub fn kind(&self) -> &str {
        self.0.split_once(' ').unwrap_or_default().0
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.0.split_once(' ').unwrap_or_default().1
    }
}

/// The annotation `podshare.dev/restarted`: what a workload was last rolled for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// Makes each value new. An old value would bring back the old ReplicaSet, with its Pods.
    pub at: MicroTime,
    pub shares: BTreeMap<String, MarkEntry>,
    /// Of the rest of the Pod template at that time, which tells a new leader whether its owner has edited it since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: Option<Digest>,
    /// How many it had then, which tells a new leader that a Pod from later scaling is no part of the restart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<u32>,
}

/// What a workload was last rolled for, of one Share.
#[serde_with::apply(bool => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MarkEntry {
    pub digest: Digest,
    /// When, if it has been rolled for another Share since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at: Option<MicroTime>,
    /// Whether the workload was failing before the change, or its owner had edited it since.
    pub broken: bool,
    /// Whether only some of its Pods were failing.
    pub in_doubt: bool,
    /// Whether it had a Pod that could not start before the change.
    pub blocked: bool,
    /// Whether `inject` gave its Pods nothing. They may then have no record, and this is all that tells of them.
    pub unselected: bool,
}

/// A Pod or workload as the API server sends it.
#[derive(Deserialize)]
pub(super) struct Wire<Spec, Status> {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Metadata {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub generation: i64,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<u64>,
    owner_references: Vec<OwnerReference>,
    creation_timestamp: Option<Time>,
}

impl Metadata {
    pub fn json<T: serde::de::DeserializeOwned>(&self, annotation: &str) -> Option<T> {
        serde_json::from_str(self.annotations.get(annotation)?).ok()
    }

    pub fn created(&self) -> Timestamp {
        self.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
    }

    pub fn controller(&self) -> Option<Owner> {
        let owner = self.owner_references.iter().find(|owner| owner.controller == Some(true))?;
        // A Deployment names each ReplicaSet after itself and the hash, which spares a watch on ReplicaSets.
        let hash = self.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
        Some(match hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
            _ if !matches!(owner.api_version.as_str(), "apps/v1" | "batch/v1") => {
                Owner::new(&format!("{}/{}", owner.api_version, owner.kind), &owner.name)
            }
            Some(deployment) => Owner::new("Deployment", deployment),
            None => Owner::new(&owner.kind, &owner.name),
        })
    }
}
