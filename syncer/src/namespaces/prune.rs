//! Deletes unwanted copies, and first finds out whether they are in use.
//!
//! It has a queue of its own, so that no write waits behind its lists. A key starts in the urgent lane, which deletes
//! what needs no check. Checks happen in the bulk lane, at a bounded rate.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::Revision;
use podshare_plan::copy::{Disposal, References};
use podshare_runtime::{ApiError, Resource};
use tokio::{
    sync::Mutex,
    task::JoinSet,
    time::{Interval, MissedTickBehavior},
};

use super::{
    cache::{Leftover, Leftovers},
    queue::{Key, Lane, Need, Retry},
    state::State,
    writer::delete_copy,
};
use crate::usage;

const SLOTS: [(Lane, usize); 2] = [(Lane::Urgent, 24), (Lane::Bulk, 8)];
/// The least time between two lists, over all Shares and namespaces.
const LIST_INTERVAL: Duration = Duration::from_millis(5);
/// The bounds of the pause between looks at a copy in use, which grows with the time that it has waited.
const SHORTEST_POLL: Duration = Duration::from_secs(5);
const LONGEST_POLL: Duration = Duration::from_secs(30);
/// The pause is at least this for every key that waits, so that copies which stay for months cost little.
const POLL_EACH: Duration = Duration::from_millis(50);
/// How long a copy is left for the Share that is about to take it over in place.
const HANDOVER: Duration = Duration::from_secs(5);

pub fn start(state: &Arc<State>, tasks: &mut JoinSet<()>) {
    let mut pace = tokio::time::interval(LIST_INTERVAL);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (own, pace) = (state.clone(), Arc::new(Mutex::new(pace)));
    state.prune_queue.start(tasks, SLOTS, move |key, lane| prune(own.clone(), key, lane, pace.clone()));
}

/// Works out again which of a Share's copies in a namespace are unwanted, and has them pruned.
pub fn enqueue(state: &State, key: &Key) {
    if !refresh(state, key).copies.is_empty() {
        state.prune_queue.push(&key.share, &key.namespace, Need::Urgent);
    }
}

/// [`enqueue`], wherever the Share has or had a copy.
pub fn enqueue_everywhere(state: &State, share: &Arc<str>) {
    for namespace in [state.copies.holders(share), state.unwanted.namespaces(share)].concat() {
        enqueue(state, &Key { share: share.clone(), namespace });
    }
}

/// Brings a key's unwanted copies up to date. Each keeps its times, unless its disposal has changed.
pub fn refresh(state: &State, key: &Key) -> Leftovers {
    update(state, key, |leftovers| {
        let earlier = std::mem::replace(&mut leftovers.copies, find_unwanted(state, key));
        for now in &mut leftovers.copies {
            if let Some(then) = earlier.iter().find(|it| it.copy.uid == now.copy.uid && it.disposal == now.disposal) {
                (now.since, now.due) = (then.since, then.due);
            }
        }
    })
}

/// Changes a key's unwanted copies, and has the Share's status say so.
fn update(state: &State, key: &Key, change: impl FnOnce(&mut Leftovers)) -> Leftovers {
    let mut before = (0, None);
    let after = state.unwanted.update(key, |leftovers| {
        before = (leftovers.copies.len(), leftovers.problem.clone());
        change(leftovers);
    });
    if before != (after.copies.len(), after.problem.clone()) {
        state.shares.get(&key.share).inspect(|share| share.recount(Some(&key.namespace)));
    }
    after
}

fn find_unwanted(state: &State, key: &Key) -> Vec<Leftover> {
    // The copies are read first. One that was just written for a newer spec or label must not be judged by the older.
    let copies = state.copies.of_share(&key.namespace, &key.share);
    let namespace = state.namespaces.get(&key.namespace);
    let (desired, index) = (state.shares.get(&key.share).and_then(|share| share.desired()), state.context.index.lock());
    // A Share without an assignment prunes nothing, and while it exists neither does a deleted one of its name.
    let (Some(namespace), now) = (&namespace, Instant::now()) else { return Vec::new() };
    let own = desired.as_ref().and_then(|desired| {
        let revision = desired.assignment.for_namespace(namespace);
        let keeps_all =
            revision == Revision::UNKNOWN && desired.spec().targets.selects(namespace, &state.context.scope);
        (!keeps_all).then(|| desired.goal(revision))
    });
    let Some(goal) = (if index.contains(&key.share) { own } else { index.deleted(&key.share) }) else {
        return Vec::new();
    };
    let leftover = |(copy, disposal)| {
        let handover = || if index.successor(namespace, copy).is_some() { HANDOVER } else { Duration::ZERO };
        let wait = match disposal {
            // A Pod that was admitted with this copy may not be stored yet.
            Disposal::DeleteWhenUnused if goal.injects || copy.is_version() => {
                Some(handover().max(state.context.args.prune_grace))
            }
            Disposal::DeleteWhenUnused | Disposal::Delete => Some(handover()),
            Disposal::KeepFor(_) | Disposal::Keep => None,
        };
        Leftover { copy: copy.clone(), disposal, since: now, due: wait.map(|wait| now + wait) }
    };
    goal.unwanted(namespace, &copies, &index).into_iter().map(leftover).collect()
}

/// Deletes what may go now, and says when to look at the rest.
async fn prune(state: Arc<State>, key: Key, lane: Lane, pace: Arc<Mutex<Interval>>) -> Option<Retry> {
    let (state, key) = (&*state, &key);
    let (mut due, now) = (refresh(state, key), Instant::now());
    due.copies
        .retain(|it| it.due.is_some_and(|due| due <= now) && (lane == Lane::Bulk || it.disposal == Disposal::Delete));
    if !due.copies.is_empty() {
        let problem = delete_unused(state, key, &mut due, &pace).await.err();
        let problem = problem.filter(|error| !error.is_conflict() && !error.is_throttled());
        let (problem, least) = (problem.map(|error| error.to_string()), POLL_EACH * state.prune_queue.waiting() as u32);
        update(state, key, |leftovers| {
            for stays in leftovers.copies.iter_mut().filter(|now| due.copies.iter().any(|then| then.is(now))) {
                let pause = (stays.since.elapsed() / 10).clamp(SHORTEST_POLL, LONGEST_POLL);
                stays.due = Some(Instant::now() + pause.max(least));
            }
            if let Some(why) = problem.as_ref().filter(|_| leftovers.problem != problem) {
                tracing::warn!(share = &*key.share, "an unwanted copy stays: {why}");
            }
            (leftovers.likeliest, leftovers.problem) = (due.likeliest, problem);
        });
    }
    refresh(state, key).copies.iter().filter_map(|it| it.due).min().map(Retry::At)
}

async fn delete_unused(state: &State, key: &Key, due: &mut Leftovers, pace: &Mutex<Interval>) -> Result<(), ApiError> {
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
        pace.lock().await.tick().await;
        usage::list(&state.context.client, kind, Some(&key.namespace), |user| references.add(kind.kind, &user)).await?;
    }
    for unused in due.copies.iter().filter(|it| !is_used(&references, it)) {
        // During the lists, a Share may have come to want the copy or to read it.
        if let Some(still) = refresh(state, key).copies.iter().find(|now| now.is(unused)) {
            delete_copy(state, &key.namespace, &still.copy).await?;
        }
    }
    Ok(())
}
