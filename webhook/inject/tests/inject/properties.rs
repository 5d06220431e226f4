//! What holds for any Pod and any Shares. The names come from small sets, so that they clash often.

use std::collections::BTreeSet;

use podshare_api::{Kind, names};
use podshare_inject::{Found, Rule};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
};
use serde_json::{Value, json};

use crate::{NEW, OLD, admit, copies_at, items, rule};

const LONG: &str = "a-share-with-a-name-of-63-characters-which-is-the-longest-there";
const PATHS: &[&str] = &["/a", "/b", "/a/c", "/a/c/d"];
const VARIABLES: &[&str] = &["X", "Y", "Z"];
const VALUES: &[&str] = &["", "text", "$(X) -x", "$$(X)", "$$$(Y)$(Z)$", "$"];

/// An object of these fields, less those that are `None`.
fn object(fields: Vec<(&str, Option<Value>)>) -> Value {
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Absent, null or present.
fn maybe<T: Into<Value> + std::fmt::Debug>(value: impl Strategy<Value = T>) -> impl Strategy<Value = Option<Value>> {
    option::weighted(0.8, option::weighted(0.9, value).prop_map(Value::from))
}

fn object_name() -> impl Strategy<Value = String> {
    select(vec!["a".to_owned(), "b".to_owned(), "own".to_owned(), format!("a-{OLD}")])
}

fn container(name: &'static str) -> impl Strategy<Value = Value> {
    let env_from = (select(&["configMapRef", "secretRef"]), object_name(), select(&["", "P_"]))
        .prop_map(|(kind, name, prefix)| json!({kind: {"name": name}, "prefix": prefix, "own": true}));
    let reference = (select(&["configMapKeyRef", "secretKeyRef"]), object_name())
        .prop_map(|(kind, name)| ("valueFrom", json!({kind: {"name": name, "key": "k"}})));
    let value = prop_oneof![1 => reference, 3 => select(VALUES).prop_map(|value| ("value", json!(value)))];
    let env = (subsequence(VARIABLES, 0..=3).prop_shuffle(), vec(value, 3)).prop_map(|(names, values)| {
        let entry = |(name, (field, value)): (_, (&str, _))| json!({"name": name, field: value, "own": true});
        names.into_iter().zip(values).map(entry).collect::<Value>()
    });
    let mounts = subsequence(PATHS, 0..2).prop_map(|paths| {
        paths.iter().map(|path| json!({"name": "data", "mountPath": path, "own": true})).collect::<Value>()
    });
    let image = select(&["nginx", "quay.io/a"]);
    (image, maybe(vec(env_from, 0..3)), maybe(env), maybe(mounts)).prop_map(move |(image, env_from, env, mounts)| {
        let fixed =
            vec![("name", Some(json!(name))), ("image", Some(json!(image))), ("future", Some(json!([{"é\n": 1}])))];
        object([fixed, vec![("envFrom", env_from), ("env", env), ("volumeMounts", mounts)]].concat())
    })
}

pub fn pod() -> impl Strategy<Value = Value> {
    let volumes =
        (subsequence(&["podshare-a", "podshare-b", "other"], 0..3), object_name()).prop_map(|(volumes, name)| {
            volumes
                .iter()
                .map(|volume| json!({"name": volume, "configMap": {"name": name}, "own": true}))
                .collect::<Value>()
        });
    let pulls = vec(object_name().prop_map(|name| json!({"name": name, "own": true})), 0..2);
    let annotations =
        subsequence(&[(names::SKIP_SHARES, "b"), (names::SKIP_CONTAINERS, "init"), ("a/b~c", "\"")], 0..3);
    let labels = subsequence(&[("tier", "web"), ("a/b", "")], 0..3);
    let metadata = (maybe(labels.prop_map(Value::from_iter)), maybe(annotations.prop_map(Value::from_iter)))
        .prop_map(|(labels, annotations)| object(vec![("labels", labels), ("annotations", annotations)]));
    let containers = (container("app"), container("istio-proxy"), container("log"), 1..4_usize)
        .prop_map(|(app, proxy, log, count)| json!([app, proxy, log][..count]));
    (maybe(metadata), containers, maybe(vec(container("init"), 0..2)), maybe(volumes), maybe(pulls)).prop_map(
        |(metadata, containers, init, volumes, pulls)| {
            let spec = vec![
                ("containers", Some(containers)),
                ("initContainers", init),
                ("volumes", volumes),
                ("imagePullSecrets", pulls),
            ];
            object(vec![("metadata", metadata), ("spec", Some(object(spec)))])
        },
    )
}

fn share(name: &'static str) -> impl Strategy<Value = Rule> {
    let env_from = option::of(select(&["", "P_"]).prop_map(|prefix| json!({"prefix": prefix})));
    let mount = || {
        (select(PATHS), select(&["", "", "/"]), select(&["", "", "key"]))
            .prop_map(|(path, end, key)| json!({"mountPath": format!("{path}{end}"), "subPath": key}))
    };
    let mounts = (option::of(mount()), option::of(vec(mount(), 1..4).prop_map(Value::from)));
    let value = prop_oneof![Just(("key", "k")), select(VALUES).prop_map(|value| ("value", value))];
    let env = option::of((subsequence(VARIABLES, 1..=3), vec(value, 3)).prop_map(|(names, values)| {
        names.into_iter().zip(values).map(|(name, (field, value))| json!({"name": name, field: value})).collect()
    }));
    let pull = option::of(select(vec![json!({}), json!({"registries": ["quay.io"]})]));
    let selector = option::weighted(0.2, Just(json!({"matchLabels": {"tier": "web"}})));
    let inject = option::weighted(0.8, (env, env_from, mounts, pull, selector, -1..2));
    (select(&Kind::ALL), inject, any::<(bool, bool)>()).prop_map(move |(kind, inject, (versioned, has_no_revision))| {
        let inject = inject.map(|(env, env_from, (volume, mounts), pull, selector, priority)| {
            let pull = pull.filter(|_| kind == Kind::Secret && !versioned);
            let parts = vec![
                ("env", env),
                ("envFrom", env_from),
                ("volume", volume),
                ("volumeMounts", mounts),
                ("imagePullSecret", pull),
            ];
            object([parts, vec![("podSelector", selector), ("priority", Some(json!(priority)))]].concat())
        });
        Rule { versioned, has_no_revision, ..rule(name, kind, inject.into()) }
    })
}

pub fn shares() -> impl Strategy<Value = Vec<Rule>> {
    // The last claims the name of the first one's copies.
    let rival = share("rival").prop_map(|rule| Rule { copy_name: "a".into(), ..rule });
    (share("a"), share("b"), share("a.b"), share(LONG), rival)
        .prop_flat_map(|(a, b, dotted, long, rival)| subsequence(vec![a, b, dotted, long, rival], 0..=5))
}

/// A namespace that holds every copy but that of Share `b`.
pub fn namespace(digest: &str) -> impl Fn(&Rule, &str) -> Found {
    move |rule, name| match (&*rule.share, copies_at(digest)(rule, name)) {
        ("b", _) => Found::Nothing,
        ("rival", Found::Copy(_)) => Found::OtherCopy,
        (_, found) => found,
    }
}

/// Takes out the fields that are null or empty, which are all the same to Kubernetes.
pub fn without_blanks(value: &Value) -> Value {
    let is_blank = |value: &Value| [json!(null), json!([]), json!({})].contains(value);
    match value {
        Value::Array(items) => items.iter().map(without_blanks).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.clone(), without_blanks(it))).filter(|(_, it)| !is_blank(it)).collect()
        }
        other => other.clone(),
    }
}

/// Takes out what podshare may add, and what tells versions apart.
fn without_ours(value: &Value, key: &str) -> Value {
    let is_own = |item: &&Value| {
        !["env", "envFrom", "volumeMounts", "volumes", "imagePullSecrets"].contains(&key) || item["own"] == true
    };
    match value {
        Value::Array(items) => items.iter().filter(is_own).map(|item| without_ours(item, "")).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| {
                ![names::INJECTED, names::INJECTED_SHARES, names::ADDED, names::SKIPPED].contains(&key.as_str())
            })
            .map(|(key, value)| (key.clone(), without_ours(value, key)))
            .collect(),
        Value::String(name) if key == "name" => name.trim_end_matches(['2', '4', '-']).into(),
        other => other.clone(),
    }
}

fn distinct<'a>(list: &'a Value, field: &str) -> BTreeSet<&'a str> {
    let values: BTreeSet<_> =
        items(list).iter().map(|item| item[field].as_str().unwrap().trim_end_matches('/')).collect();
    assert_eq!(values.len(), items(list).len(), "{field} repeats in {list}");
    values
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn injecting_twice_equals_injecting_once(pod in pod(), shares in shares()) {
        let once = admit(&pod, &shares, namespace(NEW));
        let twice = admit(&once.pod, &shares, namespace(NEW));
        prop_assert_eq!(twice.pod, once.pod);
        prop_assert!(!twice.patched);
    }

    #[test]
    fn the_pods_own_entries_are_never_changed_or_reordered(pod in pod(), shares in shares()) {
        let admitted = admit(&pod, &shares, namespace(NEW)).pod;
        prop_assert_eq!(without_blanks(&without_ours(&admitted, "")), without_blanks(&without_ours(&pod, "")));
    }

    #[test]
    fn a_version_that_moves_between_two_passes_leaves_no_trace(pod in pod(), shares in shares()) {
        let between = admit(&pod, &shares, namespace("5555555555")).pod;
        prop_assert_eq!(admit(&between, &shares, namespace(NEW)).pod, admit(&pod, &shares, namespace(NEW)).pod);
    }

    #[test]
    fn no_path_is_mounted_twice_volumes_stay_valid_and_the_containers_own_environment_stays_last(pod in pod(), shares in shares()) {
        let spec = &admit(&pod, &shares, namespace(NEW)).pod["spec"];
        let volumes = distinct(&spec["volumes"], "name");
        prop_assert!(volumes.iter().all(|name| name.len() <= 63 && !name.contains('.')), "{volumes:?}");
        for container in items(&spec["containers"]).iter().chain(items(&spec["initContainers"])) {
            distinct(&container["volumeMounts"], "mountPath");
            let mut added = items(&container["volumeMounts"]).iter().filter(|mount| mount["own"] != true);
            prop_assert!(added.all(|mount| volumes.contains(mount["name"].as_str().unwrap())));
            for list in ["env", "envFrom"] {
                prop_assert!(items(&container[list]).is_sorted_by_key(|entry| entry["own"] == true));
            }
        }
    }

    #[test]
    fn a_pod_that_comes_back_to_other_shares_ends_up_as_a_fresh_one(pod in pod(), then in shares(), now in shares()) {
        let stored = admit(&pod, &then, namespace("5555555555")).pod;
        let [back, fresh] = [&stored, &pod].map(|pod| without_blanks(&admit(pod, &now, namespace(NEW)).pod));
        prop_assert_eq!(back, fresh);
    }

    #[test]
    fn what_a_later_webhook_adds_counts_as_if_it_had_been_there_first(
        pod in pod(), shares in shares(), path in select(PATHS), name in select(VARIABLES),
    ) {
        let later = |pod: &Value| {
            let mut pod = pod.clone();
            let container = &mut pod["spec"]["containers"][0];
            let [mounts, env] = ["volumeMounts", "env"].map(|list| items(&container[list]).to_vec());
            container["volumeMounts"] = [mounts, vec![json!({"name": "later", "mountPath": path})]].concat().into();
            container["env"] = [vec![json!({"name": name, "value": "later"})], env].concat().into();
            pod
        };
        let between = later(&admit(&pod, &shares, namespace(NEW)).pod);
        let [back, fresh] = [between, later(&pod)].map(|pod| without_blanks(&admit(&pod, &shares, namespace(NEW)).pod));
        prop_assert_eq!(back, fresh);
    }
}
