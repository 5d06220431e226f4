//! What the tasks that serve namespaces have in common: the caches and the queues.

use std::{collections::HashMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use podshare_plan::namespace::NamespaceView;
use tokio::sync::Notify;

use super::{
    cache::{AccountCache, ConsumerCache, CopyCache, NamespaceCache, ShareCache, ShareEntry, UnwantedCache},
    queue::Queue,
    restarts::Missed,
};
use crate::{context::Context, digest_key::StoredKey, metrics::Metrics};

pub struct State {
    pub context: Arc<Context>,
    pub key: StoredKey,
    pub namespaces: NamespaceCache,
    pub copies: CopyCache,
    pub accounts: AccountCache,
    pub shares: ShareCache,
    pub consumers: ConsumerCache,
    pub unwanted: UnwantedCache,
    /// When each Share was deleted whose deletion does not count yet.
    pub recent_deletions: Mutex<HashMap<Arc<str>, Instant>>,
    pub queue: Arc<Queue>,
    pub prune_queue: Arc<Queue>,
    /// Notified when there may be a workload to restart.
    pub restarts: Notify,
    pub missed: Missed,
}

impl State {
    pub fn new(context: Arc<Context>, key: StoredKey) -> Self {
        Self {
            key,
            namespaces: NamespaceCache::default(),
            copies: CopyCache::default(),
            accounts: AccountCache::default(),
            shares: ShareCache::default(),
            consumers: ConsumerCache::default(),
            unwanted: UnwantedCache::default(),
            recent_deletions: Mutex::default(),
            queue: Queue::new(&context.metrics),
            // The metric of queue depth is about writes, so this queue counts into gauges that nobody serves.
            prune_queue: Queue::new(&Metrics::default()),
            restarts: Notify::new(),
            missed: Missed::default(),
            context,
        }
    }

    /// What the caches know of one Share in one namespace.
    pub fn view(&self, share: &ShareEntry, name: &Arc<str>) -> NamespaceView {
        let (desired, slot) = (share.desired(), share.slot(name));
        let (namespace, followed) =
            (self.namespaces.get(name), desired.as_ref().filter(|it| it.assignment.follows_consumers()));
        let rendered = followed.zip(namespace.as_ref()).map(|(desired, namespace)| {
            let rollout = &desired.assignment.rollout;
            [rollout.stable_revision, rollout.revision].map(|revision| desired.fingerprint(revision, namespace))
        });
        NamespaceView {
            name: name.clone(),
            rendered: rendered.unwrap_or_default(),
            forbidden: followed.and_then(|_| self.consumers.lock().forbidden(name)),
            changed: slot
                .as_ref()
                .map(|slot| slot.changed)
                .max(desired.as_ref().map(|it| it.revised))
                .unwrap_or_default(),
            namespace,
            assignment: desired.map(|desired| desired.assignment.clone()),
            synced: slot.map(|slot| slot.synced),
            copies: self.copies.of_share(name, &share.id.name),
        }
    }

    /// Brings the survey of a Share's consumers up to date with its copy in one namespace. Returns whether that was news.
    pub fn survey(&self, share: &ShareEntry, view: &NamespaceView) -> bool {
        let copy = view.forbidden.as_ref().and_then(|_| view.copy(&self.context.scope));
        let is_news = self.consumers.lock().set_copy(&share.id.name, &view.name, copy);
        if is_news {
            share.wake();
        }
        is_news
    }
}
