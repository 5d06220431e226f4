//! What a Share adds to Pods.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Selector, is_default, schema};

/// What new Pods get. It needs one of imagePullSecret, envFrom and volume.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::inject)]
pub struct Inject {
    /// Appends the copy to the Pod's imagePullSecrets. {} means every Pod.
    pub image_pull_secret: Option<PullSecret>,
    /// Puts the copy before each container's own envFrom entries. {} will do.
    pub env_from: Option<EnvFrom>,
    /// Mounts the copy, read-only, in each container.
    pub volume: Option<Volume>,
    /// Only Pods with these labels. Default: all.
    pub pod_selector: Selector,
    /// Containers to leave alone, by name.
    pub skip_containers: Vec<String>,
    /// Orders Shares, ascending and then by name. For a variable that several set, the last wins.
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: i32,
}

impl Inject {
    /// Whether it has an `envFrom` or a `volume`, and so gives containers content that can go out of date.
    pub fn is_for_containers(&self) -> bool {
        self.env_from.is_some() || self.volume.is_some()
    }
}

/// A pull secret to inject.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullSecret {
    /// Only Pods with an image from one of these hosts; nginx is from docker.io. Default: every Pod.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = schema::registries)]
    pub registries: Vec<String>,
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

/// A volume to inject.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// Where to mount it. It is left out of a container whose other mounts are in the way.
    #[schemars(transform = schema::mount_path)]
    pub mount_path: String,
    /// Mounts this one key as a file.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = schema::sub_path)]
    pub sub_path: String,
}
