//! A Share or a FleetShare, in the one shape that revisions and rollouts need.

use std::sync::{Arc, LazyLock};

use podshare_api::{
    Content, ContentError, FleetShareSpec, FleetShareStatus, Layer, ObjectRef, Overlay, Recipe, Rollout, ShareSpec,
    Timestamp, WavePolicy,
};
use serde::{Deserialize, Serialize};

use crate::{fleet::FleetWave, revision::Authors};

/// Which Share or FleetShare.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    /// `Share` or `FleetShare`.
    pub kind: &'static str,
    pub name: Arc<str>,
    pub uid: String,
}

/// A Share or FleetShare as its watch last saw it.
#[derive(Clone, Debug, Default)]
pub struct AnyShare {
    pub id: Identity,
    pub generation: i64,
    pub resource_version: String,
    /// The annotation `podshare.dev/approve`.
    pub approval: Option<String>,
    /// When this leader last saw that change, if it has.
    pub approval_changed: Option<Timestamp>,
    /// The annotation `podshare.dev/fleet-wave`.
    pub fleet_wave: Option<FleetWave>,
    pub authors: Arc<Authors>,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    /// `None` if the stored spec cannot be decoded.
    pub spec: Option<Arc<Spec>>,
    /// A Share's status is a FleetShare's without clusters.
    pub status: FleetShareStatus,
}

impl AnyShare {
    /// Whether it has this finalizer.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// Whether it has the finalizer that `--cascade=orphan` adds, until the garbage collector has done its part.
    pub fn is_orphaning(&self) -> bool {
        self.has_finalizer("orphan")
    }
}

/// The spec of either kind. It reads as whichever fits: a Share must have `targets`, and a FleetShare `share`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Spec {
    Share(ShareSpec),
    Fleet(FleetShareSpec),
}

impl Spec {
    /// The Share's spec, or that of the Share which a FleetShare's members get.
    pub fn share(&self) -> &ShareSpec {
        let (Self::Share(share) | Self::Fleet(FleetShareSpec { share, .. })) = self;
        share
    }

    /// The spec, if it is a FleetShare's.
    pub fn fleet(&self) -> Option<&FleetShareSpec> {
        if let Self::Fleet(fleet) = self { Some(fleet) } else { None }
    }

    /// Every existing object that the content is made from, in the order of [`Recipe::sources`].
    pub fn sources(&self) -> Vec<ObjectRef> {
        self.fleet().map_or_else(|| self.share().sources().collect(), |fleet| fleet.sources().collect())
    }

    /// The content, with `read` giving what each source holds.
    pub fn recipe(&self, read: impl Fn(&ObjectRef) -> Option<Content>) -> Result<Recipe, ContentError> {
        match self {
            Self::Share(share) => Recipe::new(share, read),
            Self::Fleet(fleet) => Recipe::for_fleet(fleet, read),
        }
    }

    /// Whether a revision takes its keys from where this spec does, so that it holds nothing which the spec withholds.
    pub fn covers(&self, recipe: &Recipe) -> bool {
        let share = self.share();
        let overlays = share.overlays.iter().chain(self.fleet().into_iter().flat_map(|fleet| &fleet.overlays));
        let shape = |it: &Overlay| {
            (
                it.selector.clone(),
                it.from.clone(),
                it.remove.clone(),
                Vec::from_iter(it.text().map(|(key, _)| key.clone())),
            )
        };
        let has_inline_keys = share.resource.as_ref().filter(|_| share.copy.keys.is_empty()).is_none_or(|inline| {
            let maps = [&inline.data, &inline.binary_data, &inline.string_data];
            recipe.base.entries.keys().all(|key| maps.iter().any(|map| map.contains_key(key)))
        });
        (&recipe.source, &recipe.keys) == (&share.source, &share.copy.keys)
            && has_inline_keys
            && overlays.map(shape).eq(recipe.all_layers().map(|Layer { overlay, .. }| shape(overlay)))
    }

    /// The waves: over namespaces, or over clusters.
    pub fn policy(&self) -> &WavePolicy {
        static DEFAULT: LazyLock<WavePolicy> = LazyLock::new(WavePolicy::default);
        match self {
            Self::Share(share) => share.rollout.as_ref().map_or(&DEFAULT, |rollout| &rollout.policy),
            Self::Fleet(fleet) => fleet.rollout.as_ref().unwrap_or(&DEFAULT),
        }
    }

    /// How many workloads may fail in a wave. A FleetShare's members apply that themselves, and no member may fail.
    pub fn max_unhealthy(&self) -> u32 {
        self.share().rollout.as_ref().filter(|_| self.fleet().is_none()).map_or(0, |rollout| rollout.max_unhealthy)
    }

    /// Whether restarts or waves need to know who uses the copies.
    pub fn needs_consumers(&self) -> bool {
        let has_waves = self.share().rollout.as_ref().is_some_and(|rollout| !rollout.policy.waves.is_empty());
        self.share().restarts() || has_waves || !self.policy().waves.is_empty()
    }

    /// Whether a rollout depends on its targets' health. An empty `rollout` does not: removing a pause or a pin leaves one.
    pub fn is_gated(&self) -> bool {
        match self {
            Self::Share(share) => share.rollout.as_ref().is_some_and(|rollout| *rollout != Rollout::default()),
            Self::Fleet(_) => *self.policy() != WavePolicy::default(),
        }
    }
}
