//! What a hub sends, and what it makes of a member's Share.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use podshare_api::{
    Content, DigestKey, Entry, FleetShareSpec, Kind, Labels, Layer, ObjectRef, Recipe, Subject, Template, names,
};
use podshare_plan::fleet::{Claim, Cluster, Delivery, Format, Health, MemberShare, Writer};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    test_runner::RngSeed,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn cluster() -> Cluster {
    let labels = podshare_api::StringMap::from([("tier".into(), "a".into())]).into();
    Cluster { name: "eu".into(), labels, namespace: "podshare-system".into(), format: Format::ArgoCd, project: None }
}

/// Every source holds the keys `a` to `c`, with values of its own.
fn read(source: &ObjectRef) -> Option<Content> {
    let entry = |key: &str| (key.to_owned(), Entry::text(source.kind, &format!("hidden-{}-{key}", source.name)));
    let secret_type = (source.kind == Kind::Secret).then(|| "example.com/login".into());
    Some(Content { kind: source.kind, secret_type, entries: ["a", "b", "c"].map(entry).into() })
}

fn deliver(spec: &FleetShareSpec, key: &[u8]) -> Delivery {
    Delivery::new("db", &spec.share, &Recipe::for_fleet(spec, read).unwrap(), &cluster(), &DigestKey::new(key)).unwrap()
}

fn overlays(root: &'static str) -> impl Strategy<Value = Value> {
    let values = |pattern| btree_map("[a-d]", pattern, 0..3);
    let template = values("hidden-[x-z]").prop_map(move |texts| {
        texts.into_iter().map(|(key, text)| (key, format!("{text}{{{{{root}.name}}}}"))).collect::<Value>()
    });
    let parts = (option::of("[ab]"), option::of("[x-z]"), values("hidden-\\{\\{[x-z]"), template, vec("[a-d]", 0..2));
    let overlay = parts.prop_map(|(tier, from, data, template, remove)| {
        json!({
            "selector": tier.map(|tier| json!({"matchLabels": {"tier": tier}})),
            "from": from.map(|name| json!({"namespace": "infra", "name": name})),
            "data": data, "template": template, "remove": remove,
        })
    });
    vec(overlay, 0..4).prop_map(Value::from)
}

fn specs() -> impl Strategy<Value = FleetShareSpec> {
    let parts =
        ("Secret|ConfigMap", option::of(any::<bool>()), any::<bool>(), overlays("cluster"), overlays("namespace"));
    parts.prop_map(|(kind, immutable, swaps, for_clusters, for_namespaces)| {
        let keys = if swaps { json!([{"key": "a", "as": "b"}, {"key": "b", "as": "a"}]) } else { json!([]) };
        let mut share = json!({"targets": {}, "copy": {"keys": keys}, "overlays": for_namespaces});
        let data = json!({"a": "hidden-a", "b": "hidden-b"});
        match immutable {
            None => share["source"] = json!({"kind": kind, "namespace": "infra", "name": "db"}),
            Some(it) => {
                let metadata = json!({"name": "db", "annotations": {names::LAST_APPLIED: data.to_string()}});
                share["resource"] = json!({"kind": kind, "metadata": metadata, "immutable": it, "stringData": data})
            }
        }
        from(json!({"share": share, "overlays": for_clusters}))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_member_makes_the_copy_that_the_hubs_recipe_describes(spec in specs(), tier in "[ab]") {
        let labels = Labels::from(podshare_api::StringMap::from([("tier".into(), tier)]));
        let (namespace, on_hub) = (Subject { name: "web", labels: &labels }, Recipe::for_fleet(&spec, read).unwrap());
        let base = Layer::apply(&on_hub.cluster_layers, Template::CLUSTER, on_hub.base.clone(), (&cluster()).into());
        let wanted = Recipe { base: base.unwrap(), ..on_hub }.render(namespace);

        let delivery = deliver(&spec, b"key");
        let in_member = Recipe::new(&delivery.spec, |place| delivery.contents.get(place).cloned()).unwrap();
        prop_assert_eq!(in_member.render(namespace), wanted);
        prop_assert_eq!(delivery.spec.copy_name(), "db");
    }

    #[test]
    fn a_secrets_content_is_not_in_the_share_and_its_names_take_the_key(spec in specs()) {
        prop_assume!(spec.share.kind() == Kind::Secret);
        let (delivery, rekeyed) = (deliver(&spec, b"key"), deliver(&spec, b"another"));
        let text = serde_json::to_string(&delivery.spec).unwrap();
        prop_assert!(!text.contains("hidden") && !text.contains("aGlkZGVu"), "{text}");
        prop_assert!(delivery.contents.keys().all(|place| !rekeyed.contents.contains_key(place)));
    }
}

#[test]
fn only_an_object_with_its_name_labels_and_content_is_intact() {
    let delivery = deliver(
        &from(json!({"share": {"source": {"kind": "Secret", "namespace": "a", "name": "b"}, "targets": {}}})),
        b"key",
    );
    let (place, content) = delivery.contents.first_key_value().unwrap();
    let object = serde_json::to_value(delivery.object(place, content)).unwrap();
    assert!(delivery.is_intact(&from(object.clone()), content));
    for (field, value) in [
        ("/immutable", json!(false)),
        ("/data/a", json!("eA==")),
        ("/metadata/name", json!("a-duplicate")),
        ("/metadata/labels/podshare.dev~1shareable", json!("false")),
    ] {
        let mut changed = object.clone();
        *changed.pointer_mut(field).unwrap() = value;
        assert!(!delivery.is_intact(&from(changed), content), "{field}");
    }
}

#[test]
fn a_member_is_ready_only_on_the_spec_and_content_that_it_was_sent() {
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let share = json!({"metadata": {"generation": 2}, "status": {
        "observedGeneration": 2, "revision": 5, "sourceVersion": "70",
        "rollout": {"phase": "Complete", "revision": 5}, "conditions": [ready],
    }});
    assert_eq!(from::<MemberShare>(share.clone()).health(Some("70")), Health::Ready);
    for (field, value) in [
        ("/status", json!("of a later version")),
        ("/status/observedGeneration", json!(1)),
        ("/status/sourceVersion", json!("69")),
        ("/status/rollout/revision", json!(4)),
        ("/status/rollout/phase", json!("Progressing")),
        ("/status/conditions/0/status", json!("False")),
    ] {
        let mut changed = share.clone();
        *changed.pointer_mut(field).unwrap() = value;
        assert!(matches!(from::<MemberShare>(changed).health(Some("70")), Health::Progressing(_)), "{field}");
    }
}

#[test]
fn a_share_that_was_duplicated_under_another_name_is_the_members_own() {
    let named = |name: &str| -> MemberShare {
        let (labels, annotations) = (json!({names::FLEET_SHARE: "db"}), json!({names::HUB: "hub/eu"}));
        from(json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}}))
    };
    let writer = Writer { hub: "hub", cluster: "eu" };
    assert_eq!(named("db").claim(writer), Claim::Ours);
    assert!(matches!(named("db-copy").claim(writer), Claim::Foreign(_)));
}
