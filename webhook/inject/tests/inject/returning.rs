//! Pods that come back with what an earlier admission gave them.

use podshare_api::{
    Kind::{ConfigMap, Secret},
    StringMap, names,
};
use podshare_inject::{Found, NotWanted, Rule, Verdict};
use serde_json::{Value, json};

use crate::{
    NEW, OLD, admit, app, copies_at,
    examples::{env, from, record, versioned, volume},
    pod, rule,
};

fn everything() -> [Rule; 1] {
    let env = json!([{"name": "A", "value": "1"}, {"name": "B", "key": "b"}]);
    let inject =
        json!({"imagePullSecret": {}, "env": env, "envFrom": {}, "volume": {"mountPath": "/a", "subPath": "a"}});
    [rule("a", Secret, inject)]
}

fn push(list: &mut Value, entry: Value) {
    list.as_array_mut().unwrap().push(entry);
}

#[test]
fn the_digests_that_stored_pods_hold_never_change() {
    let stored = admit(&pod(json!({})), &everything(), copies_at(NEW)).pod;
    assert_eq!(
        record(&stored, names::ADDED),
        json!({"a": ["bc542k6hm6", "kg6t54fmbf", "f7cmthgck5", "5826m78b57", "kfmbghh6cd", "69886f9447"]})
    );
}

#[test]
fn where_the_share_is_absent_its_entries_go_and_the_pods_own_stay() {
    let mut own = pod(json!({"envFrom": [{"secretRef": {"name": "a"}}], "env": [{"name": "A", "value": "1"}]}));
    push(&mut own["spec"]["containers"], json!({"name": "bare", "image": "nginx"}));
    let stored = admit(&own, &versioned(everything()[0].clone()), copies_at(OLD)).pod;
    assert_eq!(stored["spec"].to_string().matches(OLD).count(), 5);
    assert_eq!(admit(&stored, &[], copies_at(NEW)).pod["spec"], own["spec"]);
}

#[test]
fn a_mount_is_withdrawn_with_its_volume_when_another_takes_the_path() {
    let rules = [volume("a", 0)];
    let mut between = admit(&pod(json!({})), &rules, copies_at(NEW)).pod;
    let theirs = json!({"name": "theirs", "mountPath": "/etc/app"});
    push(&mut between["spec"]["containers"][0]["volumeMounts"], theirs.clone());
    let admitted = admit(&between, &rules, copies_at(NEW));
    assert_eq!(admitted.pod["spec"], pod(json!({"volumeMounts": [theirs]}))["spec"]);
    assert_eq!(admitted.verdicts, [Verdict::NotWanted(NotWanted::OwnMount)]);
}

#[test]
fn what_others_have_edited_or_built_on_stays() {
    let mut between = admit(&pod(json!({})), &everything(), copies_at(NEW)).pod;
    let spec = &mut between["spec"];
    spec["containers"][0]["env"][0]["value"] = json!("1 -javaagent");
    spec["volumes"][0]["secret"]["defaultMode"] = json!(0o440);
    let mounts = spec["containers"][0]["volumeMounts"].clone();
    push(&mut spec["containers"], json!({"name": "istio-proxy", "image": "proxy", "volumeMounts": mounts}));

    for rules in [&everything()[..], &[]] {
        let spec = &admit(&between, rules, copies_at(NEW)).pod["spec"];
        let env = crate::items(&spec["containers"][0]["env"]);
        assert_eq!(Vec::from_iter(env.iter().filter(|it| it["name"] == "A")), [&app(&between)["env"][0]]);
        assert_eq!(
            (&spec["volumes"], &spec["containers"][1]),
            (&between["spec"]["volumes"], &between["spec"]["containers"][1])
        );
    }
}

#[test]
fn a_name_that_looks_like_a_version_moves_only_if_it_is_known_to_be_one() {
    let (rules, old, new) = (versioned(env("a")), format!("a-{OLD}"), from(&format!("a-{NEW}")));
    let unrecorded = pod(json!({"envFrom": [from(&old)]}));
    for (found, expected) in [
        (Found::Copy(None), json!([new])),
        (Found::Other, json!([new, from(&old)])),
        (Found::Nothing, json!([new, from(&old)])),
    ] {
        let find = |rule: &Rule, name: &str| if name == old { found } else { copies_at(NEW)(rule, name) };
        assert_eq!(app(&admit(&unrecorded, &rules, find).pod)["envFrom"], expected);
    }
}

#[test]
fn a_pruned_version_is_known_by_the_changes_of_the_plain_copy() {
    let changes = format!("2026-01-01T00:00:00Z,{NEW}/2026-01-02T00:00:00Z,{OLD}/2026-01-03T00:00:00Z");
    let plain = [(names::COPY, "a/shop/a"), (names::DIGEST, NEW), (names::CHANGES, &changes)];
    let plain: StringMap = plain.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    let judge = |rule: &Rule, digest| rule.judge_missing("shop", &format!("a-{digest}"), Some(&plain));
    assert_eq!(judge(&env("a"), OLD), Found::Copy(OLD.parse().ok()));
    let rival = Rule { copy_name: "a".into(), ..env("b") };
    assert_eq!([judge(&env("a"), NEW), judge(&env("a"), "5555555555"), judge(&rival, OLD)], [Found::Nothing; 3]);
}

#[test]
fn a_record_that_lists_no_entries_still_moves_its_version() {
    let mut stored =
        admit(&pod(json!({})), &versioned(rule("a", ConfigMap, json!({"envFrom": {}}))), copies_at(OLD)).pod;
    stored["metadata"]["annotations"].as_object_mut().unwrap().remove(names::ADDED);
    assert_eq!(
        app(&admit(&stored, &versioned(env("a")), copies_at(NEW)).pod)["envFrom"],
        json!([from(&format!("a-{NEW}"))])
    );
    assert_eq!(app(&admit(&stored, &[env("a")], copies_at(NEW)).pod)["envFrom"], json!([from("a")]));
}

#[test]
fn a_copy_that_kustomize_named_by_its_own_digest_is_no_version() {
    let name = format!("a-{NEW}");
    let own = pod(json!({"envFrom": [from(&name)]}));
    let stored = admit(&own, &[Rule { copy_name: name, ..env("a") }], copies_at(NEW)).pod;
    assert_eq!(admit(&stored, &[], copies_at(NEW)).pod["spec"], own["spec"]);
}

#[test]
fn a_pod_with_an_owner_keeps_the_label_that_its_owner_may_select_by() {
    let mut stored = admit(&pod(json!({})), &[env("a")], copies_at(NEW)).pod;
    stored["metadata"]["ownerReferences"] = json!([{"kind": "ReplicaSet"}]);
    let metadata = &admit(&stored, &[], copies_at(NEW)).pod["metadata"];
    assert_eq!((&metadata["labels"], &metadata["annotations"]), (&stored["metadata"]["labels"], &json!({})));
}

#[test]
fn a_record_that_a_pod_brings_along_is_not_believed() {
    let mut clone = pod(json!({"envFrom": [from("own")]}));
    let forged =
        json!({"a": {"kind": "ConfigMap", "name": "own"}, "gone": {"kind": "Secret", "name": "x"}}).to_string();
    clone["metadata"] = json!({"labels": {names::INJECTED: "true"}, "annotations": {names::INJECTED_SHARES: forged, names::SKIPPED: "{"}});
    let pod = admit(&clone, &[env("a")], copies_at(NEW)).pod;
    assert_eq!(app(&pod)["envFrom"], json!([from("a"), from("own")]));
    assert_eq!(record(&pod, names::INJECTED_SHARES), json!({"a": {"kind": "ConfigMap", "name": "a", "digest": NEW}}));
    assert_eq!(admit(&clone, &[], copies_at(NEW)).pod["metadata"], json!({"labels": {}, "annotations": {}}));
}
