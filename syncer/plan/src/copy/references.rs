//! The Secrets and ConfigMaps that Pods refer to, which must not be pruned under them.
//!
//! This is wider than the references that injection knows and may rewrite: here, one that is missed breaks a Pod.

use std::collections::BTreeSet;

use podshare_api::Kind;
use serde_json::Value;

/// The objects that some Pods of one namespace refer to.
#[derive(Debug, Default)]
pub struct References(BTreeSet<(Kind, String)>);

impl References {
    /// Adds what a Pod refers to, unless it has finished.
    pub fn add_pod(&mut self, pod: &Value) {
        if !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            self.walk("spec", &pod["spec"]);
        }
    }

    /// Whether a Pod refers to this object.
    pub fn contains(&self, kind: Kind, name: &str) -> bool {
        self.0.contains(&(kind, name.to_owned()))
    }

    /// Goes by field names wherever they stand, which covers every volume plugin and kind of container.
    fn walk(&mut self, field: &str, value: &Value) {
        let reference = match field {
            "configMap" | "configMapRef" | "configMapKeyRef" => Some((Kind::ConfigMap, &value["name"])),
            "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" | "imagePullSecrets" => {
                Some((Kind::Secret, &value["name"]))
            }
            "secretName" => Some((Kind::Secret, value)),
            _ => None,
        };
        self.0.extend(reference.and_then(|(kind, name)| Some((kind, name.as_str()?.to_owned()))));
        match value {
            Value::Object(fields) => fields.iter().for_each(|(field, value)| self.walk(field, value)),
            Value::Array(items) => items.iter().for_each(|item| self.walk(field, item)),
            _ => {}
        }
    }
}
