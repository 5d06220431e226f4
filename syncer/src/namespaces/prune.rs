//! Deletes unwanted copies, and first finds out whether they are in use.
//!
//! It has a queue of its own, so that no write waits behind its lists. A key starts in the urgent lane, which deletes
//! what needs no check. Checks happen in the bulk lane, at a bounded rate.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_plan::copy::{Disposal, References, Seen};
use podshare_runtime::{ApiError, Resource};
use tokio::{task::JoinSet, time::MissedTickBehavior};

use super::{
    Engine,
    queue::{Key, Lane, Need, Queue, Retry},
    state::State,
    unwanted::{Leftover, Leftovers},
};
use crate::{Metrics, usage};

const SLOTS: [(Lane, usize); 2] = [(Lane::Urgent, 16), (Lane::Bulk, 4)];
/// The least time between two lists, over all Shares and namespaces.
const LIST_INTERVAL: Duration = Duration::from_millis(5);
/// The bounds of the pause between looks at a copy in use, which grows with the time that it has waited.
const SHORTEST_POLL: Duration = Duration::from_secs(5);
const LONGEST_POLL: Duration = Duration::from_secs(30);
/// The pause is at least this for every key that waits, so that copies which stay for months cost little.
const POLL_EACH: Duration = Duration::from_millis(50);
/// How long a copy is left for the Share that is about to take it over in place.
const HANDOVER: Duration = Duration::from_secs(5);

pub struct Pruner {
    queue: Queue,
    pace: tokio::sync::Mutex<tokio::time::Interval>,
}

impl Default for Pruner {
    fn default() -> Self {
        let mut pace = tokio::time::interval(LIST_INTERVAL);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // The metric of queue depth is about writes, so this queue counts into gauges that nobody serves.
        Self { queue: Queue::new(&Metrics::default()), pace: pace.into() }
    }
}

pub fn start(engine: &Arc<Engine>, tasks: &mut JoinSet<()>) {
    for lane in SLOTS.into_iter().flat_map(|(lane, slots)| std::iter::repeat_n(lane, slots)) {
        let engine = engine.clone();
        tasks.spawn(async move {
            loop {
                let key = engine.pruner.queue.pop(lane).await;
                let again = Box::pin(engine.prune_key(&key, lane)).await;
                engine.pruner.queue.finish(key, again.map(Retry::At));
            }
        });
    }
    let engine = engine.clone();
    tasks.spawn(async move { engine.pruner.queue.run_timers().await });
}

impl Engine {
    /// Works out again which of a Share's copies in a namespace are unwanted, and has them pruned.
    pub(super) fn review(&self, state: &mut State, key: &Key) {
        if self.note_unwanted(state, key).is_some() {
            self.pruner.queue.push(&key.share, &key.namespace, Need::Urgent);
        }
    }

    /// [`review`](Self::review), wherever the Share has or had a copy.
    pub(super) fn review_everywhere(&self, share: &Arc<str>) {
        let state = &mut *self.state.lock();
        let namespaces = state.copies.holders(share).chain(state.unwanted.namespaces(share));
        for namespace in namespaces.cloned().collect::<Vec<_>>() {
            self.review(state, &Key { share: share.clone(), namespace });
        }
    }

    /// Brings a key's unwanted copies up to date, and returns them if there are any.
    pub(super) fn note_unwanted<'a>(&self, state: &'a mut State, key: &Key) -> Option<&'a mut Leftovers> {
        let (index, now, served) = (self.context.index.lock(), Instant::now(), state.shares.get(&key.share));
        // A Share that can serve nothing prunes nothing, and neither does its deleted namesake.
        let goal = match index.contains(&key.share) {
            true => served.and_then(|served| Some(&served.order.as_ref()?.goal)),
            false => index.deleted(&key.share),
        };
        let mut copies = Vec::new();
        if let Some((goal, namespace)) = goal.zip(state.namespaces.get(&key.namespace)) {
            for (copy, disposal) in goal.unwanted(namespace, state.copies.in_namespace(&key.namespace), &index) {
                let handover = || if index.successor(namespace, copy).is_some() { HANDOVER } else { Duration::ZERO };
                let wait = match disposal {
                    // A Pod that was admitted with this copy may not be stored yet.
                    Disposal::DeleteWhenUnused if goal.injects || copy.is_version() => {
                        Some(handover().max(self.context.args.prune_grace))
                    }
                    Disposal::DeleteWhenUnused | Disposal::Delete => Some(handover()),
                    Disposal::KeepFor(_) | Disposal::Keep => None,
                };
                copies.push(Leftover { copy: copy.clone(), disposal, since: now, due: wait.map(|wait| now + wait) });
            }
        }
        if state.unwanted.replace(key, copies) {
            served.inspect(|served| served.changed.notify_one());
        }
        state.unwanted.get(key)
    }

    /// Deletes what may go now, and says when to look at the rest.
    async fn prune_key(&self, key: &Key, lane: Lane) -> Option<Instant> {
        let (mut leftovers, now) = (self.note_unwanted(&mut self.state.lock(), key)?.clone(), Instant::now());
        let is_for_lane = |it: &Leftover| lane == Lane::Bulk || it.disposal == Disposal::Delete;
        leftovers.copies.retain(|it| it.due.is_some_and(|due| due <= now) && is_for_lane(it));
        if !leftovers.copies.is_empty() {
            let problem = self.delete_unused(key, &mut leftovers).await.err().filter(|error| !error.is_conflict());
            self.put_off(key, leftovers, problem.map(|error| error.to_string()));
        }
        self.note_unwanted(&mut self.state.lock(), key)?.copies.iter().filter_map(|it| it.due).min()
    }

    async fn delete_unused(&self, key: &Key, due: &mut Leftovers) -> Result<(), ApiError> {
        let mut references = References::default();
        let is_used = |references: &References, it: &Leftover| {
            it.disposal == Disposal::DeleteWhenUnused && references.user_of(it.copy.kind, &it.copy.name).is_some()
        };
        let mut kinds: [Resource; _] = usage::USERS;
        kinds.sort_by_key(|kind| Some(*kind) != due.likeliest);
        for kind in kinds {
            if due.copies.iter().all(|it| it.disposal == Disposal::Delete || is_used(&references, it)) {
                break;
            }
            due.likeliest = Some(kind);
            self.pruner.pace.lock().await.tick().await;
            usage::list(&self.context.client, kind, Some(&key.namespace), |user| references.add(kind.kind, &user))
                .await?;
        }
        for unused in due.copies.iter().filter(|it| !is_used(&references, it)) {
            if let Some(copy) = self.if_still_unwanted(key, unused) {
                self.delete_copy(&key.namespace, &copy).await?;
            }
        }
        Ok(())
    }

    /// The copy as it is now, unless a Share has come to want it, or read it, during the lists.
    fn if_still_unwanted(&self, key: &Key, then: &Leftover) -> Option<Seen> {
        let state = &mut *self.state.lock();
        let now = self.note_unwanted(state, key)?.copies.iter().find(|now| now.copy.uid == then.copy.uid)?;
        (now.since == then.since).then(|| now.copy.clone())
    }

    /// Sets the next look at those of the `checked` copies that have stayed.
    fn put_off(&self, key: &Key, checked: Leftovers, problem: Option<String>) {
        let state = &mut *self.state.lock();
        let Some(leftovers) = state.unwanted.get(key) else { return };
        let least = POLL_EACH * self.pruner.queue.waiting() as u32;
        let was_checked =
            |now: &Leftover| checked.copies.iter().any(|it| it.copy.uid == now.copy.uid && it.since == now.since);
        for stays in leftovers.copies.iter_mut().filter(|now| was_checked(now)) {
            stays.due =
                Some(Instant::now() + (stays.since.elapsed() / 10).clamp(SHORTEST_POLL, LONGEST_POLL).max(least));
        }
        leftovers.likeliest = checked.likeliest;
        if leftovers.problem != problem {
            problem.iter().for_each(|why| tracing::warn!(share = &*key.share, "an unwanted copy stays: {why}"));
            leftovers.problem = problem;
            state.shares.get(&key.share).inspect(|served| served.changed.notify_one());
        }
    }
}
