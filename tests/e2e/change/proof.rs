//! A wave passes on proof, and remembers what crashed in it. Each bad revision is followed by a good one that completes.

use super::consumers::naming;
use super::kubelet::Fate;
use super::rig::{App, QUIET, Rig, wave};
use crate::harness::*;

/// A canary with this soak, and more of a rollout merged in.
fn canary(soak: &str, more: impl Manifest) -> Value {
    let rollout = json!({"restart": true, "settle": "500ms", "waves": [wave("canary", json!({"soak": soak}))]});
    json!({"rollout": merged(rollout, more)})
}

/// The canary's and production's Deployments, of two Pods each.
fn apps<'a>(rig: &'a Rig<'a>) -> [App<'a>; 2] {
    ["canary", "prod"].map(|ring| rig.deploy("Deployment", &rig.namespace(ring), "web", "spec: {replicas: 2}"))
}

/// Asserts that the revision does not reach production, and that the next, good one does.
#[track_caller]
fn only_the_next_passes(rig: &Rig<'_>, prod: &App<'_>, stable: &str) {
    assert_eq!(stays("production", QUIET + secs(1), || rig.value(&prod.namespace)), stable);
    rig.set("good");
    rig.wait_value(&prod.namespace, "good");
    rig.wait_rollout("phase: Complete");
}

#[test]
fn a_pod_that_is_only_starting_is_no_excuse() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, canary("1s", "{}"));
    let [web, prod] = apps(&rig);
    web.set(Fate::Start);
    web.scale(3);
    web.wait_pods(3);
    rig.set("crash");
    rig.wait_message("it has failed");
    web.release();
    only_the_next_passes(&rig, &prod, "one");
}

#[test]
fn nothing_that_is_done_to_a_crashing_canary_clears_its_failure() {
    let c = Cluster::shared();
    let escapes: [fn(&Rig<'_>, &App<'_>); 8] = [
        |_, web| web.patch("spec: {paused: true}"),
        |_, web| web.patch("metadata: {annotations: {podshare.dev/restart: disabled}}"),
        |_, web| web.scale(0),
        |rig, web| rig.c.delete("Deployment", &web.namespace, "web"),
        |rig, web| {
            web.scale(0);
            rig.edit("rollout: {pinnedRevision: 1}");
            rig.c.wait_ready(&rig.name);
            rig.edit("rollout: {pinnedRevision: null}");
        },
        |rig, _| rig.edit("rollout: null"),
        |rig, _| rig.edit("rollout: {waves: null}"),
        |rig, _| {
            rig.edit(
                "rollout: {waves: [{name: canary, selector: {matchExpressions: [{key: ring, operator: Exists}]}}]}",
            )
        },
    ];
    let escape = |escape: fn(&Rig<'_>, &App<'_>)| {
        let rig = Rig::new(&c, canary("1s", "{}"));
        let [web, prod] = apps(&rig);
        let other = rig.deploy("Deployment", &web.namespace, "other", "{}");
        web.crash_alone_on("two", &other);
        escape(&rig, &web);
        assert_eq!(stays("production", QUIET + secs(1), || rig.value(&prod.namespace)), "one");
        web.release();
        rig.edit(merged(canary("1s", "{}"), "resource: {data: {VALUE: good}}"));
        rig.wait_value(&prod.namespace, "good");
    };
    std::thread::scope(|scope| escapes.into_iter().for_each(|it| drop(scope.spawn(move || escape(it)))));
}

#[test]
fn what_an_earlier_revision_broke_after_it_completed_is_no_excuse() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, canary("1s", "{}"));
    let [web, prod] = apps(&rig);
    rig.set("two");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    web.hold();
    rig.wait_consumers(2, 0, 1);
    rig.set("crash");
    web.wait_read("crash");
    rig.wait_message("it has failed");
    web.release();
    only_the_next_passes(&rig, &prod, "two");
}

#[test]
fn a_crash_through_a_mounted_file_counts_also_against_a_revision_that_follows_within_settle() {
    let c = Cluster::shared();
    let rig =
        Rig::new(&c, merged(canary("1s", "settle: 1h"), "inject: {envFrom: null, volume: {mountPath: /etc/app}}"));
    let [web, prod] = apps(&rig);
    rig.set("crash");
    rig.wait_message("it has failed");
    rig.set("crash again");
    web.wait_read("crash again");
    rig.edit("rollout: {settle: 500ms}");
    eventually_eq("the restarts", 1, || web.restarts());
    rig.wait_message("it has failed");
    only_the_next_passes(&rig, &prod, "one");
}

#[test]
fn a_canary_that_crashes_after_it_was_ready_fails_within_the_default_soak() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, json!({"waves": [wave("canary", "soak: null")]}));
    let [web, prod] = apps(&rig);
    rig.set("two");
    rig.wait_message("must stay healthy for 60s");
    assert_eq!(stays("production", QUIET, || rig.value(&prod.namespace)), "one");
    web.hold();
    rig.wait_message("it has failed");
    web.release();
    rig.edit(canary("1s", "{}"));
    rig.wait_rollout("{phase: Complete, revision: 2}");
}

#[test]
fn without_restarts_a_wave_is_unproven_until_a_pod_has_run_on_the_revision() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, canary("1s", "restart: false"));
    let [web, prod] = apps(&rig);
    rig.set("crash");
    rig.wait_rollout("{phase: AwaitingApproval, reason: Unproven, revision: 2}");
    rig.wait_event("Normal AwaitingApproval: no workload has run ready on revision 2");
    rig.wait_consumers(2, 2, 0);
    web.scale(3);
    rig.wait_message("it has failed");
    web.scale(2);
    web.wait_running("one");
    rig.set("good");
    rig.wait_rollout("{reason: Unproven, revision: 3}");
    assert_eq!(rig.value(&prod.namespace), "one");
    web.scale(3);
    rig.wait_rollout("{phase: Complete, revision: 3}");
}

#[test]
fn without_restarts_a_crash_through_a_mounted_file_fails_the_wave() {
    let c = Cluster::shared();
    let rig =
        Rig::new(&c, merged(canary("1s", "restart: false"), "inject: {envFrom: null, volume: {mountPath: /etc/app}}"));
    let [web, prod] = apps(&rig);
    rig.set("crash");
    rig.wait_message("it has failed");
    assert_eq!(rig.value(&prod.namespace), "one");
    rig.set("good");
    web.wait_running("good");
    c.podshare(&["rollout", "restart", &rig.name]).ok();
    rig.wait_rollout("{phase: Complete, revision: 3}");
}

#[test]
fn an_overlay_that_only_production_gets_is_unproven_until_it_is_approved() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, canary("1s", json!({"waves": [wave("canary", "{}"), wave("staging", "{}")]})));
    let ([_web, prod], _staging) = (apps(&rig), rig.namespace("staging"));
    rig.edit("overlays: [{selector: {matchLabels: {ring: prod}}, data: {VALUE: special}}]");
    rig.wait_rollout("{phase: AwaitingApproval, reason: Unproven, wave: staging}");
    assert_has(&c.podshare(&["rollout", "status", &rig.name, "--watch=false"]).exited(1), &["Unproven", "unproven"]);
    rig.edit(canary("1s", "{}"));
    rig.wait_rollout("{reason: Unproven, wave: canary}");
    assert_eq!(rig.value(&prod.namespace), "one", "removing the wave that waits is no way past it");
    c.podshare(&["rollout", "approve", &rig.name]).ok();
    prod.wait_running("special");
    rig.wait_rollout("phase: Complete");
}

#[test]
fn an_earlier_approval_does_not_cover_the_removal_of_a_wave() {
    let c = Cluster::shared();
    let gate = wave("canary", "{soak: 1s, approval: Manual}");
    let rollout = json!({"restart": true, "settle": "500ms", "waves": [gate, wave("staging", "soak: 1s")]});
    let rig = Rig::new(&c, json!({"rollout": rollout}));
    let [_canary, _staging, prod] = ["canary", "staging", "prod"].map(|ring| rig.web(&rig.namespace(ring)));
    rig.edit("overlays: [{selector: {matchLabels: {ring: prod}}, data: {VALUE: special}}]");
    rig.wait_rollout("{phase: AwaitingApproval, wave: canary}");
    c.podshare(&["rollout", "approve", &rig.name]).ok();
    rig.wait_rollout("{reason: Unproven, wave: staging}");
    rig.edit(json!({"rollout": {"waves": [gate]}}));
    rig.wait_message("wave staging was removed");
    assert_eq!(stays("production", QUIET + secs(1), || rig.value(&prod.namespace)), "one");
    c.podshare(&["rollout", "approve", &rig.name]).ok();
    prod.wait_running("special");
}

#[test]
fn a_workload_that_reads_the_source_itself_gives_no_proof() {
    let c = Cluster::shared();
    let (rig, home) = Rig::following(&c, "rollout: {restart: true, settle: 500ms}");
    for (label, value) in [INJECT, ("rig", &rig.name), ("ring", "canary")] {
        c.label_namespace(&home, label, Some(value));
    }
    rig.kubelet.serve(&home);
    let _beside = rig.deploy("Deployment", &home, "web", naming(&rig.name));
    let (canary_namespace, prod) = (rig.namespace("canary"), rig.web(&rig.namespace("prod")));
    rig.edit(merged(canary("1s", "{}"), "overlays: [{data: {VALUE: special}}]"));
    rig.wait_rollout("{reason: Unproven, revision: 3}");
    assert_eq!(stays("production", QUIET + secs(1), || rig.value(&prod.namespace)), "one");
    rig.web(&canary_namespace);
    prod.wait_running("special");
}

#[test]
fn proof_of_one_key_is_none_of_another_that_an_overlay_kept_from_the_canary() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, canary("1s", "{}"));
    let [web, prod] = apps(&rig);
    let overlay = |rings: &[&str], data: Value| json!({"selector": {"matchExpressions": [{"key": "ring", "operator": "In", "values": rings}]}, "data": data});
    let is_unproven = |revision: u64, key: &str| {
        rig.wait_rollout(&format!("{{reason: Unproven, revision: {revision}}}"));
        rig.wait_message(&format!("with {key} as the last wave gets it"));
    };

    // Production's overlay does not ride along with a later edit that the canary proves.
    rig.edit(json!({"overlays": [overlay(&["prod"], json!({"URL": "typo"}))]}));
    is_unproven(2, "URL");
    rig.set("two");
    web.wait_running("two");
    is_unproven(3, "URL");
    assert_eq!(stays("production", QUIET + secs(1), || rig.value(&prod.namespace)), "one");
    rig.edit(json!({"overlays": [overlay(&["canary", "prod"], json!({"URL": "right"}))]}));
    rig.wait_rollout("{phase: Complete, revision: 4}");

    // Nor does a value that the canary's own overlay hides from it.
    let both = overlay(&["canary", "prod"], json!({"URL": "right"}));
    rig.edit(json!({"rollout": {"paused": true}, "overlays": [both, overlay(&["canary"], json!({"VALUE": "own"}))]}));
    rig.wait_rollout("phase: Paused");
    rig.set("crash");
    rig.edit("rollout: {paused: false}");
    web.wait_running("own");
    is_unproven(6, "VALUE");
    assert_eq!(stays("production", QUIET + secs(1), || rig.value(&prod.namespace)), "two");
}

#[test]
fn scaling_neither_breaks_a_soak_nor_holds_up_the_last_wave() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, canary("4s", "onFailure: Rollback"));
    let [web, prod] = apps(&rig);
    let other = rig.deploy("Deployment", &prod.namespace, "other", "{}");
    rig.set("two");
    let soak = rig.wait_rollout("reason: Soaking")["rollout"]["progress"]["healthySince"].clone();
    // These Pods start for ever.
    web.set(Fate::Start);
    other.set(Fate::Start);
    web.scale(3);
    web.wait_pods(3);
    let rollout = c.share(&rig.name)["status"]["rollout"].take();
    assert!(rollout["wave"] == "rest" || rollout["progress"]["healthySince"] == soak, "{rollout}");
    prod.wait_running("two");
    rig.wait_message(&format!("Deployment other in {} is not ready", prod.namespace));
    prod.set(Fate::Start);
    prod.scale(3);
    prod.wait_pods(3);
    other.release();
    rig.wait_rollout("{phase: Complete, revision: 2}");
    rig.wait_consumers(3, 0, 0);
}

#[test]
fn max_unhealthy_lets_that_many_fail_in_each_wave_and_no_more() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, canary("1s", "maxUnhealthy: 1"));
    let [web, prod] = apps(&rig);
    let others = ["a", "b"].map(|name| rig.deploy("Deployment", &web.namespace, name, "{}"));
    let failing = [&others[0], &others[1], &prod];
    failing.iter().for_each(|app| app.set(Fate::Start));
    rig.set("two");
    for app in &others {
        app.wait_read("two");
        app.set(Fate::Crash);
    }
    rig.wait_message("it has failed, and 1 more");
    assert_eq!(stays("production", QUIET, || rig.value(&prod.namespace)), "one");
    others[1].release();
    prod.wait_read("two");
    prod.set(Fate::Crash);
    rig.wait_rollout("{phase: Complete, revision: 2}");
    rig.wait_consumers(4, 2, 2);
}

#[test]
fn a_canary_with_its_own_value_for_a_variable_proves_nothing_of_the_shares() {
    let c = Cluster::shared();
    let env = |own: &str, other: &str| json!({"inject": {"env": [{"name": "OWN", "value": own}, {"name": "OTHER", "value": other}]}});
    let rig = Rig::new(&c, merged(canary("1s", "{}"), env("one", "one")));
    let own = "spec: {template: {spec: {containers: [{name: app, image: app, env: [{name: OWN, value: own}]}]}}}";
    let _canary = rig.deploy("Deployment", &rig.namespace("canary"), "web", own);
    let prod = rig.web(&rig.namespace("prod"));
    rig.edit(env("bad", "one"));
    rig.wait_rollout("{revision: 2, phase: AwaitingApproval, reason: Unproven}");
    assert_eq!(stays("production's restarts", QUIET, || prod.restarts()), 0);
    rig.edit(env("one", "two"));
    rig.wait_rollout("{revision: 3, phase: Complete}");
}
