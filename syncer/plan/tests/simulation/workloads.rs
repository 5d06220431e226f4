//! Histories of workloads that start slowly, scale, pause, get deleted and crash late, under good and bad revisions.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use podshare_api::{Outcome, Phase, Revision, Timestamp};
use proptest::{collection::vec, prelude::*, sample::select};
use serde::{Deserialize, Serialize};

use crate::{
    History, Step, assert_reached,
    deployment::{Deployment, Effect},
    explore,
    target::{Target, effect_of},
    world::{SOAK, UNTRUSTED, World},
};

/// What a tenant or an autoscaler does to a Deployment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// Makes it too, if it does not exist.
    Scale(usize),
    /// Its containers take this many seconds to become ready.
    Delay(u64),
    Pause(bool),
    OptOut(bool),
    Delete,
}

impl Edit {
    pub fn apply(&self, all: &mut BTreeMap<&'static str, Deployment>, name: &'static str, now: Timestamp) {
        match (self, all.get_mut(name)) {
            (&Self::Scale(replicas), None) => drop(all.insert(name, Deployment::new(replicas, now))),
            (&Self::Scale(replicas), Some(it)) => it.replicas = replicas,
            (&Self::Delay(seconds), Some(it)) => it.delay = Duration::from_secs(seconds),
            (&Self::Pause(is_paused), Some(it)) => it.is_paused = is_paused,
            (&Self::OptOut(has_opted_out), Some(it)) => it.has_opted_out = has_opted_out,
            (Self::Delete, _) => drop(all.remove(name)),
            (_, None) => {}
        }
    }
}

/// How far each revision may still go.
#[derive(Clone, Default)]
pub struct Crashes {
    /// Each revision that has crashed a canary, with the targets that it had reached by then.
    reached: BTreeMap<Revision, BTreeSet<String>>,
    /// Those that a user has sent past the canary: by an approval, or by an edit of the waves.
    waved_on: BTreeSet<Revision>,
    /// Those that a user has approved for all waves.
    forced: BTreeSet<Revision>,
}

impl Crashes {
    pub fn after_a_look_at(&self, world: &World) -> Self {
        let (mut next, Some(rollout)) = (self.clone(), world.rollout()) else { return self.clone() };
        let has_crashed = |it: &Target| {
            let copy = it.copy.as_ref().filter(|copy| copy.revision == rollout.revision && it.wave() == "canary");
            copy.is_some_and(|copy| it.pods().any(|pod| pod.is_down && pod.read == copy.read))
        };
        if world.targets.values().any(has_crashed) {
            let reached = world.targets.values().filter(|it| world.assigned_to(it) == Some(rollout.revision));
            next.reached
                .entry(rollout.revision)
                .or_insert_with(|| reached.map(|it| it.namespace.name.to_string()).collect());
        }
        next
    }

    /// Notes what the user has asked for, for the newest revision and for one that may be about to be stored.
    pub fn note_requests(&mut self, world: &World) {
        let approved = world.share.approval.as_deref().and_then(podshare_plan::approval::parse);
        self.forced.extend(approved.filter(|(_, wave)| *wave == "all").map(|(revision, _)| revision));
        self.waved_on.extend(approved.map(|(revision, _)| revision));
        // Where no later wave has a consumer, a revision needs no proof.
        let is_at_stake = world.targets.values().any(|it| it.wave() != "canary" && !it.deployments.is_empty());
        if !world.settings.has_waves || world.settings.had_wide_canary || !is_at_stake {
            self.waved_on.extend([0, 1].map(|ahead| Revision(world.newest().0 + ahead)));
        }
    }

    /// No revision that crashed a canary reaches a later wave unapproved. Nor does one that no Pod could survive a soak on.
    pub fn it_may_get_its_copy(&self, target: &Target) {
        let (name, Some(copy)) = (&*target.namespace.name, &target.copy) else { return };
        let reached = self.reached.get(&copy.revision).filter(|_| !self.forced.contains(&copy.revision));
        assert!(
            reached.is_none_or(|it| it.contains(name)),
            "{name} gets revision {}, which crashed a canary",
            copy.revision
        );
        let is_hopeless = matches!(copy.read.effect, Effect::CrashesAfter(seconds) if seconds < SOAK.as_secs());
        let may_get_it = !is_hopeless || target.wave() == "canary" || self.waved_on.contains(&copy.revision);
        assert!(may_get_it, "{name} gets revision {} without proof", copy.revision);
    }
}

fn no_good_revision_is_rejected(world: &World) {
    for (revision, _) in world.history.loaded().filter(|(_, recipe)| effect_of(&recipe.base) == Effect::None) {
        let has_halted =
            world.rollout().is_some_and(|it| it.revision == revision && it.reason == "ProgressDeadlineExceeded");
        let is_rejected = world.history.record(Some(revision)).is_some_and(|it| it.outcome == Outcome::Rejected);
        assert!(!is_rejected && !has_halted, "the good revision {revision} has failed:\n{world}");
    }
}

fn any_step() -> impl Strategy<Value = Step> {
    let bad =
        select(vec![Effect::CrashesAfter(0), Effect::CrashesAfter(4), Effect::ExpiresAt(8), Effect::ExpiresAt(25)]);
    let edit = prop_oneof![
        6 => (0..4usize).prop_map(Edit::Scale),
        2 => select(vec![0, 3, 15]).prop_map(Edit::Delay),
        1 => any::<bool>().prop_map(Edit::Pause),
        1 => any::<bool>().prop_map(Edit::OptOut),
        1 => Just(Edit::Delete),
    ];
    let (target, wave) = (select(vec![0, 0, 0, 1, 1, 2, 3, 4]), select(vec!["canary", "canary", "main", "all"]));
    prop_oneof![
        4 => Just(Step::EditSource),
        5 => bad.prop_map(Step::EditTo),
        30 => (target, any::<bool>(), edit).prop_map(|(target, is_second, edit)| Step::Edit(target, is_second, edit)),
        2 => wave.prop_map(|wave| Step::Approve(wave.into(), 0)),
        1 => prop::bool::weighted(0.6).prop_map(Step::Waves),
        1 => prop::bool::weighted(0.3).prop_map(Step::WidenCanary),
        4 => Just(Step::NewLeader),
        20 => select(vec![1, 2, 5, 8, 16, 64]).prop_map(Step::Run),
        6 => Just(Step::Reconcile),
        6 => (0..UNTRUSTED).prop_map(Step::Work),
    ]
}

/// Each history ends with a good revision, which must complete once the tenants let their workloads be rolled.
fn play(history: &History, is_verbose: bool) -> Vec<Phase> {
    let (mut world, mut phases) = (World::new(false, history.rolls_back), Vec::new());
    (world.is_of_workloads, world.settings.restarts_nothing) = (true, !history.restarts);
    let mut take = |world: &mut World, step: &Step| {
        if is_verbose {
            println!("{world}\n{step:?}");
        }
        world.take(step);
        no_good_revision_is_rejected(world);
        phases.extend(world.rollout().map(|rollout| rollout.phase));
    };
    [Step::Waves(true), Step::Run(1)].iter().chain(&history.steps).for_each(|step| take(&mut world, step));
    world.settings.restarts_nothing = false;
    let proof = [Edit::Scale(1), Edit::Pause(false), Edit::OptOut(false)].map(|edit| Step::Edit(0, false, edit));
    proof
        .iter()
        .chain(&[Step::Waves(true), Step::WidenCanary(false), Step::EditSource, Step::Run(1)])
        .for_each(|step| take(&mut world, step));
    for _ in 0..20 {
        if world.rollout().is_some_and(|rollout| rollout.phase == Phase::Complete) {
            return phases;
        }
        take(&mut world, &Step::Run(40));
    }
    panic!("the last revision does not complete:\n{world}");
}

#[test]
fn no_revision_that_crashed_a_canary_goes_on_and_no_good_one_is_rolled_back() {
    let histories = |steps: usize| {
        (any::<bool>(), prop::bool::weighted(0.8), vec(any_step(), 0..=steps / 2))
            .prop_map(|(rolls_back, restarts, steps)| History { is_fleet: false, rolls_back, restarts, steps })
    };
    assert_reached(
        explore(histories, 100, play),
        &[Phase::AwaitingApproval, Phase::Halted, Phase::RolledBack, Phase::Complete],
    );
}
