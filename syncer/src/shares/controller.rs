//! What one Share's coming, changing or going means for the other Shares, and for its own copies once it is gone.

use std::{sync::Arc, time::Duration};

use podshare_api::{Prune, ShareSpec};
use podshare_plan::copy::{Goal, PruneRecord, ShareIndex};

use super::{Engine, audience::Namespaces, queue::Need};
use crate::keeper::{Controller, Declared, Identity};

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
        if record.prune == Prune::Never {
            return;
        }
        let (name, goal) = (Arc::<str>::from(&*record.share), Arc::new(Goal::deleted(record)));
        self.state.lock().deleted.insert(name.clone(), goal.clone());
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

    /// Ends the pruning for a deleted Share if it has no copy left, or a new Share of its name has taken them.
    fn has_cleaned_up(&self, name: &str, goal: &Arc<Goal>) -> bool {
        let mut state = self.state.lock();
        if !state.deleted.get(name).is_some_and(|present| Arc::ptr_eq(present, goal)) {
            return true;
        }
        let is_done = match state.shares.get(name) {
            Some(successor) => successor.order.is_some(),
            // A write that was under way at the deletion may still leave a copy.
            None => state.unwanted.count(name) == 0 && !self.queue.is_running(name),
        };
        is_done && state.deleted.remove(name).is_some()
    }
}
