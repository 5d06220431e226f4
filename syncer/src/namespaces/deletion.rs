//! Prunes the copies of a deleted Share, unless a new Share of its name takes them first.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_plan::copy::{Goal, PruneRecord};

use super::{prune, queue::Need, state::State};
use crate::index::ADOPTION_DELAY;

/// How often the clean-up looks, in memory, whether the last copy has gone.
const POLL: Duration = Duration::from_secs(1);

/// Returns when no copy, and no entry in a ServiceAccount, is left to the deleted Share.
pub async fn prune_copies(state: &State, record: PruneRecord) {
    let (name, goal) = (Arc::<str>::from(&*record.share), Goal::deleted(record));
    // The rest of the same command may bring the Share back, or delete the one that would take its copies.
    let now = Instant::now();
    state.recent_deletions.lock().insert(name.clone(), now);
    if state.shares.get(&name).is_some_and(|successor| successor.desired().is_some()) {
        return cancel(state, &name);
    }
    tokio::time::sleep(ADOPTION_DELAY).await;
    if state.recent_deletions.lock().extract_if(|share, at| (share, *at) == (&name, now)).next().is_none() {
        return;
    }
    state.context.index.lock().insert_deleted(goal.clone());
    enqueue_successors(state, &name);
    prune::enqueue_everywhere(state, &name);
    state.accounts.holders(&name).iter().for_each(|namespace| state.queue.push(&name, namespace, Need::Bulk));
    while state.context.index.lock().deleted(&name) == Some(&goal) {
        if is_done(state, &name) {
            return state.context.index.lock().remove_deleted(&name);
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Forgets the deletion of an earlier Share of this name, whose copies the present one takes over.
pub fn cancel(state: &State, name: &str) {
    state.recent_deletions.lock().remove(name);
    state.context.index.lock().remove_deleted(name);
}

/// Queues the Shares that were waiting for proof of this deletion to take its copies.
fn enqueue_successors(state: &State, share: &str) {
    for namespace in state.copies.holders(share).iter().filter_map(|name| state.namespaces.get(name)) {
        for copy in state.copies.of_share(&namespace.name, share) {
            if let Some(successor) = state.context.index.lock().successor(&namespace, &copy) {
                state.queue.push(&successor.into(), &namespace.name, Need::Bulk);
            }
        }
    }
}

fn is_done(state: &State, name: &Arc<str>) -> bool {
    match state.shares.get(name) {
        Some(successor) => successor.desired().is_some(),
        // A write that was under way at the deletion may still leave a copy, which its worker notes before it finishes.
        None => {
            !state.queue.is_running(name)
                && state.unwanted.namespaces(name).is_empty()
                && state.accounts.holders(name).is_empty()
        }
    }
}
