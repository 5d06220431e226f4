//! The wave state machine: state, health and time in, next state out. It does not know what a target is.
//!
//! The caller stores each state before it acts on it, gives each target [`revision_for`] its wave, and reports the
//! [`Health`] of the wave that the state names.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use podshare_api::{
    Approval, OnFailure, Phase, Progress, Revision, RolloutStatus, Timestamp, WavePolicy,
    names::{ALL_WAVES, APPROVE, REST_WAVE},
};

const EMPTY_WAVE: &str = "EmptyWave";

/// What the user asks for.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub policy: &'a WavePolicy,
    pub newest: Revision,
    /// The annotation `podshare.dev/approve`.
    pub approval: Option<&'a str>,
}

/// How the current wave is doing on the revision that is rolled out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// Not every target has been looked at yet.
    Unknown,
    /// The wave has no target.
    Empty,
    /// `done` counts whatever is finished. A new high is progress.
    Unhealthy {
        done: u32,
        why: String,
    },
    Healthy,
}

/// The revision that the targets of a wave should hold.
pub fn revision_for(state: &RolloutStatus, wave: &str) -> Revision {
    let is_reached = state.wave == REST_WAVE || state.wave == wave || has_passed(state, wave);
    if is_reached && state.phase != Phase::RolledBack { state.revision } else { state.stable_revision }
}

/// Whether the revision has passed this wave's gates.
pub fn has_passed(state: &RolloutStatus, wave: &str) -> bool {
    state.passed_waves.iter().any(|name| name == wave)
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
        Phase::Halted => state.reason == EMPTY_WAVE || state.wave == REST_WAVE,
        Phase::Paused | Phase::RolledBack | Phase::Complete => false,
    }
}

/// The state that follows. It moves by one wave at most.
pub fn next(state: Option<&RolloutStatus>, request: Request<'_>, health: &Health, now: Timestamp) -> RolloutStatus {
    // Status stores microseconds. With a finer time, a state would differ from itself once it is read back.
    let now = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
    let wanted = request.wanted();
    let urgent = request.is_urgent();
    let Some(state) = state.filter(|state| !urgent || (state.revision, state.stable_revision) == (wanted, wanted))
    else {
        return enter(wanted, wanted, Vec::new(), REST_WAVE, now);
    };
    let under_way = is_watching(state) || state.phase == Phase::Paused;
    if request.policy.paused && !urgent && (under_way || state.revision != wanted) {
        pause(state.clone(), now)
    } else if state.revision != wanted {
        enter_next(wanted, state.stable_revision, Vec::new(), request.policy, now)
    } else if state.phase == Phase::Paused {
        with_phase(state.clone(), Phase::Progressing, "Resumed", format!("wave {} goes on", state.wave))
    } else if under_way {
        advance(state.clone(), request, health, now)
    } else {
        state.clone()
    }
}

/// Readies a stored state for a new leader. A deadline that ran out while nobody led says nothing of the revision.
pub fn take_over(state: &mut RolloutStatus, policy: &WavePolicy, now: Timestamp) {
    let earlier = Duration::from_millis(state.progress.unhealthy_millis);
    let is_due = |start: &mut MicroTime| since(start, now) + earlier > policy.deadline();
    if state.phase == Phase::Progressing {
        state.progress.unhealthy_since.take_if(is_due);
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

    /// Why the approval has no effect, unless it is only left over from an earlier revision.
    pub fn approval_problem(&self) -> Option<String> {
        let problem = match self.parsed_approval() {
            None => "is not of the form REVISION/WAVE or REVISION/all".to_owned(),
            Some((revision, _)) if revision < self.newest => return None,
            Some((revision, _)) if revision > self.newest => {
                format!("is ahead of the newest revision, {}", self.newest)
            }
            Some((_, wave)) if wave == ALL_WAVES || self.policy.wave_names().any(|name| name == wave) => return None,
            Some(_) => format!("names no wave; they are {}", self.policy.wave_names().collect::<Vec<_>>().join(", ")),
        };
        let text: String = self.approval?.chars().take(100).collect();
        Some(format!("the annotation {APPROVE}: {text:?} {problem}"))
    }

    fn parsed_approval(&self) -> Option<(Revision, &str)> {
        let (revision, wave) = self.approval?.trim().split_once('/')?;
        Some((Revision(revision.parse().ok()?), wave))
    }

    fn approves(&self, revision: Revision, wave: &str) -> bool {
        self.parsed_approval() == Some((revision, wave))
    }
}

fn advance(mut state: RolloutStatus, request: Request<'_>, health: &Health, now: Timestamp) -> RolloutStatus {
    let (revision, name) = (state.revision, state.wave.clone());
    let wave = request.policy.wave(&name);
    if wave.is_none() && name != REST_WAVE {
        return enter_next(revision, state.stable_revision, state.passed_waves, request.policy, now);
    }
    match (health, wave) {
        (Health::Unknown, _) => state,
        (Health::Unhealthy { .. }, None) if state.phase == Phase::Halted => state,
        (Health::Unhealthy { done, why }, _) => suffer(state, request.policy, *done, why, now),
        (Health::Empty, Some(_)) => {
            stop_clocks(&mut state.progress, now);
            let message =
                format!("wave {name} has no target that can get a copy; correct its selector, or label a target");
            with_phase(state, Phase::Halted, EMPTY_WAVE, message)
        }
        (Health::Empty | Health::Healthy, None) => RolloutStatus {
            phase: Phase::Complete,
            revision,
            stable_revision: revision,
            wave: name,
            ..RolloutStatus::default()
        },
        (Health::Healthy, Some(wave)) => {
            let healthy_since = state.progress.healthy_since.clone().unwrap_or(MicroTime(now));
            stop_clocks(&mut state.progress, now);
            state.progress.healthy_since = Some(healthy_since.clone());
            let soak = wave.soak.map_or(Duration::ZERO, Duration::from);
            if since(&healthy_since, now) < soak {
                with_phase(state, Phase::Progressing, "Soaking", format!("wave {name} must stay healthy for {soak:?}"))
            } else if wave.approval == Approval::Manual && !request.approves(revision, &name) {
                let message = format!("wave {name} is healthy; to go on, annotate with {APPROVE}={revision}/{name}");
                with_phase(state, Phase::AwaitingApproval, "AwaitingApproval", message)
            } else {
                state.passed_waves.push(name);
                enter_next(revision, state.stable_revision, state.passed_waves, request.policy, now)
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
    let can_go_back = policy.on_failure == OnFailure::Rollback && state.revision != state.stable_revision;
    let message = format!("revision {} made no progress in wave {wave} for {deadline:?}: {why}", state.revision);
    with_phase(state, if can_go_back { Phase::RolledBack } else { Phase::Halted }, "ProgressDeadlineExceeded", message)
}

fn pause(mut state: RolloutStatus, now: Timestamp) -> RolloutStatus {
    if state.phase == Phase::RolledBack {
        state.revision = state.stable_revision;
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
    }
}

fn with_phase(state: RolloutStatus, phase: Phase, reason: &str, message: String) -> RolloutStatus {
    RolloutStatus { phase, reason: reason.into(), message, ..state }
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
