//! The patch for one Pod template.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use podshare_api::{Added, Digest, Injected, Phase, Share, StringMap, names};
use podshare_inject::{Additions, List, Rule, ShareRules, Skip, Verdict};
use podshare_plan::account::Account;
use podshare_runtime::Resource;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Install, Keys, Tracked},
    json::{items_at, text_at},
    model::{
        Admission, World, reasons,
        workload::{self, Accounts},
    },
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
    accounts: Accounts,
    keys: Keys,
}

/// What it takes for a template to do without the chosen Shares.
pub enum Need {
    Nothing,
    Patch(Value),
    /// No patch would be right, for this reason.
    Edit(&'static str),
}

impl Ejector {
    /// Reads that, to eject one Share or all.
    pub async fn new(cluster: Cluster, share: Option<&str>, within: Option<&str>) -> Result<Self> {
        let install = Install::find(&cluster).await?;
        ensure!(
            install.is_absent || !install.webhook.is_null(),
            "you may not get the MutatingWebhookConfiguration podshare, which says where injection is on"
        );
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
        let chosen: BTreeSet<_> = match share {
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
        let accounts = cluster.accounts(within).await?;
        for share in shares.iter().filter(|it| it.metadata.name.as_ref().is_some_and(|name| chosen.contains(name))) {
            if world.targets(&share.spec.targets).any(|it| within.is_none_or(|name| *it.name == *name)) {
                caution(share);
            }
        }
        Ok(Self { cluster, install, world, shares, chosen, accounts, keys: Keys::default() })
    }

    /// What the webhook would make of a Pod, if injection is on for it.
    fn admit(&self, pod: &Value) -> Result<Option<Admission>> {
        let labels = Option::<StringMap>::deserialize(&pod["metadata"]["labels"])?.unwrap_or_default().into();
        let namespace = self.world.namespaces.get(text_at(pod, "/metadata/namespace")).filter(|it| {
            reasons::injection_off(&self.world.scope, it).or(self.install.passes_over_pod(&labels)).is_none()
        });
        let account = workload::find_account(&self.accounts, pod);
        namespace.map(|namespace| self.world.admit(&self.shares, namespace, pod.clone(), account)).transpose()
    }

    /// Whether a chosen Share would add something to the successor of a running Pod, or has added something to this one
    /// and would be skipped for now.
    pub fn is_needed_by(&self, pod: &Value) -> Result<bool> {
        let Some(Admission { additions, verdicts, .. }) = self.admit(pod)? else { return Ok(false) };
        let added = workload::record::<Added>(pod, names::ADDED).unwrap_or_default();
        Ok(additions.values().flatten().any(|it| self.chosen.contains(&it.share))
            || self.skipped(&verdicts).any(|(share, _)| added.contains_key(share)))
    }

    /// The chosen Shares that a Pod skips, and why.
    fn skipped<'a>(&self, verdicts: &'a [(Rule, Verdict)]) -> impl Iterator<Item = (&'a str, &'a Skip)> {
        verdicts.iter().filter_map(|(rule, verdict)| match verdict {
            Verdict::Skipped { why, .. } if self.chosen.contains(&rule.share) => Some((&*rule.share, why)),
            _ => None,
        })
    }

    /// Whether a Pod uses a chosen Share, and has no record of which entries were added.
    pub fn may_be_needed_by(&self, pod: &Value) -> bool {
        workload::record::<Added>(pod, names::ADDED).is_none() && self.is_recorded_in(pod)
    }

    fn is_recorded_in(&self, pod: &Value) -> bool {
        let uses = workload::record::<Injected>(pod, names::INJECTED_SHARES).unwrap_or_default();
        uses.keys().any(|share| self.chosen.contains(share))
    }

    /// What the template that makes this Pod needs.
    pub async fn need(&mut self, template: &Value, subject: &str) -> Result<Need> {
        let account = workload::find_account(&self.accounts, template);
        let inherits_entry = workload::inherited(template, account).values().any(|share| self.chosen.contains(share));
        // A Pod that names one pull secret inherits none, so the patch must name those that it inherits today.
        let pod =
            workload::with_pull_secrets(template.clone(), &account.cloned().map(Account::from).unwrap_or_default());
        let (mut additions, verdicts) = self.admit(&pod)?.map(|it| (it.additions, it.verdicts)).unwrap_or_default();
        for (share, why) in self.skipped(&verdicts) {
            output::warn(format!("no patch gives {subject} what it skips of Share {share}: {why}"));
        }
        self.narrow(&mut additions, text_at(template, "/metadata/namespace"), subject).await?;
        if additions.is_empty() && !inherits_entry {
            return Ok(Need::Nothing);
        }
        if self.is_recorded_in(template) {
            return Ok(Need::Edit(
                "its template was copied from a Pod; take podshare's entries and annotations out of it",
            ));
        }
        if ["/spec/initContainers", "/spec/containers"].iter().flat_map(|it| items_at(&pod, it)).any(rests_on_repeats) {
            return Ok(Need::Edit("a container sets one variable twice, which a patch would reorder; set it once"));
        }
        let repeated = additions.keys().flat_map(|list| items_at(&pod, &list.to_string()));
        let is_hashed = |name: &String| name.rsplit('-').next().is_some_and(|end| end.parse::<Digest>().is_ok());
        for name in repeated.filter_map(|entry| Some(Keys::object("", entry)?.name)).filter(is_hashed) {
            output::warn(format!(
                "the patch of {subject} names {name}; in a kustomization, take the hash off that name"
            ));
        }
        let mut spec = podshare_inject::eject(&pod, &additions);
        if inherits_entry && !additions.contains_key(&List::PullSecrets) {
            spec["imagePullSecrets"] = pod["spec"]["imagePullSecrets"].clone();
        }
        Ok(Need::Patch(json!({"spec": spec})))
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

/// Warns of what a Share does that its patches would fix in place, or not cover.
fn caution(share: &Share) {
    let (name, rollout) =
        (share.metadata.name.as_deref().unwrap_or_default(), share.status.iter().flat_map(|it| &it.rollout));
    let is_open = |phase: &Phase| share.spec.inject.is_some() && !matches!(phase, Phase::Complete | Phase::RolledBack);
    for phase in rollout.map(|it| it.phase).filter(is_open) {
        output::warn(format!("the rollout of Share {name} is {phase}, and no undo reaches what a patch has fixed"));
    }
    if !share.spec.service_accounts.is_empty() {
        output::warn(format!(
            "ServiceAccounts keep their entry of Share {name} after an uninstall, but not its deletion"
        ));
    }
}

/// Whether a container's variables may depend on where two of one name stand. A patch merges those, or moves one.
fn rests_on_repeats(container: &Value) -> bool {
    let env = items_at(container, "/env");
    env.iter().any(|it| text_at(it, "/value").contains("$("))
        && BTreeSet::from_iter(env.iter().map(|it| text_at(it, "/name"))).len() < env.len()
}
