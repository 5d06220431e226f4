//! What a Pod has after its patch from `eject`. The end-to-end tests apply such patches with kubectl and kustomize.

use std::collections::BTreeMap;

use podshare_inject::{Rule, eject};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    NEW, admit, items,
    properties::{namespace, pod, shares, without_blanks},
};

/// Applies a strategic merge patch: in a list that merges, the patch's entries come first.
fn merge(base: &Value, patch: &Value, field: &str) -> Value {
    let key = if field == "volumeMounts" { "mountPath" } else { "name" };
    match patch {
        Value::Array(named) if field != "envFrom" => {
            let earlier = |entry: &Value| items(base).iter().find(|it| it[key] == entry[key]).unwrap_or(&Value::Null);
            let others = items(base).iter().filter(|it| named.iter().all(|entry| entry[key] != it[key]));
            named.iter().map(|entry| merge(earlier(entry), entry, "")).chain(others.cloned()).collect()
        }
        Value::Object(fields) => fields.iter().fold(base.clone(), |mut merged, (field, value)| {
            merged[field] = merge(&base[field], value, field);
            merged
        }),
        other => other.clone(),
    }
}

/// What the kubelet makes of a container's `env`. A reference stands for its value.
fn environment(env: &Value) -> BTreeMap<String, String> {
    let mut known = BTreeMap::<String, String>::new();
    for entry in items(env) {
        let (mut rest, mut value) = (entry["value"].as_str().unwrap_or_default(), String::new());
        while !rest.is_empty() {
            let reference = rest.strip_prefix("$(").and_then(|it| it.split_once(')'));
            let (text, after) = match reference.and_then(|(name, after)| Some((&**known.get(name)?, after))) {
                _ if rest.starts_with("$$") => ("$", &rest[2..]),
                known => known.unwrap_or(rest.split_at(1)),
            };
            value += text;
            rest = after;
        }
        let value = entry.get("valueFrom").map_or(value, Value::to_string);
        known.insert(entry["name"].as_str().unwrap().into(), value);
    }
    known.retain(|name, _| !name.starts_with("PODSHARE_"));
    known
}

fn as_it_runs(spec: &Value) -> Value {
    let mut spec = without_blanks(spec);
    for list in ["initContainers", "containers"] {
        for container in spec[list].as_array_mut().into_iter().flatten() {
            container["env"] = json!(environment(&container["env"]));
        }
    }
    spec
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn an_ejected_pod_has_what_injection_gave_it_and_needs_no_more(pod in pod(), shares in shares()) {
        let shares: Vec<_> = shares.into_iter().map(|rule| Rule { versioned: false, ..rule }).collect();
        let injected = admit(&pod, &shares, namespace(NEW));
        let ejected = merge(&pod, &json!({"spec": eject(&pod, &injected.additions)}), "");
        prop_assert_eq!(as_it_runs(&ejected["spec"]), as_it_runs(&injected.pod["spec"]));
        prop_assert_eq!(admit(&ejected, &shares, namespace(NEW)).additions, BTreeMap::new());
    }
}
