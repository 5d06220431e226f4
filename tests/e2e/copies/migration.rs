//! A ResourceDistribution that is made a Share by hand. `commands/migrate.rs` has the adoption of its copies.

use super::*;

/// A ResourceDistribution for the namespaces that start with `ID`.
const WRITTEN: &str = r#"
    apiVersion: apps.kruise.io/v1alpha1
    kind: ResourceDistribution
    metadata: {name: ID}
    spec:
      resource:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: game, labels: {app: game}}
        data:
          lives: "3"
          game.properties: |
            enemy.types=aliens
      targets:
        excludedNamespaces: {list: [{name: ID-1}]}
        includedNamespaces: {list: [{name: ID-named}]}
        namespaceLabelSelector: {matchLabels: {group: ID}}"#;

/// What `kubectl get -o yaml` adds.
const EXPORTED: &str = r#"
    metadata:
      creationTimestamp: "2025-03-01T10:00:00Z"
      generation: 4
      resourceVersion: "4711"
      uid: 6f1c1b0e-5d0c-4f0a-9a52-0d7f6c2b9e11
      annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
    spec:
      resource: {metadata: {namespace: default}}
    status:
      conditions:
        - {type: GetResourceFailed, status: "False", reason: Succeeded, lastTransitionTime: "2025-03-01T10:00:00Z"}
      desired: 1
      succeeded: 1
      observedGeneration: 4"#;

/// Makes namespaces for a ResourceDistribution, and returns it with its targets.
fn distribution(c: &Client) -> (Value, [String; 2]) {
    let id = unique("kruise");
    members(c, &id, 2);
    c.namespace_named(&format!("{id}-named"), &[]);
    (WRITTEN.replace("ID", &id).value(), [format!("{id}-0"), format!("{id}-named")])
}

fn as_share(distribution: &Value) -> Value {
    merged(distribution.clone(), "{apiVersion: podshare.dev/v1alpha1, kind: Share}")
}

#[test]
fn a_resource_distribution_gives_the_same_copies_as_a_share() {
    let c = Cluster::shared();
    let (distribution, targets) = distribution(&c);
    c.apply_ready(as_share(&distribution));
    assert_eq!(holders(&c, MAP, name(&distribution)), targets);
    let copy = c.get(MAP, &targets[0], "game");
    assert_eq!(copy["data"], distribution["spec"]["resource"]["data"]);
    assert_eq!(copy["metadata"]["labels"]["app"], "game");
}

#[test]
fn so_does_an_exported_one_whose_empty_selector_adds_nothing() {
    let c = Cluster::shared();
    let (distribution, [_, named]) = distribution(&c);
    let mut exported = merged(distribution, EXPORTED);
    exported["spec"]["resource"]["metadata"]["creationTimestamp"] = Value::Null;
    exported["spec"]["targets"]["namespaceLabelSelector"] = json!({});
    exported["spec"]["targets"]["excludedNamespaces"] = json!({});
    c.kubectl(&["apply", "-f", &c.file("exported.json", as_share(&exported).to_string())]).ok();
    c.wait_ready(name(&exported));
    assert_eq!(holders(&c, MAP, name(&exported)), [named]);
}
