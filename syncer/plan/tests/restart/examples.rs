//! The cases that tell a broken workload from a bad revision, and a missed restart from a loop.

use podshare_plan::restart::Standing::{Done, Due, Rolling};

use super::*;

fn db() -> Owner {
    owner("StatefulSet", "db")
}

fn healthy(replicas: usize) -> Tenant {
    let mut tenant = Tenant::default();
    tenant.deploy(&db(), replicas);
    tenant
}

fn restart(tenant: &mut Tenant, copy: Current<'_>, now: i64) {
    let actions = plan(&[claim(tenant, copy, 1)], now);
    assert!(matches!(actions[..], [Action::Restart { .. }]), "{actions:?}");
    tenant.carry_out(&actions);
}

fn fall(tenant: &mut Tenant, now: i64) {
    let pod = tenant.pods.get_mut("db-0").unwrap();
    (pod.ready, pod.since) = (false, at(now));
    tenant.report();
}

#[test]
fn nothing_is_restarted_while_unsettled_paused_or_held_back() {
    let tenant = healthy(1);
    let due = claim(&tenant, copy(1), 1);
    assert_eq!(plan(&[Claim { settled: false, ..due.clone() }], 101), []);
    assert_eq!(plan(&[Claim { limit: None, ..due.clone() }], 101), []);
    assert_eq!(restart::plan(std::slice::from_ref(&due), |_, _, _| false, at(101)), []);
    assert_eq!(plan(&[due], 101).len(), 1);
}

#[test]
fn a_pod_that_fell_after_a_plain_copy_changed_is_no_excuse() {
    for (fell, versioned, broken) in [(90, false, true), (110, false, false), (110, true, true)] {
        let mut tenant = healthy(2);
        fall(&mut tenant, fell);
        assert_eq!(finding(&tenant, &Current { versioned, ..copy(1) }).broken, broken, "{fell} {versioned}");
    }
}

#[test]
fn missing_pods_are_an_excuse_unless_the_new_content_holds_them_up() {
    let mut tenant = healthy(2);
    tenant.workloads.get_mut(&db()).unwrap().short = true;
    assert!(finding(&tenant, &copy(1)).broken);
    tenant.start(&db(), 0, 1, false, 101);
    assert!(!finding(&tenant, &Current { versioned: true, ..copy(1) }).broken);
}

#[test]
fn what_an_abandoned_revision_broke_counts_against_the_next_even_with_the_same_content() {
    let mut tenant = healthy(1);
    restart(&mut tenant, copy(1), 101);
    tenant.start(&db(), 0, 1, false, 102);
    tenant.workloads.get_mut(&db()).unwrap().short = true;
    for (content, standing) in [(1, Rolling), (2, Due)] {
        let found = finding(&tenant, &Current { since: at(9000), overdue: at(8000), ..copy(content) });
        assert_eq!((found.standing, found.broken), (standing, false));
    }
}

#[test]
fn a_workload_that_is_still_starting_after_a_rollback_counts_against_the_next_revision() {
    let mut tenant = healthy(1);
    restart(&mut tenant, copy(1), 101);
    tenant.start(&db(), 0, 1, false, 102);
    restart(&mut tenant, copy(0), 110);
    tenant.start(&db(), 0, 0, false, 111);
    assert!(!finding(&tenant, &Current { since: at(120), ..copy(2) }).broken);
    assert!(finding(&tenant, &Current { since: at(9000), overdue: at(8000), ..copy(2) }).broken, "but not for ever");
}

#[test]
fn an_old_excuse_does_not_cover_new_content() {
    let mut tenant = healthy(2);
    fall(&mut tenant, 90);
    restart(&mut tenant, copy(1), 101);
    tenant.start(&db(), 0, 1, true, 102);
    tenant.start(&db(), 1, 2, false, 201);
    let next = Current { stable: Some(digest(1)), since: at(200), versioned: true, ..copy(2) };
    assert!(!finding(&tenant, &next).broken);
}

#[test]
fn a_pod_that_had_to_skip_the_share_is_restarted_once() {
    let mut tenant = healthy(1);
    let skip = |tenant: &mut Tenant, now| tenant.start(&db(), 0, 0, true, now).digests[0].1 = None;
    skip(&mut tenant, 0);
    restart(&mut tenant, copy(0), 101);
    skip(&mut tenant, 102);
    assert_eq!(finding(&tenant, &Current { version: "2", ..copy(0) }).standing, Done);
}

#[test]
fn stale_pods_of_the_restart_itself_are_rolled_again_only_if_the_copy_went_away_and_came_back() {
    let mut tenant = healthy(1);
    restart(&mut tenant, copy(1), 101);
    tenant.start(&db(), 0, 2, true, 102);
    assert_eq!(finding(&tenant, &copy(1)).standing, Rolling);
    assert_eq!(finding(&tenant, &Current { version: "3", ..copy(1) }).standing, Due);
}

#[test]
fn only_an_unready_stateful_pod_of_abandoned_content_from_before_the_restart_is_deleted() {
    let deleted = |kind, content, ready, created| {
        let (mut tenant, owner) = (Tenant::default(), owner(kind, "db"));
        tenant.deploy(&owner, 2);
        tenant.start(&owner, 1, content, ready, created);
        restart(&mut tenant, copy(2), 101);
        matches!(&plan(&[claim(&tenant, copy(2), 1)], 110)[..], [Action::Delete { pod, .. }] if pod == "db-1")
    };
    assert!(deleted("StatefulSet", 1, false, 90));
    assert!(!deleted("Deployment", 1, false, 90));
    assert!(!deleted("StatefulSet", 0, false, 90));
    assert!(!deleted("StatefulSet", 1, true, 90));
    assert!(!deleted("StatefulSet", 1, false, 105));
}

#[test]
fn a_restart_for_one_share_keeps_the_entry_of_another_that_has_no_say_just_now() {
    let mut tenant = healthy(1);
    tenant.pods.get_mut("db-0").unwrap().digests = [SHARE, "other"].map(|it| (it.into(), Some(digest(0)))).into();
    let other = Current { share: "other", ..copy(1) };
    restart(&mut tenant, other.clone(), 101);
    restart(&mut tenant, copy(1), 102);
    assert_eq!(plan(&[claim(&tenant, copy(1), 1), claim(&tenant, other, 1)], 103), []);
}
