//! The plan for deleting a Share: which copies go, which stay, and whose next Pods lose it.

use std::collections::BTreeSet;

use anyhow::Result;
use podshare_api::{Namespace, ObjectRef, Share, names};
use podshare_inject::Pod;
use podshare_plan::{
    consumer,
    copy::{Goal, PruneRecord, ReadBy},
};
use serde::Deserialize;

use super::{Edit, Plan, Planner, Workload};
use crate::{
    cluster::{Tracked, Usage},
    model::{
        Action, Change, Outcome, State,
        workload::{self, Accounts},
    },
    output,
};

impl Planner {
    /// Plans the deletion of the Share or FleetShare that `argument` names.
    pub(super) async fn deletion(&mut self, argument: &str) -> Result<Plan> {
        let tracked = Tracked::one(&self.cluster, argument).await?;
        let mut plan = Plan::new(Edit::deletion(tracked.clone()));
        let Some(share) = tracked.share() else { return Ok(of_fleet_share(plan)) };
        let (name, kind) = (tracked.name(), share.spec.kind());
        self.load_copies(&tracked).await?;
        let sources = self.world.index.sources(&tracked.id(), ReadBy::Revisions);
        let goal = Goal::deleted(PruneRecord::new(name, &share.spec, sources));
        self.world.delete_share(goal.clone());

        let usage = Usage::read(&self.cluster, &self.world.scope, None).await?;
        for namespace in self.world.namespaces.values() {
            let (seen, mut changes) = (self.world.copies(kind, &namespace.name, name), Vec::new());
            for (copy, disposal) in goal.unwanted(namespace, &seen, &self.world.index) {
                // The garbage collector goes by owner references alone.
                let is_owned = copy.shape.owners.iter().any(|owner| Some(&owner.uid) == share.metadata.uid.as_ref());
                let reason = usage.keeps(&namespace.name, copy, &disposal).filter(|_| !is_owned);
                let action = if reason.is_some() { Action::Keep } else { Action::Prune };
                let mut change = Change::new(action, &copy.place(&namespace.name), None, None);
                change.reason = reason;
                changes.push(change);
            }
            plan.outcomes.push(Outcome { namespace: namespace.name.to_string(), changes, state: State::NoTarget });
        }
        let covered = self.hand_over(&mut plan).await?;
        let accounts = self.accounts(&mut plan, None).await?;
        plan.losing = self.losing(&share, &plan.outcomes, &covered, &accounts).await?.into_iter().collect();

        plan.notes.extend(usage.caveat());
        if tracked.summary().observed_generation != share.metadata.generation {
            plan.notes
                .push("no syncer has seen the last edit, so an earlier copy.prune may decide; wait for one".into());
        }
        let requires = |it: &&Namespace| it.required_shares().any(|it| it == name);
        let requiring = output::some_of(self.world.namespaces.values().filter(requires).map(|it| &it.name));
        if !requiring.is_empty() {
            plan.notes.push(format!("{} names it in {requiring}, so new Pods there would be refused", names::REQUIRE));
        }
        Ok(plan)
    }

    /// The workloads whose next Pods would start without the Share, or not at all. Another Share serves the `covered` namespaces.
    async fn losing(
        &self,
        share: &Share,
        outcomes: &[Outcome],
        covered: &BTreeSet<String>,
        accounts: &Accounts,
    ) -> Result<BTreeSet<Workload>> {
        let (spec, name) = (&share.spec, share.metadata.name.as_deref().unwrap_or_default());
        let is_pruned = |change: &Change| change.action == Action::Prune && change.name == spec.copy_name();
        let pruned: BTreeSet<_> =
            outcomes.iter().filter(|it| it.changes.iter().any(is_pruned)).map(|it| &*it.namespace).collect();
        let injected = |namespace: &str| {
            let is_on = |it: &&Namespace| self.install.passes_over(it).is_none();
            self.world.namespaces.get(namespace).filter(|it| is_on(it) && !covered.contains(namespace))
        };

        let mut losing = BTreeSet::new();
        for (workload, pod) in self.templates().await? {
            let own = serde_json::from_str::<Pod>(&pod.to_string())?.ways_to(spec.kind(), spec.copy_name());
            let inherited = workload::inherited(&pod, workload::find_account(accounts, &pod));
            let mut loses = (!own.is_empty() && pruned.contains(&*workload.namespace))
                || (inherited.values().any(|it| it == name) && !covered.contains(&workload.namespace));
            if let Some(namespace) = injected(&workload.namespace) {
                let required = pod["metadata"]["annotations"][names::REQUIRE].as_str().unwrap_or_default();
                loses |= names::listed(required).any(|it| it == name);
                loses |= !self.world.admit(std::slice::from_ref(share), namespace, pod, None)?.additions.is_empty();
            }
            losing.extend(loses.then_some(workload));
        }
        for (workload, pod) in if spec.inject.is_some() { self.other_controllers().await? } else { Vec::new() } {
            let uses = consumer::Pod::deserialize(&pod)?.use_of(name).is_some_and(|used| used.digest.is_some());
            losing.extend((uses && injected(&workload.namespace).is_some()).then_some(workload));
        }
        Ok(losing)
    }
}

fn of_fleet_share(mut plan: Plan) -> Plan {
    let (Tracked { spec, status, .. }, name) = (&plan.edit.after, plan.edit.after.name());
    for member in status.clusters.iter().filter(|member| member.revision.is_some()) {
        let change =
            Change::new(Action::Prune, &ObjectRef::new(spec.share().kind(), "", spec.share().copy_name()), None, None);
        plan.outcomes.push(Outcome { namespace: member.name.clone(), changes: vec![change], state: State::NoTarget });
    }
    plan.notes.push(format!(
        "these targets are clusters; for what stays in one, run there: podshare plan --delete share/{name}"
    ));
    plan
}
