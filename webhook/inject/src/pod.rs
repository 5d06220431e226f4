//! The few fields of a Pod that injection reads, borrowed from its JSON text. All others are passed over.
//!
//! k8s-openapi's `Pod` does not keep the largest reviews within the webhook's memory limit: a Pod of 1.5 MiB can take
//! 100 MiB in its types. `tests/e2e/admission/libraries.rs` shows that.

use std::{
    borrow::{Borrow, Cow},
    collections::BTreeMap,
};

use derive_more::{Deref, Display, From};
use podshare_api::{Inject, is_default, names};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;

use crate::Rule;

/// A Pod, or a workload's Pod template. Parse it from text, with `serde_json::from_str` or `from_slice`.
#[derive(Debug, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Pod<'a> {
    pub(crate) metadata: Option<Metadata<'a>>,
    pub(crate) spec: Spec<'a>,
    /// Set for a manifest to which the API server would add the ServiceAccount's token before any webhook sees it.
    #[serde(skip)]
    pub expects_token: bool,
}

impl<'a> Pod<'a> {
    /// Why this Pod is left alone, if it is.
    pub fn exemption(&self) -> Option<Exemption> {
        if self.label(names::INJECT) == Some(names::DISABLED) {
            Some(Exemption::OptedOut)
        } else if self.annotation("kubernetes.io/config.mirror").is_some() {
            Some(Exemption::Mirror)
        } else {
            self.spec.priority_class_name.starts_with("system-").then_some(Exemption::SystemPriority)
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.labels.get(key).map(|value| &**value)
    }

    pub(crate) fn annotations(&self) -> impl Iterator<Item = (&Text<'a>, &&'a RawValue)> {
        self.metadata.iter().flat_map(|metadata| &metadata.annotations)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<Text<'a>> {
        self.metadata.as_ref()?.annotations.get(key).map(|value| Text::decode(value))
    }

    /// One of the annotations that an earlier admission left; empty if it is absent or damaged.
    pub(crate) fn record<T: DeserializeOwned + Default>(&self, key: &str) -> T {
        self.annotation(key).and_then(|record| serde_json::from_str(&record).ok()).unwrap_or_default()
    }

    /// Has the entries that podshare once added count as the Pod's own, to ask what one Share would add beside them.
    pub fn adopt_entries(&mut self) {
        self.metadata.as_mut().and_then(|metadata| metadata.annotations.remove(names::ADDED));
    }

    /// A bound on the work of injecting it: one for each container, and one for each entry that these rules may add there.
    pub fn most_entries<'r>(&self, rules: impl Iterator<Item = &'r Rule>) -> usize {
        let injects =
            rules.flat_map(|rule| &rule.inject).filter(|it| it.pod_selector.matches_with(|key| self.label(key)));
        self.containers().count() * (1 + injects.map(Inject::entries).sum::<usize>())
    }

    /// Init containers, which include native sidecars, and then the others.
    pub(crate) fn containers(&self) -> impl Iterator<Item = (Place, &Container<'a>)> {
        let lists = [("initContainers", &self.spec.init_containers), ("containers", &self.spec.containers)];
        lists.into_iter().flat_map(|(list, containers)| {
            containers.iter().enumerate().map(move |(index, container)| (Place { list, index }, container))
        })
    }
}

/// Why a Pod is left alone, whatever the Shares say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Exemption {
    #[display("the Pod has the label {}={}", names::INJECT, names::DISABLED)]
    OptedOut,
    /// It stands for a kubelet's static Pod.
    #[display("it is a mirror Pod")]
    Mirror,
    #[display("the Pod has a system priority class")]
    SystemPriority,
}

/// Where a container stands. It prints as a JSON pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("/spec/{list}/{index}")]
pub struct Place {
    pub(crate) list: &'static str,
    pub(crate) index: usize,
}

/// Declares parts of a Pod, in which every field may be absent or null, as it may for Kubernetes.
macro_rules! parts {
    ($derives:meta; $($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[$derives]
        #[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
        pub(crate) struct $name<'a> {
            $($(#[$attribute])* #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
            pub $field: $type),*
        }
    )*};
}

fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

parts! {
    derive(Debug, Default, Deserialize);
    Metadata {
        labels: BTreeMap<Text<'a>, Text<'a>>,
        /// Left encoded: they can be large and full of escapes, and few are ours.
        annotations: BTreeMap<Text<'a>, &'a RawValue>,
        owner_references: Vec<IgnoredAny>,
    }
    Spec {
        priority_class_name: Text<'a>,
        image_pull_secrets: Vec<Named<'a>>,
        init_containers: Vec<Container<'a>>,
        containers: Vec<Container<'a>>,
        volumes: Vec<Volume<'a>>,
    }
    Container {
        name: Text<'a>,
        image: Text<'a>,
        env: Vec<Env<'a>>,
        env_from: Vec<EnvFrom<'a>>,
        volume_mounts: Vec<Mount<'a>>,
        volume_devices: Vec<Device<'a>>,
    }
    Device { device_path: Text<'a> }
}

// The entries of lists, which podshare also writes. Pods keep digests of their JSON, so the order of fields must stay.
parts! {
    derive(Debug, Default, PartialEq, Serialize, Deserialize);
    Env { name: Text<'a>, value: Text<'a>, value_from: Option<Box<ValueFrom<'a>>> }
    ValueFrom { config_map_key_ref: Option<KeyRef<'a>>, secret_key_ref: Option<KeyRef<'a>> }
    KeyRef { name: Text<'a>, key: Text<'a>, optional: bool }
    EnvFrom { prefix: Text<'a>, config_map_ref: Option<Named<'a>>, secret_ref: Option<Named<'a>> }
    Mount { name: Text<'a>, mount_path: Text<'a>, sub_path: Text<'a>, sub_path_expr: Text<'a>, read_only: bool }
    Volume {
        name: Text<'a>,
        config_map: Option<Named<'a>>,
        secret: Option<SecretVolume<'a>>,
        projected: Option<Projected<'a>>,
        image: Option<ImageVolume<'a>>,
        #[serde(rename = "downwardAPI", skip_serializing)]
        downward_api: Option<IgnoredAny>,
        host_path: Option<HostPath<'a>>,
        persistent_volume_claim: Option<Storage>,
        csi: Option<Storage>,
        nfs: Option<Storage>,
    }
    HostPath { r#type: Text<'a> }
    SecretVolume { secret_name: Text<'a> }
    Projected { sources: Vec<Projection<'a>> }
    Projection { config_map: Option<Named<'a>>, secret: Option<Named<'a>> }
    ImageVolume { reference: Text<'a> }
    Named { name: Text<'a>, optional: bool }
}

impl Env<'_> {
    /// The key that it reads, if it has this name and reads one.
    pub fn key_of(&self, name: &str) -> Option<&str> {
        let from = self.value_from.as_ref().filter(|_| *self.name == *name)?;
        Some(&from.config_map_key_ref.as_ref().or(from.secret_key_ref.as_ref())?.key)
    }
}

/// A volume source that can be read-only, whatever its mounts say.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Storage {
    pub read_only: Option<bool>,
}

/// A string, borrowed unless it has escapes. Null reads as empty, as it does for Kubernetes.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deref, From, Serialize)]
#[deref(forward)]
#[from(&'a str, String)]
pub(crate) struct Text<'a>(Cow<'a, str>);

impl<'a> Text<'a> {
    pub fn decode(value: &'a RawValue) -> Self {
        serde_json::from_str(value.get()).unwrap_or_default()
    }
}

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);
        Ok(Option::<Borrowed>::deserialize(deserializer)?.map_or_else(Self::default, |text| Self(text.0)))
    }
}
