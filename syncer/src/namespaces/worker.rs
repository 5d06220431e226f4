//! Takes one (Share, namespace) at a time: plans it, has the writes made, and records what came of it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{Digest, Failure, Namespace, Revision};
use podshare_plan::{
    copy::{Next, Rendered, Target},
    status::Problem,
};
use podshare_runtime::{ApiError, Resource};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Engine,
    queue::{Key, Lane, Retry},
    state::{Held, Order, Outcome, Served, Slot, Trouble},
    writer::{Stop, Writer},
};
use crate::index::ADOPTION_DELAY;

/// The API server holds a write for 50 ms if its own cache has yet to hear of the namespace, and we often hear first.
const HEAD_START: Duration = Duration::from_millis(2);
/// An object in the way has no label of ours, so no watch tells when it goes.
const CONFLICT_POLL: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(200);
/// This many retries of a new namespace stay urgent. They fall within the default time that a Pod waits for its copy.
const URGENT_RETRIES: u32 = 3;
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Enough for a version and a plain copy that each meet a surprise or two.
const MOST_STEPS: usize = 8;
/// After this many repairs, each within `FIGHT_PAUSE` of the last, we are fighting a controller and slow down.
const FIGHT: u32 = 10;
const FIGHT_PAUSE: Duration = Duration::from_secs(3);

pub async fn run(engine: Arc<Engine>, lane: Lane) {
    loop {
        let key = engine.queue.pop(lane).await;
        if lane == Lane::Urgent {
            let added = engine.state.lock().namespace_added;
            if let Some(wait) = added.and_then(|added| HEAD_START.checked_sub(added.elapsed())) {
                tokio::time::sleep(wait).await;
            }
        }
        let retry = match Job::new(&engine, &key, lane) {
            // Boxed, so that an idle worker is small.
            Some(job) => Box::pin(job.run()).await,
            None => None,
        };
        engine.review(&mut engine.state.lock(), &key);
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
        // The slot stands from now on, so that a namespace which is deselected during its first write is planned again.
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
                let releasing = self.release(&slot.outcome).await;
                self.pause_if_fighting(&slot).or(releasing)
            }
            Err(stop) => {
                let (problem, retry) = self.judge(stop);
                match problem {
                    Some(problem) => {
                        slot.outcome = self.fail(problem);
                        let releasing = self.release(&slot.outcome).await;
                        retry.into_iter().chain(releasing).min_by_key(Retry::time)
                    }
                    None => {
                        self.put_off(&mut slot, retry);
                        retry
                    }
                }
            }
        };
        let fails = matches!(slot.outcome, Outcome::Failed(_));
        let since = self.trouble.failing_since.map_or(slot.revision, |since| since.min(slot.revision));
        self.trouble.failing_since = fails.then_some(since);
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
        if self.expects_conflict(order) {
            self.writer.look(&wanted).await?;
        }
        for _ in 0..MOST_STEPS {
            match self.next(&namespace, &wanted) {
                Next::Write(write) if write.adopts && order.since.elapsed() < ADOPTION_DELAY => {
                    return Err(Stop::Later(order.since + ADOPTION_DELAY));
                }
                Next::Write(write) => self.writer.write(*write, &wanted).await?,
                Next::Holds(digest) => return Ok(Outcome::Holds(self.held(order, &namespace, &wanted, digest))),
                Next::IsSource => return Ok(Outcome::IsSource),
                Next::Conflict(message) => return Err(Stop::Conflict(message)),
            }
        }
        let message =
            "the copy is changed as it is written; exempt it from the mutating policy or controller that does so";
        Err(Stop::Failed(Problem::new("Contested", message)))
    }

    fn next(&self, namespace: &Namespace, wanted: &Rendered) -> Next {
        let Writer { engine, order, seen, .. } = &self.writer;
        let (state, index) = (engine.state.lock(), engine.context.index.lock());
        let target = Target { namespace, seen, index: &index, owner_of: &|object| state.copies.owner_of(object) };
        order.goal.serve(target, wanted, engine.key.created)
    }

    /// Whether a missing copy probably has another object in its way. Reading that is no write, as a create would be.
    fn expects_conflict(&self, order: &Order) -> bool {
        let is_first_look = self.earlier.outcome == Outcome::None && self.writer.lane == Lane::Bulk;
        self.earlier.is_conflict() || (is_first_look && order.inherited)
    }

    fn held(&self, order: &Order, namespace: &Namespace, wanted: &Rendered, digest: Digest) -> Held {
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

    /// Releases the copies that no write has put right, and says when to try again.
    async fn release(&mut self, outcome: &Outcome) -> Option<Retry> {
        let is_live = self.namespace.as_ref().is_some_and(|namespace| !namespace.terminating);
        match if is_live { self.writer.release().await } else { Ok(()) } {
            Ok(()) if matches!(outcome, Outcome::Failed(_)) => None,
            Ok(()) => {
                self.trouble.failures = 0;
                None
            }
            Err(stop) => {
                let (problem, retry) = self.judge(stop);
                problem.inspect(|problem| self.warn(&problem.message));
                retry
            }
        }
    }

    /// Counts a repair, and asks for a pause after too many in a row.
    fn pause_if_fighting(&mut self, slot: &Slot) -> Option<Retry> {
        let (now, repairs) = (Instant::now(), &mut self.trouble.repairs);
        repairs.take_if(|(_, last)| now > *last + FIGHT_PAUSE * 2);
        if !self.writer.wrote || !slot.stands_as(&self.earlier) {
            return None;
        }
        let count = repairs.map_or(1, |(count, _)| count + 1);
        *repairs = Some((count, now));
        (count >= FIGHT).then_some(Retry::NotBefore(now + FIGHT_PAUSE))
    }

    /// What to report of a key that could not be served, if anything yet, and when to try again.
    fn judge(&mut self, stop: Stop) -> (Option<Problem>, Option<Retry>) {
        match stop {
            Stop::Later(until) => (None, Some(Retry::NotBefore(until))),
            Stop::Deleting => (None, Some(self.back_off())),
            Stop::Lasting(problem) => (Some(problem), None),
            Stop::Conflict(message) => {
                (Some(Problem::new(Failure::CONFLICT, message)), Some(Retry::At(Instant::now() + CONFLICT_POLL)))
            }
            Stop::Failed(problem) => (Some(problem), Some(self.back_off())),
            // The first error is most often a namespace that has begun to terminate, of which we are about to hear.
            Stop::Api(_) if self.trouble.failures == 0 => (None, Some(self.back_off())),
            Stop::Api(error) => {
                // A webhook that denies without a code of its own gives 400.
                let reason = if matches!(error.code(), Some(400 | 403 | 422)) { "Refused" } else { "WriteFailed" };
                (Some(Problem::new(reason, error)), Some(self.back_off()))
            }
        }
    }

    /// The outcome for a problem, which is logged if it is news.
    fn fail(&self, problem: Problem) -> Outcome {
        if !matches!(&self.earlier.outcome, Outcome::Failed(earlier) if **earlier == problem) {
            self.warn(&problem.message);
        }
        Outcome::Failed(Arc::new(problem))
    }

    /// Leaves the slot as it was, except that a copy which waits for the budget no longer counts as up to date.
    fn put_off(&self, slot: &mut Slot, retry: Option<Retry>) {
        let was_current = (slot.generation, slot.revision) == (self.earlier.generation, self.earlier.revision);
        if !(was_current && matches!(retry, Some(Retry::NotBefore(_)))) {
            *slot = self.earlier.clone();
        }
    }

    fn warn(&self, message: &str) {
        let Key { share, namespace } = self.writer.key;
        tracing::warn!(share = &**share, namespace = &**namespace, "{}", message.escape_debug());
    }

    fn back_off(&mut self) -> Retry {
        let pause = FIRST_RETRY * 2u32.pow(self.trouble.failures.min(10));
        self.trouble.failures += 1;
        let time = Instant::now() + pause.min(LONGEST_RETRY);
        let is_urgent = self.writer.lane == Lane::Urgent && self.trouble.failures <= URGENT_RETRIES;
        if is_urgent { Retry::Urgently(time) } else { Retry::At(time) }
    }

    fn record(self, mut slot: Slot) {
        let Writer { engine, key, order, .. } = self.writer;
        let mut state = engine.state.lock();
        // The Share may have been deleted and made again meanwhile.
        let is_same = |served: &&mut Served| served.order.as_ref().is_some_and(|it| it.goal.uid == order.goal.uid);
        let Some(served) = state.shares.get_mut(&key.share).filter(is_same) else { return };
        if !slot.stands_as(&self.earlier) {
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
