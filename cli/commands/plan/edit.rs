//! The change to a Share or FleetShare itself, as the API server judges it in a dry run.

use anyhow::Result;
use podshare_api::{Kind, names};
use podshare_runtime::{Address, ApiError, Resource};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Tracked},
    input::Document,
    json::items_at,
    model::hide_differing,
    output::{self, Page},
};

/// A Share or FleetShare before and after an apply.
pub struct Edit {
    pub before: Option<Tracked>,
    pub after: Tracked,
    pub is_change: bool,
    is_deletion: bool,
    /// Of the spec, labels and annotations; empty for a new object.
    pub diff: Page,
}

impl Edit {
    /// What applying `document` would do.
    pub async fn new(cluster: &Cluster, document: &Document) -> Result<Self> {
        let resource = if document.type_meta().1 == "Share" { Resource::SHARE } else { Resource::FLEET_SHARE };
        let address = resource.named(None, document.name()).dry_run();
        let live: Option<Value> = cluster.client.get(&address).await?;
        let wanted = applied(&document.value, live.as_ref());
        match dry_run(cluster, &address, &wanted, live.is_some()).await {
            Err(error)
                if error.is_forbidden() && error.to_string().contains(&format!("resource \"{}\"", resource.plural)) =>
            {
                output::warn(format!("you may not write {address}, so the API server has not checked it"));
            }
            checked => checked.map_err(|error| document.error("", error))?,
        }
        let read = |value: &Value| serde_json::from_value::<Tracked>(value.clone()).ok();
        let after = read(&wanted).ok_or_else(|| document.error("", "cannot be read as it would be stored"))?;
        let before = live.as_ref().and_then(read);
        let [mut old, mut new] = [before.as_ref(), Some(&after)].map(|side| side.map_or(Value::Null, written));
        let is_change = old != new;
        if after.spec.share().kind() == Kind::Secret {
            secret_maps(&old, &new).iter().for_each(|pointer| hide_differing(&mut old, &mut new, pointer));
        }
        let diff = if before.is_some() { output::diff(&old, &new) } else { Page::default() };
        Ok(Self { before, after, is_change, is_deletion: false, diff })
    }

    /// One that stays as it is.
    pub fn none(live: Tracked) -> Self {
        Self { before: Some(live.clone()), after: live, is_change: false, is_deletion: false, diff: Page::default() }
    }

    /// One that is deleted.
    pub fn deletion(live: Tracked) -> Self {
        Self { is_change: true, is_deletion: true, ..Self::none(live) }
    }

    /// What happens to it, in kubectl's word.
    pub fn word(&self) -> &'static str {
        match (&self.before, self.is_change) {
            _ if self.is_deletion => "deleted",
            (None, _) => "new",
            (_, true) => "changed",
            (_, false) => "unchanged",
        }
    }
}

async fn dry_run(cluster: &Cluster, address: &Address, object: &Value, exists: bool) -> Result<(), ApiError> {
    if !exists {
        return cluster.client.create::<Value>(address, object).await.map(drop);
    }
    // A patch needs no resourceVersion, which each write of status would move.
    let patch = json!([{"op": "replace", "path": "/spec", "value": object["spec"]}]);
    cluster.client.json_patch::<Value>(address, &patch).await.map(drop)
}

/// The object after an apply, which keeps a pause, a pin, labels and annotations that were set by hand.
fn applied(manifest: &Value, live: Option<&Value>) -> Value {
    let mut object = live.cloned().unwrap_or_else(|| {
        json!({"apiVersion": names::API_VERSION, "kind": manifest["kind"], "metadata": {"name": manifest["metadata"]["name"]}})
    });
    let live = live.unwrap_or(&Value::Null);
    for field in ["labels", "annotations"] {
        if let Some(map) = object["metadata"].get_mut(field).and_then(Value::as_object_mut) {
            map.retain(|key, _| !is_set_by(&["kubectl", "kubectl-client-side-apply"], live, ["metadata", field, key]));
        }
        if manifest["metadata"][field].is_object() {
            json_patch::merge(&mut object["metadata"][field], &manifest["metadata"][field]);
        }
    }
    object["spec"] = manifest["spec"].clone();
    for field in ["paused", "pinnedRevision"].into_iter().filter(|field| manifest["spec"]["rollout"][field].is_null()) {
        if is_set_by(&["podshare", "kubectl-patch"], live, ["spec", "rollout", field]) {
            object["spec"]["rollout"][field] = live["spec"]["rollout"][field].clone();
        }
    }
    object
}

/// Whether one of these field managers owns the field at `path`.
pub fn is_set_by(managers: &[&str], live: &Value, path: [&str; 3]) -> bool {
    let writers = items_at(live, "/metadata/managedFields").iter();
    writers
        .filter(|writer| managers.iter().any(|manager| writer["manager"] == *manager))
        .any(|writer| path.iter().fold(&writer["fieldsV1"], |fields, name| &fields[format!("f:{name}")]).is_object())
}

/// What a user writes of it, with defaults left out.
fn written(tracked: &Tracked) -> Value {
    let mut annotations = tracked.metadata.annotations.clone().unwrap_or_default();
    annotations.remove(names::LAST_APPLIED);
    let mut spec = json!(tracked.spec);
    // Taking a pause off leaves this behind.
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|key, value| key != "rollout" || *value != json!({}));
    }
    let labels = tracked.metadata.labels.clone().unwrap_or_default();
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
}

/// Every map in which a Share or FleetShare of a Secret may hold values.
fn secret_maps(old: &Value, new: &Value) -> Vec<String> {
    let mut pointers = vec!["/metadata/annotations".to_owned()];
    for spec in ["/spec", "/spec/share"] {
        pointers.extend(["data", "stringData", "metadata/annotations"].map(|map| format!("{spec}/resource/{map}")));
        let overlays = [old, new].map(|side| items_at(side, &format!("{spec}/overlays")).len());
        for index in 0..overlays[0].max(overlays[1]) {
            pointers.extend(["data", "template"].map(|map| format!("{spec}/overlays/{index}/{map}")));
        }
    }
    pointers
}
