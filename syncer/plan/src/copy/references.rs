//! What it means for a copy to be in use: some object in its namespace names it.
//!
//! This is wider than the references that injection knows and may rewrite: here, one that is missed loses a copy.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{Digest, Kind};
use serde::Deserialize;
use serde_json::Value;

use crate::account::Account;

/// The Secrets and ConfigMaps that the objects of one namespace name, each with the first object that does.
#[derive(Debug, Default)]
pub struct References(BTreeMap<(Kind, String), String>);

impl References {
    /// Adds what a Pod, workload, ServiceAccount, Ingress or Gateway names, unless it will never need that again.
    pub fn add(&mut self, kind: &str, object: &Value) {
        let (metadata, mut named) = (&object["metadata"], Vec::new());
        let namespace = metadata["namespace"].as_str().unwrap_or_default();
        match kind {
            _ if is_over(kind, object) => return,
            "ServiceAccount" => {
                walk("imagePullSecrets", &object["imagePullSecrets"], namespace, &mut named);
                // An entry that podshare added would otherwise keep its own copy for ever.
                let marks = ServiceAccount::deserialize(object).map(Account::from).unwrap_or_default().marks;
                named.retain(|(_, name)| !marks.contains_key(*name));
                walk("secrets", &object["secrets"], namespace, &mut named);
            }
            _ => walk("", &object["spec"], namespace, &mut named),
        }
        if kind == "Ingress" {
            // Ingress controllers take passwords and client CAs from annotations such as `auth-tls-secret: NAMESPACE/NAME`.
            let annotations = metadata["annotations"].as_object().into_iter().flatten();
            let secrets =
                annotations.filter(|(key, _)| key.ends_with("secret")).filter_map(|(_, value)| value.as_str());
            named.extend(secrets.map(|name| (Kind::Secret, name.trim_start_matches(&format!("{namespace}/")))));
        }
        for (named_kind, name) in named {
            let user = || format!("{kind} {}", metadata["name"].as_str().unwrap_or_default());
            self.0.entry((named_kind, name.to_owned())).or_insert_with(user);
        }
    }

    /// What uses this copy, as `Pod web`. A Pod on a version also uses the plain copy, which its successor will need.
    pub fn user_of(&self, kind: Kind, name: &str) -> Option<&str> {
        let means_it = |named: &str| named == name || Digest::in_versioned_name(named, name).is_some();
        self.0.iter().find(|((named_kind, named), _)| *named_kind == kind && means_it(named)).map(|(_, user)| &**user)
    }
}

/// What one container or volume names.
pub(crate) fn within(part: &Value) -> impl Iterator<Item = (Kind, &str)> {
    let mut named = Vec::new();
    walk("", part, "", &mut named);
    named.into_iter()
}

/// Whether a Pod, Job or ReplicaSet will start no container again, unless somebody asks.
pub fn is_over(kind: &str, object: &Value) -> bool {
    let items = |pointer| object.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    let has_ended = |state: &Value| matches!(state.as_str(), Some("Succeeded" | "Complete" | "Failed"));
    match kind {
        "Pod" => has_ended(&object["status"]["phase"]),
        "Job" => items("/status/conditions").any(|it| has_ended(&it["type"]) && it["status"] == "True"),
        // A Deployment keeps its last ten templates in such ReplicaSets.
        "ReplicaSet" => {
            object["spec"]["replicas"] == 0 && items("/metadata/ownerReferences").any(|it| it["kind"] == "Deployment")
        }
        _ => false,
    }
}

/// Goes by field names wherever they stand, which covers every template, volume plugin and kind of container.
fn walk<'a>(field: &str, value: &'a Value, namespace: &str, named: &mut Vec<(Kind, &'a str)>) {
    let reference = match field {
        "configMap" | "configMapRef" | "configMapKeyRef" => Some((Kind::ConfigMap, &value["name"])),
        "secret" | "secrets" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" | "imagePullSecrets" => {
            Some((Kind::Secret, &value["name"]))
        }
        "secretName" => Some((Kind::Secret, value)),
        // A Gateway's references give their kind, and may lead to another namespace.
        "certificateRefs" | "caCertificateRefs" | "clientCertificateRef" | "parametersRef" => {
            let kind =
                Kind::ALL.into_iter().find(|kind| kind.to_string() == value["kind"].as_str().unwrap_or("Secret"));
            kind.filter(|_| value["namespace"].as_str().is_none_or(|it| it == namespace)).zip(Some(&value["name"]))
        }
        _ => None,
    };
    named.extend(reference.and_then(|(kind, name)| Some((kind, name.as_str()?))));
    match value {
        Value::Object(fields) => fields.iter().for_each(|(field, value)| walk(field, value, namespace, named)),
        Value::Array(items) => items.iter().for_each(|item| walk(field, item, namespace, named)),
        _ => {}
    }
}
