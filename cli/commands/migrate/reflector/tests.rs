//! Which Shares Reflector's sources and mirrors give.

use podshare_api::{Scope, Selector};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use regex::Regex;
use serde_json::{Value, json};

use super::*;

/// A Secret at `NAMESPACE/NAME` that holds the source's content.
fn secret(place: &str, annotations: &[(&str, &str)]) -> Value {
    let (namespace, name) = place.split_once('/').unwrap();
    let annotations: Value = annotations.iter().map(|(key, value)| (format!("{PREFIX}{key}"), *value)).collect();
    let metadata = json!({"namespace": namespace, "name": name, "annotations": annotations});
    json!({"kind": "Secret", "metadata": metadata, "data": {"A": "MQ=="}})
}

fn source(annotations: &[(&str, &str)]) -> Value {
    secret("infra/db", &[&[(ALLOWED, "True")], annotations].concat())
}

fn by_hand(place: &str) -> Value {
    secret(place, &[(REFLECTS, "infra/db")])
}

fn automatic(place: &str) -> Value {
    secret(place, &[(REFLECTS, "infra/db"), (IS_AUTOMATIC, "True")])
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

/// Each draft as `NAME[ TYPE] to NAMESPACES`, and all notes.
fn convert(namespaces: &[&str], objects: &[Value]) -> (Vec<String>, String) {
    let mut notes = Notes::default();
    let describe = |Draft { spec, .. }: Draft| {
        let names = Vec::from_iter(spec.targets.included_namespaces.iter().cloned()).join(",");
        let secret_type = spec.copy.secret_type.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
        format!("{}{secret_type} to {names}", spec.copy_name())
    };
    let drafts = drafts(&Inventory::example(namespaces, objects), &mut notes);
    (drafts.into_iter().map(describe).collect(), [notes.warnings, notes.errors].concat().join("\n"))
}

#[test]
fn each_name_and_type_of_mirror_gets_a_share() {
    let objects = [
        source(&[(AUTO, "true"), (AUTO_RULE[0], "team-.*")]),
        automatic("team-a/db"),
        by_hand("team-a/login"),
        by_hand("shop/login"),
        by_hand("shop/db"),
        with(by_hand("bank/db"), "type", json!("example.com/own")),
    ];
    assert_eq!(convert(&[], &objects).0, ["db to shop,team-*", "db example.com/own to bank", "login to shop,team-a"]);
}

#[test]
fn a_mirror_that_reflector_does_not_serve_gets_no_share() {
    let orphan = secret("shop/old", &[(REFLECTS, "infra/gone")]);
    let objects =
        [source(&[(ALLOWED_RULE[0], "shop")]), by_hand("shop/x"), by_hand("shop-2/x"), automatic("shop/db"), orphan];
    let (drafts, notes) = convert(&[], &objects);
    assert_eq!(drafts, ["x to shop"]);
    assert!(notes.contains("mirrors shop/db, shop-2/x, since it does not allow"), "{notes}");
    assert!(notes.contains("infra/gone: no Share takes over the mirrors shop/old"), "{notes}");
}

#[test]
fn where_a_pattern_cannot_be_read_only_the_content_shows_that_a_mirror_is_allowed() {
    let source = source(&[(AUTO, "true"), (ALLOWED_RULE[0], "^(?!kube).*")]);
    let objects = [source, automatic("shop/db"), with(automatic("kube-x/db"), "data", json!({}))];
    let (drafts, notes) = convert(&["shop", "kube-x", "kube-y"], &objects);
    assert_eq!(drafts, ["db to shop"]);
    assert!(notes.contains("cannot say \"^(?!kube).*\""), "{notes}");

    let (files, mut notes) =
        (Inventory { is_live: false, ..Inventory::example(&["shop"], &objects[..1]) }, Notes::default());
    assert!(super::drafts(&files, &mut notes).is_empty() && notes.errors[0].contains("the files have none"));
}

#[test]
fn what_gets_no_share_is_named() {
    let auto = source(&[(AUTO, "true")]);
    for (object, wanted) in [
        (source(&[(AUTO, "true"), (AUTO_RULE[0], "team-[0-9]+")]), "have no Namespaces"),
        (source(&[]), "may ask it for a mirror"),
        (source(&[(AUTO, "yes")]), "reflection-auto-enabled, whose name or value"),
        (source(&[("reflection-auto-enable", "true")]), "reflection-auto-enable, whose name or value"),
        (secret("infra/db", &[(AUTO, "true")]), "without reflection-allowed"),
        (with(auto.clone(), "type", json!("helm.sh/release.v1")), "Helm release"),
        (with(auto, "type", json!("kubernetes.io/service-account-token")), "cannot be shared"),
    ] {
        let (drafts, notes) = convert(&[], &[object]);
        assert!(drafts.is_empty() && notes.contains(wanted), "{drafts:?} {notes}");
    }
}

/// Reflector's test of one pair of annotations, with nothing translated.
fn reflector_matches((patterns, selector): &(String, &str), namespace: &podshare_api::Namespace) -> bool {
    let is_whole =
        |it: &str| Regex::new(it).unwrap().find(&namespace.name).is_some_and(|it| it.as_str() == &*namespace.name);
    (patterns.is_empty() && selector.is_empty())
        || patterns.split(',').any(|it| is_whole(it.trim()))
        || selector.parse::<Selector>().is_ok_and(|it| it.matches(&namespace.labels))
}

fn rules() -> impl Strategy<Value = (String, &'static str)> {
    let pattern = prop_oneof![3 => r"\^?(a|b|\.\*){1,3}\$?", 1 => r"(a|b|A|\.|\.\*|\.\+|b\*|\[ab\]|\(a\|ab\)){1,3}"];
    let patterns = prop::collection::vec(pattern, 0..3).prop_map(|it| it.join(", "));
    (patterns, select(&["", "", "x=1", "x", "x!=2", "x in (1,2)"][..]))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_targets_are_reflectors_today_and_later_no_more_and_without_a_warning_no_fewer(
        allowed in rules(),
        auto in rules(),
    ) {
        let today = ["a", "b:x=1", "ab:x=2", "ba", "aa:x=1", "abb", "bab:x=1"];
        let later = ["bb", "aab:x=1", "aba:x=2", "abab", "c:x=1"];
        let annotations = [(AUTO, "true"), (ALLOWED_RULE[0], &allowed.0), (ALLOWED_RULE[1], allowed.1),
            (AUTO_RULE[0], &auto.0), (AUTO_RULE[1], auto.1)];
        let (inventory, mut notes) = (Inventory::example(&today, &[source(&annotations)]), Notes::default());
        let targets = drafts(&inventory, &mut notes).remove(0).spec.targets;
        let is_exact = !notes.warnings.iter().any(|it| it.contains("cannot say"));
        for (name, namespace) in Inventory::example(&[&today[..], &later].concat(), &[]).namespaces {
            let wanted = reflector_matches(&allowed, &namespace) && reflector_matches(&auto, &namespace);
            let selected = targets.selects(&namespace, &Scope::default());
            let may_miss = !is_exact && !inventory.namespaces.contains_key(&name);
            prop_assert!(selected == wanted || (wanted && may_miss), "{name}: {targets:?}");
        }
    }
}
