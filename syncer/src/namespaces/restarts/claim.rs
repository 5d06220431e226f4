//! Puts what the leader knows of Shares and copies into the terms of the restart planner.

use std::time::Duration;

use podshare_api::{Namespace, Phase, Timestamp};
use podshare_plan::restart::{self, Claim, Current};

use crate::namespaces::state::{Order, Outcome, Served, State};

/// The webhooks must have heard of the copy, or the new Pods would be stale too.
const SHORTEST_SETTLE: Duration = Duration::from_millis(500);

impl Order {
    /// Whether a change of content restarts workloads.
    pub fn restarts(&self) -> bool {
        restart::applies(self.spec(), &self.assignment.candidate.base)
    }
}

impl State {
    /// The Shares whose changes restart workloads.
    pub(super) fn restarting(&self) -> impl Iterator<Item = &Served> {
        self.shares.values().filter(|served| served.order.as_ref().is_some_and(|order| order.restarts()))
    }

    /// Every Share's say in each namespace where there is work, so that memory follows the work and not the cluster.
    pub(super) fn claims(&self) -> Vec<Claim<'_>> {
        let restarting: Vec<_> = self.restarting().collect();
        let namespaces = self.tenants.iter().flatten().filter_map(|(name, _)| self.namespaces.get(&**name));
        let claims_in = |namespace| restarting.iter().filter_map(|served| self.claim(served, namespace)).collect();
        namespaces.map(claims_in).filter(|claims: &Vec<_>| claims.iter().any(Claim::is_busy)).flatten().collect()
    }

    /// A Share's say in the restarts of a namespace, if it has one now.
    pub fn claim<'a>(&'a self, served: &'a Served, namespace: &'a Namespace) -> Option<Claim<'a>> {
        let order = served.order.as_ref().filter(|order| order.restarts())?;
        let (assignment, settings) = (&order.assignment, order.spec().rollout.as_ref()?);
        let tenant = self.tenants.as_ref()?.get(&*namespace.name)?;
        let slot =
            served.slots.get(&namespace.name).filter(|it| it.revision == assignment.revision_for(&namespace.labels))?;
        let Outcome::Holds(held) = slot.outcome else { return None };
        let mut copies = self.copies.in_namespace(&namespace.name).iter();
        let plain = copies.find(|copy| order.goal.owns(copy) && *copy.name == order.goal.name);

        let rollout = &assignment.rollout;
        let started = rollout.progress.started_at.as_ref().filter(|_| rollout.phase != Phase::RolledBack);
        let overdue = Timestamp::now().saturating_sub(settings.policy.deadline()).unwrap_or_default();
        let stable = if slot.revision == rollout.stable_revision { held.digest } else { held.stable };
        let copy = Current {
            share: &order.goal.share,
            digest: held.digest,
            version: plain.map_or("", |copy| &copy.version),
            stable: (rollout.revision != rollout.stable_revision).then_some(stable),
            versioned: order.goal.versioned,
            // Outside a wave, a restart counts as under way for as long as a wave would wait for it.
            since: started.map_or(overdue, |started| started.0),
            overdue,
        };
        // What was sent everywhere at once has no later wave to shield, and nothing that could release it again.
        let is_held = rollout.phase == Phase::Paused || (rollout.phase == Phase::Halted && copy.stable.is_some());
        Some(Claim {
            namespace: &namespace.name,
            tenant,
            copy,
            limit: (!is_held).then(|| settings.restart_limit()),
            settled: plain.is_some()
                && held.since.max(assignment.revised).elapsed() >= settings.settle().max(SHORTEST_SETTLE),
        })
    }
}
