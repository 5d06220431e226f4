//! The one function that decides for a Share or FleetShare.
//!
//! Its caller acts on a [`Decision`] from top to bottom, and calls [`reconcile`] again as soon as one step has changed
//! the input. So every decision is made on what is really stored and assigned, and a crash between two steps loses nothing.

use std::{collections::BTreeSet, time::Duration};

use podshare_api::{
    Condition, Failure, FleetShareStatus, ObjectRef, Recipe, Revision, RolloutStatus, ShareStatus, Timestamp, names,
};

use crate::{
    assignment::Assignment,
    copy::PruneRecord,
    counts::TargetCounts,
    event::{self, Event},
    problem::Problem,
    revision::History,
    rollout::{self, Health, Request},
    share::{AnyShare, Spec},
    source::{self, Sources},
    status,
};

/// How often the clocks of a wave are read.
const TICK: Duration = Duration::from_millis(500);
const MOST_FAILURES_LISTED: usize = 50;
const MOST_CLUSTERS_NAMED: usize = 10;

/// All that a decision rests on.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub share: &'a AnyShare,
    pub sources: &'a Sources,
    /// With the content of each revision that [`Memory::needed`] names.
    pub history: &'a History,
    /// Why the last decision's revision or prune record could not be stored.
    pub store_error: Option<&'a str>,
    /// What the writers are working towards.
    pub assigned: Option<&'a Assignment>,
    /// How the targets stand under that assignment.
    pub targets: &'a TargetCounts,
    /// The answer to the last decision's query.
    pub answer: Option<&'a Answer>,
    pub memory: &'a Memory,
    pub now: Timestamp,
}

/// What Prometheus said of a wave's `healthyQuery`.
pub struct Answer {
    pub query: String,
    pub failure: Option<String>,
}

/// What to do, in this order.
#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// Content to store. The rest of the decision is for the case that this cannot be done.
    pub new_revision: Option<(Revision, Recipe)>,
    /// A prune record to store.
    pub prune_record: Option<PruneRecord>,
    /// The memory for the next call.
    pub memory: Memory,
    /// What each target should hold. With `None`, they stay as they are.
    pub assignment: Option<Assignment>,
    /// A query whose answer the current wave needs.
    pub query: Option<String>,
    /// `None` while there is nothing to say yet.
    pub status: Option<FleetShareStatus>,
    /// Whether that status will be out of date in a moment, so that its write may wait.
    pub is_transient: bool,
    /// What to publish once that status is stored.
    pub events: Vec<Event>,
    /// Revisions to delete.
    pub expired: BTreeSet<Revision>,
    /// When to decide again, if nothing happens before.
    pub requeue_after: Option<Duration>,
}

/// What a leader knows ahead of the stored status, whose writes are spaced out. A new leader recovers it from there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// The state of the rollout that the targets follow.
    pub rollout: Option<RolloutStatus>,
    highest: Option<Revision>,
    source_version: Option<String>,
    /// A source has lost its shareable label. Not even the last revision spreads until every source is back with it.
    withdrawn: Option<Problem>,
    /// The sources that were no copies when they were last seen.
    pub originals: BTreeSet<ObjectRef>,
}

impl Memory {
    /// The memory of a leader that meets the Share for the first time, given the flag `--require-shareable`.
    pub fn recover(share: &AnyShare, history: &History, require_shareable: bool, now: Timestamp) -> Self {
        let status = &share.status.summary;
        let mut rollout = status.rollout.clone();
        if let Some((state, spec)) = rollout.as_mut().zip(share.spec.as_ref()) {
            rollout::take_over(state, spec.policy(), now);
        }
        let refusal = status.condition(Condition::READY).filter(|ready| ready.reason == Problem::SOURCE_NOT_SHAREABLE);
        Self {
            rollout,
            highest: status.revision,
            source_version: status.source_version.clone(),
            withdrawn: refusal
                .filter(|_| require_shareable)
                .map(|it| Problem::new(Problem::SOURCE_NOT_SHAREABLE, &it.message)),
            originals: history.prune_record.iter().flat_map(|record| &record.originals).cloned().collect(),
        }
    }

    /// The revisions whose content a decision may need. They are never deleted.
    pub fn needed(&self, share: &AnyShare, history: &History) -> Vec<Revision> {
        let in_rollout = self.rollout.iter().flat_map(|state| [state.revision, state.stable_revision]);
        let pinned = share.spec.as_ref().and_then(|spec| spec.policy().pinned_revision);
        in_rollout.chain(pinned).chain(history.highest(self.highest)).collect()
    }
}

/// Decides what to store, what each target should hold, and what status says.
pub fn reconcile(input: Input<'_>) -> Decision {
    let Input { share, history, .. } = input;
    let mut decision = Decision { memory: input.memory.clone(), ..Decision::default() };
    decision.memory.highest = history.highest(input.memory.highest);
    let spec = match &share.spec {
        _ if share.deleting => return decision.stand_still(input, &deletion_waits(input.targets)),
        Some(spec) => spec,
        None => {
            let message = "the stored spec does not fit this version's CRD; correct it, and apply it again";
            return decision.stand_still(input, &Problem::new("InvalidSpec", message));
        }
    };
    let newest = decision.memory.highest.filter(|highest| history.recipe(*highest).is_some());
    decision.keep_prune_record(input, spec);
    let Some(content) = source::content(spec, input.sources) else {
        return Decision { assignment: input.assigned.cloned(), ..decision };
    };
    let problem = decision.revise(input, spec, content, newest).err();
    let problem = input.store_error.map(|error| Problem::new("RevisionFailed", error)).or(problem);
    match (decision.memory.withdrawn.clone(), newest) {
        (Some(withdrawn), _) => decision.stand_still(input, &withdrawn),
        (None, Some(newest)) => decision.roll_out(input, spec, newest, problem),
        (None, None) => {
            decision.stand_still(input, &problem.unwrap_or(Problem::new("NoRevision", "there is no revision yet")))
        }
    }
}

impl Decision {
    /// Notes which sources are originals, and asks for a new prune record if the stored one is out of date.
    fn keep_prune_record(&mut self, Input { share, sources, history, .. }: Input<'_>, spec: &Spec) {
        let originals = &mut self.memory.originals;
        for (place, present) in sources.iter().filter_map(|(place, source)| Some((place, source.present()?))) {
            _ = if present.is_copy { originals.remove(place) } else { originals.insert(place.clone()) };
        }
        originals.retain(|original| history.sources().any(|source| source == *original));
        // A Share that never had a revision has made no copy, and a FleetShare's members prune for themselves.
        if spec.fleet().is_none() && (history.prune_record.is_some() || !history.revisions.is_empty()) {
            let record = PruneRecord::new(&share.id.name, spec.share(), history.sources());
            let record = PruneRecord { originals: originals.clone(), ..record };
            self.prune_record = Some(record).filter(|record| history.prune_record.as_ref() != Some(record));
        }
    }

    /// Asks for a new revision if the content differs from the newest. An error says why there is no content.
    fn revise(
        &mut self,
        Input { sources, history, .. }: Input<'_>,
        spec: &Spec,
        content: Result<Recipe, Problem>,
        newest: Option<Revision>,
    ) -> Result<(), Problem> {
        let memory = &mut self.memory;
        memory.withdrawn.take_if(|_| sources.values().all(|source| source.present().is_some()));
        if let Some(problem) = content.as_ref().err().filter(|problem| problem.reason == Problem::SOURCE_NOT_SHAREABLE)
        {
            memory.withdrawn = Some(problem.clone());
        }
        let recipe = content?;
        if newest.and_then(|newest| history.recipe(newest)).is_some_and(|stored| **stored == recipe) {
            let source = spec.share().source.as_ref().and_then(|place| sources.get(place)?.present());
            memory.source_version = source.map(|source| source.resource_version.clone());
        } else {
            self.new_revision = Some((Revision(memory.highest.unwrap_or_default().0 + 1), recipe));
        }
        Ok(())
    }

    /// Takes the rollout one step further.
    fn roll_out(mut self, input: Input<'_>, spec: &Spec, newest: Revision, problem: Option<Problem>) -> Self {
        let Input { share, history, now, .. } = input;
        let request = Request { policy: spec.policy(), newest, approval: share.approval.as_deref() };
        let assign = |state: Option<&RolloutStatus>| Assignment::new(share, state?, newest, history);
        let mut assignment = assign(self.memory.rollout.as_ref());
        if let Some(state) = self.memory.rollout.as_ref().filter(|_| assignment.is_none()) {
            match revision_lost(state, request) {
                Some(lost) => return self.stand_still(input, &lost),
                None => self.memory.rollout = None,
            }
        }
        let bad_pin = spec.policy().pinned_revision.and_then(|pin| history.pinned(pin, spec).err());
        let bad_pin = bad_pin.map(|why| {
            Problem::new("InvalidPin", format!("rollout.pinnedRevision: {why}; change the pin, or remove it"))
        });
        // The targets' counts say nothing of an assignment that the writers have not been given yet.
        let health = if assignment.as_ref() == input.assigned { self.health(input, spec) } else { Health::Unknown };
        let next = match (&self.memory.rollout, &bad_pin) {
            (Some(state), Some(_)) => state.clone(),
            (None, Some(bad_pin)) => return self.stand_still(input, bad_pin),
            (state, None) => rollout::next(state.as_ref(), request, &health, now),
        };
        // A gated step is acted on only once status holds it, so that a new leader never takes a revision back.
        if !spec.is_gated() {
            assignment = assign(Some(&next));
            self.memory.rollout = Some(next.clone());
        }
        self.assignment = assignment;
        self.expired = history.expired(spec.policy().history(), &self.memory.needed(share, history));
        let is_watching = self.memory.rollout.as_ref().is_some_and(rollout::is_watching);
        self.requeue_after = (is_watching || input.targets.notable().any(|(_, it)| it.depends_on_time)).then_some(TICK);
        self.report(input, Some((next, request)), bad_pin.or(problem).as_ref())
    }

    /// The health of the current wave: its targets first, and then its query.
    fn health(&mut self, Input { targets, answer, .. }: Input<'_>, spec: &Spec) -> Health {
        let Some(state) = self.memory.rollout.as_ref().filter(|state| rollout::is_watching(state)) else {
            return Health::Unknown;
        };
        if !spec.is_gated() {
            return if targets.sums().busy == 0 { Health::Healthy } else { Health::Unknown };
        }
        let health = targets.wave_health(state);
        let wave = spec.policy().wave(&state.wave).filter(|_| health == Health::Healthy);
        self.query = wave.and_then(|wave| wave.healthy_query.clone());
        match answer.filter(|answer| Some(&answer.query) == self.query.as_ref()) {
            Some(Answer { failure: Some(why), .. }) => {
                Health::Unhealthy { done: targets.sums().done, why: format!("healthyQuery fails: {why}") }
            }
            None if self.query.is_some() => Health::Unknown,
            _ => health,
        }
    }

    /// Leaves every target as it is, and says why.
    fn stand_still(self, input: Input<'_>, problem: &Problem) -> Self {
        self.report(input, None, Some(problem))
    }

    /// Adds the status and its Events. `step` is the rollout's next state, unless it stands still.
    fn report(self, input: Input<'_>, step: Option<(RolloutStatus, Request<'_>)>, problem: Option<&Problem>) -> Self {
        let (Input { share, targets, now, .. }, memory) = (input, &self.memory);
        let (stored, spec, sums) = (&share.status.summary, share.spec.as_deref(), targets.sums());
        let (next, request) = step.unzip();
        let is_busy = sums.busy > 0 || (request.is_some() && input.assigned.is_none());
        // The webhook makes a Pod wait for the copy of a Share that has a revision, unless its namespace is listed as failed.
        let never_comes = problem.filter(|_| request.is_none() && memory.highest.is_some());
        let failures = targets.notable().filter_map(|(name, state)| {
            Some((name, state.failure.as_deref().or(never_comes.filter(|_| state.lacks_copy))?))
        });
        let failure = |(name, problem): (&std::sync::Arc<str>, &Problem)| Failure {
            namespace: name.to_string(),
            reason: problem.reason.into(),
            message: problem.message.clone(),
        };
        let of_share = spec.filter(|spec| spec.fleet().is_none()).map(Spec::share);
        let mut summary = ShareStatus {
            observed_generation: Some(share.generation),
            kind: spec.map(|spec| spec.share().kind()),
            revision: memory.highest,
            source_version: memory.source_version.clone(),
            desired: sums.desired,
            succeeded: request.map_or(0, |request| targets.holders(request.wanted())),
            failed: failures.clone().count() as u32,
            failures: failures.take(MOST_FAILURES_LISTED).map(failure).collect(),
            retained: of_share.map(|_| sums.retained),
            rollout: next.or(memory.rollout.clone()),
            restarts: of_share.filter(|spec| spec.restarts()).map(|_| sums.restarts),
            conditions: stored.conditions.clone(),
        };
        let bad_approval = request.and_then(|request| request.approval_problem());
        let unpruned = targets.notable().find_map(|(_, state)| state.prune_problem.as_ref());
        let notices = bad_approval.iter().cloned().chain(unpruned.map(|why| format!("an unwanted copy stays: {why}")));
        summary.conditions = status::conditions(&summary, is_busy, problem, &Vec::from_iter(notices), now);

        let is_told =
            |notice: &String| stored.condition(Condition::READY).is_some_and(|it| it.message.contains(notice));
        let warning = bad_approval.filter(|it| !is_told(it)).map(|it| Event::warning("InvalidApproval", it));
        let clusters = targets.notable().filter_map(|(_, state)| state.cluster.clone()).collect();
        Self {
            is_transient: is_busy && summary.rollout == memory.rollout,
            events: warning.into_iter().chain(event::between(stored, &summary)).collect(),
            status: Some(FleetShareStatus { summary, clusters }),
            ..self
        }
    }
}

/// Why a rollout that names a lost revision cannot start afresh, if that would skip waves.
fn revision_lost(state: &RolloutStatus, request: Request<'_>) -> Option<Problem> {
    let (revision, stable) = (state.revision, state.stable_revision);
    let cure = format!("to send the newest everywhere, annotate with {}={}/all", names::APPROVE, request.newest);
    (revision != stable && !request.policy.waves.is_empty() && !request.is_urgent())
        .then(|| Problem::new("RevisionLost", format!("revision {stable} or {revision} was deleted; {cure}")))
}

/// Names the clusters that keep a deleted FleetShare from going.
fn deletion_waits(targets: &TargetCounts) -> Problem {
    let names = targets.failed().take(MOST_CLUSTERS_NAMED).collect::<Vec<_>>().join(", ");
    let more = targets.failed().skip(MOST_CLUSTERS_NAMED).count();
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let cure = "to leave a cluster as it is, delete the Secret that registers it";
    Problem::new("DeletionWaiting", format!("the deletion waits for {names}{more}; {cure}"))
}
