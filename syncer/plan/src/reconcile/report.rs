//! The status and the Events of a decision.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use podshare_api::{
    Condition, ConsumerStatus, Failure, FleetShareStatus, InjectionStatus, Outcome, Revision, RevisionStatus,
    RolloutStatus, ShareStatus,
};

use super::{Decision, Input, injection};
use crate::{
    assignment::Assignment,
    check::Judge,
    consumer::Summary,
    event::{self, Event},
    problem::Problem,
    revision::Record,
    rollout,
    share::Spec,
    status,
};

const MOST_FAILURES_LISTED: usize = 50;

/// Where the rollout stands.
#[derive(Default)]
pub struct Step<'a> {
    pub state: Option<RolloutStatus>,
    /// `None` if every target is left as it is.
    pub assignment: Option<Assignment>,
    pub judge: Option<Judge<'a>>,
    pub bad_approval: Option<String>,
}

impl Decision {
    /// Adds the status and its Events, and the assignment unless that must wait for the status.
    pub(super) fn report(self, input: Input<'_>, step: Step<'_>, problem: Option<&Problem>) -> Self {
        let (Input { share, targets, now, .. }, stored) = (input, &input.share.status.summary);
        let is_served = step.assignment.is_some();
        let is_busy = targets.sums().busy > 0 || (is_served && input.assigned.is_none());
        let mut summary = self.summary(input, &step, problem);
        let pin = share.spec.as_ref().and_then(|spec| spec.policy().pinned_revision);
        let unpruned = targets.notable().find_map(|(_, state)| state.prune_problem.as_ref());
        let notices =
            step.bad_approval.clone().into_iter().chain(unpruned.map(|why| format!("an unwanted copy stays: {why}")));
        let of_accounts = targets.notable().find_map(|(_, state)| state.account_problem.as_deref());
        summary.conditions = if input.is_postponed {
            status::postponed(&summary, now)
        } else {
            status::conditions(&summary, is_busy, pin, problem, of_accounts, &Vec::from_iter(notices), now)
        };
        if summary.consumers.is_some() {
            let condition = status::pods_up_to_date(stored, &summary, self.blindness(input, &step), targets, now);
            summary.conditions.push(condition);
        }

        let is_told =
            |notice: &String| stored.condition(Condition::READY).is_some_and(|it| it.message.contains(notice));
        let warning = step.bad_approval.filter(|it| !is_told(it)).map(|it| Event::warning("InvalidApproval", it));
        let clusters = targets.notable().filter_map(|(_, state)| state.cluster.clone()).collect();
        let is_first = step.assignment.as_ref().is_some_and(|it| comes_first(&summary, stored, it));
        let is_gated =
            step.assignment.as_ref().is_some_and(|it| it.spec.is_gated() && !rollout::is_comparing(&it.rollout));
        Self {
            assignment: if is_first { input.assigned.cloned() } else { step.assignment },
            // The clocks of a wave run from when status holds them.
            is_transient: is_busy && !is_first && (!is_gated || summary.rollout == stored.rollout),
            events: warning.into_iter().chain(event::between(stored, &summary)).collect(),
            status: Some(FleetShareStatus { summary, clusters }),
            ..self
        }
    }

    /// Why the consumers that are counted may not be all that lack the wanted revision.
    fn blindness(
        &self,
        Input { share, assigned, targets, is_postponed, .. }: Input<'_>,
        step: &Step<'_>,
    ) -> Option<String> {
        let wanted = share.spec.as_ref().and_then(|spec| rollout::wanted(spec.policy(), self.memory.highest));
        let counted = assigned.filter(|it| it.follows_consumers() && step.assignment.is_some());
        match (wanted, counted) {
            _ if is_postponed => Some("the last edit has not gone out".into()),
            (Some(wanted), Some(it)) if it.rollout.revision != wanted => {
                Some(format!("revision {wanted} has not gone out"))
            }
            (Some(_), Some(_)) if targets.sums().unseen == 0 => None,
            _ => Some("the Pods of some targets have not been seen".into()),
        }
    }

    /// All of the status but its conditions.
    fn summary(&self, input: Input<'_>, step: &Step<'_>, problem: Option<&Problem>) -> ShareStatus {
        let (Input { share, history, targets, .. }, highest) = (input, self.memory.highest);
        let (stored, spec, sums) = (&share.status.summary, share.spec.as_deref(), targets.sums());
        // The webhook makes a Pod wait for the copy of a Share that has a revision, unless its namespace is listed as failed.
        let never_comes = problem.filter(|_| step.assignment.is_none() && highest.is_some());
        let failures = targets.notable().filter_map(|(name, state)| {
            Some((name, state.failure.as_deref().or(never_comes.filter(|_| state.lacks_copy))?))
        });
        let failure = |(name, problem): (&Arc<str>, &Problem)| Failure {
            namespace: name.to_string(),
            reason: problem.reason.into(),
            message: problem.message.clone(),
        };
        let of_share = spec.filter(|spec| spec.fleet().is_none()).map(Spec::share);
        let wanted = spec.and_then(|spec| rollout::wanted(spec.policy(), highest));
        let served = step.assignment.as_ref().zip(step.judge);
        let injection = served.filter(|_| of_share.is_some()).map(|(it, judge)| injection::status(input, it, judge));
        let is_refused = served.zip(wanted).is_some_and(|((_, judge), wanted)| judge.refusal(wanted).is_some());
        let going = step.state.as_ref().filter(|_| is_refused);
        let kept = history.records().rev().filter(|(revision, _)| !self.expired.contains(revision));
        let Summary { counts, ready_since, .. } = targets.consumers;
        let is_followed = spec.is_some_and(Spec::needs_consumers)
            || step.assignment.as_ref().is_some_and(Assignment::follows_consumers);
        let source = highest.and_then(|newest| history.recipe(newest)?.source.as_ref()).and(of_share);
        ShareStatus {
            observed_generation: Some(share.generation),
            kind: spec.map(|spec| spec.share().kind()),
            revision: highest,
            update_revision: going.map(|state| state.revision).or(wanted),
            history: kept.map(|(revision, record)| step.entry(revision, record, highest)).collect(),
            source_version: self.memory.source_version.clone(),
            source_changes: source.and(history.record(highest)).map(Record::source_changes),
            desired: sums.desired,
            succeeded: served.and(wanted).map_or(0, |wanted| targets.holders(wanted)),
            failed: failures.clone().count() as u32,
            failures: failures.take(MOST_FAILURES_LISTED).map(failure).collect(),
            retained: of_share.map(|_| sums.retained),
            rollout: step.state.clone(),
            restarts: of_share.filter(|spec| spec.restarts()).map(|_| counts.restarts),
            consumers: is_followed.then(|| ConsumerStatus {
                total: counts.total,
                outdated: counts.outdated,
                unhealthy: counts.unhealthy,
                ready_since: ready_since
                    .filter(|_| share.fleet_wave.is_some())
                    .map(|it| MicroTime(rollout::in_microseconds(it))),
            }),
            expires_at: targets.expiry().map(Time),
            injection: injection
                .or_else(|| stored.injection.clone())
                .or_else(|| injection::of_copies(input, of_share.filter(|_| highest.is_none())?)),
            conditions: stored.conditions.clone(),
        }
    }
}

impl Step<'_> {
    fn entry(&self, revision: Revision, record: &Record, highest: Option<Revision>) -> RevisionStatus {
        let is_in_use = self.state.as_ref().is_some_and(|it| [it.revision, it.stable_revision].contains(&revision));
        let (outcome, reason) = match (record.outcome, self.judge.and_then(|judge| judge.refusal(revision))) {
            (Outcome::Pending | Outcome::Complete, Some(refusal)) => (Outcome::Rejected, refusal.reason.into()),
            (Outcome::Pending, _) if !is_in_use && Some(revision) != highest => (Outcome::Superseded, String::new()),
            (outcome, _) => (outcome, record.reason.clone()),
        };
        let (created_at, changed_by) = (record.created_at.clone(), record.author.changed_by.clone());
        RevisionStatus { revision, created_at, changed_by, outcome, reason }
    }
}

/// Whether this status must be stored before the targets get the assignment. The webhook goes by status, and must not
/// name a copy that is about to be pruned, or a key that has not been checked; and whoever follows a gated rollout is
/// to see each of its steps.
fn comes_first(status: &ShareStatus, stored: &ShareStatus, Assignment { spec, rollout, .. }: &Assignment) -> bool {
    let names_keys = spec.share().inject.iter().any(|inject| inject.keys().next().is_some());
    let is_new_rule = status.injection.as_ref().is_some_and(|rules| match &stored.injection {
        Some(published) => published != rules,
        None => InjectionStatus::of(spec.share()) != *rules || names_keys,
    });
    let is_new_step = stored.rollout.as_ref().is_none_or(|stored| stored.step() != *rollout);
    let steps_matter = spec.is_gated() || status.injection.as_ref().is_some_and(|rules| rules.candidate.is_some());
    !rollout::is_comparing(rollout) && (is_new_rule || (is_new_step && steps_matter))
}
