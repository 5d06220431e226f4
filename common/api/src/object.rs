//! One type for a Secret or ConfigMap as the API sends it, and a reference to such an object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{is_default, schema};

/// The two kinds that can be shared.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
pub enum Kind {
    #[default]
    ConfigMap,
    Secret,
}

impl Kind {
    /// Both kinds.
    pub const ALL: [Self; 2] = [Self::ConfigMap, Self::Secret];
}

/// An existing Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[display("{kind} {namespace}/{name}")]
pub struct ObjectRef {
    /// Secret or ConfigMap.
    pub kind: Kind,
    /// Its namespace.
    #[schemars(transform = schema::dns_label)]
    pub namespace: String,
    /// Its name.
    #[schemars(transform = schema::object_name)]
    pub name: String,
}

impl ObjectRef {
    /// The object of this kind, namespace and name.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

/// A Secret or ConfigMap in its wire form. It has no `Debug`, so that no value can be logged.
///
/// The API server leaves `kind` empty in the items of a list, so callers pass the [`Kind`] beside the object.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    #[serde(rename = "type")]
    pub secret_type: Option<String>,
    pub immutable: Option<bool>,
    /// Text in a ConfigMap, base64 in a Secret.
    pub data: Option<BTreeMap<String, Arc<str>>>,
    pub binary_data: Option<BTreeMap<String, Arc<str>>>,
    pub string_data: Option<BTreeMap<String, Arc<str>>>,
}

impl Object {
    /// Whether its owner lets a syncer with `--require-shareable` follow it.
    pub fn is_shareable(&self) -> bool {
        self.label(crate::names::SHAREABLE) == Some("true")
    }

    /// The value of one label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    /// Its keys, if `managedFields` tells them all. That is in the metadata, so it needs no value to be read.
    pub fn managed_keys(&self) -> Option<BTreeSet<&str>> {
        let managed = self.metadata.managed_fields.iter().flatten().flat_map(|it| &it.fields_v1);
        let maps = managed.flat_map(|it| [&it.0["f:data"], &it.0["f:binaryData"]]).filter_map(|map| map.as_object());
        let fields = maps.flat_map(|map| map.keys());
        // A plain write that makes a map owns its "." and every key. A server-side apply of `stringData` owns neither.
        let is_whole = fields.clone().any(|field| field == ".");
        is_whole.then(|| fields.filter_map(|field| field.strip_prefix("f:")).collect())
    }

    /// The value of one annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }
}

/// Whether one `resourceVersion` of a resource is later than another. They are decimal numbers of any length.
pub fn is_newer(version: &str, than: &str) -> bool {
    (version.len(), version) > (than.len(), than)
}
