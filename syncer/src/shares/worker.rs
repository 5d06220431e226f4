//! Takes one (Share, namespace) at a time: plans it, has the writes made, and records what came of it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{Namespace, Revision};
use podshare_plan::{
    copy::{Next, Rendered},
    status::Problem,
};
use podshare_runtime::{ApiError, Resource};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Engine,
    queue::{Key, Lane, Retry},
    state::{CONFLICT, Held, Order, Outcome, Slot, Trouble},
    writer::{Stop, Writer},
};

/// An object in the way has no label of ours, so no watch tells when it goes.
const CONFLICT_POLL: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Enough for a version and a plain copy that each meet a surprise or two.
const MOST_STEPS: usize = 8;
/// After this many repairs, each within `FIGHT_PAUSE` of the last, we are fighting a controller and slow down.
const FIGHT: u32 = 10;
const FIGHT_PAUSE: Duration = Duration::from_secs(3);

pub async fn run(engine: Arc<Engine>, lane: Lane) {
    loop {
        let key = engine.queue.pop(lane).await;
        let retry = match Job::new(&engine, &key, lane) {
            // Boxed, so that an idle worker is small.
            Some(job) => Box::pin(job.run()).await,
            None => None,
        };
        engine.queue.finish(key, retry);
    }
}

struct Job<'a> {
    writer: Writer<'a>,
    /// `None` if it does not exist.
    namespace: Option<Namespace>,
    earlier: Slot,
    trouble: Trouble,
}

impl<'a> Job<'a> {
    fn new(engine: &'a Engine, key: &'a Key, lane: Lane) -> Option<Self> {
        let state = &mut *engine.state.lock();
        let served = state.shares.get_mut(&key.share)?;
        let order = served.order.clone()?;
        // The slot stands from now on, so that a namespace which is deselected during its first write is pruned.
        let earlier = served.slots.entry(key.namespace.clone()).or_default().clone();
        let copies = state.copies.in_namespace(&key.namespace).iter();
        let seen =
            copies.filter(|copy| order.goal.owns(copy) || copy.name.starts_with(&order.goal.name)).cloned().collect();
        Some(Self {
            writer: Writer { engine, key, lane, order, seen, epoch: state.copies.epoch, wrote: false },
            namespace: state.namespaces.get(&key.namespace).cloned(),
            trouble: earlier.trouble.as_deref().cloned().unwrap_or_default(),
            earlier,
        })
    }

    async fn run(mut self) -> Option<Retry> {
        let order = self.writer.order.clone();
        let revision = self.namespace.as_ref().map(|it| order.assignment.revision_for(&it.labels)).unwrap_or_default();
        let mut slot = Slot { generation: order.generation(), revision, ..Slot::default() };
        let retry = match self.serve(&order, revision).await {
            Ok(outcome) => {
                slot.outcome = outcome;
                let pruned = self.prune(&slot.outcome).await;
                self.conclude(&slot, pruned)
            }
            Err(stop) => self.stopped(&mut slot, stop),
        };
        self.record(slot);
        retry
    }

    async fn serve(&mut self, order: &Order, revision: Revision) -> Result<Outcome, Stop> {
        let engine = self.writer.engine;
        let Some(namespace) = self.namespace.clone() else {
            return self.create_namespace(order).await.map(|()| Outcome::None).map_err(Stop::Api);
        };
        if !order.spec().targets.selects(&namespace, &engine.context.scope) {
            return Ok(Outcome::None);
        }
        let wanted =
            order.render(revision, &namespace, &engine.key.key).map_err(|error| Stop::Lasting(error.into()))?;
        // Another object is likely in the way, and reading it is no write.
        let mut look_first = self.earlier.is_conflict();
        for _ in 0..MOST_STEPS {
            match order.goal.serve(&namespace.name, &wanted, &self.writer.seen, engine.key.created) {
                Next::Write(write) => self.writer.write(*write, &wanted, &mut look_first).await?,
                Next::Holds(digest) => return Ok(Outcome::Holds(self.held(order, &namespace, &wanted, digest))),
                Next::IsSource => return Ok(Outcome::IsSource),
                Next::Conflict(message) => return Err(Stop::Conflict(message)),
            }
        }
        let message =
            "the copy is changed as it is written; exempt it from the mutating policy or controller that does so";
        Err(Stop::Failed(Problem::new("Contested", message)))
    }

    fn held(&self, order: &Order, namespace: &Namespace, wanted: &Rendered, digest: podshare_api::Digest) -> Held {
        let since = match self.earlier.outcome {
            Outcome::Holds(held) if held.digest == digest => held.since,
            _ => Instant::now(),
        };
        let (stable, key) = (order.assignment.rollout.stable_revision, &self.writer.engine.key.key);
        let stable = order.restarts().then(|| order.render(stable, namespace, key).ok()).flatten();
        let stable = stable.filter(|stable| stable.fingerprint != wanted.fingerprint);
        Held { digest, stable: stable.map_or(digest, |stable| stable.digest), since }
    }

    async fn create_namespace(&self, order: &Order) -> Result<(), ApiError> {
        let (context, name, targets) =
            (&self.writer.engine.context, &*self.writer.key.namespace, &order.spec().targets);
        let wanted = context.scope.watches(name) && targets.named().any(|named| named == name);
        let Some(create) = targets.create_namespaces.as_ref().filter(|_| wanted) else { return Ok(()) };
        let namespace = json!({"metadata": {"name": name, "labels": create.labels}});
        match context.client.create::<IgnoredAny>(&Resource::NAMESPACE.named(None, name), &namespace).await {
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Ok(()),
        }
    }

    async fn prune(&mut self, outcome: &Outcome) -> Result<Option<Instant>, ApiError> {
        if self.namespace.as_ref().is_none_or(|namespace| namespace.terminating) {
            self.trouble.unwanted.clear();
            return Ok(None);
        }
        let holds = if let Outcome::Holds(held) = outcome { Some(held.digest) } else { None };
        self.writer.prune(holds, &mut self.trouble.unwanted).await
    }

    /// When to come back to a key that is served.
    fn conclude(&mut self, slot: &Slot, pruned: Result<Option<Instant>, ApiError>) -> Option<Retry> {
        let Ok(next_prune) = pruned.inspect_err(|error| tracing::warn!(share = &*self.writer.key.share, "{error}"))
        else {
            return Some(self.back_off());
        };
        let (now, trouble) = (Instant::now(), &mut self.trouble);
        trouble.failures = 0;
        trouble.repairs.take_if(|(_, last)| now > *last + FIGHT_PAUSE * 2);
        let as_before = (slot.generation, &slot.outcome) == (self.earlier.generation, &self.earlier.outcome);
        if self.writer.wrote && as_before {
            let repairs = trouble.repairs.map_or(1, |(repairs, _)| repairs + 1);
            trouble.repairs = Some((repairs, now));
            if repairs >= FIGHT {
                return Some(Retry::NotBefore(now + FIGHT_PAUSE));
            }
        }
        next_prune.map(Retry::At)
    }

    /// What to report of a key that could not be served, and when to try again.
    fn stopped(&mut self, slot: &mut Slot, stop: Stop) -> Option<Retry> {
        let (problem, retry) = match stop {
            Stop::Budget(until) => (None, Some(Retry::NotBefore(until))),
            Stop::Deleting => (None, Some(self.back_off())),
            Stop::Lasting(problem) => (Some(problem), None),
            Stop::Conflict(message) => {
                (Some(Problem::new(CONFLICT, message)), Some(Retry::At(Instant::now() + CONFLICT_POLL)))
            }
            Stop::Failed(problem) => (Some(problem), Some(self.back_off())),
            // The first error is most often a namespace that has begun to terminate, of which we are about to hear.
            Stop::Api(_) if self.trouble.failures == 0 => (None, Some(self.back_off())),
            Stop::Api(error) => {
                let reason = if error.is_forbidden() || error.is_invalid() { "Refused" } else { "WriteFailed" };
                (Some(Problem::new(reason, error)), Some(self.back_off()))
            }
        };
        match problem {
            Some(problem) => slot.outcome = Outcome::Failed(Arc::new(problem)),
            None => *slot = self.earlier.clone(),
        }
        if let (Outcome::Failed(problem), true) = (&slot.outcome, slot.outcome != self.earlier.outcome) {
            let Key { share, namespace } = self.writer.key;
            tracing::warn!(share = &**share, namespace = &**namespace, "{}", problem.message.escape_debug());
        }
        retry
    }

    fn back_off(&mut self) -> Retry {
        let pause = FIRST_RETRY * 2u32.pow(self.trouble.failures.min(10));
        self.trouble.failures += 1;
        Retry::At(Instant::now() + pause.min(LONGEST_RETRY))
    }

    fn record(self, mut slot: Slot) {
        let Writer { engine, key, order, .. } = self.writer;
        let mut state = engine.state.lock();
        // The Share may have been deleted and made again meanwhile.
        let is_same =
            |served: &&mut super::state::Served| served.order.as_ref().is_some_and(|it| it.goal.uid == order.goal.uid);
        let Some(served) = state.shares.get_mut(&key.share).filter(is_same) else { return };
        let earlier = &self.earlier;
        if (slot.generation, slot.revision, &slot.outcome) != (earlier.generation, earlier.revision, &earlier.outcome) {
            served.changed.notify_one();
            if order.restarts() {
                engine.restarts.notify_one();
            }
        }
        slot.trouble = (self.trouble != Trouble::default()).then(|| Box::new(self.trouble));
        if slot.outcome == Outcome::None && slot.trouble.is_none() {
            served.slots.remove(&key.namespace);
        } else {
            served.slots.insert(key.namespace.clone(), slot);
        }
    }
}
