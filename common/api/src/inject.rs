//! What a Share adds to Pods.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{InjectPart, Selector, is_default, schema};

/// What new Pods get. It needs one of imagePullSecret, env, envFrom, volume and volumeMounts.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::inject)]
pub struct Inject {
    /// Appends the copy to the Pod's imagePullSecrets. {} means every Pod.
    pub image_pull_secret: Option<PullSecret>,
    /// Puts variables before each container's own env, which wins.
    #[schemars(transform = schema::env)]
    pub env: Vec<EnvVar>,
    /// Puts the copy before each container's own envFrom entries. {} will do.
    pub env_from: Option<EnvFrom>,
    /// Mounts the copy, read-only, in each container.
    pub volume: Option<VolumeMount>,
    /// The same at several paths, from one volume.
    #[schemars(transform = schema::volume_mounts)]
    pub volume_mounts: Vec<VolumeMount>,
    /// Only Pods with these labels. Default: all.
    pub pod_selector: Selector,
    /// Containers to leave alone, by name.
    pub skip_containers: Vec<String>,
    /// Orders Shares, ascending and then by name. For a variable that several set, the last wins.
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: i32,
}

impl Inject {
    /// The most entries that it adds to one container.
    pub fn entries(&self) -> usize {
        self.env.len() + self.env_from.iter().len() + self.mounts().count()
    }

    /// Whether it gives containers variables or files, which can go out of date.
    pub fn is_for_containers(&self) -> bool {
        !self.env.is_empty() || self.env_from.is_some() || self.mounts().next().is_some()
    }

    /// The keys that its variables and mounts name.
    pub fn keys(&self) -> impl Iterator<Item = (InjectPart, &str)> {
        let env = self.env.iter().filter_map(|variable| Some((InjectPart::Env, variable.key.as_deref()?)));
        env.chain(self.mounts().filter(|it| !it.sub_path.is_empty()).map(|it| (InjectPart::Volume, &*it.sub_path)))
    }

    /// Whether a variable or mount names this key.
    pub fn names_key(&self, key: &str) -> bool {
        self.keys().any(|(_, named)| named == key)
    }

    /// `volume`, and then `volumeMounts`.
    pub fn mounts(&self) -> impl Iterator<Item = &VolumeMount> {
        self.volume.iter().chain(&self.volume_mounts)
    }
}

/// A pull secret to inject.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullSecret {
    /// Only Pods with an image from one of these hosts; * matches within one part, and nginx is from docker.io. Default: every Pod.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = schema::registries)]
    pub registries: Vec<String>,
}

/// One environment variable to inject.
#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EnvVar {
    /// The variable's name.
    #[schemars(transform = schema::env_name)]
    pub name: String,
    /// Its value, as written: $(NAME) is not expanded. Whoever may read a Pod sees it. Give this or key.
    #[schemars(transform = schema::env_value)]
    pub value: Option<String>,
    /// The key of the copy that holds its value. Give this or value.
    #[schemars(transform = schema::data_key)]
    pub key: Option<String>,
}

/// Environment variables to inject.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EnvFrom {
    /// Goes before each variable's name.
    #[schemars(transform = schema::env_prefix)]
    pub prefix: String,
    /// Lets containers start while the copy is missing.
    pub optional: bool,
}

/// A mount to inject.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeMount {
    /// Where to mount it. It is left out of a container whose other mounts are in the way.
    #[schemars(transform = schema::mount_path)]
    pub mount_path: String,
    /// Mounts this one key as a file.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = schema::sub_path)]
    pub sub_path: String,
}
