//! Large content, of which the syncer keeps only an outline between writes.

use podshare_sandbox::Gate;

use super::*;

fn large(letter: &str) -> String {
    letter.repeat(50_000)
}

#[test]
fn large_values_reach_new_namespaces_repairs_and_new_overlays_whole_also_after_a_restart() {
    let (c, id) = (Stage::new(&[]), unique("large"));
    let (home, first) = (c.namespace("home", &[]), members(&c, &id, 1).remove(0));
    c.create(secret(&home, "it", &[("A", &large("a")), ("B", "1")]));
    c.create(secret(&home, "more", &[("B", &large("2"))]));
    let overlay = json!({"selector": {"matchLabels": {"more": "yes"}}, "from": {"namespace": home, "name": "more"}});
    let checked = json!({"overlays": [overlay], "validations": [{"key": "A", "pattern": "[ab]+"}, {"key": "B", "pattern": "[0-9]+"}]});
    c.apply_ready(share(&id, merged(following(SECRET, &home, "it", group(&id)), checked)));
    let copy = wait_data(&c, SECRET, &first, "it", json!({"A": large("a"), "B": "1"}));

    c.while_down(|| {});
    let second = c.namespace("more", &[("group", &id), ("more", "yes")]);
    wait_data(&c, SECRET, &second, "it", json!({"A": large("a"), "B": large("2")}));
    assert_eq!(wait_counts(&c, &id, [2, 2, 0])["status"]["revision"], 1);
    assert_untouched(&c, SECRET, &copy);
    c.delete(SECRET, &first, "it");
    wait_data(&c, SECRET, &first, "it", json!({"A": large("a"), "B": "1"}));

    c.apply(secret(&home, "more", &[("B", &large("x"))]));
    c.wait_unready(&id, "InvalidContent");
    c.apply(secret(&home, "more", &[("B", &large("3"))]));
    wait_data(&c, SECRET, &second, "it", json!({"A": large("a"), "B": large("3")}));
}

#[test]
fn a_large_revision_that_is_deleted_is_made_again_when_a_write_needs_it() {
    let (c, id) = (Cluster::shared(), unique("lost"));
    let home = c.namespace("home", &[]);
    members(&c, &id, 1);
    c.create(config_map(&home, "it", &[("A", &large("a"))]));
    let share = c.apply_ready(share(&id, following(MAP, &home, "it", group(&id))));
    c.delete(SECRET, NAMESPACE, &format!("podshare-{}-1-0", uid(&share)));

    let late = c.namespace("late", &[("group", &id)]);
    wait_data(&c, MAP, &late, "it", json!({"A": large("a")}));
    wait_revision(&c, &id, 2);
}

#[test]
fn a_rollout_that_loses_one_of_its_revisions_does_not_get_past_its_wave() {
    let c = Cluster::shared();
    for lost in [1, 2] {
        let (id, home) = (unique("trial"), c.namespace("home", &[]));
        let [canary, production] = members(&c, &id, 2).try_into().unwrap();
        c.label_namespace(&canary, "ring", Some("canary"));
        c.create(config_map(&home, "it", &[("A", &large("a"))]));
        let share = c.apply_ready(share(&id, merged(following(MAP, &home, "it", group(&id)), MANUAL_CANARY)));
        c.apply(config_map(&home, "it", &[("A", &large("b"))]));
        c.wait_unready(&id, "AwaitingApproval");

        c.delete(SECRET, NAMESPACE, &format!("podshare-{}-{lost}-0", uid(&share)));
        [&canary, &production].iter().for_each(|namespace| c.delete(MAP, namespace, "it"));
        wait_data(&c, MAP, &canary, "it", json!({"A": large("b")}));
        c.wait_share(&id, |it| match lost {
            1 => it["status"]["failures"][0]["reason"] == "AwaitingWave",
            _ => it["status"]["revision"] == 3 && it["status"]["rollout"]["phase"] == "AwaitingApproval",
        });
        assert!(!stays("production", QUIET, || c.data(MAP, &production, "it")["A"] == large("b")));
    }
}

#[test]
fn a_large_revision_that_cannot_be_stored_is_tried_less_and_less_often() {
    let (c, id) = (Stage::new(&[]), unique("unstored"));
    let home = c.namespace("home", &[]);
    c.create(config_map(&home, "it", &[("A", &large("a"))]));
    c.apply_ready(share(&id, following(MAP, &home, "it", group(&id))));
    let gate = ok(Gate::before(&c.api, ("podshare.dev/revision-of-name", &id), Duration::ZERO, json!({"code": 403})));
    c.apply(config_map(&home, "it", &[("A", &large("b"))]));
    c.wait_unready(&id, "RevisionFailed");

    let before = gate.arrivals().len();
    std::thread::sleep(secs(5));
    assert!(gate.arrivals().len() - before <= 10, "{} writes", gate.arrivals().len() - before);
}
