//! What must hold in every history. Each is judged from the world, and not from the leader's account of it.

use std::{collections::BTreeSet, time::Duration};

use podshare_api::{Phase, Revision, RolloutStatus, Timestamp};
use podshare_plan::{assignment::Assignment, share::AnyShare};

use crate::{
    Step,
    target::Target,
    world::{DEADLINE, NAME, SOAK, World},
};

/// Which revision has earned its way into which wave.
#[derive(Clone, Default)]
pub struct Turns {
    earned: BTreeSet<(Revision, &'static str)>,
    /// The revision on which the canary is healthy, and since when.
    canary: Option<(Revision, Timestamp)>,
}

impl Turns {
    /// Adds what a leader that looks at the world now is entitled to conclude.
    pub fn after_a_look_at(&self, world: &World) -> Self {
        let (mut next, newest, settings) = (self.clone(), world.newest(), &world.settings);
        let approves = |revision, wave| world.share.approval == Some(format!("{revision}/{wave}"));
        let is_ungated = newest == Revision(1) || approves(newest, "all") || !(settings.has_waves || settings.paused);
        for revision in settings.pin.into_iter().chain(is_ungated.then_some(newest)) {
            next.earned.extend(["canary", "main", "rest"].map(|wave| (revision, wave)));
        }
        if settings.paused {
            return next;
        }
        next.earned.insert((newest, "canary"));
        // A leader knows nothing of a wave until it has been to each of its targets.
        if in_wave(world, "canary").all(|target| target.synced.is_some()) {
            let healthy = healthy_on(world, "canary");
            let since = self.canary.filter(|(revision, _)| Some(*revision) == healthy).map_or(world.now, |it| it.1);
            next.canary = healthy.map(|revision| (revision, since));
        }
        // A Pod shows when it became ready, so a crash counts even if nobody was looking. A hub sees no Pods.
        let pods = in_wave(world, "canary").filter(|it| !settings.is_fleet && !is_excused(it)).filter_map(Target::pod);
        let last_ready = pods.map(|pod| pod.since).max().unwrap_or_default();
        let soaked = next.canary.filter(|(_, since)| last_ready.max(*since) + SOAK <= world.now && !world.query_fails);
        next.earned.extend(soaked.map(|(revision, _)| (revision, "main")));
        next.earned.extend(healthy_on(world, "main").filter(|it| approves(*it, "main")).map(|it| (it, "rest")));
        next
    }

    pub fn no_wave_is_ahead_of_its_turn(&self, target: &Target) {
        let (name, wave) = (&target.namespace.name, target.wave());
        let Some(revision) = target.copy.as_ref().map(|copy| copy.revision) else { return };
        assert!(self.earned.contains(&(revision, wave)), "{name} in {wave} holds revision {revision} before its turn");
    }
}

fn in_wave<'a>(world: &'a World, wave: &'a str) -> impl Iterator<Item = &'a Target> + Clone {
    world.targets.values().filter(move |target| target.wave() == wave)
}

/// The revision that all targets of a wave hold, if it has any and all are healthy.
fn healthy_on(world: &World, wave: &str) -> Option<Revision> {
    let revision = |it: &Target| it.copy.as_ref().filter(|_| it.is_healthy() || is_excused(it)).map(|it| it.revision);
    in_wave(world, wave).map(revision).reduce(|one, other| one.filter(|_| one == other))?
}

/// A workload that was unhealthy before its restart holds up no wave.
fn is_excused(target: &Target) -> bool {
    target.workload().and_then(|workload| workload.marked_for(NAME)).is_some_and(|mark| mark.broken)
}

/// Otherwise a new leader, which knows only status, could take a revision back from a wave.
pub fn a_gated_step_is_stored_first(share: &AnyShare, before: Option<&Assignment>, after: Option<&Assignment>) {
    let step = |it: &RolloutStatus| (it.revision, it.wave.clone());
    if let Some(after) = after.filter(|it| it.spec.is_gated()).map(|it| Some(step(&it.rollout))) {
        let known = [before.map(|it| step(&it.rollout)), share.status.summary.rollout.as_ref().map(step)];
        assert!(known.contains(&after), "{after:?} is assigned before status holds it");
    }
}

/// Unless the leader has asked to be woken, even a day later nothing is to be written.
pub fn a_settled_state_asks_for_no_write(world: &World) {
    let mut later = world.clone();
    let decision = later.decide();
    assert_eq!(decision.events, [], "an Event is published again");
    assert_eq!((decision.new_revision, decision.status.as_ref()), (None, Some(&world.share.status)));
    if decision.requeue_after.is_none() {
        later.take(&Step::Seconds(86_400));
        later.take(&Step::Settle);
        assert_eq!(later.writes, world.writes, "it wrote with no cause:\n{world}\n{later}");
    }
}

pub fn status_tells_the_truth(world: &World) {
    let (status, wanted) = (&world.share.status.summary, world.settings.pin.unwrap_or(world.newest()));
    let holders = world.targets.values().filter(|it| it.copy.as_ref().is_some_and(|copy| copy.revision == wanted));
    assert_eq!(status.desired as usize, world.targets.len(), "{world}");
    assert!(status.succeeded as usize <= holders.count(), "{} succeeded:\n{world}", status.succeeded);
    assert!(!status.is_ready() || status.succeeded == status.desired, "it is Ready:\n{world}");
    for revision in world.rollout().iter().flat_map(|it| [it.revision, it.stable_revision]) {
        assert!(world.history.recipe(revision).is_some(), "revision {revision} was deleted while in use:\n{world}");
    }
}

/// Whatever the old leader had left to do, a new one comes to the same end, and then has nothing of its own to write.
pub fn a_new_leader_decides_as_the_old_one_would(world: &World) {
    let outcome = |steps: &[Step]| {
        let mut world = world.clone();
        steps.iter().for_each(|step| world.take(step));
        world
    };
    let (old, new) = (outcome(&[Step::Seconds(0), Step::Settle]), outcome(&[Step::NewLeader, Step::Settle]));
    // A deadline that has run out by the time of the change starts again.
    let is_overdue = |world: &World| {
        let progress = world.rollout().filter(|it| it.phase == Phase::Progressing).map(|it| &it.progress);
        progress.is_some_and(|it| {
            let earlier = Duration::from_millis(it.unhealthy_millis);
            it.unhealthy_since.as_ref().is_some_and(|since| since.0 + DEADLINE < new.now + earlier)
        })
    };
    // A step that status lacks is taken again, under the gates that the spec has by then.
    let may_differ = is_overdue(world) || world.is_gated_too_late();
    assert!(may_differ || old.to_string() == new.to_string(), "the leaders differ:\n{old}\n{new}");

    let third = outcome(&[Step::Settle, Step::NewLeader, Step::Settle]);
    let first = outcome(&[Step::Settle, Step::Seconds(0), Step::Settle]);
    assert!(is_overdue(&first) || third.writes == first.writes, "a new leader wrote for no cause:\n{first}\n{third}");
}
