//! The patch for one Pod template.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{Added, Injected, Share, StringMap, names};
use podshare_inject::{Additions, List, ShareRules};
use podshare_plan::account::Account;
use podshare_runtime::Resource;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Install, Keys, Tracked},
    json::text_at,
    model::{World, reasons, workload},
    output,
};

/// What bears on the Pods of a cluster, or of one namespace.
pub struct Ejector {
    pub cluster: Cluster,
    install: Install,
    world: World,
    /// Every Share, since each bears on what the others can add.
    shares: Vec<Share>,
    /// The names of those to eject.
    chosen: BTreeSet<String>,
    /// By namespace and name.
    accounts: BTreeMap<(String, String), ServiceAccount>,
    keys: Keys,
}

impl Ejector {
    /// Reads that, to eject one Share or all.
    pub async fn new(cluster: Cluster, share: Option<&str>, within: Option<&str>) -> Result<Self> {
        let install = Install::find(&cluster).await?;
        if install.is_absent {
            output::warn(
                "podshare's webhook is not installed; this shows what it would inject with the chart's defaults",
            );
        }
        let mut world = cluster.world(&install).await?;
        if let Some(name) = within {
            world.namespaces.get(name).with_context(|| format!("there is no namespace {name}"))?;
        }
        let mut shares: Vec<Share> = cluster.list(Resource::SHARE.all()).await?;
        shares.retain(|share| share.metadata.deletion_timestamp.is_none());
        let chosen = match share {
            Some(argument) => {
                let share = Tracked::one(&cluster, argument).await?.share();
                share
                    .context("a FleetShare injects nothing itself; eject its Share in each member")?
                    .metadata
                    .name
                    .into_iter()
                    .collect()
            }
            None => shares.iter().flat_map(|share| share.metadata.name.clone()).collect(),
        };
        let mut copies = BTreeSet::new();
        for share in &shares {
            let rules = ShareRules::new(share);
            copies.extend(rules.all().filter(|it| it.inject.is_some()).map(|it| (it.kind, it.copy_name.clone())));
        }
        // No version is loaded, so the references are to the plain copies.
        for (kind, name) in copies {
            cluster
                .load(&mut world, kind, Resource::from(kind).all().within(within).name(&name).metadata_only())
                .await?;
        }
        let keyed = |it: ServiceAccount| {
            ([&it.metadata.namespace, &it.metadata.name].map(|part| part.clone().unwrap_or_default()).into(), it)
        };
        let accounts = cluster.client.list(&Resource::SERVICE_ACCOUNT.all().within(within), keyed).await?;
        Ok(Self {
            cluster,
            install,
            world,
            shares,
            chosen,
            accounts: accounts.into_iter().collect(),
            keys: Keys::default(),
        })
    }

    /// Whether a Pod's record says that a chosen Share added something. Without `added`, any use may be an addition.
    pub fn has_given(&self, pod: &Value) -> bool {
        match workload::record::<Added>(pod, names::ADDED) {
            Some(added) => added.keys().any(|share| self.chosen.contains(share)),
            None => workload::record::<Injected>(pod, names::INJECTED_SHARES)
                .iter()
                .flatten()
                .any(|(share, _)| self.chosen.contains(share)),
        }
    }

    /// The patch for the template that makes this Pod, if that needs one.
    pub async fn patch(&mut self, template: &Value, subject: &str) -> Result<Option<Value>> {
        let name = text_at(template, "/metadata/namespace");
        let Some(namespace) = self.world.namespaces.get(name).filter(|it| !it.terminating) else { return Ok(None) };
        let account = self.accounts.get(&(name.to_owned(), workload::account_of(template).to_owned()));
        let listed = account.cloned().map(Account::from).unwrap_or_default();
        // A Pod that names one pull secret inherits none, so the patch must name those that it inherits today.
        let mut pod = workload::with_pull_secrets(template.clone(), &listed);
        let inherits_entry = pod != *template && self.chosen.iter().any(|share| listed.is_marked_by(share));
        // A template that was made from a Pod has that Pod's record, by which the webhook would take entries off again.
        let record = pod["metadata"]["annotations"].as_object_mut().and_then(|all| all.remove(names::ADDED));

        let labels = Option::<StringMap>::deserialize(&pod["metadata"]["labels"])?.unwrap_or_default().into();
        let mut additions = Additions::new();
        if reasons::injection_off(&self.world.scope, namespace).or(self.install.passes_over_pod(&labels)).is_none() {
            additions = self.world.admit(&self.shares, namespace, pod.clone(), account)?.additions;
        }
        self.narrow(&mut additions, name, subject).await?;

        let mut patch = json!({"spec": podshare_inject::eject(&pod, &additions)});
        if inherits_entry && !additions.contains_key(&List::PullSecrets) {
            patch["spec"]["imagePullSecrets"] = listed.references().into();
        }
        if record.is_some_and(|_| self.has_given(template)) {
            patch["metadata"] = json!({"annotations": {names::ADDED: null}});
        }
        Ok(Some(patch).filter(|patch| *patch != json!({"spec": {}})))
    }

    /// Keeps the entries of the chosen Shares. An ejected `envFrom` entry comes to win over every injected one, so a
    /// later entry that overrides one of its variables today is kept too.
    async fn narrow(&mut self, additions: &mut Additions, namespace: &str, subject: &str) -> Result<()> {
        for (list, entries) in additions.iter_mut() {
            let is_mixed = entries.iter().any(|it| self.chosen.contains(&it.share))
                && entries.iter().any(|it| !self.chosen.contains(&it.share));
            // The variables of the entries that are kept so far; `None` for an object that cannot be read.
            let mut kept: Vec<Option<BTreeSet<String>>> = Vec::new();
            for addition in std::mem::take(entries) {
                let mut is_kept = self.chosen.contains(&addition.share);
                if let Some(object) =
                    Keys::object(namespace, &addition.entry).filter(|_| is_mixed && matches!(list, List::EnvFrom(_)))
                {
                    let own = self.keys.variables(&self.cluster, object, &addition.entry).await?.ok();
                    let overlaps =
                        |other: &Option<_>| own.as_ref().zip(other.as_ref()).is_none_or(|(a, b)| !a.is_disjoint(b));
                    if !is_kept && kept.iter().any(overlaps) {
                        output::warn(format!(
                            "{subject} gets Share {} too, whose variables must go on winning",
                            addition.share
                        ));
                        is_kept = true;
                    }
                    kept.extend(is_kept.then_some(own));
                }
                entries.extend(is_kept.then_some(addition));
            }
        }
        additions.retain(|_, entries| !entries.is_empty());
        Ok(())
    }
}
