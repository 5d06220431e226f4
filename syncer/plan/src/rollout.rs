//! The wave state machine: state, health and time in, next state out. It does not know what a target is.
//!
//! The caller stores each state before it acts on it, gives each target [its revision](RolloutStatus::revision_for), and reports the
//! [`Health`] of the wave that the state names.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use podshare_api::{
    Approval, Condition, OnFailure, Phase, Progress, Revision, RolloutStatus, Timestamp, WavePolicy,
    names::{ALL_WAVES, APPROVE, REST_WAVE},
};

use crate::{
    approval,
    health::{Evidence, Health},
    problem::Problem,
};

/// The reason of a wave that waits for proof, or for an approval in its place.
pub const UNPROVEN: &str = "Unproven";
const EMPTY_WAVE: &str = "EmptyWave";
const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

/// What the user asks for.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub policy: &'a WavePolicy,
    pub newest: Revision,
    /// The annotation `podshare.dev/approve`, unless it is void.
    pub approval: Option<&'a str>,
    /// Why the wanted revision was rejected, if it ever was.
    pub rejection: Option<&'a str>,
    /// Whether a check fails on the wanted revision, so that it may replace no copy.
    pub has_flaw: bool,
    /// Whether too many workloads have crashed on it, and have yet to be ready through a soak.
    pub has_failures: bool,
}

/// The revision that every target should hold in the end, if there is one yet.
pub fn wanted(policy: &WavePolicy, newest: Option<Revision>) -> Option<Revision> {
    policy.pinned_revision.or(newest)
}

/// Whether [`next`] can still depend on health and time.
pub fn is_watching(state: &RolloutStatus) -> bool {
    match state.phase {
        Phase::Progressing | Phase::AwaitingApproval => true,
        // A failed named wave stays halted. The last wave shields no later one, so it may still complete.
        Phase::Halted => state.reason == EMPTY_WAVE || (state.wave == REST_WAVE && !is_held(state)),
        Phase::Paused | Phase::RolledBack | Phase::Complete => false,
    }
}

/// Whether the state's revision has failed for good.
pub fn is_rejected(state: &RolloutStatus) -> bool {
    state.phase == Phase::RolledBack
        || (state.phase == Phase::Halted && state.reason == DEADLINE_EXCEEDED && state.wave != REST_WAVE)
}

/// Whether the rollout has no stable revision, and has yet to enter a wave. Its health then says whether any target
/// holds other content, as after a restore without the revisions.
pub fn is_comparing(state: &RolloutStatus) -> bool {
    state.wave.is_empty()
}

/// Whether this step gives a revision to more targets, or lets its restarts go on.
pub fn spreads(state: &RolloutStatus, next: &RolloutStatus) -> bool {
    let is_stopped = |it: &RolloutStatus| matches!(it.phase, Phase::Paused | Phase::Halted | Phase::RolledBack);
    !is_stopped(next) && (is_stopped(state) || (state.revision, &state.wave) != (next.revision, &next.wave))
}

fn is_held(state: &RolloutStatus) -> bool {
    state.phase == Phase::Halted && state.reason == Condition::INVALID_CONTENT
}

/// Halts a rollout whose revision has come to fail a check. [`next`] lets it go on.
pub fn hold(state: &RolloutStatus, why: &str, now: Timestamp) -> RolloutStatus {
    let mut state = state.clone();
    if is_rejected(&state) {
        return state;
    }
    stop_clocks(&mut state.progress, now);
    with_phase(state, Phase::Halted, Condition::INVALID_CONTENT, why.into())
}

/// The state that follows. It moves by one wave at most.
pub fn next(state: Option<&RolloutStatus>, request: Request<'_>, health: &Health, now: Timestamp) -> RolloutStatus {
    let now = in_microseconds(now);
    let newest_at_pin = request.policy.pinned_revision.map(|pinned| {
        state.filter(|state| state.revision == pinned).and_then(|state| state.newest_at_pin).unwrap_or(request.newest)
    });
    let next = match state.filter(|state| !is_comparing(state) || state.revision == request.wanted()) {
        None => begin(request, now),
        Some(state) if is_comparing(state) && *health == Health::Unknown => state.clone(),
        Some(state) if is_comparing(state) && matches!(health, Health::Healthy(_)) => everywhere(request.wanted(), now),
        Some(state) => go_on(state, request, health, now),
    };
    RolloutStatus { newest_at_pin, failed: state.map(|state| state.failed.clone()).unwrap_or_default(), ..next }
}

/// A first revision goes everywhere at once, unless it may be about to replace copies that something should guard.
fn begin(request: Request<'_>, now: Timestamp) -> RolloutStatus {
    let Request { policy, rejection, has_flaw, .. } = request;
    if policy.waves.is_empty() && !policy.paused && rejection.is_none() && !has_flaw {
        return everywhere(request.wanted(), now);
    }
    let state = enter(request.wanted(), Revision::UNKNOWN, Vec::new(), "", now);
    with_phase(state, Phase::Progressing, "Comparing", "looking for targets that hold other content".into())
}

fn go_on(state: &RolloutStatus, request: Request<'_>, health: &Health, now: Timestamp) -> RolloutStatus {
    let (wanted, urgent) = (request.wanted(), request.is_urgent());
    let start = || enter_next(wanted, state.stable_revision, Vec::new(), request.policy, now);
    let is_waiting = state.phase == Phase::Paused || is_held(state);
    let under_way = is_watching(state) || is_waiting;
    if urgent && (state.revision, state.stable_revision) != (wanted, wanted) {
        everywhere(wanted, now)
    } else if state.revision == wanted && is_rejected(state) {
        state.clone()
    } else if let Some(reason) = request.rejection.filter(|_| state.stable_revision != wanted) {
        let cure = format!("correct the content, or annotate with {APPROVE}={wanted}/{ALL_WAVES}");
        with_phase(start(), Phase::RolledBack, reason, format!("revision {wanted} was rejected; {cure}"))
    } else if request.policy.paused && !urgent && (under_way || state.revision != wanted) {
        pause(state.clone(), now)
    } else if state.revision != wanted {
        start()
    } else if is_waiting {
        let state = RolloutStatus { reached: None, ..state.clone() };
        with_phase(state, Phase::Progressing, "Resumed", format!("revision {wanted} goes on"))
    } else if under_way {
        advance(state.clone(), request, health, now)
    } else {
        state.clone()
    }
}

/// The state in which every target holds this revision.
pub(crate) fn complete(revision: Revision) -> RolloutStatus {
    let (phase, wave) = (Phase::Complete, REST_WAVE.into());
    RolloutStatus { phase, revision, stable_revision: revision, wave, ..RolloutStatus::default() }
}

fn everywhere(revision: Revision, now: Timestamp) -> RolloutStatus {
    enter(revision, revision, Vec::new(), REST_WAVE, now)
}

/// Readies a stored state for a leader that took over at `then`. A deadline that ran out while nobody led says nothing
/// of the revision.
pub fn take_over(state: &mut RolloutStatus, policy: &WavePolicy, then: Timestamp) {
    let earlier = Duration::from_millis(state.progress.unhealthy_millis);
    let was_due = |start: &mut MicroTime| start.0 < then && since(start, then) + earlier > policy.deadline();
    if state.phase == Phase::Progressing {
        state.progress.unhealthy_since.take_if(was_due);
    }
}

impl Request<'_> {
    /// The revision that every target should hold in the end.
    pub fn wanted(&self) -> Revision {
        wanted(self.policy, Some(self.newest)).unwrap_or(self.newest)
    }

    /// Whether that revision goes everywhere at once, past waves and a pause.
    pub fn is_urgent(&self) -> bool {
        self.policy.pinned_revision.is_some() || self.approves(self.newest, ALL_WAVES)
    }

    fn approves(&self, revision: Revision, wave: &str) -> bool {
        self.approval.and_then(approval::parse) == Some((revision, wave))
    }
}

fn advance(mut state: RolloutStatus, request: Request<'_>, health: &Health, now: Timestamp) -> RolloutStatus {
    let (revision, name) = (state.revision, state.wave.clone());
    let wave = request.policy.wave(&name);
    let pass = |state: RolloutStatus| RolloutStatus {
        proven: state.proven,
        ..enter_next(revision, state.stable_revision, state.passed_waves, request.policy, now)
    };
    let cure = format!("to go on, annotate with {APPROVE}={revision}/{name}");
    // Taking a wave out of the spec is no way past what has crashed in it.
    if wave.is_none() && name != REST_WAVE && !request.has_failures {
        // More proof is asked of the last named wave, so one that has passed and is now the last is judged again.
        let waves = &request.policy.waves;
        let needs_verdict = waves.iter().all(|it| state.has_passed(&it.name)) && !request.approves(revision, &name);
        if let Some(last) = waves.last().filter(|_| needs_verdict) {
            // Its old approval would waive proof that the approver was never asked about.
            if request.approves(revision, &last.name) {
                stop_clocks(&mut state.progress, now);
                let message = format!("wave {name} was removed before it passed; {cure}");
                return with_phase(state, Phase::AwaitingApproval, UNPROVEN, message);
            }
            state.passed_waves.retain(|passed| *passed != last.name);
        }
        return pass(state);
    }
    match (health, wave) {
        (Health::Unknown, _) => state,
        (Health::Unhealthy { .. } | Health::Tolerable(_), None)
            if state.phase == Phase::Halted && name == REST_WAVE =>
        {
            state
        }
        (Health::Unhealthy { done, why }, _) => suffer(state, request.policy, *done, why, now),
        (Health::Tolerable(why), _) => {
            stop_clocks(&mut state.progress, now);
            with_phase(state, Phase::Progressing, "Restarting", format!("wave {name}: {why}"))
        }
        (Health::Empty | Health::Healthy(_), None) if request.has_failures => {
            stop_clocks(&mut state.progress, now);
            with_phase(state, Phase::Progressing, "Soaking", "the workloads that crashed must stay ready".into())
        }
        (Health::Empty, Some(_)) => {
            stop_clocks(&mut state.progress, now);
            let message =
                format!("wave {name} has no target that can get a copy; correct its selector, or label a target");
            with_phase(state, Phase::Halted, EMPTY_WAVE, message)
        }
        (Health::Empty | Health::Healthy(_), None) => RolloutStatus { wave: name, ..complete(revision) },
        (&Health::Healthy(Evidence { known_since, ready_since, ref key, needs_proof }), Some(wave)) => {
            let healthy_since = state.progress.healthy_since.as_ref().map_or(now, |since| since.0);
            let healthy_since = MicroTime(in_microseconds(healthy_since.max(known_since.unwrap_or_default())));
            stop_clocks(&mut state.progress, now);
            state.progress.healthy_since = Some(healthy_since.clone());
            let (soak, is_approved) = (wave.soak(), request.approves(revision, &name));
            let proven = (state.proven && key.is_none()) || ready_since.is_some_and(|since| since + soak <= now);
            if since(&healthy_since, now) < soak || request.has_failures {
                with_phase(state, Phase::Progressing, "Soaking", format!("wave {name} must stay healthy for {soak:?}"))
            } else if needs_proof && !proven && !is_approved {
                let what =
                    key.as_ref().map(|key| format!(", with {key} as the last wave gets it,")).unwrap_or_default();
                let message = format!(
                    "no workload has run ready on revision {revision}{what} through the soak of wave {name}; {cure}"
                );
                with_phase(state, Phase::AwaitingApproval, UNPROVEN, message)
            } else if wave.approval == Approval::Manual && !is_approved {
                with_phase(
                    state,
                    Phase::AwaitingApproval,
                    "AwaitingApproval",
                    format!("wave {name} is healthy; {cure}"),
                )
            } else {
                state.passed_waves.push(name);
                pass(RolloutStatus { proven, ..state })
            }
        }
    }
}

/// Counts unhealthy time against the deadline, and fails the rollout past it.
fn suffer(mut state: RolloutStatus, policy: &WavePolicy, done: u32, why: &str, now: Timestamp) -> RolloutStatus {
    let progress = &mut state.progress;
    if done > progress.most_done {
        *progress = Progress { started_at: progress.started_at.take(), most_done: done, ..Progress::default() };
    }
    progress.healthy_since = None;
    let spell = since(progress.unhealthy_since.get_or_insert(MicroTime(now)), now);
    let (wave, deadline) = (&state.wave, policy.deadline());
    if spell + Duration::from_millis(progress.unhealthy_millis) <= deadline {
        let message = format!("wave {wave}: {why}");
        return with_phase(state, Phase::Progressing, "Unhealthy", message);
    }
    let can_go_back = policy.on_failure == OnFailure::Rollback
        && !state.keeps_copies
        && ![state.revision, Revision::UNKNOWN].contains(&state.stable_revision);
    let message = format!("revision {} made no progress in wave {wave} for {deadline:?}: {why}", state.revision);
    with_phase(state, if can_go_back { Phase::RolledBack } else { Phase::Halted }, DEADLINE_EXCEEDED, message)
}

fn pause(mut state: RolloutStatus, now: Timestamp) -> RolloutStatus {
    if state.phase == Phase::RolledBack {
        state.reached = Some(BTreeSet::new());
    }
    stop_clocks(&mut state.progress, now);
    with_phase(state, Phase::Paused, "Paused", "rollout.paused is set".into())
}

/// Enters the first wave that has not passed. Waves are known by name, so editing their list mid-rollout skips none.
fn enter_next(
    revision: Revision,
    stable: Revision,
    passed: Vec<String>,
    policy: &WavePolicy,
    now: Timestamp,
) -> RolloutStatus {
    let wave = policy.wave_names().find(|name| !passed.iter().any(|passed| passed == name));
    enter(revision, stable, passed, wave.unwrap_or(REST_WAVE), now)
}

fn enter(revision: Revision, stable: Revision, passed: Vec<String>, wave: &str, now: Timestamp) -> RolloutStatus {
    RolloutStatus {
        phase: Phase::Progressing,
        revision,
        stable_revision: stable,
        wave: wave.into(),
        passed_waves: passed,
        reason: "WaveStarted".into(),
        message: format!("revision {revision} goes to wave {wave}"),
        progress: Progress { started_at: Some(MicroTime(now)), ..Progress::default() },
        ..RolloutStatus::default()
    }
}

fn with_phase(state: RolloutStatus, phase: Phase, reason: &str, message: String) -> RolloutStatus {
    RolloutStatus { phase, reason: reason.into(), message: Problem::new("", message).message, ..state }
}

fn stop_clocks(progress: &mut Progress, now: Timestamp) {
    progress.healthy_since = None;
    if let Some(start) = progress.unhealthy_since.take() {
        progress.unhealthy_millis += since(&start, now).as_millis() as u64;
    }
}

fn since(start: &MicroTime, now: Timestamp) -> Duration {
    now.duration_since(start.0).try_into().unwrap_or_default()
}

/// Status stores microseconds. With a finer time, a state would differ from itself once it is read back.
pub(crate) fn in_microseconds(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}
