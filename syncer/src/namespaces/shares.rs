//! What one Share's coming, changing or going means for the other Shares, and for its own copies once it is gone.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::ShareSpec;
use podshare_plan::copy::{Goal, PruneRecord, ShareIndex};

use super::{Engine, audience::Namespaces, queue::Need};
use crate::{
    controller::{Controller, Declared, Identity},
    index::ADOPTION_DELAY,
};

/// How often the clean-up of a deleted Share looks, in memory, whether its last copy has gone.
const CLEAN_UP_POLL: Duration = Duration::from_secs(1);

impl Controller for Engine {
    type Spec = ShareSpec;
    type Audience = Namespaces;

    fn open(self: &Arc<Self>, identity: &Identity) -> Namespaces {
        Namespaces::open(self.clone(), identity)
    }

    fn applied(&self, Identity { name, uid, .. }: &Identity, object: Option<&Declared<ShareSpec>>) {
        self.change_index(name, |index| index.insert(name, uid, object.map(Declared::goal)));
    }

    fn deleted(&self, Identity { name, uid, .. }: &Identity) {
        self.change_index(name, |index| index.remove(name, uid));
        self.review_everywhere(name);
    }

    async fn prune(&self, record: PruneRecord) {
        let (name, goal) = (Arc::<str>::from(&*record.share), Goal::deleted(record));
        if !self.stays_deleted(&name).await {
            return;
        }
        self.prove_deletion(&goal);
        self.review_everywhere(&name);
        while !self.has_cleaned_up(&name, &goal) {
            tokio::time::sleep(CLEAN_UP_POLL).await;
        }
    }
}

impl Engine {
    /// Plans a copy again when it gains or loses a reader, since that decides whether it may go. Never returns.
    pub(super) async fn follow_sources(&self) {
        loop {
            for source in self.context.index.changed_sources().await {
                if let Some(share) = self.state.lock().copies.owner_of(&source) {
                    self.queue.push(&share.into(), &source.namespace.into(), Need::Bulk);
                }
            }
        }
    }

    /// Changes one Share's entry, and wakes the Shares to which it may have left a copy.
    fn change_index(&self, share: &str, change: impl FnOnce(&mut ShareIndex)) {
        let (state, mut index) = (self.state.lock(), self.context.index.lock());
        let copy_name = index.goal(share).map(|goal| goal.name.clone());
        change(&mut index);
        for (other, served) in state.shares.iter().filter(|(other, _)| ***other != *share) {
            if served.order.as_ref().is_some_and(|order| Some(&order.goal.name) == copy_name.as_ref()) {
                served.slots.keys().for_each(|namespace| self.queue.push(other, namespace, Need::Bulk));
            }
        }
    }

    /// Waits for the rest of the command, which may bring the Share back or delete the one that would take its copies.
    async fn stays_deleted(&self, name: &Arc<str>) -> bool {
        let now = Instant::now();
        {
            let mut state = self.state.lock();
            if state.shares.get(name).is_some_and(|successor| successor.order.is_some()) {
                return false;
            }
            state.recent_deletions.insert(name.clone(), now);
        }
        tokio::time::sleep(ADOPTION_DELAY).await;
        let deletions = &mut self.state.lock().recent_deletions;
        deletions.get(name) == Some(&now) && deletions.remove(name).is_some()
    }

    /// Notes that a Share was deleted, and wakes the Shares that waited for that to take its copies.
    fn prove_deletion(&self, goal: &Goal) {
        let (state, mut index) = (self.state.lock(), self.context.index.lock());
        index.insert_deleted(goal.clone());
        for namespace in state.copies.holders(&goal.share).filter_map(|name| state.namespaces.get(name)) {
            let copies = state.copies.in_namespace(&namespace.name).iter().filter(|copy| goal.owns(copy));
            for successor in copies.filter_map(|copy| index.successor(namespace, copy)) {
                self.queue.push(&successor.into(), &namespace.name, Need::Bulk);
            }
        }
    }

    /// Ends the pruning for a deleted Share if it has no copy left, or a new Share of its name has taken them.
    fn has_cleaned_up(&self, name: &str, goal: &Goal) -> bool {
        let (state, mut index) = (self.state.lock(), self.context.index.lock());
        if index.deleted(name) != Some(goal) {
            return true;
        }
        let is_done = match state.shares.get(name) {
            Some(successor) => successor.order.is_some(),
            // A write that was under way at the deletion may still leave a copy.
            None => state.unwanted.count(name) == 0 && !self.queue.is_running(name),
        };
        if is_done {
            index.remove_deleted(name);
        }
        is_done
    }
}
