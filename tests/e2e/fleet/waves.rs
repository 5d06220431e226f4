//! Waves over clusters: `eu` is the canary, `us` the main one, and the hub itself the rest.

use std::time::Instant;

use super::*;
use crate::change::kubelet::{Fate, Kubelet};

fn waves(canary: Value) -> Value {
    let wave =
        |name: &str, site: &str| json!({"name": name, "soak": "0s", "selector": {"matchLabels": {"site": site}}});
    json!({"rollout": {"waves": [merged(wave("canary", "eu"), canary), merged(wave("main", "us"), "approval: Manual")]}})
}

fn settled(prefix: &str, spec: &Value) -> Fleet {
    let f = Fleet::new(prefix);
    f.register_both();
    f.register_hub();
    f.declare("a", spec);
    f.wait(|it| it["status"]["succeeded"] == 3 && it["status"]["rollout"]["phase"] == "Complete");
    f
}

/// Deletes the FleetShare, and leaves the members as they are.
fn orphan(f: &Fleet, keeps_revisions: bool) {
    let revisions = format!("podshare.dev/revision-of={}", uid(&f.hub.get("FleetShare", "", &f.name)));
    f.hub.delete_with("FleetShare", "", &f.name, Propagation::Orphan);
    f.hub.wait_gone("FleetShare", "", &f.name);
    for secret in f.hub.list("Secret", NAMESPACE, &revisions).iter().filter(|_| !keeps_revisions) {
        f.hub.delete("Secret", NAMESPACE, name(secret));
    }
}

fn values(f: &Fleet) -> [Value; 3] {
    [f.eu, f.us, f.hub].map(|cluster| f.value(cluster))
}

#[test]
fn a_change_goes_wave_by_wave_and_an_earlier_ready_passes_none() {
    let spec = waves(json!({"soak": "2s"}));
    let f = settled("waves", &spec);
    let first = f.eu.share(&f.name);

    ok(f.eu.syncer().freeze());
    f.declare("b", &spec);
    let sent = f.eu.wait("Share", "", &f.name, |it| it["spec"] != first["spec"]);
    assert_eq!(condition(&sent, "Ready")["status"], "True", "the member's status is the old one");
    let waiting = f.wait(|it| entry(it, "eu")["revision"] == 2);
    assert_has(text(&entry(&waiting, "eu")["message"]), &["has not reported", "check that it runs"]);
    assert_eq!(stays("the copies", secs(4), || values(&f)), ["a"; 3]);

    let thawed = Instant::now();
    ok(f.eu.syncer().thaw());
    f.wait_value(f.us, "b");
    assert!(thawed.elapsed() >= secs(2), "the canary did not soak");
    let waiting = f.wait(|it| it["status"]["rollout"]["phase"] == "AwaitingApproval");
    assert_eq!(values(&f), ["b", "b", "a"]);
    assert_eq!(entry(&waiting, "hub"), &json!({"name": "hub", "ready": true, "revision": 1}));

    f.hub.patch("FleetShare", "", &f.name, "metadata: {annotations: {podshare.dev/approve: 2/main}}");
    f.wait_ready(3);
    assert_eq!(values(&f), ["b"; 3]);
}

#[test]
fn a_bad_change_stops_at_the_canary_and_is_rolled_back() {
    let f = settled("bad", &waves(json!({})));
    let (first, others) = (f.eu.share(&f.name), [f.us, f.hub].map(|it| it.share(&f.name)["spec"].clone()));
    let bad = "
        share: {overlays: [{template: {ZONE: '{{namespace.labels.absent}}'}}]}
        rollout: {progressDeadline: 3s}";
    let bad = merged(waves(json!({})), bad);

    f.declare("b", &bad);
    assert_has(&f.wait_failure("eu", "ShareStalled"), &["LabelMissing", "absent"]);
    let halted = f.wait(|it| it["status"]["rollout"]["phase"] == "Halted");
    assert_has(text(&halted["status"]["rollout"]["message"]), &["wave canary", "eu: "]);

    f.declare("c", merged(bad, "rollout: {onFailure: Rollback}"));
    f.wait(|it| it["status"]["rollout"]["phase"] == "RolledBack" && entry(it, "eu")["ready"] == true);
    assert_eq!(f.eu.share(&f.name)["spec"], first["spec"]);
    assert_eq!([f.us, f.hub].map(|it| it.share(&f.name)["spec"].clone()), others);
    assert!([f.us, f.hub].iter().all(|it| it.share(&f.name)["metadata"]["generation"] == 1));
    assert_eq!(values(&f), ["a"; 3]);
}

#[test]
fn a_canary_that_holds_only_a_conflict_proves_nothing() {
    let f = settled("unproved", &waves(json!({})));
    f.eu.patch("Share", "", &f.name, "metadata: {labels: {podshare.dev/fleet-share: null}}");
    f.wait_failure("eu", "Conflict");
    f.declare("b", waves(json!({})));
    let halted = f.wait(|it| it["status"]["rollout"]["phase"] == "Halted");
    assert_has(text(&halted["status"]["rollout"]["message"]), &["wave canary has no target"]);
    assert_eq!(values(&f), ["a"; 3]);
}

#[test]
fn a_later_cluster_keeps_the_injection_and_the_targets_of_its_revision_also_over_a_restore() {
    let spec = merged(waves(json!({"approval": "Manual"})), "share: {resource: {data: {SECRET: s}}}");
    let f = settled("whole", &spec);
    let new = f.us.namespace("new", &[]);
    let edit = json!({"share": {"copy": {"name": "public", "keys": [{"key": "VALUE"}]}, "targets": only(&[&new]), "validations": [{"key": "VALUE"}]}});
    let edit = merged(spec, edit);
    f.eu.namespace_named(&new, &[]);
    f.declare("a", &edit);
    let check = || {
        f.wait(|it| it["status"]["rollout"]["phase"] == "AwaitingApproval");
        assert_eq!([injected(f.eu, &f.name), injected(f.us, &f.name)], ["public", "env"]);
        assert_eq!(
            stays("the new target", secs(2), || f.us.list("ConfigMap", &new, "podshare.dev/share")),
            [Value::Null; 0]
        );
    };
    check();

    orphan(&f, false);
    f.declare("a", &edit);
    check();

    f.declare("", &edit);
    f.wait(|it| condition(it, "Ready")["reason"] == "InvalidContent");
    assert_eq!(f.eu.data("ConfigMap", &new, "public"), json!({"VALUE": "a"}));
}

#[test]
fn a_restore_without_revisions_guards_a_cluster_that_the_hub_cannot_see_yet() {
    let hide: [fn(&Fleet); 2] = [
        |f| ["eu", "us", "hub"].iter().for_each(|name| f.unregister(name)),
        |f| {
            f.unregister("hub");
            f.register_at("us", f.us.api.url(), &with_token(f.us, "expired"));
        },
    ];
    for hide in hide {
        let spec = waves(json!({"approval": "Manual"}));
        let f = settled("unseen", &spec);
        f.declare("b", &spec);
        f.wait(|it| it["status"]["rollout"]["phase"] == "AwaitingApproval");
        hide(&f);
        f.wait(|it| entry(it, "hub").is_null() && entry(it, "us")["ready"] != true);
        orphan(&f, false);
        f.declare("b", &spec);
        f.wait(|it| it["status"]["rollout"].is_object());
        f.register_both();
        f.wait(|it| text(&entry(it, "us")["message"]).contains("keeps") && entry(it, "eu")["ready"] == true);
        assert_eq!(stays("the values", secs(1), || values(&f)), ["b", "a", "a"]);
    }
}

#[test]
fn a_rollback_passes_a_validation_that_came_with_the_edit_and_a_restore_holds_back_only_revisions() {
    let spec = waves(json!({"approval": "Manual"}));
    let f = settled("back", &spec);
    let edit = merged(spec, "share: {resource: {data: {NEW: x}}, validations: [{key: NEW}]}");
    f.declare("b", &edit);
    f.wait(|it| it["status"]["rollout"]["phase"] == "AwaitingApproval");
    orphan(&f, true);
    let edit = merged(edit, "share: {copy: {labels: {edited: later}}}");
    f.declare("b", &edit);
    f.us.wait("ConfigMap", &f.name, "env", |copy| copy["metadata"]["labels"]["edited"] == "later");
    f.wait(|it| entry(it, "us")["ready"] == true);

    f.declare("b", merged(edit, "rollout: {pinnedRevision: 1}"));
    eventually_eq("the values", ["a"; 3], || values(&f));
}

/// A Deployment in each member, and the kubelets that run them.
fn deploy(f: &Fleet) -> [Kubelet; 2] {
    [f.eu, f.us].map(|member| {
        eventually_eq("the injection", "env", || injected(member, &f.name));
        member.create(workload("Deployment", &f.name, "web"));
        let kubelet = Kubelet::start(Client::clone(member), "env".into());
        kubelet.serve(&f.name);
        member.wait("Deployment", &f.name, "web", |it| it["status"]["readyReplicas"] == 1);
        kubelet
    })
}

#[test]
fn a_cluster_whose_pods_crash_during_the_hubs_soak_keeps_the_revision_from_the_next() {
    let restarting =
        |soak: &str| merged(waves(json!({"soak": soak})), "share: {rollout: {restart: true, settle: 500ms}}");
    let f = settled("late", &restarting("1h"));
    let [eu, _us] = deploy(&f);
    f.wait(|it| it["status"]["consumers"]["total"] == 2 && condition(it, "PodsUpToDate")["status"] == "True");
    f.declare("b", restarting("1h"));
    let soaking = f.wait(|it| it["status"]["rollout"]["reason"] == "Soaking");
    assert_eq!(soaking["status"]["consumers"], json!({"total": 2, "outdated": 1, "unhealthy": 0}));
    eu.set(&f.name, "web", Fate::Crash);
    f.wait(|it| {
        text(&it["status"]["rollout"]["message"]).contains("a workload in eu")
            && it["status"]["consumers"]["unhealthy"] == 1
    });

    // An edit that changes nothing for the workload does not excuse it.
    f.declare(
        "b",
        merged(restarting("0s"), "share: {overlays: [{selector: {matchLabels: {is: nowhere}}, data: {A: b}}]}"),
    );
    f.wait(|it| {
        it["status"]["rollout"]["revision"] == 3
            && text(&it["status"]["rollout"]["message"]).contains("a workload in eu")
    });
    f.declare("b", restarting("1h"));
    f.wait(|it| {
        it["status"]["rollout"]["revision"] == 4
            && text(&it["status"]["rollout"]["message"]).contains("a workload in eu")
    });

    // Neither hiding the crash nor taking the waves out is a way on.
    f.eu.patch("Deployment", &f.name, "web", "spec: {replicas: 0}");
    for spec in [restarting("0s"), merged(restarting("0s"), "rollout: null")] {
        f.declare("b", spec);
        assert_eq!(stays("the copies", secs(3), || values(&f)), ["b", "a", "a"]);
    }
    f.declare("c", restarting("1s"));
    f.wait(|it| it["status"]["rollout"]["reason"] == "Unproven");
    eu.set(&f.name, "web", Fate::Released);
    f.eu.patch("Deployment", &f.name, "web", "spec: {replicas: 1}");
    f.wait_value(f.us, "c");
}

#[test]
fn members_that_restart_nothing_give_no_proof() {
    let f = settled("idle", &waves(json!({})));
    let _kubelets = deploy(&f);
    f.wait(|it| it["status"]["consumers"]["total"] == 2);
    f.declare("b", waves(json!({})));
    f.wait(|it| it["status"]["rollout"]["reason"] == "Unproven");
    let status = f.hub.podshare(&["rollout", "status", &format!("fleetshare/{}", f.name), "--pods", "--watch=false"]);
    assert_has(&status.exited(1), &["a workload in eu is behind"]);
    assert_eq!(values(&f), ["b", "a", "a"]);
    f.eu.podshare(&["rollout", "restart", &f.name]).ok();
    f.wait_value(f.us, "b");
}

#[test]
fn a_canary_cluster_gives_no_proof_of_an_overlay_for_another() {
    let overlay = |sites: &[&str]| {
        let selector = json!({"matchExpressions": [{"key": "site", "operator": "In", "values": sites}]});
        let canary = json!({"name": "canary", "soak": "0s", "selector": {"matchLabels": {"site": "eu"}}});
        let spec =
            json!({"rollout": {"waves": [canary]}, "overlays": [{"selector": selector, "data": {"URL": "new"}}]});
        merged(spec, "share: {rollout: {restart: true, settle: 500ms}}")
    };
    let f = settled("overlay", &overlay(&["nowhere"]));
    let _kubelets = deploy(&f);
    f.wait(|it| it["status"]["consumers"]["total"] == 2);
    f.declare("b", overlay(&["us"]));
    f.wait(|it| text(&it["status"]["rollout"]["message"]).contains("with URL as the last wave gets it"));
    assert_eq!(stays("the copies", secs(3), || values(&f)), ["b", "a", "a"]);
    f.declare("c", overlay(&["eu", "us"]));
    f.wait_value(f.us, "c");
}

#[test]
fn a_member_that_is_too_old_for_a_field_keeps_its_share() {
    let f = settled("old", &json!({}));
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rollout/properties/maxUnhealthy";
    let crd = || f.eu.get("CustomResourceDefinition", "", "shares.podshare.dev");
    let patch = |operation: Value| {
        f.eu.kubectl(&["patch", "crd", "shares.podshare.dev", "--type=json", "-p", &json!([operation]).to_string()])
            .ok()
    };
    let (schema, before) = (crd().pointer(field).unwrap().clone(), f.eu.share(&f.name));
    patch(json!({"op": "remove", "path": field}));
    let probe = merged(share("probe", before["spec"].clone()), "spec: {rollout: {maxUnhealthy: 1}}");
    let knows = || {
        run_with_input(f.eu.command("kubectl").args(["create", "--dry-run=server", "-f-"]), probe.to_string()).code == 0
    };
    eventually_eq("the old CRD", false, knows);

    f.declare("b", "share: {rollout: {maxUnhealthy: 1}}");
    let message = f.wait_failure("eu", "SpecChanged");
    let after = f.eu.share(&f.name);
    patch(json!({"op": "add", "path": field, "value": schema}));
    assert_has(&message, &["maxUnhealthy", "upgrade"]);
    assert_eq!(after["spec"], before["spec"]);
    f.wait_value(f.eu, "b");
}
