//! What a revision changes for each target, against the contents that are rendered for it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use podshare_api::{Content, Entry, Kind, Labels, Recipe, StringMap, Subject};
use podshare_plan::edits::Edits;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::{select, subsequence},
    test_runner::RngSeed,
};
use serde_json::{Value, from_value, json};

const KEYS: [&str; 3] = ["A", "B", "C"];
const RINGS: [&str; 3] = ["canary", "staging", "prod"];

fn data(values: &'static [&'static str]) -> impl Strategy<Value = StringMap> {
    btree_map(select(&KEYS[..]).prop_map(String::from), select(values).prop_map(String::from), 0..3)
}

fn overlay() -> impl Strategy<Value = Value> {
    let rings = option::of(subsequence(&RINGS[..], 1..3));
    let parts = (rings, any::<bool>(), data(&["1", "2"]), data(&["3", "4"]), subsequence(&KEYS[..], 0..2));
    parts.prop_map(|(rings, reads, data, template, remove)| {
        let selector = rings.map(|it| json!({"matchExpressions": [{"key": "ring", "operator": "In", "values": it}]}));
        let from = reads.then(|| json!({"namespace": "infra", "name": "more"}));
        json!({"selector": selector, "from": from, "data": data, "template": template, "remove": remove})
    })
}

fn recipe() -> impl Strategy<Value = Recipe> {
    (data(&["1", "2"]), data(&["1", "2"]), vec(overlay(), 0..3)).prop_map(|(base, more, overlays)| {
        let source = json!({"kind": "Secret", "namespace": "infra", "name": "base"});
        let spec = from_value(json!({"source": source, "targets": {}, "overlays": overlays})).unwrap();
        let content = |data: &StringMap| {
            let entries = data.iter().map(|(key, text)| (key.clone(), Entry::text(Kind::Secret, text))).collect();
            Content { kind: Kind::Secret, secret_type: None, entries }
        };
        Recipe::new(&spec, |source| Some(content(if source.name == "base" { &base } else { &more }))).unwrap()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_target_has_anothers_edit_of_a_key_just_if_it_gets_the_same_change(before in recipe(), after in recipe()) {
        let edits = Edits::new([&before, &after].map(|it| (&it.base, &*it.layers)));
        for key in KEYS {
            let targets = RINGS.map(|name| {
                let labels = Labels::from(StringMap::from([("ring".into(), name.into())]));
                let [old, new] = [&before, &after].map(|it| it.render(Subject { name, labels: &labels }).unwrap().entries.remove(key));
                ((old != new).then_some(new), edits.of(&labels).into_iter().find(|edit| *edit.key == *key))
            });
            for ((change, edit), (other_change, other_edit)) in targets.iter().zip(targets.iter().cycle().skip(1)) {
                prop_assert!(change.is_some() || edit.is_none());
                prop_assert_eq!(change == other_change, edit == other_edit);
            }
        }
    }
}
