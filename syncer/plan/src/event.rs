//! The Events that tell of a change in status.

use podshare_api::{Condition, Phase, ShareStatus};

use crate::{rollout, status::NO_TARGETS};

/// An Event about a Share or FleetShare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    /// An Event of the type `Normal`.
    pub fn normal(reason: &str, message: impl ToString) -> Self {
        Self { is_warning: false, reason: reason.into(), message: message.to_string() }
    }

    /// An Event of the type `Warning`.
    pub fn warning(reason: &str, message: impl ToString) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}

/// The Events for replacing one status with another.
pub(crate) fn between(before: &ShareStatus, after: &ShareStatus) -> Vec<Event> {
    let is_another_flaw =
        |stall: &Condition| stall.reason == Condition::INVALID_CONTENT && before.revision != after.revision;
    let stall =
        after.stall().filter(|now| before.stall().is_none_or(|then| then.reason != now.reason) || is_another_flaw(now));
    let mut events = Vec::from_iter(stall.map(|stall| Event::warning(&stall.reason, &stall.message)));
    // A spec that cannot be decoded has no kind, and nothing is known of its targets.
    if before.desired > 0 && after.desired == 0 && after.kind.is_some() {
        let message =
            format!("its targets went from {} to none; if that is not meant, check the selectors", before.desired);
        events.push(Event::warning(NO_TARGETS, message));
    }
    let step = |status: &ShareStatus| {
        status.rollout.as_ref().map(|it| (it.phase, it.revision, it.wave.clone(), it.reason == rollout::UNPROVEN))
    };
    if let Some(rollout) = after.rollout.as_ref().filter(|_| step(before) != step(after)) {
        let message = match rollout.phase {
            // The warning about the stall has told of these.
            Phase::Halted | Phase::RolledBack => return events,
            Phase::Progressing if rollout::is_comparing(rollout) => return events,
            Phase::Progressing => format!("revision {} goes to wave {}", rollout.revision, rollout.wave),
            Phase::Complete => format!("revision {} is rolled out", rollout.revision),
            Phase::AwaitingApproval | Phase::Paused => rollout.message.clone(),
        };
        events.push(Event::normal(&rollout.phase.to_string(), message));
    }
    events
}
