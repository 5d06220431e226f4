//! What a new leader makes of a change under way, and what the machinery costs a Share that does not use it.

use std::collections::BTreeSet;

use super::rig::{QUIET, Rig, wave};
use crate::harness::*;

fn cluster() -> Setup {
    Cluster::own().syncer_flags(&["--lease-duration=4s"])
}

fn wait_metric(syncer: &Replica, name: &str, labels: &[&str], value: f64) {
    eventually_eq(name, Some(value), || syncer.metric(name, labels).ok());
}

#[test]
fn a_new_leader_restarts_nothing_but_what_changed_while_nobody_led() {
    let c = cluster().start();
    let rig = Rig::restarting(&c, "{}");
    let web = rig.web(&rig.namespace("apps"));

    ok(c.syncer().terminate());
    rig.set("two");
    ok(c.syncer().restart());
    rig.wait_rollout("{phase: Complete, revision: 2}");
    assert_eq!((web.restarts(), web.values()), (1, vec!["two".into()]));
    wait_metric(c.syncer(), "podshare_restarts_total", &[], 1.0);
    wait_metric(c.syncer(), "podshare_revisions_total", &[], 1.0);

    let standby = c.spawn_syncer(&[]);
    c.syncer().kill();
    wait_metric(&standby, "podshare_rollouts", &["phase=\"Complete\""], 1.0);
    assert_eq!(stays("the restarts", QUIET, || web.restarts()), 1);
}

#[test]
fn killed_at_each_step_of_a_rollout_the_syncer_goes_on_from_there() {
    let c = cluster().start();
    let rig = Rig::restarting(&c, json!({"settle": "1h", "waves": [wave("canary", "{soak: 1h, approval: Manual}")]}));
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let apps = [rig.web(&canary), rig.web(&rest)];
    let untouched = rig.version(&rest);
    let kill = |phase: &str| {
        ok(c.syncer().restart());
        wait_metric(c.syncer(), "podshare_rollouts", &[&format!("phase=\"{phase}\"")], 1.0);
    };

    rig.set("slow");
    rig.wait_message("waits for its restart");
    kill("Progressing");
    rig.edit("rollout: {settle: 500ms}");
    rig.wait_message("is not ready on the new content");
    kill("Progressing");
    apps[0].release();
    let soak = |status: Value| status["rollout"]["progress"]["healthySince"].clone();
    let began = soak(rig.wait_rollout("reason: Soaking"));

    // A crash that no leader saw still breaks the soak. Pods tell the time to the second.
    c.syncer().kill();
    apps[0].hold();
    stays("the last wave", secs(1), || rig.version(&rest));
    apps[0].release();
    apps[0].wait_running("slow");
    kill("Progressing");
    eventually("a new soak", || soak(rig.wait_rollout("reason: Soaking")), |since| *since != began);

    rig.edit(json!({"rollout": {"waves": [wave("canary", "approval: Manual")]}}));
    rig.wait_rollout("phase: AwaitingApproval");
    kill("AwaitingApproval");
    assert_eq!(rig.version(&rest), untouched);
    rig.approve("2/canary");
    rig.wait_rollout("wave: rest");
    kill("Progressing");
    apps[1].release();
    rig.wait_rollout("{phase: Complete, stableRevision: 2}");
    assert_eq!(apps.each_ref().map(|app| (app.restarts(), app.values())), [(); 2].map(|()| (1, vec!["slow".into()])));
}

#[test]
fn a_share_that_uses_none_of_this_watches_no_workload_and_writes_each_copy_once() {
    let c = Cluster::own().audit().start();
    let rig = Rig::new(&c, "{}");
    let namespaces = ["a", "b"].map(|ring| rig.namespace(ring));
    rig.web(&namespaces[0]);
    c.wait_share(&rig.name, |share| share["status"]["succeeded"] == 2);
    // Each request as `VERB RESOURCE`.
    let requests = |skip: usize| -> Vec<String> {
        let line = |event: &Value| format!("{} {}", text(&event["verb"]), text(&event["objectRef"]["resource"]));
        c.audit().iter().skip(skip).map(line).collect()
    };
    let of_workloads = || {
        let is_workload = |it: &String| {
            it.starts_with("watch") && ["pods", "deployments", "sets"].iter().any(|end| it.ends_with(end))
        };
        requests(0).into_iter().filter(is_workload).collect::<BTreeSet<_>>()
    };

    let before = c.audit().len();
    rig.set("two");
    rig.wait_rollout("{phase: Complete, revision: 2}");
    let count = |request: &str| requests(before).iter().filter(|it| *it == request).count();
    eventually_eq("the writes of copies", 2, || count("update configmaps"));
    let others = || ["update configmaps", "create configmaps", "create secrets"].map(count);
    assert_eq!(stays("the writes", QUIET, others), [2, 0, 3], "one for each copy, and three for the revision");
    assert_eq!(of_workloads(), BTreeSet::new());

    rig.edit("rollout: {restart: true}");
    eventually("the watches that restarts need", of_workloads, |seen| seen.contains("watch deployments"));
}

#[test]
fn a_new_leader_knows_of_a_crash_whose_workload_is_gone() {
    let c = cluster().start();
    let rig = Rig::restarting(&c, json!({"waves": [wave("canary", "{}")]}));
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let (web, other) = (rig.web(&canary), rig.deploy("Deployment", &canary, "other", "{}"));
    web.crash_alone_on("two", &other);

    c.syncer().kill();
    c.delete("Deployment", &canary, "web");
    eventually_eq("its Pods", 0, || web.pods().len());
    ok(c.syncer().restart());
    rig.wait_consumers(1, 0, 1);
    assert_eq!(stays("the last wave", QUIET, || rig.value(&rest)), "one");
    rig.approve("2/all");
    rig.wait_rollout("phase: Complete");
    rig.wait_consumers(1, 0, 0);
}
