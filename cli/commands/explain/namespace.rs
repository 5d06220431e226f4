//! `podshare explain namespace/NAME`: the Shares that reach it, and the copies that are left over there.

use std::collections::BTreeSet;

use anyhow::Result;
use podshare_api::{Kind, Namespace, Share};
use podshare_inject::{Found, ShareRules};
use podshare_plan::copy::{Goal, PruneRecord};

use super::{
    explanation::{Explanation, Got, Unwanted},
    pod,
    setting::Setting,
};
use crate::{
    cluster::{Cluster, Usage},
    model::{World, reasons},
};

const ON: &str = "Injection is on.";

impl Explanation {
    pub(super) async fn namespace(&mut self, cluster: &Cluster, name: &str) -> Result<()> {
        self.subject = format!("Namespace {name}");
        let setting = self.setting(cluster, name).await?;
        let Some((shares, namespace)) = setting.sight() else { return self.by_dry_run(cluster, &setting).await };
        let off = setting.injection_off();
        let is_on = off.is_none();
        self.notes.insert(0, off.unwrap_or(ON.into()));
        shares.iter().for_each(|share| self.share(share, &setting, namespace, is_on));
        for required in namespace.required_shares().filter(|_| is_on) {
            let is_served = self.shares.iter().any(|it| it.share == required && it.result == Got::Yes);
            let state = if is_served { "" } else { ", and are refused while it does not reach them" };
            self.notes.push(format!("Its Pods require Share {required}{state}."));
        }
        let mut world = setting.world.clone();
        cluster.load_shares(&mut world).await?;
        self.leftovers(cluster, &world, namespace, shares).await
    }

    /// Answers, for a user who may not see the Shares, from what a plain Pod would get and from the copies.
    async fn by_dry_run(&mut self, cluster: &Cluster, setting: &Setting) -> Result<()> {
        let next = self.next(cluster, setting, &setting.install.plain_pod(), None).await?;
        if let Some(pod) = &next.pod {
            self.notes.insert(0, ON.into());
            self.recorded(setting, pod, None);
        }
        // Of a copy that the Pod does not get, only its Share could tell whether it is still wanted here.
        let plain = if next.pod.is_some() { " into every Pod; it may be left over" } else { "" };
        setting.copies().for_each(|(share, copy)| self.answer(&share, Got::No, pod::unused(&copy, &next) + plain));
        Ok(())
    }

    fn share(&mut self, share: &Share, setting: &Setting, namespace: &Namespace, is_on: bool) {
        let (rule, world) = (ShareRules::new(share).get(namespace).clone(), &setting.world);
        let (injects, name) = (reasons::injects(rule.inject.as_ref()), &*namespace.name);
        let failure = share.status.iter().flat_map(|status| &status.failures).find(|it| it.namespace == name);
        let is_for_containers = is_on && rule.inject.as_ref().is_some_and(|inject| inject.is_for_containers());
        let found = world.find(&rule, name, &rule.copy_name);
        let skip = rule.skip(namespace, found).filter(|_| is_for_containers);
        let copy = format!("{} {}", rule.kind, rule.copy_name);
        let lack = setting.lack(&rule.share, rule.kind, &rule.copy_name, true);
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
            _ if let Some(why) = lack => (Got::Missing, format!("{copy}; {why}")),
            _ if injects.is_empty() => (Got::Yes, format!("{copy}, not injected")),
            _ if !is_on => (Got::No, format!("{copy} is copied, and not injected")),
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
