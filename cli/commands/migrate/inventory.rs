//! What a migration starts from, as read from a cluster or from files.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use podshare_api::{Kind, Namespace, Object, ObjectRef, Scope, Share, ShareSpec, Targets};
use podshare_runtime::{Query, Resource};
use serde_json::Value;

use super::{Notes, distribution, reflector};
use crate::{
    cluster::{Cluster, Install},
    input::manifests::Manifests,
    json::text_at,
    model, output,
};

/// The other tool's objects, and what stands around them.
#[derive(Default)]
pub struct Inventory {
    /// Whether it is of a cluster. What files do not show may still exist.
    pub is_live: bool,
    pub scope: Scope,
    /// The syncer's `--require-shareable`.
    pub requires_shareable: bool,
    pub namespaces: BTreeMap<String, Namespace>,
    /// Of a cluster, those that have the name of a source or of a copy.
    pub objects: BTreeMap<ObjectRef, Object>,
    pub shares: BTreeMap<String, ShareSpec>,
    pub distributions: Vec<Distribution>,
}

/// A ResourceDistribution of either API version.
pub struct Distribution {
    pub object: Value,
    /// What an error about it starts with: `FILE:LINE: `, if it was read from a file.
    pub place: String,
}

impl Inventory {
    /// What some files hold.
    pub fn of_files(mut manifests: Manifests, notes: &mut Notes) -> Self {
        notes.warnings.push(
            "only these files were read, so a Share may adopt an identical object that is a namespace's own, or have \
             the name of another Share; leave out -f to check against the cluster"
                .into(),
        );
        manifests.skipped.remove(distribution::KIND);
        if !manifests.skipped.is_empty() {
            let kinds = output::some_of(&manifests.skipped);
            notes
                .warnings
                .push(format!("skipped {kinds}; a Secret that one of them makes is seen only in the cluster"));
        }
        let distributions = manifests.distributions.into_iter();
        Self {
            namespaces: by_name(manifests.namespaces),
            objects: manifests.objects,
            shares: specs(manifests.shares.iter().filter_map(|it| it.object.share())),
            distributions: distributions
                .map(|it| Distribution { place: it.place("") + ": ", object: it.value })
                .collect(),
            ..Self::default()
        }
    }

    /// A cluster's objects that have Reflector's annotations, and their namesakes.
    pub async fn of_reflector(cluster: &Cluster) -> Result<Self> {
        let mut inventory = Self::of_cluster(cluster).await?;
        for kind in Kind::ALL {
            // Annotations cannot be selected by. Reading the metadata first leaves other Secrets' values unread.
            let annotated = |it: Object| reflector::is_annotated(&it).then_some(it.metadata.name).flatten();
            let names = cluster.client.list(&Resource::from(kind).all().metadata_only(), annotated).await?;
            for name in BTreeSet::from_iter(names.into_iter().flatten()) {
                inventory.load(cluster, kind, &name).await?;
            }
        }
        Ok(inventory)
    }

    /// A cluster's ResourceDistributions, and the objects that have the name of a copy or of a source-to-be.
    pub async fn of_distributions(cluster: &Cluster) -> Result<Self> {
        let mut inventory = Self::of_cluster(cluster).await?;
        let objects = list_distributions(cluster).await?;
        inventory.distributions = objects.into_iter().map(|object| Distribution { object, place: "".into() }).collect();
        let mut wanted = BTreeSet::new();
        for Distribution { object, .. } in &inventory.distributions {
            let name = text_at(object, "/spec/resource/metadata/name").to_owned();
            if text_at(object, "/spec/resource/kind") == "Secret" {
                let source = distribution::source_name(text_at(object, "/metadata/name"), &inventory);
                wanted.extend([(Kind::Secret, name), (Kind::Secret, source)]);
            } else {
                wanted.insert((Kind::ConfigMap, name));
            }
        }
        for (kind, name) in wanted {
            inventory.load(cluster, kind, &name).await?;
        }
        Ok(inventory)
    }

    async fn of_cluster(cluster: &Cluster) -> Result<Self> {
        let install = Install::find(cluster).await?;
        Ok(Self {
            is_live: true,
            scope: install.scope,
            requires_shareable: install.requires_shareable,
            namespaces: by_name(cluster.list(Resource::NAMESPACE.all().metadata_only()).await?),
            // podshare need not be installed yet.
            shares: specs(list_if_served(cluster, Resource::SHARE.all()).await?.unwrap_or_default()),
            ..Self::default()
        })
    }

    async fn load(&mut self, cluster: &Cluster, kind: Kind, name: &str) -> Result<()> {
        let placed =
            |it: Object| (ObjectRef::new(kind, it.metadata.namespace.as_deref().unwrap_or_default(), name), it);
        self.objects.extend(cluster.client.list(&Resource::from(kind).all().name(name), placed).await?);
        Ok(())
    }

    /// The objects of one kind and name, in any namespace.
    pub fn named(&self, kind: Kind, name: &str) -> impl Iterator<Item = (&ObjectRef, &Object)> {
        self.objects.iter().filter(move |(at, _)| at.kind == kind && at.name == name)
    }

    /// Whether `targets` select a namespace; `None` if that depends on labels that the files do not show.
    pub fn selects(&self, targets: &Targets, name: &str) -> Option<bool> {
        if let Some(namespace) = self.namespaces.get(name) {
            return Some(targets.selects(namespace, &self.scope));
        }
        let by_name = Targets { namespace_label_selector: Default::default(), ..targets.clone() };
        let is_selected = by_name.selects(&model::namespace(name, Default::default()), &self.scope);
        (is_selected || by_name == *targets || targets.excluded_namespaces.contains(name)).then_some(is_selected)
    }
}

fn by_name(namespaces: Vec<Namespace>) -> BTreeMap<String, Namespace> {
    namespaces.into_iter().map(|it| (it.name.to_string(), it)).collect()
}

fn specs(shares: impl IntoIterator<Item = Share>) -> BTreeMap<String, ShareSpec> {
    shares.into_iter().map(|it| (it.metadata.name.unwrap_or_default(), it.spec)).collect()
}

async fn list_distributions(cluster: &Cluster) -> Result<Vec<Value>> {
    for version in distribution::VERSIONS {
        let query = Resource::new(version, distribution::KIND, "resourcedistributions").all();
        if let Some(objects) = list_if_served(cluster, query).await? {
            return Ok(objects);
        }
    }
    bail!("this cluster has no kind ResourceDistribution; choose another with --context, or give files with -f")
}

async fn list_if_served<T: serde::de::DeserializeOwned + Send>(
    cluster: &Cluster,
    query: Query,
) -> Result<Option<Vec<T>>> {
    match cluster.list(query).await {
        Err(error) if error.is_not_found() => Ok(None),
        listed => Ok(Some(listed?)),
    }
}

#[cfg(test)]
impl Inventory {
    /// A cluster with these namespaces, each `NAME` or `NAME:KEY=VALUE`, and these Secrets, Shares and
    /// ResourceDistributions.
    pub fn example(namespaces: &[&str], objects: &[Value]) -> Self {
        let namespace = |text: &&str| {
            let (name, label) = text.split_once(':').unwrap_or((text, ""));
            model::namespace(name, label.split_once('=').map(|(k, v)| (k.into(), v.into())).into_iter().collect())
        };
        let of_kind = |kind: &'static str| objects.iter().filter(move |it| it["kind"] == kind).cloned();
        let secret = |it: Value| {
            let at = ObjectRef::new(Kind::Secret, text_at(&it, "/metadata/namespace"), text_at(&it, "/metadata/name"));
            (at, serde_json::from_value(it).unwrap())
        };
        Self {
            is_live: true,
            namespaces: by_name(namespaces.iter().map(namespace).collect()),
            objects: of_kind("Secret").map(secret).collect(),
            shares: specs(of_kind("Share").map(|it| serde_json::from_value(it).unwrap())),
            distributions: of_kind(distribution::KIND)
                .map(|object| Distribution { object, place: "".into() })
                .collect(),
            ..Self::default()
        }
    }
}
