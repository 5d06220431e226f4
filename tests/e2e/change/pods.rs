//! `rollout status --pods` and `rollout restart`, on a Share that restarts nothing by itself.

use super::consumers::naming;
use super::rig::{App, Rig};
use crate::harness::*;

fn workloads(list: &Value) -> Vec<&str> {
    items(list).iter().map(|it| text(&it["workload"])).collect()
}

#[test]
fn status_names_who_is_behind_until_the_last_old_pod_is_gone() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{}");
    let (ns, left) = (rig.namespace("apps"), rig.namespace("left"));
    let (web, _gone) = (rig.web(&ns), rig.web(&left));
    c.create(pod(&ns, "bare"));
    let status = |flags: &[&str]| c.podshare(&[&["rollout", "status", &rig.name, "--pods"], flags].concat());
    assert_has(&status(&["--timeout=1m"]).ok(), &["Pods: up to date"]);

    // A namespace that is no longer a target keeps the old content for as long as it is in use.
    c.label_namespace(&left, "rig", None);
    c.wait_share(&rig.name, |share| share["status"]["retained"] == 1);
    rig.set("two");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    let report = status(&["--watch=false", "-o", "json"]).exited(1).value();
    assert_eq!(workloads(&report["behind"]), ["Deployment web", "Pod bare", "Deployment web"]);
    assert_has(&status(&["--timeout=1s"]).failed(), &[&format!("Pod bare in {ns}")]);

    let restarted = c.podshare(&["rollout", "restart", &rig.name, "-o", "json"]).ok().value();
    assert_eq!(workloads(&restarted["restarts"]), ["Deployment web"]);
    assert_eq!(workloads(&restarted["leftAlone"]), ["Pod bare", "Deployment web"]);
    assert_eq!(web.values(), ["two"]);
    c.delete("Pod", &ns, "bare");
    assert_has(&status(&["--watch=false"]).exited(1), &[&left, "Deployment web"]);
    c.delete("Deployment", &left, "web");
    status(&["--timeout=1m"]).ok();
}

#[test]
fn restart_rolls_what_is_outdated_or_lacks_the_share_once_and_within_the_cap() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "rollout: {maxConcurrentRestarts: 1}");
    let (ns, other, late) = (rig.namespace("apps"), rig.namespace("other"), c.namespace("late", &[INJECT]));
    rig.kubelet.serve(&late);
    let lacking = rig.deploy("Deployment", &late, "web", "metadata: {annotations: {podshare.dev/restart: disabled}}");
    c.label_namespace(&late, "rig", Some(&rig.name));
    let apps =
        [rig.deploy("Deployment", &ns, "a", "{}"), rig.deploy("StatefulSet", &ns, "b", "{}"), rig.web(&other), lacking];
    let restart = |flags: &[&str]| c.podshare(&[&["rollout", "restart", &rig.name], flags].concat());
    let restarts = || apps.each_ref().map(|app| app.get()["spec"]["template"]["metadata"]["annotations"].is_object());
    stays("the restarts", secs(4), restarts);
    apps[3].patch("metadata: {annotations: null}");

    rig.set("crash");
    let planned = restart(&["--dry-run", "-o", "json"]).ok().value();
    assert_eq!(workloads(&planned["restarts"]), ["Deployment a", "StatefulSet b", "Deployment web", "Deployment web"]);
    assert_has(
        &c.podshare(&["status", &rig.name]).ok(),
        &[&format!("Outdated: Deployment a in {ns}"), &format!("Lacking it: Deployment web in {late}")],
    );
    assert_eq!(restarts(), [false; 4]);
    let failed = restart(&["--timeout=5s"]);
    assert_has(&failed.exited(1), &["0 of 4 workloads", "fails on the new content"]);
    assert_eq!(restarts(), [true, false, false, false]);
    assert_has(&restart(&["--timeout=1s", "-n", &ns]).exited(1), &["Deployment a", "fails on the new content"]);

    rig.set("two");
    assert_has(&restart(&["-n", &ns]).ok(), &["restarted 2 workloads"]);
    assert_eq!(restarts(), [true, true, false, false]);
    restart(&[]).ok();
    assert_eq!(apps.each_ref().map(App::values), [["two"]; 4]);
    assert_has(&restart(&[]).ok(), &["no workload needs a restart"]);
    rig.wait_event_of(&late, "web", &format!("Normal Restarted: restarted for revision 3 of Share {}", rig.name));

    assert_has(&restart(&["-n", "mistyped"]).failed(), &["no namespace mistyped"]);
    rig.edit("{rollout: {paused: true}, resource: {data: {VALUE: three}}}");
    assert_has(&restart(&[]).failed(), &["is paused"]);
}

#[test]
fn status_also_waits_for_pods_on_the_source_and_further_down_a_chain() {
    let c = Cluster::shared();
    let (rig, home) = Rig::following(&c, "{}");
    let (link, far) = (rig.namespace("link"), c.namespace("far", &[INJECT]));
    c.apply_ready(share(
        &far,
        json!({"source": {"kind": "ConfigMap", "namespace": link, "name": rig.name}, "targets": only(&[&far])}),
    ));
    let _apps = [&home, &far].map(|namespace| {
        rig.kubelet.serve(namespace);
        rig.deploy("Deployment", namespace, "web", naming(&rig.name))
    });
    let status = |flags: &[&str]| c.podshare(&[&["rollout", "status", &rig.name, "--pods"], flags].concat());
    status(&["--timeout=1m"]).ok();
    c.replace(config_map(&home, &rig.name, &[("VALUE", "two")]));
    rig.wait_value(&far, "two");
    let behind = || status(&["--watch=false", "-o", "json"]).exited(1).value()["behind"].take();
    eventually("both", behind, |it| Vec::from_iter(items(it).iter().map(|it| text(&it["namespace"]))) == [&far, &home]);
    [&home, &far].iter().for_each(|namespace| c.delete("Deployment", namespace, "web"));
    status(&["--timeout=1m"]).ok();
    c.delete("Share", "", &far);
}

#[test]
fn status_does_not_vouch_for_an_overlays_source_while_no_syncer_leads() {
    let c = Cluster::own().start();
    let rig = Rig::new(&c, "{}");
    c.create(config_map("default", "more", &[("MORE", "a")]));
    rig.edit("overlays: [{from: {namespace: default, name: more}}]");
    let status = |timeout| c.podshare(&["rollout", "status", &rig.name, "--pods", timeout]);
    status("--timeout=1m").ok();
    c.syncer().kill();
    assert_has(&status("--timeout=6s").failed(), &["no syncer leads"]);
}

#[test]
fn restart_takes_the_share_from_no_pod_and_needs_the_right_to_list_workloads() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{}");
    let ns = rig.namespace("apps");
    let web = rig.web(&ns);
    c.label_namespace(&ns, INJECT.0, None);
    rig.set("two");
    assert_has(&c.podshare(&["rollout", "restart", &rig.name]).ok(), &["no restart would help", "Deployment web"]);
    assert_eq!(web.restarts(), 0);
    c.grant(
        &ns,
        "",
        "[{apiGroups: ['', podshare.dev], resources: [shares, namespaces, pods, configmaps], verbs: [get, list]}]",
    );
    assert_has(&c.user(&ns).podshare(&["rollout", "restart", &rig.name]).failed(), &["deployments"]);
}
