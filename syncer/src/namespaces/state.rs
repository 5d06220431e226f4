//! What the tasks that serve namespaces have in common: the caches, the queues and the write budget.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use podshare_api::Timestamp;
use podshare_plan::namespace::NamespaceView;
use tokio::sync::Notify;

use super::{
    budget::Budget,
    cache::{ConsumerCache, CopyCache, NamespaceCache, ShareCache, ShareEntry, UnwantedCache},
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
    pub queue: Arc<Queue>,
    pub prune_queue: Arc<Queue>,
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
    pub fn view(&self, share: &ShareEntry, name: &Arc<str>) -> NamespaceView {
        let (desired, slot) = (share.desired(), share.slot(name));
        let changed = slot.as_ref().and_then(|slot| slot.changed).max(desired.as_ref().map(|it| it.revised));
        NamespaceView {
            name: name.clone(),
            namespace: self.namespaces.get(name),
            assignment: desired.map(|desired| desired.assignment.clone()),
            synced: slot.map(|slot| slot.synced),
            copies: self.copies.of_share(name, &share.id.name),
            consumers: self.consumers.get(name),
            unchanged_for: changed.map_or(Duration::ZERO, |changed| changed.elapsed()),
            now: Timestamp::now(),
        }
    }
}
