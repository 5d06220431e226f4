//! Runs `reconcile` through random histories of one Share or FleetShare, with no API server.
//!
//! `world` is the cluster and its leader, and `invariants` says what must hold there. `workloads` has histories and
//! invariants of its own, about workloads that start slowly, scale, pause, get deleted and crash late. The environment variables are
//! described in `docs/development.md`.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod deployment;
mod examples;
mod invariants;
mod target;
mod workloads;
mod world;

use std::env;

use podshare_api::Phase;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{RngSeed, TestError, TestRunner},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::{
    deployment::Effect,
    workloads::Edit,
    world::{UNTRUSTED, World},
};

/// What users, Pods, the leader and the clock can do. A `usize` is the index of a target.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Step {
    EditSource,
    /// Gives the source a value that does this to containers. A time counts from now.
    EditTo(Effect),
    /// Changes a target's first Deployment, or its second.
    Edit(usize, bool, Edit),
    /// This many seconds pass, while everything works.
    Run(u64),
    /// Gives the source a value that no variable can hold.
    BreakSource,
    DeleteSource,
    /// Whether the spec names a source that does not exist.
    Typo(bool),
    /// Whether `copy.keys` leaves the secret key out. The same edit adds the untrusted target, or takes it out.
    Withhold(bool),
    EditInject,
    /// Whether the spec has a validation, which the content of every second edit fails.
    Validate(bool),
    /// The Share comes back with no status, and with its revisions or without.
    Restore(bool),
    /// Whether the canary's selector also takes the main wave's targets.
    WidenCanary(bool),
    DeleteCopy(usize),
    /// Makes it a target, or takes it out.
    Select(usize, bool),
    /// Approves a wave for the revision that many after the newest.
    Approve(String, i64),
    Pause(bool),
    /// Pins the revision that many before the newest, or removes the pin.
    Pin(Option<u64>),
    /// Pins the revision before the newest, and removes the pin once that is served.
    PinBriefly,
    /// Puts the waves into the spec, or takes the whole `rollout` out.
    Waves(bool),
    /// Whether its Pod crashes from now on.
    Crash(usize, bool),
    /// The source is edited, and a canary's Pod crashes until the deadline has passed. Single steps seldom line up so.
    BadEdit,
    /// Its Pod crashes once, and is ready again before anybody looks.
    Restart(usize),
    /// Whether the canary's `healthyQuery` fails from now on.
    FailQuery(bool),
    NewLeader,
    Seconds(u64),
    /// The leader acts on the first part of one decision, so that any other step can come between two writes.
    Reconcile,
    /// One target gets its copy, its restart or its ready Pod.
    Work(usize),
    /// Everything works until nothing is left to do at this time.
    Settle,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct History {
    is_fleet: bool,
    rolls_back: bool,
    restarts: bool,
    steps: Vec<Step>,
}

fn any_step() -> impl Strategy<Value = Step> {
    let (target, seldom) = (|| 0..UNTRUSTED, || prop::bool::weighted(0.3));
    let wave = select(vec!["main", "main", "main", "main", "canary", "all", "typo"]).prop_map(String::from);
    prop_oneof![
        5 => Just(Step::EditSource),
        1 => Just(Step::DeleteSource),
        1 => Just(Step::BreakSource),
        1 => seldom().prop_map(Step::Typo),
        2 => any::<bool>().prop_map(Step::Withhold),
        1 => Just(Step::EditInject),
        1 => any::<bool>().prop_map(Step::WidenCanary),
        1 => seldom().prop_map(Step::Validate),
        2 => seldom().prop_map(|loses| Step::Restore(!loses)),
        1 => target().prop_map(Step::DeleteCopy),
        3 => (target(), seldom()).prop_map(|(target, leaves)| Step::Select(target, !leaves)),
        8 => (wave, select(vec![0, 0, 0, 0, -1, 1])).prop_map(|(wave, ahead)| Step::Approve(wave, ahead)),
        2 => seldom().prop_map(Step::Pause),
        2 => prop::option::weighted(0.3, 0..4u64).prop_map(Step::Pin),
        1 => seldom().prop_map(|removes| Step::Waves(!removes)),
        6 => (target(), any::<bool>()).prop_map(|(target, crashes)| Step::Crash(target, crashes)),
        2 => Just(Step::BadEdit),
        1 => Just(Step::PinBriefly),
        6 => (0..2usize).prop_map(Step::Restart),
        5 => any::<bool>().prop_map(Step::FailQuery),
        5 => Just(Step::NewLeader),
        15 => select(vec![1, 6, 11, 11, 61]).prop_map(Step::Seconds),
        15 => Just(Step::Reconcile),
        10 => target().prop_map(Step::Work),
        25 => Just(Step::Settle),
    ]
}

/// Panics at the first step that breaks an invariant. Returns the phases that status went through.
fn play(history: &History, is_verbose: bool) -> Vec<Phase> {
    let (mut world, mut phases) = (World::new(history.is_fleet, history.rolls_back), Vec::new());
    for step in history.steps.iter().chain([&Step::Settle]) {
        if is_verbose {
            println!("{world}\n{step:?}");
        }
        match step {
            Step::NewLeader => invariants::a_new_leader_decides_as_the_old_one_would(&world),
            Step::Validate(true) | Step::Typo(true) | Step::BreakSource | Step::Restore(true) => {
                invariants::it_changes_no_copy(&world, step);
            }
            _ => {}
        }
        world.take(step);
        if matches!(step, Step::Settle) {
            invariants::a_settled_state_asks_for_no_write(&world);
            invariants::no_check_withdraws_what_is_served(&world);
            invariants::status_tells_the_truth(&world);
        }
        phases.extend(world.rollout().map(|rollout| rollout.phase));
    }
    phases
}

/// Plays seeded histories, `count` of them unless the environment asks for more, and returns the phases that they reach.
fn explore<H>(histories: impl Fn(usize) -> H, count: u32, play: fn(&History, bool) -> Vec<Phase>) -> Option<Vec<Phase>>
where
    H: Strategy<Value = History>,
{
    let setting = |name| env::var(format!("PODSHARE_SIMULATION_{name}")).ok();
    if let Some(history) = setting("REPLAY") {
        play(&serde_json::from_str(&history).unwrap(), true);
        return None;
    }
    let number = |name, default| setting(name).map_or(default, |text| text.parse::<u32>().unwrap());
    let (seed, steps, cases) = (number("SEED", 1), number("STEPS", 80), number("HISTORIES", count));
    let (rng_seed, phases) = (RngSeed::Fixed(seed.into()), std::cell::RefCell::new(Vec::new()));
    let config = ProptestConfig { rng_seed, cases, failure_persistence: None, ..ProptestConfig::default() };
    let outcome = TestRunner::new(config).run(&histories(steps as usize), |history| {
        phases.borrow_mut().extend(play(&history, false));
        Ok(())
    });
    if let Err(TestError::Fail(why, history)) = &outcome {
        panic!("{why}\nreplay it with PODSHARE_SIMULATION_REPLAY='{}'", json!(history));
    }
    outcome.unwrap();
    Some(phases.into_inner())
}

fn assert_reached(reached: Option<Vec<Phase>>, phases: &[Phase]) {
    for phase in phases {
        assert!(
            reached.as_ref().is_none_or(|it| it.contains(phase)),
            "the histories are too few or too short to reach {phase}"
        );
    }
}

#[test]
fn no_history_breaks_an_invariant() {
    let histories =
        |steps| {
            (any::<bool>(), any::<bool>(), vec(any_step(), 0..=steps))
                .prop_map(|(is_fleet, rolls_back, steps)| History { is_fleet, rolls_back, restarts: true, steps })
        };
    let phases = [Phase::AwaitingApproval, Phase::Paused, Phase::Halted, Phase::RolledBack, Phase::Complete];
    assert_reached(explore(histories, 300, play), &phases);
}
