//! The flags that say what Pods get.

use podshare_api::{EnvFrom, EnvVar, Inject, PullSecret, Selector, VolumeMount};

use super::value::{key_value, renamed};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("for_containers").args(["env_from", "env", "env_key", "mount"]).multiple(true))]
#[command(group = clap::ArgGroup::new("injects").args(["env_from", "env", "env_key", "mount", "pull_secret"]).multiple(true))]
pub struct Injection {
    /// Give containers the keys as variables
    #[arg(long)]
    env_from: bool,

    /// Put this before each variable's name
    #[arg(long, value_name = "PREFIX", requires = "env_from")]
    env_prefix: Option<String>,

    /// Give containers a variable with a fixed value, which is no secret; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_value)]
    env: Vec<(String, String)>,

    /// Give containers one key as a variable, under its own name or NAME
    #[arg(long, value_name = "[NAME=]KEY", value_delimiter = ',', value_parser = renamed)]
    env_key: Vec<(Option<String>, String)>,

    /// Add the Secret to imagePullSecrets
    #[arg(long)]
    pull_secret: bool,

    /// Add it only for images from these hosts; * matches within one part
    #[arg(long, value_name = "HOSTS", value_delimiter = ',', requires = "pull_secret")]
    registries: Vec<String>,

    /// List the Secret in the imagePullSecrets of these ServiceAccounts; * is a wildcard
    #[arg(long, value_name = "NAMES", value_delimiter = ',', aliases = ["service-account", "serviceaccount"])]
    pub service_accounts: Vec<String>,

    /// Mount the keys as files in this folder, or KEY as this file; may be repeated
    #[arg(long, value_name = "[KEY=]PATH")]
    mount: Vec<String>,

    /// The KEY of each --mount that names none
    #[arg(long, value_name = "KEY", requires = "mount")]
    sub_path: Option<String>,

    /// Inject only into Pods with these labels
    #[arg(long, value_name = "SELECTOR", requires = "injects")]
    pod_selector: Option<Selector>,

    /// Leave these containers alone
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "for_containers")]
    skip_containers: Vec<String>,

    /// Of the Shares that set one variable, the highest wins [default: 0]
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true, requires = "injects")]
    priority: Option<i32>,
}

impl Injection {
    /// The spec's `inject`.
    pub fn spec(self) -> Option<Inject> {
        let mount = |text: &String| {
            // A path may hold '=', and no key holds '/'.
            let keyed = text.split_once('=').filter(|(key, _)| !key.contains('/'));
            let (key, path) = keyed.unwrap_or((self.sub_path.as_deref().unwrap_or_default(), text));
            VolumeMount { mount_path: path.into(), sub_path: key.into() }
        };
        let mut mounts: Vec<_> = self.mount.iter().map(mount).collect();
        let fixed = self.env.into_iter().map(|(name, value)| EnvVar { name, value: Some(value), key: None });
        let of_key = |(name, key): (Option<_>, String)| EnvVar {
            name: name.unwrap_or(key.clone()),
            value: None,
            key: Some(key),
        };
        let inject = Inject {
            image_pull_secret: self.pull_secret.then_some(PullSecret { registries: self.registries }),
            env: fixed.chain(self.env_key.into_iter().map(of_key)).collect(),
            env_from: self.env_from.then_some(EnvFrom { prefix: self.env_prefix.unwrap_or_default(), optional: false }),
            volume: if mounts.len() == 1 { mounts.pop() } else { None },
            volume_mounts: mounts,
            pod_selector: self.pod_selector.unwrap_or_default(),
            skip_containers: self.skip_containers,
            priority: self.priority.unwrap_or_default(),
        };
        (inject != Inject::default()).then_some(inject)
    }
}
