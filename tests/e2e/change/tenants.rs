//! In the last wave, one tenant's trouble neither rolls a revision back nor keeps it from the others.

use super::kubelet::Fate;
use super::rig::Rig;
use crate::harness::*;

/// Sets a quota, and waits until it counts.
fn limit(c: &Cluster, namespace: &str, resource: &str, used: usize) {
    let hard = json!({resource: used.to_string()});
    c.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"namespace": namespace, "name": "full"}, "spec": {"hard": hard}}));
    c.patch("ResourceQuota", namespace, "full/status", json!({"status": {"hard": hard, "used": hard}}));
}

#[test]
fn a_workload_that_cannot_start_gives_up_its_slot() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{maxConcurrentRestarts: 2, onFailure: Rollback}");
    let [hog, full, other] = ["a-hog", "b-full", "other"].map(|ring| rig.namespace(ring));
    let deploy = |namespace| ["a", "b"].map(|name| rig.deploy("Deployment", namespace, name, "{}"));
    let (hogs, _full, others) = (deploy(&hog), deploy(&full), deploy(&other));
    hogs.iter().for_each(|app| app.set(Fate::NoImage));
    limit(&c, &full, "pods", 2);
    rig.set("two");
    others.iter().for_each(|app| app.wait_running("two"));
    rig.wait_rollout("{phase: Complete, revision: 2}");
    rig.wait_consumers(6, 4, 0);
}

#[test]
fn namespaces_take_turns_and_a_crash_keeps_its_slot() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{maxConcurrentRestarts: 2, settle: 2s, onFailure: Rollback}");
    let (big, small) = (rig.namespace("big"), rig.namespace("small"));
    let apps = [(&big, "a"), (&big, "b"), (&big, "c"), (&small, "z")]
        .map(|(ns, name)| rig.deploy("Deployment", ns, name, "{}"));
    rig.set("crash");
    rig.wait_consumers(4, 4, 2);
    assert_eq!(stays("the restarts", secs(2), || apps.each_ref().map(|app| app.restarts())), [1, 0, 0, 1]);
    rig.edit("rollout: {progressDeadline: 1s}");
    rig.wait_rollout("phase: RolledBack");
    apps.iter().for_each(|app| app.wait_running("one"));
    assert_eq!(apps.each_ref().map(|app| app.restarts()), [2, 0, 0, 2]);
}

#[test]
fn a_refused_copy_or_restart_is_reported_and_says_nothing_of_the_revision() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{copy: {versioned: true}, rollout: {restart: true, settle: 500ms, onFailure: Rollback}}");
    let apps = ["good", "quota", "copy", "restart"].map(|ring| rig.web(&rig.namespace(ring)));
    let [good, quota, copy, restart] = apps.each_ref().map(|app| &*app.namespace);
    limit(&c, quota, "count/configmaps", c.list("ConfigMap", quota, "").len());
    let _frozen = [rig.freeze(copy, "configmaps", &[&rig.name]), rig.freeze(restart, "deployments", &["web"])];
    rig.set("two");
    let status = rig.wait_rollout("{phase: Complete, revision: 2}");
    assert_eq!(Vec::from_iter(items(&status["failures"]).iter().map(|it| text(&it["namespace"]))), [copy, quota]);
    assert_eq!((rig.value(good), apps[0].values()), ("two".into(), vec!["two".into()]));
    rig.wait_event(&format!("Warning RestartFailed: Deployment web in {restart}"));
    rig.wait_consumers(4, 3, 0);
}

#[test]
fn neither_a_pod_that_was_terminating_before_nor_a_tenants_new_image_is_the_revisions_fault() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "onFailure: Rollback");
    let ns = rig.namespace("apps");
    let (db, web) = (rig.deploy("StatefulSet", &ns, "db", "{}"), rig.web(&ns));
    c.patch("Pod", &ns, "db-0", "metadata: {finalizers: [example.com/stuck]}");
    c.delete("Pod", &ns, "db-0");
    db.hold();
    web.set(Fate::Start);
    rig.set("two");
    web.wait_read("two");
    web.patch("spec: {template: {spec: {containers: [{name: app, image: broken}]}}}");
    web.set(Fate::Crash);
    rig.wait_rollout("{phase: Complete, revision: 2}");
    rig.wait_consumers(2, 2, 0);
}
