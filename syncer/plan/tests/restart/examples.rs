//! The cases that tell a broken workload from a bad revision, and a missed restart from a loop.

use podshare_plan::restart::Standing::{Done, Due, Rolling};

use super::*;

fn db() -> Owner {
    owner("StatefulSet", "db")
}

fn healthy(replicas: usize) -> Consumers {
    let mut consumers = Consumers::default();
    consumers.deploy(&db(), replicas);
    consumers
}

fn restart(consumers: &mut Consumers, copy: Current<'_>, now: i64) {
    let actions = plan(&[claim(consumers, copy, 1)], now);
    assert!(matches!(actions[..], [Action::Restart { .. }]), "{actions:?}");
    consumers.carry_out(&actions);
}

fn fall(consumers: &mut Consumers, now: i64) {
    let pod = consumers.pods.get_mut("db-0").unwrap();
    (pod.ready, pod.since) = (false, at(now));
    consumers.report();
}

#[test]
fn nothing_is_restarted_while_unsettled_paused_or_held_back() {
    let consumers = healthy(1);
    let due = claim(&consumers, copy(1), 1);
    assert_eq!(plan(&[Claim { settled: false, ..due.clone() }], 101), []);
    assert_eq!(plan(&[Claim { limit: None, ..due.clone() }], 101), []);
    assert_eq!(restart::plan(std::slice::from_ref(&due), |_, _, _| false, at(101)), []);
    assert_eq!(plan(&[due], 101).len(), 1);
}

#[test]
fn a_pod_that_fell_after_a_plain_copy_changed_is_no_excuse() {
    for (fell, versioned, broken) in [(90, false, true), (110, false, false), (110, true, true)] {
        let mut consumers = healthy(2);
        fall(&mut consumers, fell);
        assert_eq!(finding(&consumers, &Current { versioned, ..copy(1) }).broken, broken, "{fell} {versioned}");
    }
}

#[test]
fn missing_pods_are_an_excuse_unless_the_new_content_holds_them_up() {
    let mut consumers = healthy(2);
    consumers.workloads.get_mut(&db()).unwrap().short = true;
    assert!(finding(&consumers, &copy(1)).broken);
    consumers.start(&db(), 0, 1, false, 101);
    assert!(!finding(&consumers, &Current { versioned: true, ..copy(1) }).broken);
}

#[test]
fn what_an_abandoned_revision_broke_counts_against_the_next_even_with_the_same_content() {
    let mut consumers = healthy(1);
    restart(&mut consumers, copy(1), 101);
    consumers.start(&db(), 0, 1, false, 102);
    consumers.workloads.get_mut(&db()).unwrap().short = true;
    for (content, standing) in [(1, Rolling), (2, Due)] {
        let found = finding(&consumers, &Current { since: at(9000), overdue: at(8000), ..copy(content) });
        assert_eq!((found.standing, found.broken), (standing, false));
    }
}

#[test]
fn a_workload_that_is_still_starting_after_a_rollback_counts_against_the_next_revision() {
    let mut consumers = healthy(1);
    restart(&mut consumers, copy(1), 101);
    consumers.start(&db(), 0, 1, false, 102);
    restart(&mut consumers, copy(0), 110);
    consumers.start(&db(), 0, 0, false, 111);
    assert!(!finding(&consumers, &Current { since: at(120), ..copy(2) }).broken);
    assert!(finding(&consumers, &Current { since: at(9000), overdue: at(8000), ..copy(2) }).broken, "but not for ever");
}

#[test]
fn an_old_excuse_does_not_cover_new_content() {
    let mut consumers = healthy(2);
    fall(&mut consumers, 90);
    restart(&mut consumers, copy(1), 101);
    consumers.start(&db(), 0, 1, true, 102);
    consumers.start(&db(), 1, 2, false, 201);
    let next = Current { stable: Some(digest(1)), since: at(200), versioned: true, ..copy(2) };
    assert!(!finding(&consumers, &next).broken);
}

#[test]
fn a_pod_that_had_to_skip_the_share_is_restarted_once() {
    let mut consumers = healthy(1);
    let skip = |consumers: &mut Consumers, now| consumers.start(&db(), 0, 0, true, now).digests[0].1 = None;
    skip(&mut consumers, 0);
    restart(&mut consumers, copy(0), 101);
    skip(&mut consumers, 102);
    assert_eq!(finding(&consumers, &Current { version: "2", ..copy(0) }).standing, Done);
}

#[test]
fn stale_pods_of_the_restart_itself_are_rolled_again_only_if_the_copy_went_away_and_came_back() {
    let mut consumers = healthy(1);
    restart(&mut consumers, copy(1), 101);
    consumers.start(&db(), 0, 2, true, 102);
    assert_eq!(finding(&consumers, &copy(1)).standing, Rolling);
    assert_eq!(finding(&consumers, &Current { version: "3", ..copy(1) }).standing, Due);
}

#[test]
fn only_an_unready_stateful_pod_of_abandoned_content_from_before_the_restart_is_deleted() {
    let deleted = |kind, content, ready, created| {
        let (mut consumers, owner) = (Consumers::default(), owner(kind, "db"));
        consumers.deploy(&owner, 2);
        consumers.start(&owner, 1, content, ready, created);
        restart(&mut consumers, copy(2), 101);
        matches!(&plan(&[claim(&consumers, copy(2), 1)], 110)[..], [Action::Delete { pod, .. }] if pod == "db-1")
    };
    assert!(deleted("StatefulSet", 1, false, 90));
    assert!(!deleted("Deployment", 1, false, 90));
    assert!(!deleted("StatefulSet", 0, false, 90));
    assert!(!deleted("StatefulSet", 1, true, 90));
    assert!(!deleted("StatefulSet", 1, false, 105));
}

#[test]
fn a_restart_for_one_share_keeps_the_entry_of_another_that_has_no_say_just_now() {
    let mut consumers = healthy(1);
    consumers.pods.get_mut("db-0").unwrap().digests = [SHARE, "other"].map(|it| (it.into(), Some(digest(0)))).into();
    let other = Current { share: "other", ..copy(1) };
    restart(&mut consumers, other.clone(), 101);
    restart(&mut consumers, copy(1), 102);
    assert_eq!(plan(&[claim(&consumers, copy(1), 1), claim(&consumers, other, 1)], 103), []);
}
