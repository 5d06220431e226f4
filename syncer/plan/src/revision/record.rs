//! What is stored with a revision beside its content. Unlike the content, it is rewritten as the revision spreads.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use podshare_api::{
    Changes, Entry, Exposure, KeyMapping, Outcome, RolloutStatus, Selector, Targets, Timestamp, Validation,
};
use serde::{Deserialize, Serialize};

use super::{Author, Entries};
use crate::{approval::EarlyApproval, share::Spec};

const KEY: &str = "record.json";

/// One revision's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The Secrets' own times do not survive a restore.
    pub created_at: Time,
    #[serde(flatten)]
    pub author: Author,
    pub keys: Vec<KeyMapping>,
    pub exposure: Exposure,
    /// Those of the spec that it was made from.
    pub validations: Vec<Validation>,
    /// Whom it was last meant for.
    pub selection: Arc<Selection>,
    /// Never `Superseded`, which follows from the later revisions.
    pub outcome: Outcome,
    /// Why it was rejected.
    pub reason: String,
    /// The exposure of the Share's first revision, which Pods do not record.
    pub first_exposure: Exposure,
    /// When the source changed, up to this revision. A source can carry no annotation of podshare's to say so.
    /// `None` if an earlier release made the revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_changes: Option<Changes>,
    /// The last step of the Share's rollout. It counts only in the newest revision's record, like `approval`.
    pub rollout: Option<RolloutStatus>,
    pub approval: Option<EarlyApproval>,
    /// Of the Share that took that step.
    pub uid: String,
}

/// The namespaces and clusters that a spec selects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    pub targets: Targets,
    /// `None` for all clusters, and in a Share.
    pub cluster_selector: Option<Selector>,
}

impl Selection {
    /// What a spec selects.
    pub fn of(spec: &Spec) -> Arc<Self> {
        let cluster_selector = spec.fleet().and_then(|fleet| fleet.cluster_selector.clone());
        Arc::new(Self { targets: spec.share().targets.clone(), cluster_selector })
    }

    /// Whether it is what a spec selects.
    pub fn is_of(&self, spec: &Spec) -> bool {
        self.targets == spec.share().targets
            && self.cluster_selector.as_ref() == spec.fleet().and_then(|fleet| fleet.cluster_selector.as_ref())
    }
}

impl Record {
    /// The record of a Share's first revision, made from this spec.
    pub fn new(uid: &str, spec: &Spec, created: Timestamp) -> Self {
        Self {
            created_at: Time(Timestamp::from_second(created.as_second()).unwrap_or(created)),
            author: Author::default(),
            keys: spec.share().copy.keys.clone(),
            exposure: Exposure::of(spec.share()),
            validations: spec.share().validations.clone(),
            selection: Selection::of(spec),
            outcome: Outcome::Pending,
            reason: String::new(),
            first_exposure: Exposure::of(spec.share()),
            source_changes: None,
            rollout: None,
            approval: None,
            uid: uid.into(),
        }
    }

    /// When the source is known to have changed.
    pub fn source_changes(&self) -> Changes {
        self.source_changes.clone().unwrap_or(Changes::none_since(self.created_at.0))
    }

    /// Reads one; `None` if it is damaged.
    pub fn decode(entries: &Entries) -> Option<Self> {
        serde_json::from_slice(&entries.get(KEY)?.bytes()).ok()
    }

    /// The data of its Secret.
    pub fn encode(&self) -> Entries {
        [(KEY.to_owned(), Entry::binary(&serde_json::to_vec(self).unwrap_or_default()))].into()
    }
}
