//! `inject.env` and `inject.volumeMounts`.

use podshare_api::{
    InjectPart,
    Kind::{ConfigMap, Secret},
    Unusable,
};
use podshare_inject::{Earlier, Found, Pod, Rule, Skip, Verdict};
use serde_json::{Value, json};

use crate::{LACKED, NEW, admit, app, copies_at, items, pod, rule};

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn sets(share: &str, priority: i32, value: &str) -> Rule {
    rule(share, ConfigMap, json!({"env": [variable("X", value)], "priority": priority}))
}

#[test]
fn a_value_is_escaped_and_the_last_share_wins() {
    let admitted = admit(&pod(json!({})), &[sets("a", 1, "$(HOME) pa$$"), sets("b", 0, "b")], copies_at(NEW));
    assert_eq!(app(&admitted.pod)["env"], json!([variable("X", "$$(HOME) pa$$$$")]));
}

#[test]
fn a_container_has_the_last_word_and_sees_the_shares_value_where_it_builds_on_it() {
    for (own, is_added) in [
        (vec![variable("X", "own")], false),
        (vec![variable("X", "$$(X) $(XX)")], false),
        (vec![variable("X", "own"), variable("Y", "$(X)")], false),
        (vec![variable("X", "$(X) -x")], true),
        (vec![variable("Y", "$(X)"), variable("X", "own")], true),
        (vec![variable("Y", "own")], true),
    ] {
        let admitted = admit(&pod(json!({"env": own})), &[sets("a", 0, "shared")], copies_at(NEW));
        let expected = [Vec::from_iter(is_added.then(|| variable("X", "shared"))), own].concat();
        assert_eq!(items(&app(&admitted.pod)["env"]), expected);
    }
}

#[test]
fn a_key_is_read_from_the_version_and_holds_a_container_back_only_until_the_copy_exists() {
    let rules = [Rule { versioned: true, ..rule("a", Secret, json!({"env": [{"name": "X", "key": "k"}]})) }];
    let reference = |admitted: crate::Admitted| app(&admitted.pod)["env"][0]["valueFrom"]["secretKeyRef"].clone();
    let served = json!({"name": format!("a-{NEW}"), "key": "k", "optional": true});
    assert_eq!(reference(admit(&pod(json!({})), &rules, copies_at(NEW))), served);
    assert_eq!(reference(admit(&pod(json!({})), &rules, |_, _| Found::Nothing)), json!({"name": "a", "key": "k"}));
    assert_eq!(admit(&pod(json!({})), &rules, |_, _| Found::Other).pod["spec"], pod(json!({}))["spec"]);
}

#[test]
fn the_record_names_the_variables_that_no_container_got() {
    let env = json!([variable("A", "a"), variable("B", "b"), {"name": "C", "key": "c"}, {"name": "D", "key": "d"}]);
    let reads = |name: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "a", "key": "c"}}});
    let own = pod(json!({"env": [variable("B", "own"), reads("C"), reads("D")]}));
    let admitted = admit(&own, &[rule("a", Secret, json!({"env": env}))], copies_at(NEW));
    assert_eq!(*admitted.verdicts[0].used().unwrap().without, ["B", "D"]);
}

#[test]
fn only_the_entries_that_name_an_unusable_key_are_left_out() {
    let env = json!([{"name": "A", "key": "typo"}, {"name": "B", "key": "k"}, variable("C", "c")]);
    let mounts = ["typo", "k", ""].map(|key| json!({"mountPath": format!("/at-{key}"), "subPath": key}));
    let unusable =
        [InjectPart::Env, InjectPart::Volume].map(|part| Unusable { part, key: "typo".into(), overlays: vec![] });
    let rules = [Rule { unusable: unusable.into(), ..rule("a", Secret, json!({"env": env, "volumeMounts": mounts})) }];
    let admitted = admit(&pod(json!({})), &rules, copies_at(NEW));
    let fields =
        |list: &str, field: &str| Value::from_iter(items(&app(&admitted.pod)[list]).iter().map(|it| it[field].clone()));
    assert_eq!(
        (fields("env", "name"), fields("volumeMounts", "mountPath")),
        (json!(["B", "C"]), json!(["/at-k", "/at-"]))
    );
    assert!(matches!(
        &admitted.verdicts[0],
        Verdict::Skipped { why: Skip::UnusableContent(InjectPart::Env), used: Some(_) }
    ));
}

#[test]
fn a_copy_that_has_yet_to_get_a_key_is_waited_for_and_then_skipped() {
    let mounts = [json!({"mountPath": "/a", "subPath": LACKED})];
    let ahead = rule("a", Secret, json!({"env": [{"name": "A", "key": LACKED}], "volumeMounts": mounts}));
    let never =
        [InjectPart::Env, InjectPart::Volume].map(|part| Unusable { part, key: LACKED.into(), overlays: vec![] });
    for (rule, awaited) in [(ahead.clone(), 1), (Rule { unusable: never.into(), ..ahead }, 0)] {
        let admitted = admit(&pod(json!({})), &[rule], copies_at(NEW));
        assert_eq!((&admitted.pod["spec"], admitted.awaited.len()), (&pod(json!({}))["spec"], awaited));
        assert!(matches!(&admitted.verdicts[0], Verdict::Skipped { why: Skip::UnusableContent(_), .. }));
    }
}

#[test]
fn the_keys_that_a_share_gave_are_told_from_the_pods_own_and_another_shares() {
    let names = |key: &str| {
        let mounts = ["mounted", ""].map(|it| json!({"mountPath": format!("/{key}-{it}"), "subPath": it}));
        rule(key, Secret, json!({"env": [{"name": key, "key": key}, variable("FIXED", "")], "volumeMounts": mounts}))
    };
    let own = json!({"env": [{"name": "OWN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "own"}}}]});
    let stored = admit(&pod(own), &[names("a"), names("b")], copies_at(NEW)).pod.to_string();
    let stored: Pod = serde_json::from_str(&stored).unwrap();
    assert_eq!(Earlier::of(&stored).keys(&stored, "a"), ["a", "mounted"]);
}

#[test]
fn a_file_fits_inside_the_claim_that_a_stateful_sets_template_mounts() {
    let template = pod(json!({"volumeMounts": [{"name": "claim", "mountPath": "/data"}]}));
    let rules = [rule("a", Secret, json!({"volume": {"mountPath": "/data/ca", "subPath": "ca"}}))];
    assert_eq!(app(&admit(&template, &rules, copies_at(NEW)).pod)["volumeMounts"][1]["mountPath"], "/data/ca");
}

#[test]
fn each_path_is_decided_by_itself_and_all_come_from_one_volume() {
    let mount = |path: &str| json!({"mountPath": path, "subPath": "ca"});
    let inject = json!({"volume": mount("/first"), "volumeMounts": [mount("/own"), mount("/proc/x"), mount("/last")]});
    let own = json!({"name": "own", "mountPath": "/own"});
    let admitted = admit(&pod(json!({"volumeMounts": [own]})), &[rule("a", ConfigMap, inject)], copies_at(NEW));
    let ours = |path: &str| json!({"name": "podshare-a", "mountPath": path, "subPath": "ca", "readOnly": true});
    assert_eq!(app(&admitted.pod)["volumeMounts"], json!([own, ours("/first"), ours("/last")]));
    assert_eq!(admitted.pod["spec"]["volumes"], json!([{"name": "podshare-a", "configMap": {"name": "a"}}]));
    assert!(matches!(&admitted.verdicts[0], Verdict::Skipped { why: Skip::MountPathTaken { .. }, used: Some(_) }));
}
