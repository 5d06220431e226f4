//! Versioned names.

use super::*;

/// The name of the version of ConfigMap `env` that the namespace has now.
fn version(c: &Cluster, namespace: &str) -> String {
    format!("env-{}", text(&c.get("ConfigMap", namespace, "env")["metadata"]["annotations"]["podshare.dev/digest"]))
}

#[test]
fn a_clone_refers_once_to_the_current_version_after_its_own_was_pruned() {
    let c = Cluster::shared();
    let ns = c.namespace("clone", &[INJECT]);
    let spec = inline("ConfigMap", &ns, "env", "{envFrom: {}, volume: {mountPath: /etc/env}}");
    ready(&c, &ns, &ns, merged(spec, "copy: {versioned: true}"));
    let own = with_app(&ns, "env: [{name: A, valueFrom: {configMapKeyRef: {name: env, key: A}}}]");
    let (original, old) =
        (c.dry_run(merged(own, "spec: {automountServiceAccountToken: false}")).object, version(&c, &ns));
    assert_eq!(original["spec"].to_string().matches(&old).count(), 3);

    c.patch("Share", "", &ns, "spec: {resource: {data: {A: two}}}");
    c.wait_ready(&ns);
    // As pruning would, after a grace period that is too long for a test.
    c.delete("ConfigMap", &ns, &old);
    let new = version(&c, &ns);
    eventually_eq("new Pods' version", json!(new), || injected(&c.dry_run(bare(&ns)).object)[&ns]["name"].clone());

    // A backup keeps the record; `kubectl debug --copy-to` drops it.
    for annotations in [&original["metadata"]["annotations"], &Value::Null] {
        let clone = merged(bare(&ns), json!({"metadata": {"annotations": annotations}, "spec": original["spec"]}));
        let clone = c.create(clone).object;
        assert_eq!(clone["spec"].to_string(), original["spec"].to_string().replace(&old, &new));
        assert_eq!(injected(&clone)[&ns]["name"], new);
    }
}

#[test]
fn a_share_that_only_distributes_is_recorded_and_versioned_where_a_pod_refers_to_it() {
    let c = Cluster::shared();
    let ns = c.namespace("refer", &[INJECT]);
    ready(&c, &ns, &ns, merged(inline("ConfigMap", &ns, "env", "{}"), "{inject: null, copy: {versioned: true}}"));
    c.create(config_map(&ns, "env-89g4tffbfk", &[("A", "1")]));

    assert_eq!(c.create(bare(&ns)).object["metadata"]["labels"], Value::Null);
    let own = with_app(&ns, "envFrom: [{configMapRef: {name: env}}, {configMapRef: {name: env-89g4tffbfk}}]");
    let pod = c.create(own).object;
    assert_eq!(env_from(app(&pod)), [&version(&c, &ns), "env-89g4tffbfk"]);
    assert_eq!(injected(&pod)[&ns]["name"], version(&c, &ns));
}

#[test]
fn a_workloads_own_object_that_looks_like_a_version_is_left_alone_before_it_exists() {
    let c = Cluster::shared();
    let ns = c.namespace("lookalike", &[INJECT]);
    ready(&c, &ns, &ns, merged(inline("ConfigMap", &ns, "env", "envFrom: {}"), "copy: {versioned: true}"));
    let pod = c.dry_run(with_app(&ns, "envFrom: [{configMapRef: {name: env-7b58b2d9tm}}]")).object;
    assert_eq!(env_from(app(&pod)), [&version(&c, &ns), "env-7b58b2d9tm"]);
}
