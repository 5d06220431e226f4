//! The pure rules: targets, content, overlays, templates and digests.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeMap;

use podshare_api::*;
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::RngSeed,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn namespace(name: &str, labels: &[(&str, &str)]) -> Namespace {
    Namespace::new(
        name,
        labels
            .iter()
            .copied()
            .map(|(key, value)| (key.into(), value.into()))
            .collect::<podshare_api::StringMap>()
            .into(),
    )
}

fn content(kind: Kind, data: &[(&str, &str)]) -> Content {
    let entries = data.iter().map(|(key, value)| (key.to_string(), Entry::text(kind, value))).collect();
    Content { kind, secret_type: (kind == Kind::Secret).then(|| "Opaque".into()), entries }
}

/// The recipe of a Share whose `source` and every `from` are looked up by name.
fn recipe(mut spec: Value, sources: &[(&str, Content)]) -> Result<Recipe, ContentError> {
    spec["targets"] = json!({});
    spec["source"] = json!({"kind": sources[0].1.kind, "namespace": "infra", "name": "base"});
    Recipe::new(&parse(spec), |source| Some(sources.iter().find(|(name, _)| *name == source.name)?.1.clone()))
}

/// Tries every way to stretch each `*`.
fn matches_slowly(pattern: &[u8], name: &[u8]) -> bool {
    match pattern {
        [] => name.is_empty(),
        [b'*', rest @ ..] => (0..=name.len()).any(|skip| matches_slowly(rest, &name[skip..])),
        [first, rest @ ..] => name.first() == Some(first) && matches_slowly(rest, &name[1..]),
    }
}

#[test]
fn each_including_rule_adds_and_exclusion_wins() {
    let web = namespace("web", &[("tier", "web"), (names::INJECT, "enabled")]);
    let rules = [
        json!({"allNamespaces": true}),
        json!({"injectedNamespaces": true}),
        json!({"includedNamespaces": {"list": [{"name": "w*"}]}}),
        json!({"namespaceLabelSelector": {"matchLabels": {"tier": "web"}}}),
    ];
    for mut rule in rules {
        let selects = |rule: &Value, namespace| parse::<Targets>(rule.clone()).selects(namespace, &Scope::default());
        let (terminating, other) = (Namespace { terminating: true, ..web.clone() }, namespace("other", &[]));
        assert!(selects(&rule, &web) && !selects(&rule, &terminating), "{rule}");
        assert_eq!(selects(&rule, &other), rule["allNamespaces"] == true, "{rule}");
        rule["excludedNamespaces"] = json!({"list": [{"name": "*b"}]});
        assert!(!selects(&rule, &web), "{rule}");
    }
    assert!(!parse::<Targets>(json!({"namespaceLabelSelector": {}})).selects(&web, &Scope::default()));
}

#[test]
fn no_label_turns_injection_on_in_a_protected_namespace() {
    let scope = Scope { inject_by_default: true, excluded: vec!["mesh".into()], ..Scope::default() };
    for name in ["kube-system", "podshare-system", "mesh"] {
        assert!(!scope.injects(&namespace(name, &[(names::INJECT, "enabled")])), "{name}");
    }
    assert!(scope.injects(&namespace("web", &[])) && !Scope::default().injects(&namespace("web", &[])));
    assert!(!scope.injects(&namespace("web", &[(names::INJECT, "disabled")])));
}

#[test]
fn selector_terms_read_as_in_kubernetes() {
    let labels = [Some("1"), Some("2"), None]
        .map(|value| Labels::from(podshare_api::StringMap::from_iter(value.map(|it| ("a".into(), it.into())))));
    let cases = [
        ("In", [true, false, false]),
        ("NotIn", [false, true, true]),
        ("Exists", [true, true, false]),
        ("DoesNotExist", [false, false, true]),
    ];
    for (operator, expected) in cases {
        let selector: Selector =
            parse(json!({"matchExpressions": [{"key": "a", "operator": operator, "values": ["1"]}]}));
        assert_eq!(labels.each_ref().map(|labels| selector.matches(labels)), expected, "{operator}");
    }
}

#[test]
fn overlays_apply_in_order_as_from_data_template_remove() {
    let kind = Kind::ConfigMap;
    let overlays = json!([
        {"from": {"namespace": "infra", "name": "more"}, "data": {"B": "data", "C": "data", "T": "{{as is}}"},
         "template": {"C": "{{ namespace.name }}-{{namespace.labels.a.io/env}}", "D": "gone"}, "remove": ["D"]},
        {"selector": {"matchLabels": {"a.io/env": "prod"}}, "data": {"A": "prod"}},
    ]);
    let sources = [("base", content(kind, &[("A", "base")])), ("more", content(kind, &[("A", "from"), ("B", "from")]))];
    let recipe = recipe(json!({"overlays": overlays}), &sources).unwrap();
    let render = |labels| recipe.render((&namespace("web", labels)).into());
    let expected = |a, c| Ok(content(kind, &[("A", a), ("B", "data"), ("C", c), ("T", "{{as is}}")]));
    assert_eq!(render(&[("a.io/env", "dev")]), expected("from", "web-dev"));
    assert_eq!(render(&[("a.io/env", "prod")]), expected("prod", "web-prod"));
    assert_eq!(render(&[]).unwrap_err().reason(), "LabelMissing");
}

#[test]
fn a_key_that_is_kept_out_does_not_come_back_by_an_overlay() {
    let tls = |crt| content(Kind::Secret, &[("tls.crt", crt), ("tls.key", "private")]);
    let spec = json!({
        "copy": {"keys": [{"key": "tls.crt", "as": "ca.crt"}]},
        "overlays": [{"from": {"namespace": "infra", "name": "prod"}}],
    });
    let recipe = recipe(spec, &[("base", tls("dev")), ("prod", tls("prod"))]).unwrap();
    assert_eq!(recipe.render((&namespace("web", &[])).into()), Ok(content(Kind::Secret, &[("ca.crt", "prod")])));
}

#[test]
fn bad_content_is_named_and_no_value_is_shown() {
    let plain = content(Kind::Secret, &[("A", "hunter2"), ("B", "hunter2")]);
    let token = Content { secret_type: Some("kubernetes.io/service-account-token".into()), ..plain.clone() };
    let cases = [
        (json!({"copy": {"keys": [{"key": "C"}]}}), &plain, "copy.keys names \"C\""),
        (json!({"copy": {"keys": [{"key": "A"}, {"key": "B", "as": "A"}]}}), &plain, "\"A\" would be written twice"),
        (json!({"copy": {"type": "Opaque"}}), &token, "service-account-token"),
        (json!({"overlays": [{"from": {"namespace": "infra", "name": "typo"}}]}), &plain, "Secret infra/typo"),
        (
            json!({"overlays": [{}, {"template": {"K": "é{{hunter2}}"}}]}),
            &plain,
            "overlays[1].template.K: the placeholder at character 2",
        ),
        (json!({"overlays": [{"template": {"K": "hunter2{{"}}]}), &plain, "character 8 is never closed"),
    ];
    for (spec, source, expected) in cases {
        let message = recipe(spec, &[("base", source.clone())]).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
    assert_eq!(format!("{plain:?}"), r#"Secret(["A", "B"])"#);
}

#[test]
fn written_base64_may_be_wrapped_and_string_data_wins() {
    let written = |object| Content::written(Kind::Secret, &parse(object));
    let object = json!({"data": {"A": "aHVu\r\ndGVyMg==\n", "B": "b2xk"}, "stringData": {"B": "new"}});
    assert_eq!(written(object), Ok(content(Kind::Secret, &[("A", "hunter2"), ("B", "new")])));
    assert_eq!(written(json!({"data": {"A": "hunter2!"}})), Err(ContentError::NotBase64("A".into())));
}

#[test]
fn content_may_be_exactly_one_mebibyte() {
    let sized = |size| recipe(json!({}), &[("base", content(Kind::Secret, &[("A", &"x".repeat(size))]))]).err();
    assert_eq!((sized(1 << 20), sized((1 << 20) + 1)), (None, Some(ContentError::TooLarge((1 << 20) + 1))));
}

/// Digests stand on copies and Pods. If one changed, an upgrade would restart workloads.
#[test]
fn digests_never_change_and_only_those_of_secrets_are_keyed() {
    let digest = |kind, key: &[u8]| Digest::of(&content(kind, &[("A", "1")]), &DigestKey::new(key)).to_string();
    assert_eq!([digest(Kind::ConfigMap, b"one"), digest(Kind::ConfigMap, b"two")], ["89g4tffbfk"; 2]);
    assert_eq!(digest(Kind::Secret, b"one"), "948b6549hg");
    assert_ne!(digest(Kind::Secret, b"one"), digest(Kind::Secret, b"two"));
}

fn any_content() -> impl Strategy<Value = Content> {
    let entries = btree_map("[ab]{1,2}", (any::<bool>(), "[ab]{0,2}"), 0..3);
    entries.prop_map(|entries: BTreeMap<String, (bool, String)>| {
        let entry = |(binary, text): (bool, String)| {
            if binary { Entry::binary(text.as_bytes()) } else { Entry::Text(text.into()) }
        };
        Content {
            entries: entries.into_iter().map(|(key, value)| (key, entry(value))).collect(),
            ..content(Kind::ConfigMap, &[])
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Default::default() })]

    #[test]
    fn an_outline_is_small_and_equals_exactly_what_its_content_does(one in any_content(), other in any_content()) {
        let enlarge = |mut content: Content| {
            for entry in content.entries.values_mut() {
                *entry = match &entry {
                    Entry::Text(text) => Entry::Text(text.repeat(9000).into()),
                    _ => Entry::binary(&entry.bytes().repeat(9000)),
                };
            }
            content
        };
        let (one, other) = (enlarge(one), enlarge(other));
        let outline = one.outline();
        prop_assert_eq!((outline.size(), outline.is_whole()), (one.size(), one.size() == 0));
        prop_assert!(outline == one && Fingerprint::of(&outline) == Fingerprint::of(&one));
        prop_assert_eq!([outline == other, outline == other.outline()], [one == other; 2]);
    }

    #[test]
    fn packed_labels_answer_as_their_map_does(map in btree_map("[ab]{1,2}", "[ab]{0,2}", 0..4), key in "[ab]{0,2}") {
        prop_assert_eq!(Labels::from(map.clone()).get(&key).map(str::to_owned), map.get(&key).cloned());
    }

    #[test]
    fn a_pattern_matches_as_trying_every_split_does(pattern in "[ab*]{0,6}", name in "[ab]{0,6}") {
        let list: NamespaceList = parse(json!({"list": [{"name": pattern}]}));
        prop_assert_eq!(list.contains(&name), matches_slowly(pattern.as_bytes(), name.as_bytes()));
    }

    #[test]
    fn content_survives_the_wire_and_has_a_fingerprint_of_its_own(a in any_content(), b in any_content()) {
        let wire = parse(serde_json::to_value(a.to_object(Default::default())).unwrap());
        prop_assert_eq!(&Content::stored(a.kind, &wire), &a);
        prop_assert_eq!(Fingerprint::of(&a) == Fingerprint::of(&b), a == b);
    }

    #[test]
    fn a_versioned_name_is_valid_and_gives_its_digest_back(name in "(a{1,240})?(b\\.?){1,6}c", content in any_content()) {
        let digest = Digest::of(&content, &DigestKey::new(b""));
        let versioned = digest.versioned_name(&name);
        prop_assert!(versioned.len() <= 253 && !versioned.contains(".-"));
        prop_assert_eq!(Digest::in_versioned_name(&versioned, &name), Some(digest));
        prop_assert_eq!(Digest::in_versioned_name(&name, &name), None);
    }

    #[test]
    fn a_template_keeps_its_text_and_fills_in_once(parts in vec("[^{]{0,4}", 1..4), label in "[{}a-z.]{0,20}") {
        let subject = namespace("web", &[("k", &label)]);
        let text = parts.join("{{namespace.labels.k}}");
        let rendered = Template::parse(&text, Template::NAMESPACE).unwrap().render((&subject).into());
        prop_assert_eq!(rendered, Ok(parts.join(&label)));
    }

    #[test]
    fn a_template_that_parses_leaves_no_placeholder(text in "(\\{\\{|\\}\\}|namespace\\.name|é| |x){0,6}") {
        match Template::parse(&text, Template::NAMESPACE) {
            Ok(template) => prop_assert!(!template.render((&namespace("web", &[])).into()).unwrap().contains("{{"), "{}", text),
            Err(TemplateError::Unclosed { at } | TemplateError::Unknown { at, .. }) => prop_assert_eq!(text.chars().nth(at - 1), Some('{')),
            Err(other) => prop_assert!(false, "{}", other),
        }
    }

    #[test]
    fn targets_of_one_variant_get_the_same_content(selectors in vec(("[xy]", any::<bool>()), 0..4), labels in [btree_map("[xy]", "1", 0..3), btree_map("[xy]", "1", 0..3)]) {
        let overlay = |(index, (label, templated)): (usize, &(String, bool))| {
            json!({"selector": {"matchLabels": {label: "1"}}, if *templated { "template" } else { "data" }: {format!("K{index}"): "{{namespace.name}}"}})
        };
        let overlays: Vec<_> = selectors.iter().enumerate().map(overlay).collect();
        let recipe = recipe(json!({"overlays": overlays}), &[("base", content(Kind::ConfigMap, &[]))]).unwrap();
        let [one, two] = [Namespace::new("one", labels[0].clone().into()), Namespace::new("two", labels[1].clone().into())];
        let same_variant = recipe.variant(&one.labels).is_some() && recipe.variant(&one.labels) == recipe.variant(&two.labels);
        prop_assert_eq!(same_variant, recipe.render((&one).into()) == recipe.render((&two).into()));
    }
}
