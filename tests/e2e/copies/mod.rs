//! Shares without injection or waves: targets, copies, conflicts, pruning, revisions and status.

mod accounts;
mod chaos;
mod conflicts;
mod content;
mod deletion;
mod fairness;
mod handover;
mod large;
mod load;
mod migration;
mod model;
mod pruning;
mod repair;
mod restores;
mod revisions;
mod sources;
mod stage;
mod status;
mod targets;
mod usage;

use stage::Stage;

use crate::harness::*;

const MAP: &str = "ConfigMap";
const SECRET: &str = "Secret";
const MANUAL_CANARY: &str =
    "rollout: {waves: [{name: canary, selector: {matchLabels: {ring: canary}}, approval: Manual, soak: 0s}]}";
/// Long enough for the syncer to do a thing that it should not.
const QUIET: Duration = Duration::from_millis(1500);

/// The spec of an inline ConfigMap `env` that holds `A: value`.
fn inline(value: &str, targets: Value) -> Value {
    let resource = json!({"apiVersion": "v1", "kind": MAP, "metadata": {"name": "env"}, "data": {"A": value}});
    json!({"resource": resource, "targets": targets})
}

/// The spec that follows an existing object.
fn following(kind: &str, namespace: &str, name: &str, targets: Value) -> Value {
    json!({"source": {"kind": kind, "namespace": namespace, "name": name}, "targets": targets})
}

/// The targets that are labelled `group: name`.
fn group(name: &str) -> Value {
    json!({"namespaceLabelSelector": {"matchLabels": {"group": name}}})
}

/// Creates namespaces `name-0`, `name-1` and so on, in the [`group`] of that name.
fn members(c: &Client, name: &str, count: usize) -> Vec<String> {
    let create = |index| {
        let metadata = json!({"name": format!("{name}-{index}"), "labels": {"group": name}});
        self::name(&c.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).object).to_owned()
    };
    (0..count).map(create).collect()
}

/// Merges a patch into a Share's spec.
fn amend(c: &Client, share: &str, patch: impl Manifest) {
    c.patch("Share", "", share, json!({"spec": patch.value()}));
}

#[track_caller]
fn wait_data(c: &Client, kind: &str, namespace: &str, name: &str, wanted: Value) -> Value {
    c.wait(kind, namespace, name, |object| data(object) == wanted)
}

/// Waits until a Share is Ready at this revision.
#[track_caller]
fn wait_revision(c: &Client, share: &str, revision: u64) -> Value {
    c.wait_share(share, |it| it["status"]["revision"] == revision && condition(it, "Ready")["status"] == "True")
}

/// Waits for a Share's `desired`, `succeeded` and `failed`.
#[track_caller]
fn wait_counts(c: &Client, share: &str, counts: [usize; 3]) -> Value {
    c.wait_share(share, |it| ["desired", "succeeded", "failed"].map(|field| &it["status"][field]) == counts)
}

/// The sorted namespaces of the objects that carry a Share's label.
fn holders(c: &Client, kind: &str, share: &str) -> Vec<String> {
    let copies = c.list(kind, "", &format!("podshare.dev/share={share}"));
    let mut namespaces: Vec<_> = copies.iter().map(|copy| text(&copy["metadata"]["namespace"]).to_owned()).collect();
    namespaces.sort();
    namespaces
}

fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().expect("the object exists")
}

/// The Share that a copy's label names.
fn owner(copy: &Value) -> &str {
    text(&copy["metadata"]["labels"]["podshare.dev/share"])
}

/// A Pod that names the ConfigMap `env`.
fn user_of_env(namespace: &str) -> Value {
    merged(pod(namespace, "user"), "spec: {volumes: [{name: v, projected: {sources: [{configMap: {name: env}}]}}]}")
}

/// The spec of an inline Secret `it`.
fn inline_secret(targets: Value) -> Value {
    json!({"resource": {"kind": SECRET, "metadata": {"name": "it"}, "stringData": {"A": "1"}}, "targets": targets})
}

#[track_caller]
fn wait_retained(c: &Client, share: &str, copies: usize) -> Value {
    c.wait_share(share, |it| it["status"]["retained"] == copies)
}

fn owners(object: &Value) -> Vec<&str> {
    items(&object["metadata"]["ownerReferences"]).iter().map(|owner| text(&owner["uid"])).collect()
}

/// The message of a Share's first failure.
fn failure(share: &Value) -> &str {
    text(&share["status"]["failures"][0]["message"])
}

/// Asserts that a stored object is not written to.
#[track_caller]
fn assert_untouched(c: &Client, kind: &str, object: &Value) {
    assert_eq!(version(&c.get(kind, text(&object["metadata"]["namespace"]), name(object))), version(object));
}

/// podshare's requests so far.
fn requests(c: &Cluster) -> Vec<Value> {
    let user = format!("system:serviceaccount:{NAMESPACE}:podshare");
    c.audit().into_iter().filter(|event| event["user"]["username"] == user).collect()
}

fn is_write(request: &Value) -> bool {
    !matches!(text(&request["verb"]), "get" | "list" | "watch")
}

/// podshare's attempts to write Secrets and ConfigMaps in a namespace.
fn writes_in(c: &Cluster, namespace: &str) -> Vec<Value> {
    let is_copy = |target: &Value| target["namespace"] == namespace && target["resource"] != "events";
    requests(c).into_iter().filter(|request| is_write(request) && is_copy(&request["objectRef"])).collect()
}

/// When the API server got a request.
fn received(request: &Value) -> std::time::SystemTime {
    humantime::parse_rfc3339(text(&request["requestReceivedTimestamp"])).unwrap()
}
