//! What the tasks that serve namespaces have in common: the caches, the queues and the write budget.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use podshare_api::{Namespace, Timestamp};
use podshare_plan::{copy::Seen, namespace::NamespaceView, restart::Consumers};
use tokio::sync::Notify;

use super::{
    budget::Budget,
    cache::{ConsumerCache, CopyCache, NamespaceCache, ShareCache, ShareEntry, Slot, UnwantedCache},
    desired::Desired,
    queue::Queue,
};
use crate::{context::Context, digest_key::StoredKey, metrics::Metrics};

pub struct State {
    pub context: Arc<Context>,
    pub key: StoredKey,
    pub namespaces: NamespaceCache,
    pub copies: CopyCache,
    pub shares: ShareCache,
    pub consumers: ConsumerCache,
    pub unwanted: UnwantedCache,
    /// When each Share was deleted whose deletion does not count yet.
    pub recent_deletions: Mutex<HashMap<Arc<str>, Instant>>,
    pub queue: Queue,
    pub prune_queue: Queue,
    pub budget: Mutex<Budget>,
    /// Notified when there may be a workload to restart.
    pub restarts: Notify,
}

impl State {
    pub fn new(context: Arc<Context>, key: StoredKey) -> Self {
        Self {
            key,
            namespaces: NamespaceCache::default(),
            copies: CopyCache::default(),
            shares: ShareCache::default(),
            consumers: ConsumerCache::default(),
            unwanted: UnwantedCache::default(),
            recent_deletions: Mutex::default(),
            queue: Queue::new(&context.metrics),
            // The metric of queue depth is about writes, so this queue counts into gauges that nobody serves.
            prune_queue: Queue::new(&Metrics::default()),
            budget: Mutex::new(Budget::new(context.args.write_budget)),
            restarts: Notify::new(),
            context,
        }
    }

    /// What the caches know of one Share in one namespace.
    pub fn snapshot(&self, share: &ShareEntry, name: &Arc<str>) -> Snapshot {
        Snapshot {
            name: name.clone(),
            namespace: self.namespaces.get(name),
            desired: share.desired(),
            slot: share.slot(name),
            copies: self.copies.of_share(name, &share.id.name),
            consumers: self.consumers.get(name),
        }
    }
}

/// The owned data behind a [`NamespaceView`].
pub struct Snapshot {
    name: Arc<str>,
    namespace: Option<Namespace>,
    desired: Option<Arc<Desired>>,
    slot: Option<Slot>,
    copies: Vec<Seen>,
    consumers: Option<Arc<Consumers>>,
}

impl Snapshot {
    pub fn view(&self) -> NamespaceView<'_> {
        let changed = self.slot.as_ref().and_then(|slot| slot.changed).max(self.desired.as_ref().map(|it| it.revised));
        NamespaceView {
            name: &self.name,
            namespace: self.namespace.as_ref(),
            assignment: self.desired.as_ref().map(|desired| &*desired.assignment),
            synced: self.slot.as_ref().map(|slot| &slot.synced),
            copies: &self.copies,
            consumers: self.consumers.as_deref(),
            unchanged_for: changed.map_or(Duration::ZERO, |changed| changed.elapsed()),
            now: Timestamp::now(),
        }
    }
}
