//! The wave state machine, under random edits, health, approvals and crashes.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{collections::BTreeSet, time::Duration};

use podshare_api::{Phase, Revision, RolloutStatus, StringMap, Subject, Timestamp, WavePolicy};
use podshare_plan::{
    approval,
    health::{Evidence, Health},
    rollout::{Request, next, spreads, take_over},
};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

const WAVES: [&str; 3] = ["canary", "main", "rest"];
const SOAK: u64 = 10;
const DEADLINE: u64 = 30;
const HEALTHY: Health =
    Health::Healthy(Evidence { known_since: None, ready_since: None, key: None, needs_proof: false });

fn unhealthy(done: u32) -> Health {
    Health::Unhealthy { done, why: "it crashes".into() }
}

/// A Share whose canary soaks, and whose main wave needs approval.
struct Run {
    policy: WavePolicy,
    newest: Revision,
    approval: Option<String>,
    state: RolloutStatus,
    second: u64,
}

impl Run {
    /// With revision 1 complete.
    fn new(on_failure: &str) -> Self {
        let waves = json!([
            {"name": "canary", "selector": {"matchLabels": {"wave": "canary"}}, "soak": format!("{SOAK}s")},
            {"name": "main", "selector": {"matchLabels": {"wave": "main"}}, "approval": "Manual", "soak": "0s"},
        ]);
        let policy = json!({"waves": waves, "progressDeadline": format!("{DEADLINE}s"), "onFailure": on_failure});
        let policy = serde_json::from_value(policy).unwrap();
        let state = next(
            None,
            Request {
                policy: &policy,
                newest: Revision(1),
                approval: None,
                rejection: None,
                has_flaw: false,
                has_failures: false,
            },
            &Health::Unknown,
            Timestamp::UNIX_EPOCH,
        );
        let mut run = Self { policy, newest: Revision(1), approval: None, state, second: 0 };
        assert_eq!((run.step(0, &HEALTHY), run.holdings()), (Phase::Progressing, [1; 3]));
        assert_eq!(run.step(0, &HEALTHY), Phase::Complete);
        run
    }

    /// With revision 2 in the canary.
    fn begun(on_failure: &str) -> Self {
        let mut run = Self { newest: Revision(2), ..Self::new(on_failure) };
        assert_eq!((run.step(0, &HEALTHY), run.holdings()), (Phase::Progressing, [2, 1, 1]));
        run
    }

    fn request(&self) -> Request<'_> {
        Request {
            policy: &self.policy,
            newest: self.newest,
            approval: self.approval.as_deref(),
            rejection: None,
            has_flaw: false,
            has_failures: false,
        }
    }

    /// Goes through JSON, as each step does through status: a crash at any point loses nothing more.
    fn step(&mut self, seconds: u64, health: &Health) -> Phase {
        self.second += seconds;
        let now = Timestamp::UNIX_EPOCH + Duration::new(self.second, 123_456_789);
        let state = next(Some(&self.state), self.request(), health, now);
        self.state = serde_json::from_value(json!(state)).unwrap();
        assert_eq!(self.state, state);
        state.phase
    }

    fn holdings(&self) -> [u64; 3] {
        let labels = |wave: &str| StringMap::from([("wave".into(), wave.into())]).into();
        WAVES.map(|name| self.state.revision_for(&self.policy, Subject { name, labels: &labels(name) }).0)
    }
}

#[derive(Clone, Debug)]
enum Event {
    Edit,
    Pause(bool),
    Pin(bool),
    /// A wave, of the revision that many before the newest.
    Approve(&'static str, u64),
    Look(u64, Health),
}

fn any_event() -> impl Strategy<Value = Event> {
    let health = prop_oneof![6 => Just(HEALTHY), 2 => (0..3u32).prop_map(unhealthy), 1 => select(vec![Health::Unknown, Health::Empty])];
    prop_oneof![
        2 => Just(Event::Edit),
        1 => prop::bool::weighted(0.3).prop_map(Event::Pause),
        1 => prop::bool::weighted(0.2).prop_map(Event::Pin),
        3 => (select(vec!["canary", "main", "main", "main", "all", "typo"]), 0..2u64).prop_map(|(wave, back)| Event::Approve(wave, back)),
        20 => (0..20u64, health).prop_map(|(seconds, health)| Event::Look(seconds, health)),
    ]
}

impl Run {
    fn apply(&mut self, event: &Event) {
        match event {
            Event::Edit => self.newest.0 += 1,
            Event::Pause(paused) => self.policy.paused = *paused,
            Event::Pin(pinned) => self.policy.pinned_revision = pinned.then_some(Revision(1)),
            Event::Approve(wave, back) => self.approval = Some(format!("{}/{wave}", self.newest.0 - back)),
            Event::Look(seconds, health) => _ = self.step(*seconds, health),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 200, ..Default::default() })]

    /// Keeps its own account of what each revision has earned, from the inputs alone.
    #[test]
    fn no_target_gets_a_revision_before_its_wave(on_failure in select(vec!["Halt", "Rollback"]), events in vec(any_event(), 0..80)) {
        let mut run = Run::new(on_failure);
        let mut earned = BTreeSet::from([(1, 1), (1, 2)]);
        let mut canary_healthy: Option<(u64, u64)> = None;
        for event in events {
            let [canary, main, _] = run.holdings();
            run.apply(&event);
            let Event::Look(_, health) = event else { continue };
            if run.approval == Some(format!("{}/all", run.newest)) {
                earned.extend([(run.newest.0, 1), (run.newest.0, 2)]);
            }
            canary_healthy.take_if(|(revision, _)| *revision != canary || !matches!(health, Health::Healthy(_) | Health::Unknown));
            if health == HEALTHY && !run.policy.paused {
                if run.second - canary_healthy.get_or_insert((canary, run.second)).1 >= SOAK {
                    earned.insert((canary, 1));
                }
                if run.approval == Some(format!("{main}/main")) {
                    earned.insert((main, 2));
                }
            }
            for (wave, revision) in run.holdings().into_iter().enumerate().skip(1) {
                prop_assert!(earned.contains(&(revision, wave)), "{} holds {} in {:?}", WAVES[wave], revision, run.state);
            }
        }
    }

    #[test]
    fn every_rollout_ends_or_waits_for_a_stated_reason(
        on_failure in select(vec!["Halt", "Rollback"]),
        events in vec(any_event(), 0..60),
        ever_after in vec(select(vec![HEALTHY, Health::Empty, unhealthy(0), unhealthy(2)]), 1..3),
    ) {
        let mut run = Run::new(on_failure);
        events.iter().for_each(|event| run.apply(event));
        // Health may flap for ever, so a rollout that awaits nobody is looked at when it is well.
        let phases: Vec<Phase> = ever_after.iter().cycle().take(200).map(|health| run.step(4, health)).collect();
        let (phase, state) = (phases[199], &run.state);
        let halts_each_round = phases[198] == Phase::Halted && ever_after.contains(&Health::Empty);
        prop_assert!(phase != Phase::Progressing || halts_each_round, "{:?}", state);
        prop_assert_eq!(phase == Phase::Complete, state.reason.is_empty() || state.message.is_empty());
        prop_assert!(phase != Phase::Paused || run.policy.paused);
        prop_assert!(phase != Phase::Complete || run.holdings() == [run.request().wanted().0; 3]);
    }
}

#[test]
fn a_wave_passes_after_unbroken_soak_and_its_own_approval() {
    let mut run = Run::begun("Halt");
    for (seconds, health) in [(0, HEALTHY), (9, unhealthy(0)), (1, HEALTHY), (9, HEALTHY)] {
        assert_eq!((run.step(seconds, &health), run.holdings()), (Phase::Progressing, [2, 1, 1]));
    }
    assert_eq!((run.step(1, &HEALTHY), run.holdings()), (Phase::Progressing, [2, 2, 1]));
    for approval in ["1/main", "2/canary", "2/rest", "main"] {
        run.approval = Some(approval.into());
        assert_eq!(run.step(1000, &HEALTHY), Phase::AwaitingApproval, "{approval}");
    }
    run.approval = Some("2/main".into());
    assert_eq!((run.step(0, &HEALTHY), run.holdings()), (Phase::Progressing, [2; 3]));
    assert_eq!((run.step(0, &HEALTHY), run.state.stable_revision), (Phase::Complete, Revision(2)));
}

#[test]
fn the_deadline_counts_unhealthy_time_since_the_last_progress_and_no_pause() {
    for (on_failure, phase, holdings) in [("Halt", Phase::Halted, [2, 1, 1]), ("Rollback", Phase::RolledBack, [1; 3])] {
        let mut run = Run::begun(on_failure);
        for (seconds, done) in [(0, 0), (DEADLINE, 1), (DEADLINE - 10, 0)] {
            assert_eq!(run.step(seconds, &unhealthy(done)), Phase::Progressing);
        }
        run.policy.paused = true;
        assert_eq!(run.step(0, &unhealthy(1)), Phase::Paused);
        run.policy.paused = false;
        for seconds in [1000, 0, 10] {
            assert_eq!(run.step(seconds, &unhealthy(1)), Phase::Progressing);
        }
        assert_eq!((run.step(1, &unhealthy(1)), run.holdings()), (phase, holdings));
        assert_eq!((run.step(1000, &HEALTHY), run.holdings()), (phase, holdings), "it is not tried again");

        (run.newest, run.policy.paused) = (Revision(3), true);
        assert_eq!((run.step(0, &HEALTHY), run.holdings()), (Phase::Paused, holdings));
        run.policy.paused = false;
        assert_eq!((run.step(0, &HEALTHY), run.holdings()), (Phase::Progressing, [3, 1, 1]));
    }
}

#[test]
fn a_wave_that_is_added_before_the_current_one_is_not_skipped() {
    let mut run = Run::begun("Halt");
    run.policy.waves.reverse();
    run.step(0, &HEALTHY);
    assert_eq!(run.holdings(), [2, 1, 1]);
    run.step(SOAK, &HEALTHY);
    assert_eq!((run.step(0, &HEALTHY), run.holdings()), (Phase::AwaitingApproval, [2, 2, 1]));
}

#[test]
fn a_wave_that_becomes_the_last_named_one_is_judged_again() {
    let mut run = Run::begun("Halt");
    run.step(0, &HEALTHY);
    run.step(SOAK, &HEALTHY);
    run.policy.waves.pop();
    run.step(0, &HEALTHY);
    assert_eq!((&*run.state.wave, run.holdings()), ("canary", [2, 1, 1]));
    run.step(0, &HEALTHY);
    assert_eq!((run.step(SOAK, &HEALTHY), run.holdings()), (Phase::Progressing, [2, 2, 2]));
}

#[test]
fn an_approval_that_can_have_no_effect_is_named() {
    let cases = [
        ("1/gone", None),
        ("2/main", None),
        ("2/all", None),
        ("yes", Some("\"yes\" is not of the form")),
        ("3/all", Some("\"3/all\" is ahead of the newest revision, 2")),
        ("2/mian", Some("\"2/mian\" names no wave; they are canary, main, rest")),
    ];
    for (approval, expected) in cases {
        let problem = approval::problem(approval, false, Revision(2), &Run::begun("Halt").policy);
        assert_eq!(problem.is_some(), expected.is_some(), "{approval}");
        assert!(problem.unwrap_or_default().contains(expected.unwrap_or_default()), "{approval}");
    }
}

#[test]
fn a_deadline_that_ran_out_while_nobody_led_starts_again_and_one_that_did_not_runs_on() {
    for (gap, left) in [(DEADLINE + 1, DEADLINE), (10, DEADLINE - 10)] {
        let mut run = Run::begun("Rollback");
        run.step(0, &unhealthy(0));
        run.second += gap;
        take_over(&mut run.state, &run.policy, Timestamp::UNIX_EPOCH + Duration::new(run.second, 123_456_789));
        let phases = [0, left, 1].map(|seconds| run.step(seconds, &unhealthy(0)));
        assert_eq!(phases, [Phase::Progressing, Phase::Progressing, Phase::RolledBack], "after {gap} s");
    }
}

#[test]
fn without_proof_a_wave_waits_for_it_or_for_an_approval() {
    let evidence = |ready_since: Option<u64>| {
        let ready_since = ready_since.map(|second| Timestamp::UNIX_EPOCH + Duration::from_secs(second));
        Health::Healthy(Evidence { ready_since, needs_proof: true, ..Evidence::default() })
    };
    let unproven = || {
        let mut run = Run::begun("Rollback");
        run.step(0, &evidence(None));
        assert_eq!((run.step(1000, &evidence(None)), &*run.state.reason), (Phase::AwaitingApproval, "Unproven"));
        run
    };
    let mut run = unproven();
    assert_eq!((run.step(SOAK - 1, &evidence(Some(1000))), run.holdings()), (Phase::AwaitingApproval, [2, 1, 1]));
    assert_eq!((run.step(1, &evidence(Some(1000))), run.holdings()), (Phase::Progressing, [2, 2, 1]));
    run.step(0, &evidence(None));
    assert_eq!(run.state.reason, "AwaitingApproval", "one wave's proof serves the next");
    run.step(0, &Health::Healthy(Evidence { key: Some("URL".into()), needs_proof: true, ..Evidence::default() }));
    assert_eq!(run.state.reason, "Unproven", "but not for a value that it did not have");

    let mut run = unproven();
    run.approval = Some("2/canary".into());
    assert_eq!((run.step(0, &evidence(None)), run.holdings()), (Phase::Progressing, [2, 2, 1]));
    run.step(0, &evidence(None));
    assert_eq!(run.state.reason, "Unproven", "an approval is no proof");
}

#[test]
fn a_soak_is_a_minute_unless_the_wave_says_otherwise_and_counts_only_known_health() {
    let mut run = Run::begun("Halt");
    run.policy.waves[0].soak = None;
    let known_since = Some(Timestamp::UNIX_EPOCH + Duration::from_secs(30));
    let since_a_gap = Health::Healthy(Evidence { known_since, ..Evidence::default() });
    for (seconds, health) in [(0, HEALTHY), (59, HEALTHY), (1, since_a_gap), (29, HEALTHY)] {
        assert_eq!((run.step(seconds, &health), run.holdings()), (Phase::Progressing, [2, 1, 1]));
    }
    run.step(1, &HEALTHY);
    assert_eq!(run.holdings(), [2, 2, 1]);
}

#[test]
fn a_long_cause_is_cut_so_that_status_can_be_stored() {
    let mut run = Run::begun("Halt");
    let health = Health::Unhealthy { done: 0, why: "é".repeat(450_000) };
    assert_eq!([0, DEADLINE + 1].map(|seconds| run.step(seconds, &health)), [Phase::Progressing, Phase::Halted]);
    assert!(run.state.message.len() <= 1024);
}

#[test]
fn a_new_revision_a_resume_and_the_next_wave_spread_but_a_soak_a_pause_and_a_rollback_do_not() {
    let step = |run: &mut Run, seconds, health: &Health| {
        let before = run.state.clone();
        run.step(seconds, health);
        spreads(&before, &run.state)
    };
    let mut run = Run { newest: Revision(2), ..Run::new("Rollback") };
    assert_eq!([step(&mut run, 0, &HEALTHY), step(&mut run, 0, &HEALTHY)], [true, false]);
    for paused in [true, false] {
        run.policy.paused = paused;
        assert_eq!(step(&mut run, 0, &HEALTHY), !paused);
    }
    assert_eq!([step(&mut run, 0, &HEALTHY), step(&mut run, SOAK, &HEALTHY)], [false, true]);
    assert_eq!([step(&mut run, 0, &unhealthy(0)), step(&mut run, DEADLINE + 1, &unhealthy(0))], [false, false]);
    assert_eq!(run.state.phase, Phase::RolledBack);
}
