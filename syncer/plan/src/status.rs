//! Works out the conditions of a Share or FleetShare, and reads them back.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use podshare_api::{Condition, Phase, Revision, ShareStatus, Timestamp};

use crate::{counts::TargetCounts, health::and_more, problem::Problem};

/// The reason of `Ready` where there is no target.
pub const NO_TARGETS: &str = "NoTargets";
/// The reason of `Ready` while a pin decides what is served.
pub const PINNED: &str = "Pinned";
/// The reason of `PodsUpToDate` while some consumers may have gone uncounted.
pub const UNKNOWN: &str = "Unknown";

/// Whether the rollout of this revision is complete, and every target holds it.
pub fn has_succeeded(status: &ShareStatus, revision: Option<Revision>) -> bool {
    let is_complete =
        status.rollout.as_ref().is_some_and(|it| it.phase == Phase::Complete && Some(it.revision) == revision);
    is_complete && status.is_ready()
}

/// The conditions for a status whose other fields are set.
///
/// `problem` is one of the Share as a whole, and `of_accounts` one that is told only if there is no other. `notices`
/// are worth telling, but stop nothing.
pub(crate) fn conditions(
    status: &ShareStatus,
    is_busy: bool,
    pin: Option<Revision>,
    problem: Option<&Problem>,
    of_accounts: Option<&Problem>,
    notices: &[String],
    now: Timestamp,
) -> Vec<Condition> {
    let phase = status.rollout.as_ref().map(|rollout| rollout.phase);
    let rollout = status.rollout.as_ref().map(|rollout| (rollout.phase.to_string(), rollout.message.clone()));
    let [problem, of_accounts] =
        [problem, of_accounts].map(|it| it.map(|it| (it.reason.to_owned(), it.message.clone())));
    let stopped = rollout.clone().filter(|_| matches!(phase, Some(Phase::Halted | Phase::RolledBack)));
    let moving =
        rollout.filter(|_| matches!(phase, Some(Phase::Progressing | Phase::AwaitingApproval | Phase::Paused)));
    let failed = status.failures.first().map(|first| {
        let count = format!("{} of {} targets failed", status.failed, status.desired);
        (first.reason.clone(), format!("{count}; {}: {}", first.namespace, first.message))
    });
    let count = format!("{} of {} targets are up to date", status.succeeded, status.desired);
    let catching_up = || (Phase::Progressing.to_string(), count.clone());

    let lacking = (status.succeeded < status.desired || phase.is_none())
        .then(|| failed.clone().or(moving.clone()).unwrap_or_else(catching_up));
    let not_ready = problem.clone().or(stopped.clone()).or(lacking).or(of_accounts.clone());
    let stalled = problem.or(stopped).or(failed.or(of_accounts).filter(|_| !is_busy && moving.is_none()));
    let reconciling = moving.filter(|_| phase != Some(Phase::Paused)).or(is_busy.then(catching_up));
    let reconciling = reconciling.filter(|_| stalled.is_none());

    let is_ready = not_ready.is_none();
    let (reason, message) = not_ready.unwrap_or_else(|| match status.desired {
        _ if pin.is_some() => (PINNED.into(), count),
        0 => (NO_TARGETS.into(), "it selects no target; if that is not meant, check the selectors".into()),
        _ => ("UpToDate".into(), count),
    });
    let pin = pin.filter(|_| status.rollout.as_ref().is_some_and(|it| it.newest_at_pin.is_some())).map(|pin| {
        let edit = if status.holds_back_edit() { ", which holds back a later edit" } else { "" };
        format!("revision {pin} is pinned{edit}, and the newest is {}", status.revision.unwrap_or_default())
    });
    let message = pin.iter().chain(notices).fold(message, |message, notice| format!("{message}; {notice}"));
    let quiet = |reason: &str| (reason.to_owned(), String::new());
    vec![
        condition(status, Condition::READY, is_ready, (reason, message), now),
        condition(status, Condition::RECONCILING, reconciling.is_some(), reconciling.unwrap_or(quiet("Idle")), now),
        condition(status, Condition::STALLED, stalled.is_some(), stalled.unwrap_or(quiet("NoProblem")), now),
    ]
}

/// The conditions while an edit waits to be stored. What the others say is about to be out of date.
pub(crate) fn postponed(status: &ShareStatus, now: Timestamp) -> Vec<Condition> {
    let message =
        "the last edit waits for up to a minute: edits came in quick succession, or the write budget is spent";
    let all = [(Condition::READY, false), (Condition::RECONCILING, true), (Condition::STALLED, false)];
    all.map(|(name, holds)| condition(status, name, holds, (Condition::POSTPONED.into(), message.into()), now)).into()
}

/// The condition `PodsUpToDate`. `blindness` says why some consumers may have gone uncounted.
pub(crate) fn pods_up_to_date(
    stored: &ShareStatus,
    status: &ShareStatus,
    blindness: Option<String>,
    targets: &TargetCounts,
    now: Timestamp,
) -> Condition {
    let (behind, outdated) = (targets.consumers.behind.as_ref(), targets.consumers.counts.outdated);
    let behind = behind.map(|first| ("Outdated".into(), and_more(&format!("{first} is behind"), outdated)));
    let why_not = blindness.map(|why| (UNKNOWN.into(), why)).or(behind);
    let (holds, why) = (why_not.is_none(), why_not.unwrap_or(("UpToDate".into(), String::new())));
    Condition {
        observed_generation: status.observed_generation,
        ..condition(stored, Condition::PODS_UP_TO_DATE, holds, why, now)
    }
}

fn condition(status: &ShareStatus, name: &str, holds: bool, why: (String, String), now: Timestamp) -> Condition {
    let unchanged = status.condition(name).filter(|earlier| earlier.holds() == holds);
    let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    Condition {
        name: name.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: why.0,
        message: why.1,
        observed_generation: status.observed_generation,
        last_transition_time: unchanged.map_or(now, |earlier| earlier.last_transition_time.clone()),
    }
}
