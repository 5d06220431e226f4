//! What the consumers in one member add to a FleetShare's verdict. The hub sees no Pods, so it goes by the member's count.

use podshare_api::{FailedWorkload, Layer, Revision, Template, Timestamp, names::REST_WAVE};

use super::{Action, Cluster, Desired, MemberConsumers, MemberView};
use crate::{
    assignment::Assignment,
    consumer::{Failure, Summary},
};

/// The annotation `podshare.dev/fleet-wave`, by which a hub asks a member to report its consumers.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{name}/{since}")]
pub struct FleetWave {
    pub name: String,
    /// When the FleetShare left its stable revision. Several of the member's own revisions may have come since.
    pub since: Timestamp,
}

impl FleetWave {
    /// What a member is told, if the FleetShare has waves.
    pub fn of(assignment: &Assignment, cluster: &Cluster) -> Option<Self> {
        let policy = assignment.spec.policy();
        // A member goes on remembering its failures, though the waves have been taken out.
        let failure = assignment.rollout.failed.iter().find(|it| it.namespace == cluster.name);
        let name =
            failure.map(|it| &*it.wave).or((!policy.waves.is_empty()).then(|| policy.wave_of(&cluster.labels)))?;
        Some(Self { name: name.into(), since: assignment.consumers.changed_since })
    }

    /// Reads the annotation.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, since) = text.split_once('/')?;
        Some(Self { name: name.into(), since: since.parse().ok()? })
    }
}

impl<'a> MemberView<'a> {
    /// What its consumers add to those of the fleet.
    pub fn summary(self) -> Summary {
        let mut summary = Summary::default();
        let Desired::Assigned(assignment) = self.desired else { return summary };
        let Some(MemberConsumers { status, are_up_to_date, failed, limit }) = self.consumers(assignment) else {
            return summary;
        };
        let (rollout, name, counts) = (&assignment.rollout, &self.cluster.name, &mut summary.counts);
        let is_reached = assignment.for_cluster(self.cluster) == rollout.revision;
        let is_changed = rollout.revision != rollout.stable_revision && self.is_changed(assignment);
        let [stable, candidate] = assignment.recipes().map(|recipe| &recipe.exposure);
        (counts.total, counts.unhealthy) = (status.total, status.unhealthy);
        counts.outdated = if is_changed && !is_reached { status.total } else { status.outdated };
        counts.at_stake = if is_changed && !is_reached { status.total.max((stable != candidate).into()) } else { 0 };
        summary.behind = (counts.outdated > 0 || !are_up_to_date).then(|| format!("a workload in {name}"));
        let edits = assignment.edits.of(&self.cluster.labels);
        summary.edits_at_stake.extend(edits.iter().filter(|_| counts.at_stake > 0).cloned());

        let earlier = rollout.failed.iter().filter(|it| it.namespace == *name && it.revision < rollout.revision);
        summary.failures.extend(earlier.map(|it| (it.clone(), Failure::Recovered)));
        if is_reached && is_changed {
            summary.ready_since = status.ready_since.as_ref().map(|time| time.0);
            summary.edits_ready.extend(edits.into_iter().filter_map(|edit| Some((edit, summary.ready_since?))));
            let wave = assignment.spec.policy().wave_of(&self.cluster.labels);
            let here = FailedWorkload {
                namespace: name.clone(),
                wave: wave.into(),
                revision: rollout.revision,
                ..FailedWorkload::default()
            };
            let stored = rollout.failed.iter().find(|it| it.namespace == *name && it.revision == rollout.revision);
            let failure = match (status.unhealthy > *limit, failed > limit) {
                (true, _) if stored.is_none() && wave == REST_WAVE => Failure::Present,
                (true, _) => Failure::Remembered,
                (false, true) if stored.is_some() || wave != REST_WAVE => Failure::Recovering,
                (false, _) => Failure::Recovered,
            };
            summary.failures.insert(stored.cloned().unwrap_or(here), failure);
        }
        summary
    }

    /// What the member says of the revision that it should hold.
    pub(super) fn consumers(self, assignment: &Assignment) -> Option<&'a MemberConsumers> {
        let action =
            self.desired.action(self.cluster).filter(|it| *it != Action::Remove && assignment.follows_consumers());
        self.report.filter(|report| Some(report.action) == action && self.unreachable.is_none())?.consumers.as_ref()
    }

    /// Whether the revision that is rolled out gives the member anything else than the stable one.
    pub(super) fn is_changed(self, assignment: &Assignment) -> bool {
        let [stable, candidate] = assignment.recipes().map(|it| {
            let base = Layer::apply(&it.cluster_layers, Template::CLUSTER, it.base.clone(), self.cluster.into());
            (base.ok(), &it.layers, &it.exposure)
        });
        assignment.rollout.stable_revision == Revision::UNKNOWN || stable != candidate
    }
}
