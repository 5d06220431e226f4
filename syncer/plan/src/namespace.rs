//! How one namespace stands towards one Share: what it adds to status, and what its consumers see of the copy.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use podshare_api::{
    Digest, Fingerprint, Namespace, Phase, Revision, Scope, ShareSpec, Timestamp, Wave, names::REST_WAVE,
};

use crate::{
    assignment::Assignment, check::pem, consumer::Current, copy::Seen, counts::TargetState, problem::Problem, rollout,
};

/// A workload restarts no sooner than this after its copy changed, or a webhook that lags would give it the old one.
const SHORTEST_SETTLE: Duration = Duration::from_millis(500);

/// What came of the last attempt to bring a namespace to its assignment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Synced {
    pub generation: i64,
    pub revision: Revision,
    pub outcome: Outcome,
}

/// Where an attempt left a namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Outcome {
    /// It is not a target, or has not been served yet.
    #[default]
    None,
    /// Its copy is right, and has this digest.
    Holds(Digest),
    /// The Share's source stands here, in the copy's place.
    IsSource,
    /// It is left as it is. `differs` says whether it has a copy that the revision `compared` would change.
    Keeps { compared: Revision, differs: bool },
    /// `since` is the oldest revision on which it has failed since it last held a copy.
    Failed { problem: Arc<Problem>, since: Revision },
}

impl Outcome {
    /// The outcome of failing on `revision`, after this one.
    pub fn then_failed(&self, problem: Problem, revision: Revision) -> Self {
        let since = if let Self::Failed { since, .. } = self { revision.min(*since) } else { revision };
        Self::Failed { problem: Arc::new(problem), since }
    }

    /// Why it failed, if it did.
    pub fn problem(&self) -> Option<&Arc<Problem>> {
        if let Self::Failed { problem, .. } = self { Some(problem) } else { None }
    }
}

/// What the caches know of one Share in one namespace.
pub struct NamespaceView {
    pub name: Arc<str>,
    /// `None` if it does not exist.
    pub namespace: Option<Namespace>,
    pub assignment: Option<Arc<Assignment>>,
    pub synced: Option<Synced>,
    /// The Share's copies here.
    pub copies: Vec<Seen>,
    /// If the Share follows its consumers, what the stable revision and the one that is rolled out come to here.
    pub rendered: [Option<Fingerprint>; 2],
    /// The kinds of consumer that podshare may not list here; `None` until the others have been listed, or if the Share
    /// does not follow its consumers.
    pub forbidden: Option<BTreeSet<&'static str>>,
    /// When the copy here or the newest revision last changed, as far as this leader knows.
    pub changed: Timestamp,
}

impl NamespaceView {
    /// What the namespace adds to the status of this spec, which may be newer than the assignment.
    pub fn state(&self, spec: &ShareSpec, generation: i64, scope: &Scope) -> TargetState {
        let mut state = TargetState::default();
        let is_assigned = self.assignment.is_some();
        let mut is_busy = is_assigned && self.synced.as_ref().is_some_and(|synced| synced.generation != generation);
        if let Some(namespace) = self.namespace.as_ref().filter(|namespace| spec.targets.selects(namespace, scope)) {
            state.sums.desired = 1;
            if let Some(assignment) = &self.assignment {
                is_busy |= !self.count_copy(&mut state, assignment, namespace, generation);
                if assignment.follows_consumers() {
                    is_busy |= self.forbidden.is_none();
                    state.sums.unseen = self.forbidden.as_ref().is_none_or(|kinds| !kinds.is_empty()).into();
                }
            } else {
                let is_source = spec.sources().any(|it| *it.namespace == *self.name && it.name == spec.copy_name());
                state.lacks_copy = self.plain_copy(spec.copy_name()).is_none() && !is_source;
                let newest = self.copies.iter().filter(|copy| !copy.is_version()).max_by_key(|copy| copy.created);
                state.other_name = newest.filter(|_| state.lacks_copy).map(|copy| copy.name.clone());
            }
            let held = self.copies.iter().filter(|copy| !copy.is_version()).map(|copy| copy.shape.expiry);
            state.expiry = held.chain([state.expiry]).flatten().min();
        } else if spec.targets.is_named(&self.name) && (self.namespace.is_none() || !scope.watches(&self.name)) {
            let problem = Problem::of_named_namespace(&self.name, scope, spec.targets.create_namespaces.is_none());
            state.sums.desired = 1;
            state.failure = problem.map(Arc::new).or_else(|| self.synced.as_ref()?.outcome.problem().cloned());
            is_busy |= is_assigned && state.failure.is_none();
        }
        state.sums.busy = is_busy.into();
        state
    }

    /// The copy here as its consumers see it, if this is a target or has any.
    pub fn copy(&self, scope: &Scope) -> Option<Current> {
        let assignment = self.assignment.as_ref()?;
        let (Assignment { rollout, consumers: settings, .. }, namespace) = (&**assignment, self.namespace.as_ref()?);
        let (spec, assigned) = (assignment.spec.share(), assignment.for_namespace(namespace));
        let is_on_trial = rollout.revision != rollout.stable_revision;
        let is_reached = assigned == rollout.revision || !is_on_trial;
        let recipe = assignment.recipe(assigned);
        let plain = self.plain_copy(&recipe.exposure.copy_name);
        let synced = self.synced.as_ref().filter(|synced| synced.revision == assigned).map(|synced| &synced.outcome);
        let is_target = spec.targets.selects(namespace, scope);
        let is_source = is_target && recipe.source_in_place().is_some_and(|it| *it.namespace == *self.name);
        let source = is_source.then(|| assignment.source_changes(assignment.newest).clone());
        // A target that has lost its copy may still have Pods that were given one.
        let current = (is_target || !self.copies.is_empty())
            .then(|| Current::new(settings.clone(), is_reached, &self.copies, source))?;
        let (is_served, is_behind) = if is_source {
            // No wave holds the source back, so it may be ahead of the revision that its namespace should have.
            let is_of = |revision| Some(assignment.source_changes(revision)) == current.changes.as_ref();
            (synced == Some(&Outcome::IsSource) && is_of(assigned), !is_of(rollout.revision))
        } else {
            let held = plain.or(self.copies.iter().min_by_key(|copy| copy.is_version())).map(|copy| copy.fingerprint);
            (is_target && plain.is_some() && matches!(synced, Some(Outcome::Holds(_))), held != self.rendered[1])
        };

        let wave = spec.rollout.as_ref().map_or(REST_WAVE, |it| it.policy.wave_of(&namespace.labels));
        let is_current = rollout.phase != Phase::Complete && assignment.is_in_current_wave(&namespace.labels);
        let own = assignment
            .spec
            .policy()
            .wave(wave)
            .filter(|_| is_on_trial)
            .map(|it| (wave.into(), it.soak().min(Wave::SOAK)));
        let of_fleet = assignment.fleet_wave.as_ref().map(|wave| &wave.name).filter(|wave| *wave != REST_WAVE);
        let settle = spec.rollout.as_ref().map(|it| it.settle()).unwrap_or_default().max(SHORTEST_SETTLE);
        Some(Current {
            is_pull_secret: recipe.base.is_pull_secret(),
            injects: scope.injects(namespace),
            is_changed: if is_on_trial {
                is_target && (self.is_changed(rollout.stable_revision) || (of_fleet.is_some() && current.is_changed))
            } else {
                current.is_changed
            },
            edits: if is_target { assignment.edits.of(&namespace.labels) } else { Box::default() },
            is_behind,
            settled: is_served.then_some(self.changed + settle),
            wave: if is_current {
                Some(rollout.wave.as_str().into())
            } else {
                rollout.has_passed(wave).then(|| wave.into())
            },
            wave_start: is_current.then(|| rollout.progress.started_at.as_ref().map(|it| it.0).unwrap_or_default()),
            memory: own.or(of_fleet.map(|wave| (format!("fleet/{wave}").into(), Wave::SOAK))),
            ..current
        })
    }

    /// Whether the revision on trial gives this namespace other content than the stable one.
    fn is_changed(&self, stable: Revision) -> bool {
        stable == Revision::UNKNOWN || self.rendered[0] != self.rendered[1]
    }

    fn plain_copy(&self, name: &str) -> Option<&Seen> {
        self.copies.iter().find(|copy| *copy.name == *name)
    }

    /// Counts the copy, and returns whether the last attempt was for the present spec and the assigned revision.
    fn count_copy(
        &self,
        state: &mut TargetState,
        assignment: &Assignment,
        namespace: &Namespace,
        generation: i64,
    ) -> bool {
        let synced = self.synced.as_ref().filter(|synced| synced.outcome != Outcome::None);
        let current = synced.filter(|synced| synced.generation == generation);
        let assigned = assignment.for_namespace(namespace);
        state.assigned = Some(assigned);
        if assigned == Revision::UNKNOWN {
            return self.count_kept(state, assignment, current);
        }
        state.failure = current.and_then(|synced| synced.outcome.problem().cloned());
        state.holds = current
            .filter(|it| matches!(it.outcome, Outcome::Holds(_) | Outcome::IsSource))
            .map(|synced| synced.revision);
        if synced.is_some_and(|synced| synced.outcome == Outcome::IsSource) {
            state.expiry = pem::expiry(&assignment.recipe(assignment.rollout.revision).base);
        }
        if assignment.is_in_current_wave(&namespace.labels) {
            self.count_in_wave(state, assignment, synced, assigned);
        }
        current.is_some_and(|synced| synced.revision == assigned)
    }

    /// The same for a namespace that keeps what it holds.
    fn count_kept(&self, state: &mut TargetState, assignment: &Assignment, synced: Option<&Synced>) -> bool {
        let (rollout, [stable, _]) = (&assignment.rollout, assignment.recipes());
        let is_about_to_come = rollout::is_comparing(rollout) && rollout.phase == Phase::Progressing;
        let is_source = stable.sources().any(|it| *it.namespace == *self.name && it.name == stable.exposure.copy_name);
        if self.plain_copy(&stable.exposure.copy_name).is_none() && !is_about_to_come && !is_source {
            state.failure = Some(Arc::new(Problem::awaiting_wave()));
        }
        let Some(&Outcome::Keeps { compared, differs }) = synced.map(|synced| &synced.outcome) else { return false };
        state.sums.differing = (differs && compared == rollout.revision).into();
        compared == rollout.revision
    }

    fn count_in_wave(
        &self,
        state: &mut TargetState,
        assignment: &Assignment,
        synced: Option<&Synced>,
        assigned: Revision,
    ) {
        let (rollout, follows) = (&assignment.rollout, assignment.follows_consumers());
        state.sums.unknown = (synced.is_none() || (follows && self.forbidden.is_none())).into();
        let Some(synced) = synced else { return };
        if never_gets_revision(synced, assignment) {
            return;
        }
        let [stable, candidate] = assignment.recipes().map(|recipe| &recipe.exposure);
        state.sums.in_wave = 1;
        state.sums.changed = (stable != candidate || self.is_changed(rollout.stable_revision)).into();
        // One tenant's quota or policy says nothing of the revision, and there is no later wave to shield.
        let is_tenants = |problem: &Problem| problem.reason == Problem::REFUSED && rollout.wave == REST_WAVE;
        match synced.outcome.problem() {
            _ if synced.revision != assigned => {
                state.wait_for(|| format!("the copy in {} is not written yet", self.name))
            }
            Some(problem) if !is_tenants(problem) => state.wait_for(|| format!("{}: {}", self.name, problem.message)),
            _ => state.sums.done += 1,
        }
        for kind in self.forbidden.iter().flatten().filter(|_| follows && synced.outcome.problem().is_none()) {
            state.wait_for(|| format!("podshare may not list {kind}s in {}; apply the chart again", self.name));
        }
    }
}

/// Whether the target cannot try the revision, for a reason that is not the revision's fault. A wave of only such is empty.
fn never_gets_revision(synced: &Synced, Assignment { rollout, .. }: &Assignment) -> bool {
    let is_on_trial = synced.revision == rollout.revision && rollout.revision != rollout.stable_revision;
    match &synced.outcome {
        Outcome::Failed { problem, since } => {
            problem.leaves_target_alone() || (is_on_trial && *since <= rollout.stable_revision)
        }
        outcome => *outcome == Outcome::IsSource,
    }
}
