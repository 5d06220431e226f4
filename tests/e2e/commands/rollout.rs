//! `podshare rollout`, steering a real rollout.

use super::*;

/// What `podshare` writes to a terminal, which util-linux's `script` provides.
fn on_a_terminal(c: &Client, arguments: &str) -> Option<String> {
    let mut script = c.api.command("script");
    script.env("TERM", "xterm").env_remove("NO_COLOR").env("PODSHARE", BINARY).stdin(Stdio::null());
    let output = script.args(["-qc", &format!("\"$PODSHARE\" {arguments}"), "/dev/null"]).output();
    output.inspect_err(|error| cannot_run(&format!("script: {error}"))).ok().map(|output| Ran::from(output).stdout)
}

#[test]
fn a_rollout_is_followed_paused_approved_and_undone() {
    let c = Cluster::shared();
    let (canary, rest) = (c.namespace("steer-canary", &[("ring", "canary")]), c.namespace("steer-rest", &[]));
    let waves =
        "rollout: {waves: [{name: canary, selector: {matchLabels: {ring: canary}}, approval: Manual, soak: 0s}]}";
    let version = |data: &[(&str, &str)]| share(&canary, merged(env_spec(&[&canary, &rest], data), waves));
    let rollout = |verb: &str, flags: &[&str]| c.podshare(&[&["rollout", verb, &canary], flags].concat());
    let reach = |phase: &str| c.wait_share(&canary, |it| it["status"]["rollout"]["phase"] == phase);
    let values = || [&canary, &rest].map(|ns| c.data("ConfigMap", ns, "env")["A"].clone());
    let follow = || rollout("status", &["--timeout", "2m"]).ok();

    c.apply(version(&[("A", "1"), ("B", "1")]));
    assert_has(&follow(), &["Complete, revision 1 is in 2 namespaces"]);
    assert_eq!(parsed(&rollout("status", &["-o", "json"]).ok())["status"]["rollout"]["phase"], "Complete");
    assert_has(&rollout("approve", &[]).failed(), &["nothing to approve"]);
    assert_has(&rollout("undo", &[]).failed(), &["no stored revision before 1"]);

    c.apply(version(&[("A", "2"), ("C", "1")]));
    reach("AwaitingApproval");
    let ran = rollout("status", &["--timeout", "1s"]);
    assert_has(&ran.stdout, &[&format!("podshare rollout approve {canary}")]);
    assert_line(&ran.stdout, &["canary", "1", "awaiting approval"]);
    assert_has(&ran.failed(), &["has not ended after 1s"]);
    assert_has(&rollout("status", &["--watch=false"]).exited(1), &["awaiting approval"]);
    if let Some(screen) = on_a_terminal(&c, &format!("rollout status {canary} --timeout 1s")) {
        assert_has(&screen, &["\x1b[33mawaiting approval\x1b[0m", "has not ended"]);
    }
    let status = c.podshare(&["status", &canary]).ok();
    assert_line(&status, &[&rest, "rest", "keeps revision 1"]);
    assert_line(&status, &[&canary, "  revision 2"]);

    rollout("pause", &[]).ok();
    reach("Paused");
    assert_has(&rollout("approve", &["--revision", "1"]).failed(), &["is at revision 2"]);
    assert_has(&rollout("approve", &[]).ok(), &["approved revision 2 in wave canary"]);
    assert_eq!(values(), ["2", "1"]);
    rollout("resume", &[]).ok();
    assert_has(&follow(), &["Complete, revision 2"]);
    assert_eq!(values(), ["2", "2"]);
    assert_line(&rollout("history", &[]).ok(), &["2", "newest, stable", "~A, -B, +C"]);

    assert_has(&rollout("undo", &["--to-revision", "9"]).failed(), &["revision 9 is not stored; these are: 2, 1"]);
    assert_has(&rollout("undo", &[]).ok(), &["pinned to revision 1"]);
    follow();
    assert_eq!(values(), ["1", "1"]);
    assert_has(&rollout("resume", &[]).failed(), &["add --unpin"]);

    c.apply(version(&[("A", "3")]));
    c.wait_share(&canary, |it| it["status"]["revision"] == 3);
    rollout("resume", &["--unpin"]).ok();
    reach("AwaitingApproval");
    rollout("approve", &["--all"]).ok();
    follow();
    assert_eq!(values(), ["3", "3"]);

    // The approval goes with the undo, so the same revision meets its gate again.
    rollout("undo", &["--to-revision", "1"]).ok();
    follow();
    rollout("resume", &["--unpin"]).ok();
    reach("AwaitingApproval");
    assert_eq!(values(), ["3", "1"]);
}

#[test]
fn a_pause_that_is_taken_off_leaves_no_gate_behind() {
    let c = Cluster::shared();
    let ns = c.namespace("unpaused", &[]);
    c.apply_ready(share(&ns, env_spec(&[&ns], &[])));
    for verb in ["pause", "resume"] {
        c.podshare(&["rollout", verb, &ns]).ok();
    }
    c.patch("Share", "", &ns, "spec: {overlays: [{template: {A: '{{namespace.labels.absent}}'}}]}");
    c.wait_share(&ns, |it| it["status"]["failed"] == 1 && it["status"]["rollout"]["phase"] == "Complete");
    c.delete("Share", "", &ns);
}

#[test]
fn an_edit_of_an_overlays_object_is_followed() {
    let c = Cluster::shared();
    let ns = c.namespace("from", &[]);
    let overlays = json!({"overlays": [{"from": {"namespace": ns, "name": "extra"}}]});
    c.apply(config_map(&ns, "extra", &[("B", "1")]));
    c.apply_ready(share(&ns, merged(env_spec(&[&ns], &[]), overlays)));
    c.apply(config_map(&ns, "extra", &[("B", "2")]));
    assert_has(&c.podshare(&["rollout", "status", &ns, "--timeout", "2m"]).ok(), &["Complete, revision 2"]);
    c.podshare(&["rollout", "status", &ns, "--timeout", "1s"]).ok();
}

#[test]
fn an_edit_of_the_source_is_followed_and_a_halt_is_a_failure() {
    let c = Cluster::shared();
    let ns = c.namespace("halt", &[]);
    c.apply(config_map(&ns, "source", &[("A", "1")]));
    c.apply_ready(share(&ns, json!({
        "source": {"kind": "ConfigMap", "namespace": ns, "name": "source"}, "copy": {"name": "copy"}, "targets": only(&[&ns]),
        "rollout": {"waves": [{"name": "canary", "soak": "0s", "selector": {"matchLabels": {"ring": "mistyped"}}}]},
    })));
    c.apply(config_map(&ns, "source", &[("A", "2")]));

    let ran = c.podshare(&["rollout", "status", &format!("share/{ns}"), "--timeout", "2m"]);
    assert_eq!(ran.code, 1, "{ran:?}");
    assert_has(&ran.stdout, &["Halted, wave canary has no target", "not reached"]);
    assert_has(&c.podshare(&["rollout", "approve", &ns]).failed(), &["has stopped", "--all"]);
    c.delete("Share", "", &ns);
}
