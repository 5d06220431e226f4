//! The cases that tell a missed restart from a loop, and a stuck Pod from a slow one.

use Readiness::{Crashed, Ready, Starting};
use podshare_plan::consumer::missed;

use super::*;

const DB: &str = "StatefulSet db";

#[test]
fn nothing_is_restarted_while_unsettled_held_back_or_where_injection_is_off() {
    let mut apps = Apps::with(DB, 1);
    apps.edit(1);
    let holds: [fn(&mut Apps); 4] = [
        |apps| apps.copy.settled = Some(at(2000)),
        |apps| apps.copy.settled = None,
        |apps| apps.settings().limit = 0,
        |apps| apps.copy.injects = false,
    ];
    for hold in holds {
        let mut apps = apps.clone();
        hold(&mut apps);
        assert_eq!(apps.plan().restarts, []);
    }
    assert_eq!(restart::plan(&[&apps.survey()], &apps.index, |_| false, at(apps.now)), Plan::default());
    apps.restart();
}

#[test]
fn a_pod_that_had_to_skip_the_share_is_restarted_once_and_once_more_only_on_request() {
    let mut apps = Apps::with(DB, 1);
    let skip = |apps: &mut Apps| {
        apps.change(DB, 0, |pod| {
            (pod.uses, pod.references, pod.skipped) = ([].into(), [].into(), [SHARE.into()].into())
        })
    };
    for asked in [None, Some(at(2500))] {
        (apps.settings().asked, apps.now) = (asked, apps.now + 1000);
        skip(&mut apps);
        apps.restart();
        apps.start(DB, 0, Ready);
        skip(&mut apps);
        assert_eq!((apps.finding(DB).is_left_alone, apps.plan()), (true, Plan::default()));
    }
}

#[test]
fn the_pods_of_a_restart_are_rolled_again_if_the_copy_went_away_and_came_back() {
    let mut apps = Apps::with(DB, 1);
    apps.edit(1);
    apps.restart();
    apps.edit(2);
    apps.start(DB, 0, Ready);
    apps.edit(1);
    apps.restart();
}

#[test]
fn only_a_stateful_pod_that_fails_on_an_abandoned_revision_is_deleted() {
    let deleted = |owner, is_on_abandoned, readiness, waited| {
        let mut apps = Apps::with(owner, 2);
        if is_on_abandoned {
            apps.edit(1);
            apps.restart();
        }
        apps.start(owner, 1, readiness);
        apps.edit(2);
        apps.restart();
        apps.now += waited;
        matches!(&apps.plan().deletions[..], [only] if &*only.pod == "db-1")
    };
    assert!(deleted(DB, true, Crashed, 0) && deleted(DB, true, Starting, 120));
    assert!(!deleted("Deployment db", true, Crashed, 0));
    assert!(!deleted(DB, true, Starting, 0) && !deleted(DB, true, Ready, 120));
    assert!(!deleted(DB, false, Starting, 120) && !deleted(DB, false, Crashed, 0));
}

#[test]
fn a_restart_for_one_share_keeps_the_entry_of_another() {
    let mut apps = Apps::with(DB, 1);
    apps.edit(1);
    let mut other = apps.clone();
    other.settings().share = "other".into();
    other.restart();
    (apps.index, apps.now) = (other.index, other.now);
    apps.restart();
    other.index = apps.index.clone();
    assert_eq!([apps.plan(), other.plan()], [Plan::default(), Plan::default()]);
}

#[test]
fn a_workload_has_missed_a_share_only_if_all_pods_of_its_template_are_under_a_minute_old() {
    let is_rolled = |pods: &[(i64, &str)]| {
        let mut apps = Apps::with(DB, pods.len());
        for (index, (age, template)) in pods.iter().enumerate() {
            let labels = podshare_api::StringMap::from([("controller-revision-hash".into(), template.to_string())]);
            apps.change(DB, index, |pod| {
                (pod.created, pod.labels, pod.lacks) = (at(1000 - age), labels.into(), vec![SHARE.into()])
            });
        }
        let mend =
            |apps: &Apps| missed::mend(&key(DB), apps.index.get(&key(DB))?, &[(apps.copy.clone(), at(1000))], at(1002));
        let Some((restart, _)) = mend(&apps) else { return false };
        apps.carry_out(Plan { restarts: vec![restart], ..Plan::default() });
        assert_eq!(mend(&apps), None, "it is rolled once");
        true
    };
    assert!(is_rolled(&[(59, "a"), (0, "a")]) && is_rolled(&[(900, "old"), (1, "new")]));
    assert!(!is_rolled(&[(60, "a")]) && !is_rolled(&[(900, "a"), (1, "a")]));
}

#[test]
fn a_namespace_keeps_its_turn_while_its_copy_is_about_to_settle_and_no_longer() {
    let restarted = |settles_in| {
        let mut apps = Apps::with("Deployment a", 1);
        apps.deploy("Deployment b", 1);
        apps.edit(1);
        apps.settings().limit = 2;
        let (mut survey, now) = (apps.survey(), at(apps.now));
        let workload = Workload { namespace: "late".into(), ..apps.workload("Deployment a") };
        let pod = Pod { namespace: "late".into(), ..apps.pods("Deployment a")[0].clone() };
        apps.index.insert(Observed::Workload("Deployment", workload.into()), now);
        apps.index.insert(Observed::Pod(pod.into()), now);
        let late = Current { settled: Some(at(apps.now + settles_in)), ..apps.copy.clone() };
        survey.set_copy(&"late".into(), Some(late), &apps.index, now);
        let restarts = restart::plan(&[&survey], &apps.index, |_| true, now).restarts;
        Vec::from_iter(restarts.iter().map(|it| format!("{}/{}", it.key.namespace, it.key.owner.name())))
    };
    assert_eq!(restarted(0), ["apps/a", "late/a"]);
    assert_eq!(restarted(1), ["apps/a"]);
    assert_eq!(restarted(60), ["apps/a", "apps/b"]);
}
