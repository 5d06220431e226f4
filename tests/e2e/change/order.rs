//! An edit of a Share or of its source never overtakes an earlier edit of the other, though each has a watch of its own.

use podshare_api::Changes;

use super::rig::*;
use crate::harness::*;

#[test]
fn a_pause_holds_the_source_edit_after_it_and_a_resume_sees_the_one_before_it() {
    let c = Cluster::own().start();
    let (rig, home) = Rig::following(&c, "{}");
    let prod = rig.namespace("prod");
    let set = |value: &str| c.patch("ConfigMap", &home, &rig.name, json!({"data": {"VALUE": value}}));
    // Gives one object's watch a backlog, so that the other's is the first to tell of the edits.
    let lagging = |kind: &str, namespace: &str, edits: &dyn Fn()| {
        ok(c.syncer().freeze());
        for count in 0..20 {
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
    assert_eq!((text(&paused["status"]["rollout"]["phase"]), &*rig.value(&prod)), ("Paused", "one"));

    lagging("ConfigMap", &home, &|| {
        set("right");
        rig.edit("rollout: null");
    });
    let status = rig.wait_rollout("{phase: Complete, revision: 4}");
    assert_eq!((text(&status["history"][1]["outcome"]), &*rig.value(&prod)), ("Superseded", "right"));
    let changes =
        Changes::of(&serde_json::from_value(c.get("ConfigMap", &prod, &rig.name)["metadata"].take()).unwrap());
    assert_eq!(changes.known.len(), 1, "{changes}");
}
