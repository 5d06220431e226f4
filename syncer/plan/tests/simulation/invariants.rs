//! What must hold in every history. Each is judged from the world, and not from the leader's account of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use podshare_api::{Outcome, Phase, Revision, RolloutStatus, Timestamp};
use podshare_plan::{assignment::Assignment, rollout, share::AnyShare};

use crate::{
    Step,
    target::Target,
    world::{DEADLINE, NAME, SOAK, Settings, World},
};

/// Which revision has earned its way into which wave.
#[derive(Clone, Default)]
pub struct Turns {
    earned: BTreeSet<(Revision, &'static str)>,
    /// The revision on which the canary is healthy, and since when.
    canary: Option<(Revision, Timestamp)>,
    /// Each rejected revision that no approval or pin has sent on, with the targets that it had reached.
    rejected: BTreeMap<Revision, BTreeSet<String>>,
    /// The revisions that an approval of all waves or a pin has sent on.
    forced: BTreeSet<Revision>,
}

impl Turns {
    /// Adds what a leader that looks at the world now is entitled to conclude.
    pub fn after_a_look_at(&self, world: &World) -> Self {
        let (mut next, newest, settings) = (self.clone(), world.newest(), &world.settings);
        let is_timely = |revision| {
            let made = world.history.record(Some(revision)).map(|record| record.created_at.0);
            made.zip(world.approval_seen).is_none_or(|(made, seen)| made <= seen + Duration::from_secs(60))
        };
        let approves =
            |revision, wave| world.share.approval == Some(format!("{revision}/{wave}")) && is_timely(revision);
        // If the newest fails a check, the one before it goes on.
        let stored = world.history.record(Some(newest)).and_then(|record| record.rollout.as_ref());
        let going = [newest].into_iter().chain(stored.into_iter().chain(world.rollout()).map(|it| it.revision));
        let forced = settings
            .pin
            .filter(|_| !world.is_pin_old)
            .into_iter()
            .chain(going.clone().filter(|it| approves(*it, "all")));
        next.forced.extend(forced.clone());
        let replaces_nothing = |revision| {
            let content = world.history.recipe(revision).map(|recipe| &recipe.base);
            let mut copies = world.targets.values().flat_map(|target| &target.copy);
            copies.all(|copy| copy.revision == Revision::UNKNOWN && Some(&copy.content) == content)
        };
        let is_ungated = |revision: &Revision| replaces_nothing(*revision) || !(settings.has_waves || settings.paused);
        for revision in forced.chain(going.filter(is_ungated)) {
            next.earned.extend(["canary", "main", "rest"].map(|wave| (revision, wave)));
        }
        for (revision, _) in world.history.records().filter(|(_, record)| record.outcome == Outcome::Rejected) {
            let (assigned, others) = world.targets.values().partition(|it| world.assigned_to(it) == Some(revision));
            let names = |targets: Vec<&Target>| targets.iter().map(|it| it.namespace.name.to_string()).collect();
            let reached = next.rejected.entry(revision).or_insert_with(|| names(assigned));
            // One that has been taken off the revision does not get it back.
            for target in others.iter().filter(|it| world.assigned_to(it).is_some_and(|it| it != Revision::UNKNOWN)) {
                reached.remove(&*target.namespace.name);
            }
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
        let pods =
            in_wave(world, "canary").filter(|it| !settings.is_fleet && !is_excused(world, it)).flat_map(Target::pods);
        let last_ready = pods.filter(|pod| pod.restarts > 0).map(|pod| pod.since).max().unwrap_or_default();
        let soaked = next.canary.filter(|(_, since)| last_ready.max(*since) + SOAK <= world.now && !world.query_fails);
        next.earned.extend(soaked.map(|(revision, _)| (revision, "main")));
        next.earned.extend(healthy_on(world, "main").filter(|it| approves(*it, "main")).map(|it| (it, "rest")));
        next
    }

    /// No wave is ahead of its turn, and a rejected revision spreads no further.
    pub fn it_is_its_turn(&self, target: &Target, settings: &Settings) {
        let (name, wave) = (&*target.namespace.name, target.wave());
        let Some(revision) = target.copy.as_ref().map(|copy| copy.revision) else { return };
        let was_canary = wave == "main" && settings.had_wide_canary && self.earned.contains(&(revision, "canary"));
        assert!(
            was_canary || self.earned.contains(&(revision, wave)),
            "{name} in {wave} gets revision {revision} before its turn"
        );
        let reached = self.rejected.get(&revision).filter(|_| !self.forced.contains(&revision));
        assert!(reached.is_none_or(|reached| reached.contains(name)), "{name} gets the rejected revision {revision}");
    }
}

pub fn no_target_gets_a_key_that_was_not_meant_for_it(target: &Target) {
    let has_secret = target.copy.as_ref().is_some_and(|copy| copy.content.entries.contains_key("SECRET"));
    assert!(!has_secret || &*target.namespace.name != "untrusted", "the untrusted target has the secret key");
}

/// A mistake, or a restore of all that was stored, leaves every copy as it is, and what new Pods get.
pub fn it_changes_no_copy(world: &World, step: &Step) {
    let after = |world: &World, step| {
        let mut world = world.clone();
        [step, &Step::Settle].into_iter().for_each(|step| world.take(step));
        world
    };
    let served = |world: &World| {
        let copies = world.targets.values().map(|target| target.copy.as_ref().map(|copy| copy.content.clone()));
        let rules = world.share.status.summary.injection.iter().flat_map(|it| it.candidate.iter().chain([&it.stable]));
        let rules = rules.map(|rule| (rule.exposure.whole_digest(), rule.unusable.clone()));
        (Vec::from_iter(copies), BTreeSet::from_iter(rules))
    };
    let before = after(world, &Step::Settle);
    let later = after(&before, step);
    let has_copies = before.targets.values().any(|target| target.copy.is_some());
    let is_served = has_copies && before.rollout().is_some_and(|it| it.stable_revision != Revision::UNKNOWN);
    let was_sound = !before.share.status.summary.injection.iter().any(|it| !it.stable.unusable.is_empty());
    assert!(
        !(is_served && was_sound) || served(&before) == served(&later),
        "{step:?} changes a copy:\n{before}\n{later}"
    );
}

/// Whatever fails a check, each trusted target has a copy for as long as a stable revision is stored.
pub fn no_check_withdraws_what_is_served(world: &World) {
    let stable = world.rollout().and_then(|it| world.history.record(Some(it.stable_revision)));
    for target in world.targets.values().filter(|it| stable.is_some() && &*it.namespace.name != "untrusted") {
        assert!(target.copy.is_some(), "{} has no copy:\n{world}", target.namespace.name);
    }
}

fn in_wave<'a>(world: &'a World, wave: &'a str) -> impl Iterator<Item = &'a Target> + Clone {
    world.targets.values().filter(move |target| target.wave() == wave)
}

/// The revision that all targets of a wave hold, if it has any and all are healthy.
fn healthy_on(world: &World, wave: &str) -> Option<Revision> {
    // A new Pod that is only starting is no failure, and the first Pod of a new target is such a one.
    let holds_up_nothing = |it: &Target| {
        it.is_healthy()
            || (it.pods().all(|pod| !pod.is_down)
                && it.deployments.values().all(|it| it.mark.is_none())
                && it.pods().all(|pod| Some(pod.read) == it.copy.as_ref().map(|it| it.read)))
    };
    let revision =
        |it: &Target| it.copy.as_ref().filter(|_| holds_up_nothing(it) || is_excused(world, it)).map(|it| it.revision);
    in_wave(world, wave).map(revision).reduce(|one, other| one.filter(|_| one == other))?
}

/// A workload holds up no wave if it was failing before its restart, or if it has just what the stable revision gave it.
fn is_excused(world: &World, target: &Target) -> bool {
    let stable = world.rollout().and_then(|it| world.history.recipe(it.stable_revision));
    let served = target.copy.as_ref().and_then(|copy| world.history.recipe(copy.revision));
    stable
        .zip(served)
        .is_some_and(|(stable, served)| (&stable.base, &stable.exposure) == (&served.base, &served.exposure))
        || target.deployments.values().filter_map(|it| it.mark.as_ref()?.shares.get(NAME)).any(|entry| entry.broken)
}

/// Otherwise a user, and the webhook, could miss a wave.
pub fn a_gated_step_is_stored_first(share: &AnyShare, before: Option<&Assignment>, after: Option<&Assignment>) {
    let step = |it: &RolloutStatus| (it.revision, it.wave.clone());
    if let Some(after) =
        after.filter(|it| it.spec.is_gated() && !rollout::is_comparing(&it.rollout)).map(|it| Some(step(&it.rollout)))
    {
        let known = [before.map(|it| step(&it.rollout)), share.status.summary.rollout.as_ref().map(step)];
        assert!(known.contains(&after), "{after:?} is assigned before status holds it");
    }
}

/// Otherwise a Pod that comes during a long first fan-out would skip the Share.
pub fn keys_are_vouched_for_first(share: &AnyShare, assignment: Option<&Assignment>) {
    if assignment.is_some_and(|it| share.id.kind == "Share" && !rollout::is_comparing(&it.rollout)) {
        assert!(share.status.summary.injection.is_some(), "copies are written before status vouches for the keys");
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
    assert!(
        !status.is_ready() || world.rollout().is_none_or(|it| !matches!(it.phase, Phase::Halted | Phase::RolledBack))
    );
    let holders = world.targets.values().filter(|it| it.copy.as_ref().is_some_and(|copy| copy.revision == wanted));
    assert_eq!(status.desired as usize, world.targets.len(), "{world}");
    assert!(status.succeeded as usize <= holders.count(), "{} succeeded:\n{world}", status.succeeded);
    assert!(!status.is_ready() || status.succeeded == status.desired, "it is Ready:\n{world}");
    let in_use = world.rollout().into_iter().flat_map(|it| [it.revision, it.stable_revision]);
    for revision in in_use.filter(|revision| *revision != Revision::UNKNOWN) {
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
    // So does a soak whose query, or whose clusters, nobody was looking at.
    let is_soaking = |world: &World| world.rollout().is_some_and(|it| it.progress.healthy_since.is_some());
    // Before any wave, they may name different ones of two refused revisions, and neither changes a copy.
    let is_comparing = [&old, &new].iter().all(|it| it.rollout().is_some_and(rollout::is_comparing));
    assert!(
        is_comparing || is_overdue(world) || is_soaking(world) || old.to_string() == new.to_string(),
        "the leaders differ:\n{old}\n{new}"
    );

    let third = outcome(&[Step::Settle, Step::NewLeader, Step::Settle]);
    let first = outcome(&[Step::Settle, Step::Seconds(0), Step::Settle]);
    // And a new leader cannot tell whether a workload with an unready Pod had finished its restart.
    let is_unready = first.targets.values().any(|target| !target.is_healthy());
    assert!(
        is_comparing || is_unready || is_overdue(&first) || is_soaking(&first) || third.writes == first.writes,
        "a new leader wrote for no cause:\n{first}\n{third}"
    );
}
