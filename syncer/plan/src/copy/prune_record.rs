//! What outlives a Share, so that its copies can be pruned by its own rules.

use std::collections::BTreeSet;

use podshare_api::{ObjectRef, Prune, ShareSpec};
use serde::{Deserialize, Serialize};

/// All that pruning needs to know of a Share once it is deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PruneRecord {
    pub share: String,
    pub prune: Prune,
    /// Whether Pods get its copies without naming them.
    pub injects: bool,
    /// What it read. A copy that became its own Share's source is the original now, and outlives the Share.
    pub sources: BTreeSet<ObjectRef>,
    /// Those of them that were no copies when they were last seen. A new leader cannot tell that of a missing one.
    pub originals: BTreeSet<ObjectRef>,
}

impl PruneRecord {
    /// The record of a Share whose stored revisions were made from `earlier_sources`.
    pub fn new(share: &str, spec: &ShareSpec, earlier_sources: impl IntoIterator<Item = ObjectRef>) -> Self {
        Self {
            share: share.to_owned(),
            prune: spec.copy.prune,
            injects: spec.inject.is_some() || spec.copy.versioned,
            sources: spec.sources().chain(earlier_sources).collect(),
            originals: BTreeSet::new(),
        }
    }
}
