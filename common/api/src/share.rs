//! The Share resource: one object, and where and how it is copied.

use std::{collections::BTreeMap, sync::Arc};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Content, ContentError, Inject, Kind, Object, ObjectRef, Overlay, Rollout, ShareStatus, StringMap, Targets,
    Validation, is_default, names, schema,
};

/// One Secret or ConfigMap, the namespaces that get a copy of it, and how their Pods use it.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "podshare.dev",
    version = "v1alpha1",
    kind = "Share",
    doc = "Copies one Secret or ConfigMap into namespaces, and injects it into their Pods.",
    category = "podshare",
    status = "ShareStatus",
    derive = "PartialEq",
    validation = schema::short_name(),
    printcolumn(name = "Kind", type_ = "string", json_path = ".status.kind"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desired"),
    printcolumn(name = "Succeeded", type_ = "integer", json_path = ".status.succeeded"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.updateRevision"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.rollout.phase", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::share)]
pub struct ShareSpec {
    /// The object, written inline. Give this or source. The kind cannot change later.
    pub resource: Option<InlineObject>,
    /// An existing object, followed live. Give this or resource. The kind cannot change later.
    pub source: Option<ObjectRef>,
    /// The namespaces that get a copy: the union of the four including rules, less excludedNamespaces.
    #[serde_with(skip_apply)]
    pub targets: Targets,
    /// What the copies are called, what they hold, and when they go.
    pub copy: CopySpec,
    /// What new Pods get; needs one of imagePullSecret, env, envFrom, volume and volumeMounts. Absent: distribute only.
    pub inject: Option<Inject>,
    /// Lists the copy in the imagePullSecrets of these ServiceAccounts, in every target; * matches any text. It needs the chart's syncer.serviceAccounts.
    #[schemars(transform = schema::service_accounts)]
    pub service_accounts: Vec<String>,
    /// Changes for some namespaces, applied in order.
    #[schemars(length(max = 16))]
    pub overlays: Vec<Overlay>,
    /// Checks on the content as each target would get it. A revision that fails one reaches no target.
    #[schemars(length(max = 64))]
    pub validations: Vec<Validation>,
    /// How a change of content spreads. Absent: everywhere at once, with no restart.
    pub rollout: Option<Rollout>,
}

impl ShareSpec {
    /// The kind of the object and its copies.
    pub fn kind(&self) -> Kind {
        let inline = self.resource.as_ref().map(|resource| resource.kind);
        inline.or(self.source.as_ref().map(|source| source.kind)).unwrap_or_default()
    }

    /// The plain name of the copies.
    pub fn copy_name(&self) -> &str {
        let inline = self.resource.as_ref().map(|resource| &resource.metadata.name);
        let own = inline.or(self.source.as_ref().map(|source| &source.name));
        self.copy.name.as_ref().or(own).map_or("", String::as_str)
    }

    /// Every existing object that the content is made from: `source`, then each overlay's `from`.
    pub fn sources(&self) -> impl Iterator<Item = ObjectRef> {
        self.source.iter().cloned().chain(self.overlays.iter().filter_map(|overlay| overlay.source(self.kind())))
    }

    /// The labels that it asks for on the copies.
    pub fn copy_labels(&self) -> StringMap {
        merged(self.resource.as_ref().map(|inline| &inline.metadata.labels), &self.copy.labels)
    }

    /// The annotations that it asks for on the copies.
    pub fn copy_annotations(&self) -> StringMap {
        merged(self.resource.as_ref().map(|inline| &inline.metadata.annotations), &self.copy.annotations)
    }

    /// Whether the copies are immutable.
    pub fn is_immutable(&self) -> bool {
        self.resource.as_ref().is_some_and(|inline| inline.immutable)
    }

    /// Whether a change of content restarts workloads.
    pub fn restarts(&self) -> bool {
        self.rollout.as_ref().is_some_and(|rollout| rollout.restart)
    }
}

/// An inline object may have been exported, with a copy's markers or with every value in an annotation.
fn merged(inline: Option<&StringMap>, own: &StringMap) -> StringMap {
    let is_copied = |key: &str| key != names::LAST_APPLIED && !names::COPY_MARKS.contains(&key);
    inline
        .into_iter()
        .flatten()
        .chain(own)
        .filter(|(key, _)| is_copied(key))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

/// A Secret or ConfigMap manifest inside a Share. Its `Debug` shows no value.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema, derive_more::Debug)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::inline_object)]
#[debug("{kind} {}", metadata.name)]
pub struct InlineObject {
    /// v1.
    pub api_version: String,
    /// Secret or ConfigMap.
    #[serde_with(skip_apply)]
    pub kind: Kind,
    /// Its name, labels and annotations go on the copies. Other fields are ignored.
    #[serde_with(skip_apply)]
    pub metadata: InlineMetadata,
    /// A Secret's type.
    #[serde(rename = "type")]
    #[schemars(transform = schema::secret_type)]
    pub secret_type: Option<String>,
    /// Makes the copies immutable. Their content can then change only with copy.versioned.
    pub immutable: bool,
    /// Text for a ConfigMap, base64 for a Secret.
    #[schemars(transform = schema::data::<10_000>)]
    pub data: BTreeMap<String, Arc<str>>,
    /// Base64, for a ConfigMap.
    #[schemars(transform = schema::data::<10_000>)]
    pub binary_data: BTreeMap<String, Arc<str>>,
    /// Text, for a Secret.
    #[schemars(transform = schema::data::<10_000>)]
    pub string_data: BTreeMap<String, Arc<str>>,
}

impl InlineObject {
    /// What it holds.
    pub fn content(&self) -> Result<Content, ContentError> {
        let object = Object {
            secret_type: self.secret_type.clone(),
            data: Some(self.data.clone()),
            binary_data: Some(self.binary_data.clone()),
            string_data: Some(self.string_data.clone()),
            ..Object::default()
        };
        Content::written(self.kind, &object)
    }
}

/// The metadata of an inline object.
#[serde_with::apply(StringMap => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct InlineMetadata {
    /// The name of the copies, unless copy.name gives another.
    #[schemars(transform = schema::object_name)]
    pub name: String,
    /// Labels for the copies.
    #[schemars(transform = schema::labels)]
    pub labels: StringMap,
    /// Annotations for the copies.
    #[schemars(transform = schema::annotations)]
    pub annotations: StringMap,
}

/// What the copies are called, what they hold, and when they go.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CopySpec {
    /// Default: the object's own name.
    #[schemars(transform = schema::object_name)]
    pub name: Option<String>,
    /// Labels for the copies.
    #[schemars(transform = schema::labels)]
    pub labels: StringMap,
    /// Annotations for the copies.
    #[schemars(transform = schema::annotations)]
    pub annotations: StringMap,
    /// The keys to take from the object, and from each overlay's from. Default: all.
    #[schemars(length(max = 1024))]
    pub keys: Vec<KeyMapping>,
    /// The type of a Secret's copies. Default: the object's own, or Opaque if keys leaves out what that type needs.
    #[serde(rename = "type")]
    #[schemars(transform = schema::secret_type)]
    pub secret_type: Option<String>,
    /// What to do with another object of the copy's name. Default: Skip.
    pub on_conflict: OnConflict,
    /// When a copy is deleted that is no longer wanted, or whose Share is deleted. Default: WhenUnused.
    pub prune: Prune,
    /// Also keeps an immutable NAME-DIGEST in each namespace, which new Pods then refer to.
    pub versioned: bool,
}

/// One key to copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyMapping {
    /// The key in the object.
    #[schemars(transform = schema::data_key)]
    pub key: String,
    /// Its name in the copies. Default: the same.
    #[serde(rename = "as", default, skip_serializing_if = "is_default")]
    #[schemars(transform = schema::data_key)]
    pub rename: Option<String>,
}

/// What to do with another object of the copy's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnConflict {
    #[default]
    Skip,
    AdoptIfIdentical,
    Overwrite,
}

/// When a copy that is no longer wanted is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Prune {
    #[default]
    WhenUnused,
    Immediately,
    Never,
}
