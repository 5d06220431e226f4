//! What a Pod holds: its record, and when its containers started, against when the copy changed.

use podshare_plan::consumer::Holds::{self, Following, Outdated, Unknown};

use super::*;

const WEB: &str = "Deployment web";
const CURRENT: Option<Holds> = Some(Holds::Current);

fn holds(apps: &Apps) -> Option<Holds> {
    apps.copy.held_by(&apps.pods(WEB)[0], Some(&apps.workload(WEB)))
}

fn restart_container(apps: &mut Apps) {
    let now = at(apps.now);
    apps.change(WEB, 0, |pod| (pod.started, pod.restarts) = (Some((now, now)), pod.restarts + 1));
}

#[test]
fn a_container_holds_what_it_last_started_with_whatever_the_record_says() {
    for has_record in [true, false] {
        let mut apps = Apps::with(WEB, 1);
        apps.change(WEB, 0, |pod| pod.uses = pod.uses.iter().filter(|_| has_record).cloned().collect());
        assert_eq!(holds(&apps), CURRENT);
        apps.edit(1);
        assert_eq!(holds(&apps), Some(Outdated));
        let mut lucky = apps.clone();
        restart_container(&mut apps);
        assert_eq!(holds(&apps), CURRENT);
        [&mut apps, &mut lucky].into_iter().for_each(|apps| apps.edit(0));
        assert_eq!([holds(&apps), holds(&lucky)], [Some(Outdated), CURRENT]);
    }
}

#[test]
fn a_first_start_between_two_changes_and_a_restart_before_all_that_are_kept_are_outdated() {
    let mut apps = Apps::with(WEB, 1);
    apps.edit(1);
    let now = at(apps.now);
    apps.change(WEB, 0, |pod| pod.started = Some((now, now)));
    apps.edit(0);
    assert_eq!(holds(&apps), Some(Outdated));

    let mut apps = Apps::with(WEB, 1);
    apps.edit(1);
    restart_container(&mut apps);
    [2, 1, 2, 1, 2, 0].into_iter().for_each(|content| apps.edit(content));
    assert_eq!(holds(&apps), Some(Outdated));
}

#[test]
fn where_no_change_is_known_only_the_shares_own_record_leads_to_a_restart() {
    let mut apps = Apps::with(WEB, 1);
    (apps.copy.digest, apps.copy.changes) = (digest(1), Some(Changes::none_since(at(500))));
    assert_eq!(holds(&apps), Some(Outdated));
    let mut pull_secret = apps.clone();
    pull_secret.copy.is_pull_secret = true;
    apps.change(WEB, 0, |pod| Arc::make_mut(&mut pod.uses)[0].0 = "renamed".into());
    let mut no_record = apps.clone();
    no_record.change(WEB, 0, |pod| pod.uses = [].into());
    for apps in [apps, pull_secret, no_record] {
        assert_eq!((holds(&apps), apps.finding(WEB).outdated, apps.plan()), (Some(Unknown), 1, Plan::default()));
    }
}

#[test]
fn a_folder_follows_the_copy_in_two_minutes_unless_it_is_immutable_or_restarts_are_asked_for() {
    let mut apps = Apps::with(WEB, 1);
    apps.change(WEB, 0, |pod| Arc::make_mut(&mut pod.references)[0].is_folder = true);
    apps.edit(1);
    assert_eq!(holds(&apps), Some(Outdated));
    apps.settings().restart = false;
    assert_eq!(holds(&apps), Some(Following(at(1125))));
    assert_eq!((apps.finding(WEB).outdated, apps.finding(WEB).recheck), (1, Some(at(1125))));
    apps.now = 1125;
    assert_eq!((apps.finding(WEB).outdated, apps.finding(WEB).ready_since), (0, Some(at(1125))));
    apps.copy.is_immutable = true;
    assert_eq!(holds(&apps), Some(Outdated));
}

#[test]
fn a_version_is_judged_by_its_name_and_a_pod_that_only_pulls_holds_nothing() {
    let (mut apps, version) = (Apps::with(WEB, 1), digest(0).versioned_name(SHARE));
    apps.copy.others = [(version.as_str().into(), digest(0))].into();
    apps.change(WEB, 0, |pod| {
        (Arc::make_mut(&mut pod.references)[0].name, Arc::make_mut(&mut pod.uses)[0].1.name) =
            (version.as_str().into(), version.clone())
    });
    assert_eq!(holds(&apps), CURRENT);
    apps.edit(1);
    restart_container(&mut apps);
    assert_eq!(holds(&apps), Some(Outdated));
    apps.change(WEB, 0, |pod| pod.references = [].into());
    assert_eq!((holds(&apps), apps.survey().counts().total), (None, 0));
}

#[test]
fn the_last_few_changes_survive_as_text() {
    let changes = (1..=6).fold(Changes::none_since(at(0)), |changes, second| {
        changes.and((second % 2 == 0).then(|| digest(1)), at(second))
    });
    assert_eq!((changes.known_since, changes.known.len(), changes.last()), (at(2), 4, at(6)));
    assert_eq!(changes.to_string().parse::<Changes>().unwrap(), changes);
    assert!("yesterday".parse::<Changes>().is_err());
}

#[test]
fn a_pod_that_was_admitted_before_a_change_and_started_after_it_is_current() {
    let mut apps = Apps::with(WEB, 1);
    apps.change(WEB, 0, |pod| pod.started = None);
    apps.edit(1);
    assert_eq!(holds(&apps), Some(Outdated));
    let now = at(apps.now);
    apps.change(WEB, 0, |pod| pod.started = Some((now, now)));
    assert_eq!(holds(&apps), CURRENT);
}

#[test]
fn a_pod_is_outdated_by_its_record_where_the_copy_is_lost() {
    let mut apps = Apps::with(WEB, 1);
    apps.copy = Current::new(apps.copy.settings.clone(), true, &[], None);
    assert_eq!((holds(&apps), apps.plan()), (Some(Outdated), Plan::default()));
}

#[test]
fn a_pod_with_only_fixed_values_is_a_consumer_that_no_change_of_content_reaches() {
    let mut apps = Apps::with(WEB, 1);
    apps.change(WEB, 0, |pod| pod.references = [].into());
    let inject = |value: &str| serde_json::from_value(json!({"env": [{"name": "A", "value": value}]})).unwrap();
    let settings = apps.settings();
    [&mut settings.first, &mut settings.before, &mut settings.after].into_iter().for_each(|it| it.inject = inject("1"));
    apps.edit(1);
    assert_eq!((holds(&apps), apps.finding(WEB).is_tried, apps.plan().restarts.len()), (CURRENT, false, 0));
    apps.settings().after.inject = inject("2");
    assert_eq!((holds(&apps), apps.finding(WEB).is_tried, apps.plan().restarts.len()), (Some(Outdated), true, 1));
}
