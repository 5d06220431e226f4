//! One apply works: Pods that missed a Share by moments are replaced, with no option set.

use super::rig::{App, QUIET, Rig};
use crate::harness::*;

fn is_injected(app: &App<'_>) -> bool {
    let pods = app.pods();
    !pods.is_empty() && pods.iter().all(|pod| pod["spec"]["containers"][0]["envFrom"].is_array())
}

#[test]
fn a_workload_that_came_just_before_its_share_is_rolled_once_unless_it_would_gain_nothing() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{}");
    let ns = c.namespace("apps", &[INJECT]);
    rig.kubelet.serve(&ns);
    let annotated = |key: &str, value: &str| json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}});
    let apps = [
        rig.deploy("Deployment", &ns, "web", "spec: {replicas: 2}"),
        rig.deploy("StatefulSet", &ns, "db", "{}"),
        rig.deploy("Deployment", &ns, "disabled", annotated("podshare.dev/restart", "disabled")),
        rig.deploy("Deployment", &ns, "mistyped", annotated("podshare.dev/restart", "no")),
        rig.deploy("Deployment", &ns, "skips", annotated("podshare.dev/skip-shares", &rig.name)),
    ];
    // Without its variables it never starts, and its controller would wait for it.
    apps[1].hold();
    rig.edit(json!({"targets": only(&[&ns])}));
    eventually_eq("the Pods", [true, true, false, false, false], || apps.each_ref().map(is_injected));
    assert_eq!(stays("the restarts", QUIET + secs(1), || apps.each_ref().map(App::restarts)), [1, 1, 0, 0, 0]);
    rig.wait_event_of(&ns, "web", &format!("Normal Restarted: restarted for revision 1 of Share {}", rig.name));
    rig.wait_event_of(&ns, "mistyped", "Warning InvalidRestartAnnotation");
}

#[test]
fn a_pod_that_came_just_before_its_namespaces_label_is_replaced() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{}");
    let ns = c.namespace("apps", &[("rig", &rig.name)]);
    c.wait("ConfigMap", &ns, &rig.name, |_| true);
    rig.kubelet.serve(&ns);
    let web = rig.web(&ns);
    assert_eq!(stays("the restarts", QUIET + secs(1), || web.restarts()), 0);
    c.label_namespace(&ns, INJECT.0, Some(INJECT.1));
    eventually_eq("the Pods", true, || is_injected(&web));
}

#[test]
fn a_new_leader_mends_what_the_last_did_not_get_to() {
    let c = Cluster::own().start();
    let rig = Rig::new(&c, "inject: null");
    let ns = c.namespace("apps", &[INJECT, ("rig", &rig.name)]);
    c.wait("ConfigMap", &ns, &rig.name, |_| true);
    rig.kubelet.serve(&ns);
    let web = rig.web(&ns);
    rig.edit("inject: {envFrom: {}}");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    ok(c.syncer().terminate());
    ok(c.syncer().restart());
    eventually_eq("the Pods", true, || is_injected(&web));
    assert_eq!(web.restarts(), 1);
}

#[test]
fn a_workload_that_came_just_before_a_key_was_renamed_is_rolled_and_no_other_edit_rolls_it() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "inject: {env: [{name: X, key: VALUE}]}");
    let web = rig.web(&rig.namespace("apps"));
    rig.edit("inject: {env: [{name: X, key: VALUE}, {name: MORE, value: more}]}");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    assert_eq!(stays("the restarts", QUIET + secs(1), || web.restarts()), 0);

    rig.edit("{resource: {data: {VALUE: null, NEW: one}}, inject: {env: [{name: X, key: NEW}]}}");
    let key = |pod: &Value| pod["spec"]["containers"][0]["env"][0]["valueFrom"]["configMapKeyRef"]["key"].clone();
    eventually("a Pod with the new key", || web.pods(), |pods| pods.iter().any(|pod| key(pod) == "NEW"));
    assert_eq!(web.restarts(), 1);
}

#[test]
fn a_workload_that_had_to_skip_a_part_is_rolled_once_it_would_get_that() {
    let c = Cluster::shared();
    let name = unique("part");
    let ns = c.namespace("apps", &[INJECT]);
    let spec = |key: &str| {
        let inject = json!({"env": [{"name": "FIXED", "value": "1"}, {"name": "X", "key": key}]});
        let resource = json!({"kind": "ConfigMap", "metadata": {"name": "env"}, "data": {"KEY": "1"}});
        share(&name, json!({"resource": resource, "targets": only(&[&ns]), "inject": inject}))
    };
    c.apply(spec("typo"));
    c.wait_unready(&name, "InvalidContent");
    let variables = |pod: &Value| items(&pod["spec"]["containers"][0]["env"]).len();
    eventually_eq("the variables", 1, || variables(&c.dry_run(pod(&ns, "probe")).object));
    c.create(workload("Deployment", &ns, "web"));
    let pods = || c.list("Pod", &ns, "");
    eventually("its Pod", pods, |pods| !pods.is_empty());
    assert_eq!(stays("the Pods", QUIET + secs(1), || pods().len()), 1);
    c.apply(spec("KEY"));
    eventually("a Pod with both", pods, |pods| pods.iter().any(|pod| variables(pod) == 2));
}
