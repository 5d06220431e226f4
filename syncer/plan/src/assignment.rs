//! Which revision each target should hold.

use std::sync::Arc;

use podshare_api::{
    Changes, Labels, Namespace, Phase, Recipe, Revision, RolloutStatus, Scope, Subject, Timestamp, Validation,
    names::REST_WAVE,
};

use crate::{
    consumer::Settings,
    edits::Edits,
    fleet::{Cluster, FleetWave},
    reconcile::Input,
    revision::{Record, Selection},
    share::{Identity, Spec},
};

/// All that the writers need to know of a Share or FleetShare.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub share: Identity,
    pub generation: i64,
    pub spec: Arc<Spec>,
    /// The [step](RolloutStatus::step) that the rollout has come to.
    pub rollout: RolloutStatus,
    /// The newest revision, which a pause or a pin may be holding back.
    pub newest: Revision,
    /// What its consumers are judged by.
    pub consumers: Arc<Settings>,
    /// What the revision on trial changes for some namespaces only, or in a FleetShare for some clusters.
    pub edits: Edits,
    /// The wave of a FleetShare that this cluster is in.
    pub fleet_wave: Option<FleetWave>,
    /// Whether an earlier release made the newest revision.
    pub is_from_earlier_release: bool,
    /// The changes of the source, up to the newest revision.
    source_changes: Changes,
    scope: Scope,
    candidate: Served,
    stable: Served,
}

#[derive(Clone, Debug)]
struct Served {
    recipe: Arc<Recipe>,
    /// Whom it was meant for, if it may hold what the present spec withholds.
    only: Option<Arc<Selection>>,
    validations: Vec<Validation>,
    source_changes: Changes,
}

impl Assignment {
    /// The assignment for this state of a rollout; `None` if the state names a revision that is lost.
    pub(crate) fn new(
        Input { share, history, scope, .. }: Input<'_>,
        state: &RolloutStatus,
        newest: Revision,
    ) -> Option<Self> {
        let spec = share.spec.clone()?;
        let served = |revision| {
            let (recipe, record) = (history.recipe(revision)?.clone(), history.record(Some(revision))?);
            let mut validations = spec.share().validations.clone();
            validations.retain(|validation| revision == newest || record.validations.contains(validation));
            Some(Served {
                only: (!spec.covers(&recipe)).then(|| record.selection.clone()),
                recipe,
                validations,
                source_changes: record.source_changes(),
            })
        };
        let candidate = served(state.revision)?;
        let stable =
            if state.stable_revision == Revision::UNKNOWN { candidate.clone() } else { served(state.stable_revision)? };
        let is_on_trial = state.revision != state.stable_revision;
        let made = history.record(Some(state.revision))?.created_at.0;
        let left_stable = history.records().find(|(it, _)| *it > state.stable_revision && is_on_trial);
        let times =
            left_stable.map(|(_, it)| it.created_at.0).into_iter().chain(share.fleet_wave.as_ref().map(|it| it.since));
        let changed_since = times.fold(made, Timestamp::min);
        let is_earlier = |(it, record): &(Revision, &Record)| {
            *it < state.revision && (changed_since == made || record.created_at.0 < changed_since)
        };
        let previous = history.records().rfind(is_earlier).filter(|_| !is_on_trial).map(|(_, it)| &it.exposure);
        // A halt stops restarts only while later waves keep the stable revision. After a pin or REVISION/all none does.
        let is_held = state.phase == Phase::Paused || (state.phase == Phase::Halted && is_on_trial);
        let latest = history.record(Some(newest))?;
        let consumers = Settings {
            revision: state.revision,
            made,
            changed_since,
            stable: state.stable_revision,
            before: previous.unwrap_or(&stable.recipe.exposure).clone(),
            after: candidate.recipe.exposure.clone(),
            first: latest.first_exposure.clone(),
            failed: state.failed.clone(),
            ..Settings::new(&share.id.name, spec.share())
        };
        let contents = [&stable.recipe, &candidate.recipe]
            .map(|it| (&it.base, if spec.fleet().is_some() { &*it.cluster_layers } else { &*it.layers }));
        Some(Self {
            edits: if is_on_trial { Edits::new(contents) } else { Edits::default() },
            share: share.id.clone(),
            generation: share.generation,
            rollout: state.step(),
            newest,
            consumers: Settings { limit: if is_held { 0 } else { consumers.limit }, ..consumers }.into(),
            fleet_wave: share.fleet_wave.clone(),
            is_from_earlier_release: latest.source_changes.is_none(),
            source_changes: latest.source_changes(),
            scope: scope.clone(),
            stable,
            candidate,
            spec,
        })
    }

    /// Whether it needs to know who uses the copies.
    pub fn follows_consumers(&self) -> bool {
        self.spec.needs_consumers() || self.fleet_wave.is_some() || !self.rollout.failed.is_empty()
    }

    /// When the source changed, up to the stable revision, the one that is rolled out or the newest.
    pub fn source_changes(&self, revision: Revision) -> &Changes {
        if revision == self.newest { &self.source_changes } else { &self.served(revision).source_changes }
    }

    /// The revision for a namespace. With [`Revision::UNKNOWN`] it keeps what it holds, which may be nothing.
    pub fn for_namespace(&self, namespace: &Namespace) -> Revision {
        self.revision_for(namespace.into(), |only| only.targets.selects(namespace, &self.scope))
    }

    /// The same for a member cluster.
    pub fn for_cluster(&self, cluster: &Cluster) -> Revision {
        self.revision_for(cluster.into(), |only| {
            only.cluster_selector.as_ref().is_none_or(|it| it.matches(&cluster.labels))
        })
    }

    fn revision_for(&self, target: Subject<'_>, selects: impl Fn(&Selection) -> bool) -> Revision {
        let revision = self.rollout.revision_for(self.spec.policy(), target);
        if self.only(revision).is_none_or(selects) { revision } else { Revision::UNKNOWN }
    }

    /// Whether a target that should hold this revision keeps a copy which it has from another.
    pub fn keeps_copies(&self, revision: Revision) -> bool {
        self.rollout.keeps_copies && revision == self.rollout.stable_revision
    }

    /// Whether the rollout goes by the health of a target with these labels now.
    pub fn is_in_current_wave(&self, labels: &Labels) -> bool {
        // A revision that has come to the last wave by passing none has gone everywhere at once.
        let is_everywhere = self.rollout.wave == REST_WAVE && self.rollout.passed_waves.is_empty();
        self.spec.is_gated() && (is_everywhere || self.spec.policy().wave_of(labels) == self.rollout.wave)
    }

    /// The stable revision, or else the one that is rolled out. It may be an [outline](Recipe::outline).
    pub fn recipe(&self, revision: Revision) -> &Arc<Recipe> {
        &self.served(revision).recipe
    }

    /// Whom that was meant for, if that is not simply the spec's targets.
    pub fn only(&self, revision: Revision) -> Option<&Selection> {
        self.served(revision).only.as_deref()
    }

    /// What a member is to check that with. It takes a rollback for a new revision, so no later validation may stop one.
    pub fn validations(&self, revision: Revision) -> &[Validation] {
        &self.served(revision).validations
    }

    /// The stable revision, and the one that is rolled out.
    pub fn recipes(&self) -> [&Recipe; 2] {
        [&self.stable.recipe, &self.candidate.recipe]
    }

    fn served(&self, revision: Revision) -> &Served {
        if revision == self.rollout.stable_revision { &self.stable } else { &self.candidate }
    }
}

/// A generation stands for its spec, and a revision's number for its content, so neither is compared.
impl PartialEq for Assignment {
    fn eq(&self, other: &Self) -> bool {
        (self.generation, &self.rollout, self.newest, &self.fleet_wave)
            == (other.generation, &other.rollout, other.newest, &other.fleet_wave)
    }
}
