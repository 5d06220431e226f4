//! The commands on a FleetShare, with a hub that is its own member.

use super::*;

#[test]
fn a_fleet_share_is_planned_followed_approved_and_undone() {
    let c = Cluster::own().values("fleet: {enabled: true}").syncer_flags(&["--fleet"]).start();
    let ns = c.namespace("member", &[]);
    let registration = secret(NAMESPACE, "hub", &[("server", "https://kubernetes.default.svc")]);
    c.create(merged(registration, "metadata: {labels: {argocd.argoproj.io/secret-type: cluster, tier: prod}}"));
    let version = |value, tier| {
        let selector = json!({"matchLabels": {"tier": tier}});
        let spec = json!({
            "clusterSelector": selector,
            "share": env_spec(&[&ns], &[("A", value)]),
            "overlays": [{"template": {"AT": "{{cluster.name}}"}}],
            "rollout": {"waves": [{"name": "first", "soak": "0s", "selector": selector, "approval": "Manual"}]},
        });
        merged(share("env", spec), "kind: FleetShare")
    };
    let rollout = |verb: &str, flags: &[&str]| c.podshare(&[&["rollout", verb, "fleetshare/env"], flags].concat());
    let follow = || rollout("status", &["--timeout", "2m"]).ok();

    assert_has(&c.plan(&version("1", "prod"), 1), &["FleetShare env: new", "create ConfigMap env in hub", "AT: hub"]);
    c.apply(version("1", "prod"));
    assert_has(&follow(), &["Complete, revision 1 is in 1 cluster"]);
    assert_eq!(c.data("ConfigMap", &ns, "env"), json!({"A": "1", "AT": "hub"}));
    c.plan(&version("1", "prod"), 0);
    assert_has(&c.plan(&version("1", "dev"), 1), &["- prune ConfigMap env in hub"]);
    assert_has(&c.plan(&version("2", "prod"), 1), &["~ update ConfigMap env in hub", "in waves: first (hub)"]);

    c.apply(version("2", "prod"));
    c.wait("FleetShare", "", "env", |it| it["status"]["rollout"]["phase"] == "AwaitingApproval");
    let status = c.podshare(&["status", "env"]).ok();
    assert_has(&status, &["FleetShare env: ", "\n\nFleetShare", "CLUSTERS", "awaiting approval"]);
    assert_line(&status, &["hub", "yes", "2"]);
    assert_has(&c.podshare(&["status"]).ok(), &["fleetshare/env"]);
    assert_has(&c.podshare(&["rollout", "approve", "env"]).failed(), &["write share/env or fleetshare/env"]);
    assert_has(&c.podshare(&["rollout", "pause", "share/env"]).failed(), &["FleetShare env", "hub"]);
    rollout("approve", &[]).ok();
    assert_has(&follow(), &["Complete, revision 2"]);

    assert_line(&rollout("history", &[]).ok(), &["2", "~A"]);
    rollout("undo", &[]).ok();
    assert_has(&follow(), &["Pinned, revision 1"]);
    assert_eq!(c.data("ConfigMap", &ns, "env")["A"], "1");

    // A newer Secret that gives the same name does not stand for the member, in a plan as on the hub.
    let newcomer = secret(NAMESPACE, "newcomer", &[("name", "hub")]);
    c.create(merged(newcomer, "metadata: {labels: {podshare.dev/cluster: 'true', tier: dev}}"));
    assert_has(&c.plan(&version("1", "dev"), 1), &["- prune ConfigMap env in hub"]);
}
