//! The state of one workload towards one Share. `docs/change.md` has the same as a table.

use podshare_api::Timestamp;

use super::{Consumer, Current, Holds, Key, Readiness, case::Case};

/// The first of these that applies is a workload's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Display, serde::Serialize)]
pub enum State {
    /// It is failing, or cannot start, for a reason that is not the revision's.
    Excused,
    /// A Pod has crashed on the revision, or a restart has not become ready in time.
    Failed,
    /// Its restart is refused, or the new Pods have no quota, node or image.
    Blocked,
    /// It waits for its restart.
    Outdated,
    Restarting,
    /// A Pod is ready on the revision. Once that has lasted through the soak, it is proof.
    Ready,
    /// No Pod is ready on the revision, and podshare will not bring that about.
    #[default]
    Idle,
}

/// How one workload or bare Pod stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    pub state: State,
    /// False if it has yet to use the Share, and only the revision would give it that.
    pub is_consumer: bool,
    /// Whether the revision changes what it gets.
    pub is_changed: bool,
    /// Whether that change has come to its namespace, so that how it does says something of the revision.
    pub is_tried: bool,
    /// Whether its readiness speaks for other workloads. It does not beside the source, which lacks whatever the Share
    /// does to its copies, or with its own value for a variable that changes.
    pub gives_proof: bool,
    /// Its Pods that are not known to hold the revision, terminating ones too.
    pub outdated: u32,
    /// Its Pods that are ready on what is served here.
    pub ready: u32,
    /// Whether podshare is to restart it.
    pub is_due: bool,
    /// Whether a policy has refused that.
    pub is_denied: bool,
    /// Whether it has had its restart for this revision, and whether that is still under way.
    pub is_restarted: bool,
    pub is_rolling: bool,
    /// Whether it has a live Pod which is behind its copy, and which no restart is going to replace.
    pub is_left_alone: bool,
    /// Whether it counts against `maxConcurrentRestarts`.
    pub holds_slot: bool,
    /// Whether any Pod is failing, on whatever content.
    pub is_failing: bool,
    /// Whether it was failing, or had a Pod that could not start, before the revision.
    pub was_failing: bool,
    pub was_blocked: bool,
    /// Whether it had healthy Pods too, so that it has no excuse until one is ready on the revision.
    pub is_in_doubt: bool,
    /// Whether it has had another template since the revision came, so that a failure says nothing of that.
    pub is_edited: bool,
    /// In the state `Ready`, since when.
    pub ready_since: Option<Timestamp>,
    /// When a container last came back from a crash on the revision.
    pub relapse: Option<Timestamp>,
    /// The names and UIDs of the failing Pods of an abandoned revision, for which a StatefulSet would wait for ever.
    pub stuck: Vec<(Box<str>, Box<str>)>,
    /// Its annotation `podshare.dev/restart`, if that means nothing.
    pub unknown_value: Option<Box<str>>,
    /// When time alone may change any of this.
    pub recheck: Option<Timestamp>,
}

impl Finding {
    /// `None` if the workload has nothing to do with the Share.
    pub fn new(key: &Key, consumer: &Consumer, copy: &Current, now: Timestamp) -> Option<Self> {
        let case = Case::new(key, consumer, copy, now);
        let is_consumer = case.is_consumer();
        let is_exposed_anew = case.is_exposed_anew(is_consumer);
        let sees_content = consumer.pods.is_empty() || consumer.pods.iter().any(|pod| !copy.gives_only_values(pod));
        let is_changed = is_exposed_anew || (is_consumer && copy.is_changed && sees_content);
        if !is_consumer {
            return (is_changed && !copy.is_reached).then(|| Self { is_changed, ..Self::default() });
        }
        let is_tried = is_changed && copy.is_reached && !copy.is_behind;
        let is_restarted = case.restart.is_some_and(|(_, at)| at >= copy.settings.made);
        let is_due = case.is_due();
        let is_denied = is_due && case.workload.is_some_and(|workload| workload.is_denied);
        let is_rolling = !is_due && case.is_rolling();
        let blocked_since = case.blocked_since();
        let is_blocked = is_denied || (is_rolling && blocked_since.is_some());
        let has_crashed = case.live().any(|(pod, holds)| case.has_crashed(pod, holds, is_rolling && !is_blocked));
        let is_failing = has_crashed || case.live().any(|(pod, _)| pod.readiness == Readiness::Crashed);
        let (was_failing, is_edited) = (case.was_failing(), case.is_edited());
        let is_in_doubt = was_failing && case.is_in_doubt();
        let was_blocked =
            case.restart.is_some_and(|(it, _)| it.blocked) || blocked_since.is_some_and(|at| at < case.since);

        let state = if is_in_doubt && is_rolling && !is_blocked {
            State::Restarting
        } else if was_failing && (is_failing || is_rolling || is_due) {
            State::Excused
        } else if has_crashed && (is_tried || is_restarted) && !is_edited {
            State::Failed
        } else if (has_crashed && !is_due) || (is_blocked && was_blocked) || (is_rolling && is_edited) {
            State::Excused
        } else if is_blocked {
            State::Blocked
        } else if is_due {
            State::Outdated
        } else if is_rolling {
            State::Restarting
        } else if case.ready().next().is_some() {
            State::Ready
        } else {
            State::Idle
        };
        let holds_slot = match state {
            State::Failed | State::Restarting => true,
            State::Excused | State::Blocked => false,
            // A restart for content that has since been replaced rolls on, or crashes, all the same.
            _ => (is_due && is_failing) || (case.is_mid_restart() && blocked_since.is_none()),
        };

        let is_behind = |holds: Option<Holds>| holds > Some(Holds::Current);
        let all_are_behind = copy.is_behind || (is_exposed_anew && !copy.is_reached);
        let outdated = case.pods.iter().filter(|(_, holds)| is_behind(*holds) || (holds.is_some() && all_are_behind));
        let stuck = case.live().filter(|(pod, holds)| case.is_stuck(pod, *holds));
        let ready = || case.ready().filter(|_| state == State::Ready);
        let (ready_since, relapse) = (
            ready().map(|pod| case.ready_since(pod)).min(),
            ready().filter(|pod| pod.restarts > 0).map(|pod| pod.since).max(),
        );
        Some(Self {
            state,
            is_consumer,
            is_changed,
            is_tried,
            gives_proof: !copy.is_source && !case.ready().any(|pod| copy.is_untried_by(pod)),
            outdated: outdated.count() as u32,
            ready: case.ready().count() as u32,
            is_due,
            is_denied,
            is_restarted,
            is_rolling,
            is_left_alone: !is_due && !is_rolling && case.live().any(|(_, holds)| is_behind(holds)),
            holds_slot,
            is_failing,
            was_failing,
            was_blocked,
            is_in_doubt,
            is_edited,
            // What crashed before may crash again for the same reason. That puts off its own proof, and breaks no soak.
            ready_since: ready_since.max(relapse.filter(|_| was_failing)),
            // A node whose clock is ahead must not break every soak, so its times count only once they have come.
            relapse: relapse.filter(|at| !was_failing && case.has_passed(*at)),
            stuck: stuck.map(|(pod, _)| (pod.name.clone(), pod.uid.clone())).collect(),
            unknown_value: case.workload.and_then(|workload| workload.permission.unknown_value()).map(Into::into),
            recheck: case.recheck.get(),
        })
    }
}
