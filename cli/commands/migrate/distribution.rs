//! OpenKruise's rules: the Share that does what a ResourceDistribution does.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use podshare_api::{Content, Entry, Kind, Object, ObjectRef, Share, ShareSpec, names};
use serde_json::{Value, json};

use super::{
    Notes,
    handover::{Draft, about},
    inventory::{Distribution, Inventory},
};
use crate::{
    input::schema::Schema,
    json::{items_at, text_at},
};

pub const KIND: &str = "ResourceDistribution";
/// Newest first.
pub const VERSIONS: [&str; 2] = ["apps.kruise.io/v1beta1", "apps.kruise.io/v1alpha1"];
/// OpenKruise leaves these out of every rule since it has `v1beta1`. The releases before that did not.
const SYSTEM: [&str; 2] = ["kube-public", "kube-system"];

/// A draft for each ResourceDistribution. A Secret's values go to a new Secret in `home`.
pub fn drafts(inventory: &Inventory, home: &str, notes: &mut Notes) -> Vec<Draft> {
    let (schema, mut drafts) = (Schema::of::<Share>(), Vec::new());
    for Distribution { object, place } in &inventory.distributions {
        let (origin, mut warnings) = (format!("{KIND} {}", text_at(object, "/metadata/name")), Vec::new());
        match as_share(object, &schema).and_then(|spec| draft(object, spec, inventory, home, &mut warnings)) {
            Ok(draft) => drafts.push(draft),
            Err(error) => notes.errors.push(format!("{place}{origin} gets no Share: {error}")),
        }
        notes.warnings.extend(warnings.iter().map(|warning| format!("{origin}: {warning}")));
    }
    drafts
}

/// The name of the Secret for a ResourceDistribution's values. No copy has it, so none needs its place.
pub fn source_name(distribution: &str, inventory: &Inventory) -> String {
    let is_copy = |name: &str| {
        inventory.distributions.iter().any(|it| text_at(&it.object, "/spec/resource/metadata/name") == name)
    };
    let mut name = format!("{distribution}-source");
    while is_copy(&name) {
        name += "-2";
    }
    name
}

/// The owner that controls an object.
pub fn controller(object: &Object) -> Option<&OwnerReference> {
    object.metadata.owner_references.iter().flatten().find(|it| it.controller == Some(true))
}

/// `resource` and `targets` mean the same in a Share, so its schema reads them, and finds what is misspelt.
fn as_share(object: &Value, schema: &Schema) -> Result<ShareSpec> {
    let (version, mut targets) = (text_at(object, "/apiVersion"), object["spec"]["targets"].clone());
    ensure!(VERSIONS.contains(&version), "apiVersion must be {}", VERSIONS.join(" or "));
    if let Some(selector) = targets.as_object_mut().and_then(|it| it.remove("namespaceSelector")) {
        ensure!(version == VERSIONS[0], "spec.targets.namespaceSelector is namespaceLabelSelector in {version}");
        ensure!(targets["namespaceLabelSelector"].is_null(), "spec.targets has two selectors; remove one");
        targets["namespaceLabelSelector"] = selector;
    }
    let spec = json!({"resource": object["spec"]["resource"], "targets": targets});
    let mut share = json!({"apiVersion": names::API_VERSION, "kind": "Share", "metadata": {"name": "x"}, "spec": spec});
    if let Some(violation) = schema.admit(&mut share).first() {
        bail!("{}: {}", violation.field, violation.cause);
    }
    // serde's own error may quote a value.
    let spec: ShareSpec = serde_json::from_value(share["spec"].take()).ok().context("spec is not valid")?;
    let targets = &spec.targets;
    let has_wildcard =
        targets.included_namespaces.iter().chain(targets.excluded_namespaces.iter()).any(|it| it.contains('*'));
    ensure!(
        !has_wildcard && !targets.injected_namespaces && targets.create_namespaces.is_none(),
        "spec.targets: OpenKruise has no wildcards, injectedNamespaces or createNamespaces"
    );
    Ok(spec)
}

fn draft(
    object: &Value,
    mut spec: ShareSpec,
    inventory: &Inventory,
    home: &str,
    warnings: &mut Vec<String>,
) -> Result<Draft> {
    let name = text_at(object, "/metadata/name");
    let content = spec.resource.as_ref().context("spec.resource is required")?.content()?;
    let is_owned = |copy: &Object| controller(copy).is_some_and(|it| it.kind == KIND && it.name == name);
    let copies = inventory.named(content.kind, spec.copy_name()).filter(|(_, copy)| is_owned(copy));
    let holders: BTreeSet<_> = copies.map(|(at, _)| at.namespace.clone()).collect();

    // A copy in one of them shows a release that reaches it. With a selector, a label could bring one in later.
    let targets = &spec.targets;
    let may_reach = |name: &str| {
        !targets.excluded_namespaces.contains(name)
            && (targets.all_namespaces || !targets.namespace_label_selector.is_empty() || targets.is_named(name))
    };
    let system = Vec::from_iter(SYSTEM.into_iter().filter(|it| may_reach(it) && !holders.contains(*it)));
    let mut skipped = Vec::new();
    if !inventory.is_live {
        warnings
            .extend(about(&system, "excluded, as by OpenKruise since v1beta1; an older release may have a copy there"));
        skipped.extend(conflicts(object).filter(|it| !holders.contains(*it)));
        warnings.extend(about(&skipped, "excluded, since its status reports another object of that name there"));
    }
    spec.targets.excluded_namespaces.extend(system.into_iter().chain(skipped).map(String::from));

    for field in ["finalizers", "ownerReferences"] {
        if !items_at(&object["spec"]["resource"]["metadata"], &format!("/{field}")).is_empty() {
            warnings.push(format!("new copies do not get the {field} of spec.resource"));
        }
    }
    let needs_source = content.kind == Kind::Secret;
    if needs_source {
        if spec.is_immutable() {
            warnings.push("copies of a source cannot be immutable, so each is deleted and created again".into());
        }
        (spec.copy.labels, spec.copy.annotations) = (spec.copy_labels(), spec.copy_annotations());
        for (key, _) in spec.copy.annotations.extract_if(.., |_, text| may_hold_values(text, &content)) {
            warnings.push(format!("new copies do not get the annotation {key}, since it may hold the Secret's values"));
        }
        spec.copy.name = spec.resource.take().map(|it| it.metadata.name);
        spec.source = Some(ObjectRef::new(Kind::Secret, home, &source_name(name, inventory)));
    }
    Ok(Draft { origin: format!("{KIND} {name}"), name: name.into(), spec, content, needs_source, holders })
}

/// Tools such as kapp and Fleet keep the whole object in an annotation. Packed, it can be told only by its length.
fn may_hold_values(annotation: &str, content: &Content) -> bool {
    let values = content.entries.values().map(Entry::bytes).filter(|value| !value.is_empty());
    let mut spellings =
        values.flat_map(|value| [BASE64_STANDARD.encode(&value), String::from_utf8_lossy(&value).into()]);
    annotation.len() > 128 || spellings.any(|value| annotation.contains(&value))
}

/// The namespaces in which OpenKruise found another object in its way.
fn conflicts(object: &Value) -> impl Iterator<Item = &str> {
    let conditions = items_at(object, "/status/conditions").iter().filter(|it| it["type"] == "ConflictOccurred");
    conditions.flat_map(|it| items_at(it, "/failedNamespaces")).filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It gives the Secret `db` to every namespace, unless `more` says otherwise.
    fn distribution(more: Value) -> Value {
        let resource = json!({"kind": "Secret", "metadata": {"name": "db"}, "stringData": {"A": "hunter2"}});
        let spec = json!({"resource": resource, "targets": {"allNamespaces": true}});
        let mut object = json!({"apiVersion": VERSIONS[0], "kind": KIND, "metadata": {"name": "db"}, "spec": spec});
        json_patch::merge(&mut object, &more);
        object
    }

    fn convert(inventory: &Inventory) -> (Option<ShareSpec>, Notes) {
        let mut notes = Notes::default();
        (drafts(inventory, "infra", &mut notes).pop().map(|it| it.spec), notes)
    }

    fn excluded(inventory: &Inventory) -> Vec<String> {
        convert(inventory).0.unwrap().targets.excluded_namespaces.iter().cloned().collect()
    }

    #[test]
    fn a_system_namespace_is_excluded_unless_it_holds_a_copy() {
        assert_eq!(excluded(&Inventory::example(&[], &[distribution(json!({}))])), SYSTEM);
        let owner = json!({"apiVersion": VERSIONS[1], "kind": KIND, "name": "db", "uid": "1", "controller": true});
        let metadata = json!({"namespace": "kube-system", "name": "db", "ownerReferences": [owner]});
        let objects = [distribution(json!({})), json!({"kind": "Secret", "metadata": metadata})];
        assert_eq!(excluded(&Inventory::example(&[], &objects)), ["kube-public"]);
    }

    #[test]
    fn an_export_tells_of_conflicts_by_its_status() {
        let conditions = json!([
            {"type": "ConflictOccurred", "failedNamespaces": ["own"]},
            {"type": "CreateResourceFailed", "failedNamespaces": ["full"]},
        ]);
        let export = Inventory::example(&[], &[distribution(json!({"status": {"conditions": conditions}}))]);
        assert_eq!(excluded(&Inventory { is_live: false, ..export }), ["kube-public", "kube-system", "own"]);
    }

    #[test]
    fn a_secrets_values_leave_the_share_for_a_source_that_is_no_copy() {
        let annotations = json!({
            names::LAST_APPLIED: "older", "plain": "{A: hunter2}", "base64": "aHVudGVyMg==", "packed": "H4sI".repeat(40),
            "team": "shop",
        });
        let metadata = json!({"name": "db-source", "labels": {"a": "b"}, "annotations": annotations});
        let object = distribution(json!({"spec": {"resource": {"metadata": metadata}}}));
        let spec = json!(convert(&Inventory::example(&[], &[object])).0);
        assert_eq!(spec["source"], json!({"kind": "Secret", "namespace": "infra", "name": "db-source-2"}));
        assert_eq!(spec["copy"], json!({"name": "db-source", "labels": {"a": "b"}, "annotations": {"team": "shop"}}));
        assert!(spec["resource"].is_null());
    }

    #[test]
    fn what_has_no_equal_or_would_be_read_otherwise_is_named() {
        let selector = json!({"matchLabels": {"a": "b"}});
        let targets = |targets: Value| json!({"spec": {"targets": targets}});
        for (more, wanted) in [
            (targets(json!({"includedNamespaces": {"list": [{"name": "team-*"}]}})), "no wildcards"),
            (targets(json!({"excludeNamespaces": {"list": [{"name": "a"}]}})), "misspelt"),
            (targets(json!({"namespaceSelector": selector, "namespaceLabelSelector": selector})), "two selectors"),
            (json!({"apiVersion": VERSIONS[1], "spec": {"targets": {"namespaceSelector": selector}}}), "is namespaceL"),
            (json!({"spec": {"resource": {"data": {"B": "hunter2!"}}}}), "base64"),
            (json!({"spec": {"resource": {"immutable": true}}}), "deleted and created again"),
            (json!({"spec": {"resource": {"metadata": {"finalizers": ["a/b"]}}}}), "finalizers"),
        ] {
            let notes = format!("{:?}", convert(&Inventory::example(&[], &[distribution(more)])).1);
            assert!(notes.contains(wanted) && !notes.contains("hunter2"), "{notes}");
        }
    }
}
