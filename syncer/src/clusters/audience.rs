//! A FleetShare's members as its keeper sees them: it passes orders on, and counts how the clusters stand.

use std::sync::Arc;

use podshare_api::{
    ClusterStatus, Content, ContentError, Failure, FleetShareSpec, FleetShareStatus, Kind, ObjectRef, Recipe, Revision,
    WavePolicy, names,
};
use podshare_plan::{fleet::Health, status::Problem};
use podshare_runtime::Resource;
use tokio::sync::Notify;

use super::{
    Hub,
    member::NOT_INSTALLED,
    state::{Charge, Errand, Link, Member, MemberId, Order},
};
use crate::controller::{Assignment, Audience, Controller, Declared, Identity, Observation, Spec};

impl Spec for FleetShareSpec {
    const RESOURCE: Resource = Resource::FLEET_SHARE;
    const FINALIZER: Option<&str> = Some(names::MEMBERS_FINALIZER);

    fn kind(&self) -> Kind {
        self.share.kind()
    }

    fn sources(&self) -> Vec<ObjectRef> {
        self.sources().collect()
    }

    fn source(&self) -> Option<&ObjectRef> {
        self.share.source.as_ref()
    }

    fn recipe(&self, read: &dyn Fn(&ObjectRef) -> Option<Content>) -> Result<Recipe, ContentError> {
        Recipe::for_fleet(self, read)
    }

    fn policy(&self) -> Option<&WavePolicy> {
        self.rollout.as_ref().filter(|policy| **policy != WavePolicy::default())
    }
}

/// The clusters of one FleetShare.
pub(super) struct Members {
    hub: Arc<Hub>,
    name: Arc<str>,
    changed: Arc<Notify>,
}

impl Controller for Hub {
    type Spec = FleetShareSpec;
    type Audience = Members;

    fn open(self: &Arc<Self>, identity: &Identity) -> Members {
        let (name, changed) = (identity.name.clone(), Arc::new(Notify::new()));
        let charge = Charge {
            uid: identity.uid.clone(),
            order: Order::Hold,
            reports: Default::default(),
            holders: Default::default(),
            changed: changed.clone(),
        };
        self.state.lock().charges.insert(name.clone(), charge);
        Members { hub: self.clone(), name, changed }
    }
}

impl Members {
    /// Lets `count` enter each member in an observation.
    fn survey(&self, mut count: impl FnMut(&mut Observation, Standing<'_>)) -> Observation {
        let (state, mut observation) = (self.hub.state.lock(), Observation::default());
        let Some(charge) = state.charges.get(&self.name) else { return observation };
        let mut members: Vec<_> = state.members.iter().collect();
        members.sort_by_key(|(_, member)| &member.cluster.name);
        for (id, member) in members {
            count(&mut observation, Standing { id: *id, member, charge });
        }
        observation
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        self.hub.state.lock().charges.remove(&self.name);
    }
}

impl Audience for Members {
    type Spec = FleetShareSpec;

    fn assign(&self, assignment: Option<Arc<Assignment<FleetShareSpec>>>) {
        self.hub.state.lock().set_order(&self.name, assignment.map_or(Order::Hold, Order::Serve));
    }

    fn observe(&self, object: &Declared<FleetShareSpec>, wanted: Option<Revision>) -> Observation {
        self.survey(|observation, standing| {
            let labels = &standing.member.cluster.labels;
            if !object.spec.selects(labels) {
                return standing.count_leaving(observation, false);
            }
            observation.tally.desired += 1;
            let Order::Serve(assignment) = &standing.charge.order else {
                return standing.list(observation, false, "left as it is until the FleetShare can be served".into());
            };
            let revision = assignment.revision_for(labels);
            let health = standing.health(Errand::Deliver { generation: object.generation, revision });
            standing.count_target(observation, &health, wanted == Some(revision));
            // Such a cluster holds up nobody and proves nothing, so a wave of nothing else halts as an empty one.
            if assignment.wave_of(labels) == assignment.rollout.wave && !is_left_alone(&health) {
                standing.count_in_wave(observation, &health);
            }
        })
    }

    fn changed(&self) -> &Arc<Notify> {
        &self.changed
    }

    fn recall(&self, status: &FleetShareStatus) {
        if let Some(charge) = self.hub.state.lock().charges.get_mut(&self.name) {
            charge.holders = status.clusters.iter().map(|cluster| (cluster.name.clone(), cluster.revision)).collect();
        }
    }

    fn withdraw(&self, spec: Option<&FleetShareSpec>) -> Observation {
        self.hub.state.lock().set_order(&self.name, Order::Withdraw);
        self.survey(|observation, standing| {
            let selected = spec.is_some_and(|spec| spec.selects(&standing.member.cluster.labels));
            standing.count_leaving(observation, selected);
        })
    }
}

/// One member, and one FleetShare.
struct Standing<'a> {
    id: MemberId,
    member: &'a Member,
    charge: &'a Charge,
}

impl Standing<'_> {
    fn name(&self) -> &str {
        &self.member.cluster.name
    }

    /// What came of exactly this errand. A report on any other says nothing.
    fn health(&self, errand: Errand) -> Option<Health> {
        match &self.member.link {
            Link::Failing(problem)
                if errand == Errand::Remove
                    && [NOT_INSTALLED, Problem::PROJECT_NOT_ALLOWED].contains(&problem.reason) =>
            {
                Some(Health::Ready)
            }
            Link::Failing(problem) => Some(Health::Failed(problem.clone())),
            _ => self.charge.reports.get(&self.id).filter(|it| it.errand == errand).map(|it| it.health.clone()),
        }
    }

    fn list(&self, observation: &mut Observation, ready: bool, message: String) {
        let revision = self.charge.holders.get(self.name()).copied().flatten();
        observation.clusters.push(ClusterStatus { name: self.name().into(), ready, revision, message });
    }

    fn count_target(&self, observation: &mut Observation, health: &Option<Health>, has_wanted: bool) {
        let tally = &mut observation.tally;
        match health {
            Some(Health::Ready) => tally.succeeded += u32::from(has_wanted),
            Some(Health::Failed(problem)) => tally.fail(self.name(), problem),
            Some(Health::Progressing(_)) | None => tally.busy = true,
        }
        self.list(observation, *health == Some(Health::Ready), describe(health).into());
    }

    fn count_in_wave(&self, Observation { wave, .. }: &mut Observation, health: &Option<Health>) {
        wave.targets += 1;
        match health {
            None => wave.unknown = true,
            Some(Health::Ready) => wave.done += 1,
            _ => wave.wait_for(|| format!("{}: {}", self.name(), describe(health))),
        }
    }

    /// Counts a member that should have no Share, for as long as it may have one.
    fn count_leaving(&self, observation: &mut Observation, was_selected: bool) {
        let health = self.health(Errand::Remove);
        if health == Some(Health::Ready) || !(was_selected || self.charge.holders.contains_key(self.name())) {
            return;
        }
        let message = format!("its Share is still to be removed: {}", describe(&health));
        observation.tally.desired += 1;
        match &health {
            Some(Health::Failed(problem)) => {
                observation.tally.fail(self.name(), &Problem::new(problem.reason, &message))
            }
            _ => observation.tally.busy |= !matches!(self.charge.order, Order::Hold),
        }
        self.list(observation, false, message);
    }
}

fn is_left_alone(health: &Option<Health>) -> bool {
    matches!(health, Some(Health::Failed(problem)) if [Failure::CONFLICT, Problem::PROJECT_NOT_ALLOWED].contains(&problem.reason))
}

fn describe(health: &Option<Health>) -> &str {
    match health {
        None => "the hub has not got to it yet",
        Some(Health::Ready) => "",
        Some(Health::Progressing(why) | Health::Failed(Problem { message: why, .. })) => why,
    }
}
