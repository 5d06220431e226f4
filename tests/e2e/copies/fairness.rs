//! One Share's slow, refused, throttled or conflicting writes, and what they cost the others.

use podshare_sandbox::Gate;

use super::*;

#[test]
fn a_throttled_write_waits_as_long_as_it_is_asked_to_and_is_no_failure() {
    let (c, id) = (Cluster::shared(), unique("throttled"));
    let namespaces = members(&c, &id, 1);
    let status = json!({"code": 429, "reason": "TooManyRequests", "details": {"retryAfterSeconds": 2}});
    let gate = ok(Gate::start(&c.api, &id, Duration::ZERO, status));
    c.apply(share(&id, inline("1", group(&id))));

    let tries = eventually("a fourth try", || gate.arrivals(), |tries| tries.len() >= 4);
    assert!(tries.windows(2).all(|pair| pair[1] - pair[0] >= secs(2)), "{tries:?}");
    let share = c.wait_unready(&id, "Progressing");
    assert_eq!((&share["status"]["failed"], &condition(&share, "Stalled")["status"]), (&json!(0), &json!("False")));
    drop(gate);
    wait_data(&c, MAP, &namespaces[0], "env", json!({"A": "1"}));
}

#[test]
fn slow_writes_take_half_of_the_slots_and_leave_the_rest_to_other_shares() {
    let (c, id, other) = (Stage::new(&[]), unique("slow"), unique("other"));
    members(&c, &id, 50);
    let gate = ok(Gate::start(&c.api, &id, secs(29), Value::Null));
    c.apply(share(&id, inline("1", group(&id))));
    eventually("its writes", || gate.arrivals().len(), |writes| *writes >= 32);

    c.apply_ready(share(&other, inline_secret(group(&id))));
    // No slot comes free until the first write reaches its deadline.
    let arrivals = gate.arrivals();
    assert_eq!(arrivals.iter().filter(|at| **at < arrivals[0] + secs(10)).count(), 32);
}

#[test]
fn large_writes_that_fail_slowly_take_nothing_from_the_budget_of_other_shares() {
    for code in [403, 500] {
        let (c, id, other) = (Stage::new(&["--write-budget=1Mi"]), unique("failing"), unique("other"));
        members(&c, &id, 10);
        let gate = ok(Gate::start(&c.api, &id, secs(3), json!({"code": code, "message": "no"})));
        c.apply(share(&id, inline(&"x".repeat(200_000), group(&id))));
        eventually("all that its part allows", || gate.arrivals().len(), |writes| *writes >= 3);

        let large = json!({"resource": {"stringData": {"A": "x".repeat(50_000)}}});
        c.apply(share(&other, merged(inline_secret(group(&id)), large)));
        // A write that waited for the budget would take a minute.
        eventually_within(secs(45), "the copies", || holders(&c, SECRET, &other).len(), |copies| *copies == 10);
    }
}

#[test]
fn settled_conflicts_are_hardly_polled_and_one_that_is_removed_is_served() {
    let (c, id) = (Stage::new(&[]), unique("conflicts"));
    let namespaces = members(&c, &id, 60);
    namespaces.iter().for_each(|namespace| drop(c.create(config_map(namespace, "env", &[]))));
    c.apply(share(&id, inline("1", group(&id))));
    wait_counts(&c, &id, [60, 0, 60]);

    let is_look = |request: &&Value| text(&request["objectRef"]["namespace"]).starts_with(&id);
    let looks = || requests(&c).iter().filter(is_look).count();
    let in_a_second = || {
        let before = looks();
        std::thread::sleep(secs(1));
        looks() - before
    };
    eventually("the looks to settle", in_a_second, |looks| *looks <= 2);
    let settled = looks();
    std::thread::sleep(secs(12));
    assert!(looks() - settled < 40, "{} looks", looks() - settled);

    // Polling alone would take a minute to reach them all.
    namespaces.iter().for_each(|namespace| c.delete(MAP, namespace, "env"));
    eventually_within(secs(25), "the copies", || holders(&c, MAP, &id).len(), |copies| *copies == 60);
}

#[test]
fn a_flood_of_edits_merges_into_a_few_revisions_and_versions() {
    let (c, id) = (Cluster::shared(), unique("flood"));
    let (namespaces, start) = (members(&c, &id, 1), std::time::Instant::now());
    let versioned = |value: usize| merged(inline(&value.to_string(), group(&id)), "copy: {versioned: true}");
    for value in 0..=60 {
        c.apply(share(&id, versioned(value)));
        std::thread::sleep(Duration::from_millis(60));
    }
    let revisions = c.wait_ready(&id)["status"]["revision"].as_u64().unwrap();
    assert_eq!(c.data(MAP, &namespaces[0], "env")["A"], "60");
    assert!(revisions <= 11 + start.elapsed().as_secs() / 3, "{revisions} revisions in {:?}", start.elapsed());
    assert!(holders(&c, MAP, &id).len() as u64 <= revisions + 1);
}

#[test]
fn while_an_edit_waits_other_fields_apply_a_resume_lets_nothing_out_and_undo_undoes_that_edit() {
    let (c, id) = (Stage::new(&["--write-budget=200Ki"]), unique("waiting"));
    let (home, namespace) = (c.namespace("home", &[]), members(&c, &id, 1).remove(0));
    let edit =
        |value: &str, padding: usize| c.apply(config_map(&home, "it", &[("A", value), ("B", &"x".repeat(padding))]));
    edit("old", 0);
    c.apply_ready(share(&id, following(MAP, &home, "it", group(&id))));
    edit("good", 0);
    wait_revision(&c, &id, 2);
    amend(&c, &id, "rollout: {paused: true}");
    edit("bad", 0);
    c.wait_share(&id, |share| share["status"]["revision"] == 3);
    edit("corrected", 300_000);
    c.wait_unready(&id, "Postponed");

    let excluded = format!("{id}-excluded");
    amend(&c, &id, json!({"rollout": null, "targets": {"excludedNamespaces": {"list": [{"name": excluded}]}}}));
    c.wait_unready(&id, "Postponed");
    c.namespace_named(&excluded, &[("group", &id)]);
    let state = || (c.data(MAP, &namespace, "it")["A"].clone(), c.exists(MAP, &excluded, "it"));
    assert_eq!(stays("the copies", QUIET, state), (json!("good"), false));

    amend(&c, &id, "rollout: {pinnedRevision: 1}");
    c.wait_share(&id, |share| share["status"]["rollout"]["revision"] == 1 && share["status"]["succeeded"] == 1);
    assert_eq!(state().0, "old");
    amend(&c, &id, "rollout: {pinnedRevision: 3}");
    c.wait_share(&id, |it| it["status"]["rollout"]["revision"] == 3 && it["status"]["rollout"]["phase"] == "Complete");
    amend(&c, &id, "rollout: null");
    c.wait_unready(&id, "Postponed");
    assert_has(&c.podshare(&["rollout", "undo", &id]).stdout, &["pinned to revision 3"]);
}
