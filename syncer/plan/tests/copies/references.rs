//! What keeps a copy in use.

use podshare_api::Kind;
use podshare_plan::copy::References;
use serde_json::{Value, json};

/// Of the Secrets `s1` to `s6` and the ConfigMaps `c1` to `c3`, those that an object in namespace `web` uses.
fn used(kind: &str, mut object: Value) -> String {
    let mut references = References::default();
    object["metadata"]["namespace"] = "web".into();
    references.add(kind, &object);
    let is_used = |name: &&str| {
        let [secret, map] = [Kind::Secret, Kind::ConfigMap].map(|kind| references.user_of(kind, name).is_some());
        assert!(!(if name.starts_with('s') { map } else { secret }), "{name} counts for the wrong kind");
        secret || map
    };
    ["s1", "s2", "s3", "s4", "s5", "s6", "c1", "c2", "c3", "no"]
        .into_iter()
        .filter(is_used)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn every_kind_of_reference_counts_until_its_pod_or_template_is_over() {
    let spec = json!({
        "imagePullSecrets": [{"name": "s1"}],
        "initContainers": [{"name": "no", "envFrom": [{"secretRef": {"name": "s2"}}, {"configMapRef": {"name": "c1"}}]}],
        "ephemeralContainers": [{"env": [
            {"name": "no", "valueFrom": {"secretKeyRef": {"name": "s3"}}},
            {"name": "no", "valueFrom": {"configMapKeyRef": {"name": "c2"}}},
        ]}],
        "volumes": [
            {"name": "no", "secret": {"secretName": "s4"}},
            {"projected": {"sources": [{"secret": {"name": "s5"}}, {"configMap": {"name": "c3"}}]}},
            {"csi": {"nodePublishSecretRef": {"name": "s6"}}},
        ],
    });
    let idle = json!({"replicas": 0, "template": {"spec": spec}});
    let job = |state: &str| json!({"spec": idle, "status": {"conditions": [{"type": state, "status": "True"}]}});
    for (kind, object, counts) in [
        ("Pod", json!({"spec": spec, "status": {"phase": "Pending"}}), true),
        ("Pod", json!({"spec": spec, "status": {"phase": "Succeeded"}}), false),
        ("Pod", json!({"spec": spec, "status": {"phase": "Failed"}}), false),
        ("Deployment", json!({"spec": idle}), true),
        ("CronJob", json!({"spec": {"suspend": true, "jobTemplate": {"spec": idle}}}), true),
        ("Job", job("Suspended"), true),
        ("Job", job("Complete"), false),
        ("ReplicaSet", json!({"spec": idle}), true),
        ("ReplicaSet", json!({"metadata": {"ownerReferences": [{"kind": "Deployment"}]}, "spec": idle}), false),
    ] {
        assert_eq!(
            used(kind, object.clone()),
            if counts { "s1 s2 s3 s4 s5 s6 c1 c2 c3" } else { "" },
            "{kind} {object}"
        );
    }
}

#[test]
fn accounts_ingresses_and_gateways_use_what_they_name_in_their_namespace() {
    let account =
        json!({"metadata": {"name": "no"}, "secrets": [{"name": "s1"}], "imagePullSecrets": [{"name": "s2"}]});
    assert_eq!(used("ServiceAccount", account), "s1 s2");
    let annotations =
        json!({"a/auth-secret": "s2", "a/auth-tls-secret": "web/s3", "b/auth-secret": "other/s4", "a/b": "s5"});
    let ingress = json!({"metadata": {"annotations": annotations}, "spec": {"tls": [{"secretName": "s1"}]}});
    assert_eq!(used("Ingress", ingress), "s1 s2 s3");
    let tls = json!({
        "certificateRefs": [{"name": "s1"}, {"kind": "Secret", "name": "s2", "namespace": "web"}, {"name": "s3", "namespace": "other"}],
        "frontendValidation": {"caCertificateRefs": [{"kind": "ConfigMap", "name": "c1"}]},
    });
    assert_eq!(used("Gateway", json!({"spec": {"listeners": [{"name": "no", "tls": tls}]}})), "s1 s2 c1");
}

#[test]
fn a_pod_on_a_version_also_uses_the_plain_copy() {
    let volumes = json!([{"configMap": {"name": "c1-89g4tffbfk"}}, {"configMap": {"name": "c2-other"}}]);
    assert_eq!(used("Pod", json!({"spec": {"volumes": volumes}})), "c1");
}
