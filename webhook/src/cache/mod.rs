//! The webhook's cache of the cluster, so that a review in the steady state costs no API call.
//!
//! Watches feed it Shares whole, and namespaces and copies by their metadata alone. Only this file takes its lock.

mod copies;
mod missing;
mod shares;
mod state;

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use parking_lot::{Mutex, RwLock};
use podshare_api::{Kind, Namespace, ObjectRef, Share, names};
use podshare_inject::Rule;
use podshare_runtime::{Change, FirstLists, Process, Resource};
use tokio::{sync::Notify, time::Instant};

pub use self::state::NamespaceView;
use self::{
    copies::{Interner, Namespaced},
    missing::Read,
    shares::CachedShare,
    state::State,
};

/// Shares, namespaces and copies, kept current by watches.
pub struct Cache {
    state: RwLock<State>,
    changed: Notify,
}

impl Cache {
    /// Starts the watches. The process is unready until each has listed.
    pub fn start(Process { client, scope, health, .. }: &Process) -> Arc<Self> {
        let state = State::new(scope.clone(), FirstLists::new(scope, 2, Kind::ALL.len()));
        let cache = Arc::new(Self { state: RwLock::new(state), changed: Notify::new() });

        let shares = client.watch(Resource::SHARE.all(), health.check("shares"), <CachedShare as From<Share>>::from);
        let shares = shares.map(|change| (None, change));
        cache.feed(Resource::SHARE, shares, |state, _, change| state.change_share(change));

        let query = Resource::NAMESPACE.all().metadata_only();
        let namespaces = client.watch(query, health.check("namespaces"), |namespace: Namespace| namespace);
        let namespaces = namespaces.map(|change| (None, change));
        cache.feed(Resource::NAMESPACE, namespaces, |state, _, change| state.change_namespace(change));

        let interner = Arc::new(Mutex::new(Interner::default()));
        for kind in Kind::ALL {
            let (resource, interner) = (Resource::from(kind), interner.clone());
            let keep = move |object| Namespaced::new(kind, object, &mut interner.lock());
            let query = resource.all().labels(names::SHARE).metadata_only();
            let copies = client.watch_scoped(scope, query, health.check(resource.plural), keep);
            let copies = copies.map(|(covered, change)| (covered, change.unwrap_or_default()));
            cache.feed(resource, copies, move |state, covered, change| state.change_copy(kind, covered, change));
        }
        cache
    }

    /// Returns once every watch has listed. A Pod that was decided earlier could miss Shares.
    pub async fn synced(&self) {
        self.until(|state| state.lists.are_complete()).await;
    }

    /// Calls `read` under the lock with one namespace's part of the cache.
    ///
    /// Gives `None` if the namespace is not cached as having injection on, unless the caller passes it as `uncached`.
    pub fn view<T>(
        &self,
        name: &str,
        uncached: Option<&Namespace>,
        read: impl FnOnce(&NamespaceView<'_>) -> T,
    ) -> Option<T> {
        self.state.read().view(name, uncached).as_ref().map(read)
    }

    /// The read of an object that no watch shows. Pods share it for a while.
    pub fn shared_read(&self, object: &ObjectRef) -> Read {
        self.state.write().missing.read(object)
    }

    /// Has the next Pod read an object again.
    pub fn forget_read(&self, object: &ObjectRef) {
        self.state.write().missing.reads.remove(object);
    }

    /// When the one wait for this copy ends, or ended; a first call starts it. `None` if the copy is not awaited.
    pub fn wait_deadline(&self, namespace: &str, rule: &Rule, wait: Duration) -> Option<Instant> {
        let mut state = self.state.write();
        state.awaits(namespace, rule).then(|| state.missing.deadline(namespace, rule, wait))
    }

    /// Returns once this copy exists, or can no longer come.
    pub async fn copy_settled(&self, namespace: &str, rule: &Rule) {
        self.until(|state| !state.awaits(namespace, rule)).await;
    }

    /// Notes that a wait for a copy has run out.
    pub fn mark_stalled(&self) {
        self.state.write().missing.stalled = true;
    }

    /// Whether a wait has run out and no copy has been written anywhere since, so that the syncer may be down.
    pub fn is_stalled(&self) -> bool {
        self.state.read().missing.stalled
    }

    async fn until(&self, test: impl Fn(&State) -> bool) {
        loop {
            // Subscribing before the test means that a change right after the test is not missed.
            let changed = self.changed.notified();
            if test(&self.state.read()) {
                return;
            }
            changed.await;
        }
    }

    /// Applies the changes of a watch. Each comes with the namespace that its watch covers, or `None` for all.
    fn feed<U: Send + 'static>(
        self: &Arc<Self>,
        resource: Resource,
        mut changes: impl Stream<Item = (Option<String>, Change<U>)> + Unpin + Send + 'static,
        apply: impl Fn(&mut State, Option<&str>, Change<U>) + Send + 'static,
    ) {
        let cache = self.clone();
        tokio::spawn(async move {
            while let Some((covered, change)) = changes.next().await {
                let mut state = cache.state.write();
                state.lists.note(resource, covered.as_deref(), &change);
                apply(&mut state, covered.as_deref(), change);
                drop(state);
                cache.changed.notify_waiters();
            }
        });
    }
}
