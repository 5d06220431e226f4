//! The plan for one FleetShare: which members gain it, lose it or get other content. It looks at the hub alone.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Labels, Object, ObjectRef, Subject};
use podshare_plan::status::Problem;

use super::{Edit, Plan, Planner};
use crate::{
    cluster::Tracked,
    commands::fleet,
    model::{Action, Change, Outcome, State, World},
};

impl Planner {
    /// Plans one FleetShare.
    pub(super) async fn fleet_share(&mut self, edit: Edit) -> Result<Plan> {
        let (before, after) = (edit.before.clone(), edit.after.clone());
        let mut present = World::default();
        for source in before.iter().flat_map(Tracked::sources) {
            present.objects.extend(self.cluster.object(&source).await?.map(|object| (source, object)));
        }
        self.load_sources(after.sources()).await?;
        let clusters = fleet::registered(&self.cluster, &self.install).await?;

        let mut plan = Plan::new(edit);
        let at = ObjectRef { kind: after.spec.kind(), namespace: String::new(), name: after.spec.copy_name().into() };
        for (name, labels) in &clusters {
            let old = before.as_ref().and_then(|before| content(before, name, labels, &present)?.ok());
            let (action, new, state) = match (&old, content(&after, name, labels, &self.world)) {
                (_, Some(Err(problem))) => (None, None, State::Failed(problem)),
                (None, Some(Ok(new))) => (Some(Action::Create), Some(new), State::Served),
                (Some(old), Some(Ok(new))) => ((*old != new).then_some(Action::Update), Some(new), State::Served),
                (old, None) => (old.as_ref().map(|_| Action::Prune), None, State::NoTarget),
            };
            let change =
                action.map(|action| Change::new(action, &at, old.as_ref().filter(|_| new.is_some()), new.as_ref()));
            plan.outcomes.push(Outcome { namespace: name.clone(), changes: change.into_iter().collect(), state });
        }
        let updates = plan.outcomes.iter().flat_map(|outcome| &outcome.changes).any(|it| it.action == Action::Update);
        match after.policy.pinned_revision {
            Some(pinned) => {
                plan.notes.push(format!("revision {pinned} is pinned, so other content waits until it is unpinned"))
            }
            None if updates => plan.note_waves(|name| Some(after.policy.wave_of(clusters.get(name)?)), &after.policy),
            None => {}
        }
        plan.notes.push(match plan.outcomes.iter().all(|outcome| matches!(outcome.state, State::NoTarget)) {
            true => format!("no cluster that is registered in {} matches", self.install.cluster_namespace),
            false => "these targets are clusters; their namespaces and workloads are not looked at".into(),
        });
        Ok(plan)
    }
}

/// The object that a cluster's Share would copy, if the cluster is a member.
fn content(tracked: &Tracked, name: &str, labels: &Labels, world: &World) -> Option<Result<Object, Problem>> {
    let spec = tracked.fleet.as_ref().filter(|spec| spec.selects(labels))?;
    let member = fleet::member(&tracked.name, spec, Subject { name, labels }, |source| world.content(source));
    let object = member.map(|(share, recipe)| {
        recipe.base.to_object(ObjectMeta { labels: Some(share.spec.copy.labels), ..ObjectMeta::default() })
    });
    Some(object.map_err(|error| Problem::new("InvalidContent", error)))
}
