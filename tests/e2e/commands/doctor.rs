//! `podshare doctor`, on one cluster that is broken piece by piece.

use super::*;

/// The report, once a check has this sign. The API server takes a moment to act on a change.
#[track_caller]
fn wait_for(client: &Client, verdict: &str, code: i32) -> String {
    eventually(verdict, || client.podshare(&["doctor"]), |ran| ran.stdout.contains(verdict) && ran.code == code).stdout
}

#[test]
fn each_fault_of_an_install_is_named_with_its_cure() {
    let c = Cluster::own().without_syncer().start();
    let ns = c.namespace("doctor", &[INJECT, ("pod-security.kubernetes.io/enforce", "restricted")]);
    assert_has(&wait_for(&c, "✗ Syncer", 1), &["nobody renews", "start podshare syncer", "1 check failed."]);
    // It renews every twelve minutes, so the last checks below meet a Lease that is old and alive.
    let _syncer = c.spawn_syncer(&["--lease-duration=1h"]);
    let report = wait_for(&c, "podshare works.", 0);
    assert_has(&report, &["✓ Kubernetes", "✓ CRDs", "✓ Policies", "✓ Certificate", "went through the webhook"]);
    assert!(c.list("Pod", &ns, "").is_empty());

    c.delete("ValidatingAdmissionPolicyBinding", "", "podshare-share-sources");
    c.delete("CustomResourceDefinition", "", "fleetshares.podshare.dev");
    assert_has(
        &wait_for(&c, "✗ CRDs", 1),
        &["crds.yaml", "podshare-share-sources not in force", "helm upgrade", ".tgz -n podshare-system"],
    );

    let set = |field: &str, value: &str| {
        let patch = json!([{"op": "replace", "path": format!("/webhooks/0/{field}"), "value": value}]);
        c.patch("MutatingWebhookConfiguration", "", "podshare", patch)
    };
    // As in a configuration that was written by hand: another name, and podshare's namespace in another place.
    set("name", "pods.example.com");
    set("namespaceSelector/matchExpressions/1/values/1", "kube-public");
    set("clientConfig/url", &format!("{}-mistyped", c.install().webhook_url()));
    assert_has(&wait_for(&c, "✗ Admission", 1), &["failed calling webhook", "API server reach it", "✓ Syncer"]);
    set("failurePolicy", "Ignore");
    wait_for(&c, "admitted without the webhook", 1);
    c.delete("MutatingWebhookConfiguration", "", "podshare");
    wait_for(&c, "so no Pod is injected", 1);

    // Now it is as after an uninstall, and the checks are those for before an install.
    c.delete("ServiceAccount", NAMESPACE, "podshare");
    assert_has(&wait_for(&c, "This cluster can run it.", 0), &["✓ Kubernetes", "✓ Permissions"]);
    assert_has(&wait_for(&c.user("tenant"), "✗ Permissions", 1), &["customresourcedefinitions", "administrator"]);
}

#[test]
fn a_lease_that_would_never_run_out_is_no_sign_of_life_and_is_taken_over() {
    let c = Cluster::own().without_syncer().start();
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": i32::MAX, "renewTime": "2026-01-01T00:00:00.000000Z"});
    let metadata = json!({"namespace": NAMESPACE, "name": "podshare"});
    c.create(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}));
    assert_has(&c.podshare(&["doctor"]).stdout, &["nobody renews"]);

    let _syncer = c.spawn_syncer(&["--lease-duration=2s"]);
    c.wait("Lease", NAMESPACE, "podshare", |lease| lease["spec"]["holderIdentity"] != "other");
    let metrics = c.kubectl(&["get", "--raw", "/metrics"]).stdout;
    let of_lease = [r#"flow_schema="podshare-lease""#, r#"priority_level="leader-election""#];
    assert!(podshare_sandbox::metric(&metrics, "apiserver_flowcontrol_dispatched_requests_total", &of_lease) > 0.0);
}
