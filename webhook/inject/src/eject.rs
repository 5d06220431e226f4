//! Turns what injection gives a Pod into a strategic merge patch, with which the Pod has it all without podshare.

use serde_json::{Value, json};

use crate::{Additions, List, variables};

/// The patch for the `spec` of `pod`, given the additions of its [`Outcome`](crate::Outcome).
///
/// The API server and kustomize both put a patch's entries before the other entries of a list. So each list names the
/// Pod's own entries too, up to the last one that changes, which keeps the order.
pub fn eject(pod: &Value, additions: &Additions) -> Value {
    let mut patch = json!({});
    for (list, added) in additions {
        let own = pod.pointer(&list.to_string()).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let added = added.iter().map(|addition| addition.entry.clone());
        let after_own = |key| own.iter().map(|it| only(key, it)).chain(added.clone()).collect();
        let (place, field, entries): (_, _, Vec<Value>) = match *list {
            List::PullSecrets => (None, "imagePullSecrets", after_own("name")),
            List::Volumes => (None, "volumes", after_own("name")),
            List::Mounts(place) => (Some(place), "volumeMounts", after_own("mountPath")),
            // This list has no key to merge by, so a patch replaces it.
            List::EnvFrom(place) => (Some(place), "envFrom", added.chain(own.iter().cloned()).collect()),
            List::Env(place) => (Some(place), "env", env(added, own)),
        };
        let Some(place) = place else {
            patch[field] = entries.into();
            continue;
        };
        let mut containers = patch[place.list].as_array().cloned().unwrap_or_default();
        containers.extend((containers.len()..=place.index).map(|at| only("name", &pod["spec"][place.list][at])));
        containers[place.index][field] = entries.into();
        patch[place.list] = containers.into();
    }
    patch
}

/// An entry that a patch names and leaves as it is.
fn only(key: &str, entry: &Value) -> Value {
    json!({key: entry[key]})
}

/// A patch merges variables by name, and so cannot give one twice. Where a container builds on a Share's variable and
/// sets the same name, its own values take in the Share's: a fixed one as text, and a key under another name.
fn env(added: impl Iterator<Item = Value>, own: &[Value]) -> Vec<Value> {
    let text = |entry: &Value, field: &str| entry[field].as_str().unwrap_or_default().to_owned();
    let (mut entries, mut values, mut named) = (Vec::new(), Vec::from_iter(own.iter().map(|it| text(it, "value"))), 0);
    for mut entry in added {
        let name = text(&entry, "name");
        let Some(at) = own.iter().position(|it| it["name"] == *name) else {
            entries.push(entry);
            continue;
        };
        let mut value = text(&entry, "value");
        if entry["valueFrom"].is_object() {
            (value, entry["name"]) = (format!("$(PODSHARE_{name})"), format!("PODSHARE_{name}").into());
            entries.push(entry);
        }
        values[..=at].iter_mut().for_each(|own| *own = variables::substitute(own, &name, &value));
        named = named.max(at + 1);
    }
    let changed = own.iter().zip(values).take(named).map(|(entry, value)| {
        if value == text(entry, "value") { only("name", entry) } else { json!({"name": entry["name"], "value": value}) }
    });
    entries.into_iter().chain(changed).collect()
}
