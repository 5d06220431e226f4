//! Turns the state of every target into counts and conditions, for Shares and FleetShares alike.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use podshare_api::{Condition, ContentError, Failure, ObjectRef, Phase, ShareStatus, Timestamp, names};

/// The reason of `Ready` where there is no target.
pub const NO_TARGETS: &str = "NoTargets";
const MAX_FAILURES: usize = 50;
const MAX_MESSAGE: usize = 1024;

/// Why a Share, or one of its targets, cannot be served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    /// The reason of [`Self::namespace_not_watched`].
    pub const NAMESPACE_NOT_WATCHED: &str = "NamespaceNotWatched";
    /// The reason of a cluster that a team has registered with Argo CD.
    pub const PROJECT_NOT_ALLOWED: &str = "ProjectNotAllowed";
    /// The reason of [`Self::source_not_shareable`].
    pub const SOURCE_NOT_SHAREABLE: &str = "SourceNotShareable";

    /// Of a source in a namespace that the install may not touch.
    pub fn source_not_watched(source: &ObjectRef) -> Self {
        Self::new("SourceNotWatched", format!("{source} is outside --watch-namespaces; add its namespace"))
    }

    /// Of a source without the label that `--require-shareable` demands.
    pub fn source_not_shareable(source: &ObjectRef) -> Self {
        Self::new(Self::SOURCE_NOT_SHAREABLE, format!("{source} lacks the label {}=true", names::SHAREABLE))
    }

    /// Of a namespace that a Share names, and that does not exist.
    pub fn namespace_missing() -> Self {
        Self::new(Failure::NAMESPACE_MISSING, "the namespace does not exist; create it, or set createNamespaces")
    }

    /// Of a namespace that a Share names, and that the install may not touch.
    pub fn namespace_not_watched() -> Self {
        Self::new(Self::NAMESPACE_NOT_WATCHED, "the namespace is outside --watch-namespaces; add it there")
    }

    /// A problem, with its message cut so that fifty of them fit a status.
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Self { reason, message }
    }
}

impl From<ContentError> for Problem {
    fn from(error: ContentError) -> Self {
        Self::new(error.reason(), error)
    }
}

/// How the targets stand. One that waits for its wave is in `desired` only.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub desired: u32,
    pub succeeded: u32,
    /// Whether there is work that needs nobody's help.
    pub busy: bool,
    pub failures: Vec<Failure>,
}

impl Tally {
    /// Records a target that cannot be served.
    pub fn fail(&mut self, target: &str, problem: &Problem) {
        let (reason, message) = (problem.reason.to_owned(), problem.message.clone());
        self.failures.push(Failure { namespace: target.into(), reason, message });
    }
}

/// Fills in the counts and conditions of a status whose other fields are set.
///
/// `problem` is one of the Share as a whole. `notices` are worth telling, but stop nothing.
pub fn conclude(
    status: &mut ShareStatus,
    mut tally: Tally,
    problem: Option<&Problem>,
    notices: &[&str],
    now: Timestamp,
) {
    tally.failures.sort();
    (status.desired, status.succeeded, status.failed) = (tally.desired, tally.succeeded, tally.failures.len() as u32);
    tally.failures.truncate(MAX_FAILURES);
    status.failures = tally.failures;

    let phase = status.rollout.as_ref().map(|rollout| rollout.phase);
    let rollout = status.rollout.as_ref().map(|rollout| (rollout.phase.to_string(), rollout.message.clone()));
    let problem = problem.map(|problem| (problem.reason.to_owned(), problem.message.clone()));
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
        .then(|| stopped.clone().or(failed.clone()).or(moving.clone()).unwrap_or_else(catching_up));
    let not_ready = problem.clone().or(lacking);
    let stalled = problem.or(stopped).or(failed.filter(|_| !tally.busy && moving.is_none()));
    let reconciling = moving.filter(|_| phase != Some(Phase::Paused)).or(tally.busy.then(catching_up));
    let reconciling = reconciling.filter(|_| stalled.is_none());

    let is_ready = not_ready.is_none();
    let (reason, message) = not_ready.unwrap_or_else(|| match status.desired {
        0 => (NO_TARGETS.into(), "it selects no target; if that is not meant, check the selectors".into()),
        _ => ("UpToDate".into(), count),
    });
    let message = notices.iter().fold(message, |message, notice| format!("{message}; {notice}"));
    let quiet = |reason: &str| (reason.to_owned(), String::new());
    status.conditions = vec![
        condition(status, Condition::READY, is_ready, (reason, message), now),
        condition(status, Condition::RECONCILING, reconciling.is_some(), reconciling.unwrap_or(quiet("Idle")), now),
        condition(status, Condition::STALLED, stalled.is_some(), stalled.unwrap_or(quiet("NoProblem")), now),
    ];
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
