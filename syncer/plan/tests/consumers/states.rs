//! The cases that tell a broken workload from a bad revision.

use Readiness::{Blocked, Crashed, Ready, Starting};
use podshare_api::FailedWorkload;
use podshare_plan::consumer::{Failure, Permission};

use super::*;

const DB: &str = "StatefulSet db";

/// The state once the next revision has crashed the workload.
fn on_a_bad_revision(mut apps: Apps) -> State {
    apps.edit(9);
    apps.restart();
    apps.start(DB, 0, Crashed);
    apps.finding(DB).state
}

#[test]
fn a_restart_goes_from_outdated_to_ready_and_later_scaling_does_not_take_it_back() {
    let mut apps = Apps::with(DB, 2);
    let mut states = vec![apps.finding(DB).state];
    let steps: [fn(&mut Apps); 7] = [
        |apps| apps.edit(1),
        |apps| apps.restart(),
        |apps| apps.start(DB, 1, Ready),
        |apps| apps.start(DB, 0, Starting),
        |apps| apps.report(DB, 0, Ready),
        |apps| apps.change_workload(DB, |db| db.desired = 3),
        |apps| apps.start(DB, 2, Starting),
    ];
    for step in steps {
        step(&mut apps);
        states.push(apps.finding(DB).state);
    }
    use State::{Outdated, Ready as Done, Restarting};
    assert_eq!(states, [Done, Outdated, Restarting, Restarting, Restarting, Done, Done, Done]);
    apps.now += 1000;
    assert_eq!(apps.finding(DB).state, Done, "however long the new Pod takes");
}

#[test]
fn a_failure_from_before_is_an_excuse_and_a_pod_that_is_only_starting_is_none() {
    for (readiness, waited, state) in
        [(Crashed, 0, State::Excused), (Starting, 300, State::Failed), (Starting, 700, State::Excused)]
    {
        let mut apps = Apps::with(DB, 2);
        apps.start(DB, 1, readiness);
        apps.now += waited;
        assert_eq!(on_a_bad_revision(apps), state, "{readiness:?} for {waited} s");
    }
}

#[test]
fn a_crash_loop_from_before_is_an_excuse_also_in_a_moment_when_it_is_ready() {
    let mut apps = Apps::with(DB, 1);
    apps.change(DB, 0, |pod| pod.restarts = 5);
    apps.report(DB, 0, Crashed);
    apps.now += 20;
    apps.report(DB, 0, Ready);
    assert_eq!(on_a_bad_revision(apps.clone()), State::Excused);
    apps.now += 60;
    assert_eq!(on_a_bad_revision(apps), State::Failed);
}

#[test]
fn a_failure_that_began_with_an_earlier_revision_is_no_excuse() {
    for (ran, is_stored, state) in
        [(30, false, State::Failed), (3600, false, State::Excused), (3600, true, State::Failed)]
    {
        let mut apps = Apps::with(DB, 1);
        apps.edit(1);
        apps.restart();
        apps.start(DB, 0, Ready);
        apps.now += ran;
        apps.report(DB, 0, Crashed);
        let stored = FailedWorkload { namespace: "apps".into(), workload: DB.into(), ..FailedWorkload::default() };
        apps.settings().failed.extend(is_stored.then_some(stored));
        assert_eq!(on_a_bad_revision(apps), state, "after {ran} s");
    }
}

#[test]
fn an_excuse_lasts_over_revisions_until_a_pod_is_ready() {
    let mut apps = Apps::with(DB, 1);
    apps.report(DB, 0, Crashed);
    apps.edit(1);
    apps.restart();
    apps.start(DB, 0, Crashed);
    assert_eq!((apps.finding(DB).ready_since, apps.survey().counts().unhealthy), (None, 0));
    assert_eq!(on_a_bad_revision(apps.clone()), State::Excused);
    apps.report(DB, 0, Ready);
    assert_eq!(apps.finding(DB).ready_since, Some(at(apps.now)), "a revision that cures it has proof");
    assert_eq!(on_a_bad_revision(apps), State::Failed);
}

#[test]
fn a_running_pod_fails_on_a_revision_only_if_that_can_have_reached_it() {
    let crashing = |change: fn(&mut Pod)| {
        let mut apps = Apps::with(DB, 1);
        apps.settings().restart = false;
        apps.edit(1);
        apps.report(DB, 0, Crashed);
        apps.change(DB, 0, change);
        apps.finding(DB).state
    };
    assert_eq!(crashing(|pod| (pod.restarts, pod.failed_start) = (1, Some(at(10)))), State::Idle);
    assert_eq!(crashing(|pod| (pod.restarts, pod.failed_start) = (2, Some(at(1008)))), State::Failed);
    assert_eq!(crashing(|pod| Arc::make_mut(&mut pod.references)[0].is_folder = true), State::Failed);
}

#[test]
fn a_restart_that_cannot_start_is_blocked_and_one_that_never_becomes_ready_has_failed() {
    for (readiness, waited, state, holds_slot) in [
        (Blocked, 0, State::Blocked, false),
        (Starting, 119, State::Restarting, true),
        (Starting, 120, State::Failed, true),
    ] {
        let mut apps = Apps::with(DB, 1);
        apps.edit(1);
        apps.restart();
        apps.start(DB, 0, readiness);
        apps.now += waited;
        assert_eq!((apps.finding(DB).state, apps.finding(DB).holds_slot), (state, holds_slot));
    }
}

#[test]
fn an_edited_template_is_an_excuse_only_outside_the_named_waves() {
    let mut apps = Apps::with(DB, 1);
    apps.edit(1);
    apps.restart();
    apps.change_workload(DB, |db| db.template = Some(digest(5)));
    apps.start(DB, 0, Crashed);
    assert_eq!(apps.finding(DB).state, State::Failed);
    apps.copy.memory = None;
    assert_eq!(apps.finding(DB).state, State::Excused);
}

#[test]
fn a_crash_is_remembered_though_its_pod_went_before_anybody_asked_until_it_has_been_ready_through_a_soak() {
    let mut apps = Apps::with(DB, 1);
    apps.edit(1);
    apps.restart();
    apps.start(DB, 0, Crashed);
    let mut survey = apps.survey();
    let mut look = |apps: &Apps| {
        survey.update(&key(DB), &apps.index, at(apps.now));
        let summary = survey.summarise(apps.copy.settings.revision, &Default::default(), &apps.index, at(apps.now));
        (summary.failures.into_values().collect::<Vec<_>>(), summary.counts.unhealthy)
    };
    assert_eq!(look(&Apps { index: Index::default(), ..apps.clone() }), (vec![Failure::Remembered], 1));
    apps.start(DB, 0, Starting);
    assert_eq!(look(&apps), (vec![Failure::Remembered], 1));
    apps.report(DB, 0, Ready);
    assert_eq!(look(&apps), (vec![Failure::Recovering], 0));
    apps.now += 120;
    assert_eq!([look(&apps), look(&apps)], [(vec![Failure::Recovered], 0), (vec![], 0)]);
}

#[test]
fn a_later_waves_workload_is_at_stake_also_without_pods_or_if_only_the_revision_would_give_it_the_share() {
    let mut apps = Apps::with(DB, 0);
    (apps.copy.is_reached, apps.copy.is_changed) = (false, true);
    assert_eq!(apps.survey().counts().at_stake, 1);
    apps.copy.is_changed = false;
    assert_eq!(apps.survey().counts().at_stake, 0);
    apps.settings().before.inject = None;
    assert_eq!((apps.survey().counts().at_stake, apps.survey().counts().total), (1, 0));
}

#[test]
fn one_failing_pod_excuses_a_deployment_only_once_another_is_ready_on_the_revision() {
    const WEB: &str = "Deployment web";
    let mut apps = Apps::with(WEB, 3);
    apps.report(WEB, 0, Crashed);
    apps.edit(1);
    apps.restart();
    apps.start(WEB, 0, Crashed);
    assert_eq!(apps.finding(WEB).state, State::Restarting);
    apps.start(WEB, 1, Ready);
    assert_eq!(apps.finding(WEB).state, State::Excused);

    // Here the healthy Pods are from before its owner's last edit, and no new one has ever run.
    let mut apps = Apps::with(WEB, 3);
    apps.report(WEB, 0, Crashed);
    apps.put(&WEB.into(), Workload { updated: None, ..apps.workload(WEB) });
    apps.edit(1);
    apps.restart();
    apps.start(WEB, 0, Crashed);
    assert_eq!(apps.finding(WEB).state, State::Excused);
}

#[test]
fn a_pod_that_hangs_on_the_revision_is_waited_for_and_fails_also_if_its_workload_is_paused_or_was_not_restarted() {
    for restart in [true, false] {
        let mut apps = Apps::with(DB, 2);
        apps.settings().restart = restart;
        apps.edit(1);
        apps.carry_out(apps.plan());
        apps.start(DB, 0, Starting);
        apps.change_workload(DB, |db| db.permission = Permission::Disabled);
        assert_eq!(apps.finding(DB).state, if restart { State::Restarting } else { State::Idle });
        apps.now += 120;
        assert_eq!(apps.finding(DB).state, State::Failed);
    }
}

#[test]
fn in_the_last_wave_a_new_bare_pod_another_shares_restart_and_an_earlier_edit_decide_nothing() {
    let in_rest = || {
        let mut apps = Apps::with(DB, 1);
        apps.copy.memory = None;
        apps.edit(1);
        apps
    };
    let mut apps = in_rest();
    apps.start(DB, 1, Crashed);
    apps.index
        .insert(Observed::Pod(Pod { owner: "Pod debug".into(), ..apps.pods(DB)[1].clone() }.into()), at(apps.now));
    assert_eq!(apps.finding("Pod debug").state, State::Excused);

    let mut apps = in_rest();
    apps.restart();
    let mut other = apps.clone();
    (other.settings().share, other.copy.wave_start) = ("other".into(), Some(at(apps.now)));
    other.restart();
    (apps.index, apps.now) = (other.index, other.now);
    apps.start(DB, 0, Crashed);
    assert_eq!(apps.finding(DB).state, State::Excused);

    let mut apps = in_rest();
    apps.change_workload(DB, |db| db.template = Some(digest(5)));
    apps.restart();
    apps.start(DB, 0, Crashed);
    let workload = Workload { uid: "as a new leader finds it".into(), edited: None, ..apps.workload(DB) };
    apps.put(&DB.into(), workload);
    assert_eq!(apps.finding(DB).state, State::Excused);
}

#[test]
fn a_failure_after_its_owners_edit_is_no_earlier_revisions_doing() {
    let mut apps = Apps::with(DB, 1);
    apps.edit(1);
    apps.restart();
    apps.start(DB, 0, Ready);
    apps.change_workload(DB, |db| db.template = Some(digest(5)));
    apps.start(DB, 0, Crashed);
    assert_eq!(on_a_bad_revision(apps), State::Excused);
}

#[test]
fn a_pod_that_was_terminating_before_is_an_excuse_and_one_that_is_deleted_as_stuck_is_none() {
    let mut apps = Apps::with(DB, 1);
    apps.edit(1);
    apps.restart();
    apps.start(DB, 0, Crashed);
    for (is_deleted_first, state) in [(true, State::Excused), (false, State::Restarting)] {
        let mut apps = apps.clone();
        let began = if is_deleted_first { apps.now } else { apps.now + 11 };
        apps.edit(2);
        apps.restart();
        apps.change(DB, 0, |pod| pod.deleted = Some((at(began), at(9000))));
        assert_eq!(apps.finding(DB).state, state);
    }
}
