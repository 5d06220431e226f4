//! The sandbox itself: what other tests take for granted.

use crate::harness::*;

#[test]
fn the_control_plane_runs_workloads_checks_rights_and_outlives_a_restart() {
    let c = Cluster::own().without_podshare().audit().start();
    let ns = c.namespace("plain", &[]);
    c.apply(workload("Deployment", &ns, "web"));
    eventually_eq("the number of Pods", 1, || c.list("Pod", &ns, "app=web").len());
    c.delete("Deployment", &ns, "web");
    eventually_eq("the number of Pods", 0, || c.list("Pod", &ns, "").len());

    let tenant = c.user("tenant");
    let password = secret(&ns, "db", &[("password", "x")]);
    assert_has(&tenant.refused(&password), &["forbidden", "tenant"]);
    c.grant("tenant", &ns, "[{apiGroups: [''], resources: [secrets], verbs: [create, patch]}]");
    tenant.apply(&password);

    assert_has(&c.service_account(&ns, "default").kubectl(&["get", "nodes"]).failed(), &["forbidden"]);
    eventually(
        "the audit event",
        || c.audit(),
        |events| events.iter().any(|it| it["objectRef"]["resource"] == "nodes"),
    );

    let warned = c.create(merged(pod(&ns, "old"), "spec: {nodeSelector: {beta.kubernetes.io/os: linux}}"));
    assert_has(&warned.warnings[0], &["deprecated", r#"use "kubernetes.io/os""#]);

    ok(c.control_plane().restart_api_server());
    assert_eq!(c.data("Secret", &ns, "db"), json!({"password": "x"}));
}

#[test]
fn the_installed_chart_sends_pods_to_the_local_webhook() {
    let c = Cluster::own().without_webhook().without_syncer().start();
    let ns = c.namespace("labelled", &[INJECT]);
    let refusal = eventually("a refusal", || c.api.dry_run(&pod(&ns, "web")), Result::is_err).unwrap_err();
    assert_has(&refusal.to_string(), &["podshare", &c.install().webhook_url()]);
}
