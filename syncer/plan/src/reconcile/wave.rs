//! What a decision makes of the current wave.

use podshare_api::{Phase, RolloutStatus, names::REST_WAVE};

use super::{Decision, Input, injection};
use crate::{
    health::{self, Evidence, Health},
    rollout,
    share::Spec,
};

impl Decision {
    /// The health of the current wave: its targets first, and then its query.
    pub(super) fn health(&mut self, input: Input<'_>, spec: &Spec, state: &RolloutStatus) -> Health {
        let Input { targets, answer, .. } = input;
        // A hub that has lost its namespace has lost its clusters' Secrets too, and they may hold anything.
        let sees_targets = spec.fleet().is_none() || targets.sums().desired > 0;
        if rollout::is_comparing(state) && targets.sums().busy == 0 && sees_targets {
            let differs = targets.sums().differing > 0 || injection::would_change(input, state.revision);
            return if differs {
                Health::Unhealthy { done: 0, why: String::new() }
            } else {
                Health::Healthy(Evidence::default())
            };
        }
        if rollout::is_comparing(state) || !rollout::is_watching(state) {
            return Health::Unknown;
        }
        let health = health::of_wave(targets, spec, state);
        if !spec.is_gated() && targets.sums().busy > 0 {
            return Health::Unknown;
        }
        let Health::Healthy(mut evidence) = health else { return health };
        // A hub cannot tell what its members' Pods did while it was not looking.
        evidence.known_since = evidence.known_since.max(spec.fleet().map(|_| self.memory.since));
        let Some(query) = spec.policy().wave(&state.wave).and_then(|wave| wave.healthy_query.as_ref()) else {
            return Health::Healthy(evidence);
        };
        let flaw = health::query_flaw(query);
        self.query = flaw.is_none().then(|| query.clone());
        let answer = answer.filter(|answer| answer.query == *query);
        match (flaw.as_ref().or(answer.and_then(|answer| answer.failure.as_ref())), answer) {
            (Some(why), _) => Health::Unhealthy {
                done: targets.sums().done + targets.consumers.counts.done,
                why: format!("healthyQuery fails: {why}"),
            },
            (None, Some(it)) => {
                Health::Healthy(Evidence { known_since: evidence.known_since.max(Some(it.asked_since)), ..evidence })
            }
            (None, None) => Health::Unknown,
        }
    }
}

/// Notes which targets a revision had reached when it failed, so that no edit of labels or waves adds one.
pub(super) fn note_reached(state: &mut RolloutStatus, Input { assigned, targets, .. }: Input<'_>, spec: &Spec) {
    let is_counted = assigned.is_some_and(|assigned| assigned.rollout.revision == state.revision);
    let is_failing = state.wave != REST_WAVE && health::too_many(&state.failed, spec, state).is_some();
    let has_halted = state.phase == Phase::Halted && !rollout::is_watching(state);
    if (has_halted || is_failing) && is_counted {
        state.reached.get_or_insert_with(|| targets.assigned(state.revision));
    } else if rollout::is_watching(state) && !is_failing {
        state.reached = None;
    }
}
