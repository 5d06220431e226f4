//! From any state of a namespace, the planner converges on the right copies and writes nothing that is not ours.

use std::collections::BTreeMap;

use podshare_api::{Content, DigestKey, Entry, Kind, Namespace, Object, Recipe, Share, Timestamp, names};
use podshare_plan::copy::{Disposal, Goal, How, Next, PruneRecord, Rendered, Seen, ShareIndex, Target};
use proptest::{collection::btree_map, prelude::*, sample::select};
use serde_json::json;

const NAMESPACE: &str = "web";

fn namespace(name: &str) -> Namespace {
    Namespace::new(name, Default::default())
}

fn rendered(value: &str, secret_type: &str) -> Rendered {
    let entries = [("KEY".to_owned(), Entry::text(Kind::Secret, value))].into();
    let base = Content { kind: Kind::Secret, secret_type: Some(secret_type.into()), entries };
    let recipe = Recipe {
        source: None,
        keys: vec![],
        base,
        cluster_layers: vec![],
        layers: vec![],
        exposure: Default::default(),
    };
    Rendered::new(&recipe, &namespace(NAMESPACE), &DigestKey::new(b"key")).unwrap()
}

/// The Share `other` wants the same names in the namespace, `left` no longer does, `gone` is deleted, and `missing` may not be.
fn index(ours: &Share) -> ShareIndex {
    let mut index = ShareIndex::default();
    for (name, targets) in [("other", json!({"allNamespaces": true})), ("left", json!({}))] {
        let mut share = Share::new(name, ours.spec.clone());
        (share.spec.targets, share.spec.copy.versioned) = (serde_json::from_value(targets).unwrap(), true);
        index.insert(name, name, Some(crate::goal(&share)));
    }
    index.insert_deleted(Goal::deleted(PruneRecord::new("gone", &ours.spec, [])));
    index
}

fn wanted() -> Rendered {
    rendered("right", "Opaque")
}

/// The plain name, the wanted version, an older version, a name from an earlier spec, and a source.
fn places() -> Vec<String> {
    let version = |rendered: Rendered| rendered.digest.versioned_name("app");
    vec!["app".into(), version(wanted()), version(rendered("old", "Opaque")), "renamed".into(), "origin".into()]
}

#[derive(Clone, Debug)]
struct Existing {
    /// Whose copy its marker says it is. A duplicate has our marker for another place, and if edited another's digest.
    marker: &'static str,
    controller: &'static str,
    value: &'static str,
    secret_type: &'static str,
    immutable: bool,
    labelled: bool,
}

impl Existing {
    fn object(&self, name: &str) -> Object {
        let marker = match self.marker {
            "duplicate" | "edited" => names::copy_marker("ours", "elsewhere", name),
            "none" => String::new(),
            share => names::copy_marker(share, NAMESPACE, name),
        };
        let kind = if self.controller == "operator" { "Operator" } else { "Share" };
        let owner = json!({"apiVersion": names::API_VERSION, "kind": kind, "name": "x", "uid": self.controller, "controller": true});
        let content = rendered(self.value, self.secret_type);
        let digest = if self.marker == "edited" { rendered("older", "Opaque").digest } else { content.digest };
        let metadata = json!({
            "namespace": NAMESPACE, "name": name, "uid": name, "resourceVersion": "1",
            "creationTimestamp": "2030-01-01T00:00:00Z",
            "labels": if self.labelled { json!({names::SHARE: "ours", "dropped": "1"}) } else { json!({}) },
            "annotations": {
                names::COPY: marker, names::DIGEST: digest, names::MANAGED: r#"{"labels":["dropped"]}"#,
                "theirs": "kept", names::LAST_APPLIED: "old values",
            },
            "ownerReferences": if self.controller == "none" { json!([]) } else { json!([owner]) },
        });
        Object {
            immutable: Some(self.immutable),
            ..content.content.to_object(serde_json::from_value(metadata).unwrap())
        }
    }
}

prop_compose! {
    fn any_existing()(
        marker in select(vec!["ours", "ours", "other", "left", "gone", "missing", "duplicate", "edited", "none"]),
        controller in select(vec!["none", "our-uid", "earlier-uid", "operator"]),
        value in select(vec!["right", "old"]),
        secret_type in select(vec!["Opaque", "Opaque", "example.com/other"]),
        immutable: bool,
        labelled: bool,
    ) -> Existing {
        Existing { marker, controller, value, secret_type, immutable, labelled }
    }
}

prop_compose! {
    fn any_share()(
        on_conflict in select(vec!["Skip", "AdoptIfIdentical", "Overwrite"]),
        prune in select(vec!["WhenUnused", "Immediately", "Never"]),
        source in select(vec!["origin", "origin", "origin", "app"]),
        versioned: bool,
    ) -> Share {
        let copy = json!({"name": "app", "labels": {"team": "a"}, "onConflict": on_conflict, "prune": prune, "versioned": versioned});
        let source = json!({"kind": "Secret", "namespace": NAMESPACE, "name": source});
        let spec = json!({"source": source, "targets": {"includedNamespaces": {"list": [{"name": NAMESPACE}]}}, "copy": copy});
        serde_json::from_value(json!({"metadata": {"name": "ours", "uid": "our-uid"}, "spec": spec})).unwrap()
    }
}

/// The rule for taking an object, stated apart from the planner.
fn may_write(share: &Share, name: &str, existing: &Existing) -> bool {
    let identical = (existing.value, existing.secret_type) == ("right", "Opaque");
    let policy = json!(share.spec.copy.on_conflict);
    let adoptable = existing.marker != "other" && existing.controller != "operator";
    let is_abandoned = ["left", "gone", "duplicate"].contains(&existing.marker)
        || (["missing", "edited"].contains(&existing.marker) && identical);
    let adopted = adoptable && (is_abandoned || policy == "Overwrite" || (policy == "AdoptIfIdentical" && identical));
    name != share.spec.source.as_ref().unwrap().name && (existing.marker == "ours" || adopted)
}

fn seen(objects: &BTreeMap<String, Object>) -> Vec<Seen> {
    objects.values().map(|object| Seen::new(Kind::Secret, object.clone(), &DigestKey::new(b"key"))).collect()
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn serving_converges_and_writes_only_what_is_ours(share in any_share(), existing in btree_map(select(places()), any_existing(), 0..4)) {
        let (goal, wanted, index, namespace) = (crate::goal(&share), wanted(), &index(&share), &namespace(NAMESPACE));
        let mut objects: BTreeMap<_, _> = existing.iter().map(|(name, it)| (name.clone(), it.object(name))).collect();
        let mut written = Vec::new();
        let end = loop {
            let target = Target { namespace, seen: &seen(&objects), index, owner_of: &|_| None, now: Timestamp::UNIX_EPOCH };
            let write = match goal.serve(target, &wanted, Timestamp::UNIX_EPOCH) {
                Next::Write(write) => write,
                end => break end,
            };
            let name = write.object.metadata.name.clone().unwrap();
            prop_assert!(!written.contains(&name), "{} is written twice", name);
            if let Some(before) = existing.get(&name) {
                prop_assert!(may_write(&share, &name, before));
                let allowed_in_place = before.secret_type == "Opaque"
                    && (!before.immutable || (before.value == "right" && write.object.immutable == Some(true)));
                prop_assert_eq!(matches!(write.how, How::Replace), allowed_in_place);
                prop_assert_eq!(write.object.metadata.resource_version.is_some(), allowed_in_place);
                prop_assert_eq!(write.object.annotation("theirs"), Some("kept"));
                prop_assert_eq!(write.object.annotation(names::LAST_APPLIED), None);
                prop_assert_eq!(write.adopts, ["duplicate", "edited", "none"].contains(&before.marker));
            }
            objects.insert(name.clone(), write.object);
            written.push(name);
        };

        let needed: Vec<String> = goal.version_name(wanted.digest).into_iter().chain(["app".into()]).collect();
        prop_assert!(needed.iter().filter(|name| written.contains(name)).eq(&written), "a version goes first");
        let blocked = needed.iter().any(|name| existing.get(name).is_some_and(|it| !may_write(&share, name, it)));
        match end {
            Next::Holds(digest) => for name in &needed {
                let (copy, owned) = (&objects[name], json!(share.spec.copy.prune) == "Immediately");
                let owners = copy.metadata.owner_references.clone().unwrap_or_default();
                prop_assert_eq!((digest, Content::stored(Kind::Secret, copy)), (wanted.digest, wanted.content.clone()));
                prop_assert_eq!(json!(copy.metadata.labels), json!({names::SHARE: "ours", "team": "a"}));
                prop_assert_eq!(copy.immutable == Some(true), name != "app");
                let shares = owners.iter().filter(|owner| owner.kind == "Share").map(|owner| owner.uid.as_str());
                prop_assert!(shares.eq(owned.then_some("our-uid")));
                prop_assert!(owners.iter().filter(|owner| owner.controller == Some(true)).count() <= 1);
            },
            Next::IsSource => prop_assert!(written.is_empty() && share.spec.source.unwrap().name == "app"),
            _ => prop_assert!(written.is_empty() && blocked),
        }
    }

    #[test]
    fn only_our_unwanted_copies_are_pruned(share in any_share(), existing in btree_map(select(places()), any_existing(), 0..5), is_target: bool) {
        let (mut share, wanted_version) = (share, existing.get("app").filter(|plain| plain.marker == "ours"));
        share.spec.targets.all_namespaces = is_target;
        share.spec.targets.included_namespaces = Default::default();
        let wanted_version = wanted_version.map(|plain| rendered(plain.value, plain.secret_type).digest.versioned_name("app"));
        let seen = seen(&existing.iter().map(|(name, it)| (name.clone(), it.object(name))).collect());
        let unwanted = crate::goal(&share).unwanted(&namespace(NAMESPACE), &seen, &index(&share));
        let deleted = unwanted.into_iter().filter(|(_, disposal)| *disposal != Disposal::Keep);
        let is_needed = |name: &str| is_target && (name == "app" || (share.spec.copy.versioned && Some(name) == wanted_version.as_deref()));
        let is_kept = |name: &str| json!(share.spec.copy.prune) == "Never" || name == share.spec.source.as_ref().unwrap().name;
        let expected = existing.iter().filter(|(name, it)| it.marker == "ours" && !is_needed(name) && !is_kept(name));
        prop_assert_eq!(deleted.map(|(it, _)| &*it.name).collect::<Vec<_>>(), expected.map(|(name, _)| name).collect::<Vec<_>>());
    }
}
