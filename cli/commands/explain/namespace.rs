//! `podshare explain namespace/NAME`: the Shares that reach it, and the copies that are left over there.

use std::collections::BTreeSet;

use anyhow::Result;
use podshare_api::{Kind, Namespace, Share};
use podshare_inject::{Found, ShareRules};
use podshare_plan::copy::{Goal, PruneRecord};

use super::explanation::{Explanation, Got, Setting, Unwanted};
use crate::{
    cluster::{Cluster, Usage},
    model::{World, reasons},
};

impl Explanation {
    pub(super) async fn namespace(&mut self, cluster: &Cluster, name: &str) -> Result<()> {
        self.subject = format!("Namespace {name}");
        let Setting { install, mut world, namespace, shares } = self.setting(cluster, name).await?;
        let is_on = namespace.as_ref().is_some_and(|namespace| install.passes_over(namespace).is_none());
        if is_on {
            self.notes.insert(0, "Injection is on.".into());
        }
        let Some((namespace, shares)) = namespace.zip(shares) else {
            for copy in Kind::ALL.into_iter().flat_map(|kind| world.seen(kind, name)) {
                if let Some(share) = &copy.shape.share {
                    self.answer(share, Got::Yes, format!("{} {}", copy.kind, copy.name));
                }
            }
            return Ok(());
        };
        shares.iter().for_each(|share| self.share(share, &world, &namespace, is_on));
        for required in namespace.required_shares().filter(|_| is_on) {
            let is_served = self.shares.iter().any(|it| it.share == required && it.result == Got::Yes);
            let state = if is_served { "" } else { ", and are refused while it does not reach them" };
            self.notes.push(format!("Its Pods require Share {required}{state}."));
        }
        cluster.load_shares(&mut world).await?;
        self.leftovers(cluster, &world, &namespace, &shares).await
    }

    fn share(&mut self, share: &Share, world: &World, namespace: &Namespace, is_on: bool) {
        let rule = ShareRules::new(share).get(namespace).clone();
        let (injects, name) = (reasons::injects(rule.inject.as_ref()), &*namespace.name);
        let failure = share.status.iter().flat_map(|status| &status.failures).find(|it| it.namespace == name);
        let is_for_containers = is_on && rule.inject.as_ref().is_some_and(|inject| inject.is_for_containers());
        let found = world.find(&rule, name, &rule.copy_name);
        let skip = rule.skip(namespace, found).filter(|_| is_for_containers);
        let copy = format!("{} {}", rule.kind, rule.copy_name);
        let (result, detail) = match (reasons::no_target(&share.spec.targets, &world.scope, namespace), failure, skip) {
            (Some(why), ..) => (Got::No, why),
            (_, Some(failure), skip) => {
                let pods = if skip.is_some() { "; new Pods skip it" } else { "" };
                (Got::Missing, format!("{}: {}{pods}", failure.reason, failure.message))
            }
            _ if rule.has_no_revision && !matches!(found, Found::Copy(_)) => {
                (Got::Missing, format!("it has no content; see podshare status {}", rule.share))
            }
            (.., Some(why)) => (Got::Missing, format!("new Pods skip it: {why}")),
            _ if injects.is_empty() => (Got::Yes, format!("{copy}, not injected")),
            _ => (Got::Yes, format!("{copy}, for Pods as {injects}")),
        };
        self.answer(&rule.share, result, detail);
    }

    async fn leftovers(
        &mut self,
        cluster: &Cluster,
        world: &World,
        namespace: &Namespace,
        shares: &[Share],
    ) -> Result<()> {
        let seen = Kind::ALL.map(|kind| world.seen(kind, &namespace.name)).concat();
        let mut unwanted = Vec::new();
        for share in seen.iter().filter_map(|copy| copy.shape.share.as_ref()).collect::<BTreeSet<_>>() {
            let missing = Goal::deleted(PruneRecord { share: share.clone(), ..PruneRecord::default() });
            let mut goal = world.index.goal(share).or(world.index.deleted(share)).unwrap_or(&missing).clone();
            if let Some(live) = shares.iter().find(|it| it.metadata.name.as_ref() == Some(share)) {
                let rule = ShareRules::new(live).get(namespace).clone();
                (goal.name, goal.versioned) = (rule.copy_name.clone(), rule.versioned);
            }
            let copies = goal.unwanted(namespace, &seen, &world.index);
            unwanted.extend(copies.into_iter().map(|(copy, disposal)| (share, copy, disposal)));
        }
        if unwanted.is_empty() {
            return Ok(());
        }
        let usage = Usage::read(cluster, &world.scope, Some(&namespace.name)).await?;
        self.notes.extend(usage.caveat().map(|caveat| format!("For the unwanted copies, {caveat}.")));
        for (share, copy, disposal) in unwanted {
            let reason = match (usage.keeps(&namespace.name, copy, &disposal), world.index.contains(share)) {
                (Some(reason), true) => reason,
                (Some(reason), false) => format!("its Share is gone, and {reason}"),
                (None, false) if world.index.deleted(share).is_none() => {
                    "its Share is gone, and nothing uses it; it stays unless podshare has a record of the deletion"
                        .into()
                }
                (None, _) => "nothing uses it, so it is about to go".into(),
            };
            let (kind, name) = (copy.kind, copy.name.to_string());
            let delete = format!("kubectl delete {} {name} -n {}", kind.to_string().to_lowercase(), namespace.name);
            self.unwanted.push(Unwanted { share: share.clone(), kind, name, reason, delete });
        }
        Ok(())
    }
}
