//! A Share's targets as its keeper sees them: it assigns revisions to namespaces, and counts how they stand.

use std::sync::Arc;

use podshare_api::{
    Content, ContentError, Kind, Namespace, ObjectRef, Recipe, RestartStatus, Revision, Rollout, RolloutStatus,
    ShareSpec, WavePolicy,
};
use podshare_plan::{
    restart::{Claim, Standing},
    status::{Problem, Tally},
};
use podshare_runtime::Resource;
use tokio::sync::Notify;

use super::{
    Engine,
    queue::{Key, Need},
    state::{Order, Outcome, Served, Slot, State},
};
use crate::controller::{Assignment, Audience, Declared, Identity, Observation, Spec, WaveCensus};

impl Spec for ShareSpec {
    const RESOURCE: Resource = Resource::SHARE;

    fn kind(&self) -> Kind {
        self.kind()
    }

    fn sources(&self) -> Vec<ObjectRef> {
        self.sources().collect()
    }

    fn source(&self) -> Option<&ObjectRef> {
        self.source.as_ref()
    }

    fn recipe(&self, read: &dyn Fn(&ObjectRef) -> Option<Content>) -> Result<Recipe, ContentError> {
        Recipe::new(self, read)
    }

    fn policy(&self) -> Option<&WavePolicy> {
        self.rollout.as_ref().filter(|rollout| **rollout != Rollout::default()).map(|rollout| &rollout.policy)
    }

    fn as_share(&self) -> Option<&ShareSpec> {
        Some(self)
    }
}

/// The namespaces of one Share.
pub(super) struct Namespaces {
    engine: Arc<Engine>,
    share: Arc<str>,
    changed: Arc<Notify>,
}

impl Namespaces {
    pub fn open(engine: Arc<Engine>, identity: &Identity) -> Self {
        let (share, changed) = (identity.name.clone(), Arc::new(Notify::new()));
        let served = Served { order: None, slots: Default::default(), changed: changed.clone() };
        engine.state.lock().shares.insert(share.clone(), served);
        Self { engine, share, changed }
    }

    /// Counts the namespaces that the Share names and cannot serve, because they are missing or out of bounds.
    fn count_absent(&self, state: &State, served: &Served, spec: &ShareSpec, tally: &mut Tally) {
        for name in spec.targets.named() {
            let problem = match served.slots.get(name).map(|slot| &slot.outcome) {
                _ if !self.engine.context.scope.watches(name) => Some(Problem::namespace_not_watched()),
                _ if state.namespaces.contains_key(name) => continue,
                _ if spec.targets.create_namespaces.is_none() => Some(Problem::namespace_missing()),
                Some(Outcome::Failed(problem)) => Some(Problem::clone(problem)),
                _ => None,
            };
            tally.desired += 1;
            match problem {
                Some(problem) => tally.fail(name, &problem),
                None => tally.busy |= served.order.is_some(),
            }
        }
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        self.engine.state.lock().shares.remove(&self.share);
        self.engine.restarts.notify_one();
    }
}

impl Audience for Namespaces {
    type Spec = ShareSpec;

    fn assign(&self, assignment: Option<Arc<Assignment<ShareSpec>>>) {
        let (engine, state) = (&self.engine, &mut *self.engine.state.lock());
        let Some(served) = state.shares.get_mut(&self.share) else { return };
        let earlier = served.order.take();
        served.order = assignment.map(|assignment| Arc::new(Order::new(assignment, earlier.as_deref())));
        engine.restarts.notify_one();

        let Some((served, order)) = state.shares.get(&self.share).and_then(|it| Some((it, it.order.as_ref()?))) else {
            return;
        };
        state.recent_deletions.remove(&self.share);
        engine.context.index.lock().remove_deleted(&self.share);
        let same_spec = earlier.filter(|earlier| earlier.generation() == order.generation());
        let mut news = Vec::new();
        for namespace in state.namespaces.values() {
            let revision = |order: &Order| order.assignment.revision_for(&namespace.labels);
            let is_news = same_spec.as_ref().is_none_or(|earlier| revision(earlier) != revision(order));
            if is_news && state.concerns(served, namespace, &engine.context.scope) {
                news.push(namespace.name.clone());
            }
        }
        if same_spec.is_none() {
            let named = order.spec().targets.named().chain(served.slots.keys().map(|name| &**name));
            news.extend(named.filter(|name| !state.namespaces.contains_key(*name)).map(Arc::from));
        }
        for namespace in news {
            engine.queue.push(&self.share, &namespace, Need::Bulk);
            // Counted at once, or a new leader's first status would say that none is retained.
            engine.note_unwanted(state, &Key { share: self.share.clone(), namespace });
        }
    }

    fn observe(&self, object: &Declared<ShareSpec>, wanted: Option<Revision>) -> Observation {
        let (state, mut observation) = (self.engine.state.lock(), Observation::default());
        let Some(served) = state.shares.get(&self.share) else { return observation };
        observation.retained = Some(state.unwanted.count(&self.share) as u32);
        observation.prune_problem =
            state.unwanted.problem(&self.share).map(|why| format!("an unwanted copy stays: {why}"));
        let Observation { tally, wave, restarts, unserved, .. } = &mut observation;
        *restarts = object.spec.restarts().then(RestartStatus::default);
        tally.busy = match served.order {
            Some(_) => served.slots.values().any(|slot| slot.generation != object.generation),
            // The order is about to come, so these counts are not worth reporting.
            None => wanted.is_some(),
        };
        self.count_absent(&state, served, &object.spec, tally);

        for namespace in
            state.namespaces.values().filter(|it| object.spec.targets.selects(it, &self.engine.context.scope))
        {
            tally.desired += 1;
            let Some(order) = &served.order else {
                let place = ObjectRef::new(object.spec.kind(), &namespace.name, object.spec.copy_name());
                let has_copy = state.copies.owner_of(&place).is_some_and(|share| *share == *self.share);
                unserved
                    .extend((!has_copy && object.spec.sources().all(|it| it != place)).then(|| namespace.name.clone()));
                continue;
            };
            let slot = served.slots.get(&namespace.name).filter(|slot| slot.outcome != Outcome::None);
            let slot_now = slot.filter(|slot| slot.generation == object.generation);
            let assigned = order.assignment.revision_for(&namespace.labels);
            tally.busy |= slot_now.is_none_or(|slot| slot.revision != assigned);
            match slot_now {
                Some(Slot { outcome: Outcome::Failed(problem), .. }) => tally.fail(&namespace.name, problem),
                Some(slot) => tally.succeeded += u32::from(Some(slot.revision) == wanted),
                None => {}
            }

            let in_wave = order.assignment.wave_of(&namespace.labels) == order.assignment.rollout.wave;
            if in_wave {
                count_copy(wave, namespace, slot, assigned, &order.assignment.rollout);
                wave.unknown |= order.restarts() && state.tenants.is_none();
                let is_held = order.restarts() && slot.is_some_and(|slot| matches!(slot.outcome, Outcome::Holds(_)));
                for (kind, name) in state.unseen.iter().filter(|(_, name)| is_held && **name == *namespace.name) {
                    wave.wait_for(|| format!("podshare may not list {kind}s in {name}; apply the chart again"));
                }
            }
            if let Some((restarts, claim)) = restarts.as_mut().zip(state.claim(served, namespace)) {
                count_workloads(restarts, in_wave.then_some(&mut *wave), &claim);
            }
        }
        observation
    }

    fn changed(&self) -> &Arc<Notify> {
        &self.changed
    }
}

fn count_copy(
    wave: &mut WaveCensus,
    namespace: &Namespace,
    slot: Option<&Slot>,
    assigned: Revision,
    rollout: &RolloutStatus,
) {
    // These never get the revision, so a wave of nothing else has tried it on nothing.
    if slot.is_some_and(|slot| slot.is_conflict() || slot.failed_before(rollout) || slot.outcome == Outcome::IsSource) {
        return;
    }
    wave.targets += 1;
    match slot {
        None => wave.unknown = true,
        Some(Slot { outcome: Outcome::Failed(problem), revision, .. }) if *revision == assigned => {
            wave.wait_for(|| format!("{}: {}", namespace.name, problem.message));
        }
        Some(slot) if slot.revision == assigned => wave.done += 1,
        Some(_) => wave.wait_for(|| format!("the copy in {} is not written yet", namespace.name)),
    }
}

fn count_workloads(restarts: &mut RestartStatus, mut wave: Option<&mut WaveCensus>, claim: &Claim<'_>) {
    for finding in claim.tenant.survey(&claim.copy) {
        let (count, waits) = match finding.standing {
            Standing::Done => (None, None),
            Standing::LeftAlone => (Some(&mut restarts.left_alone), None),
            Standing::Due => (Some(&mut restarts.pending), Some("waits for its restart")),
            Standing::Rolling => (Some(&mut restarts.in_progress), Some("is not ready on the new content")),
        };
        if let Some(count) = count {
            *count += 1;
        }
        // One that was broken before holds up nothing, once it has had its restart.
        let waits = waits.filter(|_| !finding.broken || finding.standing == Standing::Due);
        let Some(wave) = &mut wave else { continue };
        match waits {
            Some(why) => wave.wait_for(|| format!("{} in {} {why}", finding.owner, claim.namespace)),
            None => wave.done += 1,
        }
        finding.witnesses.iter().for_each(|pod| wave.ready_since(pod.since));
    }
}
