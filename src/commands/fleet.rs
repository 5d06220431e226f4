//! What a FleetShare comes to in one member cluster.

use std::collections::BTreeMap;

use anyhow::Result;
use podshare_api::{
    Content, FleetShareSpec, Kind, Labels, Layer, Object, ObjectRef, Recipe, Share, StringMap, Subject, Template,
};
use podshare_runtime::{ApiError, Resource};

use crate::cluster::{Cluster, Install};

/// The member that `preview` shows a FleetShare for.
#[derive(clap::Args)]
pub struct MemberFlags {
    /// For a FleetShare: the name of the member cluster
    #[arg(long, value_name = "NAME", default_value = "example")]
    pub cluster: String,

    /// Its labels [default: the matchLabels of clusterSelector]
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    cluster_labels: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE")
}

impl MemberFlags {
    /// Whether the user gave labels.
    pub fn has_labels(&self) -> bool {
        !self.cluster_labels.is_empty()
    }

    /// The labels of the member.
    pub fn labels(&self, spec: &FleetShareSpec) -> Labels {
        match &spec.cluster_selector {
            Some(selector) if self.cluster_labels.is_empty() => selector.match_labels.clone().into(),
            _ => self.cluster_labels.iter().cloned().collect::<StringMap>().into(),
        }
    }
}

/// The Share that a member gets, and its content.
pub fn member(
    name: &str,
    spec: &FleetShareSpec,
    cluster: Subject<'_>,
    read: impl Fn(&ObjectRef) -> Option<Content>,
) -> Result<(Share, Recipe)> {
    let mut recipe = Recipe::for_fleet(spec, read)?;
    recipe.base = Layer::apply(&recipe.cluster_layers, Template::CLUSTER, recipe.base, cluster)?;
    let mut share = Share::new(name, spec.share.clone());
    for value in share.spec.copy.labels.values_mut() {
        *value = Template::parse(value, Template::CLUSTER)?.render(cluster)?;
    }
    Ok((share, recipe))
}

/// The labels of each cluster that is registered on the hub, by name.
pub async fn registered(cluster: &Cluster, install: &Install) -> Result<BTreeMap<String, Labels>, ApiError> {
    let mut found = BTreeMap::new();
    for selector in ["argocd.argoproj.io/secret-type=cluster", "podshare.dev/cluster=true"] {
        for secret in
            cluster.list::<Object>(Resource::SECRET.within(&install.cluster_namespace).labels(selector)).await?
        {
            let named = Content::stored(Kind::Secret, &secret).entries.get("name").map(|name| name.bytes());
            let name = named.and_then(|name| String::from_utf8(name).ok()).or(secret.metadata.name);
            found.insert(name.unwrap_or_default(), secret.metadata.labels.unwrap_or_default().into());
        }
    }
    Ok(found)
}
