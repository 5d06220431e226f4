//! Which revision each target should hold.

use std::sync::Arc;

use podshare_api::{Labels, Progress, Recipe, Revision, RolloutStatus};

use crate::{
    revision::History,
    rollout,
    share::{AnyShare, Identity, Spec},
};

/// All that the writers need to know of a Share or FleetShare.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub share: Identity,
    pub generation: i64,
    pub spec: Arc<Spec>,
    /// The rollout without its message and running clocks, which change often and mean nothing to a target.
    pub rollout: RolloutStatus,
    /// The newest revision, which a pause or a pin may be holding back.
    pub newest: Revision,
    candidate: Arc<Recipe>,
    stable: Arc<Recipe>,
}

impl Assignment {
    /// The assignment for this state of a rollout; `None` if the state names a revision that is lost.
    pub(crate) fn new(share: &AnyShare, state: &RolloutStatus, newest: Revision, history: &History) -> Option<Self> {
        let progress = Progress { started_at: state.progress.started_at.clone(), ..Progress::default() };
        Some(Self {
            share: share.id.clone(),
            generation: share.generation,
            spec: share.spec.clone()?,
            rollout: RolloutStatus { reason: String::new(), message: String::new(), progress, ..state.clone() },
            newest,
            candidate: history.recipe(state.revision)?.clone(),
            stable: history.recipe(state.stable_revision)?.clone(),
        })
    }

    /// The revision for a target with these labels.
    pub fn revision_for(&self, labels: &Labels) -> Revision {
        rollout::revision_for(&self.rollout, self.spec.policy().wave_of(labels))
    }

    /// Whether the rollout goes by the health of a target with these labels now.
    pub fn is_in_current_wave(&self, labels: &Labels) -> bool {
        self.spec.is_gated() && self.spec.policy().wave_of(labels) == self.rollout.wave
    }

    /// The content of the revision that is rolled out, or else of the stable one.
    pub fn recipe(&self, revision: Revision) -> &Recipe {
        if revision == self.rollout.revision { &self.candidate } else { &self.stable }
    }
}

/// A generation stands for its spec, and a revision's number for its content, so neither is compared.
impl PartialEq for Assignment {
    fn eq(&self, other: &Self) -> bool {
        (self.generation, &self.rollout, self.newest) == (other.generation, &other.rollout, other.newest)
    }
}
