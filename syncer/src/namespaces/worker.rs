//! Takes one (Share, namespace) at a time: plans it, has the writes made, and records what came of it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{Failure, Namespace, ObjectRef, Revision, Timestamp};
use podshare_plan::{
    check,
    copy::{Next, Rendered, Target},
    event::Event,
    namespace::{Outcome, Synced},
    problem::Problem,
};
use podshare_runtime::{ApiError, Resource};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    accounts,
    cache::{Retries, ShareEntry, Slot},
    desired::Desired,
    prune,
    queue::{Key, Lane, Need, Retry},
    state::State,
    writer::{Stop, Writer},
};
use crate::{index::ADOPTION_DELAY, objects::Following};

/// How long a new namespace waits. The API server delays a write by 50 ms if its own cache lacks the namespace yet.
const HEAD_START: Duration = Duration::from_millis(2);
/// The object in the way is followed, but a conflict can also end with a change further up a chain of Shares.
const CONFLICT_POLL: Duration = Duration::from_secs(10);
/// The pause is at least this for every key that waits, so that any number of conflicts cost about one read a second.
const POLL_EACH: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(200);
/// This many retries of a new namespace stay urgent. They fall within the default time that a Pod waits for its copy.
const URGENT_RETRIES: u32 = 3;
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Enough for a version and a plain copy that each meet a surprise or two.
const MOST_STEPS: usize = 8;
/// After this many repairs, each within `FIGHT_PAUSE` of the last, we are fighting a controller and slow down.
const FIGHT: u32 = 10;
const FIGHT_PAUSE: Duration = Duration::from_secs(3);

pub async fn run(state: Arc<State>, key: Key, lane: Lane) -> Option<Retry> {
    let added = state.namespaces.last_added().filter(|_| lane == Lane::Urgent);
    if let Some(wait) = added.and_then(|added| HEAD_START.checked_sub(added.elapsed())) {
        tokio::time::sleep(wait).await;
    }
    let share = state.shares.get(&key.share);
    let job = share.as_ref().and_then(|share| Job::new(&state, share, &key, lane));
    let retry = if let Some(job) = job { job.run().await } else { accounts::sync(&state, &key).await };
    prune::enqueue(&state, &key);
    share.inspect(|share| share.recount(Some(&key.namespace)));
    retry
}

struct Job<'a> {
    share: &'a ShareEntry,
    writer: Writer<'a>,
    /// `None` if it does not exist.
    namespace: Option<Namespace>,
    earlier: Slot,
    retries: Retries,
    /// Whether it has undone an edit that left the copy's digest in place.
    has_repaired: bool,
}

impl<'a> Job<'a> {
    fn new(state: &'a State, share: &'a ShareEntry, key: &'a Key, lane: Lane) -> Option<Self> {
        let (desired, earlier) = share.begin(&key.namespace)?;
        let namespace = state.namespaces.get(&key.namespace);
        let revision = namespace.as_ref().map(|it| desired.assignment.for_namespace(it)).unwrap_or_default();
        let goal = desired.goal(revision);
        let (seen, epoch) =
            state.copies.select(&key.namespace, |copy| goal.owns(copy) || copy.name.starts_with(&goal.name));
        Some(Self {
            share,
            writer: Writer { state, key, lane, desired, revision, seen, epoch, wrote: false },
            namespace,
            has_repaired: false,
            retries: earlier.retries.as_deref().cloned().unwrap_or_default(),
            earlier,
        })
    }

    async fn run(mut self) -> Option<Retry> {
        let (desired, revision) = (self.writer.desired.clone(), self.writer.revision);
        let mut synced = Synced { generation: desired.assignment.generation, revision, outcome: Outcome::None };
        let retry = match self.serve(&desired, revision).await.map_err(|stop| self.judge(stop)) {
            Ok(outcome) => {
                synced.outcome = outcome;
                if self.has_repaired || self.is_repair(&synced) {
                    let message =
                        format!("put the copy in {} right, after it was edited or deleted", self.writer.key.namespace);
                    self.writer.state.context.events.publish(&self.share.id, &Event::normal("Repaired", message));
                }
                let releasing = self.release(&synced.outcome).await;
                self.pause_if_fighting(&synced).or(releasing)
            }
            Err((Some(problem), retry)) => {
                if self.earlier.synced.outcome.problem().is_none_or(|earlier| **earlier != problem) {
                    self.warn(&problem.message);
                }
                synced.outcome = self.earlier.synced.outcome.then_failed(problem, revision);
                retry.into_iter().chain(self.release(&synced.outcome).await).min_by_key(Retry::time)
            }
            Err((None, retry)) => {
                // The last outcome stands, except that a copy whose repair waits for the budget is not up to date.
                let was_current =
                    (synced.generation, revision) == (self.earlier.synced.generation, self.earlier.synced.revision);
                if !(was_current && matches!(retry, Some(Retry::NotBefore(_)))) {
                    synced = self.earlier.synced.clone();
                }
                retry
            }
        };
        // Before the outcome counts, so that a Share which is Ready has its entries.
        let of_accounts = accounts::sync(self.writer.state, self.writer.key).await;
        self.record(synced);
        retry.into_iter().chain(of_accounts).min_by_key(Retry::time)
    }

    async fn serve(&mut self, desired: &Desired, revision: Revision) -> Result<Outcome, Stop> {
        let state = self.writer.state;
        let obstacles = std::mem::take(&mut self.retries.obstacles);
        let Some(namespace) = self.namespace.clone() else {
            return self.create_namespace(desired).await.map(|()| Outcome::None).map_err(Stop::Api);
        };
        if !desired.spec().targets.selects(&namespace, &state.context.scope) {
            return Ok(Outcome::None);
        }
        if revision == Revision::UNKNOWN {
            let compared = desired.assignment.rollout.revision;
            let wanted = desired.fingerprint(compared, &namespace);
            let differs = desired.goal(compared).would_change(&self.writer.seen, wanted);
            return Ok(Outcome::Keeps { compared, differs });
        }
        let wanted = desired.render(state, revision, &namespace).await?;
        if desired.assignment.keeps_copies(revision) && self.writer.goal().holds_other(&self.writer.seen, &wanted) {
            return Ok(Outcome::Keeps { compared: revision, differs: true });
        }
        if self.may_be_relabelled(desired, &wanted)
            && let Some(copy) = self.writer.read_plain().await?
            && let whole = self.writer.whole().await?
            && let Some(problem) =
                check::regression(&desired.assignment.spec, &whole, &copy, &whole.render((&namespace).into())?)
        {
            return Err(Stop::Lasting(problem));
        }
        if self.expects_conflict(desired) {
            self.writer.look(&wanted).await?;
        }
        for _ in 0..MOST_STEPS {
            match self.next(&namespace, &wanted) {
                Next::Write(write) if write.adopts && desired.since.elapsed() < ADOPTION_DELAY => {
                    return Err(Stop::Later(desired.since + ADOPTION_DELAY));
                }
                Next::Write(write) => {
                    self.has_repaired |= write.repairs;
                    self.writer.write(*write, &wanted, &namespace).await?;
                }
                Next::Holds(digest) => return Ok(Outcome::Holds(digest)),
                Next::IsSource => return Ok(Outcome::IsSource),
                Next::Conflict(message) => {
                    self.retries.obstacles = self.follow(&wanted, obstacles);
                    return Err(Stop::Conflict(message));
                }
            }
        }
        let message =
            "the copy is changed as it is written; exempt it from the mutating policy or controller that does so";
        Err(Stop::Failed(Problem::new("Contested", message)))
    }

    /// Has the key queued when an object under one of the copy's names changes. Some may be `followed` already.
    fn follow(&self, wanted: &Rendered, followed: Vec<Arc<Following>>) -> Vec<Arc<Following>> {
        let Writer { state, key, .. } = self.writer;
        let follow = |name: String| {
            let place = ObjectRef::new(self.writer.goal().kind, &key.namespace, &name);
            followed.iter().find(|it| it.place == place).cloned().unwrap_or_else(|| {
                let (queue, Key { share, namespace }) = (state.queue.clone(), key.clone());
                state.context.objects.follow(place, move || queue.push(&share, &namespace, Need::Bulk)).into()
            })
        };
        self.writer.names(wanted).into_iter().map(follow).collect()
    }

    fn next(&self, namespace: &Namespace, wanted: &Rendered) -> Next {
        let Writer { state, seen, .. } = &self.writer;
        let index = state.context.index.lock();
        let owner_of = &|object: &_| state.copies.owner_of(object);
        let target = Target { namespace, seen, index: &index, owner_of, now: Timestamp::now() };
        self.writer.goal().serve(target, wanted, state.key.since)
    }

    /// Whether the copy is about to change though its revision has not, as far as this leader knows.
    fn may_be_relabelled(&self, desired: &Desired, wanted: &Rendered) -> bool {
        let (Writer { revision, seen, .. }, earlier) = (&self.writer, &self.earlier.synced);
        let is_same_revision = earlier.outcome == Outcome::None || earlier.revision == *revision;
        let is_conditional = !desired.assignment.recipe(*revision).layers.is_empty();
        is_conditional
            && (is_same_revision || earlier.outcome.problem().is_some())
            && self.writer.goal().holds_other(seen, wanted)
    }

    /// Whether a missing copy probably has another object in its way. A read then finds that out without a failed create.
    fn expects_conflict(&self, desired: &Desired) -> bool {
        let is_first_look = self.earlier.synced.outcome == Outcome::None && self.writer.lane == Lane::Bulk;
        let had_conflict = self.earlier.synced.outcome.problem().is_some_and(|it| it.reason == Failure::CONFLICT);
        had_conflict || (is_first_look && desired.inherited)
    }

    async fn create_namespace(&self, desired: &Desired) -> Result<(), ApiError> {
        let (context, name, targets) =
            (&self.writer.state.context, &*self.writer.key.namespace, &desired.spec().targets);
        let wanted = context.scope.watches(name) && targets.is_named(name);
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
            Ok(()) if outcome.problem().is_some() => None,
            Ok(()) => {
                self.retries.failures = 0;
                None
            }
            Err(stop) => {
                let (problem, retry) = self.judge(stop);
                problem.inspect(|problem| self.warn(&problem.message));
                retry
            }
        }
    }

    /// Whether it has written, though nothing had changed but the copy.
    fn is_repair(&self, synced: &Synced) -> bool {
        self.writer.wrote && *synced == self.earlier.synced
    }

    /// Counts a repair, and asks for a pause after too many in a row.
    fn pause_if_fighting(&mut self, synced: &Synced) -> Option<Retry> {
        let (now, is_repair, repairs) = (Instant::now(), self.is_repair(synced), &mut self.retries.repairs);
        repairs.take_if(|(_, last)| now > *last + FIGHT_PAUSE * 2);
        if !is_repair {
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
            Stop::Outdated => (None, Some(self.back_off())),
            Stop::Lasting(problem) => (Some(problem), None),
            Stop::Conflict(message) => {
                let pause = CONFLICT_POLL.max(POLL_EACH * self.writer.state.queue.waiting() as u32);
                (Some(Problem::new(Failure::CONFLICT, message)), Some(Retry::At(Instant::now() + pause)))
            }
            Stop::Failed(problem) => (Some(problem), Some(self.back_off())),
            Stop::Api(error) if error.is_throttled() => {
                tracing::debug!("{error}");
                let retry = if self.writer.lane == Lane::Urgent { Retry::Urgently } else { Retry::At };
                (None, Some(retry(Instant::now())))
            }
            // The first error is most often a namespace that has begun to terminate, of which we are about to hear.
            Stop::Api(_) if self.retries.failures == 0 => (None, Some(self.back_off())),
            Stop::Api(error) => {
                let reason = if error.is_refusal() { Problem::REFUSED } else { "WriteFailed" };
                (Some(Problem::new(reason, error)), Some(self.back_off()))
            }
        }
    }

    fn warn(&self, message: &str) {
        let Key { share, namespace } = self.writer.key;
        tracing::warn!(share = &**share, namespace = &**namespace, "{}", message.escape_debug());
    }

    fn back_off(&mut self) -> Retry {
        let pause = podshare_runtime::pause_after(self.retries.failures, FIRST_RETRY, LONGEST_RETRY);
        self.retries.failures += 1;
        let time = Instant::now() + pause;
        let is_urgent = self.writer.lane == Lane::Urgent && self.retries.failures <= URGENT_RETRIES;
        if is_urgent { Retry::Urgently(time) } else { Retry::At(time) }
    }

    fn record(self, synced: Synced) {
        let (Writer { state, key, desired, lane, .. }, earlier) = (&self.writer, &self.earlier);
        let is_served = matches!(synced.outcome, Outcome::Holds(_) | Outcome::IsSource);
        let is_same =
            is_served && (&earlier.synced.outcome, earlier.synced.revision) == (&synced.outcome, synced.revision);
        let is_on = self.namespace.as_ref().is_some_and(|namespace| state.context.scope.injects(namespace));
        let injects = desired.injects(synced.revision).filter(|_| is_served && is_on);
        let now = Timestamp::now();
        // A new leader looks at every namespace, since the last one may not have got to it. But an upgrade rolls nothing.
        let is_upgrade = desired.assignment.is_from_earlier_release
            && *lane == Lane::Bulk
            && earlier.synced.outcome == Outcome::None;
        let has_become_ready = injects.is_some() && injects != earlier.injects && !is_upgrade;
        let retries = (!self.retries.is_empty()).then(|| Box::new(self.retries));
        self.share.finish(
            &key.namespace,
            Slot { synced, changed: if is_same { earlier.changed } else { now }, injects, retries },
        );
        if has_become_ready {
            state.missed.push(key, now);
        }
    }
}
