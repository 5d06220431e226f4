//! The plan for one Share: its copies, and the workloads that would restart.

use std::sync::Arc;

use anyhow::Result;
use podshare_api::{Digest, Exposure, ObjectRef, Revision, Share, ShareStatus};
use podshare_plan::consumer::{Key, Settings};

use super::{Edit, Plan, Planner, revision::Planned};
use crate::{
    cluster::{
        Tracked,
        consumers::{self, Consumers, Copies},
        permitted,
    },
    model::{Outcome, State, World, reasons},
    output::some_of,
};

impl Planner {
    /// Plans one Share, and leaves the world as that would.
    pub(super) async fn share(&mut self, edit: Edit) -> Result<Plan> {
        let tracked = edit.after.clone();
        let (spec, mut plan) = (tracked.spec.share(), Plan::new(edit));
        self.load_copies(&tracked).await?;
        let before = plan.edit.before.as_ref().and_then(Tracked::share);
        let earlier = before.as_ref().map_or_else(World::default, |before| self.world.part(before));
        // Another Share's source in the files may stand where this one wants a copy.
        let is_in_the_way = |it: &&ObjectRef| {
            Digest::stem_of(&it.name) == Digest::stem_of(spec.copy_name())
                && self.world.index.readers(it, false).next().is_some()
        };
        let written = self.manifests.objects.keys().filter(is_in_the_way).cloned();
        self.load_sources(written.chain(tracked.spec.sources()).collect()).await?;
        let Some(planned) = self.revision(&tracked, &self.world, &mut plan.notes).await? else { return Ok(plan) };

        plan.new_namespaces = self.world.create_namespaces(&spec.targets).into_iter().map(Into::into).collect();
        let injection = planned.check(&tracked, self.world.targets(&spec.targets).map(Into::into))?;
        let status = ShareStatus { injection: Some(injection), revision: Some(Revision(1)), ..ShareStatus::default() };
        let share = Share { metadata: tracked.metadata.clone(), spec: spec.clone(), status: Some(status) };
        plan.outcomes = self.world.sync(&share, &planned.recipe, planned.only(&tracked));
        plan.outcomes.extend(self.world.absent(&spec.targets));
        self.hand_over(&mut plan).await?;
        if plan.outcomes.iter().all(|outcome| matches!(outcome.state, State::NoTarget)) {
            plan.notes.push(format!("it selects no namespace; its targets are {}", reasons::targets(&spec.targets)));
        }
        self.accounts(&mut plan, Some(&share)).await?;
        self.note_injection(&mut plan);
        if plan.has_effect() {
            let list = async || Ok([self.templates().await?, self.other_controllers().await?].concat());
            let pods = self.next_pods.get_or_try_init(async || permitted(list().await)).await?;
            plan.notes
                .extend(pods.is_none().then(|| "you may not list workloads, so their next Pods are not known".into()));
            plan.next_pods =
                self.next_pods(pods.as_deref().unwrap_or_default(), (&earlier, before.as_ref()), &share)?;
            let changed = plan.next_pods.iter().map(|pods| pods.of.clone());
            plan.losing = changed.filter(|it| plan.injection.get(&it.namespace) == Some(&false)).collect();
        }
        if planned.is_new {
            let wave_of = |name: &str| Some(tracked.spec.policy().wave_of(&self.world.namespaces.get(name)?.labels));
            plan.note_waves(wave_of, tracked.spec.policy());
        }
        self.restarts(&tracked, &planned, &mut plan).await?;
        Ok(plan)
    }

    async fn restarts(&self, tracked: &Tracked, planned: &Planned, plan: &mut Plan) -> Result<()> {
        let Some((before, share)) = plan.edit.before.as_ref().map(|it| it.spec.share()).zip(tracked.share()) else {
            return Ok(());
        };
        let (after, earlier) = (planned.recipe.exposure.clone(), Exposure::of(before));
        let affects_all = after != earlier || (share.spec.restarts() && !before.restarts());
        let (source, is_source_edited) = planned.source_changes();
        let first = planned.first_exposure().unwrap_or(&earlier).clone();
        let settings = Arc::new(Settings { first, after, ..Settings::new(tracked.name(), &share.spec) });
        let copy = |outcome: &Outcome| {
            let is_affected = match outcome.state {
                State::Holds(_) => affects_all || outcome.is_written(),
                State::NeedsNoCopy => affects_all || is_source_edited,
                State::NoTarget | State::Failed(_) => false,
            };
            let namespace = self.world.namespaces.get(&outcome.namespace).filter(|_| is_affected)?;
            Some((
                namespace.name.clone(),
                consumers::copy_in(&self.world, &share, &settings, namespace, true, source.as_ref()),
            ))
        };
        let (copies, mut left) = (Copies::from_iter(plan.outcomes.iter().filter_map(copy)), Vec::new());
        if copies.is_empty() {
            return Ok(());
        }
        let list = async || {
            let mut consumers = Consumers::default();
            permitted(consumers.read(&self.cluster, None, &Copies::new(), None).await.map(|()| consumers))
        };
        let Some(consumers) = self.consumers.get_or_try_init(list).await? else {
            plan.notes.push("you may not list Pods, so the restarts are not known".into());
            return Ok(());
        };
        for (Key { namespace, owner }, finding) in consumers.survey(&copies).findings() {
            if finding.is_due {
                plan.restarts.push(super::Workload { namespace: namespace.to_string(), workload: owner.to_string() });
            } else if finding.is_left_alone {
                left.push(format!("{} {namespace}/{}", owner.kind(), owner.name()));
            }
        }
        if !left.is_empty() {
            plan.notes.push(format!("not restarted, so their variables stay: {}", some_of(left)));
        }
        Ok(())
    }
}
