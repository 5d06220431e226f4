//! One case for each rule of injection.

use podshare_api::{
    Kind::{ConfigMap, Secret},
    names,
};
use podshare_inject::{Exemption, Found, NotWanted, Rule, Skip, Verdict};
use serde_json::{Value, json};

use crate::{NEW, admit, app, copies_at, pod, rule};

pub fn env(share: &str) -> Rule {
    rule(share, ConfigMap, json!({"envFrom": {}}))
}

pub fn volume(share: &str, priority: i32) -> Rule {
    rule(share, ConfigMap, json!({"volume": {"mountPath": "/etc/app"}, "priority": priority}))
}

pub fn versioned(rule: Rule) -> [Rule; 1] {
    [Rule { versioned: true, ..rule }]
}

pub fn from(name: &str) -> Value {
    json!({"configMapRef": {"name": name}})
}

pub fn record(pod: &Value, key: &str) -> Value {
    pod["metadata"]["annotations"][key].as_str().map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

#[test]
fn shares_go_before_the_containers_own_entries_by_priority_and_name() {
    let early = rule("z", Secret, json!({"envFrom": {"prefix": "Z_", "optional": true}, "priority": -1}));
    let pod = admit(&pod(json!({"envFrom": [from("own")]})), &[env("b"), early, env("a")], copies_at(NEW)).pod;
    let z = json!({"prefix": "Z_", "secretRef": {"name": "z", "optional": true}});
    assert_eq!(app(&pod)["envFrom"], json!([z, from("a"), from("b"), from("own")]));
    assert_eq!(pod["metadata"]["labels"], json!({names::INJECTED: "true"}));
    assert_eq!(record(&pod, names::INJECTED_SHARES)["z"], json!({"kind": "Secret", "name": "z", "digest": NEW}));
}

#[test]
fn a_reference_is_repeated_only_under_another_prefix() {
    let own = pod(json!({"envFrom": [from("a")]}));
    assert_eq!(app(&admit(&own, &[env("a")], copies_at(NEW)).pod), app(&own));
    let prefixed = rule("a", ConfigMap, json!({"envFrom": {"prefix": "A_"}}));
    let expected = json!([{"prefix": "A_", "configMapRef": {"name": "a"}}, from("a")]);
    assert_eq!(app(&admit(&own, &[prefixed], copies_at(NEW)).pod)["envFrom"], expected);
}

#[test]
fn each_reason_for_leaving_a_pod_alone_is_named() {
    let with = |patch: Value| {
        let mut pod = pod(json!({}));
        json_patch::merge(&mut pod, &patch);
        pod
    };
    let annotated = |key: &str, value: &str| with(json!({"metadata": {"annotations": {key: value}}}));
    let inject = |inject: Value| rule("a", Secret, inject);
    let device = json!({"volumeDevices": [{"name": "disk", "devicePath": "/etc/app"}]});
    for (pod, rule, why) in [
        (
            with(json!({"metadata": {"labels": {names::INJECT: "disabled"}}})),
            env("a"),
            NotWanted::Exempt(Exemption::OptedOut),
        ),
        (annotated("kubernetes.io/config.mirror", ""), env("a"), NotWanted::Exempt(Exemption::Mirror)),
        (
            with(json!({"spec": {"priorityClassName": "system-x"}})),
            env("a"),
            NotWanted::Exempt(Exemption::SystemPriority),
        ),
        (annotated(names::SKIP_SHARES, "ab, a ,c"), env("a"), NotWanted::SkipShares),
        (annotated(names::SKIP_CONTAINERS, "app"), env("a"), NotWanted::SkipContainers),
        (pod(json!({"name": "istio-proxy"})), env("a"), NotWanted::SkipContainers),
        (pod(json!({})), inject(json!({"envFrom": {}, "skipContainers": ["app"]})), NotWanted::SkipContainers),
        (pod(json!({"envFrom": [from("a")]})), inject(Value::Null), NotWanted::DistributeOnly),
        (
            pod(json!({})),
            inject(json!({"envFrom": {}, "podSelector": {"matchLabels": {"a": "b"}}})),
            NotWanted::PodSelector,
        ),
        (pod(json!({})), inject(json!({"imagePullSecret": {"registries": ["quay.io"]}})), NotWanted::Registries),
        (
            pod(json!({"volumeMounts": [{"name": "own", "mountPath": "/etc/app/"}]})),
            volume("a", 0),
            NotWanted::OwnMount,
        ),
        (pod(device), volume("a", 0), NotWanted::OwnMount),
    ] {
        let admitted = admit(&pod, &[rule], copies_at(NEW));
        assert_eq!((admitted.verdicts, admitted.patched), (vec![Verdict::NotWanted(why)], false));
    }
}

#[test]
fn an_image_volume_counts_for_registries() {
    let mut pod = pod(json!({}));
    pod["spec"]["volumes"] = json!([{"name": "model", "image": {"reference": "quay.io/a/model"}}]);
    let rules = [rule("a", Secret, json!({"imagePullSecret": {"registries": ["quay.io"]}}))];
    assert_eq!(admit(&pod, &rules, copies_at(NEW)).pod["spec"]["imagePullSecrets"], json!([{"name": "a"}]));
}

#[test]
fn of_two_shares_with_one_mount_path_the_later_wins_and_the_other_is_recorded() {
    let admitted = admit(&pod(json!({})), &[volume("a", 1), volume("b", 0)], copies_at(NEW));
    assert_eq!(
        app(&admitted.pod)["volumeMounts"],
        json!([{"name": "podshare-a", "mountPath": "/etc/app", "readOnly": true}])
    );
    assert_eq!(admitted.pod["spec"]["volumes"], json!([{"name": "podshare-a", "configMap": {"name": "a"}}]));
    assert_eq!(
        admitted.verdicts[0],
        Verdict::Skipped { why: Skip::MountPathTaken { by: "Share a".into() }, used: None }
    );
    assert!(record(&admitted.pod, names::SKIPPED)["b"].as_str().unwrap().starts_with("MountPathTaken: Share a "));
}

#[test]
fn a_share_is_not_injected_through_another_shares_copy() {
    let rules = [rule("a", ConfigMap, Value::Null), Rule { copy_name: "a".into(), ..env("b") }];
    let admitted =
        admit(&pod(json!({})), &rules, |rule, _| if rule.share == "a" { Found::Copy(None) } else { Found::OtherCopy });
    assert_eq!(admitted.pod["spec"], pod(json!({}))["spec"]);
    assert_eq!(admitted.verdicts[1], Verdict::Skipped { why: Skip::NameTaken { by: Some("a".into()) }, used: None });
}

#[test]
fn a_share_without_content_gives_only_its_pull_secret() {
    let both = rule("a", Secret, json!({"envFrom": {}, "imagePullSecret": {}}));
    let admitted = admit(&pod(json!({})), &[Rule { has_no_revision: true, ..both }], |_, _| Found::Nothing);
    assert_eq!(
        admitted.pod["spec"],
        json!({"containers": [app(&pod(json!({})))], "imagePullSecrets": [{"name": "a"}]})
    );
    assert!(admitted.warnings.concat().contains("skipped Share a: NoRevision"));

    let empty = [Rule { has_no_revision: true, ..env("a") }];
    let skipped = admit(&pod(json!({})), &empty, |_, _| Found::Nothing).pod;
    assert_eq!(skipped["metadata"]["labels"][names::INJECTED], "true");
    assert_eq!(record(&skipped, names::INJECTED_SHARES), Value::Null);
    assert_eq!(app(&admit(&pod(json!({})), &empty, |_, _| Found::Other).pod)["envFrom"], Value::Null);
}

#[test]
fn own_references_move_to_the_version_but_pull_secrets_do_not() {
    let spec = |name: &str| {
        json!({
            "imagePullSecrets": [{"name": "a"}],
            "initContainers": [{"name": "init", "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": "k"}}}]}],
            "containers": [{"name": "app", "envFrom": [from("a"), {"secretRef": {"name": name}}]}],
            "volumes": [
                {"name": "one", "secret": {"secretName": name}},
                {"name": "two", "projected": {"sources": [{"configMap": {"name": "a"}}, {"secret": {"name": name}}]}},
            ],
        })
    };
    let admitted = admit(&json!({"spec": spec("a")}), &versioned(rule("a", Secret, Value::Null)), copies_at(NEW));
    assert_eq!(admitted.pod["spec"], spec(&format!("a-{NEW}")));
    assert!(matches!(&admitted.verdicts[0], Verdict::OwnReference(used) if used.name == format!("a-{NEW}")));
}

#[test]
fn the_plain_name_stands_in_for_a_version_that_does_not_exist() {
    let only_plain = |_: &Rule, name: &str| if name == "a" { Found::Copy(NEW.parse().ok()) } else { Found::Nothing };
    assert_eq!(app(&admit(&pod(json!({})), &versioned(env("a")), only_plain).pod)["envFrom"], json!([from("a")]));
}

#[test]
fn the_record_is_left_out_exactly_when_it_would_pass_the_annotation_limit() {
    let usual = admit(&pod(json!({})), &[env("a")], copies_at(NEW)).pod;
    let annotations = usual["metadata"]["annotations"].as_object().unwrap();
    let ours: usize = annotations.iter().map(|(key, value)| key.len() + value.as_str().unwrap().len()).sum();
    for excess in [0, 1] {
        let mut pod = pod(json!({}));
        pod["metadata"]["annotations"] = json!({"k": "\"".repeat(256 * 1024 - 1 - ours + excess)});
        let admitted = admit(&pod, &[env("a")], copies_at(NEW));
        assert_eq!(admitted.pod["spec"], usual["spec"]);
        assert_eq!(record(&admitted.pod, names::INJECTED_SHARES).is_null(), excess == 1);
        assert_eq!(admitted.warnings.concat().contains("no room for its record"), excess == 1);
    }
}
