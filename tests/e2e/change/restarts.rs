//! Which workloads are rolled, when, and how often.

use std::time::Instant;

use super::kubelet::Fate;
use super::rig::{App, QUIET, Rig};
use crate::harness::*;

fn restarts<const N: usize>(apps: &[App<'_>; N]) -> [u64; N] {
    apps.each_ref().map(App::restarts)
}

#[test]
fn each_change_rolls_each_kind_of_workload_once_also_back_to_old_content() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    // A new Node is tainted, so no other test's DaemonSet lands on it.
    c.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": ns}}));
    let on_the_node = "spec: {template: {spec: {tolerations: [{operator: Exists}]}}}";
    let apps = [
        rig.deploy("Deployment", &ns, "web", "spec: {replicas: 2}"),
        rig.deploy("StatefulSet", &ns, "db", "spec: {replicas: 2}"),
        rig.deploy("DaemonSet", &ns, "agent", on_the_node),
    ];
    for (value, revision) in [("two", 2), ("one", 3)] {
        rig.set(value);
        rig.wait_rollout(&format!("{{phase: Complete, revision: {revision}}}"));
        for app in &apps {
            assert_eq!(app.values(), vec![value; if app.name == "agent" { 1 } else { 2 }], "{}", app.kind);
        }
        assert_eq!(restarts(&apps), [revision - 1; 3]);
    }
    assert_eq!(c.list("ReplicaSet", &ns, "").len(), 3, "the first ReplicaSet is not used again");
    rig.wait_event(&format!("Normal Restarted: restarted DaemonSet agent in {ns}"));
    rig.wait_event_of(&ns, "web", &format!("Normal Restarted: restarted for revision 3 of Share {}", rig.name));
    c.delete("Node", "", &ns);
}

#[test]
fn a_hundred_quick_edits_give_one_restart_at_the_last_content() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "settle: 4s");
    let ns = rig.namespace("apps");
    let web = rig.web(&ns);
    c.create(config_map(&ns, "source", &[("VALUE", "one")]));
    let source = json!({"kind": "ConfigMap", "namespace": ns, "name": "source"});
    rig.edit(json!({"resource": null, "source": source, "copy": {"name": rig.name}}));
    let mut stalls = 0;
    for edit in 1..=100 {
        let start = Instant::now();
        c.replace(config_map(&ns, "source", &[("VALUE", &format!("edit {edit}"))]));
        std::thread::sleep(Duration::from_millis(40));
        // On an overloaded machine, the content may really have settled.
        stalls += u64::from(start.elapsed() > secs(2));
    }
    web.wait_running("edit 100");
    rig.wait_rollout("phase: Complete");
    assert!(web.restarts() <= 1 + stalls, "{} restarts, {stalls} stalls", web.restarts());
}

#[test]
fn putting_back_the_original_manifest_starts_no_loop() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    let web = rig.web(&ns);
    let put_back = || c.replace(workload("Deployment", &ns, "web"));

    rig.set("two");
    web.wait_running("two");
    put_back();
    eventually(
        "the first ReplicaSet's Pod",
        || web.pods(),
        |pods| pods.len() == 1 && pods[0]["metadata"]["annotations"]["podshare.dev/restarted"].is_null(),
    );
    web.wait_running("two");
    assert_eq!(stays("the changes of its spec", QUIET, || web.restarts()), 2);

    // In the middle of a restart, that brings the old Pod back into favour.
    rig.set("slow");
    eventually("the new Pod", || web.values(), |values| values.contains(&"slow".into()));
    put_back();
    rig.wait_restarts(1, 0, 0);
    assert_eq!(stays("the changes of its spec", QUIET, || web.restarts()), 4);
}

#[test]
fn what_podshare_may_not_roll_is_left_alone_and_counted() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    let apps = [
        rig.deploy("Deployment", &ns, "opted-out", "metadata: {annotations: {podshare.dev/restart: disabled}}"),
        rig.deploy("StatefulSet", &ns, "on-delete", "spec: {updateStrategy: {type: OnDelete}}"),
        rig.deploy("StatefulSet", &ns, "partitioned", "spec: {updateStrategy: {rollingUpdate: {partition: 1}}}"),
        rig.deploy("Deployment", &ns, "paused", "{}"),
        rig.web(&ns),
    ];
    c.patch("Deployment", &ns, "paused", "spec: {paused: true}");
    c.create(pod(&ns, "bare"));
    let job = json!({"template": {"spec": merged(pod(&ns, "")["spec"].take(), "restartPolicy: Never")}});
    let batch = |kind, spec| json!({"apiVersion": "batch/v1", "kind": kind, "metadata": {"namespace": ns, "name": "report"}, "spec": spec});
    c.create(batch("Job", job.clone()));
    c.create(batch("CronJob", json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job}})));
    eventually_eq("the Job's Pods", 1, || c.list("Pod", &ns, "job-name=report").len());

    rig.set("two");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    rig.wait_restarts(0, 0, 6);
    assert_eq!(restarts(&apps), [0, 0, 0, 1, 1], "one was paused, and one was rolled");
    assert_eq!(c.get("CronJob", &ns, "report")["metadata"]["generation"], 1);
    assert_eq!(c.list("Job", &ns, "").len(), 1);

    c.patch("Deployment", &ns, "paused", "spec: {paused: false}");
    apps[3].wait_running("two");
    rig.wait_restarts(0, 0, 5);
}

#[test]
fn no_more_than_the_cap_roll_at_once_and_a_refused_restart_holds_up_no_other() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "maxConcurrentRestarts: 1");
    let ns = rig.namespace("apps");
    let apps = ["a", "b", "c"].map(|name| rig.deploy("Deployment", &ns, name, "{}"));
    let frozen = rig.freeze(&ns, "deployments", &["a"]);

    rig.set("slow");
    rig.wait_event("Warning RestartFailed");
    rig.wait_restarts(2, 1, 0);
    assert_eq!(stays("the restarts", QUIET, || restarts(&apps)), [0, 1, 0]);

    // The one that is under way keeps its place, though another comes before it by name.
    drop(frozen);
    eventually("the policy to go", || c.try_patch("Deployment", &ns, "a", "{}").is_ok(), |allowed| *allowed);
    rig.set("slow again");
    eventually("a restart", || restarts(&apps), |seen| *seen != [0, 1, 0]);
    assert_eq!(stays("the restarts", QUIET, || restarts(&apps)), [0, 2, 0]);

    apps.iter().for_each(App::release);
    rig.wait_rollout("{phase: Complete, revision: 3}");
    rig.wait_consumers(3, 0, 0);
    assert_eq!(restarts(&apps), [1, 2, 1]);
}

#[test]
fn one_restart_serves_two_shares_and_neither_waits_for_the_others_settle() {
    let c = Cluster::shared();
    let (first, second) = (Rig::restarting(&c, "{}"), Rig::restarting(&c, "settle: 1h"));
    let ns = first.namespace("apps");
    second.edit(json!({"targets": only(&[&ns])}));
    first.wait_injected(&ns, &second.name);
    let web = first.web(&ns);
    second.set("two");
    second.wait_restarts(1, 0, 0);
    assert_eq!(stays("the restarts, while the change has not settled", QUIET, || web.restarts()), 0);
    first.set("two");
    for rig in [&first, &second] {
        rig.wait_rollout("{phase: Complete, revision: 2}");
        rig.wait_event("Normal Restarted");
    }
    assert_eq!((web.restarts(), web.values()), (1, vec!["two".into()]));
}

#[test]
fn a_stateful_pod_that_is_still_starting_is_left_to_start() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    let db = rig.deploy("StatefulSet", &ns, "db", "spec: {replicas: 2}");
    let starting = || uid(&c.get("Pod", &ns, "db-1")).to_owned();
    // First it was rescheduled, and then it is the first Pod of a restart.
    for (value, restarts) in [("two", 1), ("four", 3)] {
        let before = starting();
        db.set(Fate::Start);
        if restarts == 1 {
            c.delete("Pod", &ns, "db-1")
        } else {
            rig.set("three")
        }
        c.wait("Pod", &ns, "db-1", |pod| uid(pod) != before && condition(pod, "Ready")["status"] == "False");
        let before = starting();
        rig.set(value);
        eventually_eq("the restarts", restarts, || db.restarts());
        assert_eq!(stays("the starting Pod", QUIET, starting), before);
        db.release();
        db.wait_running(value);
    }
}

#[test]
fn an_operators_workload_is_left_alone_and_an_unknown_annotation_is_told_of() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    let owner = c.create(config_map(&ns, "operator", &[])).object;
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": uid(&owner), "controller": true});
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    let annotated = |value: &str| json!({"metadata": {"annotations": {"podshare.dev/restart": value}}});
    let apps = [
        rig.deploy("Deployment", &ns, "operated", &owned),
        rig.deploy("Deployment", &ns, "mistyped", annotated("false")),
        rig.deploy("Deployment", &ns, "willing", merged(annotated("enabled"), &owned)),
    ];
    rig.set("two");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    rig.wait_restarts(0, 0, 2);
    assert_eq!(restarts(&apps), [0, 0, 1]);
    let warning = format!("Warning InvalidRestartAnnotation: Deployment mistyped in {ns} is not restarted");
    rig.wait_event(&warning);
    rig.wait_event_of(&ns, "mistyped", &warning);
}
