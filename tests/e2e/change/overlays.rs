//! Content that differs by namespace.

use super::rig::{QUIET, Rig};
use crate::harness::*;

#[test]
fn overlays_apply_in_order_and_follow_labels_and_sources() {
    let c = Cluster::shared();
    for (kind, object) in [("ConfigMap", config_map as fn(&str, &str, &[(&str, &str)]) -> Value), ("Secret", secret)] {
        let (dev, prod) = (c.namespace("dev", &[]), c.namespace("prod", &[("env", "prod")]));
        c.create(object(&dev, "base", &[("A", "base"), ("B", "base"), ("C", "base"), ("DEBUG", "1")]));
        c.create(object(&dev, "extra", &[("A", "from"), ("B", "from"), ("C", "from"), ("D", "from")]));
        let spec = json!({
            "source": {"kind": kind, "namespace": dev, "name": "base"},
            "targets": only(&[&dev, &prod]),
            "copy": {"name": "env"},
            "overlays": [
                {
                    "selector": {"matchLabels": {"env": "prod"}},
                    "from": {"namespace": dev, "name": "extra"},
                    "data": {"B": "{{namespace.name}}", "C": "data", "LAST": "first"},
                    "template": {"C": "{{namespace.name}}/{{ namespace.labels.env }}", "D": "gone"},
                    "remove": ["DEBUG", "D"],
                },
                {"data": {"LAST": "second"}},
            ],
        });
        c.apply_ready(share(&dev, spec));
        let overlaid = |ns, a| json!({"A": a, "B": "{{namespace.name}}", "C": format!("{ns}/prod"), "LAST": "second"});
        let plain = json!({"A": "base", "B": "base", "C": "base", "DEBUG": "1", "LAST": "second"});
        assert_eq!([c.data(kind, &dev, "env"), c.data(kind, &prod, "env")], [plain.clone(), overlaid(&prod, "from")]);

        c.label_namespace(&dev, "env", Some("prod"));
        c.label_namespace(&prod, "env", None);
        eventually_eq("the relabelled copy", overlaid(&dev, "from"), || c.data(kind, &dev, "env"));
        eventually_eq("the other", plain, || c.data(kind, &prod, "env"));

        c.replace(object(&dev, "extra", &[("A", "edited")]));
        eventually_eq("the copy", overlaid(&dev, "edited"), || c.data(kind, &dev, "env"));
        let share = c.wait_share(&dev, |share| share["status"]["revision"] != 1);
        assert_eq!(share["status"]["revision"], 2, "relabelling is no revision");
        c.delete("Share", "", &dev);
    }
}

#[test]
fn a_label_that_a_template_lacks_fails_that_one_target() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "overlays: [{template: {VALUE: '{{namespace.labels.ring}}'}}]");
    let (labelled, bare) = (rig.namespace("blue"), c.namespace("bare", &[("rig", &rig.name)]));
    let status = c.wait_share(&rig.name, |it| it["status"]["failed"] == 1)["status"].take();
    assert_eq!((&status["failures"][0]["namespace"], rig.value(&labelled)), (&json!(bare), "blue".into()));
    assert_has(text(&status["failures"][0]["message"]), &["VALUE", "has no label \"ring\""]);
    assert!(!c.exists("ConfigMap", &bare, &rig.name));

    c.label_namespace(&bare, "ring", Some("green"));
    rig.wait_value(&bare, "green");
    c.wait_ready(&rig.name);
}

#[test]
fn a_bad_duration_selector_template_pin_or_approval_is_named_and_changes_no_copy() {
    let c = Cluster::shared();
    let rig = Rig::new(
        &c,
        "rollout: {waves: [{name: canary, selector: {matchLabels: {ring: canary}}, approval: Manual, soak: 0s}]}",
    );
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    rig.set("two");
    rig.wait_rollout("phase: AwaitingApproval");
    let versions = || [rig.version(&canary), rig.version(&rest)];
    let before = versions();

    for (spec, words) in [
        ("rollout: {settle: soon}", ["spec.rollout.settle", "such as 30s"]),
        ("rollout: {progressDeadline: -1m}", ["spec.rollout.progressDeadline", "such as 30s"]),
        ("rollout: {waves: [{name: a, selector: {matchLabels: {a: b}}, soak: 1d}]}", ["waves[0].soak", "such as 30s"]),
        ("rollout: {waves: [{name: a, selector: {}}]}", ["waves[0].selector", "would match everything"]),
        (
            "overlays: [{selector: {matchExpressions: [{key: a, operator: In}]}}]",
            ["overlays[0].selector", "need values"],
        ),
        ("rollout: {pinnedRevision: 0}", ["spec.rollout.pinnedRevision", "greater than or equal to 1"]),
    ] {
        assert_has(&c.try_patch("Share", "", &rig.name, json!({"spec": spec.value()})).unwrap_err(), &words);
    }
    let wait_told = |words: &[&str]| {
        let told = |share: &Value| words.iter().all(|word| text(&condition(share, "Ready")["message"]).contains(word));
        assert_eq!(condition(&c.wait_share(&rig.name, told), "Ready")["status"], "False");
    };
    rig.edit("overlays: [{template: {NAME: '{{namespace.nmae}}'}}]");
    wait_told(&["NAME", "is neither {{namespace.name}}"]);
    rig.edit("{overlays: null, rollout: {pinnedRevision: 9}}");
    wait_told(&["pinnedRevision", "revision 9 is not stored", "these are: 2, 1; change the pin, or remove it"]);
    rig.edit("rollout: {pinnedRevision: null}");
    for (approval, words) in [("yes", "REVISION/WAVE"), ("2/canry", "they are canary, rest"), ("7/canary", "is ahead")]
    {
        rig.approve(approval);
        wait_told(&["podshare.dev/approve", approval, words]);
    }
    rig.wait_event("Warning InvalidApproval");
    rig.approve("1/all");
    assert_eq!(stays("the copies", QUIET, versions), before);
    assert_eq!(rig.wait_rollout("phase: AwaitingApproval")["revision"], 2);
}
