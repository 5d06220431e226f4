//! A member that does not answer, and a hub that is down.

use super::*;

#[test]
fn a_frozen_member_delays_no_other_breaks_its_soak_and_holds_a_deletion_until_it_is_unregistered() {
    let f = Fleet::new("frozen");
    let spec =
        "rollout: {waves: [{name: both, selector: {matchExpressions: [{key: site, operator: Exists}]}, soak: 1h}]}";
    f.register_both();
    f.declare("a", spec);
    f.wait_ready(2);
    f.declare("b", spec);
    f.wait(|it| it["status"]["rollout"]["reason"] == "Soaking");

    ok(f.eu.control_plane().api_server().freeze());
    assert_has(&f.wait_failure("eu", "Unreachable"), &["did not answer", "Secret argocd/cluster-eu"]);
    f.wait(|it| it["status"]["rollout"]["reason"] == "Unhealthy");
    f.declare("c", spec);
    f.wait_value(f.us, "c");

    f.hub.delete("FleetShare", "", &f.name);
    f.us.wait_gone("Share", "", &f.name);
    let waiting = f.wait(|it| condition(it, "Ready")["reason"] == "DeletionWaiting" && entry(it, "us").is_null());
    assert_has(text(&condition(&waiting, "Ready")["message"]), &["waits for eu;", "delete the Secret"]);
    f.unregister("eu");
    f.hub.wait_gone("FleetShare", "", &f.name);
    ok(f.eu.control_plane().api_server().thaw());
    assert_eq!(f.value(f.eu), "b");
}

#[test]
fn members_work_while_the_hub_is_down_and_one_that_is_frozen_at_its_start_catches_up() {
    let f = Fleet::new("down");
    f.register_both();
    f.declare("a", "{}");
    f.wait_ready(2);

    f.while_hub_is_down(|| {
        for member in [f.eu, f.us] {
            let namespace = member.namespace("new", &[INJECT, ("test", &f.name)]);
            eventually_eq("a new Pod's envFrom", "env", || injected(member, &namespace));
            eventually_eq("the copy", json!({"VALUE": "a"}), || member.data("ConfigMap", &namespace, "env"));
        }
        ok(f.eu.control_plane().api_server().freeze());
        f.declare("b", "{}");
    });
    f.wait_value(f.us, "b");
    f.wait_failure("eu", "Unreachable");
    assert_eq!(entry(&f.wait(|_| true), "eu")["revision"], 1, "what it was last known to hold");

    ok(f.eu.control_plane().api_server().thaw());
    f.wait_ready(2);
    assert_eq!(f.value(f.eu), "b");
}

#[test]
fn a_restarted_hub_writes_nothing_to_a_settled_member() {
    let f = Fleet::new("settled");
    f.register("eu", f.eu);
    f.declare("a", "share: {overlays: [{data: {MORE: b}}], rollout: {settle: 90s}}");
    f.wait(|it| it["status"]["succeeded"] == 1 && it["status"]["rollout"]["phase"] == "Complete");
    let held = || (f.eu.share(&f.name), f.contents(f.eu, "ConfigMap"));
    let before = held();
    f.while_hub_is_down(|| {});
    let connected = || ok(f.hub.syncer().metric("podshare_fleet_members", &[r#"state="connected""#]));
    eventually_eq("the connected members", 1.0, connected);
    assert_eq!(stays("the member's Share and content", secs(2), held), before);
}
