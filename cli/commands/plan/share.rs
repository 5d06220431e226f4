//! The plan for one Share: its copies, and the workloads that would restart.

use std::collections::BTreeMap;

use anyhow::Result;
use podshare_api::{Recipe, Share, Timestamp};
use podshare_plan::restart::{self, Consumers, Current, Owner, Standing, Workload};
use podshare_runtime::Resource;

use super::{Edit, Plan, Planner};
use crate::{
    cluster::Tracked,
    model::{Action, Outcome, State},
    output::some_of,
};

impl Planner {
    /// Plans one Share, and leaves the world as that would.
    pub(super) async fn share(&mut self, edit: Edit) -> Result<Plan> {
        let tracked = edit.after.clone();
        let (spec, mut plan) = (tracked.spec.share(), Plan::new(edit));
        self.load_copies(&tracked).await?;
        // Another Share's source in the files may stand where this one wants a copy.
        let written =
            self.shares.iter().flat_map(|it| it.spec.sources()).filter(|it| self.manifests.objects.contains_key(it));
        self.load_sources(written.chain(tracked.spec.sources()).collect()).await?;
        let Some((recipe, is_new_revision)) = self.recipe(&tracked, &self.world, &mut plan.notes).await? else {
            return Ok(plan);
        };

        plan.new_namespaces = self.world.create_namespaces(&spec.targets).into_iter().map(Into::into).collect();
        let share = Share { metadata: tracked.metadata.clone(), spec: spec.clone(), status: None };
        plan.outcomes = self.world.sync(&share, &recipe);
        plan.outcomes.extend(self.world.absent(&spec.targets));
        self.hand_over(&mut plan).await?;
        if is_new_revision {
            let wave_of = |name: &str| Some(tracked.spec.policy().wave_of(&self.world.namespaces.get(name)?.labels));
            plan.note_waves(wave_of, tracked.spec.policy());
        }
        self.restarts(&tracked, &recipe, &mut plan).await?;
        Ok(plan)
    }

    async fn restarts(&self, tracked: &Tracked, recipe: &Recipe, plan: &mut Plan) -> Result<()> {
        let was_restarting = plan.edit.before.as_ref().is_some_and(|before| before.spec.share().restarts());
        let is_written = |outcome: &Outcome| outcome.changes.iter().any(|change| change.action < Action::Prune);
        let affected = |outcome: &&Outcome| is_written(outcome) || (tracked.spec.share().restarts() && !was_restarting);
        if plan.edit.before.is_none()
            || !plan.outcomes.iter().any(|it| affected(&it))
            || !restart::outdates_pods(tracked.spec.share(), &recipe.base)
        {
            return Ok(());
        }
        let (consumers, mut left) = (self.consumers().await?, Vec::new());
        for Outcome { namespace, state, .. } in plan.outcomes.iter().filter(affected) {
            let (State::Holds(digest), Some(here)) = (state, consumers.get(namespace)) else { continue };
            let versioned = tracked.spec.share().copy.versioned;
            let copy = Current {
                share: tracked.name(),
                digest: *digest,
                version: "",
                stable: None,
                versioned,
                since: Timestamp::now(),
                overdue: Timestamp::now(),
            };
            for finding in here.survey(&copy) {
                match finding.standing {
                    Standing::Due if tracked.spec.share().restarts() => {
                        plan.restarts.push(super::Workload {
                            namespace: namespace.clone(),
                            workload: finding.owner.to_string(),
                        });
                    }
                    Standing::Due | Standing::LeftAlone => {
                        left.push(format!("{} {namespace}/{}", finding.owner.kind, finding.owner.name))
                    }
                    Standing::Done | Standing::Rolling => {}
                }
            }
        }
        if !left.is_empty() {
            plan.notes.push(format!("not restarted, so their variables stay: {}", some_of(left)));
        }
        Ok(())
    }

    async fn consumers(&self) -> Result<BTreeMap<String, Consumers>> {
        let here = |pods: Vec<restart::Pod>| Consumers {
            pods: pods.into_iter().map(|pod| (pod.name.clone(), pod.into())).collect(),
            ..Consumers::default()
        };
        let users = self.cluster.users(None).await?;
        let mut consumers: BTreeMap<_, _> =
            users.into_iter().map(|(namespace, pods)| (namespace, here(pods))).collect();
        for resource in Resource::WORKLOADS {
            for workload in self.cluster.list::<Workload>(resource.all()).await? {
                if let Some(here) = consumers.get_mut(&*workload.namespace) {
                    here.workloads.insert(Owner { kind: resource.kind.into(), name: workload.name.clone() }, workload);
                }
            }
        }
        Ok(consumers)
    }
}
