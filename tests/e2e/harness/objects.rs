//! Makes objects, and reads them.

use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::ok;

/// The namespace label that turns injection on.
pub const INJECT: (&str, &str) = ("podshare.dev/inject", "enabled");

/// A JSON value, or YAML text at any indentation.
pub trait Manifest {
    /// Its documents.
    fn documents(&self) -> Vec<Value>;

    /// Its only document.
    fn value(&self) -> Value {
        let [value] = self.documents().try_into().expect("exactly one document");
        value
    }
}

impl Manifest for Value {
    fn documents(&self) -> Vec<Value> {
        vec![self.clone()]
    }
}

impl Manifest for str {
    fn documents(&self) -> Vec<Value> {
        let margins = self.lines().filter_map(|line| line.find(|c| c != ' '));
        let margin = margins.min().unwrap_or(0);
        let text: String = self.lines().flat_map(|line| [line.get(margin..).unwrap_or(""), "\n"]).collect();
        ok(podshare_sandbox::documents(&text))
    }
}

impl Manifest for String {
    fn documents(&self) -> Vec<Value> {
        self.as_str().documents()
    }
}

impl<T: Manifest + ?Sized> Manifest for &T {
    fn documents(&self) -> Vec<Value> {
        (**self).documents()
    }
}

/// `prefix` with a suffix that no other call in this process gets.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// `base` after a merge patch.
pub fn merged(mut base: Value, patch: impl Manifest) -> Value {
    json_patch::merge(&mut base, &patch.value());
    base
}

/// Pairs as a JSON object.
pub fn map(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().copied().collect()
}

/// A Share.
pub fn share(name: &str, spec: impl Manifest) -> Value {
    json!({"apiVersion": "podshare.dev/v1alpha1", "kind": "Share", "metadata": {"name": name}, "spec": spec.value()})
}

/// A Share's `targets` that names these namespaces.
pub fn only(namespaces: &[&str]) -> Value {
    json!({"includedNamespaces": {"list": namespaces.iter().map(|name| json!({"name": name})).collect::<Value>()}})
}

fn core(kind: &str, namespace: &str, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}}), rest)
}

/// A ConfigMap.
pub fn config_map(namespace: &str, name: &str, data: &[(&str, &str)]) -> Value {
    core("ConfigMap", namespace, name, json!({"data": map(data)}))
}

/// An Opaque Secret, from plain values.
pub fn secret(namespace: &str, name: &str, data: &[(&str, &str)]) -> Value {
    let data: Value = data.iter().map(|(key, value)| (*key, BASE64_STANDARD.encode(value))).collect();
    core("Secret", namespace, name, json!({"data": data}))
}

/// A Pod with one container, `app`.
pub fn pod(namespace: &str, name: &str) -> Value {
    core("Pod", namespace, name, json!({"spec": {"containers": [{"name": "app", "image": "app"}]}}))
}

/// A Deployment, StatefulSet or DaemonSet of such Pods, labelled `app: NAME`.
pub fn workload(kind: &str, namespace: &str, name: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod(namespace, name)["spec"]});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    core(kind, namespace, name, json!({"apiVersion": "apps/v1", "spec": spec}))
}

/// A string value; `""` for any other.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The entries of a list; none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An object's name.
pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The UID of an object that must exist.
pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().expect("the object exists")
}

/// One of podshare's JSON annotations on a Pod, or null.
pub fn record(pod: &Value, annotation: &str) -> Value {
    serde_json::from_str(pod["metadata"]["annotations"][annotation].as_str().unwrap_or("null")).unwrap()
}

/// The `data` of a ConfigMap, or that of a Secret, decoded. It is `{}` for an empty object, and null for null.
pub fn data(object: &Value) -> Value {
    if object.is_null() {
        return Value::Null;
    }
    let is_secret = object["type"].is_string() || object["kind"] == "Secret";
    let decoded = |value: &Value| String::from_utf8_lossy(&BASE64_STANDARD.decode(text(value)).unwrap()).into();
    let entries = object["data"].as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.clone(), if is_secret { decoded(value) } else { value.clone() })).collect()
}

/// An object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Asserts that `text` holds every one of `parts`.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!part.is_empty(), "any text holds an empty part");
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
