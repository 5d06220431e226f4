//! A revision goes to one wave at a time, and a bad one goes no further.

use std::time::Instant;

use super::rig::{QUIET, Rig, wave};
use crate::harness::*;

fn manual_canary(c: &Cluster) -> Rig<'_> {
    Rig::new(c, json!({"rollout": {"waves": [wave("canary", "approval: Manual")]}}))
}

#[test]
fn a_revision_soaks_awaits_approval_and_then_goes_everywhere() {
    let c = Cluster::shared();
    let waves = [wave("canary", "soak: 2s"), wave("staging", "approval: Manual")];
    let rig = Rig::restarting(&c, json!({"waves": waves}));
    let [canary, staging, rest] = ["canary", "staging", "rest"].map(|ring| rig.namespace(ring));
    let apps = [&canary, &staging, &rest].map(|namespace| rig.web(namespace));

    rig.set("slow");
    rig.wait_message(&format!("Deployment web in {canary} is not ready on the new content"));
    assert_eq!([rig.value(&staging), rig.value(&rest)], ["one", "one"]);
    let released = Instant::now();
    apps.iter().for_each(|app| app.release());
    rig.wait_value(&staging, "slow");
    assert!(released.elapsed() >= secs(2), "the canary did not soak");
    let status = rig.wait_rollout("{phase: AwaitingApproval, wave: staging, stableRevision: 1}");
    assert_eq!([&status["succeeded"], &status["desired"]], [2, 3]);

    // Until its wave, a target gets the stable revision, also if it is new or needs repair.
    let (late, late_canary) = (rig.namespace("late"), rig.namespace("canary"));
    c.delete("ConfigMap", &rest, &rig.name);
    c.wait("ConfigMap", &rest, &rig.name, |_| true);
    assert_eq!([&late, &rest, &late_canary].map(|namespace| rig.value(namespace)), ["one", "one", "slow"]);

    rig.approve("2/staging");
    rig.wait_rollout("{phase: Complete, stableRevision: 2}");
    c.wait_ready(&rig.name);
    assert_eq!(rig.value(&late), "slow");
    assert_eq!(apps.each_ref().map(|app| (app.restarts(), app.values())), [(); 3].map(|()| (1, vec!["slow".into()])));
    for event in [
        "NewRevision: the content is now revision 2",
        "Progressing: revision 2 goes to wave canary",
        "AwaitingApproval: wave staging is healthy",
        "Complete: revision 2 is rolled out",
    ] {
        rig.wait_event(&format!("Normal {event}"));
    }
}

#[test]
fn a_newer_revision_starts_again_and_an_approval_for_all_passes_every_gate() {
    let c = Cluster::shared();
    let rig = manual_canary(&c);
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    rig.set("two");
    rig.wait_rollout("{phase: AwaitingApproval, revision: 2}");
    rig.set("three");
    rig.wait_value(&canary, "three");
    rig.approve("2/canary");
    rig.wait_rollout("{phase: AwaitingApproval, revision: 3, stableRevision: 1}");
    assert_eq!(stays("the last wave", QUIET, || rig.value(&rest)), "one");

    rig.edit("rollout: {paused: true}");
    rig.approve("3/all");
    rig.wait_value(&rest, "three");
    rig.wait_rollout("{phase: Complete, stableRevision: 3}");
}

#[test]
fn a_pause_holds_a_rollout_and_a_pin_goes_everywhere_at_once() {
    let c = Cluster::shared();
    let rig = manual_canary(&c);
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let values = || [rig.value(&canary), rig.value(&rest)];
    rig.set("two");
    rig.wait_rollout("phase: AwaitingApproval");
    rig.edit("{rollout: {paused: true}, resource: {data: {VALUE: three}}}");
    rig.approve("2/canary");
    assert_eq!(rig.wait_rollout("phase: Paused")["revision"], 3);
    assert_eq!(stays("the copies", QUIET, values), ["two", "one"]);

    rig.edit("rollout: {paused: false, pinnedRevision: 2}");
    c.wait_ready(&rig.name);
    assert_eq!(values(), ["two", "two"]);

    rig.edit("rollout: {pinnedRevision: null}");
    rig.wait_rollout("{phase: AwaitingApproval, revision: 3, stableRevision: 2}");
    assert_eq!(values(), ["three", "two"]);
}

#[test]
fn a_wave_in_which_nobody_gets_the_revision_halts_the_rollout() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, json!({"rollout": {"waves": [wave("canary", "{}")]}}));
    let (mistyped, rest) = (rig.namespace("canry"), rig.namespace("rest"));
    rig.set("two");
    rig.wait_rollout("{phase: Halted, reason: EmptyWave}");
    rig.wait_event("Warning Halted: wave canary has no target");

    let taken = c.namespace("taken", &[("ring", "canary")]);
    c.create(config_map(&taken, &rig.name, &[("VALUE", "theirs")]));
    c.label_namespace(&taken, "rig", Some(&rig.name));
    c.wait_share(&rig.name, |share| share["status"]["failures"][0]["reason"] == "Conflict");
    assert_eq!(stays("the last wave", QUIET, || rig.value(&rest)), "one");

    // Beside a target that works, the conflict holds up nothing.
    c.label_namespace(&mistyped, "ring", Some("canary"));
    rig.wait_value(&rest, "two");
}

#[test]
fn content_that_crashes_the_canary_goes_no_further_and_after_the_rollback_no_pod_holds_it() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, json!({"waves": [wave("canary", "{}")], "onFailure": "Rollback"}));
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let apps = [("Deployment", "web"), ("StatefulSet", "db")]
        .map(|(kind, name)| rig.deploy(kind, &canary, name, "spec: {replicas: 3}"));
    let untouched = rig.version(&rest);

    rig.set("crash");
    for app in &apps {
        eventually("a crashing Pod", || app.values(), |values| values.contains(&"crash".into()));
    }
    assert_eq!(condition(&apps[0].get(), "Available")["status"], "True");
    rig.edit("rollout: {progressDeadline: 2s}");
    rig.wait_rollout("{phase: RolledBack, reason: ProgressDeadlineExceeded, stableRevision: 1}");
    apps.iter().for_each(|app| app.wait_running("one"));
    rig.wait_event("Warning RolledBack: revision 2 made no progress in wave canary");
    rig.wait_event("Normal PodDeleted: deleted Pod db-2");
    let seen = stays("the canary", QUIET, || (rig.value(&canary), apps.each_ref().map(|app| app.restarts())));
    assert_eq!((seen, rig.version(&rest)), (("one".into(), [2, 2]), untouched));
    c.wait_unready(&rig.name, "RolledBack");
}

#[test]
fn a_halted_rollout_stays_put_and_what_it_broke_still_counts_against_the_next() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, json!({"waves": [wave("canary", "{}")]}));
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let db = rig.deploy("StatefulSet", &canary, "db", "{}");
    let untouched = rig.version(&rest);
    for (value, revision) in [("crash", 2), ("crash again", 3)] {
        rig.edit(json!({"resource": {"data": {"VALUE": value}}, "rollout": {"progressDeadline": "10m"}}));
        eventually_eq("the Pods", [value], || db.values());
        rig.edit("rollout: {progressDeadline: 1s}");
        rig.wait_rollout(&format!("{{phase: Halted, wave: canary, revision: {revision}}}"));
        assert_eq!((rig.value(&canary), rig.version(&rest)), (value.into(), untouched.clone()));
    }
    rig.edit("{resource: {data: {VALUE: fixed}}, rollout: {progressDeadline: 10m}}");
    rig.wait_rollout("{phase: Complete, revision: 4}");
    assert_eq!((db.values(), rig.value(&rest)), (vec!["fixed".into()], "fixed".into()));
}

#[test]
fn a_workload_that_was_broken_before_holds_up_no_wave() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, json!({"waves": [wave("canary", "{}")]}));
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let (broken, web) = (rig.deploy("Deployment", &canary, "broken", "{}"), rig.web(&canary));
    broken.hold();
    for (value, restarts) in [("two", 1), ("three", 2)] {
        rig.set(value);
        rig.wait_value(&rest, value);
        assert_eq!((web.values(), broken.restarts()), (vec![value.into()], restarts));
    }
}

#[test]
fn a_target_that_failed_before_holds_up_no_wave_but_one_that_the_revision_breaks_does() {
    let c = Cluster::shared();
    let rollout = json!({"waves": [wave("canary", "{}")], "onFailure": "Rollback"});
    let template = |label: &str| json!([{"template": {"A": format!("{{{{namespace.labels.{label}}}}}")}}]);
    let rig = Rig::new(&c, json!({"rollout": rollout, "overlays": template("ring")}));
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    c.namespace("ringless", &[("rig", &rig.name)]);
    c.wait_unready(&rig.name, "LabelMissing");
    rig.set("two");
    rig.wait_rollout("{phase: Complete, stableRevision: 2}");

    c.label_namespace(&canary, "team", Some("shop"));
    rig.edit(json!({"overlays": template("team")}));
    rig.wait_message(&format!("wave rest: {rest}: "));
    // This one first fails on the revision that is on trial, and then on the stable one.
    c.namespace("late", &[("rig", &rig.name)]);
    c.wait_share(&rig.name, |share| share["status"]["failed"] == 3);
    rig.edit("rollout: {progressDeadline: 1s}");
    rig.wait_rollout("{phase: RolledBack, stableRevision: 2}");
    let is_on_stable = |failure: &Value| text(&failure["message"]).contains("ring");
    c.wait_share(&rig.name, |it| {
        items(&it["status"]["failures"]).iter().filter(|it| is_on_stable(it)).count() == 2
            && it["status"]["failed"] == 2
    });
    rig.edit(json!({"overlays": template("ring"), "rollout": {"progressDeadline": "10m"}}));
    rig.set("three");
    rig.wait_value(&rest, "three");
    rig.wait_rollout("phase: Complete");
}

#[test]
fn an_emergency_change_that_stalls_goes_on_restarting_once_there_is_room() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{maxConcurrentRestarts: 1}");
    let namespace = rig.namespace("rest");
    let apps = ["a", "b"].map(|name| rig.deploy("Deployment", &namespace, name, "{}"));
    rig.set("slow");
    rig.wait_restarts(1, 1, 0);
    rig.edit("rollout: {progressDeadline: 1s}");
    rig.wait_rollout("{phase: Halted, stableRevision: 1}");
    rig.approve("2/all");
    rig.wait_rollout("{phase: Halted, stableRevision: 2}");

    apps.iter().for_each(|app| app.release());
    apps.iter().for_each(|app| app.wait_running("slow"));
    rig.wait_rollout("phase: Complete");
}

#[test]
fn a_pod_counts_as_ready_only_after_its_min_ready_seconds() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, json!({"waves": [wave("canary", "{}")]}));
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let web = rig.deploy("Deployment", &canary, "web", "spec: {minReadySeconds: 500, strategy: {type: Recreate}}");
    rig.set("two");
    web.wait_running("two");
    assert_eq!(stays("the last wave", QUIET, || rig.value(&rest)), "one");
    c.patch("Deployment", &canary, "web", "spec: {minReadySeconds: 0}");
    rig.wait_value(&rest, "two");
}
