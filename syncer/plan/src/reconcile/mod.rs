//! The one function that decides for a Share or FleetShare.
//!
//! Its caller acts on a [`Decision`] from top to bottom, and calls [`reconcile`] again as soon as one step has changed
//! the input. So every decision is made on what is really stored and assigned, and a crash between two steps loses nothing.

mod injection;
mod records;
mod report;
mod wave;

use std::{collections::BTreeSet, time::Duration};

use podshare_api::{
    Condition, FleetShareStatus, ObjectRef, Outcome, Recipe, Revision, RolloutStatus, Scope, Timestamp,
};

use self::report::Step;
use crate::{
    approval::{self, EarlyApproval},
    assignment::Assignment,
    check::{Checks, Judge},
    copy::PruneRecord,
    counts::TargetCounts,
    event::Event,
    health::{self, Health},
    problem::Problem,
    revision::{History, Record},
    rollout::{self, Request},
    share::{AnyShare, Spec},
    source::{self, Sources},
};

/// How often the clocks of a wave are read.
const TICK: Duration = Duration::from_millis(500);
const MOST_CLUSTERS_NAMED: usize = 10;

/// All that a decision rests on.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub share: &'a AnyShare,
    pub sources: &'a Sources,
    /// With the content of each revision that [`Memory::needed`] names.
    pub history: &'a History,
    /// Of those revisions, under the present spec.
    pub checks: &'a Checks,
    /// Why the last decision's revision or records could not be stored.
    pub store_error: Option<&'a str>,
    /// Whether the last decision's revision must wait before it is stored.
    pub is_postponed: bool,
    /// What the writers are working towards.
    pub assigned: Option<&'a Assignment>,
    /// How the targets stand under that assignment.
    pub targets: &'a TargetCounts,
    /// The answer to the last decision's query.
    pub answer: Option<&'a Answer>,
    pub memory: &'a Memory,
    pub scope: &'a Scope,
    pub now: Timestamp,
}

/// What Prometheus said of a wave's `healthyQuery`.
pub struct Answer {
    pub query: String,
    pub failure: Option<String>,
    /// Since when it has been asked without a break.
    pub asked_since: Timestamp,
}

/// What to do, in this order.
#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// Content to store. The rest of the decision is for the case that this cannot be done.
    pub new_revision: Option<(Revision, Recipe, Record)>,
    /// Records of revisions to store, in this order.
    pub records: Vec<(Revision, Record)>,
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
    /// When it met the Share.
    since: Timestamp,
    highest: Option<Revision>,
    source_version: Option<String>,
    /// Whether that version is one that this leader saw, and not the last leader's.
    has_seen_source: bool,
    /// A source has lost its shareable label. Not even the last revision spreads until every source is back with it.
    withdrawn: Option<Problem>,
    /// The sources that were no copies when they were last seen.
    pub originals: BTreeSet<ObjectRef>,
}

impl Memory {
    /// The memory of a leader that meets the Share for the first time, given the flag `--require-shareable`.
    pub fn recover(share: &AnyShare, history: &History, require_shareable: bool, now: Timestamp) -> Self {
        let status = &share.status.summary;
        let refusal = status.condition(Condition::READY).filter(|ready| ready.reason == Problem::SOURCE_NOT_SHAREABLE);
        Self {
            since: now,
            highest: status.revision,
            // A status that lags behind the revisions has the version from before an edit that is known.
            source_version: status
                .source_version
                .clone()
                .filter(|_| history.highest(status.revision) == status.revision),
            has_seen_source: false,
            withdrawn: refusal
                .filter(|_| require_shareable)
                .map(|it| Problem::new(Problem::SOURCE_NOT_SHAREABLE, &it.message)),
            originals: history.prune_record.iter().flat_map(|record| &record.originals).cloned().collect(),
        }
    }

    /// The revisions whose content a decision needs: those in use, and those whose outcome depends on the checks.
    pub fn needed(&self, share: &AnyShare, history: &History) -> Vec<Revision> {
        let undecided = history.records().filter(|(_, record)| record.outcome == Outcome::Pending);
        undecided.map(|(revision, _)| revision).chain(self.in_use(share, history)).collect()
    }

    /// The revisions that are never deleted.
    fn in_use(&self, share: &AnyShare, history: &History) -> Vec<Revision> {
        let highest = history.highest(self.highest);
        let state = history.record(highest).and_then(|record| record.rollout.as_ref());
        let in_rollout = state.into_iter().flat_map(|state| [state.revision, state.stable_revision]);
        let pinned = share.spec.as_ref().and_then(|spec| spec.policy().pinned_revision);
        in_rollout.chain(pinned).chain(highest).collect()
    }

    /// The state of the rollout, unless its revisions are lost. The step is the stored one, which a restore keeps and
    /// no writer of status can change. Status adds the clocks.
    fn rollout(&self, Input { share, history, .. }: Input<'_>) -> Option<RolloutStatus> {
        let record = history.record(self.highest)?;
        let mut stored = record.rollout.clone()?;
        stored.keeps_copies |= record.uid != share.id.uid;
        let reported = share.status.summary.rollout.as_ref().filter(|reported| reported.step() == stored.step());
        let mut state = reported.cloned().unwrap_or(stored);
        rollout::take_over(&mut state, share.spec.as_ref()?.policy(), self.since);
        let is_whole = |revision| revision == Revision::UNKNOWN || history.recipe(revision).is_some();
        // Where only one of the two is lost, the content on trial must still go through the waves.
        match [state.revision, state.stable_revision].map(is_whole) {
            [true, true] => Some(state),
            [true, false] => Some(RolloutStatus { stable_revision: Revision::UNKNOWN, ..state }),
            [false, true] if state.stable_revision != Revision::UNKNOWN => {
                Some(RolloutStatus { keeps_copies: state.keeps_copies, ..rollout::complete(state.stable_revision) })
            }
            _ => None,
        }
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
    let problem = decision.revise(input, spec, source::content(spec, input.sources), newest).err();
    // A missed edit is stored before any Pod is judged without it.
    if !decision.records.is_empty() && input.store_error.is_none() {
        return Decision { assignment: input.assigned.cloned(), ..decision };
    }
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

    /// Asks for a new revision if the content differs from the newest, or else records an edit that may have been
    /// missed. An error says why there is no content.
    fn revise(
        &mut self,
        input @ Input { sources, history, .. }: Input<'_>,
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
            let amended = source.and_then(|it| records::with_missed_edit(history.record(newest)?, it, memory));
            match newest.zip(amended) {
                Some(record) => self.records.push(record),
                None => {
                    memory.source_version = source.map(|source| source.resource_version.clone());
                    memory.has_seen_source = true;
                }
            }
        } else {
            // A pin that names no stored revision must never come to mean this one.
            let next = memory.highest.unwrap_or_default().0 + 1;
            let revision = Revision(next + u64::from(spec.policy().pinned_revision == Some(Revision(next))));
            let record = records::new(input, spec, &recipe, memory);
            self.new_revision = Some((revision, recipe, record));
        }
        Ok(())
    }

    /// Takes the rollout one step further.
    fn roll_out(mut self, input: Input<'_>, spec: &Spec, newest: Revision, problem: Option<Problem>) -> Self {
        let Input { share, history, checks, targets, now, .. } = input;
        let (policy, state) = (spec.policy(), self.memory.rollout(input));
        let assignment = state.as_ref().and_then(|state| Assignment::new(input, state, newest));
        // The targets' counts say nothing of an assignment that the writers have not been given yet.
        let watched = state.as_ref().filter(|_| assignment.as_ref() == input.assigned);
        let health = watched.map_or(Health::Unknown, |state| self.health(input, spec, state));
        let replaces_nothing = |state: &RolloutStatus| rollout::is_comparing(state) && targets.sums().differing == 0;
        let stable = state.as_ref().filter(|state| !replaces_nothing(state)).map(|state| state.stable_revision);
        let candidate = state.as_ref().filter(|it| stable.is_some() && !rollout::is_rejected(it)).map(|it| it.revision);
        let judge = Judge { spec, checks, targets, stable, candidate };

        let failed = state.as_ref().map(|it| health::remembered(&it.failed, &targets.consumers)).unwrap_or_default();
        let early = EarlyApproval::of(share, history, Some(newest), now);
        let is_void = early.as_ref().is_some_and(|early| early.is_void(history));
        let step = |newest| {
            let wanted = policy.pinned_revision.unwrap_or(newest);
            let record = history.record(Some(wanted)).filter(|record| record.outcome == Outcome::Rejected);
            let (approval, rejection) = (share.approval.as_deref().filter(|_| !is_void), record.map(|it| &*it.reason));
            let has_failures =
                state.as_ref().is_some_and(|it| health::too_many(it.failed.union(&failed), spec, it).is_some());
            let request = Request {
                policy,
                newest,
                approval,
                rejection,
                has_flaw: judge.any_flaw(wanted).is_some(),
                has_failures,
            };
            rollout::next(state.as_ref(), request, &health, now)
        };
        let wanted = policy.pinned_revision.unwrap_or(newest);
        let bad_pin = policy.pinned_revision.and_then(|pin| history.pinned(pin, spec).err()).map(|why| {
            Problem::new("InvalidPin", format!("rollout.pinnedRevision: {why}; change the pin, or remove it"))
        });
        let refusal = judge.refusal(wanted);
        let mut next = match &state {
            _ if bad_pin.is_none() && refusal.is_none() => Some(step(newest)),
            // The wanted revision cannot go out, so the one before it goes on as far as it may.
            Some(state) => Some(match judge.refusal(state.revision) {
                Some(refusal) => rollout::hold(state, &refusal.message, now),
                None if policy.pinned_revision.is_some() => state.clone(),
                None => step(state.revision),
            }),
            None => None,
        };
        // An edit that waits may correct the newest revision, so meanwhile a rollout only stops, or goes to a pin.
        let spreads = |next: &mut RolloutStatus| state.as_ref().is_none_or(|state| rollout::spreads(state, next));
        if input.is_postponed && policy.pinned_revision.is_none() && next.take_if(spreads).is_some() {
            next.clone_from(&state);
        }
        if let Some(next) = &mut next {
            // Once no later wave is left to shield, only a hub has a use for the failures, and a revision that a pin holds back.
            let is_of_use = next.revision != next.stable_revision || share.fleet_wave.is_some();
            next.failed = failed.into_iter().filter(|it| is_of_use || it.revision > next.revision).collect();
            wave::note_reached(next, input, spec);
            // A restore guards the copies until the stable revision is a new one, or what the sources or a pin ask for.
            let is_current = policy.pinned_revision.is_some() || (self.new_revision.is_none() && problem.is_none());
            let guards = |it: &RolloutStatus| it.keeps_copies && it.stable_revision == next.stable_revision;
            next.keeps_copies = state.as_ref().is_some_and(guards) && !(is_current && next.stable_revision == wanted);
        }
        self.records = records::updated(input, spec, newest, next.as_ref(), early);

        // A step is taken only once it is stored, so that neither a new leader nor a restore takes it back.
        let is_stored = next.as_ref().map(RolloutStatus::step) == state.as_ref().map(RolloutStatus::step);
        let state = if is_stored { next } else { state };
        self.expired = history.expired(policy.history(), &self.memory.in_use(share, history));
        let is_watching = state.as_ref().is_some_and(rollout::is_watching);
        let recheck = targets.consumers.recheck.map(|time| now.duration_until(time).try_into().unwrap_or_default());
        self.requeue_after = is_watching.then_some(TICK).into_iter().chain(recheck).min();
        let bad_approval = share.approval.as_ref().and_then(|it| approval::problem(it, is_void, newest, policy));
        let problem = bad_pin.or(problem).or(refusal).or_else(|| judge.flaw(wanted));
        self.report(input, Step { state, assignment, judge: Some(judge), bad_approval }, problem.as_ref())
    }

    /// Leaves every target as it is, and says why.
    fn stand_still(self, input: Input<'_>, problem: &Problem) -> Self {
        let state = self.memory.rollout(input);
        self.report(input, Step { state, ..Step::default() }, Some(problem))
    }
}

/// Names the clusters that keep a deleted FleetShare from going.
fn deletion_waits(targets: &TargetCounts) -> Problem {
    let names = targets.failed().take(MOST_CLUSTERS_NAMED).collect::<Vec<_>>().join(", ");
    let more = targets.failed().skip(MOST_CLUSTERS_NAMED).count();
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let cure = "to leave a cluster as it is, delete the Secret that registers it";
    Problem::new("DeletionWaiting", format!("the deletion waits for {names}{more}; {cure}"))
}
