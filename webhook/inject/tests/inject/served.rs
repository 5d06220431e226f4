//! A Pod gets what its Shares serve in its namespace, whatever else stands under their copies' names.

use std::collections::{BTreeMap, BTreeSet};

use podshare_api::{Content, InjectionStatus, Kind, Namespace, Object, Recipe, Share, names};
use podshare_inject::{Found, Rule, ShareRules, Skip, Verdict};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
};
use serde_json::{Value, json};

use crate::{admit, admit_in, app, items, pod};

const NAMES: &[&str] = &["x", "y"];

fn share(name: &str, mut spec: Value, status: Value) -> Share {
    spec["targets"] = json!({"allNamespaces": true});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap()
}

fn spec() -> impl Strategy<Value = Value> {
    let place = || (select(&["shop", "infra"]), select(NAMES));
    let overlay =
        (option::of(place()), option::of(select(&["web", "db"])), any::<bool>()).prop_map(|(from, tier, removes)| {
            json!({
                "from": from.map(|(namespace, name)| json!({"namespace": namespace, "name": name})),
                "selector": tier.map(|tier| json!({"matchLabels": {"tier": tier}})),
                "remove": if removes { json!(["private"]) } else { json!([]) },
            })
        });
    let keys = select(vec![json!([]), json!([{"key": "public"}])]);
    let inject = select(vec![json!({"envFrom": {}}), json!({"volume": {"mountPath": "/a"}})]);
    (place(), option::of(select(NAMES)), keys, vec(overlay, 0..2), inject).prop_map(
        |(source, name, keys, overlays, inject)| {
            let source = json!({"kind": "ConfigMap", "namespace": source.0, "name": source.1});
            json!({"source": source, "copy": {"name": name, "keys": keys}, "overlays": overlays, "inject": inject})
        },
    )
}

/// An object that is no copy. One of its keys is its alone.
fn original(namespace: &str, name: &str) -> Content {
    let data = json!({"public": "", "private": "", format!("{namespace}-{name}"): ""});
    Content::stored(Kind::ConfigMap, &serde_json::from_value::<Object>(json!({"data": data})).unwrap())
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    /// Under each name in `shop` stands nothing, the namespace's own object, or the copy of a Share that may be gone.
    #[test]
    fn no_mix_of_shares_and_objects_gives_a_pod_a_key_that_is_not_served(
        specs in vec(spec(), 1..4),
        owners in btree_map(select(NAMES), option::of(0..4_usize), 0..3),
    ) {
        let namespace = Namespace::new("shop", [("tier", "web")].into_iter().map(|(key, value)| (key.into(), value.into())).collect::<podshare_api::StringMap>().into());
        let shares: Vec<_> = specs.into_iter().enumerate().map(|(at, spec)| share(&at.to_string(), spec, Value::Null)).collect();
        let served = |share: &Share| -> BTreeSet<String> {
            let recipe = Recipe::new(&share.spec, |at| Some(original(&at.namespace, &at.name))).unwrap();
            recipe.render((&namespace).into()).unwrap().entries.into_keys().collect()
        };
        let is_source = |share: &Share, name: &str| share.spec.sources().any(|it| it.namespace == "shop" && it.name == name);
        // A copy that some Share reads is the original to that Share, so it holds an original's keys.
        let keys_of = |name: &str| match owners.get(name)?.and_then(|owner| shares.get(owner)) {
            Some(owner) if !shares.iter().any(|share| is_source(share, name)) => Some(served(owner)),
            _ => Some(original("shop", name).entries.into_keys().collect()),
        };
        let is_chain = |name: &str, owner: usize| shares.get(owner).is_some_and(|it| !is_source(it, name) && it.spec.copy_name() == name)
            && shares.iter().any(|share| is_source(share, name));
        prop_assume!(!owners.iter().any(|(name, owner)| owner.is_some_and(|owner| is_chain(name, owner))));

        let find = |rule: &Rule, name: &str| owners.get(name).map_or(Found::Nothing, |owner| {
            let marker = owner.map(|owner| (names::COPY.to_owned(), names::copy_marker(&owner.to_string(), "shop", name)));
            rule.judge("shop", name, Some(&BTreeMap::from_iter(marker)))
        });
        let admitted = admit_in(&namespace, &pod(json!({})), &shares.iter().map(rule_of).collect::<Vec<_>>(), find).pod;
        let by_env = items(&app(&admitted)["envFrom"]).iter().map(|entry| ("envFrom", &entry["configMapRef"]["name"]));
        let by_volume = items(&admitted["spec"]["volumes"]).iter().map(|volume| ("volume", &volume["configMap"]["name"]));
        for (way, name) in by_env.chain(by_volume) {
            let Some(keys) = keys_of(name.as_str().unwrap()) else { continue };
            let mut givers = shares.iter().filter(|it| name == it.spec.copy_name() && json!(it.spec.inject)[way].is_object());
            prop_assert!(givers.any(|share| served(share) == keys), "{} gives {:?} by {}", name, keys, way);
        }
    }
}

#[test]
fn what_a_pod_gets_and_whether_it_waits_follows_from_the_object_and_the_status() {
    let status = |failed: u32, namespace: &str, reason: &str| json!({"revision": 1, "failed": failed, "failures": [{"namespace": namespace, "reason": reason, "message": ""}]});
    let mut outdated = status(1, "shop", "Refused");
    outdated["observedGeneration"] = 1.into();
    let (no_copy, taken) =
        (|why: Option<&str>| Some(Skip::NoCopy { reason: why.map(Into::into) }), Some(Skip::NameTaken { by: None }));
    let ready = json!({"revision": 1});
    for (home, status, found, skip, waits) in [
        ("infra", ready.clone(), Found::Nothing, None, true),
        ("infra", ready.clone(), Found::Other, taken.clone(), false),
        ("infra", status(1, "shop", "Conflict"), Found::OtherCopy, taken.clone(), true),
        ("infra", status(1, "shop", "Refused"), Found::Nothing, no_copy(Some("Refused")), false),
        ("infra", status(1, "shop", "Refused"), Found::Copy(None), None, false),
        ("infra", outdated, Found::Nothing, no_copy(Some("Refused")), true),
        ("infra", status(1, "shop", "NamespaceMissing"), Found::Nothing, None, true),
        ("infra", status(1, "other", "Refused"), Found::Nothing, None, true),
        ("infra", status(60, "other", "Refused"), Found::Nothing, no_copy(None), true),
        ("infra", status(60, "tools", "Refused"), Found::Nothing, None, true),
        ("shop", ready.clone(), Found::Other, None, false),
        ("shop", ready, Found::Nothing, no_copy(Some("SourceMissing")), false),
        ("shop", json!({}), Found::Other, taken, false),
    ] {
        let source = json!({"kind": "Secret", "namespace": home, "name": "db"});
        let share =
            share("db", json!({"source": source, "inject": {"envFrom": {}, "imagePullSecret": {}}}), status.clone());
        let admitted = admit(&pod(json!({})), &[rule_of(&share)], |_, _| found);
        let why = if let Verdict::Skipped { why, .. } = &admitted.verdicts[0] { Some(why.clone()) } else { None };
        assert_eq!(app(&admitted.pod)["envFrom"].is_null(), skip.is_some(), "{home} {status} {found:?}");
        assert_eq!((why, admitted.awaited.len() == 1), (skip, waits), "{home} {status} {found:?}");
        assert_eq!(admitted.pod["spec"]["imagePullSecrets"], json!([{"name": "db"}]));
    }
}

#[test]
fn a_key_is_named_ahead_of_the_copy_only_once_the_syncer_has_checked_it() {
    for inject in [json!({"env": [{"name": "X", "key": "k"}]}), json!({"volume": {"mountPath": "/k", "subPath": "k"}})]
    {
        let spec = json!({"source": {"kind": "Secret", "namespace": "infra", "name": "db"}, "inject": inject});
        let unchecked = share("db", spec.clone(), json!(null));
        let checked = share("db", spec, json!({"revision": 1, "injection": InjectionStatus::of(&unchecked.spec)}));
        for (share, found, is_given) in [
            (&unchecked, Found::Nothing, false),
            (&unchecked, Found::Copy(None), true),
            (&checked, Found::Nothing, true),
        ] {
            let admitted = admit(&pod(json!({})), &[rule_of(share)], |_, _| found);
            assert_eq!(admitted.pod["spec"] != pod(json!({}))["spec"], is_given, "{inject} {found:?}");
            assert_eq!(admitted.awaited.is_empty(), found != Found::Nothing);
        }
        let home = Namespace::new("infra", Default::default());
        let skips = [&unchecked, &checked].map(|share| rule_of(share).skip(&home, Found::Other));
        assert_eq!(skips, [Some(Skip::NoRevision), None], "{inject} from the source itself");
    }
}

#[test]
fn no_key_is_named_ahead_of_the_copy_while_an_edit_that_gives_it_up_is_unseen() {
    let names = |key: &str| {
        let source = json!({"kind": "Secret", "namespace": "infra", "name": "db"});
        json!({"source": source, "inject": {"env": [{"name": "X", "key": key}]}})
    };
    let published = InjectionStatus::of(&share("db", names("old"), json!(null)).spec);
    for (key, observed, is_given) in [("new", 1, false), ("new", 2, true), ("old", 1, true)] {
        let status = json!({"revision": 1, "observedGeneration": observed, "injection": published});
        let mut edited = share("db", names(key), status);
        edited.metadata.generation = Some(2);
        let admitted = admit(&pod(json!({})), &[rule_of(&edited)], |_, _| Found::Nothing);
        assert_eq!((app(&admitted.pod)["env"].is_array(), admitted.awaited.len()), (is_given, 1), "{key} {observed}");
    }
}

fn rule_of(share: &Share) -> Rule {
    ShareRules::new(share).all().next().unwrap().clone()
}
