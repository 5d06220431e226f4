//! Who counts as a consumer, and what a Pod is known to hold.

use super::rig::{App, QUIET, Rig, wave};
use crate::harness::*;

/// A workload whose Pods name the ConfigMap themselves.
pub fn naming(copy: &str) -> Value {
    let container = json!({"name": "app", "image": "app", "envFrom": [{"configMapRef": {"name": copy}}]});
    json!({"spec": {"template": {"spec": {"containers": [container]}}}})
}

/// A target where injection is off.
fn unlabelled(rig: &Rig<'_>, ring: &str) -> String {
    let namespace = rig.c.namespace(ring, &[("rig", &rig.name), ("ring", ring)]);
    rig.c.wait("ConfigMap", &namespace, &rig.name, |_| true);
    rig.kubelet.serve(&namespace);
    namespace
}

#[test]
fn a_pod_without_a_record_is_rolled_and_judges_the_wave() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, json!({"waves": [wave("canary", "soak: 1s")]}));
    let [canary, prod] = ["canary", "prod"].map(|ring| unlabelled(&rig, ring));
    let enabled = merged(naming(&rig.name), "metadata: {annotations: {podshare.dev/restart: enabled}}");
    let web = rig.deploy("Deployment", &canary, "web", naming(&rig.name));
    let (willing, other) = (
        rig.deploy("Deployment", &prod, "willing", enabled),
        rig.deploy("Deployment", &prod, "other", naming(&rig.name)),
    );
    c.label_namespace(&canary, INJECT.0, Some(INJECT.1));
    rig.wait_consumers(3, 0, 0);
    assert_eq!(stays("the restarts", QUIET + secs(1), || web.restarts()), 0);

    rig.set("crash");
    rig.wait_message("it has failed");
    assert_eq!(rig.value(&prod), "one");
    rig.set("two");
    rig.wait_rollout("{phase: Complete, revision: 3}");
    assert_eq!([&web, &willing, &other].map(App::values), [["two"], ["two"], ["one"]]);
    rig.wait_consumers(3, 1, 0);
}

#[test]
fn a_workload_beside_the_source_is_rolled_like_one_beside_a_copy() {
    let c = Cluster::shared();
    let (rig, home) = Rig::following(&c, "rollout: {restart: true, settle: 500ms}");
    c.label_namespace(&home, "rig", Some(&rig.name));
    c.label_namespace(&home, INJECT.0, Some(INJECT.1));
    rig.kubelet.serve(&home);
    let web = rig.deploy("Deployment", &home, "web", naming(&rig.name));
    rig.wait_consumers(1, 0, 0);
    let edit = config_map(&home, &rig.name, &[("VALUE", "two")]);
    assert_has(&c.plan(&edit, 0), &["restart Deployment web"]);
    c.replace(edit);
    c.podshare(&["rollout", "status", &rig.name, "--pods", "--timeout=1m"]).ok();
    assert_eq!((web.restarts(), web.values()), (1, vec!["two".into()]));

    // Neither an edit that is not the source's, nor content that is refused, rolls it.
    rig.edit("overlays: [{selector: {matchLabels: {ring: other}}, data: {A: b}}]");
    rig.wait_rollout("{phase: Complete, revision: 4}");
    rig.wait_consumers(1, 0, 0);
    c.replace(config_map(&home, &rig.name, &[("VALUE", "\0")]));
    c.wait_unready(&rig.name, "InvalidContent");
    assert_eq!(stays("the restarts", QUIET, || web.restarts()), 1);

    // Under an overlay the source is not injected, and the Pod's own reference is all that counts.
    rig.edit("overlays: [{data: {A: b}}]");
    c.replace(config_map(&home, &rig.name, &[("VALUE", "three")]));
    web.wait_running("three");
    c.podshare(&["rollout", "status", &rig.name, "--pods", "--timeout=1m"]).ok();
}

#[test]
fn the_pods_of_a_renamed_share_are_its_successors() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    let (web, new) = (rig.web(&ns), unique("renamed"));
    c.apply(share(&new, c.share(&rig.name)["spec"].take()));
    c.delete("Share", "", &rig.name);
    c.wait_share(&new, |it| it["status"]["succeeded"] == 1 && it["status"]["consumers"]["total"] == 1);
    assert_has(&c.podshare(&["status", &new]).ok(), &["Deployment web"]);
    assert_eq!(stays("the restarts", QUIET + secs(1), || web.restarts()), 0);
    c.patch("Share", "", &new, "spec: {resource: {data: {VALUE: two}}}");
    web.wait_running("two");
    c.delete("Share", "", &new);
}

#[test]
fn a_terminating_pod_is_outdated_until_it_is_gone_but_holds_up_no_wave() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    let old = rig.web(&ns).pods().remove(0);
    c.patch("Pod", &ns, name(&old), "metadata: {finalizers: [example.com/slow]}");
    rig.set("two");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    rig.wait_consumers(1, 1, 0);
    c.patch("Pod", &ns, name(&old), "metadata: {finalizers: null}");
    rig.wait_consumers(1, 0, 0);
}

#[test]
fn only_a_container_that_started_on_content_which_was_taken_back_is_rolled() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "settle: 1h");
    let ns = rig.namespace("apps");
    let apps = ["unlucky", "lucky"].map(|name| rig.deploy("Deployment", &ns, name, "{}"));
    // A container tells the time of its start to the second.
    stays("the copy", secs(2), || rig.value(&ns));
    rig.set("wrong");
    rig.wait_restarts(2, 0, 0);
    rig.kubelet.restart_container(&apps[0].pods()[0], "wrong");
    eventually("the restart", || apps[0].pods(), |pods| pods[0]["status"]["containerStatuses"][0]["restartCount"] == 1);
    rig.set("one");
    rig.wait_rollout("revision: 3");
    rig.wait_consumers(2, 1, 0);
    rig.edit("rollout: {settle: 500ms}");
    rig.wait_rollout("phase: Complete");
    assert_eq!(apps.each_ref().map(|app| (app.restarts(), app.values())), [1, 0].map(|it| (it, vec!["one".into()])));
}

#[test]
fn any_use_of_a_pull_secret_but_to_pull_makes_a_consumer() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{}");
    let ns = rig.namespace("apps");
    let rotate = |password: &str| {
        let config = json!({"auths": {"registry.example.com": {"username": "robot", "password": password}}});
        let resource = json!({
            "kind": "Secret", "metadata": {"name": "pull"}, "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": config.to_string()},
        });
        let spec = "{inject: {imagePullSecret: {}}, rollout: {restart: true, settle: 500ms}}";
        c.apply_ready(share(&ns, merged(json!({"resource": resource, "targets": only(&[&ns])}), spec)));
    };
    rotate("old");
    let pulls = |pod: &Value| pod["spec"]["imagePullSecrets"] == json!([{"name": "pull"}]);
    eventually("the webhook to know the Share", || c.dry_run(pod(&ns, "probe")).object, pulls);
    let variable = "{name: A, valueFrom: {secretKeyRef: {name: pull, key: .dockerconfigjson}}}";
    let apps = [
        ("pulls", "{}".into()),
        ("csi", "volumes: [{name: v, csi: {driver: example.com, nodePublishSecretRef: {name: pull}}}]".into()),
        ("azure", "volumes: [{name: v, azureFile: {secretName: pull, shareName: s}}]".into()),
        ("reads", format!("containers: [{{name: app, image: app, env: [{variable}]}}]")),
    ];
    let apps = apps.map(|(name, pod): (_, String)| {
        rig.deploy("Deployment", &ns, name, json!({"spec": {"template": {"spec": pod.value()}}}))
    });
    stays("the restarts", secs(1), || apps[1].restarts());
    rotate("new");
    c.wait_share(&ns, |it| it["status"]["rollout"]["phase"] == "Complete" && it["status"]["consumers"]["total"] == 3);
    assert_eq!(apps.each_ref().map(App::restarts), [0, 1, 1, 1]);
    c.delete("Share", "", &ns);
}

#[test]
fn a_pod_that_started_on_a_hand_edit_of_the_copy_is_rolled_and_no_other() {
    let c = Cluster::own().start();
    let rig = Rig::restarting(&c, "{}");
    let ns = rig.namespace("apps");
    let lucky = rig.deploy("Deployment", &ns, "lucky", "{}");
    let unlucky = rig.deploy("Deployment", &ns, "unlucky", "{}");
    ok(c.syncer().terminate());
    stays("the copy", secs(2), || rig.value(&ns));
    c.patch("ConfigMap", &ns, &rig.name, "data: {VALUE: wrong}");
    rig.kubelet.restart_container(&unlucky.pods()[0], "wrong");
    ok(c.syncer().restart());
    unlucky.wait_running("one");
    rig.wait_consumers(2, 0, 0);
    assert_eq!([lucky.restarts(), unlucky.restarts()], [0, 1]);
}

#[test]
fn a_pod_that_started_on_an_edit_of_the_source_which_no_leader_saw_is_rolled_once() {
    let c = Cluster::own().start();
    let (rig, home) = Rig::following(&c, "rollout: {restart: true, settle: 500ms}");
    c.label_namespace(&home, "rig", Some(&rig.name));
    c.label_namespace(&home, INJECT.0, Some(INJECT.1));
    rig.kubelet.serve(&home);
    let (beside, other) = (rig.deploy("Deployment", &home, "web", naming(&rig.name)), rig.web(&rig.namespace("apps")));
    ok(c.syncer().terminate());
    rig.kubelet.outwait_last_start();
    // A key that another writer adds and removes leaves no trace in managedFields.
    let patch = |patch| c.kubectl(&["patch", "configmap", &rig.name, "--namespace", &home, "--patch", patch]).ok();
    patch("data: {DEBUG: wrong}");
    rig.kubelet.restart_container(&beside.pods()[0], "wrong");
    patch("data: {DEBUG: null}");
    ok(c.syncer().restart());
    beside.wait_running("one");
    c.podshare(&["rollout", "status", &rig.name, "--pods", "--timeout=1m"]).ok();

    // A write that a leader has seen is no reason for a restart, to that leader or the next.
    rig.kubelet.outwait_last_start();
    c.patch("ConfigMap", &home, &rig.name, "metadata: {labels: {a: b}}");
    c.podshare(&["rollout", "status", &rig.name, "--pods", "--timeout=1m"]).ok();
    ok(c.syncer().terminate());
    ok(c.syncer().restart());
    assert_eq!(stays("the restarts", QUIET + secs(2), || [beside.restarts(), other.restarts()]), [1, 0]);
}
