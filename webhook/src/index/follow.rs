//! Feeds the index from watches: Shares whole, namespaces and labelled copies by their metadata alone.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use podshare_api::{Kind, Namespace, Share, names};
use podshare_runtime::{Change, FirstLists, Process, Resource};

use super::{
    Index, View,
    copies::{Names, Placed},
    shares::Entry,
};

impl Index {
    /// An index that follows the cluster from now on. The process is unready until it is whole.
    pub fn follow(Process { client, scope, health, .. }: &Process) -> Arc<Self> {
        let index = Arc::new(Self::new(scope.clone(), FirstLists::new(scope, 2, Kind::ALL.len())));

        let shares = client.watch(Resource::SHARE.all(), health.check("shares"), <Entry as From<Share>>::from);
        let shares = shares.map(|change| (None, change));
        index.feed(Resource::SHARE, shares, |view, _, change| view.change_share(change));

        let query = Resource::NAMESPACE.all().metadata_only();
        let namespaces = client.watch(query, health.check("namespaces"), |namespace: Namespace| namespace);
        let namespaces = namespaces.map(|change| (None, change));
        index.feed(Resource::NAMESPACE, namespaces, |view, _, change| view.change_namespace(change));

        let interned = Arc::new(Mutex::new(Names::default()));
        for kind in Kind::ALL {
            let (resource, interned) = (Resource::from(kind), interned.clone());
            let keep = move |object| Placed::new(kind, object, &mut interned.lock());
            let query = resource.all().labels(names::SHARE).metadata_only();
            let copies = client.watch_scoped(scope, query, health.check(resource.plural), keep);
            let copies = copies.map(|(covered, change)| (covered, change.unwrap_or_default()));
            index.feed(resource, copies, move |view, covered, change| view.change_copy(kind, covered, change));
        }
        index
    }

    fn feed<U: Send + 'static>(
        self: &Arc<Self>,
        resource: Resource,
        mut changes: impl Stream<Item = (Option<String>, Change<U>)> + Unpin + Send + 'static,
        apply: impl Fn(&mut View, Option<&str>, Change<U>) + Send + 'static,
    ) {
        let index = self.clone();
        tokio::spawn(async move {
            while let Some((covered, change)) = changes.next().await {
                let mut view = index.write();
                view.lists.note(resource, covered.as_deref(), &change);
                apply(&mut view, covered.as_deref(), change);
                drop(view);
                index.changed.notify_waiters();
            }
        });
    }
}

impl View {
    fn change_share(&mut self, change: Change<Entry>) {
        // One of them may be a source, whose deletion shows only in its Share's status.
        self.absent.forget_others();
        if self.shares.change_share(change) {
            self.absent.retain_waits(None, |namespace, rule| self.shares.promises(namespace, rule));
        }
    }

    fn change_namespace(&mut self, change: Change<Namespace>) {
        let within = single(&change).map(|namespace| namespace.name.clone());
        self.shares.change_namespace(change);
        self.absent.retain_waits(within.as_deref(), |namespace, _| self.shares.injects(namespace));
    }

    fn change_copy(&mut self, kind: Kind, covered: Option<&str>, change: Change<Placed>) {
        self.absent.stalled &= !matches!(change, Change::Applied(_));
        let within = single(&change).map(Placed::namespace);
        self.copies.change(kind, covered, change);
        self.absent.retain_waits(within.as_deref(), |namespace, rule| self.copies.lacks(namespace, rule));
    }
}

fn single<U>(change: &Change<U>) -> Option<&U> {
    match change {
        Change::Applied(object) | Change::Deleted(object) => Some(object),
        Change::Listed(_) => None,
    }
}
