//! An edit of a Share or of its source never overtakes an earlier edit of the other, though each has a watch of its own.

use super::rig::*;
use crate::harness::*;

#[test]
fn a_pause_holds_the_source_edit_after_it_and_a_resume_or_an_approval_sees_the_one_before_it() {
    let c = Cluster::own().syncer_flags(&["--lease-duration=1m"]).start();
    let (rig, home) = Rig::following(&c, "{}");
    let (_canary, prod) = (rig.namespace("canary"), rig.namespace("prod"));
    let untouched = rig.version(&prod);
    let set = |value: &str| c.patch("ConfigMap", &home, &rig.name, json!({"data": {"VALUE": value}}));
    // Gives one object's watch a backlog, so that the other's is the first to tell of the edits.
    let lagging = |kind: &str, namespace: &str, edits: &dyn Fn()| {
        ok(c.syncer().freeze());
        for count in 10..50 {
            let padding = count.to_string().repeat(100_000);
            c.patch(kind, namespace, &rig.name, json!({"metadata": {"annotations": {"padding": padding}}}));
        }
        edits();
        ok(c.syncer().thaw());
    };

    lagging("Share", "", &|| {
        rig.edit("rollout: {paused: true}");
        set("wrong");
    });
    let paused = c.wait_share(&rig.name, |it| {
        it["status"]["revision"] == 3 && it["status"]["observedGeneration"] == it["metadata"]["generation"]
    });
    assert_eq!(paused["status"]["rollout"]["phase"], "Paused");
    assert_eq!(rig.version(&prod), untouched);

    lagging("ConfigMap", &home, &|| {
        set("right");
        rig.edit("rollout: null");
    });
    assert_eq!(rig.wait_rollout("{phase: Complete, revision: 4}")["history"][1]["outcome"], "Superseded");

    let untouched = rig.version(&prod);
    rig.gate();
    set("wrong again");
    rig.wait_rollout("{phase: AwaitingApproval, revision: 5}");
    lagging("ConfigMap", &home, &|| {
        set("right again");
        rig.approve("5/canary");
    });
    rig.wait_rollout("{phase: AwaitingApproval, revision: 6}");
    assert_eq!(rig.version(&prod), untouched);
}
