//! How one member cluster stands towards one FleetShare.

use std::sync::Arc;

use podshare_api::{ClusterStatus, Phase, Revision, Timestamp, names::REST_WAVE};

use super::{Cluster, Health, MemberConsumers};
use crate::{assignment::Assignment, counts::TargetState, problem::Problem, rollout, share::AnyShare};

/// What a FleetShare wants of its members.
#[derive(Clone, Default)]
pub enum Desired {
    /// Every member stays as it is.
    #[default]
    Unchanged,
    Assigned(Arc<Assignment>),
    /// The FleetShare is being deleted.
    Removed,
}

/// What the hub does in one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Apply {
        generation: i64,
        revision: Revision,
    },
    /// Finds out whether the member's Share holds another revision than this. If so, it stays, and is `Progressing`.
    Compare {
        generation: i64,
        revision: Revision,
    },
    Remove,
}

impl Action {
    fn of(assignment: &Assignment, generation: i64, cluster: &Cluster) -> Self {
        match assignment.for_cluster(cluster) {
            Revision::UNKNOWN => Self::Compare { generation, revision: assignment.rollout.revision },
            revision if assignment.keeps_copies(revision) => Self::Compare { generation, revision },
            revision => Self::Apply { generation, revision },
        }
    }
}

/// What came of an action. A removal is `Ready` once nothing is left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub action: Action,
    pub health: Health,
    /// The `status.expiresAt` of the member's Share.
    pub expiry: Option<Timestamp>,
    pub consumers: Option<MemberConsumers>,
    /// Whether it has failed only because a quota or policy there refuses some copies.
    pub is_only_refused: bool,
}

impl Desired {
    /// What that means for one cluster.
    pub fn action(&self, cluster: &Cluster) -> Option<Action> {
        match self {
            Self::Unchanged => None,
            Self::Assigned(it) if it.spec.fleet().is_some_and(|spec| spec.selects(&cluster.labels)) => {
                Some(Action::of(it, it.generation, cluster))
            }
            Self::Assigned(_) | Self::Removed => Some(Action::Remove),
        }
    }
}

/// What the hub knows of one FleetShare in one cluster.
#[derive(Clone, Copy)]
pub struct MemberView<'a> {
    pub cluster: &'a Cluster,
    /// Why the hub cannot work with the cluster at all.
    pub unreachable: Option<&'a Problem>,
    pub desired: &'a Desired,
    pub report: Option<&'a Report>,
    /// Set if the cluster may hold the Share, with the revision that it was last known to hold.
    pub holds: Option<Option<Revision>>,
}

impl MemberView<'_> {
    /// What the cluster adds to the status of this FleetShare, which may be newer than the assignment.
    pub fn state(self, share: &AnyShare) -> TargetState {
        let spec = share.spec.as_ref().and_then(|spec| spec.fleet());
        let is_selected = spec.is_some_and(|spec| spec.selects(&self.cluster.labels));
        match self.desired {
            Desired::Removed => self.leaving(is_selected),
            _ if spec.is_none() => TargetState::default(),
            _ if !is_selected => self.leaving(false),
            Desired::Unchanged => self.listed(false, "left as it is until the FleetShare can be served".into()),
            Desired::Assigned(assignment) => {
                let mut state = self.assigned(assignment, share.generation);
                state.sums.unseen = (assignment.follows_consumers()
                    && self.consumers(assignment).is_none()
                    && !state.failure.as_deref().is_some_and(Problem::leaves_target_alone))
                .into();
                state
            }
        }
    }

    fn assigned(self, assignment: &Assignment, generation: i64) -> TargetState {
        let action = Action::of(assignment, generation, self.cluster);
        let health = self.health(action);
        let revision = assignment.for_cluster(self.cluster);
        let has_its_own = revision != Revision::UNKNOWN && health == Some(Health::Ready);
        if matches!(action, Action::Compare { .. }) && !has_its_own {
            return self.kept(assignment, health);
        }
        let mut state = self.listed(health == Some(Health::Ready), describe(&health).into());
        state.assigned = Some(revision);
        match &health {
            Some(Health::Ready) => state.holds = Some(revision),
            Some(Health::Failed(problem)) => state.failure = Some(Arc::new(problem.clone())),
            Some(Health::Progressing(_)) | None => state.sums.busy = 1,
        }
        let is_left_alone = state.failure.as_deref().is_some_and(Problem::leaves_target_alone);
        if assignment.is_in_current_wave(&self.cluster.labels) && !is_left_alone {
            state.sums.in_wave = 1;
            state.sums.changed = self.is_changed(assignment).into();
            let is_tenants = assignment.rollout.wave == REST_WAVE && self.report.is_some_and(|it| it.is_only_refused);
            match health {
                None => state.sums.unknown = 1,
                Some(Health::Ready) => state.sums.done = 1,
                Some(_) if is_tenants => state.sums.done = 1,
                _ => state.wait_for(|| format!("{}: {}", self.cluster.name, describe(&health))),
            }
        }
        state
    }

    fn kept(self, Assignment { rollout, .. }: &Assignment, health: Option<Health>) -> TargetState {
        let failure = if let Some(Health::Failed(problem)) = &health { Some(&*problem.message) } else { None };
        let mut state = self.listed(false, failure.unwrap_or("it keeps what it holds until its wave").into());
        let is_about_to_come = rollout::is_comparing(rollout) && rollout.phase == Phase::Progressing;
        match health {
            None => state.sums.busy = 1,
            Some(Health::Progressing(_)) => state.sums.differing = 1,
            Some(Health::Failed(problem)) => {
                // A cluster that cannot be asked may hold anything.
                state.sums.differing = (!problem.leaves_target_alone() && !has_nothing_of_ours(&problem)).into();
                state.failure = Some(Arc::new(problem));
            }
            Some(Health::Ready) if is_about_to_come || self.holds.flatten().is_some() => {}
            Some(Health::Ready) => state.failure = Some(Arc::new(Problem::awaiting_wave())),
        }
        state
    }

    /// A cluster that should have no Share counts for as long as it may have one.
    fn leaving(self, was_selected: bool) -> TargetState {
        let health = self.health(Action::Remove);
        if health == Some(Health::Ready) || !(was_selected || self.holds.is_some()) {
            return TargetState::default();
        }
        let message = format!("its Share is still to be removed: {}", describe(&health));
        let mut state = self.listed(false, message.clone());
        match health {
            Some(Health::Failed(problem)) => state.failure = Some(Arc::new(Problem::new(problem.reason, message))),
            _ => state.sums.busy = (!matches!(self.desired, Desired::Unchanged)).into(),
        }
        state
    }

    fn listed(self, ready: bool, message: String) -> TargetState {
        let cluster = ClusterStatus { name: self.cluster.name.clone(), ready, revision: self.holds.flatten(), message };
        let mut state = TargetState {
            cluster: Some(cluster),
            expiry: self.report.and_then(|report| report.expiry),
            ..TargetState::default()
        };
        state.sums.desired = 1;
        state
    }

    /// What came of exactly this action. A report on any other is out of date.
    fn health(self, action: Action) -> Option<Health> {
        match self.unreachable {
            Some(problem) if action == Action::Remove && has_nothing_of_ours(problem) => Some(Health::Ready),
            Some(problem) => Some(Health::Failed(problem.clone())),
            None => self.report.filter(|report| report.action == action).map(|report| report.health.clone()),
        }
    }
}

fn has_nothing_of_ours(problem: &Problem) -> bool {
    [Problem::NOT_INSTALLED, Problem::PROJECT_NOT_ALLOWED].contains(&problem.reason)
}

fn describe(health: &Option<Health>) -> &str {
    match health {
        None => "the hub has not got to it yet",
        Some(Health::Ready) => "",
        Some(Health::Progressing(why) | Health::Failed(Problem { message: why, .. })) => why,
    }
}
